"""The group path: warm starts down a grid of λ that is fine where the path bends.

At one λ, with γ solved for, the problem is Huber regression on the norms of the residual rows.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows, Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.design import Design, residuals_of, response_of, row_norms
from spr_cli.published.path.result import Stage

INLINE_VALUES = 1 << 20  # up to here, starting threads costs more than the work
GAP_TOLERANCE = 1e-4
MAX_ITERATIONS = 500
REMEMBERED_STEPS = 8
LOWEST = 1e-4  # of the largest residual
ENTRY_TOLERANCE = 0.0025  # of λ
LONGEST_STEP = 0.1  # the most that λ falls at a time, as a share of it


@dataclass(frozen=True)
class Point:
    """A candidate β at some λ, and all that one pass learns about it."""

    lam: float
    coefficients: Floats
    norms: Floats  # ‖r_i‖
    step: Floats  # what one round of the alternation adds to β: minus the gradient
    loss: float  # the Huber loss with the ridge
    penalty: float  # λ R(γ)


class HuberProblem:
    """Holds U if the memory budget allows, and otherwise reads the features again for each iteration."""

    def __init__(self, rows: Rows, labels: Labels, design: Design, runner: Runner) -> None:
        self.labels, self.design, self.iterations = labels, design, 0
        # The bound on the gap is loose by about the root of the rank.
        self.tolerance = GAP_TOLERANCE * min(design.rank, 400) ** 0.5
        values = rows.shape[0] * design.rank
        self.held = 4 * values <= runner.memory // 2
        if self.held:
            small = rows.shape[0] * (design.rank + labels.classes) <= INLINE_VALUES
            basis = runner.gather("Reading", rows, partial(_basis, design, small), width=3 * rows.shape[1])
            self.rows: Rows = ArrayRows(basis)
            self.runner = Runner(1 if small else runner.jobs, runner.memory)
            self.longest_row = float(row_norms(basis).max())
        else:
            self.rows, self.runner = rows, replace(runner, progress=Runner().progress)
            lengths = runner.gather("Reading", rows, design.lengths, width=3 * rows.shape[1])
            self.longest_row = float(lengths.max())
        # β = UᵀY is one plain step from 0.
        self.least_squares = self.at(np.inf, np.zeros((design.rank, labels.classes))).step

    def at(self, lam: float, coefficients: Floats) -> Point:
        if self.held:
            work, width = partial(_held_block, coefficients, lam), self.labels.classes
        else:
            work = partial(_stored_block, self.design, self.design.mapped(coefficients), lam)
            width = 2 * (self.rows.shape[1] + self.labels.classes)
        shrinkage = self.design.penalty[:, None] * coefficients
        step, parts = -shrinkage, []
        for gradient, block_norms in self.runner.scan("Path", self.rows, work, response_of(self.labels), width=width):
            step += gradient
            parts.append(block_norms)
        norms = np.concatenate(parts, dtype=np.float64)
        clipped = np.minimum(norms, lam)
        penalty = float(clipped @ (norms - clipped))
        loss = float(clipped @ clipped + np.vdot(shrinkage, coefficients)) / 2 + penalty
        self.iterations += 1
        return Point(lam, coefficients, norms, step, loss, penalty)

    def solve(self, lam: float, start: Floats) -> tuple[Point, bool]:
        """Minimise from a warm start, and say whether the gap closed. L-BFGS accelerates the alternation."""
        point = self.at(lam, start)
        history: deque[tuple[Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
        for _ in range(MAX_ITERATIONS):
            if self.gap(point) <= self.tolerance * point.penalty + self.tolerance**2 * (point.loss - point.penalty):
                return point, True
            trial = self._line_search(point, _accelerated(point, history))
            moved, bent = trial.coefficients - point.coefficients, point.step - trial.step
            if np.vdot(moved, bent) > 1e-10 * np.vdot(moved, moved):
                history.append((moved, bent))
            point = trial
        return point, False

    def gap(self, point: Point) -> float:
        """A bound on the duality gap of the lasso in γ.

        The dual point is the lasso's residual (I - H)(Y - γ), scaled into the feasible set. No row of it is
        longer than λ + ‖u_i‖ ‖step‖, so the scale needs no second pass.
        """
        squares = float(np.vdot(point.step, point.step))
        scale = point.lam / (point.lam + self.longest_row * math.sqrt(squares))
        fit = point.loss - point.penalty - squares / 2
        drift = float(np.vdot(self.least_squares - point.coefficients - point.step, point.step))
        return (1 - scale) ** 2 * fit + (1 - scale) * point.penalty + scale * drift

    def _line_search(self, point: Point, direction: Floats) -> Point:
        """Shorten a step that overshoots. The plain step of the alternation, which cannot, is the last resort."""
        for _ in range(4):
            trial = self.at(point.lam, point.coefficients + direction)
            # The second test holds for a step that stops short, even when rounding hides the fall of the loss.
            if trial.loss < point.loss or np.vdot(trial.step, direction) >= 0:
                return trial
            direction = direction / 4
        return self.at(point.lam, point.coefficients + point.step)


def _accelerated(point: Point, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion of L-BFGS."""
    if not history:
        return point.step / float(np.mean(point.lam / np.maximum(point.norms, point.lam)))
    direction, weights = point.step.copy(), []
    for moved, bent in reversed(history):
        weights.append(np.vdot(moved, direction) / np.vdot(moved, bent))
        direction -= weights[-1] * bent
    moved, bent = history[-1]
    direction *= np.vdot(moved, bent) / np.vdot(bent, bent)
    for (moved, bent), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(bent, direction) / np.vdot(moved, bent)) * moved
    return direction


