"""The steps of `select` that say which rows a method gets, and which of them belong together."""

from dataclasses import replace

import numpy as np

from spr_cli.core.arrays import Ids, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import subset
from spr_cli.data import Dataset
from spr_cli.data.validation_inputs import group_codes
from spr_cli.neighbours.groups import Groups
from spr_cli.neighbours.search import Searched, run_outliers
from spr_cli.ranking.decision import Decision


def row_groups(names: Ids | None, dataset: Dataset) -> Groups | None:
    """`names` has a group for each stored row."""
    if names is None:
        return None
    return Groups.of(group_codes(names)[dataset.index], dataset.labels.codes)


def without_outliers(dataset: Dataset, context: RunContext) -> tuple[Dataset, Mask]:
    """The other rows, and which were left out. They go before the fit, so that q is about the rows that stay."""
    outliers = np.isin(dataset.index, run_outliers(Searched.of_dataset(dataset, context), context).rows)
    if outliers.all():
        text = "Every labelled row is an outlier among the unlabelled ones; leave out {option.drop_outliers:True}."
        raise InputError.of("no_usable_rows", text)
    kept = np.flatnonzero(~outliers)
    labels = Labels(dataset.labels.codes[kept], dataset.labels.names)
    if len(lost := np.flatnonzero(2 * labels.counts < dataset.labels.counts)):
        text = (
            "Most rows of {classes} are outliers, and are left out. A class of under about ten rows can be flagged "
            "for being rare; to keep it, leave out {option.drop_outliers:True}."
        )
        context.warn(Message("outlier_classes", text, classes=labels.mention(lost)))
    return replace(dataset, rows=subset(dataset.rows, kept), labels=labels, index=dataset.index[kept]), outliers


def with_outliers(decision: Decision, outliers: Mask) -> Decision:
    """Put them back, as rows that were not judged."""
    whole = decision.among(np.flatnonzero(~outliers), len(outliers), decision.scores.suspicion.max())
    return whole.with_scores(outliers=outliers)
