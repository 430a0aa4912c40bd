"""The runner whose passes run on a cluster's workers, in the same blocks as on one machine.

Workers read the features from the shared files and keep no rows between passes. The client sends them the function and
the model once a pass, and each task's labels and folds. They return sums and a few values a row. A path of the whole
input would take thousands of short passes, each waiting for the network, so it runs here only in pieces.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from spr_cli.core.rows import Rows
from spr_cli.core.runtime.cluster import tasks
from spr_cli.core.runtime.cluster.connection import Connection, Task, connected
from spr_cli.core.runtime.cluster.tasks import pack, unpack
from spr_cli.core.runtime.passes import BlockWork, Item, Result, Runner, Span, spans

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
        return self._each(work, (([item], 1) for item in items), lambda done: None)

    def scan(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Iterator[Result]:
        batches = self._batches(rows.shape[0], self.block_rows(rows, width), columns)
        return self._each(BlockWork(rows, work), batches, lambda done: self.progress(stage, done, rows.shape[0]))

    def total(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Result:
        """Each slot keeps a running total, and only the sum of those comes back."""
        shared, slots = self._send(BlockWork(rows, work)), self.slots
        running: dict[int, Task] = {}

        def submitted() -> Iterator[tuple[Task, int]]:
            for number, (batch, size) in enumerate(self._batches(rows.shape[0], self.block_rows(rows, width), columns)):
                slot = number % slots
                earlier = [running[slot]] if slot in running else []
                running[slot] = self.connection.submit(slot, tasks.run_and_add, shared, pack(batch), *earlier)
                yield running[slot], size

        for _ in self._in_order(submitted(), lambda done: self.progress(stage, done, rows.shape[0])):
            pass
        result: Result = unpack(self._added(list(running.values())))
        return result

    def hold(self, rows: Rows) -> Rows:
        """The rows stay in their files: the workers' own caches serve the later passes."""
        return rows

    def _send(self, work: Callable[[Any], Any]) -> Task:
        # As a task, which the scheduler can run again. Scattered data would die with its worker.
        return self.connection.submit(0, tasks.SharedWork, tasks.code_version(), pack(work))

    def _batches(self, total: int, step: int, columns: tuple[NDArray[Any], ...]) -> Iterator[tuple[list[Span], int]]:
        """Runs of blocks with their rows: as nearly equal as can be, and the same number for each slot."""
        blocks, slots = -(-total // step), self.slots
        count = min(blocks, slots * -(-blocks // (slots * BLOCKS_IN_A_TASK)))
        left = spans(total, step, columns)
        for number in range(count):
            batch = list(islice(left, (number + 1) * blocks // count - number * blocks // count))
            yield batch, batch[-1][1] - batch[0][0]

    def _each(
        self, work: Callable[[Item], Result], batches: Iterable[tuple[list[Item], int]], tell: Callable[[int], None]
    ) -> Iterator[Result]:
        shared = self._send(work)
        submitted = (
            (self.connection.submit(slot, tasks.run_each, shared, pack(batch), fetch=True), size)
            for slot, (batch, size) in enumerate(batches)
        )
        for packed in self._in_order(submitted, tell):
            yield from unpack(packed)

    def _in_order(self, submitted: Iterator[tuple[Task, int]], tell: Callable[[int], None]) -> Iterator[Any]:
        """The results. Tasks are drawn early enough to keep the workers busy, and `tell` gets the size of all done."""
        pending: deque[tuple[Task, int]] = deque()
        taken = 0

        def report() -> None:
            tell(taken + sum(size for task, size in pending if task.outcome.done()))

        report()
        while True:
            pending.extend(islice(submitted, TASKS_IN_A_SLOT * self.slots - len(pending)))
            if not pending:
                return
            result = self.connection.wait(pending[0][0], report)
            taken += pending.popleft()[1]
            report()
            yield result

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
