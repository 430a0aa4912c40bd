"""The runner whose passes run on a cluster's workers, in the same blocks as on one machine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from spr_cli.cluster import tasks
from spr_cli.cluster.connection import Connection, Task, connected
from spr_cli.cluster.packing import pack, unpack
from spr_cli.passes import BlockWork, Item, Result, Runner, Span, spans
from spr_cli.rows import Rows

BLOCKS_IN_A_TASK = 32  # enough to hide a task's cost, and few enough that one cut short is soon over
TASKS_IN_A_SLOT = 3  # so that a worker has the next at hand, while results are taken in order
ADDED_AT_ONCE = 8


@dataclass(frozen=True)
class ClusterRunner(Runner):
    connection: Connection = field(kw_only=True)

    @property
    def remote(self) -> bool:
        return True

    @property
    def slots(self) -> int:
        """It does not fall when a worker dies, so that not even the order of a sum changes."""
        return self.connection.most_slots

    def spread(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self._each(work, ([item] for item in items))

    def scan(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Iterator[Result]:
        total, step = rows.shape[0], self.block_rows(rows, width)
        self.progress(stage, 0, total)
        for blocks, result in enumerate(self._each(BlockWork(rows, work), self._batches(total, step, columns)), 1):
            self.progress(stage, min(blocks * step, total), total)
            yield result

    def total(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Result:
        """Each slot keeps a running total, and only the sum of those comes back."""
        total, slots = rows.shape[0], self.slots
        self.progress(stage, 0, total)
        parcel = self._send(BlockWork(rows, work))
        running: dict[int, Task] = {}

        def submitted() -> Iterator[tuple[Task, int]]:
            for number, batch in enumerate(self._batches(total, self.block_rows(rows, width), columns)):
                slot = number % slots
                earlier = [running[slot]] if slot in running else []
                running[slot] = self.connection.submit(slot, tasks.run_and_add, parcel, pack(batch), *earlier)
                yield running[slot], batch[-1][1]

        for task, done in self._ahead(submitted()):
            self.connection.wait(task)
            self.progress(stage, done, total)
        result: Result = unpack(self._added(list(running.values())))
        return result

    def hold(self, rows: Rows) -> Rows:
        """The rows stay in their files: the workers' own caches serve the later passes."""
        return rows

    def _send(self, work: Callable[[Any], Any]) -> Task:
        # As a task, which the scheduler can run again. Scattered data would die with its worker.
        return self.connection.submit(0, tasks.Parcel, tasks.edition(), pack(work))

    def _batches(self, total: int, step: int, columns: tuple[NDArray[Any], ...]) -> Iterator[list[Span]]:
        """Runs of blocks, as nearly equal as can be, and the same number for each slot."""
        blocks, slots = -(-total // step), self.slots
        count = min(blocks, slots * -(-blocks // (slots * BLOCKS_IN_A_TASK)))
        left = spans(total, step, columns)
        for number in range(count):
            yield list(islice(left, (number + 1) * blocks // count - number * blocks // count))

    def _each(self, work: Callable[[Item], Result], batches: Iterable[list[Item]]) -> Iterator[Result]:
        parcel = self._send(work)
        submitted = (
            self.connection.submit(slot, tasks.run_each, parcel, pack(batch), fetch=True)
            for slot, batch in enumerate(batches)
        )
        for task in self._ahead(submitted):
            yield from unpack(self.connection.wait(task))

    def _ahead(self, submitted: Iterator[Item]) -> Iterator[Item]:
        """The same items, drawn early enough to keep the workers busy, and no earlier."""
        pending: deque[Item] = deque()
        for item in submitted:
            pending.append(item)
            if len(pending) >= TASKS_IN_A_SLOT * self.slots:
                yield pending.popleft()
        while pending:
            yield pending.popleft()

    def _added(self, totals: list[Task]) -> Any:
        while len(totals) > ADDED_AT_ONCE:
            starts = range(0, len(totals), ADDED_AT_ONCE)
            totals = [self.connection.submit(k, tasks.add, *totals[k : k + ADDED_AT_ONCE]) for k in starts]
        return self.connection.wait(self.connection.submit(0, tasks.add, *totals, fetch=True))


@contextmanager
def on_cluster(address: str, local: Runner) -> Iterator[Runner]:
    """The local runner's settings still size the blocks, and rule the work between the passes."""
    with connected(address) as connection:
        yield ClusterRunner(local.jobs, local.memory, local.progress, connection=connection)
