"""The chance that a label is right, as a logistic regression on four figures for each row.

Two are the method's own: its log-odds and its rank. Two are learnt from the answers by kernel ridge regression: the
margin of the label under a classifier of the true class, and how much more often than expected like rows with the
same label were right. docs/guarantees.md has the formulas.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.labels import NO_CLASS

# Intercept, the method's log-odds and rank, margin, residual. With few answers, the method leads.
PRIOR_MEAN = np.array([0.0, 0.7, 0.3, 0.4, 0.5])
PRIOR_SD = np.array([2.0, 0.3, 0.7, 0.7, 0.7])
TRUSTED_SD = 20.0  # trusted rows get their own intercept: they may have been chosen for being right, or wrong
CLASS_RIDGE, RESIDUAL_RIDGE = 0.2, 1.0
SAME_LABEL = 0.5  # added to the kernel, so that a label that is often wrong loses on all its rows
RESIDUAL_SCALE = 4.0  # from a chance to log-odds, at even odds
FEW_ANSWERS = 50  # from fewer, the margin is mostly chance, and is shrunk in proportion
NEWTON_STEPS, LONGEST_STEP = 25, 1.5


@dataclass(frozen=True)
class Table:
    """What the model reads of some rows."""

    similarity: Floats  # rows by answered rows
    same_label: Floats  # the same plus SAME_LABEL where the given labels agree, and otherwise 0
    labels: Ints
    untaught: Floats  # rows by 2: the method's log-odds, and its rank as a normal score

    @classmethod
    def of(cls, similarity: Floats, labels: Ints, untaught: Floats, answered_labels: Ints) -> "Table":
        same_label = similarity + np.float32(SAME_LABEL)
        same_label *= labels[:, None] == answered_labels
        return cls(similarity, same_label, labels, untaught)

    def part(self, rows: Ints | Mask) -> "Table":
        return Table(self.similarity[rows], self.same_label[rows], self.labels[rows], self.untaught[rows])


@dataclass(frozen=True)
class Lessons:
    """The answered rows, in the order of the kernel's columns."""

    table: Table
    truth: Ints
    right: Mask
    trusted: Mask  # chosen in any way, not drawn at random


@dataclass(frozen=True)
class TaughtModel:
    classes: Ints  # ascending: those that some answer names
    class_weights: Floats  # answered rows by those classes, then a column of zeros for all other classes
    margin_mean: float
    margin_sd: float
    residual_weights: Floats
    coefficients: Floats

    def class_scores(self, table: Table) -> Floats:
        return table.similarity @ self.class_weights

    def log_odds(self, table: Table, class_scores: Floats | None = None) -> Floats:
        margin = self.margin(self.class_scores(table) if class_scores is None else class_scores, table.labels)
        return self.combined(table.untaught, margin, table.same_label @ self.residual_weights)

    def combined(self, untaught: Floats, margin: Floats, residual: Floats) -> Floats:
        log_odds: Floats = _design(untaught, margin, residual) @ self.coefficients
        return log_odds

    def column_of(self, codes: Ints) -> Ints:
        columns = np.full(max(self.classes.max(initial=0), codes.max(initial=0)) + 1 - NO_CLASS, len(self.classes))
        columns[self.classes] = np.arange(len(self.classes))
        return columns[codes]

    def margin(self, class_scores: Floats, labels: Ints) -> Floats:
        """Standardised. It leaves minus infinity at each row's own label."""
        own = np.arange(len(labels)), self.column_of(labels)
        lead, class_scores[own] = class_scores[own], -np.inf
        rival = class_scores[own[0], class_scores.argmax(axis=1)]  # over short rows, faster than max
        margin: Floats = (lead - np.where(rival > -np.inf, rival, 0) - self.margin_mean) / self.margin_sd
        return margin


