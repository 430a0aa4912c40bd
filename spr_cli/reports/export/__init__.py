"""Chosen rows as a new data set, a batch at a time. Each writer is imported only when it is needed."""

import importlib
import itertools
from collections.abc import Iterator
from contextvars import copy_context
from typing import IO

from spr_cli.core.errors import import_extra
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Progress, Runner
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.table import Form
from spr_cli.data.tables.values import Batch

# For each extension: the module and the function that write it, and the form in which they take rows.
FORMATS: dict[str, tuple[str, str, Form]] = {
    ".parquet": ("parquet", "write_parquet", "arrow"),
    ".h5": ("arrays", "write_hdf5", "arrays"),
    ".hdf5": ("arrays", "write_hdf5", "arrays"),
    ".npz": ("arrays", "write_npz", "arrays"),
    ".csv": ("text", "write_csv", "text"),
    ".jsonl": ("text", "write_json_lines", "objects"),
}


def format_of(suffix: str) -> Form:
    """Call it before the work, since it finds a missing library."""
    if suffix == ".parquet":
        import_extra("pyarrow", "parquet", "Writing Parquet")
    return FORMATS[suffix][2]


def write_export(file: IO[bytes], suffix: str, chosen: ChosenRows, progress: Progress) -> list[Message]:
    """Gives warnings of whatever the format could not hold as it was."""

    def batches() -> Iterator[Batch]:
        done = 0
        for batch in _read_ahead(chosen.batches(list(chosen.empty))):
            progress("Writing", done, len(chosen.rows))
            yield batch
            done += len(next(iter(batch.values())))

    module, function, _ = FORMATS[suffix]
    return list(getattr(importlib.import_module(f"{__name__}.{module}"), function)(file, chosen, batches()))


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """One other thread reads the next batch while this one is written."""
    context = copy_context()  # has the options for text files
    for batch in Runner(jobs=1).map(lambda _: context.run(lambda: next(batches, None)), itertools.count()):
        if batch is None:
            return
        yield batch
