"""The quickest safe way to read an HDF5 data set.

Plain values, in one piece or in large chunks, are read by position with no call to the library, whose one lock
would make threads queue. h5py decodes all else, once, in tiles made of whole chunks.
"""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError, SprError
from spr_cli.core.labels import slices
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import BLOCK_BYTES, Entry, FlatStore
from spr_cli.data.formats.hdf5.handles import (
    check_written,
    chunks_in,
    has_chunk_offsets,
    library_errors,
    load_filters,
    open_handle,
)
from spr_cli.data.storage.decoded import from_worker_cache
from spr_cli.data.storage.files import InputFile, open_file
from spr_cli.data.storage.layouts import BFLOAT16, COLUMN_GRAIN, GridRows, PrefilledRows, read_bands, transpose
from spr_cli.data.storage.scratch import Scratch, bytes_of, read_at, shared_scratch

TILE_BYTES = 4 << 20
LARGEST_BAND = 32 << 20  # past this, a tile is some of the columns
SMALL_CHUNK = 8 << 10  # below this, a call for each chunk costs more than the library does


def _is_filtered(data: Any) -> bool:
    return bool(data.id.get_create_plist().get_nfilters())


def layout_of(data: Any) -> str:
    if data.chunks:
        return f"chunks of {' x '.join(map(str, data.chunks))}{', compressed' if _is_filtered(data) else ''}"
    return "virtual" if data.is_virtual else "external" if data.external else "contiguous"


def _as_numpy_has_it(data: Any) -> bool:
    """Whether the stored bytes are already NumPy's."""
    dtype = data.dtype
    if dtype.hasobject or dtype.names or dtype.shape:
        return False
    return dtype.kind in "Vb" or (dtype.kind != "S" and bool(data.id.get_type() == h5py.h5t.py_create(dtype)))


def _fill_value(data: Any) -> float:
    chosen = data.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return data.fillvalue.item() if chosen and data.dtype.kind in "iuf" else 0


def _is_marker(fill: float, dtype: np.dtype[Any]) -> bool:
    """Whether a value is negative, NaN, huge, or the highest of its type."""
    return not 0 <= fill < min(size_limits.MAX_CLASSES, np.iinfo(dtype).max if dtype.kind in "iu" else math.inf)


def _opened_as(data: Any) -> Path:
    return Path(os.fsdecode(h5py.h5f.get_name(data.id))).absolute()


@dataclass(frozen=True)
class _DatasetTiles:
    name: str
    file: InputFile
    opened_as: Path
    path: str
    linked: tuple[InputFile, ...]
    shape: tuple[int, int]
    tile: tuple[int, int]
    dtype: np.dtype[Any]
    flipped: bool

    def decode(self, rows: slice, columns: slice) -> NDArray[Any]:
        with library_errors(self.name, self.file), open_handle(self.file, self.opened_as) as handle:
            data = handle[self.path]
            load_filters(self.name, data)
            box = (rows, columns) if data.ndim == 2 else (rows, ...)
            block: NDArray[Any] = data[box[::-1] if self.flipped else box]
        for file in (self.file, *self.linked):
            file.check_unchanged()
        if block.dtype.hasobject:
            if any(len(row) != self.shape[1] for row in block):
                raise InputError(f"{self.name} has rows of different lengths; pool each to one vector first.")
            block = np.stack(list(block))
        block = block.view(BFLOAT16) if self.dtype == BFLOAT16 else block.astype(self.dtype, copy=False)
        return transpose(block.reshape(-1, block.shape[-1])) if self.flipped else block.reshape(len(block), -1)


