"""Running a call in a second Python process, for work that threads cannot share.

A piece's path is thousands of tiny NumPy calls, which hold the interpreter's lock: two threads are slower than
one. Here each thread gets one process of its own, which ends when the pipe from that thread closes.

No library's pool will do. That of `concurrent.futures` imports the user's script again. That of loky 3.7 runs a
`random.py` that lies in the working folder, prints tracebacks on an early Ctrl-C, and leaves files in /dev/shm when
it is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from spr_cli.core.errors import SprError
from spr_cli.core.runtime.system import OWN_GROUP

Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
START = "import sys; sys.path[:] = sys.argv[1:]; from spr_cli.core.runtime.worker_process import serve; serve()"

_own = threading.local()


class _Process:
    def __init__(self) -> None:
        command = [sys.executable, "-c", START, *map(str, sys.path)]
        pipe, null, environment = subprocess.PIPE, subprocess.DEVNULL, os.environ | ONE_THREAD
        self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=null, env=environment, **OWN_GROUP)

    def __del__(self) -> None:
        # A thread that ends drops its process.
        with suppress(OSError, AttributeError), self.child:
            self.child.kill()


def call_in_worker(work: Callable[[], Result]) -> Result:
    """`work()`, in this thread's process. Only what this package pickled itself crosses the pipes."""
    if not hasattr(_own, "process"):
        _own.process = _Process()
    child = _own.process.child
    try:
        pickle.dump(work, child.stdin)
        child.stdin.flush()
        result: Result | Exception = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        del _own.process
        text = "A worker process was lost, perhaps for lack of memory; try again with {option.jobs:1}."
        raise SprError.of("worker_lost", text) from error
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    with suppress(EOFError):
        while True:
            work = pickle.load(sys.stdin.buffer)
            try:
                result = work()
            except Exception as error:
                result = error
            pickle.dump(result, sys.stdout.buffer)
            sys.stdout.buffer.flush()
