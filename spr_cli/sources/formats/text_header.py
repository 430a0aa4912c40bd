"""From the first lines of a text file: what separates its cells, and where its header and its data start."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from spr_cli.sources.discovery import names
from spr_cli.sources.formats.text_lines import SPACES, WHOLE_LINE, Dialect, Record, is_empty
from spr_cli.sources.labels.classes import MISSING_NUMBERS, number

SEPARATORS = "\t;,|"
LONGEST_TITLE = 30  # lines
STATED_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's own first line
COMMENT = re.compile(r"#(\s|#|$)")


@dataclass(frozen=True)
class Start:
    """Where the data starts."""

    records: int  # that come before it
    header: tuple[str, ...] | None
    sure: bool = True  # otherwise the header may be the first row


def parse(lines: Sequence[str], dialect: Dialect) -> list[Record]:
    records: list[Record] = []
    with suppress(csv.Error):  # reading the whole file will name the fault
        records.extend(dialect.reader(iter(lines)))
    return records


def _is_number(cell: str) -> bool:
    return number(cell.strip()) is not None


def is_word(cell: str) -> bool:
    cell = cell.strip()
    return bool(cell) and not _is_number(cell) and cell.lower().lstrip("+-") not in MISSING_NUMBERS | {"inf"}


def _is_comment(record: Record, width: int) -> bool:
    """A lone # may also be the header of a column of row numbers."""
    return bool(COMMENT.match(record[0])) and not (record[0] == "#" and len(record) == width > 1)


