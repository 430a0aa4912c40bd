"""Where the table lies in a text file: its dialect, its header, and blocks of whole records."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery import names
from spr_cli.data.labels.classes import MISSING_NUMBERS, number
from spr_cli.data.tables import text as text_files
from spr_cli.data.tables.text import TextFile

Record = list[str]
WHOLE_LINE = "\x1f"  # a delimiter that text does not hold
SPACES = " "
DELIMITERS = "\t;,|"
LONGEST_TITLE = 30  # lines
STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's own first line
COMMENT = re.compile(r"#(\s|#|$)")
COLUMN_NAME = re.compile(r"[^\W\d]\w*([ .-]\w+){0,2}")
DIGIT = re.compile(r"\d")
SAMPLE_LINES = 2000
FEWEST_SAMPLE_LINES = 64
SAMPLE_CHARACTERS = 1 << 18
QUOTED = rb'"(?:[^"]++|"")*+'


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

    def _below(self, k: int, j: int) -> Iterator[str]:
        """Column j under record k, without whole copies of that record, which a header has in joined files."""
        later = (record for record in self.records[k + 1 :] if self.width == 1 or record != self.records[k])
        return (record[j].strip() for record in later if j < len(record))

    def is_unique(self, k: int, j: int) -> bool:
        return self.records[k][j].strip() not in self._below(k, j)

    def _over_numbers(self, k: int, j: int) -> bool:
        below = [cell for cell in itertools.islice(self._below(k, j), 50) if cell]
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
        numbered, numbers = _is_numbered(record), [n for cell in record if (n := number(cell.strip())) is not None]
        rising = len(numbers) > 1 and all(a < b for a, b in itertools.pairwise(numbers))  # as years or wavelengths do
        if not (numbered or rising) and 2 * len(numbers) >= len(record):
            return 0
        ends = {*range(len(record))[:8], *range(len(record))[-8:]}
        words = [j for j in ends if is_word(record[j]) and self.is_unique(k, j)]
        named = sum(is_named(record[j], self._wanted) for j in words)
        over_numbers = not numbers and any(self._over_numbers(k, j) for j in words)
        over_index = len(words) == len(ends) - 1 > 0 and not record[0].strip() and self._over_numbers(k, 0)
        return named + numbered + (over_numbers or over_index)

    def is_obvious(self, k: int) -> bool:
        """Whether several short names, none of which recurs below, hold a usual word or stand above dates or codes."""
        cells = [cell.strip() for cell in self.records[k]]
        if len(cells) < 2 or not all(COLUMN_NAME.fullmatch(cell) for cell in cells[:16]):
            return False
        usual = any(max(names.as_labels(cell), names.as_ids(cell)) >= names.Match.MAYBE for cell in cells)
        plain = (j for j, cell in enumerate(cells[:16]) if not DIGIT.search(cell))
        coded = (list(itertools.islice(self._below(k, j), 50)) for j in plain)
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


@dataclass(frozen=True)
class Layout:
    text: TextFile
    dialect: Dialect
    header: Header
    width: int
    cuts: tuple[int, ...]  # between blocks, from below the header to the end. A doubtful header is the first block

    def numbered(self) -> Iterator[tuple[int, Record]]:
        """The records of the blocks, each with the line that it starts on."""
        reader, line = self.dialect.reader(self.text.lines()), 1
        try:
            for k, record in enumerate(reader):
                if k >= self.header.records - (not self.header.sure) and self.counts(record):
                    yield line, record
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.text.file.name} cannot be read as a table ({error}); mend it.") from error

    def counts(self, record: Record) -> bool:
        """An empty line is a record only in a table of one column."""
        return self.width == 1 or len(record) > 1 or not is_empty(record)

    def padded(self, record: Record) -> Record:
        return (record + [""] * self.width)[: self.width]

    def is_header(self, record: Record) -> bool:
        """Files that were joined with cat repeat it."""
        return self.width > 1 and tuple(map(str.strip, record)) == self.header.names

    def check_length(self, line: int, record: Record) -> None:
        if not is_empty(record[self.width :]):
            text = (
                "Line {line:,} of {file} has {cells:,} cells, and the table has {width:,}; "
                "put quotes around a cell that holds the separator, or give the right one with {option.delimiter}."
            )
            fields = {"line": line, "file": self.text.file.name, "cells": len(record), "width": self.width}
            raise InputError.of("too_many_cells", text, **fields)

    def has_spaced_quotes(self, block: bytes) -> bool:
        """Whether spaces stand before the quote that opens a cell, as in `1, "a, b"`."""
        marks = _marks(self.dialect)
        plain = rb'(?:[^"]++|(?<![^%b])%b"|(?<=[^ %b])")*+' % (marks, QUOTED, marks)
        spaced = b'"' in block and b' "' in block and re.search(rb'(?:^|[%b]) +"' % marks, block)
        return bool(self.dialect.quoted and spaced and not re.fullmatch(plain, block))


def _marks(dialect: Dialect) -> bytes:
    """What ends a cell, for a class of characters in a pattern."""
    return re.escape(dialect.delimiter.encode()[-1:]) + b"\r\n" + b"\t" * (dialect.delimiter == SPACES)


def _open_quote(dialect: Dialect, block: bytes, quoting: bool) -> bytes:
    """The rest of a block from the first quote that opens a cell and does not close it."""
    if b'"' not in block:
        return b""
    marks = _marks(dialect)
    block = re.sub(rb'(^|[%b]) +"' % marks, rb'\1"', block) if b' "' in block else block
    # From a writer that quotes, `"big" one` loses its quotes. From any other, it shows that quotes are text.
    loose = rb'|"(?:[^"\r\n]++|"")*+"' * quoting
    sound = rb'(?:[^"]++|(?<=[^%b])"|%b"(?= *(?:[%b]|\Z))%b)*+' % (marks, QUOTED, marks, loose)
    return block[next(re.finditer(sound, block)).end() :]


def _quotes_cells(text: TextFile, dialect: Dialect) -> bool:
    """Whether its writer puts quotes around cells: in the header, or in some column of every row."""
    head, mark = text.head(), re.escape(dialect.delimiter)
    lines = list(filter(None, head.splitlines()[1:-1]))
    return head.startswith('"') or (len(lines) > 1 and all(re.search(f'(^|{mark})"[^"]*"($|{mark})', x) for x in lines))


def _cuts(text: TextFile, dialect: Dialect) -> tuple[Dialect, tuple[int, ...]]:
    """The ends of blocks of whole records, and the dialect without quotes if they are only characters here."""
    cuts = [0]
    quoting = dialect.delimiter in ",;" or (dialect.delimiter != WHOLE_LINE and _quotes_cells(text, dialect))
    while (start := cuts[-1]) < text.file.size:
        stop = text.line_end(start + text_files.BLOCK_BYTES)
        rest, most = _open_quote(dialect, text.read(start, stop), quoting), stop + size_limits.MAX_CELL_BYTES
        opened = stop, len(rest.splitlines())
        while rest and re.fullmatch(QUOTED, rest) and stop < min(text.file.size, most):  # the cell goes on
            start, stop = stop, text.line_end(stop)
            rest = _open_quote(dialect, b'"\n' + text.read(start, stop), quoting)
            opened = (stop, 1) if rest and not rest.startswith(b'"\n') else opened
        if rest and dialect.delimiter not in ",;":
            return replace(dialect, quoted=False), tuple(stop for _, stop in text.spans())
        if rest:
            line = text.line_at(opened[0]) - opened[1]
            raise InputError(
                f"Line {line:,} of {text.file.name} opens a quote that is never closed; close or remove it."
            )
        cuts.append(stop)
    return dialect, tuple(cuts[1:])


_cuts_once = lru_cache(maxsize=8)(_cuts)


def _sample(text: TextFile) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(text.lines(), SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS * (1 if len(lines) >= FEWEST_SAMPLE_LINES else 16):
            break
    return lines


def find_layout(text: TextFile, wanted: Sequence[str]) -> Layout:
    """`wanted` are column names that the user gave."""
    lines, wanted, stated = _sample(text), [name.strip().casefold() for name in wanted], text.stated.delimiter
    dialect = Dialect(stated_delimiter(lines, wanted, stated) if stated else detect_delimiter(lines, wanted))
    header, width = find_header(records := dialect.parse(lines), wanted)
    rows = [record for record in records[header.records :] if not is_empty(record)]
    ragged = any(len(row) < width or not is_empty(row[width:]) for row in rows)
    if ragged and not (stated or (header.names and header.sure)) and all(map(is_word, itertools.chain(*rows[:8]))):
        dialect = Dialect(WHOLE_LINE)  # names that hold commas or spaces looked like columns at first
    settled, cuts = (_cuts_once if text.file.on_disk else _cuts)(text, dialect)
    if settled.delimiter == WHOLE_LINE or not settled.quoted:
        header, width = find_header(settled.parse(lines), wanted)
    reader, ends = settled.reader(iter(lines)), [0]
    for _ in itertools.islice(reader, header.records):
        ends.append(reader.line_num)
    starts = list(itertools.accumulate(range(ends[-1]), lambda start, _: text.line_end(start), initial=0))
    top = [starts[line] for line in ends[-1 if header.sure else -2 :]]
    return Layout(text, settled, header, width, (*top, *(cut for cut in cuts if cut > top[-1])))
