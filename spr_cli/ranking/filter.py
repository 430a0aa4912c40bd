"""The filter from end to end: assign folds, fit a model, then judge the rows with it."""

from dataclasses import replace

import numpy as np

from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import Labels
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.constants import FOLDS
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.judging import judge, unjudged, with_chances
from spr_cli.ranking.model import fit_model, learnable_classes
from spr_cli.ranking.one_read import in_one_read
from spr_cli.ranking.scorers.blend import WithProbabilities, fit_blend
from spr_cli.ranking.scorers.choice import fit_best
from spr_cli.ranking.scorers.features import MappedRows
from spr_cli.ranking.settings import WeightedSettings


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
    runner = runner.with_table(FOLDS * labels.classes)
    if not (groups or probs) and (decision := in_one_read(rows, labels, settings, rng, runner)):
        return decision
    assigned = assign_folds(rows, labels, rng, runner, groups)
    if probs:
        assigned = replace(assigned, rows=WithProbabilities(assigned.rows, probs, learnable_classes(assigned, labels)))
    try:
        model = fit_model(assigned, labels, runner, fit_blend if probs else fit_best)
    except NothingSelected as error:
        return unjudged(rows.shape[0], error.message, settings)
    lazy: Rows = MappedRows(rows, model.splitter.features)
    lazy = WithProbabilities(lazy, probs, model.classes) if probs else lazy
    return with_chances(judge(model, assigned, labels, settings, runner), model, lazy, assigned.folds)
