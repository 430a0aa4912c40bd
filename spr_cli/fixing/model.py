"""Each row's true class, from the method's chances p, its label y, and the answers for rows like it.

    log P(class k) = a log p_k + b [k = y] + c log M[k, y] + f_k(row) + constant

M is the noise matrix. Each f_k has a Gaussian-process prior, under which rows are alike by their features or by p,
and more so if they share a label. The fit is the mode of the posterior. docs/method.md has the reasons.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from spr_cli.answers.teaching.kernel import Kernel
from spr_cli.answers.teaching.model import SLIP
from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.ranking.noise.matrix import NoiseMatrix

PRIOR_MEAN, PRIOR_SD = np.array([0.8, 0.5, 0.5]), np.array([0.4, 1.0, 0.4])  # of a, b and c
WITHOUT_MATRIX = 1.0  # added to b where there is no M to favour the label
UNFORESEEN = 0.01  # shared among the classes, so that neither p nor M rules one out
# The prior variances of f. The first of each pair is for any two rows, and the second for two with one label.
BY_FEATURES, BY_CHANCES, BY_LABEL = (20, 10), (3, 3), 1
RIVALS = 3  # f is fitted for the classes that some answered row has, was given, or counts among so many likeliest
CURVATURE = 0.1  # about that of one answer; it only scales the steps of the fit


@dataclass(frozen=True)
class Cases:
    """Some rows, as the model reads them."""

    features: Floats
    labels: Ints
    chances: Floats  # rows by the data's classes

    def part(self, rows: Ints | slice) -> "Cases":
        return Cases(self.features[rows], self.labels[rows], self.chances[rows])


@dataclass(frozen=True)
class Prior:
    scaling: Scaling
    noise: NoiseMatrix | None
    outcomes: int  # the data's classes, then those that only an answer can give

    def terms(self, cases: Cases) -> Floats:
        """3 by rows by outcomes."""
        (rows, classes), least = cases.chances.shape, np.float32(UNFORESEEN / self.outcomes)
        terms = np.full((3, rows, self.outcomes), np.log(least), np.float32)
        terms[0, :, :classes], terms[1] = np.log(cases.chances + least), 0
        terms[1, np.arange(rows), cases.labels] = 1
        if self.noise:
            terms[2, :, :classes] = np.log(self.noise.columns(cases.labels).T + least)
        return terms

    @property
    def mean(self) -> Floats:
        return np.asarray(PRIOR_MEAN + np.array([0, WITHOUT_MATRIX * (self.noise is None), 0]))


@dataclass(frozen=True)
class Covariance:
    """Of f, between any rows and some fixed ones."""

    kernel: Kernel
    labels: Ints
    roots: Floats  # of their chances

    @classmethod
    def around(cls, prior: Prior, cases: Cases) -> "Covariance":
        return cls(Kernel.around(prior.scaling, cases.features), cases.labels, np.sqrt(cases.chances))

    def __call__(self, cases: Cases) -> Floats:
        """In place, since new tables of this size cost more than the products do."""
        table = np.sqrt(near := self.kernel(cases.features), out=near)
        table -= np.float32(np.exp(-1))  # exp(cos − 1), less its value at 0
        table *= BY_FEATURES[0]
        alike = np.sqrt(cases.chances) @ self.roots.T
        same = np.flatnonzero(cases.labels[:, None] == self.labels)
        more = table.take(same) * (BY_FEATURES[1] / BY_FEATURES[0]) + alike.take(same) * BY_CHANCES[1] + BY_LABEL
        alike *= BY_CHANCES[0]
        table += alike
        table.put(same, table.take(same) + more)
        return table


@dataclass(frozen=True)
class Corrector:
    prior: Prior
    taught: Cases  # the answered rows
    covariance: Covariance  # with those
    coefficients: Floats
    weights: Floats  # answered rows by outcomes

    def __call__(self, cases: Cases) -> Floats:
        """The chance of each outcome."""
        logits = np.tensordot(self.coefficients.astype(np.float32), self.prior.terms(cases), 1)
        if len(self.weights):
            logits += self.covariance(cases) @ self.weights
        chances: Floats = softmax(logits, axis=1)
        return chances

    @classmethod
    def fit(cls, prior: Prior, taught: Cases, answers: Ints) -> "Corrector":
        """Each answer is an outcome, and may be a slip."""
        covariance = Covariance.around(prior, taught)
        if not len(answers):
            return cls(prior, taught, covariance, prior.mean, np.empty((0, 0), np.float32))
        terms, rows = prior.terms(taught), np.arange(len(answers))
        likeliest = np.argsort(-taught.chances, axis=1)[:, :RIVALS]
        fitted = np.unique(np.r_[answers, taught.labels, likeliest.ravel()])
        # f = root @ z with z standard normal. The steps are in z / scale, in which the posterior is nearly round.
        values, vectors = np.linalg.eigh(covariance(taught).astype(np.float64))
        values = values.clip(1e-3)[:, None]
        scale, own_scale = (1 + CURVATURE * values) ** -0.5, (1 + CURVATURE * len(answers) * PRIOR_SD**2) ** -0.5
        root = (vectors * (np.sqrt(values) * scale).T).astype(np.float32)

        def unpacked(point: Floats) -> tuple[Floats, Floats]:
            return prior.mean + PRIOR_SD * own_scale * point[:3], point[3:].reshape(len(rows), -1)

        def loss(point: Floats) -> tuple[float, Floats]:
            coefficients, steps = unpacked(point)
            logits = np.tensordot(coefficients.astype(np.float32), terms, 1)
            logits[:, fitted] += root @ steps.astype(np.float32)
            chances = softmax(logits, axis=1)
            joint = chances * (SLIP / prior.outcomes)
            joint[rows, answers] += (1 - SLIP) * chances[rows, answers]
            likelihood = joint.sum(axis=1, keepdims=True)
            excess, pull = chances - joint / likelihood, np.r_[own_scale**2 * point[:3], (scale**2 * steps).ravel()]
            slopes = np.r_[PRIOR_SD * own_scale * np.tensordot(terms, excess, 2), (root.T @ excess[:, fitted]).ravel()]
            return float(pull @ point / 2 - np.log(likelihood).sum(dtype=float)), slopes + pull

        start = np.zeros(3 + len(rows) * len(fitted))
        with blas_threads(1):  # NumPy and SciPy have a pool each, and taking turns they fight for the cores
            coefficients, steps = unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-4).x)
        weights = np.zeros((len(rows), prior.outcomes), np.float32)
        weights[:, fitted] = vectors @ (steps * scale / np.sqrt(values))
        return cls(prior, taught, covariance, coefficients, weights)
