"""A better set of tags or number for each row, and whether the answers show that it is better.

The change from the given label to the true one is a few terms of the method's, plus a Gaussian process. Its mean gives
a proposal. Each answered row gets one from the other answers, which shows how often proposals mend or spoil a label.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from spr_cli.answers.teaching.kernel import Kernel
from spr_cli.answers.teaching.model import believed
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.linear.scaling import Scaling
from spr_cli.targets.target import OpenTarget

AMPLITUDES = 0, 0.1, 0.3, 1, 3, 10, 100  # of each part of the covariance, beside a noise of 1
# For the log-odds of being right: the intercept, the method's log-odds, the distance to the mean, and the doubt.
GIVEN, PROPOSED, PRIOR_SD = np.array([2.0, 0.4, -2, 0]), np.array([1.0, 0, 0, -1]), np.array([2, 0.3, 1.5, 1.5])
LEAST_GAIN = 0.1  # in the chance of being right, for a change to be worth making
CLEAR = 1.5  # standard errors by which the mended labels must outnumber the spoilt ones

Notes = NDArray[Any]  # a record for each row, with its "code" and "p_clean", and what else its space needs


class Space(Protocol):
    """A kind of label as a vector."""

    @property
    def target(self) -> OpenTarget: ...

    def terms(self, notes: Notes) -> tuple[Floats, Floats]:
        """Terms by rows by coordinates, of which the first is the change that the method expects.

        Also a vector for each row. Rows with like vectors need like changes.
        """

    def changes(self, notes: Notes, answers: Ints) -> Floats:
        """Rows by coordinates."""

    def propose(self, notes: Notes, changes: Floats) -> tuple[NDArray[Any], Floats, Floats]:
        """For each row: an edit, the label's distance from the mean (1 at even odds), and the doubt in the edit."""

    def edited(self, notes: Notes, edits: NDArray[Any]) -> Ints: ...


@dataclass(frozen=True)
class Covariance:
    """Its two parts, between any rows and the answered ones: by their features, and by their vectors."""

    kernel: Kernel
    vectors: Floats

    def __call__(self, features: Floats, vectors: Floats) -> Floats:
        alike = 1 + vectors @ self.vectors.T
        return np.stack([(self.kernel(features) - np.float32(np.exp(-2))) * (3 + alike) / 4, alike])


@dataclass(frozen=True)
class Proposer:
    space: Space
    covariance: Covariance
    coefficients: Floats  # of the terms
    weights: Floats  # parts by answered rows by coordinates
    odds: Floats  # figures by 2: for the given label, and for the proposed one
    least_gain: float

    def __call__(self, features: Floats, notes: Notes) -> NDArray[Any]:
        """For each row: its "edit", whether that "helps", and its chance to be right "before" and "after"."""
        terms, vectors = self.space.terms(notes)
        learnt = (self.covariance(features, vectors) @ self.weights).sum(axis=0)
        edits, figures = _proposals(self.space, notes, np.tensordot(self.coefficients, terms, 1) + learnt)
        before, after = expit(figures @ self.odds).T.astype(np.float32)
        return records(edit=edits, helps=after - before >= self.least_gain, before=before, after=after)

    @classmethod
    def fit(cls, space: Space, scaling: Scaling, features: Floats, notes: Notes, answers: Ints) -> "Proposer":
        (terms, vectors), changes = space.terms(notes), space.changes(notes, answers)
        flat = terms.reshape(len(terms), -1).astype(np.float64)
        coefficients = np.linalg.solve(flat @ flat.T + np.eye(len(flat)), flat @ (changes - terms[0]).ravel())
        coefficients[0] += 1
        covariance = Covariance(Kernel.around(scaling, features), vectors)
        weights, errors = regress(covariance(features, vectors), changes - np.tensordot(coefficients, terms, 1))
        edits, figures = _proposals(space, notes, changes - errors)
        labels = notes["code"], space.edited(notes, edits)
        (was, would), differs = (space.target.confirms(each, answers) for each in labels), labels[0] != labels[1]
        odds = np.c_[_logistic(figures, was, GIVEN), _logistic(figures[differs], would[differs], PROPOSED)]
        least = _least_gain(np.diff(expit(figures[differs] @ odds))[:, 0], would[differs].astype(int) - was[differs])
        return cls(space, covariance, coefficients.astype(np.float32), weights.astype(np.float32), odds, least)


def records(**columns: NDArray[Any]) -> NDArray[Any]:
    fields = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    return np.asarray(np.rec.fromarrays(list(columns.values()), fields))


def regress(parts: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Each part's weights, and each row's error by the fit without it. The amplitudes make those errors least."""

    def fitted(*amplitudes: float) -> tuple[float, Floats, Floats]:
        inverse = np.linalg.inv(np.tensordot(amplitudes, parts, 1) + np.eye(len(targets)))
        errors = (weights := inverse @ targets) / inverse.diagonal()[:, None]
        return float(np.square(errors).sum()), np.multiply.outer(amplitudes, weights), errors

    first = min(AMPLITUDES, key=lambda each: fitted(each, 0.1)[0])
    return min((fitted(first, each / 10) for each in AMPLITUDES), key=lambda fit: fit[0])[1:]


def _proposals(space: Space, notes: Notes, changes: Floats) -> tuple[NDArray[Any], Floats]:
    edits, distance, doubt = space.propose(notes, changes)
    odds = logit(notes["p_clean"].clip(1e-3, 1 - 1e-3))
    return edits, np.c_[np.ones(len(notes)), odds, distance.clip(0, 3), doubt.clip(0, 3)]


def _least_gain(gains: Floats, mended: Ints) -> float:
    """The gain from which on changes have clearly helped most. `mended` is 1, 0, or -1 for a label that was spoilt."""
    best, least = 0.0, np.inf
    for cutoff in np.arange(LEAST_GAIN, 1, 0.2):
        made = mended[gains >= cutoff]
        if (net := made.sum() - CLEAR * np.sqrt(made @ made)) > best:
            best, least = net, float(cutoff)
    return least


def _logistic(figures: Floats, right: Mask, mean: Floats) -> Floats:
    """The mode of the posterior, where an answer may be a slip."""
    coefficients = mean.copy()
    for _ in range(30):
        chance = expit(figures @ coefficients)
        gradient = (believed(chance, right) - chance) @ figures - (coefficients - mean) / PRIOR_SD**2
        curvature = (figures.T * (chance * (1 - chance) + 0.02)) @ figures + np.diag(PRIOR_SD**-2)
        coefficients += np.linalg.solve(curvature, gradient)
    return coefficients
