"""Keeping BLAS to the cores that it may have.

Its number of threads belongs to the whole process, while passes and callers overlap and end in any order. Two plain
`threadpool_limits` that end in the order in which they began leave the caller with one thread for good. So the lowest
of the open limits holds, and the last to end puts back what the first found.
"""

import itertools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import threadpoolctl

from spr_cli.core.runtime import limits

# Wheels bring a BLAS each, loaded with the first of these modules that needs it.
BLAS_MODULES = ("numpy", "scipy.linalg", "scipy.special")

_lock = threading.RLock()  # the collector may close an abandoned pass at any moment
_open: dict[tuple[int, int], int] = {}  # the limits, by thread and serial number
_original: dict[str, int] = {}  # by library
_serials = itertools.count()


def prepare_process() -> None:
    """For a process of our own, before NumPy loads: OpenBLAS reads these once."""
    # It would start a thread for each of the host's cores, whatever the container's quota.
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(limits.available_cores()))
    # Idle threads spin for 2^N cycles, by default a tenth of a second, on cores that the next pass needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")


@contextmanager
def blas_threads(most: int) -> Iterator[None]:
    """At most this many threads within the block, and never more than the caller had.

    Its end also ends the limits that this thread set within it, since a traceback may keep an unfinished pass alive.
    """
    thread, serial = threading.get_ident(), next(_serials)
    try:
        _open[thread, serial] = most
        apply_limits()
        yield
    finally:
        if (thread, serial) in _open:
            for key in list(_open):
                if key[0] == thread and key[1] >= serial:
                    _open.pop(key, None)
            apply_limits()


def apply_limits() -> None:
    """A new thread calls this too, since MKL and OpenMP builds keep a number for each."""
    with _lock:
        ceilings = list(_open.values())
        for library in _libraries(tuple(name in sys.modules for name in BLAS_MODULES)):
            now = library.num_threads or 1
            if (wanted := min([_original.setdefault(library.filepath, now), *ceilings])) != now:
                library.set_num_threads(wanted)
                # Recent threadpoolctl ignores other threads until the one that set a number lets go.
                if hasattr(library, "clear_controlling_thread"):
                    library.clear_controlling_thread()
        if not ceilings:
            _original.clear()


@cache
def _libraries(imported: tuple[bool, ...]) -> Any:
    """Looking for libraries can take longer than a small pass, so it is done again only when there may be a new one."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
