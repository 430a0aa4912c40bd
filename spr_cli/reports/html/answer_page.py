"""One page on which a person answers a sheet by keyboard. It needs no server and no other file."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import IO

from spr_cli.answers.draw import Draw
from spr_cli.answers.sheets.read import ANSWER
from spr_cli.core.arrays import Ints
from spr_cli.core.context import RunContext
from spr_cli.core.text import printable
from spr_cli.data import StoredLabels
from spr_cli.data.shown import Shown
from spr_cli.reports.html.content import row_contents
from spr_cli.reports.html.labels import PageLabels
from spr_cli.reports.html.tables import hint_column
from spr_cli.reports.html.templates import render
from spr_cli.reports.html.words import share
from spr_cli.reports.sheet import Columns, queue_sheet, sample_sheet
from spr_cli.reports.tables import write_csv
from spr_cli.selection.review import Queue

IMAGE_SIDE = 384

Record = dict[str, object]


def write_sample_page(
    file: IO[bytes],
    draw: Draw,
    shown: Sequence[Shown],
    context: RunContext,
    *,
    saved_as: str,
    then: str,
) -> None:
    """The page holds no suggestion or score, which would sway the answers.

    `saved_as` is the name of the sheet that it saves, and `then` the command that reads it.
    """
    rows = page_rows(draw.given, draw.rows, shown, context)
    _write(file, draw.given, sample_sheet(draw), rows, is_sample=True, saved_as=saved_as, then=then)


def write_queue_page(
    file: IO[bytes],
    queue: Queue,
    shown: Sequence[Shown],
    context: RunContext,
    *,
    saved_as: str,
    then: str,
) -> None:
    rows = page_rows(queue.given, queue.rows, shown, context)
    suggestions = map(PageLabels(queue.given).cell, queue.suggested.tolist())
    for row, suggested, chance, copies in zip(rows, suggestions, queue.p_clean, queue.copies, strict=True):
        row.update(suggested=suggested, chance=share(chance) if chance == chance else "", copies=int(copies))
    if hints := hint_column(queue.notes):
        for row, hint in zip(rows, hints.cells, strict=True):
            row.update(hint=printable(f"{hints.name}: {hint}"))
    _write(file, queue.given, queue_sheet(queue), rows, is_sample=False, saved_as=saved_as, then=then)


def page_rows(given: StoredLabels, rows: Ints, shown: Sequence[Shown], context: RunContext) -> list[Record]:
    labels = PageLabels(given)
    return [
        {
            "row": row,
            "id": "" if given.ids is None else printable(given.ids[row]),
            "label": labels.cell(int(given.codes[row])),
            "contents": list(map(asdict, contents)),
        }
        for row, contents in zip(rows.tolist(), row_contents(shown, len(rows), IMAGE_SIDE, context), strict=True)
    ]


def _write(file: IO[bytes], given: StoredLabels, sheet: Columns, rows: list[Record], **fields: object) -> None:
    """The script gets every cell but the answer as CSV already."""
    labels = PageLabels(given)
    earlier = labels.respelt(list(map(str, sheet[ANSWER])))
    for row, line, answer in zip(rows, zip(*sheet.values(), strict=True), earlier, strict=True):
        row.update(cells=list(map(_csv, line)), answer=answer)
    data = labels.fields | {
        "header": list(sheet),
        "answerColumn": list(sheet).index(ANSWER),
        "rows": rows,
    }
    # A browser keeps the answers under this key, so a page of other rows or contents never inherits them.
    data["key"] = "spr:" + hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]
    render(file, "answer.html", data=data, source=given.taken, **fields)


def _csv(cell: object) -> str:
    with io.BytesIO() as file:
        write_csv(file, {"": [cell]}, header=False)
        return file.getvalue().decode().removesuffix("\n")
