"""A ranking that the answers teach, and that they can still prove.

Rows leave in rounds, the most suspect first. A right answer teaches from the start, but a wrong one only once its row
has left. Until then nothing here may tell that row from an unchecked one, and that is all that the proofs need. This is
adaptive conformal selection (Gui, Jin, Nair and Ren 2025).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from spr_cli.answers.sample import Answered
from spr_cli.answers.teaching.kernel import Kernel
from spr_cli.answers.teaching.model import Classes, Classifier, Lessons, Rivals, Table, TaughtModel, fit_taught
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED, Labels, slices
from spr_cli.core.linear.orders import stable_order
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.decision import Scores

MOST_LESSONS = 1000  # of each kind; a row's cost grows with their number
REFERENCE_ROWS = 1500
LEAVING = 0.2  # of the remaining rows, in each round
LAST_SHARE = 0.1  # of the rows; so few are ranked in one last round
FLOOR = 0.01  # no p_clean is taken to be surer than this of either answer
JITTER = 1e-3  # breaks ties in the rank at random, by more than rounding does
OWN_SUGGESTION = (np.inf, 1.0, 0.3, 0.1, 0.0)  # leads that the method's suggestion may be given over the classifier's
FOUND = np.dtype([("round", "i1"), ("score", "f4"), ("log_odds", "f4"), ("other_class", "i4")])


@dataclass(frozen=True)
class Taught:
    """A value for each row. The sample may test the order that the first two give; the others have seen all of it."""

    round: Ints  # in which the row leaves
    score: Floats  # in that round
    log_odds: Floats  # that the label is right
    other_class: Ints  # the likeliest, should it be wrong; UNLABELLED for none
    hit_rate: float  # how often that is the true class of a wrong row, where it is not the method's own suggestion

    def order(self) -> Ints:
        """The rows, least suspect first."""
        return order_by(-self.round, -self.score)


def order_by(*keys: NDArray[Any]) -> Ints:
    """As `np.lexsort` with the first key leading, but faster."""
    order = stable_order(keys[-1])
    for key in keys[-2::-1]:
        order = order[stable_order(key[order])]
    return order


def teach(
    rows: Rows, labels: Labels, ranked: Scores, answered: Answered, rng: np.random.Generator, runner: Runner
) -> Taught:
    untaught = _untaught(ranked, rng)
    suggested = labels.codes if ranked.suggested is None else ranked.suggested
    drawn = np.sort(rng.choice(len(untaught), min(len(untaught), REFERENCE_ROWS), replace=False))
    answered = answered.at_most(MOST_LESSONS, rng)
    index = np.union1d(drawn, answered.rows)
    features = runner.gather("Reading answered rows", subset(rows, index), np.asarray)
    kernel = Kernel.fit(features[np.searchsorted(index, drawn)], features[np.searchsorted(index, answered.rows)])
    whole = Table(kernel(features), labels.codes[index], untaught[index])
    reference, own = (whole.part(np.searchsorted(index, some)) for some in (drawn, answered.rows))
    lessons = Lessons(own, answered.truth, answered.right, answered.trusted)

    rounds = []
    if not answered.trusted.all():
        known = answered.right | answered.trusted | ranked.undecided[answered.rows]
        remaining = ~(np.isin(drawn, answered.rows[known]) | ranked.undecided[drawn])
        rounds = _plan_rounds(lessons, known, reference, remaining)
    final = fit_taught(lessons, np.ones(len(answered.rows), bool), reference, np.zeros(len(drawn), bool))
    lead, hit_rate = _own_lead(lessons, suggested[answered.rows])
    work = _Scorer(kernel, rounds, final, lead)

    def columns(some: Ints | slice) -> tuple[Ints, Floats, Ints]:
        return labels.codes[some], untaught[some], suggested[some]

    parts = runner.map(lambda part: work.plain(*columns(part)), slices(len(untaught)))
    found, needed = map(np.concatenate, zip(*parts, strict=True))
    if len(some := np.flatnonzero(needed)):
        width = 3 * len(answered.rows) + len(final.classifier.classes.codes)
        found[some] = runner.gather("Learning from answers", subset(rows, some), work, *columns(some), width=width)
    return Taught(found["round"], found["score"], found["log_odds"], found["other_class"], hit_rate)


def _untaught(ranked: Scores, rng: np.random.Generator) -> Floats:
    # Equal rows share their middle rank. Two quick sorts cost less than the inverse that `np.unique` can give.
    order, ties = stable_order(-ranked.suspicion), np.unique(-ranked.suspicion, return_counts=True)[1]
    rank = np.empty(len(order), np.float32)
    rank[order] = ndtri((ties.cumsum() - ties / 2) / len(order)).astype(np.float32).repeat(ties)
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
    classifier, left_out = Classifier.fit(lessons, np.ones(len(suggested), bool))
    labels = lessons.table.labels
    guesses = [_other_class(classifier.classes, left_out, labels, suggested, lead) for lead in OWN_SUGGESTION]
    best = int(np.argmax([(guess == lessons.truth)[~lessons.right].sum() for guess in guesses]))
    hits = (guesses[best] == lessons.truth)[~lessons.right & (guesses[best] != suggested)]
    return OWN_SUGGESTION[best], float(hits.sum() / (len(hits) + 1))


def _other_class(classes: Classes, rivals: Rivals, labels: Ints, suggested: Ints, lead: float) -> Ints:
    score = rivals.scores[np.arange(len(labels)), classes.place_of(suggested)]
    behind = rivals.score - np.where(score > -np.inf, score, 0)
    learnt = np.append(classes.codes, UNLABELLED)[rivals.place]
    return np.where((suggested != labels) & ((behind <= lead) | (learnt == UNLABELLED)), suggested, learnt)


@dataclass(frozen=True)
class _Scorer:
    kernel: Kernel
    rounds: list[tuple[TaughtModel, float]]
    final: TaughtModel
    lead: float

    def plain(self, labels: Ints, untaught: Floats, suggested: Ints) -> tuple[np.ndarray, Mask]:
        """Every row by its plain log-odds, and the rows for which those will not do. Only these are read again."""
        found, differs = np.zeros(len(labels), FOUND), suggested != labels
        found["log_odds"] = plain = self.final.plain(untaught)
        found["other_class"] = np.where(differs, suggested, UNLABELLED)
        needed = self.final.compares(plain) | ((plain < 0) & ~(differs & (self.lead == np.inf)))
        staying = np.ones(len(labels), bool)
        for number, (model, limit) in enumerate(self.rounds):
            plain = model.plain(untaught)
            found["round"][staying], found["score"][staying] = number, plain[staying]
            needed |= staying & model.compares(plain)
            staying &= plain >= limit
        return found, needed

    def __call__(self, block: Floats, labels: Ints, untaught: Floats, suggested: Ints) -> np.ndarray:
        """These rows by their features too."""
        table = Table(self.kernel(block), labels, untaught)
        found, rivals = np.zeros(len(suggested), FOUND), self.final.classifier(table)
        found["log_odds"] = self.final.log_odds(table, rivals.margin)
        found["other_class"] = _other_class(self.final.classifier.classes, rivals, table.labels, suggested, self.lead)
        # The margins cost the most, and depend only on which answers are known. That set only grows.
        margins, rows = {self.final.classifier.known.sum(): rivals.margin}, np.arange(len(found))
        for number, (model, limit) in enumerate(self.rounds):
            if (known := model.classifier.known.sum()) not in margins:
                margins[known] = np.empty(len(found), np.float32)
                margins[known][rows] = model.classifier(table).margin
            scores = model.log_odds(table, margins[known][rows])
            found["round"][rows], found["score"][rows] = number, scores
            staying = np.flatnonzero(scores >= limit)
            rows, table = rows[staying], table.part(staying)
        return found
