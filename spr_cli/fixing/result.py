"""From the log to every row's label, and what the sample proves about those.

The labels and their order are frozen by the answers from before the sample. Any later answer settles its own row only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spr_cli.answers.advice import SIT_AGAIN
from spr_cli.answers.bounds import most_in_pool
from spr_cli.answers.classes import cut_classes
from spr_cli.answers.guarantee import cut_ranking
from spr_cli.answers.log import History, Look
from spr_cli.answers.priority import unasked
from spr_cli.answers.proof import Guarantee, Proof
from spr_cli.answers.sample import Sample
from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.read import Line
from spr_cli.answers.trusted import codes_of
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import NO_CLASS, UNLABELLED, Labels
from spr_cli.core.linear.orders import stable_order
from spr_cli.core.messages import Message
from spr_cli.data import Dataset
from spr_cli.fixing.learner import Learner
from spr_cli.ranking.decision import Cut
from spr_cli.targets.target import OpenTarget

SOURCES = GIVEN, MODEL, ANSWER = "given", "model", "answer"
REPORTED_CHANGES = 20


@dataclass(frozen=True)
class Claim:
    """What is known of a set of labels: an estimate of the share that is wrong, and a bound if a sample gives one."""

    estimate: float | None = None
    bound: float | None = None


@dataclass(frozen=True)
class Change:
    label: str
    new_label: str | None  # None for no class
    rows: Ints


@dataclass(frozen=True)
class FixRun:
    """Each array has an item for every stored row."""

    dataset: Dataset
    guarantee: Guarantee
    codes: Ints  # the labels to write, among the classes and then the absent ones; UNLABELLED for none
    p_clean: Floats
    answered: Mask
    selected: Mask
    basis: str  # "estimated", or the guarantee
    everything: Claim
    listed: Claim  # of the selected rows
    proof: Proof | None = None
    look: int = 0
    given_error_rate: float | None = None  # estimated, of the labels as they came
    warnings: tuple[Message, ...] = ()

    @cached_property
    def changed(self) -> Mask:
        changed: Mask = self.codes != self.dataset.stored_labels
        return changed

    def overruled(self, codes: Ints) -> Mask:
        """Where the given label is wrong, if these are the true ones. A number may change and have been right."""
        return ~self.dataset.target.confirms(self.dataset.stored_labels, codes)

    @property
    def sources(self) -> Ints:
        """Places in SOURCES."""
        return np.where(self.answered, np.int8(2), self.changed)

    @cached_property
    def changes(self) -> list[Change]:
        """What changed into what, the commonest first."""
        given, rows = self.dataset.given, np.flatnonzero(self.changed)
        if isinstance(given.target, OpenTarget):
            kinds = given.target.differences(given.codes[rows], self.codes[rows])
            found = (Change(old, new, rows[places]) for old, new, places in kinds if len(places))
            return sorted(found, key=lambda change: -len(change.rows))[:REPORTED_CHANGES]
        names = [*classes_of(given).names, None]
        pairs = given.codes[rows].astype(np.int64) * len(names) + self.codes[rows] % len(names)
        distinct, counts = np.unique(pairs, return_counts=True)
        commonest = distinct[np.argsort(-counts, kind="stable")[:REPORTED_CHANGES]].tolist()
        return [Change(given.names[k // len(names)], names[k % len(names)], rows[pairs == k]) for k in commonest]


def conclude(learner: Learner, history: History, guarantee: Guarantee, unchecked: Cut) -> FixRun:
    """`unchecked` is the method's own list, which stands in where no sample does."""
    dataset, given, look = learner.dataset, history.given, history.standing()
    labelled = given.codes != UNLABELLED
    answers = codes_of(history.sheet, [line for line in history.answers() if labelled[line.row]], given)
    lessons = codes_of(history.sheet, look.lessons, given) if look else answers
    frozen, chance = learner.labels(lessons)
    rows, truth = np.array(list(answers.items()), np.int64).reshape(-1, 2).T
    codes, p_clean, answered = frozen.copy(), chance.copy(), np.zeros(len(frozen), bool)
    codes[rows], answered[rows] = np.where(truth == NO_CLASS, UNLABELLED, truth), True
    p_clean[rows] = np.where(truth == NO_CLASS, np.nan, 1)
    settled = answered & (codes != UNLABELLED)
    run = FixRun(dataset, guarantee, codes, p_clean, answered, settled, guarantee.kind, Claim(0, 0), Claim(0, 0))
    if not (labelled & ~answered).any():
        return replace(run, given_error_rate=float(run.overruled(codes)[labelled].mean()))
    if look is None:
        return _unproved(run, history, unchecked)
    return _proved(run, look, history, frozen, chance)


def _unproved(run: FixRun, history: History, unchecked: Cut) -> FixRun:
    kept = np.zeros(len(run.codes), bool)
    kept[run.dataset.index] = unchecked.selected
    selected = run.selected | (kept & ~run.answered & ~run.changed)
    outgrown = any(look.outgrown for look in history.looks)
    text = "The data has changed since its sample was asked" if outgrown else "No random sample has been answered"
    text += ", so nothing is proved. Run this again with a budget of questions."
    estimate = unchecked.estimated_fsr if (selected & ~run.answered).any() else None
    return replace(
        run,
        selected=selected,
        basis="estimated",
        everything=Claim(),
        listed=Claim(estimate),
        warnings=(Message("not_proved", text),),
    )


def _sample(run: FixRun, look: Look, lines: Sequence[Line], frozen: Ints) -> Sample:
    rows = np.array([line.row for line in lines])
    right = run.answered[rows] & run.dataset.target.confirms(frozen[rows], run.codes[rows])
    outside = np.setdiff1d(np.arange(len(frozen)), look.pool, assume_unique=True)
    return Sample(rows, right, run.answered[rows] & ~right, run.codes[rows], outside, look.risk)


