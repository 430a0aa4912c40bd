"""Judging rows with a model, and the filter from end to end.

There are two ways to the rows' folds and copies. `Assigned` rows have them from an earlier pass. `Unread` rows get
them in the pass that judges them, so that a large input is read once beside its sample.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import Keys, count_copies, fold_of
from spr_cli.neighbours.groups import Groups
from spr_cli.neighbours.unfamiliar import WIDTH, Familiarity
from spr_cli.ranking.chances import Chances
from spr_cli.ranking.constants import FOLDS, MIN_CLASS_ROWS
from spr_cli.ranking.count import Count, Counted, KnockoffCounter, KnockoffWeights
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.folds import FoldAssignment, Splitter
from spr_cli.ranking.model import Model, codes_among, fit_model, learnable_classes
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.model import scenarios
from spr_cli.ranking.sample import draw
from spr_cli.ranking.scorers.blend import WithProbabilities, fit_blend
from spr_cli.ranking.scorers.choice import fit_best
from spr_cli.ranking.scorers.features import MappedRows
from spr_cli.ranking.threshold import WeightedSettings, cut_at_q, unjudged

BY_KEY = -1  # in place of a fold, for a row whose key is to give it one
NO_CLASS_LEARNT = Message("no_known_class", "No row is of a class that the model has learnt.")
FEATURES_ALONE = HardRows(alpha=1.0)  # p_clean is then at most the scorer's own chance of the label


@dataclass(frozen=True)
class Pass:
    """What a pass over the rows has found."""

    count: Count
    judged: Ints | None  # the rows that were counted, unless all were
    distinct: int  # among those
    folds: Ints  # of all rows
    details: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Assigned:
    assigned: FoldAssignment
    scored: Rows  # the rows as the scorer takes them. The result keeps these, so they are better not held in memory

    def count(self, counter: KnockoffCounter, in_model: Ints, codes: Ints, runner: Runner) -> Pass:
        """`in_model` has each class's code in the model, or UNLABELLED."""
        judged = _unless_all((codes := in_model[codes]) != UNLABELLED)
        some, codes = (self.assigned, codes) if judged is None else (self.assigned.part(judged), codes[judged])
        count = counter.count(some.rows, codes, some.folds, some.copies, runner)
        return Pass(count, judged, some.distinct, self.assigned.folds)


@dataclass(frozen=True)
class Earlier:
    """The rows of a reference, as far as a pass over a batch needs them."""

    familiarity: Familiarity
    keys: Keys  # ascending, of those that were fitted to

    def has(self, keys: Keys) -> Mask:
        found: Mask = self.keys[np.searchsorted(self.keys[:-1], keys)] == keys
        return found


@dataclass(frozen=True)
class Unread:
    """A row's fold follows from its key. How many copies it has enters only the count's variance, and is added later.

    So a copy of a row that was fitted to gets that row's fold, and is never scored by its label.
    """

    rows: Rows
    splitter: Splitter
    rng: np.random.Generator
    earlier: Earlier | None = None  # rows unlike them are not judged
    near: Ints | None = None  # the fold of each row's near copy among the earlier rows, or BY_KEY
    copies: tuple[Ints, Mask] | None = None  # as from `count_copies`, if they are known better than by the keys

    @property
    def scored(self) -> Rows:
        return MappedRows(self.rows, self.splitter.features)

    def count(self, counter: KnockoffCounter, in_model: Ints, codes: Ints, runner: Runner) -> Pass:
        total, work = len(codes), _Block(self.splitter, self.earlier, counter, in_model)
        near = np.broadcast_to(np.int8(BY_KEY), total) if self.near is None else self.near
        keys, folds, is_judged = (np.empty(total, kind) for kind in (np.uint64, np.uint8, bool))

        def parts() -> Iterator[Counted]:
            start, width = 0, max(counter.classes, WIDTH if self.earlier else 0)
            for columns, counted in runner.scan("Judging", self.rows, work, codes, near, width=width):
                some = slice(start, start := start + len(columns[0]))
                keys[some], folds[some], is_judged[some] = columns
                if counted:
                    yield counted

        count, judged = counter.added(parts(), total), _unless_all(is_judged)
        some = slice(None) if judged is None else judged
        copies, is_representative = (
            (self.copies[0][some], self.copies[1][some]) if self.copies else count_copies(keys[some], self.rng, runner)
        )
        if len(copied := np.flatnonzero(copies > 1)):
            index = copied if judged is None else judged[copied]
            again = MappedRows(subset(self.rows, index), self.splitter.features)
            more = counter.count(again, in_model[codes[index]], folds[index], copies[copied] - 1, runner)
            count = replace(count, variance=count.variance + more.variance)
        details = {}
        if self.earlier:
            details["copies_of_reference"] = int((is_judged & ((near != BY_KEY) | self.earlier.has(keys))).sum())
        return Pass(count, judged, int(np.count_nonzero(is_representative)), folds, details)


