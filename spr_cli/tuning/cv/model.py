"""The fitted classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.blas import blas_threads

BLOCK_VALUES = 1 << 20
MOST_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-5
NEVER = -1e30  # the intercept of a class with no training row
# Rows that are fitted well add little to the Hessian, so it is far below its bound of ¼ of the variance.
TYPICAL_CURVATURE = 0.02


class Predictor(ABC):
    columns: int
    classes: int

    @abstractmethod
    def __call__(self, block: Floats) -> Floats:
        """A score for each row and class, which the squared loss compares with the one-hot labels."""

    def predict(self, block: Floats) -> Ints:
        codes: Ints = self(block).argmax(axis=1)
        return codes


class LinearModel(Predictor):
    """scores = (x - mean) / scale @ weights + intercept. The projection of PCA is folded into the weights."""

    def __init__(self, mean: Floats, scale: Floats, weights: Floats, intercept: Floats) -> None:
        self.mean, self.scale, self.weights, self.intercept = mean, scale, weights, intercept
        self.columns, self.classes = weights.shape

    def __call__(self, block: Floats) -> Floats:
        scores: Floats = (block - self.mean) / self.scale @ self.weights + self.intercept
        return scores


class LogisticModel(LinearModel):
    """Its scores are the softmax of the linear ones."""

    def __call__(self, block: Floats) -> Floats:
        from scipy.special import softmax

        chances: Floats = softmax(super().__call__(block), axis=1)
        return chances


def fit_logistic(table: Floats, codes: Ints, classes: int, ridge: float) -> tuple[Floats, Floats, bool]:
    """Minimise the mean log loss plus ½ ridge ‖weights‖². Gives weights, intercepts and whether it converged.

    The table lies along its principal axes. Using that makes this several times as quick as scikit-learn's solvers.
    """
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

    with blas_threads(1):  # NumPy and SciPy have a pool each, and taking turns they fight for the cores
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


class NeighbourModel(Predictor):
    """A plain vote of the nearest training rows, which `table` holds after `projection`."""

    def __init__(self, projection: LinearModel, table: Floats, codes: Ints, classes: int, neighbours: int) -> None:
        from sklearn.neighbors import NearestNeighbors

        self.projection, self.codes, self.classes, self.neighbours = projection, codes, classes, neighbours
        self.columns = projection.columns
        self._search = NearestNeighbors(n_neighbors=min(neighbours, len(table)), algorithm="brute").fit(_wide(table))

    def __call__(self, block: Floats) -> Floats:
        return self.votes(block, [self.neighbours])[:, 0]

    def votes(self, block: Floats, counts: Sequence[int]) -> Floats:
        """Rows by counts by classes: the share of each class among that many neighbours, from one search."""
        with threadpool_limits(1, "openmp"):  # the passes have their own threads
            distances, index = self._search.kneighbors(_wide(self.projection(block)))
        nearest = self.codes[np.take_along_axis(index, np.lexsort((index, distances)), axis=1)]
        shares = np.zeros((len(block), len(counts), self.classes))
        for place, count in enumerate(counts):
            np.add.at(shares[:, place], (np.arange(len(block))[:, None], nearest[:, :count]), 1)
        shares /= shares.sum(axis=2, keepdims=True)
        return shares


def _wide(table: Floats) -> Floats:
    """Constant features leave no axis, and scikit-learn needs one."""
    return table if table.shape[1] else np.zeros((len(table), 1))
