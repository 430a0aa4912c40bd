"""Multinomial logistic regression with a ridge, on rows that lie along their principal axes."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.tuning.cv.model import LinearModel

BLOCK_VALUES = 1 << 20
MOST_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-5
NEVER = -1e30  # the intercept of a class with no training row
# Rows that are fitted well add little to the Hessian, so it is far below its bound of ¼ of the variance.
TYPICAL_CURVATURE = 0.02


def softmax(scores: Floats) -> Floats:
    chances: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


@dataclass(frozen=True)
class LogisticModel(LinearModel):
    """Its scores are the softmax of the linear ones."""

    def __call__(self, block: Floats) -> Floats:
        return softmax(super().__call__(block))


def fit_logistic(table: Floats, codes: Ints, classes: int, ridge: float) -> tuple[Floats, Floats, bool]:
    """Minimise the mean log loss plus ½ ridge ‖weights‖². Gives weights, intercepts and whether it converged."""
    from scipy.optimize import minimize

    present, codes = np.unique(codes, return_inverse=True)
    # Two classes are usually fitted with one vector w. Here they have ±w/2, which halves the penalty.
    ridge *= 2 if len(present) == 2 else 1
    # The columns are uncorrelated, so a scale for each conditions the problem well.
    variance = np.einsum("ij,ij->j", table, table) / len(table)
    scale = np.append(TYPICAL_CURVATURE * variance + ridge, TYPICAL_CURVATURE)[:, None] ** -0.5
    step = max(BLOCK_VALUES // (table.shape[1] + len(present)), 1)

    def objective(flat: Floats) -> tuple[float, Floats]:
        both = scale * flat.reshape(len(scale), -1)
        loss, gradient = 0.0, np.zeros_like(both)
        for start in range(0, len(table), step):
            block, own = table[start : start + step], codes[start : start + step]
            # Classes by rows: with few classes, the products and the sums are about twice as quick this way round.
            scores, given = both[:-1].T @ block.T + both[-1, :, None], (own, np.arange(len(own)))
            scores -= scores.max(axis=0)
            errors = np.exp(scores)
            totals = errors.sum(axis=0)
            loss += float(np.sum(np.log(totals) - scores[given]))
            errors /= totals
            errors[given] -= 1
            gradient[:-1] += (errors @ block).T
            gradient[-1] += errors.sum(axis=1)
        gradient /= len(table)
        gradient[:-1] += ridge * both[:-1]
        return loss / len(table) + ridge / 2 * float(np.sum(both[:-1] ** 2)), (scale * gradient).ravel()

    found = minimize(
        objective,
        np.zeros(len(scale) * len(present)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MOST_ITERATIONS, "gtol": GRADIENT_TOLERANCE, "ftol": 1e-12},
    )
    both = np.zeros((len(scale), classes))
    both[-1] = NEVER
    both[:, present] = scale * found.x.reshape(len(scale), -1)
    return both[:-1], both[-1], bool(found.success)
