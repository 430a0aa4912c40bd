"""The columns of a CSV, TSV or plain text file."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.errors import InputError
from spr_cli.rows import Rows
from spr_cli.sources.checks import size_limits
from spr_cli.sources.formats.container import TEXT, Container, Entry, is_counter
from spr_cli.sources.formats.text.decoding import TextFile
from spr_cli.sources.formats.text.dialect import SPACES, Record
from spr_cli.sources.formats.text.layout import NARROW, find_table
from spr_cli.sources.formats.text.table import NUL, TextTable
from spr_cli.sources.labels.classes import MISSING_NUMBERS, number
from spr_cli.sources.storage.decoded import DecodedStream
from spr_cli.sources.storage.in_memory import ArrayStore
from spr_cli.sources.storage.layouts import FlatRows

FLOAT, INTEGER = np.dtype(np.float64), np.dtype(np.int64)
SAMPLE_CELLS = 1 << 15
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
class _ColumnStore:
    """Some columns of a table."""

    table: TextTable
    columns: tuple[int, ...]
    listed: int = 0  # the length of the list in each cell, if it holds one
    decimal_comma: bool = False

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        j, width = self.columns[0], self.table.width
        for batch in self.table.batches():
            if width <= NARROW:
                yield np.array(NUL.join(batch).split(NUL)[j::width], TEXT)
            elif 2 * j < width:  # cut from the nearer end, and no further than needed
                yield np.array([line.split(NUL, j + 1)[j] for line in batch], TEXT)
            else:
                yield np.array([line.rsplit(NUL, width - j)[1] for line in batch], TEXT)

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a column for each example; save it transposed, with a line for each.")
        source = DecodedStream(entry.where, entry.length * entry.width * FLOAT.itemsize, self)
        return FlatRows(source, 0, (entry.length, entry.width), FLOAT)

    def __call__(self) -> Iterator[NDArray[Any]]:
        row = 0
        for batch in self.table.batches():
            yield self._parse([line.replace(",", ".") for line in batch] if self.decimal_comma else batch, row)
            row += len(batch)

    def _parse(self, batch: list[str], first: int) -> NDArray[Any]:
        if self.listed:
            cells = [self._list(row, line.split(NUL)[self.columns[0]]) for row, line in enumerate(batch, first)]
        else:
            with suppress(ValueError):
                if all(batch):  # loadtxt would skip an empty line
                    return np.loadtxt(batch, FLOAT, comments=None, delimiter=NUL, usecols=self.columns, ndmin=2)
            cells = [[record[j] for j in self.columns] for record in (line.split(NUL) for line in batch)]
        with suppress(ValueError):
            return np.array(cells, FLOAT)
        return np.array([[self._number(row, cell) for cell in line] for row, line in enumerate(cells, first)])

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
    entry = partial(Entry, table.text.file.name, name, from_text=True, binary=binary, layout="column")
    if cells and (items := _items(cells[0])) and len(items) > 1 and NUMBER_LIKE.fullmatch(items[0]):
        return entry((table.rows, len(items)), FLOAT, _ColumnStore(table, (j,), len(items)))
    if not cells or 2 * sum(map(bool, map(NUMBER_LIKE.fullmatch, cells))) <= len(cells) or _is_date(cells[0]):
        return entry((table.rows,), TEXT, _ColumnStore(table, (j,)), distinct=len(set(cells)) == len(cells))
    whole = all(isinstance(number(cell), int) for cell in cells)
    counter = whole and is_counter([number(cell) for cell in cells])
    return entry((table.rows,), INTEGER if whole else FLOAT, _ColumnStore(table, (j,)), distinct=counter)


def _is_date(cell: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2,4}", cell))


def _gather(table: TextTable, sample: list[Record], columns: list[Entry]) -> Entry:
    places = tuple(entry.store.columns[0] for entry in columns if isinstance(entry.store, _ColumnStore))
    commas = [record[j].strip() for record in sample for j in places if "," in record[j]]
    decimal_comma = not all(map(THOUSANDS.fullmatch, commas)) and not any("." in cell for cell in commas)
    store = _ColumnStore(table, places, decimal_comma=decimal_comma)
    gathered = tuple(entry.name for entry in columns)
    return Entry(table.text.file.name, "", (table.rows, len(places)), FLOAT, store, columns=gathered, layout="columns")


def _first_rows(table: TextTable) -> list[Record]:
    """The rows that decide the type of each column."""
    lines = itertools.chain.from_iterable(table.batches())
    wanted, step = min(max(SAMPLE_CELLS // table.width, 64), 2000), table.batch_rows
    return [line.split(NUL) for line in itertools.islice(lines, math.ceil(wanted / step) * step)]


def open_text(text: TextFile, name: str | None, lengths: Sequence[int]) -> Container:
    file = text.file
    table, warnings = find_table(text, [name or "", *(name or "").split(",")] if name else [], lengths)
    if not table.rows and not table.header.names:
        blank = "{where} is empty but for blank lines; check the job that wrote it."
        raise size_limits.NoRows.of("no_rows", blank, where=file.name)
    sample = _first_rows(table)
    kind = FORMATS.get(table.dialect.delimiter, "text")
    if table.rows == 1 and table.width > 1 and table.width in lengths and not table.header.names:
        line = Entry(file.name, "", (table.width,), TEXT, ArrayStore(np.array(sample[0], TEXT)), from_text=True)
        return Container(file, kind, [line])
    size_limits.check_shape(file.name, 1, max(table.width - 64, 1))  # with room for labels and notes
    header = table.header.names or ([""] if table.width == 1 else [str(j + 1) for j in range(table.width)])
    entries = [_column(table, j, title, [record[j].strip() for record in sample]) for j, title in enumerate(header)]
    return Container(file, kind, entries, partial(_gather, table, sample), warnings=warnings)