def _topped_up(run: FixRun, look: Look, sample: Sample, frozen: Ints) -> Sample:
    """With the rows that were added within the classes, if they are a sample of these."""
    lines = look.within_classes(frozen) if run.guarantee.per_class else []
    rows = [line.row for line in lines]
    if len(rows) <= len(sample.rows) or len(unasked(look.keys, look.entry.salt, look.pool, rows, frozen)):
        return sample
    return replace(_sample(run, look, lines, frozen), per_class=True)


def _still_wrong(sample: Sample, frozen: Ints, unanswered: Mask) -> float:
    """Each unanswered row is taken to be like the sample, or like its own class's part after a top-up."""
    strata = frozen * sample.per_class
    heard, wrong = (
        np.bincount(strata[sample.rows], said, strata.max() + 1) for said in (sample.right | sample.wrong, sample.wrong)
    )
    rates = np.where(heard, wrong / np.maximum(heard, 1), wrong.sum() / heard.sum())
    return float(rates[strata[unanswered]].sum())


def _cut(run: FixRun, sample: Sample, frozen: Ints, chance: Floats) -> tuple[Cut, Proof]:
    guarantee, outside = run.guarantee, sample.outside
    eligible, confirmed = ~np.isnan(chance), np.zeros(len(frozen), bool)
    eligible[outside] = False
    order = np.flatnonzero(eligible)
    order = order[stable_order(-chance[order])]
    eligible[sample.rows], confirmed[outside], confirmed[sample.rows] = False, run.selected[outside], sample.right
    test = order, sample, guarantee, confirmed, eligible, chance >= guarantee.min_confidence
    if not guarantee.per_class:
        return cut_ranking(*test, advise=False)
    codes = frozen.copy()
    codes[outside] = run.codes[outside].clip(0)  # a row with no label is in no list, so any class will do
    return cut_classes(Labels(codes, tuple(classes_of(run.dataset.given).names)), *test, way_out=SIT_AGAIN)


def _proved(run: FixRun, look: Look, history: History, frozen: Ints, chance: Floats) -> FixRun:
    given, guarantee, answered = history.given, run.guarantee, run.answered
    sample = _sample(run, look, look.asked, frozen)  # the uniform part, which alone bounds all labels
    rows, right, outside = sample.rows, sample.right, sample.outside
    whole = _topped_up(run, look, sample, frozen)
    cut, proof = _cut(run, whole, frozen, chance)
    selected = (cut.selected & ~answered) | run.selected
    scale = min(int(cut.selected.sum()) / max(int(selected.sum()), 1), 1)
    listed = (
        Claim(float(proof.proved.estimated_fsr * scale), float((proof.upper_bound or 0) * scale))
        if proof.proved
        else Claim(0, 0)
    )

    labelled, written = given.codes != UNLABELLED, max(int((run.codes != UNLABELLED).sum()), 1)
    is_open = labelled & ~answered
    wrong, estimate = int(sample.wrong.sum()), _still_wrong(whole, frozen, is_open)
    unanswered, passed = int(is_open.sum()), int(is_open[outside].sum())
    most = most_in_pool(len(look.pool), len(rows), int((~right).sum()), (1 - guarantee.confidence) * look.risk)
    everything = Claim(estimate / written, min(most - wrong + passed, unanswered) / written)
    # Those still wrong, and those mended: the changes do as well as the sample's, and one more that mends.
    faulty, moved = run.overruled(run.codes), frozen != given.codes
    tried = (moved & answered)[rows]
    gain = (faulty[rows[tried]].sum() - sample.wrong[tried].sum() + 1) / (tried.sum() + 1)
    unseen = np.clip(estimate + gain * (moved & is_open).sum(), max(faulty[is_open].sum() - estimate, 0), unanswered)
    before = (faulty[answered].sum() + unseen) / labelled.sum()
    return replace(
        run,
        selected=selected,
        everything=replace(everything, bound=max(everything.bound or 0, everything.estimate or 0)),
        listed=listed,
        proof=proof,
        look=look.entry.look,
        given_error_rate=float(before),
        warnings=tuple(_doubts(cut, whole, look, guarantee)),
    )


def _doubts(cut: Cut, sample: Sample, look: Look, guarantee: Guarantee) -> Iterator[Message]:
    if guarantee.per_class and look.topped_up and not sample.per_class:
        text = (
            "The data or {option.seed} has changed since {rows:,} answers topped up the small classes, so those "
            "correct their own rows but prove nothing. Run this as it was then, or with a budget of questions."
        )
        yield Message("top_up_unused", text, rows=len(look.topped_up))
    yield from cut.warnings
    if cut.refusal and guarantee.per_class:
        yield cut.refusal
    elif cut.refusal:
        text = (
            "The sample of {rows:,} proves q = {q:g} for no other rows than the answered ones. Run this again to go on"
        )
        text += ", or ask for {option.guarantee:expected}." if guarantee.kind == "confident" else "."
        yield Message("only_answered", text, rows=len(sample.rows), q=guarantee.q)
    if sample.unanswered:
        text = "{rows:,} rows of the sample were passed over, and count as wrong in the bounds."
        yield Message("answers_blank", text, rows=sample.unanswered)
    if not look.complete:
        text = (
            "The sample stops at {place:,} of {size:,} questions, so its bounds are wide. Run this again to finish it."
        )
        yield Message("sample_unfinished", text, place=look.entry.place, size=look.entry.size)
