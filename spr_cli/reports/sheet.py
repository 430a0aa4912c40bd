"""A sheet for a person to fill in."""

from typing import IO

from spr_cli.arrays import Ids
from spr_cli.checking.sheets.marking import classes_of
from spr_cli.checking.sheets.read import ANSWER, ID, LABEL, ROW, STAMP
from spr_cli.checking.sheets.spelling import as_text
from spr_cli.checking.sheets.stamp import Stamp, line_check
from spr_cli.reports.tables import Column, Named, write_csv
from spr_cli.runs.audit import Draw


def write_sheet(file: IO[bytes], draw: Draw, ids: Ids | None) -> None:
    given, rows = draw.given, draw.rows
    classes, codes = classes_of(given), given.codes[rows]
    columns: dict[str, Column] = {ROW: rows, LABEL: Named(codes, [classes.cell(k) for k in range(len(given.names))])}
    if ids is not None:
        columns[ID] = [as_text(name) for name in ids[rows].tolist()]
    columns[ANSWER] = [draw.answers.get(row, "") for row in rows.tolist()]
    columns[STAMP] = [
        str(Stamp(draw.pool, draw.seed, place, len(rows), line_check(row, given.names[code], place)))
        for place, (row, code) in enumerate(zip(rows.tolist(), codes.tolist(), strict=True), 1)
    ]
    write_csv(file, columns)
