"""What separates the cells of a text file, judged by its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from spr_cli.data.checks import size_limits
from spr_cli.data.discovery import names
from spr_cli.data.labels.classes import MISSING_NUMBERS, number

Record = list[str]
WHOLE_LINE = "\x1f"  # a delimiter that text does not hold
SPACES = " "
DELIMITERS = "\t;,|"
LONGEST_TITLE = 30  # lines
STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's own first line


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool = True

    def reader(self, lines: Iterator[str], skip_spaces: bool = True) -> Any:
        """Records, with `line_num`."""
        csv.field_size_limit(max(csv.field_size_limit(), size_limits.MAX_CELL_BYTES))
        if self.delimiter == SPACES:
            lines, skip_spaces = (line.strip().replace("\t", " ") for line in lines), True
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=skip_spaces)

    def parse(self, lines: Sequence[str]) -> list[Record]:
        records: list[Record] = []
        with suppress(csv.Error):  # reading the whole file will name the fault
            records.extend(self.reader(iter(lines)))
        return records


def is_empty(record: Record) -> bool:
    return not any(map(str.strip, record))


def is_number(cell: str) -> bool:
    return number(cell.strip()) is not None


def is_word(cell: str) -> bool:
    cell = cell.strip()
    return bool(cell) and not is_number(cell) and cell.lower().lstrip("+-") not in MISSING_NUMBERS | {"inf"}


def is_named(cell: str, wanted: Sequence[str]) -> bool:
    cell = cell.strip()
    return names.is_known(cell) or (cell.casefold() in wanted and not is_number(cell))


def usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    widths = Counter(len(record) for record in records if not is_empty(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _is_keyed(records: list[Record]) -> bool:
    """Whether the first cells all differ, as identifiers do, and the last cells repeat, as labels do."""
    return len({record[-1] for record in records}) < len({record[0] for record in records}) == len(records)


def _agreement(records: list[Record], wanted: Sequence[str]) -> int:
    """How many lines speak for a delimiter. None do unless it cuts nearly all alike, or cuts out a header."""
    filled = [record for record in records if not is_empty(record)]
    width, agreeing = usual_width(filled)
    top = [record for record in filled[:LONGEST_TITLE] if len(record) > 1]
    named = [sum(is_named(cell, wanted) for cell in record) for record in top]
    if width == 1:  # rows may have lost their last, empty cell
        return sum(len(record) == len(top[0]) for record in filled) if named and named[0] > 1 and len(top) > 1 else 0
    first = next(k for k, record in enumerate(filled) if len(record) == width)
    lone_header = first == 1 and len(filled[0]) == 1 and is_named(filled[0][0], wanted) and not any(named[:1])
    if lone_header and not _is_keyed(filled[1:]):
        return 0  # one column, whose every label holds the delimiter
    regular = first <= LONGEST_TITLE and agreeing >= 0.9 * (len(filled) - first)
    return agreeing + sum(named[:2]) if regular or any(named[:2]) else 0


def _splits_at_spaces(records: list[Record], wanted: Sequence[str]) -> bool:
    """Names hold spaces too, so only numbers, a header, or an identifier before a label count."""
    filled = [record for record in records if record and not record[0].startswith("#")]
    width, agreeing = usual_width(filled)
    if width < 2 or agreeing < len(filled) - 1:
        return False
    rows = [record for record in filled if len(record) == width]
    if all(is_named(cell, wanted) for cell in rows[0]) and len(filled[0]) == width and len(rows) > 1:
        return len({record[0] for record in rows}) == len(rows) or len({record[-1] for record in rows}) == len(rows)
    body = rows[1:] or rows
    if all(sum(map(is_word, record)) <= (width > 2) for record in body[:20]):
        return True
    if width > 2 or not _is_keyed(body):
        return False
    numbered = all(is_number(first) or "." in first or "/" in first for first, _ in body)
    return all(is_number(last) or (numbered and "." not in last) for _, last in body)


def stated_delimiter(lines: Sequence[str], wanted: Sequence[str], stated: str) -> str:
    """One option serves all the files of a run, so a header that lacks the mark, such as text,label, keeps its own."""
    first = lines[0] if lines and stated not in lines[0] else ""
    own = (mark for mark in DELIMITERS if mark in first and any(is_named(cell, wanted) for cell in first.split(mark)))
    return next(own, stated)


def detect_delimiter(lines: Sequence[str], wanted: Sequence[str]) -> str:
    if lines and (stated := STATED_DELIMITER.fullmatch(lines[0])) and stated[1] in DELIMITERS:
        return stated[1]
    scores = {
        delimiter: _agreement(Dialect(delimiter).parse(lines), wanted)
        for delimiter in DELIMITERS
        if any(delimiter in line for line in lines)
    }
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return SPACES if _splits_at_spaces(Dialect(SPACES).parse(lines), wanted) else WHOLE_LINE
