"""The features as the scorer sees them: free of heavy tails, scaled, and of bounded width."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.scaling import Scaling, ordinary_rows
from spr_cli.core.rows import Rows, subset
from spr_cli.ranking.constants import EXTREME
from spr_cli.ranking.scorers.ranks import NormalScores

MAX_WIDTH = 4096  # wider rows are hashed onto this many columns, since the fit is d by d
LONGEST = 1e6  # of any scaled row, so that sums of squares stay finite in float32
ORDINARY = 2.0**16  # of a column's spread, or its inverse
ALIKE = 4  # with less even spreads, a row's stored length says too little of its scaled one


class ColumnMap(Protocol):
    """From a block of rows to the same rows with `width` columns."""

    @property
    def width(self) -> int: ...

    def __call__(self, block: Floats) -> Floats: ...


@dataclass(frozen=True)
class FeatureMap:
    """Looks at no label, so one map serves every fold."""

    ranks: NormalScores
    scaling: Scaling
    longest: float
    limits: Floats  # the least and the most of each scaled column, in the ordinary rows of the sample
    signs: Floats | None = None
    as_stored: bool = False  # the columns are so near to 0 and 1 that only extreme rows need to be scaled

    @classmethod
    def fit(cls, sample: Floats, rng: np.random.Generator) -> "FeatureMap":
        sample, ordered = ordinary_rows(sample)
        ranks = NormalScores.fit(ordered)
        scaling = Scaling.guess(sample := ranks(sample)) if len(ranks.columns) else Scaling.of_sorted(ordered)
        with np.errstate(over="ignore"):
            lengths = np.linalg.norm(scaled := scaling(sample), axis=1)
        longest = min(EXTREME * max(float(np.sort(lengths)[9 * len(lengths) // 10]), 1.0), LONGEST)
        limits = np.clip([scaled.min(axis=0), scaled.max(axis=0)], -longest, longest)
        width = sample.shape[1]
        signs = rng.choice(np.array([-1, 1], np.float32), width) if width > MAX_WIDTH else None
        as_stored = signs is None and not len(ranks.columns) and _needs_no_scaling(sample, scaling)
        return cls(ranks, scaling, longest, limits, signs, as_stored)

    @property
    def width(self) -> int:
        return min(len(self.scaling.centre), MAX_WIDTH)

    @property
    def units(self) -> Floats:
        """What 1 in each mapped column stands for."""
        if self.signs is not None or self.as_stored:
            return np.ones(self.width)
        return 1 / self.scaling.factor.astype(np.float64)

    def __call__(self, block: Floats) -> Floats:
        """The result may be the block itself."""
        if not self.as_stored:
            return self._scaled(block)
        centre, factor = self.scaling.centre, self.scaling.factor
        safe = max(self.longest - float(np.linalg.norm(centre * factor)), 0) / float(factor.max())
        with np.errstate(over="ignore"):
            suspects = np.flatnonzero(np.vecdot(block, block) >= safe**2)
            if not len(suspects):
                return block.astype(np.float32, copy=False)
            mapped = block.astype(np.float32)
        mapped[suspects] = self._scaled(block[suspects]) / factor + centre
        return mapped

    def _scaled(self, block: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = self.scaling(self.ranks(block))
            extreme = np.flatnonzero(np.vecdot(scaled, scaled) > self.longest**2)
        scaled[extreme] = np.clip(scaled[extreme], *self.limits)
        if self.signs is not None:
            padded = np.pad(scaled * self.signs, ((0, 0), (0, -len(self.signs) % MAX_WIDTH)))
            scaled = padded.reshape(len(block), -1, MAX_WIDTH).sum(axis=1)
        return scaled


def _needs_no_scaling(sample: Floats, scaling: Scaling) -> bool:
    """Whether float32 sums keep each column's variance as it stands: its size is ordinary, and 0 is within reach."""
    factor = scaling.factor
    if not 1 / ORDINARY <= factor.min() <= factor.max() <= min(ORDINARY, ALIKE * factor.min()):
        return False
    reach = np.minimum(np.ptp(sample, axis=0), 2 / factor)
    return bool((np.abs(scaling.centre) <= reach).all())


@dataclass(frozen=True)
class MappedRows:
    rows: Rows
    features: ColumnMap

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.features.width

    @property
    def grain(self) -> int:
        return self.rows.grain

    def read(self, start: int, stop: int) -> Floats:
        # Blocks are sized for the hashed width, so wider rows are read a part at a time.
        parts = -(-self.rows.shape[1] // MAX_WIDTH)
        if parts == 1 or min(stop, self.shape[0]) - start < parts:
            return self.features(self.rows.read(start, stop))
        cuts = np.linspace(start, min(stop, self.shape[0]), parts + 1).astype(int).tolist()
        return np.concatenate([self.features(self.rows.read(*span)) for span in pairwise(cuts)])


def mapped_subset(rows: Rows, index: Ints) -> Rows:
    """Choose first and map after, so that the rows in between are not mapped for nothing."""
    return replace(rows, rows=mapped_subset(rows.rows, index)) if isinstance(rows, MappedRows) else subset(rows, index)
