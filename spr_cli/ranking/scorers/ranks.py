"""Normal scores for columns with heavy tails or fill values, whose few far cells would otherwise rule a linear fit."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.ranking.constants import CLUSTER_VALUES, FEW_VALUES, HEAVY_TAIL

KNOTS = 49


@dataclass(frozen=True)
class NormalScores:
    """Each of these columns gives way to the normal quantile of its rank, interpolated between knots."""

    columns: Ints
    knots: tuple[Floats, ...]
    scores: tuple[Floats, ...]

    @classmethod
    def fit(cls, ordered: Floats) -> "NormalScores":
        """From each column's values in a sample, in order."""
        rows = ordered.shape[1]
        with np.errstate(over="ignore"):
            # Repeats only shorten the densest half, so this quick look misses no column.
            suspects = np.flatnonzero(ordered[:, -1] - ordered[:, 0] > HEAVY_TAIL * _densest_half(ordered))
            columns = np.array([k for k in suspects if _is_heavy(np.unique(ordered[k]))], np.intp)
        if not len(columns):
            return cls(columns, (), ())
        from statistics import NormalDist  # slow to load, and embeddings seldom need it

        normal = NormalDist()
        by_rank = np.array([normal.inv_cdf(half / (2 * rows)) for half in range(1, 2 * rows)])
        places = np.searchsorted(by_rank[::2], np.linspace(by_rank[0], by_rank[-1], KNOTS)).clip(max=rows - 1)
        knots = tuple(np.unique(ordered[k, places]) for k in columns)
        # Equal values share the middle of their ranks.
        scores = tuple(
            by_rank[np.searchsorted(ordered[k], at, "left") + np.searchsorted(ordered[k], at, "right") - 1]
            for k, at in zip(columns, knots, strict=True)
        )
        return cls(columns, knots, scores)

    def __call__(self, block: Floats) -> Floats:
        if not len(self.columns):
            return block
        table = block.T.copy()
        for column, knots, scores in zip(self.columns, self.knots, self.scores, strict=True):
            table[column] = np.interp(table[column], knots, scores)
        return np.ascontiguousarray(table.T)


def _is_heavy(values: Floats) -> bool:
    """Judged by its distinct values, in order, so that it does not matter how many are zeros or fill values."""
    span = values[-1] - values[0]
    if span <= HEAVY_TAIL * max(FEW_VALUES / len(values), 1) * _densest_half(values):
        return False
    # A distant cluster may be a class, and ranks would close the gap that shows it.
    return not (np.diff(values[CLUSTER_VALUES - 1 : 1 - CLUSTER_VALUES]) > span / 2).any()


def _densest_half(ordered: Floats) -> Floats:
    """The length of the shortest interval that holds half of the values, along the last axis."""
    count = ordered.shape[-1]
    shortest: Floats = (ordered[..., count // 2 :] - ordered[..., : count - count // 2]).min(axis=-1)
    return shortest
