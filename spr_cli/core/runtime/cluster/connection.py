"""A connection to a Dask scheduler, on which no wait is endless.

Dask waits for ever for a worker that may come, and for a peer that accepts a connection and says nothing. So its
client lives on an event loop in a thread of its own, and the main thread waits with a clock, where signals reach it.

One wait is Dask's own: a machine that vanishes without closing its connection is given up after the scheduler's
`distributed.scheduler.worker-ttl`, five minutes by default.
"""

import asyncio
import concurrent.futures
import logging
import re
import threading
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from spr_cli.core.errors import InputError, SprError, import_extra
from spr_cli.core.messages import option
from spr_cli.core.runtime.cluster.tasks import (
    KEY_PREFIX,
    SAME_EVERYWHERE,
    code_version,
    move_from_paused,
    version_mismatch,
)

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 20.0  # a peer that is there may be busy, or importing NumPy from a slow disk
WORKER_SECONDS = 10.0  # enough for Dask to restart a worker that died, or for a paused one to free memory
CLOSE_SECONDS = 2.0
LOOK_SECONDS = 0.5
ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})/?", re.ASCII)


@dataclass(frozen=True)
class Task:
    """The cluster keeps a task's result for as long as this object lives."""

    future: Any
    outcome: concurrent.futures.Future[Any]


class Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        self.most_slots = 0
        self._distributed = import_extra("distributed", "cluster", option("scheduler"))
        self._client: Any = None
        self._slots: list[str] = []  # a worker's address for each of its threads
        self._looked = 0.0
        self._other_dask: InputError | None = None  # near versions work together, so it only explains a failure
        self._loop = asyncio.SelectorEventLoop()  # the kind that Dask needs, and not the default on Windows
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def open(self) -> None:
        try:
            self._start(self._connect).result(CONNECT_SECONDS)
        except Exception as error:
            cause = "" if isinstance(error, TimeoutError) else f" ({_brief(error)})"
            raise self._other_dask or SprError(
                f"No Dask scheduler answers at {self.address}{cause}; check the address, which `dask scheduler` "
                "prints as it starts, and that no firewall is in the way."
            ) from error
        self._look(f"The cluster at {self.address} has no workers; start some with `dask worker {self.address}`.")
        self._check_versions()

    def close(self) -> None:
        """The scheduler drops the tasks of a client that has gone, however it went."""
        with suppress(Exception):
            self._start(self._disconnect).result(2 * CLOSE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def submit(self, slot: int, function: Callable[..., Any], *arguments: object, fetch: bool = False) -> Task:
        """Run a function, on the slot's worker if that stays. A `Task` among the arguments stands for its result."""

        async def submitted() -> Any:
            # Left to itself, the scheduler heaps the tasks on the worker that holds their common argument.
            return self._client.submit(
                function,
                *(argument.future if isinstance(argument, Task) else argument for argument in arguments),
                key=f"{KEY_PREFIX}{function.__name__}-{uuid.uuid4().hex}",
                workers=[self._slots[slot % len(self._slots)]],
                allow_other_workers=True,
            )

        future = self._ask(submitted)
        return Task(future, self._start(lambda: _outcome(future, fetch)))

    def wait(self, task: Task, meanwhile: Callable[[], None] = lambda: None) -> Any:
        """Until the task is done. Gives its result if that was to be fetched."""
        while True:
            if time.monotonic() - self._looked > LOOK_SECONDS:
                self._look(f"The cluster at {self.address} has lost all its workers; see their logs, and run again.")
            if concurrent.futures.wait([task.outcome], LOOK_SECONDS).done:
                break
            meanwhile()
        try:
            return task.outcome.result()
        except SprError:
            raise
        except Exception as error:
            raise self._explained(error) from error

    def _start(self, call: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
        async def called() -> Any:
            return await call()

        return asyncio.run_coroutine_threadsafe(called(), self._loop)

    def _ask(self, call: Callable[[], Awaitable[Any]], whom: str = "The scheduler") -> Any:
        try:
            return self._start(call).result(ANSWER_SECONDS)
        except TimeoutError as error:
            raise SprError(
                f"{whom} at {self.address} has not answered for {ANSWER_SECONDS:.0f} seconds; restart it, "
                "and run again."
            ) from error
        except Exception as error:
            raise self._explained(error) from error

    async def _connect(self) -> None:
        # Dask gives up first, since it can say why.
        timeout = 0.8 * CONNECT_SECONDS
        self._client = self._distributed.Client(
            self.address, asynchronous=True, set_as_default=False, direct_to_workers=False, timeout=timeout, name="spr"
        )

        async def ask_version() -> None:
            """A bare question, since a client's greeting differs between versions."""
            security = self._client.connection_args
            async with self._distributed.rpc(self.address, timeout=timeout, connection_args=security) as scheduler:
                self._note_dask(f"The scheduler at {self.address}", await scheduler.versions())

        _, client = await asyncio.gather(ask_version(), self._client, return_exceptions=True)
        if isinstance(client, BaseException):
            raise client

    def _note_dask(self, peer: str, versions: Any) -> None:
        theirs, ours = (
            each["packages"]["distributed"] for each in (versions, self._distributed.versions.get_versions())
        )
        if theirs != ours and not self._other_dask:
            text = "{peer} runs Dask {theirs}, but this is Dask {ours}; {remedy}"
            fields = {"peer": peer, "theirs": theirs, "ours": ours, "remedy": SAME_EVERYWHERE}
            self._other_dask = InputError.of("dask_version", text, **fields)

    async def _disconnect(self) -> None:
        if self._client is not None:
            if self._client.status == "running":
                await asyncio.wait([asyncio.ensure_future(self._client.close())], timeout=CLOSE_SECONDS)
            self._client.status = "closed"  # or its finaliser would try again, on a loop that has stopped
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=CLOSE_SECONDS / 10)

    def _look(self, no_workers: str) -> None:
        """Learn which workers take tasks, and wait a little if none does."""
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            workers = self._ask(lambda: self._client.nthreads())
            threads = self._ask(lambda: self._client.scheduler.ncores_running())
            paused = workers.keys() - threads.keys()
            if paused and self._ask(lambda: self._client.run_on_scheduler(move_from_paused)):
                deadline = time.monotonic() + WORKER_SECONDS  # the end of its task may free the memory
            if threads:
                break
            if time.monotonic() > deadline:
                text = (
                    "Every worker of the cluster at {address} has paused at its memory limit; "
                    "start them with a higher limit, or lower {option.memory}."
                )
                raise SprError.of("workers_paused", text, address=self.address) if paused else SprError(no_workers)
            time.sleep(LOOK_SECONDS / 5)
        turns = range(max(threads.values()))
        self._slots = [worker for turn in turns for worker in sorted(threads) if turn < threads[worker]]
        self.most_slots = max(self.most_slots, len(self._slots))
        self._looked = time.monotonic()

    def _check_versions(self) -> None:
        """The scheduler needs spr too, since it opens the tasks that it hands on."""

        async def of_scheduler() -> Any:
            try:
                return await self._client.run_on_scheduler(code_version)
            except ImportError as error:
                return error

        whom = "A worker of the cluster"
        stated = self._ask(lambda: self._client.scheduler.broadcast(msg={"op": "versions"}, on_error="ignore"), whom)
        for worker, versions in stated.items():
            self._note_dask(f"The worker at {worker}", versions)
        found = {f"The scheduler at {self.address}": self._ask(of_scheduler)}
        workers = self._ask(lambda: self._client.run(code_version, on_error="return"), whom)
        found |= {f"The worker at {worker}": theirs for worker, theirs in workers.items()}
        for peer, theirs in found.items():
            if isinstance(theirs, OSError):  # it has just died, which costs the run nothing
                continue
            if isinstance(theirs, Exception):
                raise InputError(f"{peer} cannot load spr {code_version()} ({_brief(theirs)}); {SAME_EVERYWHERE}")
            if theirs != code_version():
                raise version_mismatch(peer, theirs, code_version())

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, self._distributed.KilledWorker | MemoryError):
            return SprError.of(
                "worker_lost",
                "Workers died or ran out of memory on one part of the work; see their logs, "
                "and lower {option.memory} or give them more.",
            )
        if self._other_dask:
            return InputError(f"The cluster failed ({_brief(error)}). {self._other_dask}")
        if isinstance(error, ImportError):
            return InputError(f"A worker cannot load what the work needs ({_brief(error)}); {SAME_EVERYWHERE}")
        lost = isinstance(error, OSError | concurrent.futures.CancelledError)
        if lost or self._client.status != "running":
            return SprError(
                f"The cluster at {self.address} was lost or restarted ({_brief(error)}); "
                "see the scheduler's log, and run again."
            )
        return error


async def _outcome(future: Any, fetch: bool) -> Any:
    await future.exception()
    return await future if fetch or future.status in ("error", "cancelled") else None


def _brief(error: BaseException) -> str:
    if isinstance(error, OSError) and error.__cause__:
        return _brief(error.__cause__)
    text = str(error).strip().rpartition(">: ")[2].partition("\n")[0].rstrip(".")
    return text[:200] or type(error).__name__


@contextmanager
def _dask_silenced() -> Iterator[None]:
    """Its log would bury our one sentence, and reach cron's mail on a run that went well."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(distributed|dask|tornado)(\.|$)")
            yield
    finally:
        logging.disable(before)


@contextmanager
def connected(address: str) -> Iterator[Connection]:
    match = ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[1]) < 1 << 16:
        text = "{option.scheduler} takes an address with a port, such as tcp://HOST:8786; got {address!r}."
        raise InputError.of("bad_address", text, address=address)
    with _dask_silenced():
        connection = Connection(address.rstrip("/"))
        try:
            connection.open()
            yield connection
        finally:
            connection.close()
