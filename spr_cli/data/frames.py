"""A data frame in memory, under a name that works wherever the name of a file does."""

import io
import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from spr_cli.core.errors import InputError
from spr_cli.data.labels.values import as_text
from spr_cli.data.storage.files import HeldName, InputFile, StatSignature

ARROW_STREAM = b"\xff\xff\xff\xff"
_serial = itertools.count()


@dataclass(frozen=True)
class FrameFile(InputFile):
    """An Arrow table in the place of a file. Code that looks at its first bytes sees an Arrow stream."""

    table: Any = field(kw_only=True, compare=False, repr=False)

    def read(self, offset: int, size: int) -> bytes:
        return ARROW_STREAM[offset : offset + size]

    def stream(self) -> Any:
        return io.BytesIO(ARROW_STREAM)

    def check_unchanged(self) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        raise InputError(f"Workers cannot read {self.name}; save it as Parquet on a file system that they share.")


class FrameName(HeldName):
    """`name + ":column"` still leads to the frame. `str(name)` and a formatted string do not."""

    def __add__(self, more: str) -> Self:
        longer = type(self)(str.__add__(self, more))
        longer.file = self.file
        return longer


def is_frame(value: object) -> bool:
    """Whether it is a table of pandas, Polars or Arrow, or a Hugging Face data set. None of them is imported."""
    has = set(dir(type(value))).issuperset
    return has({"columns", "__arrow_c_stream__"}) or has({"with_format", "features", "num_rows"})


def as_source(frame: Any, name: str) -> str:
    """A source for the frame, which messages call `<name>`."""
    source = FrameName(f"<{name}>")
    table = _arrow_table(frame, source)
    if repeated := [title for title in table.column_names if len(table.schema.get_all_field_indices(title)) > 1]:
        raise _named_twice(source, repeated[0])
    # Paths tell inputs apart, and two frames may have one name.
    path, own = Path(f"<{name} {next(_serial)}>"), FrameName(source)
    source.file = own.file = FrameFile(own, path, StatSignature(table.get_total_buffer_size(), 0), table=table)
    return source


def _named_twice(source: str, title: object) -> InputError:
    return InputError(f"{source} has several columns named {title!r}; rename all but one.")


def _arrow_table(frame: Any, source: str) -> Any:
    import pyarrow as pa

    if not is_frame(frame):
        raise InputError(f"{source} is a {type(frame).__name__}, not a data frame.")
    if hasattr(type(frame), "with_format"):
        table = frame.with_format("arrow")[:]
        return table.replace_schema_metadata(frame.features.arrow_schema.metadata)
    if not hasattr(type(frame), "iloc"):
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    if frame.columns.has_duplicates:
        raise _named_twice(source, frame.columns[frame.columns.duplicated()][0])
    # PyArrow takes only text for the name of an index, and one that repeats a column's is no column of its own.
    frame = frame.rename_axis(index=[None if n is None or str(n) in frame else str(n) for n in frame.index.names])
    with suppress(pa.ArrowException, TypeError, OverflowError):
        return pa.Table.from_pandas(frame)
    for title in list(frame):
        frame[title] = _storable(frame[title])
    return pa.Table.from_pandas(frame.set_axis(frame.index if frame.index.nlevels > 1 else _storable(frame.index)))


def _storable(column: Any) -> Any:
    """A pandas column as Arrow can hold it: arrays and tensors as lists, and a mixture of types as text."""
    import pyarrow as pa

    column = column.sparse.to_dense() if hasattr(column.dtype, "fill_value") else column
    for change in (None, lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell):
        with suppress(pa.ArrowException, TypeError, OverflowError):
            pa.array(changed := column.map(change) if change else column, from_pandas=True)
            return changed
    return column.astype(object).map(lambda cell: as_text(cell) or None)
