"""One run of `select`, and the figures that its summary and its reports share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.errors import DumpRejected, NothingSelected, SprError
from spr_cli.evaluation.measures import Measured, measure
from spr_cli.labels import UNLABELLED
from spr_cli.methods.decision import Decision
from spr_cli.methods.registry import Method
from spr_cli.reports.index_lists import Ids
from spr_cli.sources.dataset import Dataset

REPORTED_CONFUSIONS = 20
AUDIT_ADVICE = "For a bound that needs no such assumption, check a sample of rows with spr audit."


@dataclass(frozen=True)
class ClassFigures:
    """The rows that were given one label. What the method cannot give is None."""

    label: str
    rows: int
    selected: int
    undecided: int
    estimated_fsr: float | None
    estimated_noise_rate: float | None
    measured: Measured | None


@dataclass(frozen=True)
class Confusion:
    label: str
    suggested_label: str
    rows: int


@dataclass(frozen=True)
class SelectionRun:
    """All that a report needs. `dataset.index` leads from the decision's rows to the stored ones."""

    dataset: Dataset
    method: Method
    decision: Decision
    seed: int
    truth: Ints | None  # for the decision's rows, in the labels' codes; UNLABELLED where not known
    ids: Ids | None  # for the stored rows
    inputs: dict[str, object]  # the sources and the options for reading them, as given
    command: str  # repeats the run
    warnings: tuple[str, ...]
    max_noise: float | None = None
    min_selected: float | None = None  # rows, or below 1 a share of the labelled rows

    @cached_property
    def selected(self) -> int:
        return int(np.count_nonzero(self.decision.selected))

    @cached_property
    def failure(self) -> SprError | None:
        """Why no list is given, with its exit status."""
        noise, labelled = self.decision.estimated_noise_rate, len(self.dataset.index)
        if self.decision.refusal or not self.selected:
            return NothingSelected(self.decision.refusal or "No row passes; raise --q, or try other features.")
        broken = []
        if self.max_noise is not None and noise is not None and noise > self.max_noise:
            broken.append(f"an estimated {noise:.2%} of the labels are wrong, above --max-noise {self.max_noise:g}")
        least = self.min_selected
        if least is not None and (self.selected / labelled if least < 1 else self.selected) < least:
            broken.append(f"only {self.selected:,} of {labelled:,} rows pass, under --min-selected {least:.12g}")
        advice = "No list was written; check how the input was made."
        return DumpRejected(f"The input is rejected: {', and '.join(broken)}. {advice}") if broken else None

    @property
    def measured(self) -> Measured | None:
        return self._measures[0] if self._measures else None

    @cached_property
    def _measures(self) -> tuple[Measured, list[Measured]] | None:
        return None if self.truth is None else measure(self.dataset.labels, self.truth, self.decision.selected)

    @cached_property
    def per_class(self) -> list[ClassFigures]:
        labels, decision = self.dataset.labels, self.decision

        def count(rows: Mask) -> list[int]:
            return list(map(int, np.bincount(labels.codes[rows], minlength=labels.classes)))

        def known(values: Floats | None) -> list[float | None]:
            return [None] * labels.classes if values is None else [None if x != x else x for x in values.tolist()]

        columns = (
            labels.names,
            labels.counts.tolist(),
            count(decision.selected),
            count(decision.undecided),
            known(decision.class_estimated_fsr),
            known(decision.class_estimated_noise),
            self._measures[1] if self._measures else known(None),
        )
        return [ClassFigures(*figures) for figures in zip(*columns, strict=True)]

    @cached_property
    def confusions(self) -> list[Confusion] | None:
        """The commonest pairs of a label and another that is suggested for it, among the rejected rows."""
        labels, suggested = self.dataset.labels, self.decision.suggested
        if suggested is None:
            return None
        differs = (suggested != labels.codes) & (suggested != UNLABELLED)
        differs &= ~(self.decision.selected | self.decision.undecided)
        pairs = labels.codes[differs].astype(np.int64) * labels.classes + suggested[differs]
        pairs, counts = np.unique(pairs, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:REPORTED_CONFUSIONS]
        given, other = np.divmod(pairs[top], labels.classes)
        return [
            Confusion(labels.names[j], labels.names[k], int(count))
            for j, k, count in zip(given, other, counts[top], strict=True)
        ]

    def rejected(self) -> Ints:
        """The decision's rows that were not selected: the most suspect first, and the undecided ones last."""
        decision = self.decision
        judged = np.flatnonzero(~(decision.selected | decision.undecided))
        order = np.argsort(-decision.suspicion[judged], kind="stable")
        return np.concatenate([judged[order], np.flatnonzero(decision.undecided)])

    def report(self) -> dict[str, object]:
        """The JSON report. Estimates are named estimated_*; the other rates are measured."""
        dataset, decision = self.dataset, self.decision
        return {
            "exit_status": self.failure.status if self.failure else 0,
            "refusal": self.failure.message if self.failure else None,
            "smallest_q": decision.smallest_q,
            "method": self.method.name,
            "q": self.method.q,
            "seed": self.seed,
            "rows": dataset.stored_rows,
            "labelled_rows": len(dataset.index),
            "undecided_rows": np.count_nonzero(decision.undecided),
            "classes": dataset.labels.classes,
            "selected": self.selected,
            "threshold": decision.threshold,
            "estimated_fsr": decision.estimated_fsr,
            "estimated_noise_rate": decision.estimated_noise_rate,
            **(self.measured.figures() if self.measured else {}),
            "assumption": decision.assumption,
            "audit": None if "verified" in decision.details else AUDIT_ADVICE,
            "warnings": self.warnings,
            "command": self.command,
            "inputs": {**self.inputs, "taken": dataset.taken, "shards": dataset.shards},
            "settings": {**self.method.options, "max_noise": self.max_noise, "min_selected": self.min_selected},
            "details": decision.details,
            "confusions": self.confusions,
            "per_class": [_class_report(figures) for figures in self.per_class],
        }


def _class_report(figures: ClassFigures) -> dict[str, object]:
    report = dict(vars(figures))
    del report["measured"]
    return {**report, **(figures.measured.figures() if figures.measured else {})}
