"""From sums of losses to an error, its standard error and its bound."""

import math

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.tuning.cv.plan import Loss
from spr_cli.tuning.cv.scoring import (
    ANSWERED_LOSS,
    ANSWERED_ROWS,
    ANSWERED_SQUARES,
    LOSS,
    ROWS,
    SQUARED_LOSS,
    TRUE_LOSS,
    TRUE_ROWS,
)


def independent_rows(units: Ints) -> float:
    """How many independent rows these are worth, if the rows of a unit may all err together: (Σm)² / Σm²."""
    return float(len(units) ** 2 / (np.bincount(units).astype(np.float64) ** 2).sum())


def mean_error(folds: Floats, independent: float) -> tuple[float, float]:
    """The mean over folds and its standard error: from the spread of the folds, or with one fold that of its rows."""
    errors = folds[:, LOSS] / folds[:, ROWS]
    if len(folds) > 1:
        return float(errors.mean()), float(errors.std(ddof=1) / math.sqrt(len(folds)))
    variance = max(folds[0, SQUARED_LOSS] / folds[0, ROWS] - errors[0] ** 2, 0)
    return float(errors[0]), math.sqrt(variance / independent)


def true_error(folds: Floats) -> float | None:
    """The same mean against the true labels, over the folds that have some."""
    known = folds[folds[:, TRUE_ROWS] > 0]
    return float((known[:, TRUE_LOSS] / known[:, TRUE_ROWS]).mean()) if len(known) else None


def answered_error(folds: Floats) -> tuple[float | None, float | None]:
    """The mean over the answered rows of all folds, and its standard error."""
    rows, loss, squares = folds[:, [ANSWERED_ROWS, ANSWERED_LOSS, ANSWERED_SQUARES]].sum(axis=0).tolist()
    return (loss / rows, math.sqrt(max(squares / rows - (loss / rows) ** 2, 0) / rows)) if rows else (None, None)


def hoeffding_margin(candidates: int, delta: float, independent: float) -> float:
    return math.sqrt(math.log(candidates / delta) / (2 * independent))


def baseline_error(labels: Labels, loss: Loss) -> float:
    """The error of the best fit that ignores the features."""
    shares = labels.counts / labels.counts.sum()
    return float(1 - shares.max() if loss == "zero-one" else 1 - shares @ shares)
