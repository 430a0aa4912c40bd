"""The group path: warm starts down a grid of λ that is fine where the path bends."""

from collections.abc import Iterator

import numpy as np

from spr_cli.core.arrays import Floats, Mask
from spr_cli.published.path.huber import HuberProblem, Point
from spr_cli.published.path.result import Stage

LOWEST = 1e-4  # of the largest residual
ENTRY_TOLERANCE = 0.0025  # of λ
LONGEST_STEP = 0.1  # the most that λ falls at a time, as a share of it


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
