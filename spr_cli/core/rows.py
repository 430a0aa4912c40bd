"""The one interface to features: a shape, and any run of rows on request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints

READ_VALUES = 1 << 21
RUN_VALUES = 1 << 20  # of a scattered read, which keeps only a few of the rows in each run
GAP_VALUES = 1 << 16  # reading through a gap this short costs less than another call


class Rows(Protocol):
    """A table of features. Threads share one, and a cluster's workers each get a pickled copy.

    One that has a faster way to scattered rows than `take_by_slices` offers it as a method `take(index)`.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def grain(self) -> int:
        """Reads are cheapest when they start and stop at multiples of this many rows."""

    def read(self, start: int, stop: int) -> Floats:
        """Rows start to stop, as `widen` gives them. The result may be a view: never write to it."""


def encoding_of(rows: object) -> Any:
    """The `Encoding` that made these rows of an ordinary table, or None. Rows that are made from others have theirs."""
    for name in ("whole", "rows", "features"):
        if hasattr(rows, name):
            return encoding_of(getattr(rows, name))
    return encoding_of(rows.parts[0]) if hasattr(rows, "parts") else getattr(rows, "encoding", None)


def is_mixed(rows: Rows) -> bool:
    """Whether they are of a table with categories, counts, dates or gaps, which suits trees better than planes."""
    return bool((encoding := encoding_of(rows)) and encoding.mixed)


def widen(block: NDArray[Any]) -> Floats:
    """Native float32 where that loses nothing, otherwise float64, in row order."""
    exact = block.dtype.itemsize <= (4 if block.dtype.kind == "f" else 2)
    return np.ascontiguousarray(block, dtype=np.float32 if exact else np.float64)


@dataclass(frozen=True)
class ArrayRows:
    """Anything two-dimensional that gives NumPy arrays when sliced."""

    array: Any
    grain: int = 1
    encoding: Any = None  # see `encoding_of`

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.array.shape[0]), int(self.array.shape[1])

    def read(self, start: int, stop: int) -> Floats:
        return widen(np.asarray(self.array[start:stop]))

    def take(self, index: Ints) -> Floats:
        return widen(self.array[index]) if isinstance(self.array, np.ndarray) else take_by_slices(self, index)


@dataclass(frozen=True)
class Subset:
    """Some rows of another table. `index` ascends."""

    whole: Rows
    index: Ints
    grain: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.whole.shape[1]

    def read(self, start: int, stop: int) -> Floats:
        return take(self.whole, self.index[start:stop])

    def take(self, index: Ints) -> Floats:
        return take(self.whole, self.index[index])


def subset(rows: Rows, index: Ints) -> Rows:
    """The rows at an ascending index with no repeats, read only when asked for."""
    if len(index) == rows.shape[0]:
        return rows
    return Subset(rows.whole, rows.index[index]) if isinstance(rows, Subset) else Subset(rows, index)


def take(rows: Rows, index: Ints) -> Floats:
    """Read the rows at an ascending index."""
    if not len(index):
        return np.empty((0, rows.shape[1]), np.float32)
    own: Callable[[Ints], Floats] | None = getattr(rows, "take", None)
    return own(index) if own else take_by_slices(rows, index)


def take_by_slices(rows: Rows, index: Ints) -> Floats:
    """By short slices that skip the long gaps."""
    step = -(-max(RUN_VALUES // rows.shape[1], 1) // rows.grain) * rows.grain
    far = np.diff(index) > max(GAP_VALUES // rows.shape[1], rows.grain)
    runs = np.split(index, np.flatnonzero(far | (np.diff(index // step) > 0)) + 1)
    parts = [rows.read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
