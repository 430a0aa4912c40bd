"""New rows that are unlike those of a reference: far from them all, or of a length that none of them has."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.linear.scaling import probe
from spr_cli.core.linear.thin import thin_product
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import KeyMaker, Keys
from spr_cli.neighbours.outliers import (
    FENCE,
    FENCE_ROWS,
    LEAST_SCORE,
    LONGEST_STEP,
    NEIGHBOURS,
    SAMPLE_ROWS,
    NeighbourSample,
    Space,
    k_means,
)

RARE = 0.01  # at most this share of the reference's own rows would be called unfamiliar, by either test
LENGTH_MARGIN = 1.5
GROUPS = 32  # these clear about nine rows in ten of real embeddings; more cost as much as they save
WIDTH = 2 * GROUPS  # values that the ceiling holds for each row
ROUNDING = 1e-4  # of a float32 sum, generously


@dataclass(frozen=True)
class Familiarity:
    """How far out, how short and how long a row may be, for a reference to speak for it."""

    maker: KeyMaker
    sample: NeighbourSample
    ceiling: "ReachCeiling"
    fence: float
    shortest: float
    longest: float

    @classmethod
    def of(
        cls, reference: Rows, classes: Ints, maker: KeyMaker, rng: np.random.Generator, runner: Runner
    ) -> "Familiarity":
        """`classes` has a code for each row of the reference, and `maker` is the reference's."""
        total = reference.shape[0]
        # Small classes are drawn first, or a sample of a large reference would leave their rows without neighbours.
        race = rng.exponential(size=total) * np.sqrt(np.bincount(classes))[classes]
        pool = subset(reference, np.sort(np.argpartition(race, min(SAMPLE_ROWS, total) - 1)[:SAMPLE_ROWS]))
        space = Space.of(probe(pool), maker.sketch)
        sample = NeighbourSample.draw(pool, maker.keys(pool, runner), np.arange(pool.shape[0]), space, rng, runner)
        ceiling = ReachCeiling.of(sample)

        some = subset(reference, np.sort(rng.choice(total, min(FENCE_ROWS, total), replace=False)))
        work = partial(_reach_and_length, sample, -np.inf)
        own = runner.gather("Comparing", some, work, maker.keys(some, runner), width=LONGEST_STEP)
        if not np.isfinite(own).all():  # too few different rows
            return cls(maker, sample, ceiling, np.inf, 0, np.inf)
        lower, usual, upper, rare = np.quantile(own[:, 0], [0.25, 0.5, 0.75, 1 - RARE])
        fence = float(max(upper + FENCE * (upper - lower), LEAST_SCORE * usual, rare))
        shortest, longest = np.quantile(own[:, 1], [RARE / 2, 1 - RARE / 2])
        return cls(maker, sample, ceiling, fence, shortest / LENGTH_MARGIN, longest * LENGTH_MARGIN)

    def unfamiliar(self, block: Floats, keys: Keys | None = None) -> Mask:
        """`keys` are the `maker`'s, if they are at hand."""
        keys = self.maker(block) if keys is None else keys
        reach, length = self.ceiling(block, keys)
        unfamiliar: Mask = ~((reach < self.fence) & (length > self.shortest) & (length < self.longest))
        # A few at a time, so that a table of distances is about as large as the block and the ceiling's tables.
        left, step = np.flatnonzero(unfamiliar), (block.size + WIDTH * len(block)) // LONGEST_STEP + 1
        for start in range(0, len(left), step):
            unsure = left[start : start + step]
            reach, length = _reach_and_length(self.sample, self.fence**2, block[unsure], keys[unsure]).T
            unfamiliar[unsure] = (reach > self.fence) | (length < self.shortest) | (length > self.longest)
        return unfamiliar


@dataclass(frozen=True)
class ReachCeiling:
    """Clears most rows without a search: a row is no farther from its k nearest rows than from any other k.

    Its mean squared distance to a group of k is that to their mean, plus their variance. So one product does for a few
    typical groups, and it is taken of the stored rows, since scaling them would cost more.
    """

    space: Space
    keys: Keys  # of the groups' rows, which are no neighbours of their own copies
    units: Floats  # features by two: what sums a row's squares to its squared length, as stored and as scaled
    weights: Floats  # features by groups
    offsets: Floats

    @classmethod
    def of(cls, sample: NeighbourSample) -> "ReachCeiling":
        centres, scaling = k_means(sample.rows, GROUPS)[0], sample.space.scaling
        members = np.argsort(sample.halves - centres @ sample.rows.T, axis=1)[:, :NEIGHBOURS]
        groups, factor = sample.rows[members].astype(np.float64), scaling.factor.astype(np.float64)
        with np.errstate(all="ignore"):
            means = groups.mean(axis=1) + scaling.centre * factor
            offsets = (1 + ROUNDING) * np.vecdot(means, means) + groups.var(axis=1).sum(axis=1)
            units, weights = np.c_[np.ones_like(factor), factor**2], -2 * (means * factor).T
        return cls(sample.space, sample.keys[members].ravel(), units, weights, offsets)

    def __call__(self, block: Floats, keys: Keys) -> tuple[Floats, Floats]:
        """At least each row's reach, and its length. What overflows gives infinity or NaN, which clears no row."""
        with np.errstate(all="ignore"):
            units, weights, offsets = (t.astype(block.dtype, "C") for t in (self.units, self.weights, self.offsets))
            stored, scaled = thin_product(block * block, units).T
            divisors = self.space.divisors(length := np.sqrt(stored))
            squares = (thin_product(block, weights) / divisors[:, None] + offsets).min(axis=1)
            squares += (1 + ROUNDING) * scaled / divisors**2
            return np.where(np.isin(keys, self.keys), np.inf, np.sqrt(squares)), length


def _reach_and_length(sample: NeighbourSample, enough: float, block: Floats, keys: Keys) -> Floats:
    """The length is of the stored row: rows that were shrunk, as by normalising, are near everything once scaled."""
    unknown = np.full((len(block), NEIGHBOURS), np.inf, np.float32)
    reach = np.sqrt(sample.closest(sample.space(block), keys, unknown, enough).mean(axis=1))
    with np.errstate(over="ignore"):
        return np.column_stack([reach, np.sqrt(np.einsum("nd,nd->n", block, block, dtype=np.float64))])
