"""The two kinds of destination: a file, which is replaced in one step, and a stream, which is fed at the end."""

import errno
import io
import os
import re
import stat
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

from spr_cli.core.runtime import system
from spr_cli.core.runtime.system import Identity, identity
from spr_cli.core.text import printable

SPOOL_BYTES = 96 << 20  # a list of ten million indices still waits in memory
COPY_BYTES = 1 << 20
WRITE_BACK_BYTES = 8 << 20
DESCRIPTOR = re.compile(r"/(?:dev|proc/(?:self|(?P<pid>\d+)))/fd/(?P<number>\d+)")


class Target(Protocol):
    identity: Identity | None  # equal for two names of one file; None where sharing does no harm

    def stage(self) -> IO[bytes]: ...

    def flush(self) -> None:
        """The part of publishing that takes time or space."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


def find_target(path: Path | None) -> Target:
    """The target at a path, or an OSError if it could not be written."""
    if path is None or str(path) == "-":
        if sys.stdout is None:
            raise OSError(errno.EBADF, "it is closed")
        return StreamTarget(sys.stdout.fileno())
    if (descriptor := _descriptor(path)) is not None:
        return StreamTarget(descriptor)
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return FileTarget(path)
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    return FileTarget(path) if stat.S_ISREG(mode) else StreamTarget(path)


def _descriptor(path: Path) -> int | None:
    """The open file behind /dev/stdout and its kin. Replacing what they lead to would undo a shell's `>>`."""
    for _ in range(40):
        place = os.path.join(os.path.realpath(path.parent), path.name)
        if (match := DESCRIPTOR.fullmatch(place)) and match["pid"] in (None, str(os.getpid())):
            return int(match["number"])
        if not os.path.islink(place):
            break
        path = Path(place).parent / os.readlink(place)
    return None


class _EagerFile(io.FileIO):
    """Keeps the disk busy while a large file is made, and keeps that file from filling the page cache."""

    _unsent = 0

    def write(self, data: Any) -> int:
        count = super().write(data)
        self._unsent += count
        if self._unsent >= WRITE_BACK_BYTES:
            system.start_write_back(self.fileno())
            self._unsent = 0
        return count


class FileTarget:
    """Staged in its own folder. On Linux the staged file has no name, so even SIGKILL leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))  # a link stays, and its file is replaced
        self.identity: Identity | None = identity(self.path)
        self._temporary = self.path.with_name(f".spr-{os.urandom(8).hex()}.tmp")
        self._file: IO[bytes] | None = None
        self._named = False
        if not self.path.parent.is_dir():
            raise OSError(errno.ENOENT, f"the folder {self.path.parent} does not exist")
        system.check_replaceable(self.path)
        self.stage()  # the only sure test of a folder is to write in it
        self.close()

    def stage(self) -> IO[bytes]:
        if self._file is None:
            self._file = io.BufferedRandom(_EagerFile(self._create(), "r+"))
            if self.path.exists():
                system.copy_permissions(self.path, self._file.fileno())
        return self._file

    def _create(self) -> int:
        if (descriptor := system.open_nameless(self.path.parent)) is not None:
            return descriptor
        self._named = True
        return system.open_bytes(self._temporary, os.O_CREAT | os.O_EXCL | os.O_RDWR)

    def flush(self) -> None:
        file = self.stage()
        file.flush()
        os.fsync(file.fileno())
        system.check_replaceable(self.path)

    def commit(self) -> None:
        if not self._named:
            self._named = True
            system.name_file(self.stage().fileno(), self._temporary)
        self.stage().close()
        os.replace(self._temporary, self.path)
        self.close()

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # closing flushes, and the disk may be full
                self._file.close()
        if self._named:
            with suppress(OSError):
                self._temporary.unlink()
        self._file, self._named = None, False


class StreamTarget:
    """An open descriptor, a named pipe or a device. It gets nothing until the whole result is ready."""

    def __init__(self, place: Path | int) -> None:
        self._place = place
        self._mode = os.stat(place).st_mode
        if isinstance(place, int) and system.is_read_only(place):
            raise OSError(errno.EBADF, "it is open only for reading")
        self.identity: Identity | None = None if stat.S_ISCHR(self._mode) else identity(place)
        self._file: IO[bytes] | None = None
        self._opened = False

    def stage(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (`close` does it)
        return self._file

    def flush(self) -> None:
        place, file = self._place, self.stage()
        descriptor = os.dup(place) if isinstance(place, int) else system.open_bytes(place, os.O_WRONLY)
        self._opened = True
        # A file object, since only that shows UTF-8 on the console of Windows.
        with open(descriptor, "wb", buffering=0) as sink:
            start, sent, terminal = os.fstat(descriptor).st_size, 0, sink.isatty()
            try:
                file.seek(0)
                while chunk := _for_terminal(file.readlines(COPY_BYTES)) if terminal else file.read(COPY_BYTES):
                    rest = memoryview(chunk)
                    while rest:
                        count = self._write_some(sink, rest)
                        rest, sent = rest[count:], sent + count
            except BaseException:
                # Take back half a list from `> clean.txt`, unless another program has added to the file too.
                if stat.S_ISREG(self._mode) and os.fstat(descriptor).st_size == start + sent:
                    with suppress(OSError):
                        sink.truncate(start)
                        sink.seek(start)
                raise

    def _write_some(self, sink: IO[bytes], data: memoryview) -> int:
        try:
            count = sink.write(data)
        except OSError as error:
            if system.is_closed_pipe(error, self._mode):
                raise BrokenPipeError from error
            raise
        if not count:  # the parent left its pipe non-blocking, and it is full
            time.sleep(0.001)
        return count or 0

    def commit(self) -> None:
        self.close()

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
            self._file = None
        if isinstance(self._place, Path) and stat.S_ISFIFO(self._mode) and not self._opened:
            system.release_reader(self._place)


def _for_terminal(lines: list[bytes]) -> bytes:
    text = b"".join(lines).decode("utf-8", "backslashreplace")
    return "\n".join(map(printable, text.split("\n"))).encode()
