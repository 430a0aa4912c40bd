"""Principal axes and whitening, of standardised columns.

Two tolerances say what is mere rounding: a column is constant where its variance is under `constant` times its mean
square, and an axis is empty where its eigenvalue is under `empty` times the largest.
"""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.linear.sums import Moments


@dataclass(frozen=True)
class PrincipalAxes:
    """With Z = (X − mean) · weights: ZᵀZ = vectors @ diag(values) @ vectorsᵀ."""

    mean: Floats  # d
    weights: Floats  # d: one over each standard deviation, and 0 for a constant column
    values: Floats  # rank, falling
    vectors: Floats  # d by rank

    @classmethod
    def from_moments(cls, moments: Moments, constant: float, empty: float) -> "PrincipalAxes":
        """Overwrites the Gram matrix."""
        mean, weights, correlation = _standardised(moments, constant)
        values, vectors = _falling(*np.linalg.eigh(correlation), empty)
        return cls(mean, weights, values * moments.counts.sum(), vectors)

    @classmethod
    def from_rows(cls, table: Floats, constant: float, empty: float, *, svd: bool) -> "PrincipalAxes":
        """For fewer rows than columns. The SVD keeps the weakest axes exact; the eigenvectors of ZZᵀ come faster."""
        mean = table.mean(axis=0)
        standard = table - mean
        variance = (standard**2).mean(axis=0)
        weights = _weights(variance, constant * (variance + mean**2))
        standard *= weights
        if svd:
            vectors, roots, _ = np.linalg.svd(standard.T, full_matrices=False)
            return cls(mean, weights, *_falling(roots[::-1] ** 2, vectors[:, ::-1], empty))
        values, vectors = _falling(*np.linalg.eigh(standard @ standard.T), empty)
        return cls(mean, weights, values, standard.T @ (vectors / np.sqrt(values)))


def whitening(moments: Moments, constant: float, ridge: float, ridge_per_shape: float) -> tuple[Floats, Floats, float]:
    """The mean, a float32 W for which (X − mean) @ W has a unit covariance but for the ridge, and its trace.

    The correlations get a ridge of `ridge + ridge_per_shape · d/n`. Overwrites the Gram matrix.
    """
    mean, weights, correlation = _standardised(moments, constant)
    ridge += ridge_per_shape * np.count_nonzero(weights) / int(moments.counts.sum())
    correlation[np.diag_indices_from(correlation)] += ridge
    try:
        matrix = _invert_lower(np.linalg.cholesky(correlation).astype(np.float32)).T
    except np.linalg.LinAlgError:
        # Of a nearly constant column, rounding can leave correlations that no data could have.
        values, vectors = np.linalg.eigh(correlation)
        matrix = (vectors / np.sqrt(np.maximum(values, ridge))).astype(np.float32)
    trace = len(matrix) - ridge * float(np.vecdot(matrix.T, matrix.T).sum(dtype=np.float64))
    return mean, matrix * weights.astype(np.float32)[:, None], max(trace, 0)


def _standardised(moments: Moments, constant: float) -> tuple[Floats, Floats, Floats]:
    """The mean, the weights and the correlation matrix, which takes the Gram matrix's place to save memory."""
    table, rows = moments.completed().gram, moments.counts.sum()
    mean, floor = moments.total / rows, constant * table.diagonal() / rows
    table /= rows
    table -= np.outer(mean, mean)
    weights = _weights(table.diagonal(), floor)
    table *= weights
    table *= weights[:, None]
    return mean, weights, table


def _weights(variance: Floats, floor: Floats) -> Floats:
    varies = variance > floor
    return varies / np.sqrt(np.where(varies, variance, 1))


def _falling(values: Floats, vectors: Floats, empty: float) -> tuple[Floats, Floats]:
    """From rising eigenvalues, those that are not empty, largest first."""
    kept = np.flatnonzero(values > empty * values[-1])[::-1]
    return values[kept], vectors[:, kept]


def _invert_lower(lower: Floats) -> Floats:
    """By halves. NumPy has no triangular solver, and importing SciPy's costs more than a small file's whole run."""
    half = len(lower) // 2
    if half < 32:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half], inverse[half:, half:] = (
        _invert_lower(lower[:half, :half]),
        _invert_lower(lower[half:, half:]),
    )
    inverse[half:, :half] = -inverse[half:, half:] @ lower[half:, :half] @ inverse[:half, :half]
    return inverse
