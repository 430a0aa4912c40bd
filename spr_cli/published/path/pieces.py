"""Large inputs cut into small class-balanced problems, as the authors of SPR do."""

import math
import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.sums import group_sums
from spr_cli.core.messages import Message
from spr_cli.core.rows import ArrayRows, Rows, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.core.runtime.worker_process import call_in_worker
from spr_cli.published.path.design import InlineRunner, row_norms
from spr_cli.published.path.result import GammaPath, Trace
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.whole import whole_path

CLASSES_PER_PIECE = 10
ROWS_PER_CLASS = 75
BATCH_BYTES = 64 << 20
PIECES_IN_A_TASK = 8  # a cluster's worker cannot drop a task that it has begun
TRACE_POINTS = 100
PIECES_FOR_A_PROCESS = 8  # fewer do not repay its start


def piecewise_path(
    rows: Rows, labels: Labels, settings: PathSettings, rng: np.random.Generator, runner: Runner, traced: Ints | None
) -> GammaPath:
    """A row of a small class may serve in several pieces. It gets its mean over them."""
    members = np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(labels.counts)[:-1])
    groups = class_groups(rows, labels, runner)
    pieces = [piece for group in groups for piece in split_into_pieces([members[k] for k in group], rng)]
    watched = np.zeros(rows.shape[0], bool)
    watched[[] if traced is None else traced] = True
    size = pieces_in_a_batch(pieces, rows.shape[1], runner)
    batches = (
        [Piece(index, labels.codes[index], np.flatnonzero(watched[index])) for index in pieces[start : start + size]]
        for start in range(0, len(pieces), size)
    )

    entry, residual, visits = np.zeros((3, rows.shape[0]))
    traces, warnings = [], list[Message]()
    runner.progress("Solving the pieces", 0, len(pieces))
    in_workers = runner.jobs > 1 and len(pieces) >= 2 * PIECES_FOR_A_PROCESS and bool(sys.executable)
    work = partial(_solve_batch, rows, settings, in_workers and not runner.remote)
    solved = (path for batch in runner.spread(work, batches) for path in batch)
    for done, (index, path) in enumerate(zip(pieces, solved, strict=True), 1):
        entry[index] += path.entry_lambda
        residual[index] += path.residual
        if path.trace is not None:
            fresh = visits[index[path.trace.rows]] == 0
            traces.append(Trace(index[path.trace.rows[fresh]], path.trace.lambdas, path.trace.sizes[fresh]))
        visits[index] += 1
        warnings += path.warnings
        runner.progress("Solving the pieces", done, len(pieces))
    text = "In {count:,} of {total:,} pieces: {first}"
    return GammaPath(
        entry / visits,
        residual / visits,
        _on_one_grid(traces) if traces else None,
        tuple(Message(first.kind, text, count=len(warnings), total=len(pieces), first=first) for first in warnings[:1]),
        {"pieces": len(pieces), "class_groups": [[labels.names[k] for k in group] for group in groups]},
    )


def pieces_in_a_batch(pieces: list[Ints], columns: int, runner: Runner) -> int:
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
    sums = runner.total("Finding similar classes", rows, partial(_class_sums, labels.classes), labels.codes)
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


@dataclass(frozen=True)
class Piece:
    index: Ints
    codes: Ints
    traced: Ints  # places within the piece


def _solve_batch(rows: Rows, settings: PathSettings, in_workers: bool, pieces: list[Piece]) -> list[GammaPath]:
    index = np.unique(np.concatenate([piece.index for piece in pieces]))
    features = take(rows, index)
    works = (partial(_solve_piece, features[np.searchsorted(index, piece.index)], piece, settings) for piece in pieces)
    return [call_in_worker(work) if in_workers else work() for work in works]


def _solve_piece(features: Floats, piece: Piece, settings: PathSettings) -> GammaPath:
    present, codes = np.unique(piece.codes, return_inverse=True)
    labels = Labels(codes, tuple(map(str, present)))
    reduced = replace(settings, dims=settings.dims or len(present))
    # A runner of fixed size, so that not even rounding depends on the user's limits.
    runner = InlineRunner(jobs=1, memory=1 << 30)
    traced = piece.traced if len(piece.traced) else None
    return whole_path(ArrayRows(features), labels, reduced, runner, labels.counts, traced)


def _class_sums(classes: int, block: Floats, codes: Ints) -> Floats:
    return group_sums(block.astype(np.float64), codes, classes)


def _on_one_grid(traces: list[Trace]) -> Trace:
    """Each piece has its own values of λ."""
    lambdas = np.linspace(max(t.lambdas[0] for t in traces), min(t.lambdas[-1] for t in traces), TRACE_POINTS)
    sizes = []
    for trace in traces:
        units = np.eye(len(trace.lambdas))
        weights = [np.interp(lambdas, trace.lambdas[::-1], unit[::-1], left=np.nan) for unit in units]
        sizes.append(trace.sizes @ np.array(weights, np.float32))
    return Trace(np.concatenate([trace.rows for trace in traces]), lambdas, np.concatenate(sizes))
