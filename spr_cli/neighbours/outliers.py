"""Rows that have few others near them: by the distances to their k nearest rows (Angiulli and Pizzuti 2002).

Each row is compared with a sample, and only until enough rows near it have been met, which for most is soon.

A score is the root mean square of those distances, over its median for all rows. The flagged rows are then compared
with each other, so that a rare class is not flagged only because the sample missed it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import Keys, find_copies
from spr_cli.neighbours.sketch import Sketch, bounded

NEIGHBOURS = 10
FENCE = 1.8  # interquartile ranges above the upper quartile, as in a box plot
LEAST_SCORE = 1.15  # where all rows are about equally far apart, the fence alone would flag some that are not far
SAMPLE_ROWS, SAMPLE_VALUES, FEWEST_ROWS = 8192, 1 << 24, 512
FENCE_ROWS = 2048
FIRST_STEP, LONGEST_STEP = 128, 1024
MOST_SAMPLES = 4
RARE_COPIES = 0.05  # fewer near copies do not move the quartiles
CELL_ROWS, K_MEANS_STEPS = 64, 4
EMBEDDING_COLUMNS, EMBEDDING_SCALES = 64, 8  # at least so many columns, whose scales mostly differ by at most so much
LENGTH_RATIO = 1.25


@dataclass(frozen=True)
class Outliers:
    """The flagged rows, farthest first."""

    rows: Ints
    score: Floats  # the root mean square distance to the k nearest rows, over its median
    compared: int  # the different rows of the first sample


@dataclass(frozen=True)
class Space:
    """Where distances are measured. An embedding's direction is what counts, so lengths are evened out."""

    scaling: Scaling
    length: float | None  # the usual one, if the rows look like embeddings

    @classmethod
    def of(cls, sample: Floats, sketch: Sketch) -> "Space":
        low, high = np.quantile(sketch.scaling.factor, [0.05, 0.95])
        if sample.shape[1] < EMBEDDING_COLUMNS or high / EMBEDDING_SCALES > low or sketch.shortcut is None:
            return cls(sketch.scaling, None)
        length = float(np.median(_lengths(sample)))
        return cls(sketch.scaling, length if 0 < length < np.inf else None)

    def __call__(self, block: Floats) -> Floats:
        if self.length:
            with np.errstate(over="ignore"):
                block = block / self.divisors(_lengths(block))[:, None]
        return bounded(self.scaling, block)

    def divisors(self, lengths: Floats) -> Floats:
        """What evens out rows of these lengths."""
        return np.clip(lengths / self.length, 1 / LENGTH_RATIO, LENGTH_RATIO) if self.length else np.ones_like(lengths)


