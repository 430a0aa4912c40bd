"""From the first lines of a text file: what separates its cells, and where its header and its data start."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spr_cli.sources import names
from spr_cli.sources.classes import MISSING_NUMBERS, number
from spr_cli.sources.formats.text_lines import SPACES, WHOLE_LINE, Dialect, Record, is_empty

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
    try:
        return list(dialect.reader(iter(lines)))
    except csv.Error:
        return []


def _is_number(cell: str) -> bool:
    return number(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    cell = cell.strip()
    return bool(cell) and not _is_number(cell) and cell.lower().lstrip("+-") not in MISSING_NUMBERS | {"inf"}


def _is_comment(record: Record) -> bool:
    return bool(record) and bool(COMMENT.match(record[0] + ("," if len(record) > 1 and record[0] == "#" else "")))


def _is_named(cell: str, wanted: Sequence[str]) -> bool:
    cell = cell.strip()
    return names.is_known(cell) or (cell.casefold() in wanted and not _is_number(cell))


def _usual_width(records: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    widths = Counter(len(record) for record in records if not is_empty(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _agreement(records: list[Record], wanted: Sequence[str]) -> int:
    """How many lines speak for a separator. None do unless it cuts nearly all alike, or cuts out a header."""
    filled = [record for record in records if not is_empty(record)]
    width, agreeing = _usual_width(filled)
    top = [record for record in filled[:LONGEST_TITLE] if len(record) > 1]
    named = [sum(_is_named(cell, wanted) for cell in record) for record in top]
    if width == 1:  # rows may have lost their last, empty cell
        return sum(len(record) == len(top[0]) for record in filled) if named and named[0] > 1 and len(top) > 1 else 0
    first = next(k for k, record in enumerate(filled) if len(record) == width)
    if first == 1 and len(filled[0]) == 1 and _is_named(filled[0][0], wanted) and not any(named[:1]):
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
    if all(sum(map(_is_word, record)) <= (width > 2) for record in body[:20]):
        return True
    firsts, lasts = {record[0] for record in body}, {record[-1] for record in body}
    keyed = all(map(_is_number, lasts)) or all(_is_number(cell) or "." in cell or "/" in cell for cell in firsts)
    return width == 2 and len(lasts) < len(firsts) == len(body) and keyed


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


class _Top:
    """The first records, with what their columns hold further down."""

    def __init__(self, records: list[Record], wanted: Sequence[str]) -> None:
        self.wanted = wanted
        self.filled = [(k, record) for k, record in enumerate(records) if not is_empty(record)]
        self.width = _usual_width(records)[0]
        self._copies = Counter(tuple(record) for _, record in self.filled)

    def column(self, j: int, below: int) -> list[str]:
        return [record[j].strip() for k, record in self.filled if k > below and j < len(record)]

    def repeats(self, at: int, record: Record, j: int) -> bool:
        """Whether a cell comes again in its column, other than in a whole copy of a header."""
        copies = self._copies[tuple(record)] - 1 if len(record) > 1 else 0
        return self.column(j, at).count(record[j].strip()) > copies

    def named(self, at: int, record: Record) -> bool:
        if any(map(_is_number, record)) and not _is_numbered(record) and len(record) < 8:
            return False
        if self.width > 1 and sum(bool(cell.strip()) for cell in record[1:]) == 0 and not self._others_empty(at):
            return False
        return any(_is_named(cell, self.wanted) and not self.repeats(at, record, j) for j, cell in enumerate(record))

    def _others_empty(self, at: int) -> bool:
        return all(is_empty(record[1:]) for k, record in self.filled if k > at)

    def over_numbers(self, at: int, record: Record) -> bool:
        """Whether it has words, and no number, above a column of numbers."""
        if any(map(_is_number, record)) or len(record) < self.width - 1:
            return False
        for j, cell in enumerate(record[:4] + record[4:][-4:]):
            place = j if j < 4 else len(record) - len(record[4:][-4:]) + j - 4
            below = [cell for cell in self.column(place, at) if cell != record[place].strip()][:50]
            if _is_word(cell) and below and not _is_word(below[0]) and 2 * sum(map(_is_number, below)) > len(below):
                return not self.repeats(at, record, place)
        return False

    def is_title(self, at: int, record: Record) -> bool:
        if _is_comment(record) or STATED_SEPARATOR.match(record[0]):
            return True
        if self.width > 1:
            return len(record) < self.width or (is_empty(record[1:]) and not _is_number(record[0]))
        return _is_word(record[0]) and not self.repeats(at, record, 0)


def _header(record: Record) -> tuple[str, ...]:
    cells = [cell.strip() for cell in record]
    if _is_comment(record):  # as numpy.savetxt writes it
        cells = cells[1:] if cells[0] == "#" else [cells[0].lstrip("# "), *cells[1:]]
    return tuple(cells)


def _named_start(top: _Top) -> Start | None:
    found = None
    for place, (at, record) in enumerate(top.filled[:LONGEST_TITLE]):
        if top.named(at, record) and len(record) >= top.width - 1:
            above = top.filled[:place]
            set_apart = (
                place == 0 or above[-1][0] < at - 1 or all(" " in cells[0] or "#" in cells[0] for _, cells in above)
            )
            if top.width > 1 and (found is None or all(_is_named(c, top.wanted) or not c.strip() for c in record)):
                if found is None or _header(record) != found.header:
                    titled = all(top.is_title(*line) for line in above)
                    if (
                        titled
                        or set_apart
                        or sum(_is_named(cell, top.wanted) for cell in record) > 1
                        or top.over_numbers(at, record)
                    ):
                        found = Start(at + 1, _header(record))
            elif top.width == 1 and set_apart and all(top.is_title(*line) for line in above):
                found = Start(at + 1, _header(record))
    return found


def start_of(records: list[Record], wanted: Sequence[str]) -> Start:
    """`wanted` are column names that the user gave, in lower case."""
    top = _Top(records, wanted)
    if not top.filled:
        return Start(0, None)
    if named := _named_start(top):
        return named
    after = 0  # the titles seen so far
    for place, (at, record) in enumerate(top.filled[:LONGEST_TITLE]):
        if _is_numbered(record) or (top.over_numbers(at, record) and len(_header(record)) >= top.width - 1):
            sure = not _is_comment(record) or len(_header(record)) == top.width
            return Start(at + 1, _header(record) if sure else None)
        apart = any(
            k > earlier + 1
            for (earlier, _), (k, _) in zip(top.filled[place:4], top.filled[place + 1 : 5], strict=False)
        )
        numbers = top.width == 1 and not any(map(_is_word, top.column(0, at + 4)[:50])) and len(top.filled) > place + 5
        spaced = top.width > 1 or _is_comment(record) or numbers or (apart and " " in record[0].strip())
        if not (top.is_title(at, record) and spaced) or place == len(top.filled) - 1:
            return _doubtful(top, at, record, after)
        after = at + 1
    return Start(0, None)


def _doubtful(top: _Top, at: int, record: Record, after: int) -> Start:
    """A first record that could be a header of unusual names. Only the number of rows can tell."""
    cells = [cell.strip() for cell in record]
    words = all(_is_word(cell) and not top.repeats(at, record, j) for j, cell in enumerate(cells) if cell or j)
    if words or cells in (["0"], ["0", "1"]):
        return Start(at + 1, tuple(cells), sure=False)
    return Start(at if after else 0, None)
