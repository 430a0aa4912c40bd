"""What runs on a worker or on the scheduler, and what travels there, as bytes.

Dask then never looks inside, so a table that cannot travel fails in our code, with our message. Nothing here
reads a user's file: the bytes come from the cluster's peers, whom Dask trusts with code anyway.
"""

import hashlib
import io
import operator
import pickle
import threading
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import spr_cli
from spr_cli.core.errors import InputError
from spr_cli.core.runtime.blas import blas_threads

KEY_PREFIX = "spr_"
SAME_EVERYWHERE = "install the same spr and Dask on every machine, and start the scheduler and the workers again."
SHORT = 1024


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


class _Packer(pickle.Pickler):
    """Most of the traffic is whole numbers for each row, which seldom need their width."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.ndim != 1 or value.dtype.kind != "i" or len(value) < SHORT:
            return NotImplemented
        least, most = int(value.min()), int(value.max())
        if least == most:
            return np.full, (len(value), least, value.dtype)
        if least >= 0 and most < 16 * len(value) and (value[1:] > value[:-1]).all():
            chosen = np.zeros(most + 1, bool)
            chosen[value] = True
            return _from_bits, (np.packbits(chosen), value.dtype)
        narrow = np.min_scalar_type(most if least >= 0 else min(least, -most - 1))
        if narrow.itemsize < value.itemsize:
            return np.asarray, (value.astype(narrow), value.dtype)
        return NotImplemented


def _from_bits(bits: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.flatnonzero(np.unpackbits(bits)).astype(dtype, copy=False)


def pack(value: object) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer, protocol=5).dump(value)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)
