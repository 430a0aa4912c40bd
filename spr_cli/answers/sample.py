"""Rows that someone has answered."""

from dataclasses import dataclass, field

import numpy as np

from spr_cli.core.arrays import Ints, Mask


@dataclass(frozen=True)
class Sample:
    """A uniform sample, each row once. A row that is neither right nor wrong is unanswered, and counts as wrong."""

    rows: Ints
    right: Mask
    wrong: Mask
    truth: Ints  # the class that each answer names, or NO_CLASS
    outside: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rows that it was not drawn from
    risk: float = 1.0  # the share of 1 − confidence that it may spend
    per_class: bool = False  # uniform only within each given label, each at a rate of its own

    @property
    def unanswered(self) -> int:
        return int((~self.right & ~self.wrong).sum())

    def within(self, index: Ints) -> "Sample":
        """The part that lies in an ascending index, numbered by its place there. It is still uniform."""
        inside, outside = np.isin(self.rows, index), np.flatnonzero(np.isin(index, self.outside))
        rows = np.searchsorted(index, self.rows[inside])
        return Sample(
            rows, self.right[inside], self.wrong[inside], self.truth[inside], outside, self.risk, self.per_class
        )


@dataclass(frozen=True)
class Answered:
    """Every row with an answer, ascending."""

    rows: Ints
    truth: Ints
    right: Mask
    trusted: Mask  # not of the sample

    def part(self, places: Ints) -> "Answered":
        return Answered(self.rows[places], self.truth[places], self.right[places], self.trusted[places])

    def at_most(self, size: int, rng: np.random.Generator) -> "Answered":
        """So many of the sample's, and as many trusted ones, drawn at random."""
        drawn = [rng.permutation(np.flatnonzero(kind))[:size] for kind in (self.trusted, ~self.trusted)]
        return self.part(np.sort(np.concatenate(drawn)))


def draw_places(pool: int, size: int, seed: int, salt: int) -> Ints:
    """Places in a pool, in the order drawn, so that a larger sample begins with the smaller one.

    The salt keeps the sample apart from the folds, and from samples of other pools, that share the seed.
    """
    return np.random.default_rng([seed, salt]).permutation(pool)[:size]
