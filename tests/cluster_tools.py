"""Real Dask processes on the loopback address, and work that the tests send to them."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

import spr_cli

QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PATIENCE = 60

# Stands in for machines with other mounts: to a worker, the folder `mounted` is the folder `elsewhere`.
OTHER_MOUNTS = """
import os
def redirected(path, *rest, opened=os.open, **more):
    return opened(os.fsdecode(path).replace("/mounted/", "/elsewhere/"), *rest, **more)
os.open = redirected
"""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Cluster:
    def __init__(self, folder, *options):
        self.folder, self.workers, self._client = folder, [], None
        (folder / "other_mounts.py").write_text(OTHER_MOUNTS)
        self.scheduler = self._start(
            "scheduler", "--port", "0", "--scheduler-file", folder / "scheduler.json", *options
        )

    def __enter__(self):
        from distributed import Client

        try:
            self.address = until(self._announced, "the scheduler")
            self._client = Client(self.address, set_as_default=False, timeout=PATIENCE)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *problem):
        self.disconnect()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def disconnect(self):
        if self._client:
            self._client.close()

    def add_workers(self, count, first_on_path=None):
        options = ["--no-nanny", "--nthreads", "1", "--death-timeout", "60", "--preload", "other_mounts.py"]
        added = [self._start("worker", self.address, *options, first_on_path=first_on_path) for _ in range(count)]
        self.workers += added
        self._settle()
        return added

    def remove(self, *workers):
        for worker in workers:
            worker.kill()
            worker.wait()
        self._settle()

    def lift_memory_limits(self):
        def running():
            return self._client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running))

        self._client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_limit", 1 << 40))
        until(lambda: running() == len(self.workers), "the workers to go on")

    def tasks(self):
        """How many tasks the scheduler knows, and how many the workers run or hold."""
        known = self._client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        return known + sum(self._client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())

    def _settle(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        until(self._all_joined, "the workers")

    def _all_joined(self):
        assert all(worker.poll() is None for worker in self.workers), (self.folder / "log").read_text()[-2000:]
        return len(self._client.nthreads()) == len(self.workers)

    def _announced(self):
        with suppress(OSError, ValueError):
            return json.loads((self.folder / "scheduler.json").read_text())["address"]

    def _start(self, *words, first_on_path=None):
        path = os.pathsep.join(
            map(str, filter(None, [first_on_path, Path(spr_cli.__file__).parent.parent, Path(__file__).parent]))
        )
        env = os.environ | {"PYTHONPATH": path, "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        command = [sys.executable, "-m", "dask", *map(str, words), *QUIET]
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)


@contextmanager
def scheduler_with(folder, preload):
    """The address of a scheduler that has run this code first."""
    (folder / "preload.py").write_text(preload)
    cluster = Cluster(folder, "--preload", "preload.py")
    try:
        yield until(cluster._announced, "the scheduler")
    finally:
        cluster.__exit__()


class Relay:
    """Stands between a client and the scheduler, and counts the bytes. Once frozen, it passes nothing on."""

    def __init__(self, address):
        self._target = "127.0.0.1", int(address.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._counts, self.frozen = [self._listener], [], False
        self.address = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def bytes(self):
        return sum(self._counts)

    def close(self):
        for one in self._sockets:
            with suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._counts.append(len(data))
                if not self.frozen:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def slow_sum(block, weights):
    time.sleep(0.01)
    return weights @ block


def outgrowing_memory(victims, block):
    """The block's first column. Dask's own watch pauses a victim meanwhile, with its next tasks waiting."""
    from distributed import get_worker

    if os.getpid() in victims:
        worker = get_worker()
        worker.memory_manager.memory_limit, worker.memory_manager.memory_spill_fraction = 1 << 20, False
        until(lambda: worker.status.name == "paused", "the worker to pause")
    return block[:, 0]


def process_and_threads(block):
    from threadpoolctl import threadpool_info

    threads = max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")
    return np.tile([os.getpid(), threads], (len(block), 1))


def with_ballast(ballast, block):
    return np.zeros_like(ballast) + len(block)
