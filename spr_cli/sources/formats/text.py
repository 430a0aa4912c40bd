"""The columns of a CSV, TSV or plain text file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.errors import InputError
from spr_cli.rows import Rows
from spr_cli.sources.checks import size_limits
from spr_cli.sources.formats.contents import TEXT, Contents, Entry, is_counter
from spr_cli.sources.formats.text_lines import SPACES, Record, Text, is_empty
from spr_cli.sources.formats.text_table import TextTable, lay_out
from spr_cli.sources.labels.classes import MISSING_NUMBERS, number
from spr_cli.sources.storage.decoded import Unpacked
from spr_cli.sources.storage.in_memory import ArrayStore
from spr_cli.sources.storage.layouts import FlatRows

FLOAT, INTEGER = np.dtype(np.float64), np.dtype(np.int64)
SAMPLE_CELLS = 1 << 15
BLOCK_CELLS = 1 << 16
SHORTEST_BARE_LIST = 8  # fewer numbers in a cell with no brackets may be a box, a date or an amount
# Amounts such as $1,234.50 make a column of numbers too: better refused than dropped unnoticed.
NUMBER_LIKE = re.compile(
    r"[-+−(]?[$€£]?[-+]?[0-9.,][0-9.,'\s]*([eE][-+]?[0-9]+)?\s?[-%€)]?|[-+]?inf(inity)?", re.IGNORECASE
)
THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
LIST = re.compile(r"(?:tensor\(|array\()?[\[({]+(.*?)[\])}].*", re.DOTALL)
TRUTH_VALUES = {"false": 0, "true": 1}
FORMATS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "text with bars", SPACES: "text with spaces"}


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_NUMBERS


def _items(cell: str) -> list[str] | None:
    """The items of a list in one cell, as Python, NumPy and PostgreSQL print it, or as join() does."""
    match = LIST.fullmatch(cell.strip())
    items = (match[1] if match else cell).replace(",", " ").split()
    return (
        items if match or (len(items) >= SHORTEST_BARE_LIST and all(map(NUMBER_LIKE.fullmatch, items[:32]))) else None
    )


@dataclass(frozen=True)
class _Cells:
    """Some columns of a table."""

    table: TextTable
    columns: tuple[int, ...]
    listed: int = 0  # the length of the list in each cell, if it holds one
    decimal_comma: bool = False

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        cells: list[str] = []
        for batch in self.table.column(self.columns[0]):
            cells += batch
            if len(cells) >= BLOCK_CELLS:
                yield np.array(cells, TEXT)
                cells = []
        yield np.array(cells, TEXT)

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a column for each example; save it transposed, with a line for each.")
        source = Unpacked(entry.where, entry.length * entry.width * FLOAT.itemsize, self)
        return FlatRows(source, 0, (entry.length, entry.width), FLOAT)

    def __call__(self) -> Iterator[NDArray[Any]]:
        row, table = 0, self.table
        if table.plain and not self.listed:
            blocks = (partial(self._from_lines, lines) for lines in table.plain_lines())
        else:
            blocks = (partial(self._from_records, batch) for batch in table.batches())
        for parse in blocks:
            yield (block := parse(row))
            row += len(block)

    def _from_lines(self, lines: list[str], row: int) -> NDArray[Any]:
        separator = self.table.dialect.separator
        pointed = [line.replace(",", ".") for line in lines] if self.decimal_comma else lines
        try:
            return np.loadtxt(pointed, FLOAT, comments=None, delimiter=separator, usecols=self.columns, ndmin=2)
        except ValueError:
            return self._from_records([line.split(separator) for line in lines], row)

    def _from_records(self, records: list[Record], row: int) -> NDArray[Any]:
        if self.listed:
            cells = [self._list(row + k, record[self.columns[0]]) for k, record in enumerate(records)]
        else:
            pick = itemgetter(*self.columns, self.columns[0])  # one more, so that it always gives a tuple
            cells = [pick(record)[:-1] for record in records]
        if self.decimal_comma:
            cells = [[cell.replace(",", ".") for cell in line] for line in cells]
        try:
            return np.array(cells, FLOAT)
        except ValueError:
            return np.array([[self._number(row + k, cell) for cell in line] for k, line in enumerate(cells)])

    def _list(self, row: int, cell: str) -> Sequence[str]:
        items = ["nan"] * self.listed if _is_missing(cell.strip()) else _items(cell) or []
        if "..." in items:
            raise self._fault(row, "a list that was cut short with '...' when it was printed; write it with .tolist()")
        if len(items) != self.listed:
            raise self._fault(row, f"a list of {len(items):,} values, and the first has {self.listed:,}; mend it")
        return items

    def _number(self, row: int, cell: str) -> float:
        cell = cell.strip()
        try:
            return np.nan if _is_missing(cell) else float(TRUTH_VALUES.get(cell.lower(), cell.replace("−", "-")))
        except ValueError:
            raise self._fault(
                row, f"{cell[:40]!r} among the features; write plain numbers, with no unit or thousands separator"
            ) from None

    def _fault(self, row: int, what: str) -> InputError:
        return InputError(f"Line {self.table.line_of(row):,} of {self.table.text.file.name} has {what}.")


def _column(table: TextTable, j: int, name: str, sample: list[str]) -> Entry:
    cells = [cell for cell in sample if not _is_missing(cell)]
    binary = bool(cells) and all(cell.lower() in TRUTH_VALUES or number(cell) in (0, 1) for cell in set(cells))
    entry = partial(Entry, table.text.file.name, name, spelled=True, binary=binary, layout="column")
    if cells and (items := _items(cells[0])) and len(items) > 1 and NUMBER_LIKE.fullmatch(items[0]):
        return entry((table.rows, len(items)), FLOAT, _Cells(table, (j,), len(items)))
    if not cells or 2 * sum(map(bool, map(NUMBER_LIKE.fullmatch, cells))) <= len(cells) or _is_date(cells[0]):
        return entry((table.rows,), TEXT, _Cells(table, (j,)), distinct=len(set(cells)) == len(cells))
    whole = all(isinstance(number(cell), int) for cell in cells)
    counter = whole and is_counter([number(cell) for cell in cells])
    return entry((table.rows,), INTEGER if whole else FLOAT, _Cells(table, (j,)), distinct=counter)


def _is_date(cell: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2,4}", cell))


def _gather(table: TextTable, sample: list[Record], columns: list[Entry]) -> Entry:
    places = tuple(entry.store.columns[0] for entry in columns if isinstance(entry.store, _Cells))
    commas = [record[j].strip() for record in sample for j in places if "," in record[j]]
    decimal_comma = not all(map(THOUSANDS.fullmatch, commas)) and not any("." in cell for cell in commas)
    store = _Cells(table, places, decimal_comma=decimal_comma)
    gathered = tuple(entry.name for entry in columns)
    return Entry(table.text.file.name, "", (table.rows, len(places)), FLOAT, store, columns=gathered, layout="columns")


def _first_rows(table: TextTable) -> list[Record]:
    sample: list[Record] = []
    for batch in table.batches():
        sample += batch
        if len(sample) >= min(max(SAMPLE_CELLS // table.width, 64), 2000):
            break
    return sample


def open_text(text: Text, name: str | None, lengths: Sequence[int]) -> Contents:
    file = text.file
    table, warnings = lay_out(text, [name or "", *(name or "").split(",")] if name else [], lengths)
    if not table.rows and not table.start.header:
        blank = "{where} is empty but for blank lines; check the job that wrote it."
        raise size_limits.NoRows.of("no_rows", blank, where=file.name)
    sample = _first_rows(table)
    kind = FORMATS.get(table.dialect.separator, "text")
    if table.rows == 1 and table.width > 1 and table.width in lengths and not table.start.header:
        line = Entry(file.name, "", (table.width,), TEXT, ArrayStore(np.array(sample[0], TEXT)), spelled=True)
        return Contents(file, kind, [line])
    size_limits.check_shape(file.name, 1, max(table.width - 64, 1))  # with room for labels and notes
    header = table.start.header or ([""] if table.width == 1 else [str(j + 1) for j in range(table.width)])
    entries = [_column(table, j, title, [record[j].strip() for record in sample]) for j, title in enumerate(header)]
    return Contents(file, kind, entries, partial(_gather, table, sample), warnings=warnings)


@dataclass(frozen=True)
class Table:
    """A sheet as a spreadsheet saved it, without its titles and empty lines. Cells have no spaces around them."""

    name: str
    header: tuple[str, ...]  # empty if there is none
    rows: list[tuple[int, Record]]  # the line number, from 1, and a cell for each column


def read_sheet(text: Text, wanted: Sequence[str]) -> Table:
    table, _ = lay_out(text, wanted, ())
    rows = [
        (line, [cell.strip() for cell in (record + [""] * table.width)[: table.width]])
        for line, record in table.numbered()
        if table.is_row(record) and not is_empty(record)
    ]
    return Table(text.file.name, table.start.header or (), rows)
