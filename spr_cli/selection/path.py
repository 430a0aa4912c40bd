"""`path`: the run, and the figures that its table, its plot and its report share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.dataset import Dataset
from spr_cli.published.path.conditions import Conditions, guess_truth, recovery_conditions
from spr_cli.published.path.design import Response
from spr_cli.published.path.result import GammaPath
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.solve import gamma_path
from spr_cli.published.spr import SMALLEST_CLASS, dropped_counts, first_of_each_class, small_classes
from spr_cli.selection.methods import Method
from spr_cli.selection.select import warn_if_slow
from spr_cli.targets.numbers import Numbers
from spr_cli.tuning.measures import Measured, RankingQuality, measure, measure_ranking


@dataclass(frozen=True)
class PathRun:
    dataset: Dataset
    settings: PathSettings
    keep: float
    path: GammaPath
    truth: Ints | None  # for the path's rows; UNLABELLED where not known
    conditions: Conditions | None = None

    @cached_property
    def flagged(self) -> Mask:
        """The rows that SPR drops."""
        labels = self.dataset.labels
        return first_of_each_class(self.path.order, labels, dropped_counts(labels, self.keep))

    @cached_property
    def measured(self) -> Measured | None:
        labels = self.dataset.labels
        kept = ~self.flagged & ~small_classes(labels)[labels.codes]
        return None if self.truth is None else measure(labels, self.truth, kept)[0]

    @cached_property
    def ranking(self) -> RankingQuality | None:
        if self.truth is None:
            return None
        order = self.path.order[self.truth[self.path.order] != UNLABELLED]
        return measure_ranking(self.truth[order] != self.dataset.labels.codes[order])


def run_path(
    dataset: Dataset,
    method: Method,
    context: RunContext,
    *,
    truth: Ints | None = None,
    conditions: bool = False,
    traced: Ints | None = None,
) -> PathRun:
    """`method` is SPR with its options. `traced` lists the rows whose ‖γ‖ is recorded for a plot."""
    rows, labels, settings = dataset.rows, dataset.labels, method.settings.path
    if isinstance(dataset.target, Numbers):
        values = dataset.target.as_stored(dataset.stored_labels[dataset.index]).astype(np.float64)
        labels = Response(
            labels.codes, labels.names, (values - settings.intercept * values.mean()) / (values.std() or 1)
        )
    truth = None if truth is None else dataset.as_judged(slice(None), truth)
    warn_if_slow(dataset, method, context)
    path = gamma_path(rows, labels, settings, context.rng(), context.runner, traced=traced)
    context.warn(*path.warnings)
    if len(small := np.flatnonzero(small_classes(labels))):
        text = (
            "Classes with fewer than {least} rows are too small to judge, so their rows may rank as suspect even when "
            "they are right: {classes}."
        )
        context.warn(Message("small_classes", text, least=SMALLEST_CLASS, classes=labels.mention(small)))
    run = PathRun(dataset, settings, method.settings.keep, path, truth)
    return replace(run, conditions=_conditions(run, context.runner)) if conditions else run


def _conditions(run: PathRun, runner: Runner) -> Conditions:
    """A row whose true label is not known counts as clean."""
    rows, labels = runner.hold(run.dataset.rows), run.dataset.labels
    if run.truth is None:
        truth = guess_truth(rows, labels, run.flagged, run.settings, runner)
    else:
        truth = np.where(run.truth == UNLABELLED, labels.codes, run.truth)
    return recovery_conditions(rows, labels, truth, run.settings, runner)
