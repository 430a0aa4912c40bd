"""The loops over tables of scores, in C. They are built at install where there is a compiler.

Each has a twin in NumPy, which says what it works out, and serves where `BUILT` is false.
"""

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.methods.noise_matrix import NoiseMatrix

try:
    from spr_cli.methods.weighted import _kernel

    BUILT = True
except ImportError:
    BUILT = False

LOWEST_LOGIT = -40.0  # keeps products clear of subnormal floats, which are slow


def odds(scores: Floats, scale: float, bias: Floats) -> Floats:
    """The twin is `calibration._odds`."""
    out = np.empty(scores.shape, np.float32)
    _kernel.odds((*_floats(scores, bias), out), scale, LOWEST_LOGIT)
    return out


def slopes(scores: Floats, scale: float, bias: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """The twin is `calibration._slopes`."""
    sums, squares = np.zeros((2, len(scores) + 1))
    _kernel.slopes((*_floats(scores, bias, columns), sums, squares), scale, LOWEST_LOGIT)
    return sums, squares


def evidence(
    scores: Floats, scale: float, bias: Floats, labels: Ints, limits: Floats
) -> tuple[Ints, Floats, Floats, Mask, Floats, Floats]:
    """The twin is `Evidence.of`, and these are its fields after the labels."""
    classes, rows = scores.shape
    predicted, far = np.empty(rows, np.int32), np.empty(rows, bool)
    (top_score, uncertainty), (far_rows, far_impurity) = np.empty((2, rows), np.float32), np.zeros((2, classes))
    out = top_score, uncertainty, far, far_rows, far_impurity
    _kernel.evidence((*_floats(scores, bias), _ints(labels), *_floats(limits), predicted, *out), scale, LOWEST_LOGIT)
    return predicted.astype(np.intp), *out


def judged(
    scores: Floats, scale: float, bias: Floats, labels: Ints, noise: NoiseMatrix, rule: tuple[float, float, float]
) -> tuple[Floats, Ints, Ints, Ints, Floats]:
    """The twin is `KnockoffCounter._judged`. The `rule` is α, the least score and the floor."""
    p_clean, suggested = np.empty(len(labels), np.float32), np.empty(len(labels), np.int32)
    cells, chances = np.empty((2, scores.size), np.int32), np.empty(scores.size, np.float32)
    arrays = *_floats(scores, bias), _ints(labels), *noise.by_label, p_clean, suggested, *cells, chances
    passes = _kernel.judge(arrays, scale, LOWEST_LOGIT, *rule)
    knockoffs, rows = cells[:, :passes].astype(np.intp)
    return p_clean, suggested, knockoffs, rows, chances[:passes].copy()


def _floats(*arrays: Floats) -> list[Floats]:
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


def _ints(array: Ints) -> Ints:
    return np.ascontiguousarray(array, np.int32)
