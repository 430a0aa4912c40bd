"""The filter from end to end: assign folds, fit a model, then judge the rows with it."""

from dataclasses import replace

import numpy as np

from spr_cli.arrays import Ints
from spr_cli.errors import NothingSelected
from spr_cli.labels import Labels
from spr_cli.messages import Message
from spr_cli.methods.decision import Decision
from spr_cli.methods.weighted.constants import MIN_CLASS_ROWS
from spr_cli.methods.weighted.count import KnockoffCounter
from spr_cli.methods.weighted.folds import FoldAssignment, assign_folds
from spr_cli.methods.weighted.model import Model, fit_model, learnable_classes, rows_of_classes
from spr_cli.methods.weighted.noise.hard_rows import HardRows
from spr_cli.methods.weighted.noise.scenarios import scenarios
from spr_cli.methods.weighted.scorers.blend import WithProbabilities, fit_blend
from spr_cli.methods.weighted.scorers.choice import fit_best
from spr_cli.methods.weighted.settings import ASSUMPTIONS, WeightedSettings
from spr_cli.methods.weighted.threshold import decide
from spr_cli.methods.weighted.weights import KnockoffWeights
from spr_cli.neighbours.groups import Groups
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner


def weighted_filter(
    rows: Rows,
    labels: Labels,
    settings: WeightedSettings,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> Decision:
    """`probs` are out-of-sample probabilities of the same rows, with a column for each class."""
    assigned = assign_folds(rows, labels.classes, rng, runner, groups)
    if probs:
        assigned = replace(assigned, rows=WithProbabilities(assigned.rows, probs, learnable_classes(assigned, labels)))
    try:
        model = fit_model(assigned, labels, runner, fit_blend if probs else fit_best)
    except NothingSelected as error:
        return unjudged(rows.shape[0], error.message, settings)
    return judge(model, assigned, labels, settings, runner)


def judge(
    model: Model, assigned: FoldAssignment, labels: Labels, settings: WeightedSettings, runner: Runner
) -> Decision:
    """Select among the rows that the model was fitted to, or among any that `model.splitter.assign` was given.

    The model's classes must come first in `labels`; rows of further classes are undecided. The estimates assume that
    these labels go wrong as the model's did.
    """
    if assigned.splitter is not model.splitter or labels.names[: len(model.names)] != model.names:
        raise ValueError("The folds and the class codes must be the model's own.")
    if len(model.classes) == labels.classes:
        return _judge(model, assigned, labels, settings, runner)
    index, known = rows_of_classes(labels, model.classes)
    decision = _judge(model, assigned.part(index), known, settings, runner)
    return _with_small_classes(decision, labels, index, model.classes)


def _judge(
    model: Model, assigned: FoldAssignment, labels: Labels, settings: WeightedSettings, runner: Runner
) -> Decision:
    total, anchors, calibration = len(labels.codes), model.noise.anchors, model.noise.calibration
    if model.refusal or not total:
        reason = model.refusal or Message("no_known_class", "No row is of a class that the model has learnt.")
        return unjudged(total, reason, settings)
    weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(anchors, settings.per_class))
    hard = model.noise.hard_rows if settings.assume == "hard-rows" else HardRows()
    counter = KnockoffCounter(model.scorer, calibration, hard, weights, settings.min_confidence, settings.per_class)
    count = counter.count(assigned.rows, labels.codes, assigned.folds, assigned.copies, runner)
    distinct = max(assigned.distinct, 1)
    decision = decide(count, labels, total / distinct, settings)
    details = {
        "distinct_rows": distinct,
        "scorer": model.scorer.name,
        "ranked_columns": len(model.splitter.features.ranks.columns),
        "alpha": hard.alpha,
        **decision.details,
    }
    return replace(decision, noise=calibration.noise, warnings=model.warnings, details=details)


def unjudged(rows: int, reason: Message, settings: WeightedSettings) -> Decision:
    selected, undecided, suspicion = np.zeros(rows, bool), np.ones(rows, bool), np.zeros(rows, np.float32)
    return Decision("weighted", selected, undecided, suspicion, ASSUMPTIONS[settings.assume], refusal=reason)


def _with_small_classes(decision: Decision, labels: Labels, index: Ints, classes: Ints) -> Decision:
    """Put back, as undecided, the rows of the classes that were too small to judge."""
    decision = decision.renumbered(classes, labels.classes).among(index, len(labels.codes))
    if decision.suggested is not None:
        decision = replace(decision, suggested=np.where(decision.undecided, labels.codes, decision.suggested))
    if not len(small := np.setdiff1d(np.flatnonzero(labels.counts), classes)):  # their rows were dropped before
        return decision
    text = (
        "Classes with fewer than {least} different rows cannot be judged, so the "
        "{rows:,} row(s) of {classes} are undecided and not selected."
    )
    rows = len(labels.codes) - len(index)
    warning = Message("small_classes", text, least=MIN_CLASS_ROWS, rows=rows, classes=labels.mention(small))
    return replace(decision, warnings=(warning, *decision.warnings))
