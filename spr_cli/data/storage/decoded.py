"""Data that is costly to decode, decoded once into the scratch file when it is first read."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats
from spr_cli.core.errors import InputError, SprError
from spr_cli.core.rows import widen
from spr_cli.data.storage.layouts import COLUMN_GRAIN, side_by_side, widen_bfloat16
from spr_cli.data.storage.scratch import Piece, Scratch, bytes_of, read_at, shared_scratch

IDLE_SECONDS = 300


class _WorkerCache:
    """A worker is sent the same rows with every task, and should decode them only once.

    It also outlives the run, so what has been idle for a while is let go, and its disk space with it.
    """

    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], object] = {}
        self._lock = threading.Lock()
        self._used = 0.0

    def get(self, kind: Callable[..., object], *recipe: object) -> object:
        with self._lock:
            if not self._held:
                threading.Thread(target=self._expire, daemon=True).start()
            self._used = time.monotonic()
            return self._held.setdefault((kind, *recipe), kind(*recipe))

    def _expire(self) -> None:
        while (left := self._used + IDLE_SECONDS - time.monotonic()) > 0:
            time.sleep(left)
        with self._lock:
            self._held.clear()


_worker_cache = _WorkerCache()


def _from_worker_cache(kind: Callable[..., object], *recipe: object) -> object:
    return _worker_cache.get(kind, *recipe)


class DecodedStream:
    """The bytes of a stream that can only be decoded from its start. `decode` must hash and pickle."""

    def __init__(self, name: str, size: int, decode: Callable[[], Iterable[Piece]]) -> None:
        self.name, self._size, self._decode = name, size, decode
        self._lock = threading.Lock()
        self._place: tuple[Scratch, int] | None = None

    @contextmanager
    def opened(self) -> Iterator[tuple[int, int]]:
        with self._lock:
            if self._place is None:
                scratch = shared_scratch(self.name)
                start = scratch.reserve(self._size)
                scratch.write(start, self._pieces(), self.name)
                self._place = scratch, start
        yield self._place[0].descriptor, self._place[1]

    def _pieces(self) -> Iterator[Piece]:
        left = self._size
        for piece in self._decode():
            left -= len(piece) if isinstance(piece, bytes) else piece.nbytes
            if left < 0:
                break
            yield piece
        if left:
            raise InputError(
                f"{self.name} is damaged or incomplete: its size is not the one it states. Write it again."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_worker_cache, (DecodedStream, self.name, self._size, self._decode)


class Tiles(Protocol):
    """A table that is decoded a tile at a time, in any order. It must hash and pickle."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def tile(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def decode(self, rows: slice, columns: slice) -> NDArray[Any]: ...


class TiledRows:
    """Keeps each tile after its first use. Where the disk has no room, it decodes again."""

    def __init__(self, tiles: Tiles) -> None:
        self._tiles = tiles
        self.shape = tiles.shape
        self._slabs = -(-tiles.shape[1] // tiles.tile[1])
        self.grain = 1 if self._slabs == 1 else min(COLUMN_GRAIN, 16 * self._slabs)
        self._locks: dict[tuple[int, int], threading.Lock] = {}
        self._kept: dict[tuple[int, int], tuple[Scratch, int]] = {}
        self._latest: dict[int, tuple[tuple[int, int], NDArray[Any]]] = {}  # by thread, for tiles not kept

    def read(self, start: int, stop: int) -> Floats:
        height, stop = self._tiles.tile[0], min(stop, self.shape[0])
        if stop <= start:
            return widen(widen_bfloat16(np.empty((0, self.shape[1]), self._tiles.dtype)))
        bands = range(start // height, (stop - 1) // height + 1)
        self._decode_unclaimed([(band, slab) for band in bands for slab in range(self._slabs)])
        parts = [self._band(band, max(start - band * height, 0), min(stop - band * height, height)) for band in bands]
        return widen(widen_bfloat16(parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=self._tiles.dtype)))

    def _decode_unclaimed(self, keys: list[tuple[int, int]]) -> None:
        """Threads that need the same tiles share the work instead of queueing for the first."""
        for key in keys:
            if key not in self._kept and not self._latest and self._lock(key).acquire(blocking=False):
                try:
                    self._ensure(key)
                finally:
                    self._lock(key).release()

    def _lock(self, key: tuple[int, int]) -> threading.Lock:
        return self._locks.setdefault(key, threading.Lock())

    def _band(self, band: int, start: int, stop: int) -> NDArray[Any]:
        slabs = np.empty((self._slabs, stop - start, self._tiles.tile[1]), self._tiles.dtype)
        for slab, part in enumerate(slabs):
            key = band, slab
            if key not in self._kept:
                with self._lock(key):
                    tile = self._ensure(key)
                if tile is not None:
                    part[:] = tile[start:stop]
                    continue
            scratch, offset = self._kept[key]
            read_at(scratch.descriptor, offset + start * part.strides[0], bytes_of(part))
        return slabs[0] if self._slabs == 1 else side_by_side(slabs, self.shape[1])

    def _ensure(self, key: tuple[int, int]) -> NDArray[Any] | None:
        """Put a tile in the scratch file, or else return it."""
        if key in self._kept:
            return None
        latest = self._latest.get(threading.get_ident())
        if latest and latest[0] == key:
            return latest[1]
        tile = self._decode(*key)
        if self._keep(key, tile):
            return None
        if len(self._latest) > (os.cpu_count() or 1):  # threads of earlier passes are gone
            self._latest.clear()
        self._latest[threading.get_ident()] = key, tile
        return tile

    def _decode(self, band: int, slab: int) -> NDArray[Any]:
        (height, width), (rows, columns) = self._tiles.tile, self.shape
        tile = self._tiles.decode(
            slice(band * height, min((band + 1) * height, rows)), slice(slab * width, min((slab + 1) * width, columns))
        )
        if tile.shape[1] == width:
            return tile
        padded = np.zeros((len(tile), width), tile.dtype)
        padded[:, : tile.shape[1]] = tile
        return padded

    def _keep(self, key: tuple[int, int], tile: NDArray[Any]) -> bool:
        try:
            scratch = shared_scratch(self._tiles.name)
            # Without a copy, tiles that run along columns would all be decoded again for every block.
            if self._slabs == 1 and not scratch.has_room(tile.nbytes):
                return False
            offset = scratch.reserve(tile.nbytes)
            scratch.write(offset, [tile], self._tiles.name)
        except SprError:
            if self._slabs > 1:
                raise
            return False
        self._kept[key] = scratch, offset
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_worker_cache, (TiledRows, self._tiles)
