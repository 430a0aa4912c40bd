"""The chance that a label is right, as a logistic regression on four figures for each row.

Two are the method's own: its log-odds and its rank. Two are learnt from the answers by kernel ridge regression: the
margin of the label under a classifier of the true class, and how much more often than expected like rows with the
same label were right. docs/method.md explains it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import NO_CLASS

# Intercept, the method's log-odds and rank, margin, residual. With few answers, the method leads.
PRIOR_MEAN = np.array([0.0, 0.7, 0.3, 0.4, 0.5])
PRIOR_SD = np.array([2.0, 0.3, 0.7, 0.7, 0.7])
OWN = slice(1, 3)  # the method's two
LOWEST = np.array([-np.inf, 0, 0, 0, 0, -np.inf])  # no figure may count against itself
SLIP = 0.02  # the chance that an answer is mistaken
TRUSTED_SD = 20.0  # trusted rows get their own intercept: they may have been chosen for being right, or wrong
CLASS_RIDGE, RESIDUAL_RIDGE = 0.2, 1.0
SAME_LABEL = 0.5  # added to the kernel, so that a label that is often wrong loses on all its rows
RESIDUAL_SCALE = 4.0  # from a chance to log-odds, at even odds
FEW_ANSWERS = 50  # from fewer, the margin is mostly chance, and is shrunk in proportion
SLIGHT = 0.05  # a change in a chance that is not worth comparing a row with every answered one
NEWTON_STEPS, LONGEST_STEP = 40, 1.5


@dataclass(frozen=True)
class Table:
    """What the model reads of some rows."""

    similarity: Floats  # rows by answered rows
    labels: Ints
    untaught: Floats  # rows by 2: the method's log-odds, and its rank as a normal score

    def part(self, rows: Ints) -> "Table":
        return Table(self.similarity.take(rows, axis=0), self.labels.take(rows), self.untaught.take(rows, axis=0))


@dataclass(frozen=True)
class Lessons:
    """The answered rows, in the order of the kernel's columns."""

    table: Table
    truth: Ints
    right: Mask
    trusted: Mask  # chosen in any way, not drawn at random


@dataclass(frozen=True)
class Classes:
    """The classes that some answers name. All others share the place after them."""

    codes: Ints  # ascending
    places: Ints  # of every code from NO_CLASS up

    @classmethod
    def among(cls, named: Ints) -> "Classes":
        codes = np.unique(named)
        places = np.full(codes.max(initial=0) + 2 - NO_CLASS, len(codes))
        places[codes - NO_CLASS] = np.arange(len(codes))
        return cls(codes, places)

    def place_of(self, codes: Ints) -> Ints:
        return self.places.take(np.subtract(codes, NO_CLASS, dtype=np.intp), mode="clip")


@dataclass(frozen=True)
class Rivals:
    """For each row, the class that scores highest after its label."""

    scores: Floats  # rows by places of classes, with minus infinity at the label
    place: Ints
    score: Floats  # 0 where there is no other class
    margin: Floats  # of the label over it


@dataclass(frozen=True)
class Classifier:
    """Of the true class."""

    known: Mask  # the lessons that it was fitted to
    classes: Classes
    weights: Floats  # answered rows by places of classes

    @classmethod
    def fit(cls, lessons: Lessons, known: Mask) -> tuple["Classifier", Rivals]:
        """With each known row's rival by the fit without it."""
        classes = Classes.among(lessons.truth[known])
        one_hot = np.c_[lessons.truth[known, None] == classes.codes, np.zeros(known.sum())]
        weights, left_out = _kernel_ridge(lessons.table.similarity[known], known, one_hot, CLASS_RIDGE)
        return cls(known, classes, weights), _rivals(left_out, classes.place_of(lessons.table.labels[known]))

    def __call__(self, table: Table) -> Rivals:
        return _rivals(table.similarity @ self.weights, self.classes.place_of(table.labels))


@dataclass(frozen=True)
class Residual:
    """A kernel ridge fit in which a row counts only the answered rows that have its label."""

    labels: Classes
    weights: Floats  # places of labels by answered rows
    offsets: Floats

    @classmethod
    def fit(cls, lessons: Lessons, known: Mask, targets: Floats) -> tuple["Residual", Floats]:
        """With each known row's value by the fit without it."""
        given = lessons.table.labels
        kernel = (lessons.table.similarity[known] + np.float32(SAME_LABEL)) * (given[known, None] == given)
        solved, left_out = _kernel_ridge(kernel, known, targets[:, None], RESIDUAL_RIDGE)
        labels = Classes.among(given[known])
        weights = np.zeros((len(labels.codes) + 1, len(known)), np.float32)
        weights[labels.place_of(given[known]), np.flatnonzero(known)] = solved[known, 0]
        return cls(labels, weights, SAME_LABEL * weights.sum(axis=1)), left_out[:, 0]

    def __call__(self, table: Table) -> Floats:
        places = self.labels.place_of(table.labels)
        values: Floats = np.vecdot(table.similarity, self.weights.take(places, axis=0)) + self.offsets.take(places)
        return values


