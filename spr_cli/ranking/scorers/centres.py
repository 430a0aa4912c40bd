"""Features that let a linear fit follow classes of any shape: each row's membership of k-means clusters."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.linear.sums import group_sums
from spr_cli.core.linear.thin import thin_product
from spr_cli.ranking.constants import OVERLAP, SHARED_UNIT

ROUNDS = 6
MOST_DRAWS = 64  # each reads all the points, so more starts than this are drawn a few at a time
LOWEST_LOGIT = -30.0  # keeps products clear of subnormal floats, which are slow


@dataclass(frozen=True)
class Centres:
    """Appends softmax(−squared distance to each centre / temperature) to a row. No label has a say in it."""

    weights: Floats  # columns by centres
    bias: Floats
    name = "centres"

    @classmethod
    def fit(cls, sample: Floats, count: int, units: Floats) -> "Centres":
        """`units` is what 1 in each column stands for in the user's own numbers."""
        mean = sample.mean(axis=0)
        metric = _metric(sample.std(axis=0), units)
        points = sample - mean
        points *= metric
        centres = _spread_out(points, count)
        for _ in range(ROUNDS):
            nearest = _closeness(points, centres).argmax(axis=1)
            sizes = np.bincount(nearest, minlength=count)[:, None].astype(np.float32)
            centres = np.where(sizes > 0, group_sums(points, nearest, count) / np.maximum(sizes, 1), centres)
        ordered = np.sort(_closeness(points, centres), axis=1)
        temperature = np.median(ordered[:, -1] - ordered[:, -1 - int(OVERLAP * count)]) + np.float32(1e-6)
        weights = (centres * metric).T / temperature
        return cls(weights, -np.vecdot(centres, centres) / (2 * temperature) - mean @ weights)

    @property
    def width(self) -> int:
        return sum(self.weights.shape)

    def __call__(self, block: Floats) -> Floats:
        logits = block @ self.weights + self.bias
        odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), LOWEST_LOGIT))
        return np.concatenate([block, odds / odds.sum(axis=1, keepdims=True)], axis=1)


def _metric(spreads: Floats, units: Floats) -> Floats:
    """Columns of like size keep their own proportions, since clusters widen a column. Others are standardised."""
    varies = spreads > 0
    metric = varies / np.where(varies, spreads, 1)
    if varies.any():
        sizes = np.log2(spreads[varies]) + np.log2(units[varies])
        if sizes.max() - np.median(sizes) <= np.log2(SHARED_UNIT):
            metric[varies] *= np.exp2(sizes - sizes.max())
    return metric.astype(np.float32)


def _closeness(points: Floats, centres: Floats) -> Floats:
    """Minus half the squared distance, but for a term that is the same for every centre."""
    closeness: Floats = points @ centres.T - np.vecdot(centres, centres) / 2
    return closeness


def _spread_out(points: Floats, count: int) -> Floats:
    """The starts of k-means++ (Arthur and Vassilvitskii 2007), which seldom miss a small, distant cluster."""
    rng, lengths = np.random.default_rng(0), np.vecdot(points, points)
    distance, chosen = lengths.astype(np.float64), np.empty(0, np.intp)
    for batch in np.array_split(np.arange(count), min(count, MOST_DRAWS)):
        odds = np.maximum(distance, 1e-12)
        rows = rng.choice(len(points), len(batch), replace=False, p=odds / odds.sum())
        nearest = (lengths[rows, None] - 2 * thin_product(points, np.ascontiguousarray(points[rows].T)).T).min(axis=0)
        distance, chosen = np.minimum(distance, lengths + nearest), np.r_[chosen, rows]
    return points[chosen]
