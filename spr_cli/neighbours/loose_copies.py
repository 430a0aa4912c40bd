"""Loose copies, such as the augmented views of an image: rows that are clearly nearer to a few others than to the rest.

Around an ordinary row the distances d₁ ≤ d₂ ≤ … grow smoothly: each k·log(dₖ₊₁/dₖ) is about exponential, with a mean
of one over the local dimension (Levina and Bickel 2004). A step many times that mean ends a set of copies. The rule has
no length in it, so it serves any width and jitter. The sketches of the near copies are too coarse to show such a step.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.rows import Rows, subset, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.graph import components
from spr_cli.neighbours.sketch import kept

STEP = 8.0  # times the mean of the later ones; an ordinary step is this long about once in 600
LEAST_GAP = 1.08  # of distances; in very many dimensions a slighter likeness would be a step
BEYOND = 16  # neighbours past the largest set, which show the local dimension
NEIGHBOURS = 128
COMMON = 0.15  # of the rows; real embeddings have a few tight sets of their own
ONE_LABEL = 0.75  # of the sets; rows that are merely alike, as in a table of categories, are labelled one by one
PROBES, PROBE_PAIRS = (64, 256), 1 << 22  # fewer probes among many rows
SCREENED_ROWS, RUN_ROWS = 1 << 17, 32
WIDEST = 256  # wider rows are projected for the search, which moves a distance by about 4%
LEAF_ROWS, TREES = 2048, 6


def loose_sets(rows: Rows, labels: Labels, distinct: Mask, rng: np.random.Generator, runner: Runner) -> Ints | None:
    """For each of the `distinct` rows, the first of them in its set. None unless such sets are common.

    The rows are scaled. The labels only say whether sets matter, and keep a small, tight class from being one.
    """
    if np.count_nonzero(distinct) <= 2 * BEYOND or not (size := _usual_size(rows, labels, distinct, rng, runner)):
        return None
    rows, codes = subset(rows, index := np.flatnonzero(distinct)), labels.codes[index]
    if rows.shape[1] > WIDEST and len(index) > 2 * LEAF_ROWS:
        axes = np.linalg.qr(rng.standard_normal((rows.shape[1], WIDEST)))[0].astype(np.float32)
        points = kept("Finding loose copies", rows, _Projection(axes), WIDEST, runner)
    else:
        points = kept("Finding loose copies", rows, np.asarray, rows.shape[1], runner)
    found, squares = _neighbours(points, min(2 * size + BEYOND, NEIGHBOURS, len(index) - 1), rng, runner)
    # Sets are known to be common, so a row's widest gap will do, if the rows before it return the link.
    gaps = _gaps(squares)
    sizes = np.where(gaps.max(axis=1) > np.log(LEAST_GAP) / 2, gaps.argmax(axis=1) + 1, 0)
    one, place = np.nonzero(np.arange(found.shape[1]) < sizes[:, None])
    other = found[one, place].astype(np.int64)
    mutual = np.isin(one * len(index) + other, other * len(index) + one)
    first = components(len(index), one[mutual], other[mutual])
    pair, shared = np.unique(first * labels.classes + codes, return_inverse=True, return_counts=True)[1:]
    is_class = 2 * shared[pair] > np.bincount(codes)[codes]
    return np.where(is_class, np.arange(len(index)), first)


def _gaps(squares: Floats) -> Floats:
    """From each row's ascending squared distances, the logarithm of each distance over the one before."""
    return np.diff(np.log(np.maximum(squares, 1e-6 * squares[:, -1:] + 1e-30)), axis=1) / 2


def _before_a_step(squares: Floats) -> Ints:
    """How many neighbours lie before each row's first long step, or 0."""
    gaps = _gaps(squares)
    steps = gaps * np.arange(1, squares.shape[1])
    later = np.lib.stride_tricks.sliding_window_view(steps[:, 1:], BEYOND - 1, axis=1).mean(axis=2)
    long = (steps[:, : later.shape[1]] > STEP * later) & (gaps[:, : later.shape[1]] > np.log(LEAST_GAP))
    return np.where(long.any(axis=1), long.argmax(axis=1) + 1, 0)