class TiledRows:
    """Keeps each tile in the scratch file after its first use. Where the disk has no room, it decodes again."""

    def __init__(self, tiles: _DatasetTiles) -> None:
        self._tiles, self.shape = tiles, tiles.shape
        self._across = -(-tiles.shape[1] // tiles.tile[1])
        self.grain = 1 if self._across == 1 else min(COLUMN_GRAIN, 16 * self._across)
        self._locks: dict[tuple[int, int], threading.Lock] = {}
        self._kept: dict[tuple[int, int], tuple[Scratch, int]] = {}
        self._latest = threading.local()  # each thread's last tile that could not be kept

    def read(self, start: int, stop: int) -> Floats:
        return read_bands(self._tiles, start, stop, self._slabs)

    def _slabs(self, band: int, start: int, stop: int) -> NDArray[Any]:
        slabs = np.empty((self._across, stop - start, self._tiles.tile[1]), self._tiles.dtype)
        for slab, part in enumerate(slabs):
            with self._locks.setdefault(key := (band, slab), threading.Lock()):
                if key not in self._kept and key != getattr(self._latest, "key", None):
                    self._decode(band, slab)
            if key in self._kept:
                scratch, offset = self._kept[key]
                read_at(scratch.descriptor, offset + start * part.strides[0], bytes_of(part))
            else:
                part[:] = self._latest.tile[start:stop]
        return slabs

    def _decode(self, band: int, slab: int) -> None:
        (height, width), (rows, columns), name = self._tiles.tile, self.shape, self._tiles.name
        tile = self._tiles.decode(
            slice(band * height, min((band + 1) * height, rows)), slice(slab * width, min((slab + 1) * width, columns))
        )
        tile = tile if tile.shape[1] == width else np.pad(tile, ((0, 0), (0, width - tile.shape[1])))
        # Without a copy, tiles that run along columns would all be decoded again for every block.
        optional = self._across == 1
        with suppress(SprError) if optional else nullcontext():
            scratch = shared_scratch(name)
            if not optional or scratch.has_room(tile.nbytes):
                scratch.write(offset := scratch.reserve(tile.nbytes), [tile], name)
                self._kept[band, slab] = scratch, offset
                return
        self._latest.key, self._latest.tile = (band, slab), tile

    def __reduce__(self) -> tuple[Any, ...]:
        return from_worker_cache, (TiledRows, self._tiles)


def _tile(entry: Entry, data: Any) -> tuple[int, int]:
    chunks = data.chunks or (1,) * data.ndim
    height, width = (*(chunks[::-1] if entry.flipped else chunks), 1)[:2]
    column_bytes = min(height, max(entry.length, 1)) * entry.dtype.itemsize
    if data.ndim == 2 and column_bytes * entry.width > LARGEST_BAND:
        return height, min(max(LARGEST_BAND // 2 // (column_bytes * width), 1) * width, entry.width)
    return max(TILE_BYTES // (column_bytes * entry.width), 1) * height, entry.width


@dataclass(frozen=True)
class DatasetStore:
    # Not the Container itself: a cycle would keep h5py's objects alive, and closing a file walks through them all.
    file: InputFile
    linked: list[InputFile]  # gains the other files that are read
    data: Any

    def rows(self, entry: Entry) -> Rows:
        with library_errors(entry.where, self.file):
            rows, fill = self._rows(entry), _fill_value(self.data)
            # NaN needs no check of its own.
            return PrefilledRows(rows, float(fill)) if fill and math.isfinite(fill) else rows

    def _rows(self, entry: Entry) -> Rows:
        home, linked = self._check(entry)
        if flat := self._flat(entry, home):
            return flat.rows(entry)
        if grid := self._grid(entry, home):
            return grid
        data, shape = self.data, (entry.length, entry.width)
        place, flipped = (home, _opened_as(data), data.name), entry.flipped and data.ndim > 1
        return TiledRows(_DatasetTiles(entry.where, *place, linked, shape, _tile(entry, data), entry.dtype, flipped))

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        """Where the fill value can be no class, what was never written is missing."""
        with library_errors(entry.where, self.file):
            data, fill = self.data, _fill_value(self.data)
            marks = entry.vector and _is_marker(fill, data.dtype)
            gaps = marks and bool(data.chunks) and data.id.get_num_chunks() < chunks_in(data, data.shape)
        for block in self._values(entry, gaps):
            # With no gap, -1 is left to the rules for labels, by which it may be a class.
            missing = marks and (gaps or fill != -1) and (block == fill).any()
            yield np.where(block == fill, np.array(None), block) if missing else block

    def lists(self, entry: Entry) -> Iterator[tuple[Ints, NDArray[Any]]]:
        with library_errors(entry.where, self.file):
            self._check(entry, False)
            for part in slices(entry.length):
                cells = self.data[part.start : min(part.stop, entry.length)]
                yield np.array(list(map(len, cells))), np.concatenate(list(cells))

    def _values(self, entry: Entry, gaps: bool) -> Iterator[NDArray[Any]]:
        data = self.data
        with library_errors(entry.where, self.file):
            home, _ = self._check(entry, gaps)
            if flat := self._flat(entry, home):
                yield from flat.values(entry)
            elif not data.ndim:
                yield np.array([data[()]])
            else:
                axis = int(np.argmax(data.shape))
                chunk = data.chunks[axis] if data.chunks else 1
                value_bytes = 64 if data.dtype.hasobject else max(data.dtype.itemsize, 8)
                step = max(BLOCK_BYTES // (value_bytes * chunk), 1) * chunk
                for start in range(0, entry.length, step):
                    block = data[(slice(None),) * axis + (slice(start, min(start + step, entry.length)),)]
                    yield np.concatenate(list(block)) if block.dtype.hasobject and entry.numeric else block

    def as_flat(self, entry: Entry) -> FlatStore | None:
        """The data set as plain bytes, if it lies so in this very file."""
        with library_errors(entry.where, self.file):
            return None if entry.dtype != self.data.dtype or self._is_elsewhere() else self._flat(entry, self.file)

    def __reduce__(self) -> tuple[Any, ...]:
        raise InputError(f"Workers cannot read the records in {self.file.name}; store the features as an array.")

    def _is_elsewhere(self) -> bool:
        return bool(self.file.on_disk) and Path(os.path.realpath(_opened_as(self.data))) != self.file.on_disk

    def _check(self, entry: Entry, gaps: bool = False) -> tuple[InputFile, tuple[InputFile, ...]]:
        """The file that the data set is in, which a link may make another, and the files behind it."""
        data, home = self.data, self.file
        if self._is_elsewhere():
            home = open_file(str(_opened_as(data)))
            self.linked.append(home)
        needed = list(data.shape)
        if needed and entry.length < entry.full_length:
            needed[-1 if entry.flipped else 0] = entry.length
        linked = [] if gaps else check_written(entry.where, data, tuple(needed))
        self.linked.extend(linked)
        if data.chunks or data.is_virtual:
            load_filters(entry.where, data)
        return home, tuple(linked)

    def _flat(self, entry: Entry, home: InputFile) -> FlatStore | None:
        data = self.data
        if data.chunks or data.is_virtual or data.external or (offset := data.id.get_offset()) is None:
            return None
        if not data.id.get_storage_size():  # never written, and yet it has an offset behind a user block
            return None
        if offset + data.size * data.id.get_type().get_size() > home.size:
            raise InputError(f"{entry.where} is truncated: it claims more than the file holds. Write it again.")
        return FlatStore(home, offset) if _as_numpy_has_it(data) else None

    def _grid(self, entry: Entry, home: InputFile) -> GridRows | None:
        data = self.data
        if not data.chunks or data.ndim != 2 or entry.flipped or _is_filtered(data) or not _as_numpy_has_it(data):
            return None
        # Library versions differ on whether the address of a chunk counts the user block.
        if math.prod(data.chunks) * entry.dtype.itemsize < SMALL_CHUNK or data.file.userblock_size:
            return None
        if not has_chunk_offsets(data):
            return None
        height, width = data.chunks
        offsets = np.zeros((-(-entry.length // height), -(-entry.width // width)), np.int64)

        def track(chunk: Any) -> None:
            row, column = chunk.chunk_offset
            if row < entry.length and column < entry.width:
                offsets[row // height, column // width] = chunk.byte_offset

        data.id.chunk_iter(track)
        if not offsets.all():
            raise ValueError("its index of chunks has a gap")
        return GridRows(home, offsets, (height, width), (entry.length, entry.width), entry.dtype)
