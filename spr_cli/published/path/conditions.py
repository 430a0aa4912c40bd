"""The conditions C1 to C3 under which the l1 path flags exactly the wrong labels.

D repeats I - H for each column of Y, so each figure is the worst over the columns. With G = U_Sᵀ U_S, the
smallest eigenvalue of I - H_SS is 1 - max eig G, and the matrix of C2 is -U_Sᶜ (I - G)⁻¹ U_Sᵀ.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.rows import Rows, subset, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.design import Design, best_other, fit_design, least_squares
from spr_cli.published.path.settings import PathSettings

SINGULAR = 1e-9
CANDIDATES = 512
SMALLEST_GAMMA = 1.0  # a wrong label moves two entries of its one-hot row by 1


@dataclass(frozen=True)
class Conditions:
    """A figure is None, and so is its verdict, where an earlier condition fails and leaves it undefined."""

    support_rows: int
    c_min: float
    mu: float
    sigma: float  # the root mean square of ε, estimated
    eta: float | None = None
    theorem_lambda: float | None = None
    c3_bound: float | None = None

    @property
    def c1(self) -> bool:
        return self.c_min > SINGULAR

    @property
    def c2(self) -> bool | None:
        return None if self.eta is None else self.eta > SINGULAR

    @property
    def c3(self) -> bool | None:
        return None if self.c3_bound is None else self.c3_bound < SMALLEST_GAMMA


def recovery_conditions(rows: Rows, labels: Labels, truth: Ints, settings: PathSettings, runner: Runner) -> Conditions:
    """The conditions for γ* = one-hot(labels) - one-hot(truth). A true class past the last has no column."""
    design = fit_design(rows, settings, runner)
    width = 3 * rows.shape[1]
    leverage = runner.gather("Checking the conditions", rows, design.lengths, width=width) ** 2
    silent = replace(runner, progress=Runner().progress)
    c_min, mu, overlap, gain, squares = 1.0, 0.0, 0.0, 0.0, 0.0
    for code in range(labels.classes):
        signs = (labels.codes == code).astype(np.float64) - (truth == code)
        mu = max(mu, 1 - float(leverage[signs == 0].min(initial=1)))
        fit = silent.total("Fitting", rows, design.gradient, (truth == code)[:, None].astype(np.float64), width=width)
        squares += np.count_nonzero(truth == code) - float((1 + design.penalty) @ fit[:, 0] ** 2)
        if signs.any():
            column = _column_figures(rows, design, signs, overlap, silent)
            c_min, overlap, gain = min(c_min, column[0]), max(overlap, column[1]), max(gain, column[2])
        runner.progress("Checking the conditions", code + 1, labels.classes)

    total = rows.shape[0]
    sigma = math.sqrt(max(squares, 0) / (labels.classes * max(total - leverage.sum(), 1)))
    found = Conditions(int(np.count_nonzero(labels.codes != truth)), c_min, mu, sigma)
    if not found.c1:
        return replace(found, c_min=0.0)
    eta = 1 - overlap
    if eta <= SINGULAR:
        return replace(found, eta=eta)
    lam = 2 * sigma * math.sqrt(mu * math.log(labels.classes * total)) / eta
    # λη/√(C_min μ), with λ written out so that μ cancels.
    noise = 2 * sigma * math.sqrt(math.log(labels.classes * total) / c_min)
    return replace(found, eta=eta, theorem_lambda=lam, c3_bound=noise + lam * gain if found.support_rows else 0.0)


def guess_truth(rows: Rows, labels: Labels, flagged: Mask, settings: PathSettings, runner: Runner) -> Ints:
    """Take each flagged label to be wrong, and its true class to be the other one that the kept rows favour."""
    kept, suspects = np.flatnonzero(~flagged), np.flatnonzero(flagged)
    truth = labels.codes.copy()
    if len(suspects):
        fit = least_squares(subset(rows, kept), replace(labels, codes=labels.codes[kept]), settings, runner)
        width = 2 * rows.shape[1] + 2 * labels.classes
        work = partial(_best_other, fit)
        truth[suspects] = runner.gather("Scoring", subset(rows, suspects), work, labels.codes[suspects], width=width)
    return truth


def _column_figures(
    rows: Rows, design: Design, signs: Floats, known_overlap: float, runner: Runner
) -> tuple[float, float, float]:
    """C_min, the norm in C2 (if it beats `known_overlap`), and the norm in C3, for one column."""
    index = np.flatnonzero(signs)
    support, width = subset(rows, index), 3 * rows.shape[1]
    sums = runner.total("Support", support, partial(_support_sums, design), signs[index], width=width)
    values, vectors = np.linalg.eigh(sums[:, :-1])
    c_min = 1 - float(values.max(initial=0))
    if c_min <= SINGULAR:
        return c_min, 0.0, 0.0
    inverse = vectors / (1 - values) @ vectors.T
    solved = runner.gather("Support", support, design.mapped(inverse @ sums[:, -1:]), width=width)
    gain = float(np.abs(signs[index] + solved[:, 0]).max())

    # A row's absolute sum is at most √|S| times its length. That spares most rows the sum over S.
    real = values > 1e-14
    lengths = design.mapped(vectors[:, real] * np.sqrt(values[real]) / (1 - values[real])).lengths
    bounds = math.sqrt(len(index)) * runner.gather("Support", rows, lengths, width=width) * (signs == 0)
    order, overlap = np.argsort(-bounds), known_overlap
    for start in range(0, len(order), CANDIDATES):
        batch = order[start : start + CANDIDATES]
        batch = np.sort(batch[bounds[batch] > overlap])
        if not len(batch):
            break
        entries = design.mapped(inverse @ design(take(rows, batch)).T)
        row_sums = runner.total("Support", support, partial(_absolute_sums, entries), width=width + 4 * CANDIDATES)
        overlap = max(overlap, float(row_sums.max()))
    return c_min, overlap, gain


def _support_sums(design: Design, block: Floats, signs: Floats) -> Floats:
    basis = design(block)
    return np.column_stack([basis.T @ basis, basis.T @ signs])


def _absolute_sums(entries: Design, block: Floats) -> Floats:
    sums: Floats = np.abs(entries(block)).sum(axis=0)
    return sums


def _best_other(fit: Design, block: Floats, codes: Ints) -> Ints:
    return best_other(fit(block), codes)
