"""Rows that have few others near them: the distance to the k-th nearest row (Ramaswamy, Rastogi and Shim 2000).

Each row is compared with a sample, and only until enough rows near it have been met, which for most is soon.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.linear.scaling import Scaling
from spr_cli.neighbours.copies import find_copies
from spr_cli.neighbours.fingerprint import Keys
from spr_cli.neighbours.sketch import bounded
from spr_cli.rows import Rows, subset
from spr_cli.runtime.passes import Runner

NEIGHBOURS = 5
FENCE = 1.5  # interquartile ranges above the upper quartile, as in Tukey's box plot
LEAST_SCORE = 1.2  # where all rows are about equally far apart, the fence alone would flag some that are not far
SAMPLE_ROWS, SAMPLE_VALUES, FEWEST_ROWS = 8192, 1 << 24, 512
FENCE_ROWS = 2048
FIRST_STEP, LONGEST_STEP = 128, 1024
MOST_SAMPLES = 4


@dataclass(frozen=True)
class Outliers:
    """The flagged rows, farthest first."""

    rows: Ints
    score: Floats  # the distance to the k-th nearest row, over the median of that distance


@dataclass(frozen=True)
class _Sample:
    scaling: Scaling
    rows: Floats  # scaled, in random order
    halves: Floats  # of their squared lengths
    keys: Keys

    @classmethod
    def draw(
        cls, rows: Rows, keys: Keys, among: Ints, scaling: Scaling, rng: np.random.Generator, runner: Runner
    ) -> "_Sample":
        """Of the rows `among`, with one row for a set of copies."""
        distinct = among[np.unique(keys[among], return_index=True)[1]]
        size = min(len(distinct), SAMPLE_ROWS, max(SAMPLE_VALUES // rows.shape[1], FEWEST_ROWS))
        index, order = np.sort(rng.choice(distinct, size, replace=False)), rng.permutation(size)
        scaled = runner.gather("Sampling", subset(rows, index), partial(bounded, scaling))[order]
        return cls(scaling, scaled, np.vecdot(scaled, scaled) / 2, keys[index[order]])

    def closest(self, scaled: Floats, keys: Keys, known: Floats, enough: float = 0) -> Floats:
        """The k shortest distances of each row, counting those `known`. A row stops once all are within `enough`."""
        closest, halves = known**2 / 2, np.vecdot(scaled, scaled) / 2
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
            if not (still := both[:, NEIGHBOURS - 1] > enough**2 / 2).all():
                far, scaled = far[still], scaled[still]
            start, step = start + step, min(2 * step, LONGEST_STEP)
        distances: Floats = np.sqrt(2 * np.maximum(closest, 0))
        return distances


def find_outliers(rows: Rows, rng: np.random.Generator, runner: Runner, *, classes: int = 2) -> Outliers:
    """Copies count once, so that those of an outlier do not hide it."""
    keys, maker = find_copies(rows, rng, runner, classes=classes)
    far, scaling = np.arange(rows.shape[0]), maker.sketch.scaling
    sample = _Sample.draw(rows, keys, far, scaling, rng, runner)
    closest = np.broadcast_to(np.float32(np.inf), (len(far), NEIGHBOURS))
    some = slice(min(FENCE_ROWS, len(sample.rows)))
    reach = sample.closest(sample.rows[some], sample.keys[some], closest[some]).max(axis=1)
    if not 0 < (usual := float(np.median(reach))) < np.inf:  # too few different rows
        return Outliers(far[:0], reach[:0])
    lower, upper = np.quantile(reach, [0.25, 0.75])
    fence = float(max(upper + FENCE * (upper - lower), LEAST_SCORE * usual))
    sampled = sample.keys
    for _ in range(MOST_SAMPLES):
        work = partial(_closest_in_block, sample, fence)
        closest = runner.gather("Finding outliers", subset(rows, far), work, keys[far], closest, width=LONGEST_STEP)
        still = closest.max(axis=1) > fence
        far, closest = far[still], closest[still]
        # The first sample may have missed a rare class, whose rows are then near each other among those left.
        if not len(fresh := far[~np.isin(keys[far], sampled)]):
            break
        sample = _Sample.draw(rows, keys, fresh, scaling, rng, runner)
        sampled = np.r_[sampled, sample.keys]
    score = closest.max(axis=1) / np.float32(usual)
    order = np.argsort(-score, kind="stable")
    return Outliers(far[order], score[order])


def _closest_in_block(sample: _Sample, fence: float, block: Floats, keys: Keys, known: Floats) -> Floats:
    return sample.closest(bounded(sample.scaling, block), keys, known, fence)
