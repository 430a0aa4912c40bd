"""One run of `path`, and the figures that its table, its plot and its report share."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from spr_cli.arrays import Ints, Mask
from spr_cli.evaluation.measures import Measured, measure
from spr_cli.evaluation.ranking import RankingQuality, measure_ranking
from spr_cli.labels import UNLABELLED
from spr_cli.methods.published.path.conditions import Conditions, guess_truth, recovery_conditions
from spr_cli.methods.published.path.result import GammaPath
from spr_cli.methods.published.path.settings import PathSettings
from spr_cli.methods.published.spr import SMALLEST_CLASS, dropped_counts, first_of_each_class, small_classes
from spr_cli.reports.conditions import conditions_report
from spr_cli.reports.index_lists import Ids
from spr_cli.reports.tables import Column, Named
from spr_cli.runtime.passes import Runner
from spr_cli.sources.dataset import Dataset


@dataclass(frozen=True)
class PathRun:
    dataset: Dataset
    settings: PathSettings
    keep: float
    path: GammaPath
    truth: Ints | None  # for the path's rows; UNLABELLED where not known
    conditions: Conditions | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        labels = self.dataset.labels
        small = np.flatnonzero(small_classes(labels))
        warning = (
            f"Classes with fewer than {SMALLEST_CLASS} rows are too small to judge, so their rows may rank as "
            f"suspect even when they are right: {labels.mention(small)}."
        )
        return (*self.path.warnings, *([warning] if len(small) else []))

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

    def with_conditions(self, runner: Runner) -> "PathRun":
        """A row whose true label is not known counts as clean."""
        rows, labels = runner.hold(self.dataset.rows), self.dataset.labels
        if self.truth is None:
            truth = guess_truth(rows, labels, self.flagged, self.settings, runner)
        else:
            truth = np.where(self.truth == UNLABELLED, labels.codes, self.truth)
        return replace(self, conditions=recovery_conditions(rows, labels, truth, self.settings, runner))

    def table(self, ids: Ids | None) -> dict[str, Column]:
        order, labels = self.path.order, self.dataset.labels
        columns: dict[str, Column] = {
            "row": self.dataset.index[order],
            "label": Named(labels.codes[order], labels.names),
            "entry_lambda": self.path.entry_lambda[order],
            "rank": np.arange(1, len(order) + 1),
        }
        return columns if ids is None else columns | {"id": ids[self.dataset.index[order]]}

    def report(self) -> dict[str, object]:
        return {
            "rows": self.dataset.stored_rows,
            "labelled_rows": len(self.dataset.index),
            "classes": self.dataset.labels.classes,
            "entered": np.count_nonzero(self.path.entry_lambda),
            "lambda_max": self.path.entry_lambda.max(),
            "flagged": np.count_nonzero(self.flagged),
            **(self.measured.figures() if self.measured else {}),
            **(asdict(self.ranking) if self.ranking else {}),
            "conditions": self.conditions and conditions_report(self.conditions, self.truth is not None),
            "settings": {**asdict(self.settings), "keep": self.keep},
            "details": self.path.details,
        }
