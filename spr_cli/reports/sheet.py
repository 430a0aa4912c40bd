"""Sheets for a person to fill in: a random sample, and a review queue."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from spr_cli.answers.draw import Draw
from spr_cli.answers.sheets.drawn import P_CLEAN, SCORE_TABLE_ONLY, SUGGESTED
from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.read import ANSWER, ID, LABEL, ROW, STAMP
from spr_cli.answers.sheets.spelling import as_text, key
from spr_cli.answers.sheets.stamp import Stamp, line_check
from spr_cli.core.arrays import Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.data import StoredLabels
from spr_cli.data.shown import Shown
from spr_cli.selection.review import Queue

Columns = Mapping[str, Sequence[object]]


def sample_sheet(draw: Draw, shown: Sequence[Shown] = ()) -> Columns:
    given, rows = draw.given, draw.rows.tolist()
    classes, stamps = classes_of(given), []
    for place, (row, code) in enumerate(zip(rows, draw.codes.tolist(), strict=True), 1):
        check = line_check(row, classes.names[code], place, exact=classes.has_twin(code))
        stamps.append(str(Stamp(draw.pool, draw.seed, place, len(rows), check, draw.by, draw.per_class)))
    answers = [draw.answers.get(row, "") for row in rows]
    return {**first_columns(given, draw.rows, draw.codes), **_shown_columns(shown), ANSWER: answers, STAMP: stamps}


def queue_sheet(queue: Queue, shown: Sequence[Shown] = ()) -> Columns:
    return {
        **first_columns(queue.given, queue.rows, queue.given.codes[queue.rows]),
        SUGGESTED: _class_cells(queue.given, queue.suggested),
        P_CLEAN: ["" if np.isnan(chance) else f"{chance:.6f}" for chance in queue.p_clean.tolist()],
        **{
            name: ["" if cell is None or cell != cell else str(cell) for cell in cells]
            for name, cells in queue.notes.items()
        },
        **_shown_columns(shown, queue.notes),
        ANSWER: [""] * len(queue.rows),
    }


def first_columns(given: StoredLabels, rows: Ints, codes: Ints) -> Columns:
    columns: Columns = {ROW: rows.tolist(), LABEL: _class_cells(given, codes)}
    return columns if given.ids is None else {**columns, ID: [as_text(name) for name in given.ids[rows].tolist()]}


def _class_cells(given: StoredLabels, codes: Ints) -> list[str]:
    classes = classes_of(given)
    cells = {code: "" if code == UNLABELLED else classes.cell(code) for code in set(codes.tolist())}
    return [cells[code] for code in codes.tolist()]


def _shown_columns(shown: Sequence[Shown], others: Iterable[str] = ()) -> Columns:
    """Each under its own name, unless the sheet's reader would take that for another column's."""
    columns: dict[str, Sequence[object]] = {}
    taken = {ROW, LABEL, ID, SUGGESTED, P_CLEAN, ANSWER, STAMP, *SCORE_TABLE_ONLY, *others}
    for column in shown:
        name = column.name
        while (spelling := key(name).replace(" ", "_")) in taken:
            name = f"shown_{name}"
        taken.add(spelling)
        columns[name] = column.cells
    return columns
