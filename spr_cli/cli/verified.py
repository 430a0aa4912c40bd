"""`spr select --verified`: the method ranks the rows, and a sheet of checked rows says where to stop."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spr_cli.checking.confident import Sample, verify
from spr_cli.checking.sheets.marking import check_covers, mark
from spr_cli.checking.uniformity import bunched, lopsided
from spr_cli.cli.auditing import open_sheet
from spr_cli.cli.commands.audit import CONFIDENCE
from spr_cli.cli.select_options import flag
from spr_cli.cli.session import Session
from spr_cli.errors import InputError
from spr_cli.labels import Labels
from spr_cli.methods.decision import Decision
from spr_cli.methods.registry import Method, choose_method, lost_classes
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner
from spr_cli.sources import Dataset

Q = 0.1
OWN_CUT = ("per_class", "level", "relax")  # options that only say where a method would cut its own list
CLEAR_NOISE = 25  # wrong rows expected in the sample, from which finding hardly any is strange


@dataclass(frozen=True)
class CheckedRows:
    name: str
    sample: Sample  # numbered as the decision's rows
    drawn: bool  # by spr audit draw, and so known to be uniform

    def doubts(self, decision: Decision, labels: Labels) -> list[str]:
        """Refuse a sample that is plainly not uniform, and warn of one that is strange."""
        rows, doubts = self.sample.rows, []
        if not self.drawn and (leaning := lopsided(decision, labels, rows)):
            raise InputError(
                f"The rows of {self.name} are not a uniform sample of all labelled rows: {leaning}. "
                "Draw one with spr audit draw; a sample of a list is for spr audit certify."
            )
        if not self.drawn and bunched(rows, len(labels.codes)):
            doubts.append(
                f"The rows of {self.name} crowd into a part of the input, so the guarantee holds only if "
                "the input is in random order. spr audit draw gives a uniform sample."
            )
        expected, found = (decision.estimated_noise_rate or 0) * len(rows), np.count_nonzero(~self.sample.right)
        if expected >= CLEAR_NOISE and found < expected / 10:
            doubts.append(
                f"{self.name} finds {found:,} wrong labels where the features suggest about {expected:,.0f}. "
                "If true_label was copied from the labels, or they were mended after the draw, it proves nothing."
            )
        return doubts


@dataclass(frozen=True)
class VerifiedMethod(Method):
    ceiling: float
    confidence: float
    floor: float
    checked: CheckedRows | None = None

    @property
    def q(self) -> float:
        return self.ceiling

    @property
    def options(self) -> dict[str, object]:
        options = {name: value for name, value in super().options.items() if name not in OWN_CUT}
        floor = {"min_confidence": self.floor} if "min_confidence" in options else {}
        return options | floor | {"q": self.ceiling, "confidence": self.confidence}

    def with_sheet(self, session: Session, source: str, dataset: Dataset) -> "VerifiedMethod":
        """Read the sheet before the work, so that a bad one costs no time."""
        sheet = open_sheet(session, source)
        check_covers(sheet, dataset.given)
        marks = mark(sheet, dataset.given)
        session.warn(*marks.warnings)
        return replace(
            self, checked=CheckedRows(sheet.name, marks.sample.within(dataset.index), sheet.pool is not None)
        )

    def decide(self, rows: Rows, labels: Labels, seed: int, runner: Runner) -> Decision:
        assert self.checked is not None
        ranked = self.filter(rows, labels, self.settings, np.random.default_rng(seed), runner)
        doubts = self.checked.doubts(ranked, labels)
        # What the method says of its own cut does not apply to this list.
        warnings = [text for text in ranked.warnings if not any(flag(option) in text for option in OWN_CUT)]
        details = {name: value for name, value in ranked.details.items() if not name.startswith(("level", "threshold"))}
        ranked = replace(ranked, details=details, warnings=(*warnings, *doubts))
        decision = verify(ranked, self.checked.sample, self.q, self.confidence, self.floor)
        return replace(decision, warnings=(*decision.warnings, *lost_classes(decision, labels)))


def verified_method(name: str, given: Mapping[str, Any], confidence: float | None) -> VerifiedMethod:
    """As `choose_method`, but q applies to every method, and there is no floor on p_clean unless one is given."""
    for option in OWN_CUT:
        if given[option] is not None:
            raise InputError(f"{flag(option)} does not apply with --verified, which cuts one ranking; leave it out.")
    method = choose_method(name, {**given, "q": None} if name == "spr" else given, flag)
    floor = given["min_confidence"] or 0.0
    return VerifiedMethod(name, method.settings, method.filter, given["q"] or Q, confidence or CONFIDENCE, floor)
