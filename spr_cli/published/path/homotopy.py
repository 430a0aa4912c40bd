"""The exact l1 path, knot by knot, as Huber regression on each column of Y.

Row i has two *bounds*, at r_i = +λ and r_i = -λ, and γ_i ≠ 0 while its residual is beyond one. Between knots,
the *slack* to each bound is linear in λ. A knot is where a slack reaches 0, and the row crosses.

With active rows A, their signs s and the other rows I, β(λ) = (X_Iᵀ X_I)⁻¹ (X_Iᵀ y_I + λ X_Aᵀ s), so a knot is a
rank-one update. Ties are settled together by least-index pivoting, which gives copies the same entry.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dger

from spr_cli.core.arrays import Floats, Ints
from spr_cli.published.path.design import row_norms
from spr_cli.published.path.result import Stage

TIE = 1e-11  # a slack this small is at the bound
ZERO_RATE = 1e-9  # a slack that shrinks more slowly than this is not moving
LOST_RANK = 1e-10  # of 1 - leverage
UNSTABLE_PIVOT = 1e-4
DRIFT = 1e-9  # a row this far on the wrong side of its bound means that rounding error has grown too large
KNOTS_PER_FACTOR = 400
LOWEST = 1e-7  # of the first knot
STAGES = 24


class ColumnPath:
    """The path of one column y, from its first knot down to `lam`."""

    def __init__(self, basis: Floats, penalty: Floats, target: Floats, reach: Floats) -> None:
        self.basis, self.target, self.reach = basis, target, reach
        self.signs = np.zeros(len(basis), np.int8)
        self.entry = np.zeros(len(basis))
        self.gram = basis.T @ basis + np.diag(penalty)  # X_Iᵀ X_I
        self.sums = np.column_stack([basis.T @ target, np.zeros(len(penalty))])  # X_Iᵀ y_I and X_Aᵀ s
        self.knots, self.exact = 0, True
        self.lam = 0.0
        self._refactor()
        self.lam = float(np.abs(self.residuals).max())

    def descend(self, goal: float) -> None:
        while self.lam > goal:
            working = WorkingSet(self)
            working.follow(goal)
            self._cross(working.rows, working.sides, working.facing)
            self.lam, self.knots = working.lam, self.knots + working.knots
            self._refactor()
        outside = np.where(self.signs, self.lam - self.signs * self.residuals, np.abs(self.residuals) - self.lam)
        self.exact = self.exact and outside.max() < DRIFT

    def _cross(self, rows: Ints, sides: Floats, facing: Floats) -> None:
        """Bring the sums up to date with the bounds that were crossed an odd number of times."""
        crossed = (facing < 0) != (self.signs[rows] == sides)
        rows, sides, facing = rows[crossed], sides[crossed], facing[crossed]
        part = self.basis[rows]
        self.gram += (part.T * facing) @ part
        self.sums += part.T @ np.column_stack([facing * self.target[rows], -facing * sides])
        np.add.at(self.signs, rows, (-facing * sides).astype(np.int8))

    def _refactor(self) -> None:
        """Solve afresh, which drops the rounding error of the rank-one changes."""
        self.inverse = np.linalg.inv(self.gram)
        solved = self.inverse @ self.sums
        solved += self.inverse @ (self.sums - self.gram @ solved)
        self.slope = solved[:, 1].copy()  # dβ/dλ
        self.residuals = self.target - self.basis @ (solved[:, 0] + self.lam * self.slope)


class WorkingSet:
    """The bounds that could be reached soon. No other needs a look until `budget` is spent.

    A slack changes by at most |Δλ| + ‖u_i‖ ‖Δβ‖, which is at most reach_i (|Δλ| / min reach + ‖Δβ‖).
    """

    def __init__(self, column: ColumnPath) -> None:
        total, rank = column.basis.shape
        beyond = np.concatenate([column.signs > 0, column.signs < 0])
        slack = column.lam - np.concatenate([column.residuals, -column.residuals])
        np.negative(slack, out=slack, where=beyond)
        distance = (slack.reshape(2, total) / column.reach).ravel()
        count = max(int(2 * math.sqrt(total * math.sqrt(rank))), 400) + np.count_nonzero(slack <= TIE)
        self.budget = float(np.partition(distance, count)[count]) if count < len(distance) else math.inf
        near = np.flatnonzero((distance <= self.budget) | (slack <= TIE))

        self.rows, self.sides = near % total, np.where(near < total, 1.0, -1.0)
        self.facing = np.where(beyond[near], -1.0, 1.0)
        self.normals = column.basis[self.rows] * (self.sides * self.facing)[:, None]
        self.slack = slack[near]
        self.inverse = np.asfortranarray(column.inverse)
        self.slope, self.entry, self.lam = column.slope, column.entry, column.lam
        self.lambda_cost = 1 / float(column.reach.min())
        self.knots, self.unstable = 0, False

    def follow(self, goal: float) -> None:
        """Pass knots until the goal, the end of the budget, or the need to refactor."""
        slack = self.slack
        while True:
            tied = (slack <= TIE).nonzero()[0]
            self._settle(tied)
            rate = self.normals @ self.slope
            rate += self.facing
            slack[tied] = math.inf
            fastest = float((rate / slack).max())
            slack[tied] = 0.0
            cost = self.lambda_cost + math.sqrt(self.slope @ self.slope)
            limit = min(self.lam - goal, self.budget / cost)
            if fastest * limit <= 1:
                self.lam = goal if limit == self.lam - goal else self.lam - limit
                return
            self.lam -= 1 / fastest
            self.budget -= cost / fastest
            slack -= rate / fastest
            if self.unstable or self.knots >= KNOTS_PER_FACTOR:
                return

    def _settle(self, tied: Ints) -> None:
        """Cross the bounds whose slack is about to turn negative. Taking the first of several cannot cycle."""
        if len(tied) == 1:
            bound = tied[0]
            rate = self.normals[bound] @ self.slope + self.facing[bound]
            if rate > ZERO_RATE:
                self._pivot(bound, rate)
            if self.facing[bound] < 0 and not self.entry[self.rows[bound]]:
                self.entry[self.rows[bound]] = self.lam
            return
        free = np.ones(len(tied), bool)
        while True:
            rates = self.normals[tied] @ self.slope + self.facing[tied]
            blocking = np.flatnonzero((rates > ZERO_RATE) & free)
            if not len(blocking):
                break
            free[blocking[0]] = self._pivot(tied[blocking[0]], rates[blocking[0]])
        # A row that slides along its bound is interchangeable with one that crossed: the solution is not unique.
        entered = self.rows[tied[(self.facing[tied] < 0) | (rates >= -ZERO_RATE)]]
        self.entry[entered] = np.maximum(self.entry[entered], self.lam)

    def _pivot(self, bound: int, rate: float) -> bool:
        """Move a row between I and A by Sherman-Morrison, unless X_I cannot spare it."""
        normal, facing = self.normals[bound], self.facing[bound]
        pull = self.inverse @ normal
        pivot = facing - normal @ pull
        if facing > 0 and pivot < LOST_RANK:
            return False
        self.unstable = self.unstable or not UNSTABLE_PIVOT < abs(pivot) < 1 / UNSTABLE_PIVOT
        dger(1 / pivot, pull, pull, a=self.inverse, overwrite_a=True)
        self.slope += pull * (rate / pivot)
        normal *= -1
        self.facing[bound] = -facing
        self.knots += 1
        return True


def l1_stages(basis: Floats, penalty: Floats, codes: Ints, classes: int) -> Iterator[Stage]:
    """Follow all columns side by side, so that the caller can stop once enough rows have entered."""
    norms = row_norms(basis)
    reach = np.maximum(norms, norms.mean() or 1.0)
    columns = [ColumnPath(basis, penalty, (codes == k).astype(np.float64), reach) for k in range(classes)]
    top = max(column.lam for column in columns)
    fractions = np.append(np.linspace(1, 0, STAGES, endpoint=False), np.geomspace(0.5 / STAGES, LOWEST, 8))
    for lam in top * fractions if top > 1e-9 else [top]:
        entry, residual, squares = np.zeros((3, len(codes)))
        for column in columns:
            column.descend(lam)
            sizes = np.abs(column.residuals)
            np.maximum(entry, column.entry, out=entry)
            np.maximum(residual, sizes, out=residual)
            squares += np.maximum(sizes - lam, 0) ** 2
        knots, exact = sum(column.knots for column in columns), all(column.exact for column in columns)
        yield Stage(float(lam), entry, residual, np.sqrt(squares), knots, exact)
