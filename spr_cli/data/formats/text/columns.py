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

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container, Entry, is_counter
from spr_cli.data.formats.text.decoding import TextFile
from spr_cli.data.formats.text.dialect import SPACES, Record
from spr_cli.data.formats.text.layout import NARROW, find_table
from spr_cli.data.formats.text.numbers import EITHER, NUMBER_LIKE, decimal_mark, list_items, parse
from spr_cli.data.formats.text.table import NUL, TextTable
from spr_cli.data.labels.classes import MISSING_NUMBERS, number
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.in_memory import ArrayStore
from spr_cli.data.storage.layouts import FlatRows

FLOAT, INTEGER = np.dtype(np.float64), np.dtype(np.int64)
SAMPLE_CELLS = 1 << 15
FOR_NUMPY = {",": str.maketrans(".,", ",."), None: str.maketrans(".", ",")}  # by decimal mark
TRUTH_VALUES = {"false": 0, "true": 1}
FORMATS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "text with bars", SPACES: "text with spaces"}


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_NUMBERS


@dataclass(frozen=True)
class _ColumnStore:
    """Some columns of a table."""

    table: TextTable
    columns: tuple[int, ...]
    listed: int = 0  # the length of the list in each cell, if it holds one
    decimal: str | None = "."  # None if nothing tells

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
            yield self._parse(batch, row)
            row += len(batch)

    def _parse(self, batch: list[str], first: int) -> NDArray[Any]:
        if self.listed:
            cells = [self._list(row, line.split(NUL)[self.columns[0]]) for row, line in enumerate(batch, first)]
            with suppress(ValueError):
                return np.array(cells, FLOAT)
        else:
            # The other mark becomes a comma, so that NumPy fails on it and each cell is looked at.
            lines = batch if self.decimal == "." else [line.translate(FOR_NUMPY[self.decimal]) for line in batch]
            with suppress(ValueError):
                if all(batch):  # loadtxt would skip an empty line
                    return np.loadtxt(lines, FLOAT, comments=None, delimiter=NUL, usecols=self.columns, ndmin=2)
            cells = [[record[j] for j in self.columns] for record in (line.split(NUL) for line in batch)]
        return np.array([[self._number(row, cell) for cell in line] for row, line in enumerate(cells, first)], FLOAT)

    def _list(self, row: int, cell: str) -> Sequence[str]:
        items = ["nan"] * self.listed if _is_missing(cell.strip()) else list_items(cell) or []
        if "..." in items:
            raise self._fault(row, "a list that was cut short with '...' when it was printed; write it with .tolist()")
        if len(items) != self.listed:
            raise self._fault(row, f"a list of {len(items):,} values, and the first has {self.listed:,}; mend it")
        return items

    def _number(self, row: int, cell: str) -> float:
        cell, stated = cell.strip(), bool(self.decimal) and self.decimal == self.table.text.stated.decimal
        if self.decimal == "." and "_" not in cell:
            with suppress(ValueError):
                return float(cell)
        if _is_missing(cell) or cell.lower() in TRUTH_VALUES:
            return TRUTH_VALUES.get(cell.lower(), np.nan)
        decimal = self.decimal or decimal_mark([cell]) or (None if EITHER.fullmatch(cell) else ".")
        with suppress(ValueError):
            if decimal:
                return parse(cell, decimal, grouped=stated or decimal in (",", decimal_mark([cell])))
        if not stated and re.fullmatch(r"[-+−]?[0-9.,]*[0-9]", cell):
            text = (
                "Line {line:,} of {file} has {cell!r}, whose marks may set apart thousands or decimals; "
                "give the decimal mark, as in {option.decimal:,} or {option.decimal:.}."
            )
            place = {"line": self.table.line_of(row), "file": self.table.text.file.name}
            raise InputError.of("decimal_mark_in_doubt", text, cell=cell[:40], **place)
        raise self._fault(
            row, f"{cell[:40]!r} among the features; write plain numbers, with no unit and one decimal mark"
        )

    def _fault(self, row: int, what: str) -> InputError:
        return InputError(f"Line {self.table.line_of(row):,} of {self.table.text.file.name} has {what}.")


def _column(table: TextTable, j: int, name: str, sample: list[str]) -> Entry:
    cells = [cell for cell in sample if not _is_missing(cell)]
    binary = bool(cells) and all(cell.lower() in TRUTH_VALUES or number(cell) in (0, 1) for cell in set(cells))
    entry = partial(Entry, table.text.file.name, name, from_text=True, binary=binary, layout="column")
    if cells and (items := list_items(cells[0])) and len(items) > 1 and _starts_numbers(items):
        return entry((table.rows, len(items)), FLOAT, _ColumnStore(table, (j,), len(items)))
    if not cells or 2 * sum(map(bool, map(NUMBER_LIKE.fullmatch, cells))) <= len(cells) or _is_date(cells[0]):
        return entry((table.rows,), TEXT, _ColumnStore(table, (j,)), distinct=len(set(cells)) == len(cells))
    whole = all(isinstance(number(cell), int) for cell in cells)
    numbers = [number(cell) for cell in cells] if whole else []
    counter = is_counter(numbers) or (not j and table.width > 1 and _is_index(numbers))
    return entry((table.rows,), INTEGER if whole else FLOAT, _ColumnStore(table, (j,)), distinct=counter)


def _starts_numbers(items: list[str]) -> bool:
    return bool(NUMBER_LIKE.fullmatch(next(itertools.filterfalse(_is_missing, items), "0")))


def _is_index(numbers: list[Any]) -> bool:
    """Whether whole numbers all differ though they lie too close for that to be chance, as shuffled row numbers do."""
    return len(set(numbers)) == len(numbers) >= 64 and max(numbers) - min(numbers) < len(numbers) ** 2 // 20


def _is_date(cell: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2,4}", cell))


def _decimal(table: TextTable, sample: list[Record], places: Sequence[int]) -> str | None:
    """The mark that these columns show. If they show none, a comma elsewhere or a semicolon leaves it in doubt."""
    if mark := decimal_mark(record[j].strip() for record in sample for j in places):
        return mark
    others = decimal_mark(cell.strip() for record in sample for cell in record)
    return None if others == "," or (table.dialect.delimiter == ";" and not others) else "."


def _gather(table: TextTable, sample: list[Record], columns: list[Entry]) -> Entry:
    places = tuple(entry.store.columns[0] for entry in columns if isinstance(entry.store, _ColumnStore))
    stated = table.text.stated.decimal
    # Among commas, 0.5 shows that a stated comma is meant for another file.
    if table.dialect.delimiter == "," and decimal_mark(record[j].strip() for record in sample for j in places) == ".":
        stated = "."
    store = _ColumnStore(table, places, decimal=stated or _decimal(table, sample, places))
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