def _basis(design: Design, wide: bool, block: Floats) -> Floats:
    return design(block) if wide else design(block).astype(np.float32)


def _clip(residuals: Floats, lam: float) -> Floats:
    """Turn r into r - γ in place, and return the norms of r."""
    norms = row_norms(residuals)
    if lam < np.inf:
        residuals *= (lam / np.maximum(norms, lam))[:, None]
    return norms


def _held_block(coefficients: Floats, lam: float, basis: Floats, codes: Ints) -> tuple[Floats, Floats]:
    residuals = residuals_of(basis @ coefficients.astype(basis.dtype, copy=False), codes)
    norms = _clip(residuals, lam)
    return basis.T @ residuals, norms


def _stored_block(design: Design, fit: Design, lam: float, block: Floats, codes: Ints) -> tuple[Floats, Floats]:
    residuals = residuals_of(fit(block), codes)
    norms = _clip(residuals, lam)
    return design.gradient(block, residuals), norms


def group_stages(problem: HuberProblem) -> Iterator[Stage]:
    last = problem.at(np.inf, problem.least_squares)
    lam = top = float(last.norms.max())
    entry = np.zeros(len(last.norms))
    yield Stage(top, entry, last.norms, entry, problem.iterations)

    step = LONGEST_STEP / 2
    slope, norm_slope = np.zeros_like(last.coefficients), np.zeros_like(last.norms)
    while top > 1e-6 and lam > LOWEST * top:
        fall = step * lam
        point, converged = problem.solve(lam - fall, last.coefficients + fall * slope)
        waiting = entry == 0
        strayed = np.abs(point.norms - last.norms - fall * norm_slope)
        error = step * _crossing_error(last.norms[waiting] - lam, point.norms[waiting] - point.lam, strayed[waiting])
        if error > ENTRY_TOLERANCE and converged:
            step /= 2
            continue
        entering = waiting & (point.norms > point.lam)
        entry[entering] = _crossing(lam, last.norms[entering], point, entering)
        gamma = np.maximum(point.norms - point.lam, 0)
        yield Stage(point.lam, entry, point.norms, gamma, problem.iterations, converged)

        if error < ENTRY_TOLERANCE / 2 or step < ENTRY_TOLERANCE:
            step = min(1.5 * step, LONGEST_STEP)
        slope, norm_slope = (point.coefficients - last.coefficients) / fall, (point.norms - last.norms) / fall
        last, lam = point, point.lam


def _crossing_error(before: Floats, after: Floats, strayed: Floats) -> float:
    """By what share of the step a crossing may be misplaced, given ‖r_i‖ - λ at its two ends.

    Within the step, a row may leave the chord by about half of what it strayed from the last one. That matters
    most for a row that meets λ at a shallow angle.
    """
    near = np.maximum(before, after) + strayed / 2 > 0
    shares = strayed[near] / 2 / np.maximum(np.abs(after - before)[near], 1e-300)
    return min(float(shares.max(initial=0)), 1.0)


def _crossing(lam: float, norms: Floats, point: Point, rows: Mask) -> Floats:
    """Where ‖r_i‖ - λ passes 0, taken as linear between two grid points."""
    short, over = lam - norms, point.norms[rows] - point.lam
    return lam - (lam - point.lam) * short / (short + over)
