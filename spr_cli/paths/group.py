"""The group path: warm starts down a grid of λ that is fine where the path bends."""

from collections.abc import Iterator

import numpy as np

from spr_cli.arrays import Floats, Mask
from spr_cli.paths.huber import HuberProblem, Point
from spr_cli.paths.result import Stage

LOWEST = 1e-4  # of the largest residual
BEND_TOLERANCE = 0.01  # of λ
STEPS = (0.02, 0.3)  # the least and the most that λ falls at a time, as a share of it


def group_stages(problem: HuberProblem) -> Iterator[Stage]:
    start = problem.at(np.inf, problem.least_squares)
    lam = top = float(start.norms.max())
    entry = np.zeros(len(start.norms))
    yield Stage(top, entry, start.norms, entry, problem.iterations)

    last, step = start, 2 * STEPS[0]
    slope, norm_slope = np.zeros_like(start.coefficients), np.zeros_like(start.norms)
    while top > 1e-6 and lam > LOWEST * top:
        fall = step * lam
        point, converged = problem.solve(lam - fall, last.coefficients + fall * slope)
        waiting = entry == 0
        entering = waiting & (point.norms > point.lam)
        entry[entering] = _crossing(lam, last.norms[entering], point, entering)
        gamma = np.maximum(point.norms - point.lam, 0)
        yield Stage(point.lam, entry, point.norms, gamma, problem.iterations, converged)

        # How far the rows still to be placed strayed from a straight line sets the next step.
        strayed = np.abs(point.norms - last.norms - fall * norm_slope)[waiting]
        bend = float(strayed.max(initial=0)) / point.lam
        step = float(np.clip(step * min(np.sqrt(BEND_TOLERANCE / max(bend, 1e-12)), 1.5), *STEPS))
        slope, norm_slope = (point.coefficients - last.coefficients) / fall, (point.norms - last.norms) / fall
        last, lam = point, point.lam


def _crossing(lam: float, norms: Floats, point: Point, rows: Mask) -> Floats:
    """Where ‖r_i‖ - λ passes 0, taken as linear between two grid points."""
    short, over = lam - norms, point.norms[rows] - point.lam
    return lam - (lam - point.lam) * short / (short + over)
