"""Which of a text table's first records are titles, which is the header, and where the rows start."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from spr_cli.data.discovery import names
from spr_cli.data.tables.dialect import (
    LONGEST_TITLE,
    STATED_DELIMITER,
    Record,
    is_empty,
    is_named,
    is_number,
    is_word,
    usual_width,
)

COMMENT = re.compile(r"#(\s|#|$)")
COLUMN_NAME = re.compile(r"[^\W\d]\w*([ .-]\w+){0,2}")
DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Header:
    records: int  # that come before the first row, with titles and empty lines
    names: tuple[str, ...] = ()  # empty if the columns have none
    sure: bool = True  # otherwise the header may be the first row


def _is_comment(record: Record, width: int) -> bool:
    """A lone # may also be the header of a column of row numbers."""
    return bool(COMMENT.match(record[0])) and not (record[0] == "#" and len(record) == width > 1)


def _is_numbered(record: Record) -> bool:
    """pandas heads columns that have no names with 0, 1, 2 and so on, and its index with nothing."""
    cells = [cell.strip() for cell in record]
    digits = [cell for cell in cells if is_number(cell)]
    return digits == [str(k) for k in range(len(digits))] and (len(digits) > 2 or (bool(digits) and not cells[0]))


def _names(record: Record, width: int) -> tuple[str, ...]:
    cells = [cell.strip() for cell in record]
    if _is_comment(record, width):  # as numpy.savetxt writes it
        cells = cells[1:] if cells[0] == "#" else [cells[0].lstrip("# "), *cells[1:]]
    return tuple(cells)


