"""`knockoffs`: a selection by the published filter, with all that the filter saw."""

from dataclasses import KW_ONLY, dataclass, replace

from spr_cli.core.arrays import Ints
from spr_cli.core.context import RunContext
from spr_cli.data import Dataset
from spr_cli.data.probabilities import Probabilities
from spr_cli.published import knockoffs as published
from spr_cli.published.authors import AuthorsSettings, run_authors
from spr_cli.published.knockoffs import Statistics
from spr_cli.selection.methods import Method
from spr_cli.selection.select import SelectionRun, warn_if_slow, with_warnings
from spr_cli.selection.settings import SelectSettings


@dataclass(frozen=True)
class KnockoffsRun(SelectionRun):
    _: KW_ONLY
    statistics: Statistics
    thresholds: tuple[published.Threshold, ...]
    level: float  # the one that q asks for, or that the authors' code starts from

    @property
    def level_used(self) -> float | None:
        used = self.details["level_used"]
        return used if isinstance(used, float) else None


def run_knockoffs(
    dataset: Dataset,
    method: Method,
    context: RunContext,
    *,
    truth: Ints | None = None,
    probs: Probabilities | None = None,
) -> KnockoffsRun:
    warn_if_slow(dataset, method, context)
    rows, labels, chances = dataset.rows, dataset.labels, replace(probs.rows, index=dataset.index) if probs else None
    if isinstance(method.settings, AuthorsSettings):
        found = run_authors(rows, labels, context.rng(), context.runner, probs=chances)
    else:
        found = published.run_knockoffs(rows, labels, method.settings, context.rng(), context.runner, probs=chances)
    context.warn(*found.decision.scores.warnings, *found.decision.cut.warnings)
    run = with_warnings(
        SelectionRun(dataset, SelectSettings(method), *found.decision, None, context.seed, truth, ()), context
    )
    level = method.settings.level_for(dataset.labels.classes)
    return KnockoffsRun(**vars(run), statistics=found.statistics, thresholds=found.thresholds, level=level)
