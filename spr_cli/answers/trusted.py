"""Answers for any rows, however they were chosen. They are final, so each must be plain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.alignment import check_aligned
from spr_cli.answers.log import History
from spr_cli.answers.sheets.marking import check_belongs, classes_of
from spr_cli.answers.sheets.read import Line, Sheet, distinct_lines, read_sheet
from spr_cli.answers.sheets.spelling import Classes, key
from spr_cli.core.arrays import Answers, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten
from spr_cli.data import StoredLabels


@dataclass(frozen=True)
class Trusted:
    rows: Ints  # ascending, as the input stores them
    codes: Ints  # into `classes_of(given)`, which ends with the classes that are named and have no row; or NO_CLASS
    loose: tuple[tuple[str, Ints], ...] = ()  # the name and the rows of each sheet that is not anchored
    late: tuple[int, ...] = ()  # rows that were answered after a sample, and may not teach what it tests

    def check_aligned(self, given: StoredLabels, kept: Mask) -> None:
        for name, rows in self.loose:
            check_aligned(name, rows, self.codes[np.searchsorted(self.rows, rows)], given, kept)


def read_trusted(sources: Sequence[Answers | Sheet], given: StoredLabels, warn: Callable[..., None]) -> Trusted:
    """Lines with no answer are passed over, so a queue can be used before it is finished."""
    found, loose = dict[int, tuple[int, str]](), []
    late: list[int] = []
    for source in sources:
        sheet = read_sheet(source, "trusted", given)
        check_belongs(sheet, given)
        lines, warnings = (History.of(sheet, given).answers(), []) if sheet.is_log else distinct_lines(sheet)
        lines = [line for line in lines if line.answer]
        if not lines:
            warnings.append(Message("no_answers", "{sheet} has no answer under true_label.", sheet=sheet.name))
        warn(*warnings)
        late += [line.row for line in lines if sheet.late]
        if not sheet.anchored:
            loose.append((sheet.name, np.array([line.row for line in lines], np.int64)))
        for row, code in codes_of(sheet, lines, given).items():
            earlier, other = found.setdefault(row, (code, sheet.name))
            if earlier != code:
                text = "{other} and {sheet} give row {row} different answers; settle on one."
                raise InputError.of("answers_conflict", text, other=other, sheet=sheet.name, row=row)
    rows = sorted(found)
    return Trusted(
        np.array(rows, np.int64), np.array([found[row][0] for row in rows], np.int32), tuple(loose), tuple(late)
    )


def codes_of(sheet: Sheet, lines: Sequence[Line], given: StoredLabels) -> dict[int, int]:
    """The class that each of these answered lines gives its row."""
    classes = classes_of(given)
    meanings = classes.read(line.answer for line in lines)
    # A class that the log once had as a label has since been deleted or left out. That is no slip.
    former = {line.label for line in (*sheet.lines, *sheet.gone) if line.entry}
    meanings |= {answer: [NO_CLASS] for answer, meant in meanings.items() if not meant and answer in former}
    return {line.row: _code(sheet, line, meanings[line.answer], classes) for line in lines}


def _code(sheet: Sheet, line: Line, meant: list[int], classes: Classes) -> int:
    if len(meant) == 1:
        return meant[0]
    if not meant and key(line.answer) == NO_CLASS_ANSWER:
        return NO_CLASS
    where = f"Line {line.number:,} of {sheet.name}" if line.number else f"Row {line.row} in {sheet.name}"
    if meant:
        text = "{where} has the answer {answer!r}, which fits several classes; keep that column as text."
        raise InputError.of("unclear_answer", text, where=where, answer=shorten(line.answer))
    text = "{where} has the answer {answer!r}, which {fault}. Mend it, or write {none}."
    fields = {"answer": shorten(line.answer), "fault": classes.fault(line.answer), "none": NO_CLASS_ANSWER}
    raise sheet.refusal("unknown_answer", text, where=where, **fields)
