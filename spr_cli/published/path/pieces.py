"""Large inputs cut into small class-balanced problems, as the authors of SPR do.

Classes are grouped by the cosine between their centred means. The rows of a class that runs out are reused, so that
each piece stays balanced. The result does not depend on the number of jobs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.sums import class_sums
from spr_cli.core.rows import Rows, take
from spr_cli.core.runtime.passes import Result, Runner
from spr_cli.published.path.design import row_norms

CLASSES_PER_PIECE = 10
ROWS_PER_CLASS = 75
BATCH_BYTES = 64 << 20
PIECES_IN_A_TASK = 8  # a cluster's worker cannot drop a task that it has begun
PIECE_RUNNER = Runner(jobs=1, memory=1 << 30)  # fixed, so that not even rounding depends on the user's limits


def make_pieces(
    rows: Rows, labels: Labels, rng: np.random.Generator, runner: Runner
) -> Iterator[tuple[Ints, list[Ints]]]:
    """Each group of similar classes, with its pieces."""
    members = np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(labels.counts)[:-1])
    for group in class_groups(rows, labels, runner):
        yield group, split_into_pieces([members[k] for k in group], rng)


def each_piece(
    work: Callable[..., Result],
    pieces: list[Ints],
    columns: Sequence[NDArray[Any]],
    tables: Sequence[Rows],
    runner: Runner,
) -> Iterator[Result]:
    """`work(*the piece's rows of each column, *those of each table)` for each piece, in order."""
    size = _pieces_in_a_batch(pieces, sum(table.shape[1] for table in tables), runner)
    batches = (
        [(index, [column[index] for column in columns]) for index in pieces[start : start + size]]
        for start in range(0, len(pieces), size)
    )
    return chain.from_iterable(runner.spread(partial(_run_batch, work, tables), batches))


def _run_batch(
    work: Callable[..., Result], tables: Sequence[Rows], batch: list[tuple[Ints, list[NDArray[Any]]]]
) -> list[Result]:
    read = np.unique(np.concatenate([index for index, _ in batch]))
    blocks = [take(table, read) for table in tables]
    return [work(*columns, *(block[np.searchsorted(read, index)] for block in blocks)) for index, columns in batch]


def _pieces_in_a_batch(pieces: list[Ints], columns: int, runner: Runner) -> int:
    """Pieces share a read, since their rows lie all through the file."""
    piece_bytes = 8 * columns * max(map(len, pieces))
    most = max(min(BATCH_BYTES, runner.memory // (4 * runner.jobs)) // piece_bytes, 1)
    most = min(most, PIECES_IN_A_TASK) if runner.remote else most
    return math.ceil(len(pieces) / (runner.slots * math.ceil(len(pieces) / (runner.slots * most))))


def class_groups(rows: Rows, labels: Labels, runner: Runner) -> list[Ints]:
    """Groups of nearly equal size, each a class and those whose means have the highest cosine with its own."""
    left = np.flatnonzero(labels.counts)
    if len(left) <= CLASSES_PER_PIECE:
        return [left]
    sums = class_sums("Finding similar classes", rows, partial(np.asarray, dtype=np.float64), labels, runner)
    means = sums / np.maximum(labels.counts, 1)[:, None] - sums.sum(axis=0) / rows.shape[0]
    means /= np.abs(means).max() or 1.0
    means /= np.maximum(row_norms(means), 1e-30)[:, None]
    groups: list[Ints] = []
    for remaining in range(-(-len(left) // CLASSES_PER_PIECE), 0, -1):
        nearest = left[np.argsort(-(means[left] @ means[left[0]]), kind="stable")]
        size = len(left) // remaining
        groups.append(np.sort(nearest[:size]))
        left = np.sort(nearest[size:])
    return groups


def split_into_pieces(classes: list[Ints], rng: np.random.Generator) -> list[Ints]:
    """Ascending pieces that cover the rows of these classes. A class that runs out starts over."""
    largest = max(map(len, classes))
    count = -(-largest // ROWS_PER_CLASS)
    share = -(-largest // count)
    parts = []
    for members in classes:
        size = min(share, len(members))
        starts = np.arange(count) * len(members) // count
        parts.append(rng.permutation(members)[(starts[:, None] + np.arange(size)) % len(members)])
    return list(np.sort(np.hstack(parts), axis=1))