def _is_named(cell: str, wanted: Sequence[str]) -> bool:
    cell = cell.strip()
    return names.is_known(cell) or (cell.casefold() in wanted and not _is_number(cell))


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    widths = Counter(len(record) for record in records if not is_empty(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _is_keyed(records: list[Record]) -> bool:
    """Whether the first cells all differ, as identifiers do, and the last cells repeat, as labels do."""
    return len({record[-1] for record in records}) < len({record[0] for record in records}) == len(records)


def _agreement(records: list[Record], wanted: Sequence[str]) -> int:
    """How many lines speak for a separator. None do unless it cuts nearly all alike, or cuts out a header."""
    filled = [record for record in records if not is_empty(record)]
    width, agreeing = _usual_width(filled)
    top = [record for record in filled[:LONGEST_TITLE] if len(record) > 1]
    named = [sum(_is_named(cell, wanted) for cell in record) for record in top]
    if width == 1:  # rows may have lost their last, empty cell
        return sum(len(record) == len(top[0]) for record in filled) if named and named[0] > 1 and len(top) > 1 else 0
    first = next(k for k, record in enumerate(filled) if len(record) == width)
    lone_header = first == 1 and len(filled[0]) == 1 and _is_named(filled[0][0], wanted) and not any(named[:1])
    if lone_header and not _is_keyed(filled[1:]):
        return 0  # one column, whose every label holds the separator
    regular = first <= LONGEST_TITLE and agreeing >= 0.9 * (len(filled) - first)
    return agreeing + sum(named[:2]) if regular or any(named[:2]) else 0


def _splits_at_spaces(records: list[Record], wanted: Sequence[str]) -> bool:
    """Names hold spaces too, so only numbers, a header, or an identifier before a label count."""
    filled = [record for record in records if record and not record[0].startswith("#")]
    width, agreeing = _usual_width(filled)
    if width < 2 or agreeing < len(filled) - 1:
        return False
    rows = [record for record in filled if len(record) == width]
    if all(_is_named(cell, wanted) for cell in rows[0]) and len(filled[0]) == width and len(rows) > 1:
        return len({record[0] for record in rows}) == len(rows) or len({record[-1] for record in rows}) == len(rows)
    body = rows[1:] or rows
    if all(sum(map(is_word, record)) <= (width > 2) for record in body[:20]):
        return True
    if width > 2 or not _is_keyed(body):
        return False
    numbered = all(_is_number(first) or "." in first or "/" in first for first, _ in body)
    return all(_is_number(last) or (numbered and "." not in last) for _, last in body)


def separator_of(lines: Sequence[str], wanted: Sequence[str]) -> str:
    if lines and (stated := STATED_SEPARATOR.fullmatch(lines[0])) and stated[1] in SEPARATORS:
        return stated[1]
    scores = {
        separator: _agreement(parse(lines, Dialect(separator)), wanted)
        for separator in SEPARATORS
        if any(separator in line for line in lines)
    }
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return SPACES if _splits_at_spaces(parse(lines, Dialect(SPACES)), wanted) else WHOLE_LINE


def _is_numbered(record: Record) -> bool:
    """pandas heads columns that have no names with 0, 1, 2 and so on, and its index with nothing."""
    cells = [cell.strip() for cell in record]
    digits = [cell for cell in cells if _is_number(cell)]
    return digits == [str(k) for k in range(len(digits))] and (len(digits) > 2 or (bool(digits) and not cells[0]))


def _header(record: Record, width: int) -> tuple[str, ...]:
    cells = [cell.strip() for cell in record]
    if _is_comment(record, width):  # as numpy.savetxt writes it
        cells = cells[1:] if cells[0] == "#" else [cells[0].lstrip("# "), *cells[1:]]
    return tuple(cells)


class _Top:
    """The first records that hold something, judged by what their columns hold further down."""

    def __init__(self, records: list[Record], wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self.places = [k for k, record in enumerate(records) if not is_empty(record)]
        self.records = [records[k] for k in self.places]
        self.width = _usual_width(records)[0]
        self._padded = sum(is_empty(record[1:]) for record in self.records) < len(self.records) // 2

    def _below(self, k: int, j: int) -> list[str]:
        """Column j under record k, without whole copies of that record, which a header has in joined files."""
        later = (record for record in self.records[k + 1 :] if self.width == 1 or record != self.records[k])
        return [record[j].strip() for record in later if j < len(record)]

    def is_single(self, k: int, j: int) -> bool:
        return self.records[k][j].strip() not in self._below(k, j)

    def _over_numbers(self, k: int, j: int) -> bool:
        below = [cell for cell in self._below(k, j)[:50] if cell]
        return bool(below) and not is_word(below[0]) and 2 * sum(map(_is_number, below)) > len(below)

    def evidence(self, k: int) -> int:
        """How much speaks for a header: each usual name, numbered columns, and words above numbers."""
        record = self.records[k]
        if len(record) < self.width - 1:
            return 0
        if self.width > 1 and self._padded and is_empty(record[1:]):  # a title, or R's header for one column
            return len(record) == 1 and _is_named(record[0], self._wanted)
        if _is_comment(record, self.width) and len(_header(record, self.width)) != self.width:
            return 0
        numbered = _is_numbered(record)
        if not numbered and 2 * sum(map(_is_number, record)) >= len(record):
            return 0
        ends = {*range(len(record))[:8], *range(len(record))[-8:]}
        words = [j for j in ends if is_word(record[j]) and self.is_single(k, j)]
        named = sum(_is_named(record[j], self._wanted) for j in words)
        over_numbers = not any(map(_is_number, record)) and any(self._over_numbers(k, j) for j in words)
        over_index = len(words) == len(ends) - 1 > 0 and not record[0].strip() and self._over_numbers(k, 0)
        return named + numbered + (over_numbers or over_index)

    def is_units(self, k: int) -> bool:
        """Whether a record is a second line of header: no number, and words above several columns of numbers."""
        if k >= len(self.records) or any(map(_is_number, self.records[k])):
            return False
        return sum(is_word(cell) and self._over_numbers(k, j) for j, cell in enumerate(self.records[k][:8])) > 1

    def after_gap(self, k: int) -> bool:
        return 0 < k < len(self.places) and self.places[k] > self.places[k - 1] + 1

    def is_title(self, k: int) -> bool:
        record = self.records[k]
        first = record[0].strip()
        if _is_comment(record, self.width) or STATED_SEPARATOR.match(first):
            return True
        if not is_word(first) or not self.is_single(k, 0):
            return False
        if self.width > 1:
            alone = len(record) < self.width or (self._padded and is_empty(record[1:]))
            return first.endswith(":") or (alone and (" " in first or self.after_gap(k + 1)))
        return " " in first and any(self.after_gap(k + step) for step in (1, 2, 3))


def _find_header(top: _Top) -> int | None:
    """The record with the most evidence. The more that stands above it, the more it needs."""
    best, most = None, 1
    for k in range(min(len(top.records), LONGEST_TITLE)):
        evidence = top.evidence(k)
        if evidence < most or (best is not None and top.records[k] == top.records[best]):
            continue
        above = top.records[:k]
        if top.width == 1:
            fits = all(is_word(above[j][0]) and top.is_single(j, 0) for j in range(k)) and k <= 5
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


def start_of(records: list[Record], wanted: Sequence[str]) -> Start:
    """`wanted` are column names that the user gave, in lower case."""
    top = _Top(records, wanted)
    if (k := _find_header(top)) is not None:
        # In a file that is laid out with space, an empty line under the header is more of it.
        spaced = top.after_gap(k + 1) and (top.places[k] > 0 or top.is_title(k))
        start = top.places[k + 1] if spaced else top.places[k + top.is_units(k + 1)] + 1
        return Start(start, _header(top.records[k], top.width))
    k = next((k for k in range(min(len(top.records), LONGEST_TITLE)) if not top.is_title(k)), None)
    if k is None:
        return Start(0, None)
    # Only the number of rows can tell a header of unusual names from a first row.
    cells = [cell.strip() for cell in top.records[k]]
    words = all(is_word(cell) and top.is_single(k, j) for j, cell in enumerate(cells[:16]) if cell or j)
    unnamed = cells == ["0"] or (cells == ["0", "1"] and any(is_word(record[0]) for record in top.records[k + 1 :]))
    alike = any(_is_like(cells[0], record[0]) for record in top.records[k + 1 : k + 2])
    if (words and not alike) or unnamed:
        return Start(top.places[k] + 1, tuple(cells), sure=False)
    return Start(top.places[k] if k else 0, None)