class _FirstRecords:
    """The first records that hold something, judged by what their columns hold further down."""

    def __init__(self, records: list[Record], wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self.places = [k for k, record in enumerate(records) if not is_empty(record)]
        self.records = [records[k] for k in self.places]
        self.width = usual_width(records)[0]
        self._padded = sum(is_empty(record[1:]) for record in self.records) < len(self.records) // 2

    def _below(self, k: int, j: int) -> list[str]:
        """Column j under record k, without whole copies of that record, which a header has in joined files."""
        later = (record for record in self.records[k + 1 :] if self.width == 1 or record != self.records[k])
        return [record[j].strip() for record in later if j < len(record)]

    def is_unique(self, k: int, j: int) -> bool:
        return self.records[k][j].strip() not in self._below(k, j)

    def _over_numbers(self, k: int, j: int) -> bool:
        below = [cell for cell in self._below(k, j)[:50] if cell]
        return bool(below) and not is_word(below[0]) and 2 * sum(map(is_number, below)) > len(below)

    def evidence(self, k: int) -> int:
        """How much speaks for a header: each usual name, numbered columns, and words above numbers."""
        record = self.records[k]
        if len(record) < self.width - 1:
            return 0
        if self.width > 1 and self._padded and is_empty(record[1:]):  # a title, or R's header for one column
            return len(record) == 1 and is_named(record[0], self._wanted)
        if _is_comment(record, self.width) and len(_names(record, self.width)) != self.width:
            return 0
        numbered = _is_numbered(record)
        if not numbered and 2 * sum(map(is_number, record)) >= len(record):
            return 0
        ends = {*range(len(record))[:8], *range(len(record))[-8:]}
        words = [j for j in ends if is_word(record[j]) and self.is_unique(k, j)]
        named = sum(is_named(record[j], self._wanted) for j in words)
        over_numbers = not any(map(is_number, record)) and any(self._over_numbers(k, j) for j in words)
        over_index = len(words) == len(ends) - 1 > 0 and not record[0].strip() and self._over_numbers(k, 0)
        return named + numbered + (over_numbers or over_index)

    def is_obvious(self, k: int) -> bool:
        """Whether several short names, none of which recurs below, hold a usual word or stand above dates or codes."""
        cells = [cell.strip() for cell in self.records[k]]
        if len(cells) < 2 or not all(COLUMN_NAME.fullmatch(cell) for cell in cells[:16]):
            return False
        usual = any(max(names.as_labels(cell), names.as_ids(cell)) >= names.Match.MAYBE for cell in cells)
        coded = (self._below(k, j)[:50] for j, cell in enumerate(cells[:16]) if not DIGIT.search(cell))
        return usual or any(len(below) > 8 and all(map(DIGIT.search, below)) for below in coded)

    def is_units(self, k: int) -> bool:
        """Whether a record is a second line of header: no number, and words above several columns of numbers."""
        if k >= len(self.records) or any(map(is_number, self.records[k])):
            return False
        return sum(is_word(cell) and self._over_numbers(k, j) for j, cell in enumerate(self.records[k][:8])) > 1

    def after_gap(self, k: int) -> bool:
        return 0 < k < len(self.places) and self.places[k] > self.places[k - 1] + 1

    def is_title(self, k: int) -> bool:
        record = self.records[k]
        first = record[0].strip()
        if _is_comment(record, self.width) or STATED_DELIMITER.match(first):
            return True
        if not is_word(first) or not self.is_unique(k, 0):
            return False
        if self.width > 1:
            alone = len(record) < self.width or (self._padded and is_empty(record[1:]))
            return first.endswith(":") or (alone and (" " in first or self.after_gap(k + 1)))
        return " " in first and any(self.after_gap(k + step) for step in (1, 2, 3))


def _likeliest(top: _FirstRecords) -> int | None:
    """The record with the most evidence. The more that stands above it, the more it needs."""
    best, most = None, 1
    for k in range(min(len(top.records), LONGEST_TITLE)):
        evidence = top.evidence(k)
        if evidence < most or (best is not None and top.records[k] == top.records[best]):
            continue
        above = top.records[:k]
        if top.width == 1:
            fits = all(is_word(above[j][0]) and top.is_unique(j, 0) for j in range(k)) and k <= 5
        else:
            narrow = all(len(record) < top.width or is_empty(record[1:]) for record in above)
            fits = evidence > 1 or narrow or top.after_gap(k)
        if fits or all(map(top.is_title, range(k))):
            best, most = k, evidence
    return best


def _is_like(cell: str, below: str) -> bool:
    """Whether two cells are of one series, as paths and numbered names are, so that the first is no header."""
    paths = any(mark in cell and mark in below for mark in "/\\.")
    return paths or re.sub(r"\d+", "0", cell) == re.sub(r"\d+", "0", below.strip())


def find_header(records: list[Record], wanted: Sequence[str]) -> tuple[Header, int]:
    """The header and the number of columns. `wanted` are column names that the user gave, in lower case."""
    header = _locate(records, wanted)
    rows = [record for record in records[header.records :] if record]
    widths = sorted(len(record) for record in rows if not is_empty(record))
    width = widths[len(widths) // 2] if widths else 1
    one_short = header.names and len(header.names) == width - 1 and widths[0] == width
    if one_short and any(row[-1].strip() for row in rows) and len({row[0] for row in rows}) == len(rows):
        header = replace(header, names=("", *header.names))  # R gives the column of row names no header
    return header, len(header.names) or width


def _locate(records: list[Record], wanted: Sequence[str]) -> Header:
    top = _FirstRecords(records, wanted)
    if (k := _likeliest(top)) is not None:
        # In a file that is laid out with space, an empty line under the header is more of it.
        spaced = top.after_gap(k + 1) and (top.places[k] > 0 or top.is_title(k))
        start = top.places[k + 1] if spaced else top.places[k + top.is_units(k + 1)] + 1
        return Header(start, _names(top.records[k], top.width))
    k = next((k for k in range(min(len(top.records), LONGEST_TITLE)) if not top.is_title(k)), None)
    if k is None:
        return Header(0)
    # Only the number of rows can tell a header of unusual names from a first row.
    cells = [cell.strip() for cell in top.records[k]]
    words = all(is_word(cell) and top.is_unique(k, j) for j, cell in enumerate(cells[:16]) if cell or j)
    unnamed = cells == ["0"] or (cells == ["0", "1"] and any(is_word(record[0]) for record in top.records[k + 1 :]))
    alike = any(_is_like(cells[0], record[0]) for record in top.records[k + 1 : k + 2])
    if (words and not alike) or unnamed:
        return Header(top.places[k] + 1, tuple(cells), sure=words and top.is_obvious(k))
    return Header(top.places[k] if k else 0)
