"""A sheet of checked rows, and whether it is the uniform sample that a guarantee needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.sample import Sample
from spr_cli.answers.sheets.marking import check_covers, mark
from spr_cli.answers.sheets.read import check_whole, read_merged
from spr_cli.answers.uniformity import bunched, lopsided
from spr_cli.core.arrays import Answers
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.data import Dataset
from spr_cli.ranking.decision import Decision

CLEAR_NOISE = 25  # wrong rows expected in the sample, from which finding hardly any is strange


@dataclass(frozen=True)
class CheckedRows:
    name: str
    sample: Sample  # numbered as the data set's usable rows
    drawn: bool  # by spr audit draw, and so known to be uniform
    anchored: bool

    @classmethod
    def read(cls, sources: Sequence[Answers], dataset: Dataset, warn: Callable[..., None]) -> "CheckedRows":
        sheet = read_merged(sources, "verified", dataset.given)
        warn(*check_whole(sheet))
        check_covers(sheet, dataset.given)
        marks = mark(sheet, dataset.given)
        warn(*marks.warnings)
        return cls(sheet.name, marks.sample.within(dataset.index), sheet.pool is not None, sheet.anchored)

    def doubts(self, decision: Decision, labels: Labels) -> Iterator[Message]:
        """Refuse a sample that is plainly not uniform, and warn of one that is strange."""
        scores, rows = decision.scores, self.sample.rows
        if not self.drawn and (leaning := lopsided(decision, labels, rows)):
            text = (
                "The rows of {sheet} are not a uniform sample of all labelled rows: {leaning}. Draw one with spr audit "
                "draw. A sample of a list is for spr audit certify, and a review queue for {option.trusted}."
            )
            raise InputError.of("bad_input", text, sheet=self.name, leaning=leaning)
        if not self.drawn and bunched(rows, len(labels.codes)):
            text = (
                "The rows of {sheet} crowd into a part of the input, so they prove nothing about the rest. "
                "Give them as {option.trusted}, and draw a uniform sample with spr audit draw."
            )
            raise InputError.of("sample_bunched", text, sheet=self.name)
        # Only labels that the features refute count. Mere doubt, as about a consensus, is often unfounded.
        refuted = rows[:0] if scores.suggested is None else rows[scores.suggested[rows] != labels.codes[rows]]
        expected, found = np.count_nonzero(~scores.undecided[refuted]), np.count_nonzero(~self.sample.right)
        if expected >= CLEAR_NOISE and found < expected / 10:
            text = (
                "{sheet} finds {found:,} wrong label(s) where the features suggest about {expected:,.0f}. "
                "If true_label was copied from the labels, or they were mended after the draw, it proves nothing."
            )
            yield Message("sample_too_clean", text, sheet=self.name, found=found, expected=expected)
