"""Chosen rows as a new data set, a batch at a time. PyArrow is loaded only when there are rows to write."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextvars import copy_context
from typing import IO, TYPE_CHECKING, Any

from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.runtime.passes import Progress, on_threads
from spr_cli.data.dataset import StoredLabels

if TYPE_CHECKING:
    from spr_cli.data.tables.stack import Form

FORMATS: dict[str, "Form"] = {
    ".parquet": "arrow",
    ".h5": "arrays",
    ".hdf5": "arrays",
    ".npz": "arrays",
    ".csv": "text",
    ".jsonl": "json",
}


def export_rows(
    given: StoredLabels,
    rows: Ints,
    codes: Ints | None = None,
    added: Mapping[str, NDArray[Any]] | None = None,
    *,
    out: tuple[IO[bytes], str] | None = None,
    add_ids: bool = False,
    warn: Callable[..., None] = lambda *_: None,
    progress: Progress = lambda *_: None,
) -> Any:
    """Write ascending `rows` to `out`, an open file and its extension. Without one, return them as an Arrow table.

    `codes` are the labels to write, one for each of `rows`: a place among `given.names` and then `given.absent`, or
    UNLABELLED. Only the cells of those that differ from the given ones change. `added` are further columns,
    and `add_ids` adds `given.ids` as another.
    """
    import pyarrow as pa

    from spr_cli.data.tables.chosen import ChosenRows
    from spr_cli.data.tables.values import MISFITS
    from spr_cli.reports.export import arrays, parquet, text

    def batches() -> Iterator[Any]:
        done = 0
        for batch in _read_ahead(chosen.batches(chosen.schema.names)):
            progress("Writing", done, len(rows))
            yield batch
            done += len(batch)

    writers = {
        ".parquet": parquet.write_parquet,
        ".npz": arrays.write_npz,
        ".csv": text.write_csv,
        ".jsonl": text.write_json_lines,
    }
    try:
        codes = given.codes[rows] if codes is None else codes
        chosen = ChosenRows(given, rows, codes, added or {}, FORMATS[out[1]] if out else "arrow", add_ids)
        warn(*chosen.warnings)
        if out is None:
            return pa.Table.from_batches(batches()).replace_schema_metadata(chosen.schema.metadata)
        warn(*writers.get(out[1], arrays.write_hdf5)(out[0], chosen, batches()))
    except MISFITS as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"Some values cannot be written unchanged ({cause}); export to the input's format.") from error
    return None


def _read_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """One other thread reads the next batch while this one is written."""
    context = copy_context()  # has the options for text files
    ahead = on_threads(1, lambda _: context.run(lambda: next(batches, None)), itertools.count())
    return itertools.takewhile(lambda batch: batch is not None, ahead)