@dataclass(frozen=True)
class TaughtModel:
    classifier: Classifier
    margin_mean: float
    margin_sd: float
    residual: Residual
    coefficients: Floats
    band: tuple[float, float] = (-np.inf, np.inf)  # of the plain log-odds; outside it, they stand as they are

    def plain(self, untaught: Floats) -> Floats:
        """The log-odds by the method's two figures alone, which need no features."""
        intercept, by_odds, by_rank = self.coefficients[:3]
        plain: Floats = intercept + by_odds * untaught[:, 0] + by_rank * untaught[:, 1]
        return plain

    def compares(self, plain: Floats) -> Mask:
        return (self.band[0] <= plain) & (plain <= self.band[1])

    def log_odds(self, table: Table, margin: Floats | None = None) -> Floats:
        """`margin` is the classifier's, if it is at hand."""
        margin = self.classifier(table).margin if margin is None else margin
        plain, (by_margin, by_residual) = self.plain(table.untaught), self.coefficients[3:]
        learnt = by_margin * (margin - self.margin_mean) / self.margin_sd + by_residual * self.residual(table)
        return np.where(self.compares(plain), plain + learnt, plain)

    def narrowed(self, *tables: Table) -> "TaughtModel":
        """To the band that holds every one of these rows whose chance the learnt figures change more than slightly."""
        plain = np.concatenate([self.plain(table.untaught) for table in tables])
        moved = plain[np.abs(expit(np.concatenate([*map(self.log_odds, tables)])) - expit(plain)) > SLIGHT]
        return replace(self, band=(float(moved.min(initial=0)), float(moved.max(initial=0))))


def fit_taught(lessons: Lessons, known: Mask, reference: Table, remaining: Mask) -> TaughtModel:
    """Learn from the `known` lessons. Of the others it uses only their number: they are wrong rows that lie somewhere
    among rows like the `remaining` ones of `reference`.
    """
    untaught, right, trusted = lessons.table.untaught[known], lessons.right[known], lessons.trusted[known]
    hidden, pool = int((~known).sum()), reference.part(np.flatnonzero(remaining))
    classifier, left_out = Classifier.fit(lessons, known)
    margins = classifier(reference).margin
    mean, spread = float(margins.mean()), (float(margins.std()) + 1e-3) * max(FEW_ANSWERS / max(len(right), 1), 1)
    own, others = (left_out.margin - mean) / spread, (margins[remaining] - mean) / spread

    def regress(own_residual: Floats, other_residual: Floats) -> tuple[Floats, Floats]:
        design, unseen = (
            np.c_[_design(untaught, own, own_residual), trusted],
            _design(pool.untaught, others, other_residual),
        )
        coefficients = _logistic(design, right, np.c_[unseen, np.zeros(len(unseen))], hidden)
        return coefficients[:-1].astype(np.float32), expit(_linear(design, coefficients))

    chance = regress(0 * own, 0 * others)[1]
    residual, own_residual = Residual.fit(lessons, known, RESIDUAL_SCALE * (believed(chance, right) - chance))
    model = TaughtModel(classifier, mean, spread, residual, regress(own_residual, residual(pool))[0])
    return model.narrowed(reference, lessons.table.part(np.flatnonzero(known)))


def _rivals(scores: Floats, own: Ints) -> Rivals:
    """It writes to `scores`."""
    rows = np.arange(len(own))
    lead, scores[rows, own] = scores[rows, own], -np.inf
    best = scores[rows, place := scores.argmax(axis=1)]
    best[best == -np.inf] = 0
    return Rivals(scores, place, best, lead - best)


def _design(untaught: Floats, margin: Floats, residual: Floats) -> Floats:
    return np.column_stack([np.ones_like(margin), untaught, margin, residual])


def _kernel_ridge(similarity: Floats, known: Mask, targets: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Weights for all answered rows, 0 for those not known, and each known row's fit without itself."""
    inverse = np.linalg.inv(similarity[:, known] + ridge * np.eye(len(targets)))
    weights = np.zeros((len(known), targets.shape[1]), np.float32)
    weights[known] = solved = inverse @ targets
    return weights, targets - solved / inverse.diagonal()[:, None]


def believed(chance: Floats, right: Mask) -> Floats:
    """The chance that a label is right, once an answer that may be a slip has said so or not."""
    if_right = np.where(right, 1 - SLIP, SLIP)
    posterior: Floats = chance * if_right / (chance * if_right + (1 - chance) * (1 - if_right))
    return posterior


def _linear(design: Floats, coefficients: Floats) -> Floats:
    """Trusted rows may have been picked by the method's score, so its slopes are not theirs to move."""
    log_odds: Floats = design @ coefficients + design[:, -1] * (design[:, OWN] @ (PRIOR_MEAN - coefficients[:-1])[OWN])
    return log_odds


def _logistic(design: Floats, right: Mask, pool: Floats, hidden: int) -> Floats:
    """The mode of the posterior. The hidden wrong rows are shared out over the pool, by each row's chance to be one."""
    mean, precision = np.append(PRIOR_MEAN, 0), np.append(PRIOR_SD, TRUSTED_SD) ** -2.0
    pool = pool if hidden else pool[:0]
    rows, said, coefficients = np.vstack([design, pool]), np.r_[right, np.zeros(len(pool), bool)], mean.copy()
    slopes, weight = rows.copy(), np.ones(len(rows))
    slopes[:, OWN] *= 1 - rows[:, -1:]
    for _ in range(NEWTON_STEPS):
        chance = expit(_linear(rows, coefficients))
        doubt = SLIP + (1 - 2 * SLIP) * (1 - chance[len(design) :])
        weight[len(design) :] = hidden * doubt / (doubt.sum() + 1e-12)
        gradient = slopes.T @ (weight * (believed(chance, said) - chance)) - precision * (coefficients - mean)
        curvature = (slopes.T * (weight * chance * (1 - chance))) @ slopes + np.diag(precision)
        free = (coefficients > LOWEST) | (gradient > 0)
        step = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        coefficients[free] = np.maximum(
            coefficients[free] + step / max(1, np.abs(step).max() / LONGEST_STEP), LOWEST[free]
        )
        if np.abs(step).max() < 3e-3:
            break
    return coefficients
