"""Leave-one-out in closed form: without row i, its residual is r_i / (1 - H_ii).

It is exact only with all dimensions and no ridge. Otherwise each label is left out, but the scaling and the PCA have
seen every row's features.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv.plan import Loss
from spr_cli.tuning.cv.scoring import GIVEN, Grid, tally
from spr_cli.tuning.cv.spectrum import Spectrum, fit_spectra

FITTED_EXACTLY = 1e-7  # 1 - H_ii below this is rounding, and the closed form is 0/0


@dataclass(frozen=True)
class Residuals:
    """For each row; NaN where the fit passes through the row whatever its label."""

    leverage: Floats
    studentised: Floats  # in the column of the row's own label
    studentised_norm: Floats  # the 2-norm over all columns


def score_left_out(rows: Rows, targets: Ints, spectrum: Spectrum, grid: Grid, loss: Loss, runner: Runner) -> Floats:
    """The tally of every row under the fit without it. Rows with no closed form are missing from its count."""
    work = partial(_score_block, spectrum, grid, loss)
    return runner.total("Leaving each row out", rows, work, targets, width=_width(spectrum))


def studentised_residuals(rows: Rows, labels: Labels, dims: int, ridge: float, runner: Runner) -> Residuals:
    """Each leave-one-out residual over its standard error, which is also estimated without the row."""
    scaling, cell = Scaling.guess(probe(rows)), np.zeros(rows.shape[0], np.int8)
    (spectrum,) = fit_spectra(rows, labels, scaling, cell, [[0]], runner)
    work = partial(_studentise_block, spectrum, dims, ridge)
    return Residuals(*runner.gather("Residuals", rows, work, labels.codes, width=_width(spectrum)).T)


def _width(spectrum: Spectrum) -> int:
    return 4 * len(spectrum.energy) + 10 * len(spectrum.class_counts)


def _project(spectrum: Spectrum, dims: int, block: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """The rows along the first axes, and their one-hot labels."""
    one_hot = np.zeros((len(codes), len(spectrum.class_counts)))
    one_hot[np.arange(len(codes)), codes] = 1
    return (spectrum.scaling.precise(block) - spectrum.mean) @ spectrum.axes[:, :dims], one_hot


def _penalty(spectrum: Spectrum, ridge: float) -> float:
    """The ridge is per training row, and each of these fits has one row fewer."""
    return ridge * (spectrum.rows - 1)


def _score_block(spectrum: Spectrum, grid: Grid, loss: Loss, block: Floats, targets: Ints) -> Floats:
    all_dims, ridges = grid
    projected, one_hot = _project(spectrum, all_dims[-1], block, targets[:, GIVEN])
    squares = projected**2
    tallies = np.empty((len(all_dims), len(ridges), 3, 3))
    for column, ridge in enumerate(ridges):
        inverse = 1 / (spectrum.energy + _penalty(spectrum, ridge))
        residual, slack = one_hot - spectrum.prior, np.full(len(block), 1 - 1 / spectrum.rows)
        for line, added in enumerate(map(slice, (0, *all_dims), all_dims)):
            residual -= projected[:, added] @ (inverse[added, None] * spectrum.loadings[added])
            slack -= squares[:, added] @ inverse[added]
            free = slack > FITTED_EXACTLY
            scores = one_hot[free] - residual[free] / slack[free, None]
            tallies[line, column] = tally(scores[:, None], targets[free], loss)
    return tallies


def _studentise_block(spectrum: Spectrum, dims: int, ridge: float, block: Floats, codes: Ints) -> Floats:
    projected, one_hot = _project(spectrum, dims, block, codes)
    energy, penalty = spectrum.energy[:dims], _penalty(spectrum, ridge)
    inverse = 1 / (energy + penalty)
    coefficients = inverse[:, None] * spectrum.loadings[:dims]
    residual = one_hot - spectrum.prior - projected @ coefficients
    leverage = 1 / spectrum.rows + projected**2 @ inverse
    slack = np.where(1 - leverage > FITTED_EXACTLY, 1 - leverage, np.nan)[:, None]
    left_out = residual / slack

    # Without row i, residual j moves by H_ji * left_out_i. With no ridge Hr = 0 and H² = H, the textbook case.
    all_squares = spectrum.class_counts * (1 - spectrum.prior) - (energy + 2 * penalty) @ coefficients**2
    hat_residual = projected @ (penalty * inverse[:, None] * coefficients)
    hat_squared = 1 / spectrum.rows + projected**2 @ (energy * inverse**2)
    other_squares = all_squares + 2 * left_out * hat_residual + left_out**2 * (hat_squared[:, None] - 1)
    freedom = spectrum.rows - 2 - (energy * inverse * (2 - energy * inverse)).sum()

    # A column that is fitted exactly without the row, as for a class of one, has no scale to measure by.
    variance = np.where(other_squares > FITTED_EXACTLY, other_squares, np.nan) / (freedom if freedom > 0 else np.nan)
    studentised = residual / np.sqrt(variance * slack)
    own = studentised[np.arange(len(codes)), codes]
    norm = np.where(np.isnan(own), np.nan, np.sqrt(np.nansum(studentised**2, axis=1)))
    return np.column_stack([leverage, own, norm])
