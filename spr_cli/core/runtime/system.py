"""All that Linux, macOS and Windows do differently. A call that a system lacks is done another way, or left out."""

import errno
import importlib.util
import io
import math
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import Any, NoReturn

WINDOWS = sys.platform == "win32"
STOP_SIGNALS = [signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
# For `subprocess.Popen`: Ctrl-C is for the parent alone. The flag is CREATE_NEW_PROCESS_GROUP.
OWN_GROUP: dict[str, Any] = {"creationflags": 0x200} if WINDOWS else {"start_new_session": True}
STDIN_PATH = Path("/dev/stdin")
MOST_BYTES = 1 << 30  # in one call, since macOS refuses 2 GiB
ACCESS_LIST = "system.posix_acl_access"

Identity = tuple[int, int] | str

_positions: dict[int, threading.Lock] = {}  # by descriptor


def open_bytes(path: Path, flags: int) -> int:
    """Windows would otherwise change line ends, and stop reading at a Ctrl-Z."""
    return os.open(path, flags | getattr(os, "O_BINARY", 0), 0o666)


def read_some(descriptor: int, offset: int, into: memoryview) -> int:
    """One read at an offset. Threads may share the descriptor."""
    if hasattr(os, "preadv"):
        return int(os.preadv(descriptor, [into[:MOST_BYTES]], offset))
    with _positions.setdefault(descriptor, threading.Lock()), io.FileIO(descriptor, closefd=False) as file:
        file.seek(offset)
        return file.readinto(into[:MOST_BYTES]) or 0


def write_some(descriptor: int, offset: int, data: memoryview) -> int:
    if hasattr(os, "pwrite"):
        return int(os.pwrite(descriptor, data[:MOST_BYTES], offset))
    with _positions.setdefault(descriptor, threading.Lock()):
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data[:MOST_BYTES])


def start_write_back(descriptor: int) -> None:
    """On this advice, Linux starts to send what was written to the disk, and frees the memory of what has arrived."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, getattr(os, "POSIX_FADV_DONTNEED", 0))


def identity(place: Path | int) -> Identity:
    """Equal for two names of one file, whether or not it exists yet."""
    with suppress(OSError):
        # Pipes and some network drives have no numbers on Windows.
        if (status := os.stat(0 if place == STDIN_PATH else place)).st_ino:
            return status.st_dev, status.st_ino
    name = str(place) if isinstance(place, int) else os.path.realpath(place)
    return name.casefold() if WINDOWS or sys.platform == "darwin" else name


def change_marks(status: os.stat_result) -> tuple[int, int]:
    """What a write or a replacement changes beside size and date. On Windows, `stat` and `fstat` may disagree on it."""
    return (0, 0) if WINDOWS else (status.st_ino, status.st_ctime_ns)


def open_nameless(folder: Path) -> int | None:
    """A new file that even SIGKILL cannot leave behind. Only Linux has them, and not on NFS."""
    with suppress(OSError):
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            return open_bytes(folder, os.O_TMPFILE | os.O_RDWR)
    return None


def name_file(descriptor: int, path: Path) -> None:
    """For a file from `open_nameless`."""
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:  # Python follows the link only when it is given a folder's descriptor
        os.link(str(descriptor), path, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)


def copy_permissions(path: Path, descriptor: int) -> None:
    """Only root may give a file away, and some file systems have no owners, modes or access lists."""
    old = path.stat()
    if sys.platform != "win32" and hasattr(os, "fchown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    if sys.platform == "linux" and hasattr(os, "getxattr"):
        with suppress(OSError):
            os.setxattr(descriptor, ACCESS_LIST, os.getxattr(path, ACCESS_LIST))


def check_replaceable(path: Path) -> None:
    """Windows cannot replace a file that a program has open. Nor can it rename one, which is harmless to try."""
    if WINDOWS and path.exists():
        try:
            os.rename(path, path)
        except PermissionError as error:
            raise OSError(errno.EBUSY, "another program has it open, or it is protected") from error


def is_read_only(descriptor: int) -> bool:
    """Where this cannot be known, the write will fail instead."""
    fcntl = _module("fcntl")
    return bool(fcntl) and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)


def is_closed_pipe(error: OSError, mode: int) -> bool:
    return isinstance(error, BrokenPipeError) or (WINDOWS and error.errno == errno.EINVAL and stat.S_ISFIFO(mode))


def release_reader(pipe: Path) -> None:
    """A reader that waits at a named pipe would otherwise wait for ever."""
    with suppress(OSError):
        os.close(os.open(pipe, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)))


def shows_colour() -> bool:
    """The old console of Windows prints the codes instead."""
    if not WINDOWS:
        return True
    from rich.console import detect_legacy_windows

    return not detect_legacy_windows()


def after_fork(call: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=call)


def die_of(number: int) -> NoReturn:
    """Only dying of the signal tells a shell to stop its loop too. Windows would give status 3, which has a meaning."""
    if not WINDOWS:
        signal.raise_signal(number)
    os._exit(128 + number)  # also for the first process of a container, which cannot die of its own signal


def own_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def physical_memory() -> float:
    with suppress(ValueError, OSError):
        if hasattr(os, "sysconf") and (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            return float(pages * os.sysconf("SC_PAGE_SIZE"))
    return math.inf


def free_space(folder: str) -> float:
    with suppress(AttributeError, OSError):
        return shutil.disk_usage(folder).free
    return math.inf


def address_limit() -> float:
    """What `ulimit -v` and `ulimit -d` allow, as batch systems set them."""
    if not (resource := _module("resource")):
        return math.inf
    sizes = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((size for size in sizes if size != resource.RLIM_INFINITY), default=math.inf)


def _module(name: str) -> Any:
    """A compiled module that some systems lack. A file or a folder of its name beside the user's script is not it."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name)
        if spec and (spec.origin == "built-in" or isinstance(spec.loader, ExtensionFileLoader)):
            return __import__(name)


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver stop signals after the block. Masking would not do: any other thread could still receive them."""
    caught: list[int] = []
    try:
        handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in STOP_SIGNALS}
    except ValueError:  # not the main thread, so no handler would interrupt this one
        handlers = {}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in caught:
            signal.raise_signal(pending)