def _usual_size(rows: Rows, labels: Labels, distinct: Mask, rng: np.random.Generator, runner: Runner) -> int:
    """How many loose copies a row has at most, judged from a few rows. 0 unless many have some, of their own label."""
    index = np.flatnonzero(distinct)
    share = 1 if len(index) <= 2 * SCREENED_ROWS else SCREENED_ROWS / len(index)
    if share < 1:
        index = index[(rng.random(len(distinct) // RUN_ROWS + 1) < share)[index // RUN_ROWS]]
    rows, codes = subset(rows, index), labels.codes[index]
    count = min(int(np.clip(PROBE_PAIRS // len(index), *PROBES)), len(index))
    asked = np.sort(rng.choice(len(index), count, replace=False))
    probes = take(rows, asked)
    parts = runner.scan("Finding copies", rows, partial(_nearest, probes), np.arange(len(index), dtype=np.int32))
    found, squares = (np.hstack(part) for part in zip(*parts, strict=True))
    squares[found == asked[:, None]] = np.inf
    places, squares = _least(squares, min(NEIGHBOURS, len(index) - 1))
    found = np.take_along_axis(found, places, axis=1)
    sizes, own = _before_a_step(squares), codes[asked]
    agreeing = ((codes[found] == own[:, None]) & (np.arange(found.shape[1]) < sizes[:, None])).sum(axis=1)
    copied = (sizes > 0) & (agreeing == sizes) & (2 * (sizes + 1) <= np.bincount(codes)[own])
    if copied.mean() < COMMON or np.count_nonzero(copied) < ONE_LABEL * np.count_nonzero(sizes):
        return 0
    return int(np.quantile(sizes[copied], 0.9) / share)


@dataclass(frozen=True)
class _Projection:
    axes: Floats

    def __call__(self, block: Floats) -> Floats:
        return block @ self.axes


def _nearest(probes: Floats, block: Floats, numbers: Ints) -> tuple[Ints, Floats]:
    places, squares = _least(_squares(probes, block), min(NEIGHBOURS + 1, len(block)))
    return numbers[places], squares


def _squares(ours: Floats, theirs: Floats) -> Floats:
    squares: Floats = (-2 * ours) @ theirs.T
    squares += np.vecdot(theirs, theirs)
    squares += np.vecdot(ours, ours)[:, None]
    return squares


def _least(squares: Floats, count: int) -> tuple[Ints, Floats]:
    """The places and the values of each line's least, in order."""
    places = np.argpartition(squares, count - 1, axis=1)[:, :count]
    places = np.take_along_axis(places, np.take_along_axis(squares, places, axis=1).argsort(axis=1), axis=1)
    return places, np.take_along_axis(squares, places, axis=1)


def _neighbours(points: Floats, count: int, rng: np.random.Generator, runner: Runner) -> tuple[Ints, Floats]:
    """Each row's nearest, and their squared distances: the best that it meets in the leaves of a few random trees."""
    total = len(points)
    found, squares = np.full((total, count), -1, np.int32), np.full((total, count), np.inf, np.float32)

    def compare(leaf: Ints) -> None:
        between = _squares(own := points[leaf], own)
        np.fill_diagonal(between, np.inf)
        places, new = _least(between, count)
        both, lengths = np.c_[found[leaf], leaf[places]], np.c_[squares[leaf], new]
        order = both.argsort(axis=1)
        both, lengths = np.take_along_axis(both, order, axis=1), np.take_along_axis(lengths, order, axis=1)
        lengths[:, 1:][both[:, 1:] == both[:, :-1]] = np.inf
        places, squares[leaf] = _least(lengths, count)
        found[leaf] = np.take_along_axis(both, places, axis=1)

    trees = TREES if total > 2 * LEAF_ROWS else 1
    for tree in range(trees):
        list(runner.map(compare, _leaves(points, np.arange(total), rng) if trees > 1 else [np.arange(total)]))
        runner.progress("Finding loose copies", tree + 1, trees)
    return found, squares


def _leaves(points: Floats, index: Ints, rng: np.random.Generator) -> list[Ints]:
    """Halves the rows along a direction of wide spread, in which the jitter of a copy counts least."""
    if len(index) <= LEAF_ROWS:
        return [index]
    some = points[rng.choice(index, 256)]
    some = some - some.mean(axis=0)
    direction = (some @ some[0]) @ some
    heights = np.concatenate([points[part] @ direction for part in np.array_split(index, len(index) // LEAF_ROWS)])
    halves = np.array_split(index[np.argpartition(heights, len(index) // 2)], 2)
    return [leaf for half in halves for leaf in _leaves(points, np.sort(half), rng)]
