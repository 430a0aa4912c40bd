"""The one way to the columns of a file or a data frame: as Arrow batches. The methods and export both read these."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows, widen
from spr_cli.data.formats.container import TEXT, Entry
from spr_cli.data.labels.values import flattened
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import FlatRows, join, transpose
from spr_cli.data.tables.values import dtype_of, is_list, is_number, is_text, levels, objects, plain, to_numpy, valid

BATCH_ROWS = 1 << 16
BATCH_VALUES = 1 << 19


@dataclass(frozen=True)
class Table:
    """A format provides `read`. A table hashes and pickles, so that a cluster's workers can read their parts."""

    file: InputFile
    format: str
    parts: tuple[int, ...]  # the rows in each stretch that can be read on its own
    schema: Any = field(compare=False)

    @property
    def rows(self) -> int:
        return sum(self.parts)

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        """Record batches of some columns, as they are stored. `rows` is the size that would suit."""
        raise NotImplementedError

    def batches(self, names: Sequence[str], parts: range | None = None, rows: int = 0) -> Iterator[Any]:
        """The same, in batches that are not empty and have at most `rows` rows."""
        rows = min(rows or BATCH_ROWS, BATCH_ROWS)
        for batch in self.read(names, range(len(self.parts)) if parts is None else parts, rows):
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def typed(self, features: Collection[str]) -> "Table":
        """With a type for each column that holds all its values. Where the file states none, that takes a pass."""
        return self

    def verbatim(self) -> "Table":
        """In the form that loses least on the way to a file of the same format."""
        return self

    def states(self, decimal: str | None) -> bool:
        """Whether this decimal mark is beyond doubt."""
        return True

    def refusal(self, error: Any, first: int) -> InputError:
        """For a `NotANumber` among the rows from `first` on."""
        return InputError(f"Row {first + error.row} of {self.file.name} has {error.what}.")

    def numbers(self, columns: "Columns", part: int) -> Iterator[NDArray[Any]]:
        """Blocks of features, with NaN where a value is missing."""
        row, rows = sum(self.parts[:part]), max(BATCH_VALUES // columns.width, 256)
        for batch in self.batches(columns.names, range(part, part + 1), rows):
            yield columns.block(batch, row)
            row += len(batch)


@dataclass(frozen=True)
class Columns:
    """How an `Entry` reads one column of a table, or several as its features."""

    table: Table
    names: tuple[str, ...]
    width: int = 1
    dtype: np.dtype[Any] = np.dtype(np.float64)  # noqa: RUF009 (a dtype cannot change)
    decimal: str | None = "."  # the mark, in text. None if nothing tells

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        for batch in self.table.batches(self.names):
            column, kind = batch[0], batch[0].type
            if is_number(kind) and (pa.types.is_floating(kind) or not column.null_count):
                yield to_numpy(column)
                continue
            cells = objects(column)
            if pa.types.is_decimal(kind):  # warehouses store identifiers so, with more digits than a float has
                cells = [c if c is None else int(c) if c == int(c) else float(c) for c in cells]
            elif not is_text(kind):
                cells = [c if not isinstance(c, list) else c[0] if len(c) == 1 else c or None for c in cells]
            yield np.fromiter(cells, TEXT, len(cells))

    def lists(self, entry: Entry) -> Iterator[tuple[Ints, NDArray[Any]]]:
        """The length of each row's list, or -1 for a missing one, and the items of all."""
        for batch in self.table.batches(self.names):
            column = plain(batch[0])
            if is_list(column.type) and len((found := levels(column))[1]) == 1:
                items = plain(found[0])
                whole = is_number(items.type) and not items.null_count
                yield np.where(valid(column), found[1][0], -1), to_numpy(items) if whole else _as_objects(items)
            else:
                yield flattened(objects(column))

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a column for each example; save it transposed, with a row for each.")
        if (frame := getattr(self.table.file, "table", None)) is not None:
            return _FrameRows(self, frame.select(self.names), (entry.length, self.width))
        parts: list[Rows] = []
        for part, rows in enumerate(self.table.parts):  # threads decode different parts
            source = DecodedStream(entry.where, rows * self.width * self.dtype.itemsize, _Part(self, part))
            parts += [FlatRows(source, 0, (rows, self.width), self.dtype)] if rows else []
        return join(parts)

    def block(self, batch: Any, row: int) -> NDArray[Any]:
        """The features in a batch that starts at this row."""
        columns = [self._numeric(column, row) for column in batch.columns]
        if len(columns) > 1:
            return transpose(np.stack(list(map(to_numpy, columns)), dtype=self.dtype))
        values, lengths = levels(columns[0])
        ends = np.arange(len(batch) + 1)
        for each in lengths:
            ends = np.r_[0, np.cumsum(each, dtype=np.int64)][ends]
        sizes = np.diff(ends) * (values.null_count < len(values) or bool(lengths))
        if (odd := (sizes != self.width) & (sizes > 0)).any():
            raise InputError(
                f"Row {row + odd.argmax()} of {self._where} has {sizes[odd][0]:,} values, and the first has "
                f"{self.width:,}; pool each row to one length."
            )
        if sizes.all():
            return to_numpy(values).astype(self.dtype, copy=False).reshape(-1, self.width)
        block = np.full((len(sizes), self.width), np.nan, self.dtype)
        if sizes.any():
            block[sizes > 0] = to_numpy(values).reshape(-1, self.width)
        return block

    @property
    def _where(self) -> str:
        return self.table.file.name + (f":{self.names[0]}" if len(self.names) == 1 and self.names[0] else "")

    def _numeric(self, column: Any, row: int) -> Any:
        """JSON may hold anything below the rows that gave a column its type."""
        try:
            column = plain(column)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._where} is damaged ({error}); write it again.") from error
        if dtype_of(column.type) != TEXT and (len(self.names) == 1 or not is_list(column.type)):
            return column
        cells, size = [], self.width // len(self.names)
        for k, cell in enumerate(objects(column), row):
            try:
                cells.append(np.full(size, np.nan) if cell in (None, []) else np.array(cell, float).reshape(size))
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(
                    f"Row {k} of {self._where} is not {self.width:,} numbers, as the first is; mend it."
                ) from error
        return pa.array(cells if size > 1 else np.ravel(cells))