def fit_taught(lessons: Lessons, known: Mask, reference: Table, remaining: Mask) -> TaughtModel:
    """Learn from the `known` lessons. Of the others it uses only their number: they are wrong rows that lie somewhere
    among rows like the `remaining` ones of `reference`.
    """
    table, right, trusted = lessons.table.part(known), lessons.right[known], lessons.trusted[known]
    hidden, pool = int((~known).sum()), reference.part(remaining)
    model, left_out = fit_classifier(lessons, known)
    margins = model.margin(model.class_scores(reference), reference.labels)
    spread = (float(margins.std()) + 1e-3) * max(FEW_ANSWERS / max(len(right), 1), 1)
    model = replace(model, margin_mean=float(margins.mean()), margin_sd=spread)
    own, others = model.margin(left_out, table.labels), (margins[remaining] - model.margin_mean) / model.margin_sd

    def regress(own_residual: Floats, other_residual: Floats) -> tuple[Floats, Floats]:
        design, unseen = (
            np.c_[_design(table.untaught, own, own_residual), trusted],
            _design(pool.untaught, others, other_residual),
        )
        coefficients = _logistic(design, right, np.c_[unseen, np.zeros(len(unseen))], hidden)
        return coefficients[:-1].astype(np.float32), expit(design @ coefficients)

    surprise = RESIDUAL_SCALE * (right - regress(0 * own, 0 * others)[1])
    weights, left_out = _kernel_ridge(table.same_label, known, surprise[:, None], RESIDUAL_RIDGE)
    coefficients = regress(left_out[:, 0], pool.same_label @ weights[:, 0])[0]
    return replace(model, residual_weights=weights[:, 0], coefficients=coefficients)


def fit_classifier(lessons: Lessons, known: Mask) -> tuple[TaughtModel, Floats]:
    """A model with only its class weights, and each known row's class scores from the fit without it."""
    classes = np.unique(lessons.truth[known])
    one_hot = np.c_[lessons.truth[known, None] == classes, np.zeros(known.sum())]
    weights, left_out = _kernel_ridge(lessons.table.similarity[known], known, one_hot, CLASS_RIDGE)
    return TaughtModel(classes, weights, 0.0, 1.0, np.zeros(len(known), np.float32), PRIOR_MEAN), left_out


def _design(untaught: Floats, margin: Floats, residual: Floats) -> Floats:
    return np.column_stack([np.ones_like(margin), untaught, margin, residual])


def _kernel_ridge(similarity: Floats, known: Mask, targets: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Weights for all answered rows, 0 for those not known, and each known row's fit without itself."""
    inverse = np.linalg.inv(similarity[:, known] + ridge * np.eye(len(targets)))
    weights = np.zeros((len(known), targets.shape[1]), np.float32)
    weights[known] = solved = inverse @ targets
    return weights, targets - solved / inverse.diagonal()[:, None]


def _logistic(design: Floats, right: Mask, pool: Floats, hidden: int) -> Floats:
    """The mode of the posterior. The hidden wrong rows are shared out over the pool, by each row's chance to be one."""
    mean, precision = np.append(PRIOR_MEAN, 0), np.append(PRIOR_SD, TRUSTED_SD) ** -2.0
    pool = pool if hidden else pool[:0]
    rows, outcome, coefficients = np.vstack([design, pool]), np.r_[right, np.zeros(len(pool))], mean.copy()
    weight, curvature = np.ones(len(rows)), np.diag(precision)
    for _ in range(NEWTON_STEPS):
        chance = expit(rows @ coefficients)
        doubt = 1 - chance[len(design) :]
        weight[len(design) :] = hidden * doubt / (doubt.sum() + 1e-12)
        gradient = rows.T @ (weight * (outcome - chance)) - precision * (coefficients - mean)
        step = np.linalg.solve((rows.T * (weight * chance * (1 - chance))) @ rows + curvature, gradient)
        coefficients += step / max(1, np.abs(step).max() / LONGEST_STEP)
        if np.abs(step).max() < 1e-2:
            break
    return coefficients
