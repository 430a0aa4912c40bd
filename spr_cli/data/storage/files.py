"""An input as bytes: read by position, opened only for the length of a read, and watched for changes."""

import io
import os
import stat
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from spr_cli.core.errors import InputError, SprError
from spr_cli.core.runtime import system
from spr_cli.data.storage.scratch import Scratch, new_scratch, read_at

STDIN = "-"
STDIN_PATH = system.STDIN_PATH
COPY_BYTES = 1 << 20


class StatSignature(NamedTuple):
    """What a write or a replacement changes. The first two are the same on every machine that sees the file."""

    size: int
    modified: int
    inode: int | None = None
    touched: int | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> "StatSignature":
        return cls(status.st_size, status.st_mtime_ns, *system.change_marks(status))

    def matches(self, status: os.stat_result) -> bool:
        now = StatSignature.of(status)
        return self[:2] == now[:2] if self.inode is None else self == now


@dataclass(frozen=True)
class InputFile:
    """A regular file. It holds no descriptor, so any number of shards stay under the open-file limit."""

    name: str  # as the user gave it
    path: Path
    signature: StatSignature

    @property
    def size(self) -> int:
        return self.signature.size

    @property
    def folder(self) -> Path:
        """Where a relative path that it lists starts."""
        return Path() if isinstance(self.name, HeldName) else Path(self.name).parent

    @property
    def on_disk(self) -> Path | None:
        """Where a library can open these very bytes."""
        return self.path

    @contextmanager
    def opened(self) -> Iterator[tuple[int, int]]:
        """A descriptor, and where the bytes start in it. Leaving checks that what was read is still the file."""
        try:
            descriptor = system.open_bytes(self.path, os.O_RDONLY)
        except OSError as error:
            raise self._unreadable(error) from error
        try:
            yield descriptor, 0
            if not self.signature.matches(os.fstat(descriptor)):
                raise self._changed()
        except OSError as error:
            self.check_unchanged()
            raise SprError(f"{self.name} could not be read ({error.strerror or error}); check its disk.") from error
        finally:
            os.close(descriptor)

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise self._unreadable(error) from error
        if not self.signature.matches(status):
            raise self._changed()

    def read(self, offset: int, size: int) -> bytes:
        with self.stream() as stream:
            stream.seek(offset)
            return stream.read(max(min(size, self.size - offset), 0))

    def stream(self) -> io.BufferedReader:
        """A file object with a position of its own."""
        return io.BufferedReader(_Cursor(self), 1 << 16)

    def _changed(self) -> InputError:
        if self.signature.inode is None:
            return InputError(
                f"A worker sees another size or date for {self.path}: it has changed, or the worker has a copy of its "
                "own. Put it on a file system that all workers share, and run again once its writer has finished."
            )
        return InputError(f"{self.name} changed while it was being read; run again once its writer has finished.")

    def _unreadable(self, error: OSError) -> InputError:
        if not isinstance(error, FileNotFoundError):
            return InputError(f"{self.name} cannot be read ({error.strerror}); check its permissions.")
        if self.signature.inode is None:
            return InputError(f"A worker cannot see {self.path}; put it on a file system that all workers share.")
        return InputError(f"{self.name} changed while it was being read: it is gone. Put it back and run again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return InputFile, (self.name, self.path, StatSignature(*self.signature[:2]))


@dataclass(frozen=True)
class CopiedFile(InputFile):
    """The bytes of a pipe or of a compressed file, kept where several passes can read them."""

    scratch: Scratch = field(kw_only=True)
    origin: InputFile | None = field(kw_only=True, default=None)

    @property
    def on_disk(self) -> Path | None:
        return None

    @contextmanager
    def opened(self) -> Iterator[tuple[int, int]]:
        yield self.scratch.descriptor, 0

    def check_unchanged(self) -> None:
        if self.origin:
            self.origin.check_unchanged()

    def __reduce__(self) -> tuple[Any, ...]:
        remedy = "unpack it to" if self.origin else "save it as"
        raise InputError(f"Workers cannot read {self.name}; {remedy} a file on a file system that they share.")


class HeldName(str):
    """The name of an input that lies in memory."""

    file: InputFile


class _Cursor(io.RawIOBase):
    def __init__(self, file: InputFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size:
            return 0
        with self._file.opened() as (descriptor, base):
            done = read_at(descriptor, base + self._position, memoryview(buffer).cast("B"))
        self._position += done
        return done


def copy_of(name: str, path: Path, stream: IO[bytes], origin: InputFile | None = None) -> CopiedFile:
    scratch = new_scratch(name)
    size = scratch.write(0, iter(partial(stream.read, COPY_BYTES), b""), name)
    return CopiedFile(name, path, StatSignature(size, 0), scratch=scratch, origin=origin)


# A pipe gives its bytes once, yet features, labels and truth may all name it.
_pipes: weakref.WeakValueDictionary[object, CopiedFile] = weakref.WeakValueDictionary()


@lru_cache(maxsize=1)
def _piped_in(stdin: IO[str]) -> InputFile:
    return copy_of("standard input", STDIN_PATH, stdin.buffer)  # type: ignore[attr-defined]


def _standard_input() -> InputFile:
    if sys.stdin is None or sys.stdin.closed or sys.stdin.isatty():
        raise InputError("'-' means standard input, but nothing is piped in; pipe a file in or give its name.")
    with suppress(OSError):  # a file that the shell redirected needs no copy
        status, path = os.fstat(sys.stdin.fileno()), Path(os.path.realpath(STDIN_PATH))
        if stat.S_ISREG(status.st_mode) and os.path.samestat(status, path.stat()) and not sys.stdin.buffer.tell():
            return InputFile("standard input", path, StatSignature.of(status))
    return _piped_in(sys.stdin)


def _pipe(name: str) -> InputFile:
    key = system.identity(Path(name))
    if (file := _pipes.get(key)) is None:
        with open(name, "rb") as stream:
            file = _pipes[key] = copy_of(name, Path(name), stream)
    return file


def open_file(name: str) -> InputFile:
    if isinstance(name, HeldName):
        return name.file
    if name == STDIN:
        return _standard_input()
    try:
        status = os.stat(name)
        if stat.S_ISREG(status.st_mode):
            real = Path(os.path.realpath(name))
            # A shell's here-document is a regular file that has lost its name.
            return InputFile(name, real, StatSignature.of(status)) if status.st_nlink else _pipe(name)
        if stat.S_ISFIFO(status.st_mode):
            return _pipe(name)
    except FileNotFoundError as error:
        raise InputError(_absent(name)) from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{name} cannot be read ({cause}); check the path and its permissions.") from error
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{name} is a folder; name a file in it.")
    raise InputError(f"{name} is empty, or a device and not a file; give a file or a pipe.")


def _absent(name: str) -> str:
    if "://" in name:
        return f"{name} is an address, not a file; download it first, or pipe it in and give '-'."
    hint = f" If it is a column, write :{name}." if name.isidentifier() else ""
    return f"{name} does not exist; check the path.{hint}"
