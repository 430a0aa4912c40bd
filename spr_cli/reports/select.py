"""The JSON report of `spr select` and `spr knockoffs`, and the table of the second."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from spr_cli.reports.json_report import outcome
from spr_cli.reports.summaries.columns import columns_report
from spr_cli.reports.tables import Column, Named
from spr_cli.selection.select import ClassFigures, SelectionRun
from spr_cli.selection.targets import TagFigures
from spr_cli.selection.votes import ConsensusDataset

if TYPE_CHECKING:
    from spr_cli.selection.knockoffs import KnockoffsRun

UNCHECKED = (
    "The method sees only the errors that the features reveal; labels from rules or a language model hide theirs. "
    "To check it, answer 200 rows from spr audit draw, then run spr select with --answers SHEET --guarantee expected."
)
PER_CLASS = (
    "q holds for the whole list only. To hold it in each class, draw a sample with spr audit draw --per-class, "
    "and select with --per-class."
)


def span(interval: tuple[float, float]) -> str:
    """An interval, rounded outwards, so that it holds no less."""
    low, high = math.floor(1000 * interval[0] + 1e-6) / 10, math.ceil(1000 * interval[1] - 1e-6) / 10
    return f"{low:.1f}% to {high:.1f}%"


def how_wrong(figures: ClassFigures) -> str:
    """Of a class that is likely far over q."""
    if figures.vague and figures.noise_interval:
        return f"{span(figures.noise_interval)} of its rows are wrong"
    return f"about {figures.estimated_fsr:.0%} wrong in the list"


def worst_tags(run: SelectionRun) -> list[TagFigures]:
    """Those with the most faults first."""
    return sorted(run.per_tag or [], key=lambda each: -(each.estimated_missing or 0) - (each.estimated_extra or 0))


def select_report(run: SelectionRun, inputs: Mapping[str, object]) -> dict[str, object]:
    """Estimates are named estimated_*; the other rates are measured. `inputs` are the sources as they were given."""
    dataset = run.dataset
    return {
        **outcome(run.failure),
        "basis": run.basis,
        "smallest_q": run.cut.smallest_q,
        "method": run.scores.method,
        "q": run.settings.q,
        "seed": run.seed,
        "rows": dataset.stored_rows,
        "labelled_rows": len(dataset.index),
        "undecided_rows": np.count_nonzero(run.scores.undecided_by_method),
        **({} if run.scores.outliers is None else {"outlier_rows": np.count_nonzero(run.scores.outliers)}),
        "target": dataset.target.kind,
        "tolerance": dataset.target.tolerance,
        "classes": len(run.per_class) or None,
        "selected": run.selected,
        "threshold": run.cut.threshold,
        "estimated_fsr": run.cut.estimated_fsr,
        "estimated_noise_rate": run.scores.noise_rate,
        "noise_interval": run.noise_interval,
        **(run.measured.figures() if run.measured else {}),
        "assumption": run.cut.assumption,
        "audit": None if run.settings.guarantee else f"This result is unchecked. {UNCHECKED}",
        "inputs": {**inputs, "taken": dataset.taken, "shards": dataset.shards, "columns": columns_report(dataset.rows)},
        "settings": run.settings.options,
        "details": run.details,
        "confusions": run.confusions,
        "overlapping_classes": run.scores.overlaps,
        "per_class": [_class_report(figures) for figures in run.per_class],
        "per_tag": run.per_tag,
        "per_file": run.per_file or None,
        "consensus": dataset.figures() if isinstance(dataset, ConsensusDataset) else None,
    }


def _class_report(figures: ClassFigures) -> dict[str, object]:
    report = {name: value for name, value in vars(figures).items() if name != "measured"}
    return {**report, **(figures.measured.figures() if figures.measured else {})}


def knockoffs_table(run: "KnockoffsRun") -> dict[str, Column]:
    dataset, statistics = run.dataset, run.statistics
    columns: dict[str, Column] = {
        "row": dataset.index,
        "label": Named(dataset.labels.codes, dataset.labels.names),
        "knockoff_label": Named(statistics.knockoff_label, dataset.labels.names),
        **{name: getattr(statistics, name) for name in ("half", "z", "z_knockoff", "w")},
        "selected": run.cut.selected,
    }
    return columns if run.ids is None else columns | {"id": run.ids[dataset.index]}
