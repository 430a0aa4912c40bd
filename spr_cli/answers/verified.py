"""A sheet of checked rows, and whether it is the uniform sample that a guarantee needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.answers.log import History
from spr_cli.answers.sample import Sample
from spr_cli.answers.sheets.drawn import check_covers, check_same_classes, whole_sample
from spr_cli.answers.sheets.marking import check_belongs, mark
from spr_cli.answers.sheets.read import Sheet, read_sheet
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
    def read(
        cls, sources: Sequence[Answers | Sheet], dataset: Dataset, warn: Callable[..., None], per_class: bool = False
    ) -> "CheckedRows":
        """Independent uniform samples make one, of the rows that all of them were drawn from.

        With `per_class`, it is to be used within each class, however it was drawn.
        """
        given, sheets = dataset.given, []
        for sheet in (read_sheet(source, "verified", given) for source in sources):
            sheets += History.of(sheet, given).as_sheets()[0] or [sheet] if sheet.is_log else [sheet]
        for sheet in sheets if per_class or any(each.per_class for each in sheets) else ():
            check_belongs(sheet, given)
            check_same_classes(sheet, given)
        parts = [sheet for sheet in sheets if sheet.outside is not None]  # of logs, and checked already
        drawn, outside = True, {row for sheet in parts for row in sheet.outside or ()}
        if own := [sheet for sheet in sheets if sheet.outside is None]:
            whole, warnings = whole_sample(own)
            warn(*warnings)
            check_belongs(whole, given)
            check_covers(whole, given)
            parts, drawn = [*parts, whole], whole.pool is not None
        sheet = Sheet.merged(parts)
        marks = mark(replace(sheet, lines=[line for line in sheet.lines if line.row not in outside]), given)
        warn(*marks.warnings)
        sample = replace(
            marks.sample, outside=np.array(sorted(outside), np.int64), risk=min(each.risk for each in parts)
        )
        return cls(sheet.name, sample.within(dataset.index), drawn, sheet.anchored)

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
        weak = any(warning.kind == "weak_features" for warning in scores.warnings)
        if expected >= CLEAR_NOISE and found < expected / 10 and not weak:
            text = (
                "{sheet} finds {found:,} wrong label(s) where the features suggest about {expected:,.0f}. "
                "If true_label was copied from the labels, or they were mended after the draw, it proves nothing."
            )
            yield Message("sample_too_clean", text, sheet=self.name, found=found, expected=expected)
