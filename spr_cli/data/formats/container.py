"""What a file holds, in the same terms for every format."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import BFLOAT16, Bytes, FlatRows, GridRows, read_array, widen_bfloat16

if TYPE_CHECKING:
    from spr_cli.data.tables.table import Table

BLOCK_BYTES = 1 << 22
TEXT = np.dtype(object)


class Store(Protocol):
    """How one array is read."""

    def rows(self, entry: "Entry") -> Rows:
        """A table of numbers. It outlives the open file, and pickles."""

    def values(self, entry: "Entry") -> Iterator[NDArray[Any]]:
        """The values of a vector, a block at a time."""


@dataclass(frozen=True)
class Cells:
    """The columns of an ordinary table, for `encoders.columns`. Only their names have been judged so far."""

    table: "Table"
    names: tuple[str, ...]  # all but the labels
    left_out: tuple[tuple[str, str], ...]  # some of those, and why
    serial: frozenset[str]  # those that count the first rows
    codes: frozenset[str]  # those whose numbers stand for categories
    constants: tuple[tuple[str, str], ...]  # those that the file has only in its path, and their values
    decimal: str | None
    stated: bool  # the decimal mark is not in doubt
    named: bool  # the user chose them


@dataclass(frozen=True)
class Entry:
    """A data set, a key or a column."""

    file: str
    name: str  # empty where the file is one array
    stored_shape: tuple[int, ...]  # the last axis varies fastest
    dtype: np.dtype[Any]
    store: Store
    flipped: bool = False  # rows run along the last stored axis
    count: int | None = None  # rows after this many are padding
    categories: Sequence[object] | None = None  # the stored values index these, and -1 is missing
    class_names: Sequence[str] | None = None
    first_class: int = 0  # the label that the first class name goes with
    from_text: bool = False  # read from text, where numbers and names look alike
    distinct: bool = False  # its first values all differ, as identifiers do
    index: bool = False  # a column that its writer marked as the index, and so no feature
    binary: bool = False  # a column whose first values are all 0 or 1, false or true
    columns: tuple[str, ...] = ()  # the columns of a table that it gathers
    layout: str = ""
    cells: Cells | None = None  # as features, it stands for these. `rows` gives only its plain columns of numbers

    @property
    def where(self) -> str:
        return f"{self.file}:{self.name}" if self.name else self.file

    @property
    def group(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as its writer saw it."""
        return self.stored_shape[::-1] if self.flipped else self.stored_shape

    @property
    def numeric(self) -> bool:
        return self.categories is None and (self.dtype.kind in "biuf" or self.dtype == BFLOAT16)

    @property
    def vector(self) -> bool:
        return bool(self.shape) and sum(size != 1 for size in self.shape) <= 1

    @property
    def full_length(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def length(self) -> int:
        return self.full_length if self.count is None else min(self.count, self.full_length)

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def type_name(self) -> str:
        if self.categories is not None:
            return "categories"
        return "bfloat16" if self.dtype == BFLOAT16 else "text" if self.dtype.kind in "OSUT" else self.dtype.name

    def transposed(self) -> "Entry":
        return replace(self, flipped=not self.flipped)

    def as_column(self) -> "Entry":
        """A vector with its values as rows, though it be stored as one row."""
        return self.transposed() if self.vector and self.shape[0] == 1 and self.shape[-1] != 1 else self

    def with_length(self, length: int) -> "Entry | None":
        """This array, transposed if need be, with so many rows."""
        if self.length == length:
            return self
        return self.transposed() if len(self.shape) == 2 and self.transposed().length == length else None

    def check_numeric(self) -> None:
        if isinstance(self.store, Unreadable):
            raise InputError(self.store.reason)
        if not self.numeric or not self.shape:
            held = self.type_name if self.shape else "one value"
            raise InputError(f"{self.where} holds {held}, not a table of real numbers; name the features.")

    def rows(self) -> Rows:
        self.check_numeric()
        size_limits.check_shape(self.where, self.length, self.width)
        return self.store.rows(self)

    def values(self) -> Iterator[NDArray[Any]]:
        size_limits.check_rows(self.where, self.length)
        if self.dtype.itemsize > size_limits.MAX_CELL_BYTES:
            raise InputError(f"{self.where} claims {self.dtype.itemsize:,} bytes a value, past the limit; rewrite it.")
        left = self.length
        for block in self.store.values(self):
            yield widen_bfloat16(block.reshape(-1)[:left])
            if (left := left - block.size) <= 0:
                return
        raise InputError(f"{self.where} is incomplete: it holds fewer values than it states. Write it again.")


@dataclass(frozen=True)
class FlatStore:
    """An array that lies in one piece."""

    source: Bytes
    offset: int

    def rows(self, entry: Entry) -> Rows:
        shape = entry.length, entry.width
        if not entry.flipped or entry.width == 1:
            return FlatRows(self.source, self.offset, shape, entry.dtype)
        columns = self.offset + np.arange(entry.width)[None] * (entry.full_length * entry.dtype.itemsize)
        return GridRows(self.source, columns, (entry.full_length, 1), shape, entry.dtype)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        size = entry.dtype.itemsize
        step = max(BLOCK_BYTES // max(size, 8), 1)
        for start in range(0, entry.length, step):
            yield read_array(self.source, self.offset + start * size, (min(step, entry.length - start),), entry.dtype)


@dataclass(frozen=True)
class Unreadable:
    """An array that is listed, and refused only if it is wanted."""

    reason: str

    def rows(self, entry: Entry) -> Rows:
        raise InputError(self.reason)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        raise InputError(self.reason)


@dataclass
class Container:
    file: InputFile
    format: str
    entries: list[Entry]
    gather: Callable[[list[Entry]], Entry] | None = None  # for a table: some of its columns as one array
    close: Callable[[], None] = lambda: None
    linked: list[InputFile] = field(default_factory=list)  # other files that the arrays read so far lie in
    warnings: list[Message] = field(default_factory=list)  # where the reading is in doubt
    notes: list[Message] = field(default_factory=list)  # shown with them
    table: "Table | None" = None  # that the entries are the columns of

    def __enter__(self) -> "Container":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def is_counter(values: Sequence[Any]) -> bool:
    """Whether whole numbers rise from row to row, as row numbers do."""
    return len(values) > 2 and None not in values and all(a < b for a, b in itertools.pairwise(values))


def is_index(whole: Sequence[Any]) -> bool:
    """Whether whole numbers all differ though they lie too close for that to be chance, as shuffled row numbers do."""
    return len(set(whole)) == len(whole) >= 64 and max(whole) - min(whole) < len(whole) ** 2 // 20


def listing(entries: Sequence[Entry], most: int = 12) -> str:
    """Names and shapes, for a message."""
    entries = [entry for entry in entries if not entry.name.startswith("__index_level_")]  # PyArrow's, not the user's
    shown = [f"{entry.name or 'no name'} ({' x '.join(map(str, entry.shape)) or 'scalar'})" for entry in entries]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "") or "nothing"
