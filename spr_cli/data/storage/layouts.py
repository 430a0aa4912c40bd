"""Rows that lie in a file uncompressed, read by position so that threads never wait for each other."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows, take, take_by_slices, widen
from spr_cli.data.storage.scratch import bytes_of, read_at

# NumPy has no bfloat16, so its bits travel under a type of their own.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
COLUMN_GRAIN = 1024
STRIP_ROWS = 64
CALL_BYTES = 1 << 15  # as many could be read in the time of one more call


class Bytes(Protocol):
    @property
    def name(self) -> str: ...

    def opened(self) -> AbstractContextManager[tuple[int, int]]:
        """A descriptor, and where the bytes start in it."""


def widen_bfloat16(block: NDArray[Any]) -> NDArray[Any]:
    """bfloat16 as the float32 whose upper half it is; anything else as it is."""
    if block.dtype != BFLOAT16:
        return block
    bits: NDArray[np.uint32] = np.left_shift(block.view("<u2"), 16, dtype=np.uint32)
    return bits.view(np.float32)


def transpose(block: NDArray[Any]) -> NDArray[Any]:
    """The transpose in row order, a strip at a time so that it stays in the cache."""
    transposed = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), STRIP_ROWS):
        transposed[:, start : start + STRIP_ROWS] = block[start : start + STRIP_ROWS].T
    return transposed


def read_bands(table: Any, start: int, stop: int, slabs_of: Callable[[int, int, int], NDArray[Any]]) -> Floats:
    """Rows of a table of tiles. `slabs_of(band, start, stop)` gives some rows of each tile in a band."""
    height, (rows, columns), parts = table.tile[0], table.shape, []
    stop = min(stop, rows)
    for band in range(start // height, -(-stop // height)) if start < stop else ():
        slabs = slabs_of(band, max(start - band * height, 0), min(stop - band * height, height))
        if len(slabs) > 1:  # moving each slab's row as one item is several times as fast as moving its values
            items = slabs if slabs.shape[2] == 1 else slabs.view(f"V{slabs.shape[2] * slabs.itemsize}")
            slabs = transpose(items[:, :, 0]).view(slabs.dtype)[None]
        parts.append(slabs[0, :, :columns])
    empty = np.empty((0, columns), table.dtype)
    return widen(widen_bfloat16(parts[0] if len(parts) == 1 else np.concatenate([empty, *parts], dtype=table.dtype)))


def fill(source: Bytes, offsets: list[int], parts: NDArray[Any], cuts: Sequence[int] | None = None) -> None:
    """Read each of `parts` from its offset. They are of one size, unless `cuts` gives their edges in bytes."""
    buffer = bytes_of(parts)
    cuts = cuts or [k * (len(buffer) // len(offsets)) for k in range(len(offsets) + 1)]
    with source.opened() as (descriptor, base):
        done = sum(
            read_at(descriptor, base + offset, buffer[cuts[k] : cuts[k + 1]]) for k, offset in enumerate(offsets)
        )
    if done < len(buffer):
        raise InputError(f"{source.name} is truncated: it ends before its data does. Copy or write it again.")


def read_array(source: Bytes, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    if array.nbytes:
        fill(source, [offset], array)
    return array


@dataclass(frozen=True)
class FlatRows:
    """One row after another."""

    source: Bytes
    offset: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    grain: int = 1

    def read(self, start: int, stop: int) -> Floats:
        rows, columns = max(min(stop, self.shape[0]) - start, 0), self.shape[1]
        offset = self.offset + start * columns * self.dtype.itemsize
        return widen(widen_bfloat16(read_array(self.source, offset, (rows, columns), self.dtype)))

    def take(self, index: Ints) -> Floats:
        size, firsts = self.shape[1] * self.dtype.itemsize, np.r_[0, np.flatnonzero(np.diff(index) != 1) + 1]
        if len(firsts) * CALL_BYTES > int(index[-1] - index[0] + 1) * size:
            return take_by_slices(self, index)
        block = np.empty((len(index), self.shape[1]), self.dtype)
        offsets, cuts = self.offset + index[firsts].astype(np.int64) * size, np.r_[firsts, len(index)] * size
        fill(self.source, offsets.tolist(), block, cuts.tolist())
        return widen(widen_bfloat16(block))


@dataclass(frozen=True, eq=False)
class GridRows:
    """Tiles of one size, each in row order: HDF5 chunks, or the columns of a column-order array."""

    source: Bytes
    offsets: Ints  # of each tile, by band of rows and slab of columns
    tile: tuple[int, int]
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    @property
    def grain(self) -> int:
        slabs: int = self.offsets.shape[1]
        return 1 if slabs == 1 else min(self.tile[0], COLUMN_GRAIN, 16 * slabs)

    def read(self, start: int, stop: int) -> Floats:
        return read_bands(self, start, stop, self._slabs)

    def _slabs(self, band: int, start: int, stop: int) -> NDArray[Any]:
        offsets = self.offsets[band] + start * self.tile[1] * self.dtype.itemsize
        slabs = np.empty((len(offsets), stop - start, self.tile[1]), self.dtype)
        fill(self.source, offsets.tolist(), slabs)
        return slabs


@dataclass(frozen=True)
class PrefilledRows:
    """A table that holds `fill`, and not zero, wherever nothing was written."""

    stored: Rows
    fill: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def grain(self) -> int:
        return self.stored.grain

    def read(self, start: int, stop: int) -> Floats:
        return self.stored.read(start, stop)


@dataclass(frozen=True)
class AdjacentRows:
    """Tables of one length, side by side."""

    parts: tuple[Rows, ...]
    shape: tuple[int, int]
    grain: int = COLUMN_GRAIN

    def read(self, start: int, stop: int) -> Floats:
        return np.hstack([part.read(start, stop) for part in self.parts])


@dataclass(frozen=True)
class JoinedRows:
    """Tables of one width, one after another."""

    parts: tuple[Rows, ...]

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(part.shape[0] for part in self.parts)])

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.read(0, 0).dtype for part in self.parts})

    @property
    def shape(self) -> tuple[int, int]:
        return int(self._starts[-1]), self.parts[0].shape[1]

    @property
    def grain(self) -> int:
        return self.parts[0].grain

    def read(self, start: int, stop: int) -> Floats:
        stop = min(stop, self.shape[0])
        blocks = []
        while start < stop:
            k = int(self._starts.searchsorted(start, "right")) - 1
            first, end = int(self._starts[k]), min(int(self._starts[k + 1]), stop)
            blocks.append(self.parts[k].read(start - first, end - first))
            start = end
        if len(blocks) == 1:
            return blocks[0].astype(self._dtype, copy=False)
        return np.concatenate(blocks, dtype=self._dtype) if blocks else np.empty((0, self.shape[1]), self._dtype)

    def take(self, index: Ints) -> Floats:
        within = zip(self.parts, self._starts, np.split(index, index.searchsorted(self._starts[1:-1])), strict=False)
        return np.concatenate(
            [take(part, some - first) for part, first, some in within if len(some)], dtype=self._dtype
        )


def join(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else JoinedRows(tuple(parts))
