"""Keeping BLAS to the cores that it may have.

Its number of threads belongs to the whole process, while passes and callers overlap and end in any order.
So each states a ceiling, the lowest holds, and the last to leave puts back what the first found.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spr_cli.runtime import limits

# Wheels bring a BLAS each, loaded with the first of these modules that needs it.
CARRIERS = ("numpy", "scipy.linalg", "scipy.special")


def prepare_process() -> None:
    """For a process of our own, before NumPy loads: OpenBLAS reads these once."""
    # It would start a thread for each of the host's cores, whatever the container's quota.
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(limits.available_cores()))
    # Idle threads spin for 2^N cycles, by default a tenth of a second, on cores that the next pass needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")


class _Ceilings:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # the collector may close an abandoned pass at any moment
        self._stated: dict[object, tuple[int, int]] = {}  # the thread that stated each, and the ceiling
        self._found: dict[str, int] = {}
        self._libraries: list[Any] = []
        self._carriers: list[str] | None = None

    def add(self, key: object, most: int) -> None:
        with self._lock:
            self._stated[key] = threading.get_ident(), most
            self.apply()

    def remove(self, key: object, and_later: bool) -> None:
        with self._lock:
            if key in self._stated:
                keys, thread = list(self._stated), self._stated[key][0]
                for other in keys[keys.index(key) :] if and_later else [key]:
                    if self._stated.get(other, (None,))[0] == thread:
                        del self._stated[other]
                self.apply()

    def apply(self) -> None:
        with self._lock:
            if not (self._stated or self._found):
                return
            ceilings = [most for _, most in list(self._stated.values())]
            for library in self._loaded():
                now = library.num_threads or 1
                wanted = min([self._found.setdefault(library.filepath, now), *ceilings])
                if wanted != now:
                    library.set_num_threads(wanted)
                    # Recent threadpoolctl ignores other threads until the one that set a number lets go.
                    if hasattr(library, "clear_controlling_thread"):
                        library.clear_controlling_thread()
            if not ceilings:
                self._found.clear()

    def _loaded(self) -> list[Any]:
        """Looking for libraries takes milliseconds, so it is done again only when there may be a new one."""
        carriers = [name for name in CARRIERS if name in sys.modules]
        if carriers != self._carriers:
            from threadpoolctl import ThreadpoolController

            self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            self._carriers = carriers
        return self._libraries


_ceilings = _Ceilings()


@contextmanager
def blas_threads(most: int, *, whole_run: bool = False) -> Iterator[None]:
    """At most this many threads within the block, and never more than the caller had.

    The end of a whole run also lifts the ceilings of its unfinished passes, which a traceback may keep alive.
    """
    key = object()
    try:
        _ceilings.add(key, most)
        yield
    finally:
        _ceilings.remove(key, whole_run)


def adopt_ceiling() -> None:
    """For a new thread: MKL and OpenMP builds keep a number for each."""
    _ceilings.apply()