@dataclass(frozen=True)
class NeighbourSample:
    space: Space
    rows: Floats  # scaled, in random order
    halves: Floats  # of their squared lengths
    keys: Keys

    @classmethod
    def draw(
        cls, rows: Rows, keys: Keys, among: Ints, space: Space, rng: np.random.Generator, runner: Runner
    ) -> "NeighbourSample":
        """Of the rows `among`, with one row for a set of copies."""
        distinct = among[np.unique(keys[among], return_index=True)[1]]
        size = min(len(distinct), SAMPLE_ROWS, max(SAMPLE_VALUES // rows.shape[1], FEWEST_ROWS))
        index, order = np.sort(rng.choice(distinct, size, replace=False)), rng.permutation(size)
        scaled = runner.gather("Sampling", subset(rows, index), space)[order]
        return cls(space, scaled, np.vecdot(scaled, scaled) / 2, keys[index[order]])

    def closest(self, scaled: Floats, keys: Keys, known: Floats, enough: float = -np.inf) -> Floats:
        """Each row's k least squared distances, counting those `known`. It stops once their mean is `enough`."""
        closest, halves = known / 2, np.vecdot(scaled, scaled) / 2
        by_key = np.argsort(self.keys)
        own = by_key[np.searchsorted(self.keys[by_key[:-1]], keys)]
        own[self.keys[own] != keys] = -1
        far, start, step = np.arange(len(scaled)), 0, FIRST_STEP
        while start < len(self.rows) and len(far):
            squares = scaled @ self.rows[start : start + step].T
            np.subtract(self.halves[start : start + step], squares, out=squares)
            squares += halves[far, None]
            selves = np.flatnonzero((own[far] >= start) & (own[far] < start + step))
            squares[selves, own[far[selves]] - start] = np.inf
            both = np.concatenate([closest[far], squares], axis=1)
            both.partition(NEIGHBOURS - 1, axis=1)
            closest[far] = both[:, :NEIGHBOURS]
            if not (still := both[:, :NEIGHBOURS].mean(axis=1) > enough / 2).all():
                far, scaled = far[still], scaled[still]
            start, step = start + step, min(2 * step, LONGEST_STEP)
        return 2 * np.maximum(closest, 0)


@dataclass(frozen=True)
class _Cells:
    """The sample, parted by k-means. Most rows have enough neighbours in their own cell, and need meet no others."""

    centres: Floats
    members: tuple[NeighbourSample, ...]

    @classmethod
    def of(cls, sample: NeighbourSample) -> "_Cells":
        centres, parts = k_means(sample.rows, max(len(sample.rows) // CELL_ROWS, 1))
        members = (NeighbourSample(sample.space, sample.rows[p], sample.halves[p], sample.keys[p]) for p in parts)
        return cls(centres, tuple(members))

    def bound(self, scaled: Floats, keys: Keys) -> Floats:
        """For each row, k squared distances to rows of the sample: the least are no greater."""
        found = np.full((len(scaled), NEIGHBOURS), np.inf, np.float32)
        cell = _nearest_centre(scaled, self.centres)
        for k, members in enumerate(self.members):
            if len(members.rows) >= NEIGHBOURS and len(own := np.flatnonzero(cell == k)):
                ours = scaled[own]
                squares = members.halves - ours @ members.rows.T
                squares[keys[own, None] == members.keys] = np.inf
                squares.partition(NEIGHBOURS - 1, axis=1)
                found[own] = 2 * squares[:, :NEIGHBOURS] + np.vecdot(ours, ours)[:, None]
        return found


def k_means(rows: Floats, count: int) -> tuple[Floats, list[Ints]]:
    """At most `count` centres, and the rows nearest to each. The rows are in random order."""
    centres = rows[:count]
    for _ in range(K_MEANS_STEPS):
        cell = _nearest_centre(rows, centres)
        parts: list[Ints] = [np.flatnonzero(cell == k) for k in np.unique(cell)]
        parted_by, centres = centres[np.unique(cell)], np.stack([rows[p].mean(axis=0) for p in parts])
    return parted_by, parts


def _nearest_centre(rows: Floats, centres: Floats) -> Ints:
    nearest: Ints = (rows @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)
    return nearest


def find_outliers(rows: Rows, rng: np.random.Generator, runner: Runner, *, classes: int = 2) -> Outliers:
    """Copies count once, so that those of an outlier do not hide it."""
    probed = probe(rows)
    keys, maker = find_copies(rows, rng, runner, classes=classes, sample=probed, rare=RARE_COPIES)
    far, space = np.arange(rows.shape[0]), Space.of(probed, maker.sketch)
    sample = NeighbourSample.draw(rows, keys, far, space, rng, runner)
    closest = np.broadcast_to(np.float32(np.inf), (len(far), NEIGHBOURS))
    some = slice(min(FENCE_ROWS, len(sample.rows)))
    reach = sample.closest(sample.rows[some], sample.keys[some], closest[some]).mean(axis=1)
    if not 0 < (usual := float(np.median(reach))) < np.inf:  # too few different rows
        return Outliers(far[:0], reach[:0], len(sample.rows))
    power = 1 if space.length else 0.5  # between rows of one length, the squared distance is the cosine distance
    lower, upper = np.quantile(reach**power, [0.25, 0.75])
    fence = max(float(upper + FENCE * (upper - lower)) ** (1 / power), LEAST_SCORE**2 * usual)
    sampled, compared = sample.keys, len(sample.rows)
    for _ in range(MOST_SAMPLES):
        work = partial(_closest_in_block, sample, _Cells.of(sample), fence)
        closest = runner.gather("Finding outliers", subset(rows, far), work, keys[far], closest, width=FIRST_STEP)
        still = closest.mean(axis=1) > fence
        far, closest = far[still], closest[still]
        # The first sample may have missed a rare class, whose rows are then near each other among those left.
        if not len(fresh := far[~np.isin(keys[far], sampled)]):
            break
        sample = NeighbourSample.draw(rows, keys, fresh, space, rng, runner)
        sampled = np.r_[sampled, sample.keys]
    score = np.sqrt(closest.mean(axis=1) / np.float32(usual))
    order = np.argsort(-score, kind="stable")
    return Outliers(far[order], score[order], compared)


def _closest_in_block(
    sample: NeighbourSample, cells: _Cells, fence: float, block: Floats, keys: Keys, known: Floats
) -> Floats:
    scaled = sample.space(block)
    closest = cells.bound(scaled, keys)
    far = np.flatnonzero(closest.mean(axis=1) > fence)
    closest[far] = sample.closest(scaled[far], keys[far], known[far], fence)
    return closest


def _lengths(block: Floats) -> Floats:
    with np.errstate(over="ignore"):
        lengths: Floats = np.sqrt(np.vecdot(block, block))
    return lengths
