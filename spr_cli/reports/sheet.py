"""Drawing a sheet."""

import zlib
from collections.abc import Mapping
from typing import IO, Any

from numpy.typing import NDArray

from spr_cli.arrays import Ints
from spr_cli.checking.confident import draw_places
from spr_cli.checking.sheets.marking import classes_of
from spr_cli.checking.sheets.read import ANSWER, ID, LABEL, ROW, STAMP
from spr_cli.checking.sheets.spelling import as_text
from spr_cli.checking.sheets.stamp import Pool, Stamp, line_check
from spr_cli.reports.tables import Column, Named, write_csv
from spr_cli.sources import StoredLabels


def draw_rows(index: Ints, given: StoredLabels, size: int, seed: int) -> Ints:
    """A sample of an ascending index, in the order drawn.

    The rows and their labels salt the seed. Otherwise a list or labels that were mended from one sheet's answers
    could be audited on the very rows that were mended.
    """
    salt = zlib.crc32(given.codes[index].astype("<i4").tobytes(), zlib.crc32(index.astype("<i8").tobytes()))
    return index[draw_places(len(index), size, seed, salt)]


def write_sheet(
    file: IO[bytes],
    rows: Ints,
    given: StoredLabels,
    pool: Pool,
    seed: int,
    ids: NDArray[Any] | None,
    answers: Mapping[int, str],
) -> None:
    classes, codes = classes_of(given), given.codes[rows]
    columns: dict[str, Column] = {ROW: rows, LABEL: Named(codes, [classes.cell(k) for k in range(len(given.names))])}
    if ids is not None:
        columns[ID] = [as_text(name) for name in ids[rows].tolist()]
    columns[ANSWER] = [answers.get(row, "") for row in rows.tolist()]
    columns[STAMP] = [
        str(Stamp(pool, seed, place, len(rows), line_check(row, given.names[code], place)))
        for place, (row, code) in enumerate(zip(rows.tolist(), codes.tolist(), strict=True), 1)
    ]
    write_csv(file, columns)
