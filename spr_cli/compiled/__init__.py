"""The loops that run for every row, in C. They are built at install where there is a compiler.

Each has a twin in NumPy, which says what it works out, and serves where `BUILT` is false.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask

try:
    from spr_cli.compiled import _kernel

    BUILT = True
except ImportError:
    BUILT = False

LANES = 16  # as in thin.h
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
    scores: Floats,
    scale: float,
    bias: Floats,
    labels: Ints,
    noise: Sequence[Floats | Ints],
    lifts: Floats,
    rule: tuple[float, float, float],
) -> tuple[Floats, Ints, Ints, Ints, Floats]:
    """The twin is `KnockoffCounter._judged`. The `noise` is `by_label`; the `rule` α, least score and floor."""
    p_clean, suggested = np.empty(len(labels), np.float32), np.empty(len(labels), np.int32)
    cells, chances = np.empty((2, scores.size), np.int32), np.empty(scores.size, np.float32)
    arrays = *_floats(scores, bias), _ints(labels), *noise, p_clean, suggested, *cells, chances, *_floats(lifts)
    passes = _kernel.judge(arrays, scale, LOWEST_LOGIT, *rule)
    knockoffs, rows = cells[:, :passes].astype(np.intp)
    return p_clean, suggested, knockoffs, rows, chances[:passes].copy()


def tally(cells: Ints, copies: Ints, is_given: Mask, chances: Floats, weights: Floats) -> Floats:
    """The twin is `count._tally`."""
    sums = np.zeros((cells.max(initial=0) + 1, 2 + 2 * len(weights)))
    _kernel.tally((_ints(cells), _ints(copies), is_given, *_floats(chances, weights), sums), len(sums), len(weights))
    return sums.T


def keys(heights: Floats, salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The twin is `Fingerprint.__call__`."""
    out = np.empty(len(heights), np.uint64)
    _kernel.keys((salt, out, *_floats(heights)))
    return out


def beats_blas(columns: int) -> bool:
    """Whether `affine` takes so many columns, and is the faster on this processor."""
    return BUILT and columns <= _kernel.thin_columns()


def affine(block: Floats, matrix: Floats, bias: Floats, rows: Ints | None, order: Literal["C", "F"]) -> Floats:
    """The twin is `thin.thin_affine`."""
    chosen = np.arange(len(block), dtype=np.int32) if rows is None else _ints(rows)
    padded, out = np.zeros((len(matrix) + 1, LANES), np.float32), np.empty((len(chosen), len(bias)), np.float32, order)
    padded[:-1, : len(bias)], padded[-1, : len(bias)] = matrix, bias
    arrays = padded[:-1], padded[-1], np.require(block, np.float32, ("C", "A")), chosen, out.ravel(order)
    _kernel.affine(arrays, len(block), len(bias), order == "F")
    return out


def _floats(*arrays: Floats) -> list[Floats]:
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


def _ints(array: Ints) -> Ints:
    return np.ascontiguousarray(array, np.int32)
