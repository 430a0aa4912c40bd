"""Linear discriminant scores from class sums.

The within-class covariance is the total covariance less the spread of the class means. The total looks at no
label, so it is factored once, and each fit after that is a correction of rank c.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.axes import whitening
from spr_cli.core.linear.sums import Moments
from spr_cli.core.linear.thin import thin_affine
from spr_cli.ranking.constants import LEAST_SPREAD, NEIGHBOURS, RIDGE, RIDGE_PER_SHAPE, WITHIN_CLASS

CONSTANT_COLUMN = 1e-6  # of the mean square: a smaller variance is float32 rounding
SIMILARITY_ROWS = 1024
FEW_CLASSES = 128  # up to here, a thin product saves more than its transpose costs


@dataclass(frozen=True)
class Discriminant:
    weights: Floats  # c by d
    bias: Floats
    class_points: Floats  # the whitened class means

    def scores(self, block: Floats, rows: Ints | None = None) -> Floats:
        """c by rows: with classes along the first axis, sums and maxima over a few classes stay fast."""
        if len(self.bias) <= FEW_CLASSES:
            return thin_affine(block, self._by_column, self.bias, rows, "F").T
        scores = self.weights @ (block if rows is None else block.take(rows, axis=0)).T
        scores += self.bias[:, None]
        return scores

    @cached_property
    def _by_column(self) -> Floats:
        return np.ascontiguousarray(self.weights.T)

    def similar_classes(self) -> Ints:
        """For each class, the classes most like it, nearest first."""
        unit = self.class_points / (np.linalg.norm(self.class_points, axis=1, keepdims=True) + 1e-20)
        count = min(NEIGHBOURS, len(unit) - 1)
        nearest = []
        for start in range(0, len(unit), SIMILARITY_ROWS):
            distance = -unit[start : start + SIMILARITY_ROWS] @ unit.T
            np.fill_diagonal(distance[:, start:], np.inf)
            near = np.argpartition(distance, count, axis=1)[:, :count]
            nearest.append(np.take_along_axis(near, np.take_along_axis(distance, near, 1).argsort(axis=1), 1))
        return np.concatenate(nearest)


@dataclass(frozen=True)
class Whitening:
    """The mean of all rows, and a map that turns their ridged covariance into the identity."""

    mean: Floats
    matrix: Floats
    trace: float  # the mean squared length of a whitened row

    @classmethod
    def of(cls, moments: Moments) -> "Whitening":
        return cls(*whitening(moments, CONSTANT_COLUMN, RIDGE, RIDGE_PER_SHAPE))

    def fit(self, sums: Floats, sizes: Floats) -> Discriminant:
        """From each class's weighted sum of rows (c by d), and the sum of its weights."""
        means = (sums - np.outer(sizes, self.mean)) / (sizes[:, None] + 1e-3)
        points = means.astype(np.float32) @ self.matrix
        points *= _shrinkage(points, sizes, self.trace)[:, None]
        spread = points * np.sqrt(sizes / (sizes.sum() + 1e-3)).astype(np.float32)[:, None]
        stretched = points + _stretch(points, spread)
        weights = stretched @ self.matrix.T
        bias = -np.vecdot(stretched, points) / 2 - weights @ self.mean
        return Discriminant(weights, bias.astype(np.float32), points)


def _shrinkage(points: Floats, sizes: Floats, trace: float) -> Floats:
    """The share of each class mean to believe.

    Unshrunk, the mean of a few rows lies far out, and the class's own rows score far below the other classes.
    It is relative to the median row's class: what all classes share is left to the calibration.
    """
    chance = trace / np.maximum(sizes, 1)  # what it adds to a mean's squared length
    spread = max(float(np.maximum(np.vecdot(points, points) - chance, 0).mean()), LEAST_SPREAD)
    below = (sizes + 1e-3)[order := chance.argsort()].cumsum()  # NumPy's weighted quantile takes longer than the fit
    middle = chance[order[below.searchsorted(below[-1] / 2)]]
    shares: Floats = np.minimum((spread + middle) / (spread + chance), 1).astype(np.float32)
    return shares


def _stretch(points: Floats, spread: Floats) -> Floats:
    """points · ((I − w·SᵀS)⁻¹ − I) for S = spread, worked on the shorter side of S."""
    wide = len(spread) < spread.shape[1]
    explained, axes = np.linalg.eigh(spread @ spread.T if wide else spread.T @ spread)
    gain = WITHIN_CLASS / (1 - WITHIN_CLASS * np.clip(explained, 0, 1))
    if wide:
        axes, gain = spread.T @ axes, gain / np.maximum(explained, 1)
    else:
        gain *= np.clip(explained, 0, 1)
    stretch: Floats = (points @ axes * gain) @ axes.T
    return stretch
