"""Data that is costly to decode, decoded once into the scratch file when it is first read."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from spr_cli.core.errors import InputError
from spr_cli.data.storage.scratch import Piece, Scratch, shared_scratch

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


def from_worker_cache(kind: Callable[..., object], *recipe: object) -> object:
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
        return from_worker_cache, (DecodedStream, self.name, self._size, self._decode)
