"""What the noise estimates need of a table of odds (classes by rows): a few values a row, and a few a class."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.linear.orders import first_class, stable_order
from spr_cli.ranking.constants import FAR_SHARE, SMALL_CLASS

FAR_LIMIT_ROWS = 1024
TIE = 1 + 2**-18  # many rows may have the lowest odds, and a worker may round those in its own way


@dataclass(frozen=True)
class Evidence:
    labels: Ints
    predicted: Ints
    top_score: Floats  # the highest of the scorer's own scores
    uncertainty: Floats  # the chance that the predicted class is not the true one
    far: Mask  # whether the row is far from the class of its label
    far_rows: Floats  # for each class, how many rows are far from it
    far_impurity: Floats  # and how many of those are expected to belong to it all the same

    @classmethod
    def of(cls, odds: Floats, top_score: Floats, labels: Ints, limits: Floats) -> "Evidence":
        predicted, rows = first_class(odds == 1), np.arange(len(labels))
        far = odds <= limits[:, None]
        # Left out of the sum, since the 1 would swallow the small odds that order the surest rows.
        odds[predicted, rows] = 0
        against = odds.sum(axis=0)
        odds[predicted, rows] = 1
        far_rows = far.sum(axis=1, dtype=np.int32).astype(np.float64)
        impurity = ((odds * far) @ (1 / (1 + against))).astype(np.float64)
        return cls(labels, predicted, top_score, against / (1 + against), far[labels, rows], far_rows, impurity)

    @classmethod
    def join(cls, parts: Iterable["Evidence"], joined: Callable[[Any], NDArray[Any]] = np.concatenate) -> "Evidence":
        by_row, far_rows, far_impurity = [], np.zeros(()), np.zeros(())
        for part in parts:
            by_row.append((part.labels, part.predicted, part.top_score, part.uncertainty, part.far))
            far_rows, far_impurity = far_rows + part.far_rows, far_impurity + part.far_impurity
        labels, predicted, top_score, uncertainty, far = map(joined, zip(*by_row, strict=True))
        return cls(labels, predicted, top_score, uncertainty, far, far_rows, far_impurity)

    def hardness(self) -> Floats:
        """Each row's rank by uncertainty among the rows predicted for the same class, from 0 (surest) to 1."""
        rows = len(self.uncertainty)
        order = stable_order(self.uncertainty)
        narrow = np.min_scalar_type(len(self.far_rows))  # NumPy sorts short integers by radix
        by_class = np.argsort(self.predicted[order].astype(narrow), kind="stable")
        order = order[by_class]
        sizes = np.bincount(self.predicted)
        within = np.arange(rows) - np.repeat(sizes.cumsum() - sizes, sizes)
        hardness = np.empty(rows)
        hardness[order] = (within + SMALL_CLASS * by_class / rows) / (np.repeat(sizes, sizes) + SMALL_CLASS - 1)
        return hardness


def far_limit_rows(table: Floats) -> Floats:
    """The part of a table, classes by rows, that `far_limits` looks at."""
    return table[:, :: -(-table.shape[1] // FAR_LIMIT_ROWS)]


def far_limits(odds: Floats) -> Floats:
    """For each class, the odds at or under which a row counts as far from it."""
    ordered = np.sort(far_limit_rows(odds), axis=1)
    limits: Floats = ordered[np.arange(len(odds)), (FAR_SHARE * (ordered < 1).sum(axis=1)).astype(int)]
    limits *= TIE
    return np.minimum(limits, 0.5)
