"""Passes over the rows: a function of one block, run on every block, with the results in order.

The functions given to a runner must pickle (a module-level function, a `functools.partial` of one, or a
dataclass with `__call__`), must not change shared state, and get per-row arrays as `columns`, not by closure.
A cluster then runs them unchanged.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats
from spr_cli.core.rows import ArrayRows, Rows, encoding_of
from spr_cli.core.runtime import limits
from spr_cli.core.runtime.blas import apply_limits, blas_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # stage, done, total
Span = tuple[int, int, tuple[NDArray[Any], ...]]  # start, stop, and those rows of each column

BLOCK_BYTES = 8 << 20
MIN_BLOCK_ROWS = 16
MAX_BLOCK_ROWS = 1 << 15
BLOCK_COPIES = 16  # a job's share of the budget, in blocks: half is for held rows, and the work makes temporaries


def _silent(stage: str, done: int, total: int) -> None:
    """The progress callback of callers who want none."""


@dataclass(frozen=True)
class BlockWork(Generic[Result]):
    """Reads a span where the work is done, so that only results travel."""

    rows: Rows
    work: Callable[..., Result]

    def __call__(self, span: Span) -> Result:
        start, stop, columns = span
        return self.work(self.rows.read(start, stop), *columns)


@dataclass(frozen=True)
class Runner:
    """Runs passes on threads, each with one BLAS thread. A single job runs in the caller's thread, under its limit."""

    jobs: int = field(default_factory=limits.available_cores)
    memory: int = field(default_factory=limits.default_memory)
    progress: Progress = _silent
    least_rows: int = field(default=1024, kw_only=True)  # in a block, where the budget allows

    @property
    def remote(self) -> bool:
        """Whether the rows are read on other machines."""
        return False

    @property
    def slots(self) -> int:
        """How many items `spread` works on at once."""
        return self.jobs

    def with_table(self, lines: int) -> "Runner":
        """For work in which every block goes through a table of so many lines, which shorter blocks do not repay."""
        return replace(self, least_rows=max(self.least_rows, lines))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work(item)` for each item, in order, with only a few results waiting at a time."""
        if self.jobs > 1:
            return on_threads(self.jobs, work, items)
        apply_limits()  # to any BLAS that was loaded since they were set
        return map(work, items)

    def spread(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map` for work that reads its own rows, and so belongs on a cluster's workers. `map` stays here."""
        return self.map(work, items)

    def scan(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Iterator[Result]:
        """`work(block, *the block's rows of each column)` for each block, in order.

        `width` is how many more values a row `work` holds at once, such as a score for each class.
        """
        total, done = rows.shape[0], 0
        step = self.block_rows(rows, width)
        self.progress(stage, 0, total)
        for result in self.map(BlockWork(rows, work), spans(total, step, columns)):
            done = min(done + step, total)
            self.progress(stage, done, total)
            yield result

    def total(
        self, stage: str, rows: Rows, work: Callable[..., Result], *columns: NDArray[Any], width: int = 0
    ) -> Result:
        """The results of `scan`, added up with `+=`."""
        result: Result = reduce(operator.iadd, self.scan(stage, rows, work, *columns, width=width))
        return result

    def gather(
        self, stage: str, rows: Rows, work: Callable[..., NDArray[Any]], *columns: NDArray[Any], width: int = 0
    ) -> NDArray[Any]:
        """The results of `scan`, each with a line for each of its rows, as one array."""
        whole, start = np.empty(0), 0
        for part in self.scan(stage, rows, work, *columns, width=width):
            if not start:
                whole = np.empty((rows.shape[0], *part.shape[1:]), part.dtype)
            whole[start : start + len(part)] = part
            start += len(part)
        return whole

    def hold(self, rows: Rows) -> Rows:
        """The same rows, kept in memory if half the budget holds them. For rows that many passes read."""
        if rows.shape[0] * rows.shape[1] * rows.read(0, 1).itemsize > self.memory // 2:
            return rows
        table = np.empty(rows.shape, rows.read(0, 1).dtype)
        self.fill("Reading", table, rows)
        return ArrayRows(table, encoding=encoding_of(rows))

    def fill(self, stage: str, table: Floats, rows: Rows) -> None:
        """Copy the rows into a table of their shape, on this machine's threads."""

        def copy(span: Span) -> int:
            start, stop, _ = span
            table[start:stop] = rows.read(start, stop)
            return stop

        self.progress(stage, 0, len(table))
        for done in self.map(copy, spans(len(table), self.block_rows(rows), ())):
            self.progress(stage, done, len(table))

    def block_rows(self, rows: Rows, width: int = 0) -> int:
        """Rows in a block. A small budget or many jobs shrink it, which changes nothing but rounding."""
        row_bytes = 4 * (rows.shape[1] + width)
        # A block shorter than it is wide spends its time adding d-by-d tables.
        wanted = min(max(BLOCK_BYTES // row_bytes, rows.shape[1] // 2, self.least_rows), MAX_BLOCK_ROWS)
        most = max(self.memory // (BLOCK_COPIES * self.jobs * row_bytes), MIN_BLOCK_ROWS)
        if most < rows.grain:
            return most
        return min(-(-wanted // rows.grain), most // rows.grain) * rows.grain


def on_threads(count: int, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(count, initializer=apply_limits)
    try:
        with blas_threads(1):
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def spans(total: int, step: int, columns: tuple[NDArray[Any], ...]) -> Iterator[Span]:
    for start in range(0, total, step):
        yield start, min(start + step, total), tuple(column[start : start + step] for column in columns)