@dataclass(frozen=True)
class _Block:
    splitter: Splitter
    earlier: Earlier | None
    counter: KnockoffCounter
    in_model: Ints

    def __call__(self, block: Floats, codes: Ints, near: Ints) -> tuple[tuple[Keys, Ints, Mask], Counted | None]:
        keys, codes = self.splitter.key_maker(block), self.in_model.take(codes)
        folds, judged = folds_of(self.splitter, keys, near), codes != UNLABELLED
        if self.earlier:
            judged &= ~self.earlier.familiarity.unfamiliar(block, keys)
        if not judged.any():
            return (keys, folds, judged), None
        some = slice(None) if judged.all() else judged
        block = self.splitter.features(block[some])
        return (keys, folds, judged), self.counter(block, codes[some], folds[some], np.ones(len(block), np.int32))


def folds_of(splitter: Splitter, keys: Keys, near: Ints) -> Ints:
    return np.where(near == BY_KEY, fold_of(keys, splitter.fold_count), near).astype(np.uint8)


def _unless_all(judged: Mask) -> Ints | None:
    return None if judged.all() else np.flatnonzero(judged)


def judge(
    model: Model, rows: Assigned | Unread, labels: Labels, settings: WeightedSettings, runner: Runner
) -> Decision:
    """Score the rows, and cut them at q. The estimates assume that these labels go wrong as the model's did.

    The model's classes must come first in `labels`. Rows of classes that it has not learnt are undecided.
    """
    if labels.names[: len(model.names)] != model.names:
        raise ValueError("The class codes must be the model's own.")
    warnings = (*_small_classes(model, labels), *model.warnings)
    if model.refusal or not labels.counts[model.classes].any():
        reason = model.refusal or NO_CLASS_LEARNT
        return unjudged(len(labels.codes), reason, settings).with_scores(warnings=warnings)

    counter, in_model = _counter(model, settings), codes_among(model.classes, labels.classes)
    found = rows.count(counter, in_model, labels.codes, runner)
    count, known = found.count, labels
    if some_left := found.judged is not None or not np.array_equal(in_model, np.arange(labels.classes)):
        index = np.arange(len(labels.codes)) if found.judged is None else found.judged
        known = Labels(in_model[labels.codes[index]], tuple(labels.names[k] for k in model.classes))
    copies = model.views * len(known.codes) / max(found.distinct, 1)
    if model.features_alone:
        count, copies = replace(count, wrong=0 * count.wrong, variance=0 * count.variance), 0
    decision = cut_at_q(count, known, copies, settings).with_scores(noise=counter.calibration.noise)
    if some_left:
        decision = decision.renumbered(model.classes, labels.classes).among(index, len(labels.codes))
        undecided, suggested = decision.scores.undecided, decision.scores.suggested
        decision = decision.with_scores(suggested=np.where(undecided, labels.codes, np.asarray(suggested)))
    chances = Chances(rows.scored, found.folds, model.scorer, counter.calibration, model.classes, labels.classes)
    details = {
        "distinct_rows": max(found.distinct, 1),
        "scorer": model.scorer.name,
        "ranked_columns": len(model.splitter.features.ranks.columns),
        "alpha": counter.hard_rows.alpha,
        **found.details,
    }
    return decision.with_scores(chances=chances, overlaps=model.overlaps, warnings=warnings, details=details)


def _counter(model: Model, settings: WeightedSettings) -> KnockoffCounter:
    weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(model.noise.anchors, settings.per_class))
    hard = model.noise.hard_rows if settings.assume == "hard-rows" else HardRows()
    hard, floor = FEATURES_ALONE if model.features_alone else hard, settings.min_confidence
    return KnockoffCounter(model.scorer, model.noise.calibration, hard, weights, floor, settings.per_class)


def _small_classes(model: Model, labels: Labels) -> Iterator[Message]:
    if len(small := np.setdiff1d(np.flatnonzero(labels.counts), model.classes)):
        text = (
            "Classes with fewer than {least} different rows cannot be judged, so the "
            "{rows:,} row(s) of {classes} are undecided and not selected."
        )
        rows = int(labels.counts[small].sum())
        yield Message("small_classes", text, least=MIN_CLASS_ROWS, rows=rows, classes=labels.mention(small))


def weighted_filter(
    rows: Rows,
    labels: Labels,
    settings: WeightedSettings,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> Decision:
    """Fit a model to the rows, and judge them. `probs` are out-of-sample, with a column for each class."""
    runner = runner.with_table(FOLDS * labels.classes)
    drawn = draw(rows, labels, rng, runner, groups, whole=bool(probs))
    assigned = drawn.assigned
    scored: Rows = MappedRows(rows, assigned.splitter.features)
    if probs:
        classes = learnable_classes(assigned, labels)
        assigned = replace(assigned, rows=WithProbabilities(assigned.rows, probs, classes))
        scored = WithProbabilities(scored, probs, classes)
    try:
        model = fit_model(assigned, drawn.labels, runner, fit_blend if probs else fit_best)
    except NothingSelected as error:
        return unjudged(rows.shape[0], error.message, settings)
    placed = Assigned(assigned, scored) if drawn.is_whole else Unread(rows, model.splitter, rng)
    del drawn, assigned  # the pass needs the sample's memory
    return judge(model, placed, labels, settings, runner)
