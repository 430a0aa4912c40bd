"""The design X in a basis U with UᵀU + diag(penalty) = I, where the hat matrix is UUᵀ and a fit is UᵀY.

Everything here is float64: researchers compare the result with other solvers to six digits.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.axes import PrincipalAxes
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.linear.sums import Moments, class_sums
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.settings import PathSettings

PLAIN_ROWS_PER_COLUMN = 20
CONSTANT_COLUMN = 1e-10  # variance over mean square
RANK_TOLERANCE = 1e-12
STIFFEST = 1e300  # a ridge that is as good as infinite, and does not overflow


@dataclass(frozen=True)
class Design:
    """Turns a block of features into its rows of U."""

    scaling: Scaling
    axes: Floats  # U = scaled block @ axes + offset
    offset: Floats
    penalty: Floats  # the ridge on each column of U
    ridge: float
    spreads: Floats  # the standard deviations of the scaled columns that vary

    @property
    def rank(self) -> int:
        return len(self.offset)

    def __call__(self, block: Floats) -> Floats:
        return self.scaling.precise(block) @ self.axes + self.offset

    def mapped(self, coefficients: Floats) -> "Design":
        """The map from features to U @ coefficients, which never forms U."""
        return replace(self, axes=self.axes @ coefficients, offset=self.offset @ coefficients)

    def lengths(self, block: Floats) -> Floats:
        return row_norms(self(block))

    def gradient(self, block: Floats, residuals: Floats) -> Floats:
        """Uᵀ residuals, without forming U."""
        return self.axes.T @ (self.scaling.precise(block).T @ residuals) + np.outer(self.offset, residuals.sum(axis=0))


def default_ridge(rows: int, columns: int) -> float:
    """None where plain least squares cannot follow single labels, and more as the columns gain on the rows."""
    return 0.0 if rows >= PLAIN_ROWS_PER_COLUMN * columns else 2 * columns / rows


def fit_design(rows: Rows, settings: PathSettings, runner: Runner) -> Design:
    """One pass for XᵀX, then its eigenvectors. Constant and repeated columns fall away."""
    total, columns = rows.shape
    scaling = Scaling.guess(probe(rows))
    found = _principal_axes(rows, scaling, runner)
    spreads = 1 / found.weights[found.weights > 0]
    if not settings.intercept:
        found = _about_origin(found, -scaling.centre.astype(np.float64) * scaling.factor, total)

    ridge = settings.ridge
    if ridge is None:
        ridge = default_ridge(total, min(columns, settings.dims or columns))
    stiffness = min(ridge * total, STIFFEST)
    shrunk = found.values[: settings.dims] + stiffness
    axes = found.weights[:, None] * found.vectors[:, : settings.dims] / np.sqrt(shrunk)
    offset, penalty = -found.mean @ axes, stiffness / shrunk
    if settings.intercept:
        axes = np.column_stack([axes, np.zeros(columns)])
        offset, penalty = np.append(offset, total**-0.5), np.append(penalty, 0.0)
    if not len(offset):  # features of zeros and no intercept; BLAS takes no empty tables
        axes, offset, penalty = np.zeros((columns, 1)), np.zeros(1), np.ones(1)
    return Design(scaling, axes, offset, penalty, ridge, spreads)


def least_squares(rows: Rows, labels: Labels, settings: PathSettings, runner: Runner) -> Design:
    """The map from features to fitted one-hot labels."""
    design = fit_design(rows, settings, runner)
    sums = class_sums("Fitting", rows, design.scaling.precise, labels, runner)
    return design.mapped((sums @ design.axes + np.outer(labels.counts, design.offset)).T)


@dataclass(frozen=True)
class Response(Labels):
    """Numbers in the place of one-hot labels: Y is then one column, and all rows are of one class."""

    values: Floats


def response_of(labels: Labels) -> Ints | Floats:
    return labels.values if isinstance(labels, Response) else labels.codes


def residuals_of(fitted: Floats, response: Ints | Floats) -> Floats:
    """Y minus `fitted`, as a new array."""
    residuals = -fitted
    if response.dtype.kind == "f":
        residuals[:, 0] += response
    else:
        residuals[np.arange(len(response)), np.asarray(response, np.intp)] += 1
    return residuals


def best_other(scores: Floats, codes: Ints) -> Ints:
    """Each row's highest-scoring class apart from its label."""
    others = scores.copy()
    others[np.arange(len(codes)), codes] = -np.inf
    best: Ints = others.argmax(axis=1)
    return best


def row_norms(table: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", table, table))
    return norms


def _moments(scaling: Scaling, block: Floats) -> Moments:
    return Moments.of(scaling.precise(block))


def _principal_axes(rows: Rows, scaling: Scaling, runner: Runner) -> PrincipalAxes:
    total, columns = rows.shape
    if total < columns:
        return PrincipalAxes.from_rows(scaling.precise(rows.read(0, total)), CONSTANT_COLUMN, RANK_TOLERANCE, svd=True)
    moments = runner.total("Summing the features", rows, partial(_moments, scaling), width=columns)
    return PrincipalAxes.from_moments(moments, CONSTANT_COLUMN, RANK_TOLERANCE)


def _about_origin(centred: PrincipalAxes, origin: Floats, total: int) -> PrincipalAxes:
    """The same for uncentred features. It works on square roots, since a large mean would drown the scatter."""
    mean, weights = centred.mean - origin, centred.weights.copy()
    constant = (weights == 0) & (np.abs(mean) > 0)
    weights[constant] = 1 / np.abs(mean[constant])
    root = np.column_stack([centred.vectors * np.sqrt(centred.values), np.sqrt(total) * mean * weights])
    vectors, roots, _ = np.linalg.svd(root, full_matrices=False)
    real = roots > RANK_TOLERANCE * roots[0]
    return PrincipalAxes(origin, weights, roots[real] ** 2, vectors[:, real])
