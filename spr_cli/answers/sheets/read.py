"""A sheet as it comes back: its lines, and the rows that they are about."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spr_cli.answers.sheets.identifiers import check_agree, follow_ids, rows_by_id, with_own_ids
from spr_cli.answers.sheets.spelling import key, whole_number
from spr_cli.answers.sheets.stamp import Entry, Pool, Stamp
from spr_cli.core.arrays import Answers, Ids
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten
from spr_cli.data import StoredLabels
from spr_cli.data.discovery.names import Match, as_ids
from spr_cli.data.id_index import NOT_FOUND
from spr_cli.data.labels.values import as_text
from spr_cli.data.sheets import SheetCells, read_table

ROW, LABEL, ID, ANSWER, STAMP = "row", "label", "id", "true_label", "stamp"
NAMED_ROWS = 5

Records = list[tuple[int, list[str]]]  # the number of each line, and its cells


@dataclass(frozen=True)
class Line:
    row: int
    label: str  # empty where the sheet gives none
    answer: str
    stamp: Stamp | None
    number: int = 0  # of the line in its file, from 1
    sheet: str = ""  # that file, where several are merged
    entry: Entry | None = None  # in a log, in the place of the stamp


@dataclass(frozen=True)
class Sheet:
    name: str
    lines: list[Line]
    columns: tuple[str, ...] = ()
    ids: Ids | None = None  # the data's, if the lines followed them to their rows
    gone: Sequence[Line] = ()  # lines whose identifier no row has now
    is_log: bool = False
    guesses: Sequence[Message] = ()  # about its encoding. A wrong one shows in names that match no class
    # Of the parts of a log:
    outside: tuple[int, ...] | None = None  # for its sample, the rows that it was not drawn from
    risk: float = 1.0  # the share of 1 − confidence that this sample may spend
    late: bool = False  # answers that came after the sample, and so may not teach what it tests

    @classmethod
    def merged(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        """A line that an earlier sheet has too is no repeat."""
        lines = [replace(line, sheet=line.sheet or sheet.name) for sheet in sheets for line in sheet.lines]
        name, gone = (
            " and ".join(dict.fromkeys(each.name for each in sheets)),
            [x for each in sheets for x in each.gone],
        )
        ids = None if any(sheet.ids is None for sheet in sheets) else sheets[0].ids
        return cls(name, lines, sheets[0].columns, ids, gone, guesses=[g for each in sheets for g in each.guesses])

    def refusal(self, kind: str, text: str, **fields: object) -> InputError:
        """For a name that matches no class, which a wrong guess at the encoding would explain."""
        guess = self.guesses[0] if self.guesses else ""
        return InputError.of(kind, text + " {guess}" * bool(guess), guess=guess, **fields)

    def keyed(self, given: StoredLabels) -> StoredLabels:
        return given if self.ids is None else replace(given, ids=self.ids, ids_name=given.ids_name)

    @property
    def anchored(self) -> bool:
        """Whether its lines say more of their rows than a number, which can then be checked."""
        return any(line.label for line in self.lines) or (bool(self.columns) and ROW not in self.columns)

    @property
    def pool(self) -> Pool | None:
        """What `spr audit draw` sampled from. None for a CSV made in another way."""
        return next((line.stamp.pool for line in self.lines if line.stamp), None)

    @property
    def per_class(self) -> bool:
        """Whether any of it was drawn class by class. The whole is then uniform only within each."""
        return any(line.stamp and line.stamp.per_class for line in self.lines)


def read_sheet(source: Answers | Sheet, name: str = "", given: StoredLabels | None = None) -> Sheet:
    """`name` is what messages call answers that come from no file. With `given`, its identifiers may name the rows."""
    if isinstance(source, Sheet):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_file(os.fspath(source), given)
    pairs = [(whole_number(as_text(row)), answer) for row, answer in source.items()] if hasattr(source, "items") else []
    lines = [Line(row, "", as_text(answer).strip(), None) for row, answer in pairs if row is not None]
    if not lines or len(lines) < len(pairs):
        raise InputError(f"{name} must map row numbers, counted from 0, to their true labels, or be a sheet's path.")
    return Sheet(name, lines)


def count_answers(source: str) -> int:
    """However the sheet names its rows."""
    return sum(bool(cells.get(ANSWER)) for _, cells in _read_cells(source)[2])


def _read_cells(source: str, ids_name: str = "") -> tuple[SheetCells, list[str], list[tuple[int, dict[str, str]]]]:
    """The sheet, its header, and the number and the cells of each line that says anything."""
    table = read_table(source, (ROW, ID, ANSWER))
    header, records = _header_and_records(table.name, table.header, table.rows, _heading(ids_name))
    lines = [(place, dict(zip(header, record, strict=False))) for place, record in records]
    telling = (ROW if ROW in header else ID, LABEL, ANSWER, STAMP)
    return table, header, [(place, cells) for place, cells in lines if any(map(cells.get, telling))]


def _read_file(source: str, given: StoredLabels | None) -> Sheet:
    table, header, records = _read_cells(source, given.ids_name if given else "")
    name = table.name
    if not records:
        raise InputError(f"{name} lists no rows; draw a sheet with spr audit draw.")
    ids, keyed = [cells.get(ID, "") for _, cells in records], given
    # A line that gives its label can be checked wherever its row has moved to.
    if given and all(cells.get(LABEL) or cells.get(STAMP) for _, cells in records) and all(ids):
        keyed = with_own_ids(given)
        written = [-1 if (row := whole_number(cells.get(ROW, ""))) is None else row for _, cells in records]
        rows = follow_ids(written, ids, keyed)
    else:
        rows = None
    followed = keyed.ids if keyed and rows else None
    if rows is None and ROW not in header:
        rows = rows_by_id(name, ids, given)
    elif rows is None:
        rows = [_row(name, cells, given) for _, cells in records]
        check_agree(name, [place for place, _ in records], rows, ids, given)
    lines = [
        Line(row, cells.get(LABEL, ""), cells.get(ANSWER, ""), Stamp.parse(stamp), place, entry=Entry.parse(stamp))
        for row, (place, cells) in zip(rows, records, strict=True)
        for stamp in [cells.get(STAMP, "")]
    ]
    here, gone = ([line for line in lines if (line.row == NOT_FOUND) == lost] for lost in (False, True))
    return Sheet(name, here, tuple(header), followed, gone, any(line.entry for line in lines), table.warnings)


def _row(name: str, cells: dict[str, str], given: StoredLabels | None) -> int:
    row = cells.get(ROW, "")
    if not row and cells.get(ID) and given and given.ids is not None:
        return rows_by_id(name, [cells[ID]], given)[0]
    if (number := whole_number(row)) is None:
        raise InputError(
            f"{name} has {shorten(row)!r} in its row column, on a line with the answer "
            f"{shorten(cells.get(ANSWER, ''))!r}; each line needs a row number, counted from 0. "
            f"Identifiers go in a column named {ID}."
        )
    return number


def _heading(cell: str) -> str:
    return key(cell).replace(" ", "_")


def _header_and_records(name: str, top: Sequence[str], records: Records, ids_name: str) -> tuple[list[str], Records]:
    """Sorting a whole sheet can leave its header anywhere. The column of identifiers is renamed `id`."""
    records = [(1, list(top)), *records] if top else records
    for _, record in records:
        header = list(map(_heading, record))
        usual = [column for column in header if as_ids(column) == Match.USUAL] if ROW not in header else []
        if ID not in header and (column := ids_name if ids_name and ids_name in header else "".join(usual)) in header:
            header = [ID if other == column not in ("", ROW) else other for other in header]
        if ANSWER in header and (ROW in header or ID in header):
            if twice := [column for column in (ROW, LABEL, ANSWER, STAMP) if header.count(column) > 1]:
                raise InputError(f"{name} has two columns named {twice[0]}; keep one.")
            return header, [other for other in records if other[1] != record]
    found = shorten(", ".join(records[0][1]), 60) if records else ""
    raise InputError(
        f"{name} needs columns named {ROW} and {ANSWER}, or {ID} and {ANSWER}, but it starts with {found!r}; "
        "rename them."
    )


def distinct_lines(sheet: Sheet) -> tuple[list[Line], list[Message]]:
    """One line for each row, and a warning of repeats: a row checked twice is still one piece of evidence."""
    lines: dict[int, Line] = {}
    repeated = []
    for line in sheet.lines:
        earlier = lines.setdefault(line.row, line)
        if earlier is line:
            continue
        repeated += [line.row] * (earlier.sheet == line.sheet)
        if not earlier.answer:
            lines[line.row] = line
        elif line.answer and key(line.answer) != key(earlier.answer):
            raise InputError(
                f"Row {line.row} has two answers in {sheet.name}, {shorten(earlier.answer)!r} and "
                f"{shorten(line.answer)!r}; settle on one."
            )
    text = "{sheet} repeats {rows}; each row counts once."
    warnings = [Message("repeated_rows", text, sheet=sheet.name, rows=mention_rows(repeated))] if repeated else []
    return list(lines.values()), warnings


def mention_rows(rows: Iterable[int]) -> str:
    numbers = list(dict.fromkeys(rows))
    more = f" and {len(numbers) - NAMED_ROWS:,} more" if len(numbers) > NAMED_ROWS else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:NAMED_ROWS]))}{more}"
