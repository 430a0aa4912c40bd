"""A ranking that the answers teach, and that they can still prove.

Rows leave in rounds, the most suspect first. A right answer teaches from the start, but a wrong one only once its row
has left. Until then nothing here may tell that row from an unchecked one, and that is all that the proofs need. This is
adaptive conformal selection (Gui, Jin, Nair and Ren 2025).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.checking.sample import Answered
from spr_cli.checking.teaching.kernel import Kernel
from spr_cli.checking.teaching.model import Lessons, Table, TaughtModel, fit_classifier, fit_taught
from spr_cli.labels import UNLABELLED, Labels
from spr_cli.methods.decision import Decision
from spr_cli.rows import Rows, subset
from spr_cli.runtime.passes import Runner

MOST_LESSONS = 1000  # of each kind; a row's cost grows with their number
REFERENCE_ROWS = 1500
LEAVING = 0.2  # of the remaining rows, in each round
LAST_SHARE = 0.1  # of the rows; so few are ranked in one last round
FLOOR = 0.01  # no p_clean is taken to be surer than this of either answer
JITTER = 1e-3  # breaks ties in the rank at random, by more than rounding does
OWN_SUGGESTION = (np.inf, 1.0, 0.3, 0.1, 0.0)  # leads that the method's suggestion may be given over the classifier's


@dataclass(frozen=True)
class Taught:
    """A value for each row. `order` may be tested by the sample; the others have seen all of it."""

    order: Ints  # the rows, least suspect first
    log_odds: Floats  # that the label is right
    other_class: Ints  # the likeliest, should it be wrong; UNLABELLED for none
    hit_rate: float  # how often that is the true class of a wrong row, where it is not the method's own suggestion


def teach(
    rows: Rows, labels: Labels, ranked: Decision, answered: Answered, rng: np.random.Generator, runner: Runner
) -> Taught:
    untaught = _untaught(ranked, rng)
    suggested = labels.codes if ranked.suggested is None else ranked.suggested
    drawn = np.sort(rng.choice(len(untaught), min(len(untaught), REFERENCE_ROWS), replace=False))
    answered = answered.at_most(MOST_LESSONS, rng)
    index = np.union1d(drawn, answered.rows)
    features = runner.gather("Reading answered rows", subset(rows, index), np.asarray)
    kernel = Kernel.fit(features[np.searchsorted(index, drawn)], features[np.searchsorted(index, answered.rows)])
    answered_labels = labels.codes[answered.rows]
    whole = Table.of(kernel(features), labels.codes[index], untaught[index], answered_labels)
    reference, own = (whole.part(np.searchsorted(index, some)) for some in (drawn, answered.rows))
    lessons = Lessons(own, answered.truth, answered.right, answered.trusted)

    rounds = []
    if not answered.trusted.all():
        known = answered.right | answered.trusted | ranked.undecided[answered.rows]
        remaining = ~(np.isin(drawn, answered.rows[known]) | ranked.undecided[drawn])
        rounds = _plan_rounds(lessons, known, reference, remaining)
    final = fit_taught(lessons, np.ones(len(answered.rows), bool), reference, np.zeros(len(drawn), bool))
    lead, hit_rate = _own_lead(lessons, suggested[answered.rows])
    work = _Scorer(kernel, answered_labels, rounds, final, lead)
    width = 4 * len(answered.rows) + len(final.classes)
    found = runner.gather("Learning from answers", rows, work, labels.codes, untaught, suggested, width=width)
    return Taught(np.lexsort((-found["score"], -found["round"])), found["log_odds"], found["other_class"], hit_rate)


def _untaught(ranked: Decision, rng: np.random.Generator) -> Floats:
    _, place, ties = np.unique(-ranked.suspicion, return_inverse=True, return_counts=True)
    rank = ndtri((ties.cumsum() - ties / 2) / len(place)).astype(np.float32)[place]
    rank += JITTER * rng.standard_normal(len(rank), np.float32)
    if ranked.p_clean is None:
        return np.column_stack([1 + 1.5 * rank, rank])  # about as steep as a fair ranking is
    chance = np.nan_to_num(ranked.p_clean, nan=0.5).astype(np.float32)
    return np.column_stack([np.log((chance + FLOOR) / (1 + FLOOR - chance)), rank])


def _plan_rounds(lessons: Lessons, known: Mask, reference: Table, remaining: Mask) -> list[tuple[TaughtModel, float]]:
    """Each round's model, and the score under which rows leave in it."""
    rounds: list[tuple[TaughtModel, float]] = []
    while True:
        model = fit_taught(lessons, known, reference, remaining)
        if known.all() or remaining.mean() <= LAST_SHARE or remaining.sum() < 1 / LEAVING:
            return [*rounds, (model, np.inf)]
        scores = model.log_odds(reference)
        ordered, leaving = np.sort(scores[remaining]), int(LEAVING * remaining.sum())
        limit = float(ordered[leaving - 1] + ordered[leaving]) / 2
        rounds.append((model, limit))
        remaining = remaining & (scores > max(limit, ordered[0]))
        known = known | (model.log_odds(lessons.table) < limit)


