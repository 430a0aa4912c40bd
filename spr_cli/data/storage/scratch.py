"""One nameless temporary file for all that is unpacked, so that a kill leaves nothing behind."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import SprError
from spr_cli.core.runtime import system

Piece = bytes | NDArray[Any]
LEFT_FREE = 1 << 30  # an optional copy leaves this much of the disk to others


def _folder() -> str | None:
    """/var/tmp where /tmp lives in memory, since what is unpacked may be larger than memory."""
    if os.environ.get("TMPDIR"):
        return None
    try:
        with open("/proc/mounts", "rb") as mounts:
            in_memory = any(line.split()[1:3] == [b"/tmp", b"tmpfs"] for line in mounts)
    except OSError:
        return None
    return "/var/tmp" if in_memory and os.access("/var/tmp", os.W_OK) else None


def no_room(what: str, error: OSError) -> SprError:
    return SprError(
        f"{what} needs a temporary copy, which could not be written ({error.strerror or error}); "
        "set TMPDIR to a writable folder with room for it."
    )


def bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def read_at(descriptor: int, offset: int, into: memoryview) -> int:
    """Fill `into` from an offset, short only at the end of the file."""
    done = 0
    while done < len(into) and (more := system.read_some(descriptor, offset + done, into[done:])):
        done += more
    return done


class Scratch:
    """Space is handed out in extents and goes back to the system with the last holder."""

    def __init__(self) -> None:
        self._folder = _folder() or tempfile.gettempdir()
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.descriptor = self._file.fileno()
        self._end = 0
        self._lock = threading.Lock()

    def reserve(self, size: int) -> int:
        with self._lock:
            start, self._end = self._end, self._end + size
        return start

    def has_room(self, size: int) -> bool:
        return system.free_space(self._folder) > size + LEFT_FREE

    def write(self, offset: int, pieces: Iterable[Piece], what: str) -> int:
        """Write pieces one after another, and return where they end."""
        for piece in pieces:
            left = memoryview(piece) if isinstance(piece, bytes) else bytes_of(np.ascontiguousarray(piece))
            while left:
                try:
                    done = system.write_some(self.descriptor, offset, left)
                except OSError as error:
                    raise no_room(what, error) from error
                left, offset = left[done:], offset + done
        return offset


def new_scratch(what: str) -> Scratch:
    try:
        return Scratch()
    except OSError as error:
        raise no_room(what, error) from error


_shared: Callable[[], Scratch | None] = lambda: None  # noqa: E731
_sharing = threading.Lock()


def shared_scratch(what: str) -> Scratch:
    """The scratch file in use, so that a thousand shards cost one descriptor."""
    global _shared
    with _sharing:
        scratch = _shared() or new_scratch(what)
        _shared = weakref.ref(scratch)
    return scratch


def _forget_shared() -> None:
    """A forked child must not hand out the extents that its parent does."""
    global _shared
    _shared = lambda: None  # noqa: E731


system.after_fork(_forget_shared)
