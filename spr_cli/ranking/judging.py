"""Judging rows with a fitted model."""

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.chances import Chances
from spr_cli.ranking.constants import MIN_CLASS_ROWS
from spr_cli.ranking.count import Count, KnockoffCounter
from spr_cli.ranking.decision import Cut, Decision, Scores
from spr_cli.ranking.folds import FoldAssignment
from spr_cli.ranking.model import Model, rows_of_classes
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.scenarios import scenarios
from spr_cli.ranking.settings import ASSUMPTIONS, WeightedSettings
from spr_cli.ranking.threshold import decide
from spr_cli.ranking.weights import KnockoffWeights


def judge(
    model: Model, assigned: FoldAssignment, labels: Labels, settings: WeightedSettings, runner: Runner
) -> Decision:
    """Select among the rows that the model was fitted to, or among any that `model.splitter.assign` was given.

    The model's classes must come first in `labels`; rows of further classes are undecided. The estimates assume that
    these labels go wrong as the model's did.
    """
    if assigned.splitter is not model.splitter or labels.names[: len(model.names)] != model.names:
        raise ValueError("The folds and the class codes must be the model's own.")
    index, known = learnt_rows(model, labels)
    if model.refusal or not len(known.codes):
        reason = model.refusal or Message("no_known_class", "No row is of a class that the model has learnt.")
        refused = unjudged(len(known.codes), reason, settings).with_scores(warnings=model.warnings)
        return with_small_classes(refused, labels, index, model.classes)
    assigned = assigned if index is None else assigned.part(index)
    counter = counter_of(model, settings)
    count = counter.count(assigned.rows, known.codes, assigned.folds, assigned.copies, runner)
    return with_small_classes(decided(model, count, known, assigned.distinct, settings), labels, index, model.classes)


def learnt_rows(model: Model, labels: Labels) -> tuple[Ints | None, Labels]:
    """`rows_of_classes` for the model's classes, with no index where those are all."""
    return (None, labels) if len(model.classes) == labels.classes else rows_of_classes(labels, model.classes)


def with_chances(decision: Decision, model: Model, rows: Rows, folds: Ints) -> Decision:
    if decision.scores.p_clean is None:
        return decision
    calibration = model.noise.calibration
    return decision.with_scores(
        chances=Chances(rows, folds, model.scorer, calibration, model.classes, len(model.names))
    )


def counter_of(model: Model, settings: WeightedSettings) -> KnockoffCounter:
    weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(model.noise.anchors, settings.per_class))
    hard, floor = _hard_rows(model, settings), settings.min_confidence
    return KnockoffCounter(model.scorer, model.noise.calibration, hard, weights, floor, settings.per_class)


def _hard_rows(model: Model, settings: WeightedSettings) -> HardRows:
    return model.noise.hard_rows if settings.assume == "hard-rows" else HardRows()


def decided(model: Model, count: Count, labels: Labels, distinct: int, settings: WeightedSettings) -> Decision:
    distinct = max(distinct, 1)
    decision = decide(count, labels, model.splitter.views * len(labels.codes) / distinct, settings)
    details = {
        "distinct_rows": distinct,
        "scorer": model.scorer.name,
        "ranked_columns": len(model.splitter.features.ranks.columns),
        "alpha": _hard_rows(model, settings).alpha,
    }
    return decision.with_scores(noise=model.noise.calibration.noise, warnings=model.warnings, details=details)


def unjudged(rows: int, reason: Message, settings: WeightedSettings) -> Decision:
    selected, undecided, suspicion = np.zeros(rows, bool), np.ones(rows, bool), np.zeros(rows, np.float32)
    return Decision(
        Scores("weighted", suspicion, undecided), Cut(selected, ASSUMPTIONS[settings.assume], refusal=reason)
    )


def with_small_classes(decision: Decision, labels: Labels, index: Ints | None, classes: Ints) -> Decision:
    """Put back, as undecided, the rows of the classes that were too small to judge."""
    if index is None:
        return decision
    decision = decision.renumbered(classes, labels.classes).among(index, len(labels.codes))
    if decision.scores.suggested is not None:
        decision = decision.with_scores(
            suggested=np.where(decision.scores.undecided, labels.codes, decision.scores.suggested)
        )
    if not len(small := np.setdiff1d(np.flatnonzero(labels.counts), classes)):  # their rows were dropped before
        return decision
    text = (
        "Classes with fewer than {least} different rows cannot be judged, so the "
        "{rows:,} row(s) of {classes} are undecided and not selected."
    )
    rows = len(labels.codes) - len(index)
    warning = Message("small_classes", text, least=MIN_CLASS_ROWS, rows=rows, classes=labels.mention(small))
    return decision.with_scores(warnings=(warning, *decision.scores.warnings))