def _own_lead(lessons: Lessons, suggested: Ints) -> tuple[float, float]:
    """The lead with which most wrong rows get their true class, each from the classifier fitted without it.

    Also how often the classifier's own guesses then hit, which is 0 until some have.
    """
    model, left_out = fit_classifier(lessons, np.ones(len(suggested), bool))
    model.margin(left_out, lessons.table.labels)
    guesses = [_other_class(model, left_out, lessons.table.labels, suggested, lead) for lead in OWN_SUGGESTION]
    best = int(np.argmax([(guess == lessons.truth)[~lessons.right].sum() for guess in guesses]))
    hits = (guesses[best] == lessons.truth)[~lessons.right & (guesses[best] != suggested)]
    return OWN_SUGGESTION[best], float(hits.sum() / (len(hits) + 1))


def _other_class(model: TaughtModel, scores: Floats, labels: Ints, suggested: Ints, lead: float) -> Ints:
    """`scores` are the classifier's, with minus infinity at each row's label."""
    rows, best = np.arange(len(labels)), scores.argmax(axis=1)
    behind = np.nan_to_num(scores[rows, best], neginf=0) - np.nan_to_num(
        scores[rows, model.column_of(suggested)], neginf=0
    )
    learnt = np.append(model.classes, UNLABELLED)[best]
    return np.where((suggested != labels) & ((behind <= lead) | (learnt == UNLABELLED)), suggested, learnt)


@dataclass(frozen=True)
class _Scorer:
    kernel: Kernel
    answered_labels: Ints
    rounds: list[tuple[TaughtModel, float]]
    final: TaughtModel
    lead: float

    def __call__(self, block: Floats, labels: Ints, untaught: Floats, suggested: Ints) -> np.ndarray:
        found = np.zeros(len(block), [("round", "i1"), ("score", "f4"), ("log_odds", "f4"), ("other_class", "i4")])
        table = Table.of(self.kernel(block), labels, untaught, self.answered_labels)
        class_scores = self.final.class_scores(table)
        found["log_odds"] = self.final.log_odds(table, class_scores)
        found["other_class"] = _other_class(self.final, class_scores, labels, suggested, self.lead)
        rows, similarity = np.arange(len(block)), table.similarity
        for number, (model, limit) in enumerate(self.rounds):
            margin = model.margin(similarity @ model.class_weights, labels[rows])
            scores = model.combined(untaught[rows], margin, (table.same_label @ model.residual_weights)[rows])
            found["round"][rows], found["score"][rows] = number, scores
            staying = np.flatnonzero(scores >= limit)
            rows, similarity = rows[staying], similarity.take(staying, axis=0)
        return found
