"""What runs on a worker, or on the scheduler."""

import hashlib
import operator
import threading
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any

import spr_cli
from spr_cli.core.errors import InputError
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.cluster.packing import pack, unpack

KEY_PREFIX = "spr_"
SAME_EVERYWHERE = "install the same spr and Dask on every machine, and start the scheduler and the workers again."


@cache
def code_version() -> str:
    """The version, and a digest of the code: two clones may differ and still state one version."""
    digest = hashlib.sha256()
    package = Path(spr_cli.__file__).parent
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.[ch]")]):
        digest.update(path.read_bytes())
    return f"{spr_cli.__version__} (code {digest.hexdigest()[:8]})"


def version_mismatch(peer: str, theirs: str, ours: str) -> InputError:
    return InputError(f"{peer} has spr {theirs}, but this is {ours}; {SAME_EVERYWHERE}")


def move_from_paused(dask_scheduler: Any) -> bool:
    """Dask leaves a paused worker the last tasks that it was given. Returns whether any paused worker is still busy."""
    paused = [worker for worker in dask_scheduler.workers.values() if worker not in dask_scheduler.running]
    if dask_scheduler.running:
        waiting = [task.key for worker in paused for task in worker.processing if task not in worker.executing]
        dask_scheduler.transitions({key: "released" for key in waiting if str(key).startswith(KEY_PREFIX)}, "spr-move")
    return any(worker.executing for worker in paused)


class SharedWork:
    """The work of one pass. Each worker fetches and unpacks it once, and drops it when the pass ends."""

    def __init__(self, sender: str, packed: bytes) -> None:
        self._sender, self._packed = sender, packed
        self._lock = threading.Lock()
        self._work: Callable[[Any], Any] | None = None

    def open(self) -> Callable[[Any], Any]:
        if self._sender != code_version():
            raise version_mismatch("A worker that joined during the run", code_version(), self._sender)
        with self._lock:
            if self._work is None:
                self._work = unpack(self._packed)
            return self._work

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedWork, (self._sender, self._packed)

    def __sizeof__(self) -> int:
        return len(self._packed)


def run_each(shared: SharedWork, items: bytes) -> bytes:
    work = shared.open()
    with blas_threads(1):
        return pack([work(item) for item in unpack(items)])


def run_and_add(shared: SharedWork, items: bytes, *earlier: bytes) -> bytes:
    work = shared.open()
    with blas_threads(1):
        total = reduce(operator.iadd, map(work, unpack(items)))
    return pack(reduce(operator.iadd, map(unpack, earlier), total))


def add(*totals: bytes) -> bytes:
    return pack(reduce(operator.iadd, map(unpack, totals)))
