"""The bound that a filled sheet puts on the share of wrong labels."""

import math
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.advice import rows_to_certify
from spr_cli.answers.bounds import upper_bound
from spr_cli.answers.proof import percent
from spr_cli.answers.sheets.drawn import check_covers, not_of_all_rows
from spr_cli.answers.sheets.marking import mark
from spr_cli.answers.sheets.read import Sheet, mention_rows
from spr_cli.answers.sheets.stamp import Pool
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError, NothingSelected
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels


@dataclass(frozen=True)
class Certificate:
    confidence: float
    checked: int
    wrong: int
    unanswered: int
    pool: Pool | None
    warnings: list[Message]

    @property
    def bound(self) -> float:
        """To six places, rounded up."""
        return math.ceil(1e6 * upper_bound(self.wrong + self.unanswered, self.checked, self.confidence)) / 1e6

    @property
    def _rows(self) -> str:
        if self.pool is None:
            return "the rows that the sheet was drawn from"
        return f"the {self.pool.rows:,} {'rows of the list' if self.pool.scope == 'list' else 'labelled rows'}"

    @property
    def claim(self) -> str:
        shown = math.ceil(1e4 * self.bound - 1e-6) / 100
        return f"With {percent(self.confidence)} confidence, at most {shown:g}% of {self._rows} have a wrong label."

    @property
    def evidence(self) -> str:
        unanswered = f", and {self.unanswered:,} unanswered count as wrong too" if self.unanswered else ""
        return (
            f"{self.wrong:,} of {self.checked:,} checked rows are wrong ({self.wrong / self.checked:.1%}){unanswered}."
        )

    @property
    def assumption(self) -> str:
        if self.pool:
            return "This assumes only that the answers are right."
        return "This assumes that the sheet's rows are a uniform random sample, and that the answers are right."

    def failure(self, q: float) -> NothingSelected | None:
        if self.bound <= q:
            return None
        needed = rows_to_certify(self.wrong, self.checked - self.unanswered, q, self.confidence)
        if needed is None or (self.pool and needed > self.pool.rows):
            advice = "A larger sample is unlikely to help."
        elif self.unanswered and needed <= self.checked:
            advice = "Answer the rest."
        else:
            advice = f"About {max(needed, self.checked + 1):,} checked rows would do."
        text = "The sheet does not prove q = {q:g}. {claim} {evidence} {advice}"
        return NothingSelected.of("not_proved", text, q=q, claim=self.claim, evidence=self.evidence, advice=advice)

    def figures(self) -> dict[str, object]:
        return {
            "bound": self.bound,
            "confidence": self.confidence,
            "checked": self.checked,
            "wrong": self.wrong,
            "unanswered": self.unanswered,
            "drawn_from": self.pool.scope if self.pool else None,
            "drawn_from_rows": self.pool.rows if self.pool else None,
            "assumption": self.assumption,
        }


def certificate(sheet: Sheet, given: StoredLabels | None, listed: Ints | None, confidence: float) -> Certificate:
    """`listed` is the ascending index that the sheet is said to sample, if the user gave it."""
    if sheet.per_class:
        raise not_of_all_rows(sheet.name)
    if listed is not None:
        _check_samples(sheet, listed)
    elif given and sheet.pool and sheet.pool.scope == "all":
        check_covers(sheet, given)
    marks = mark(sheet, given)
    sample = marks.sample
    return Certificate(
        confidence, len(sample.rows), int(sample.wrong.sum()), sample.unanswered, sheet.pool, marks.warnings
    )


def _check_samples(sheet: Sheet, listed: Ints) -> None:
    way_out = "draw a sheet from this list with spr audit draw --list"
    by_priority = any(line.stamp and line.stamp.by for line in sheet.lines)
    if sheet.pool and (
        sheet.pool.rows != len(listed) if by_priority else sheet.pool != Pool.of(sheet.pool.scope, listed)
    ):
        origin = "another list" if sheet.pool.scope == "list" else "all labelled rows"
        raise InputError(f"{sheet.name} was drawn from {origin} ({sheet.pool.rows:,} rows); {way_out}.")
    if len(outside := np.setdiff1d([line.row for line in sheet.lines], listed)):
        raise InputError(f"{sheet.name} has {mention_rows(outside.tolist())}, which the list lacks; {way_out}.")