def _as_objects(items: Any) -> NDArray[Any]:
    """Python makes each distinct text once."""
    if not is_text(items.type) or items.null_count:
        return np.fromiter(objects(items), TEXT, len(items))
    coded = items.dictionary_encode()
    return np.array(objects(coded.dictionary), TEXT).take(to_numpy(coded.indices))


@dataclass(frozen=True)
class _Part:
    columns: Columns
    part: int

    def __call__(self) -> Iterator[NDArray[Any]]:
        return self.columns.table.numbers(self.columns, self.part)


@dataclass(frozen=True, eq=False)
class _FrameRows:
    """A frame needs no decoding, and so no temporary file."""

    columns: Columns
    frame: Any
    shape: tuple[int, int]
    grain: int = 1

    def read(self, start: int, stop: int) -> NDArray[Any]:
        blocks = [np.empty((0, self.shape[1]), self.columns.dtype)]
        for batch in filter(len, self.frame[start:stop].to_batches()):
            blocks.append(self.columns.block(batch, start))
            start += len(batch)
        return widen(blocks[1] if len(blocks) == 2 else np.concatenate(blocks))


def unique_name(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    return next(new for k in range(1, len(names) + 2) if (new := name if k == 1 else f"{name}_{k}") not in names)


class Feed:
    """Gives the next rows of a run of arrays or batches, in step with another reader."""

    def __init__(self, pieces: Iterator[Any]) -> None:
        self._pieces, self._held = pieces, list[Any]()

    def next(self, count: int) -> Any:
        while sum(map(len, self._held)) < count:
            self._held.append(next(self._pieces))
        join = pa.concat_batches if isinstance(self._held[0], pa.RecordBatch) else pa.concat_arrays
        whole = self._held[0] if len(self._held) == 1 else join(self._held)
        self._held = [whole[count:]] if len(whole) > count else []
        return whole[:count]
