"""Finding the table in a text file, with as many rows as the features have. No line is skipped in silence."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.formats.text.decoding import TextFile
from spr_cli.data.formats.text.dialect import (
    WHOLE_LINE,
    Dialect,
    Record,
    detect_delimiter,
    is_empty,
    is_word,
    stated_delimiter,
)
from spr_cli.data.formats.text.header import Header, find_header
from spr_cli.data.formats.text.table import RecordCount, TextTable

SAMPLE_LINES = 2000
FEWEST_SAMPLE_LINES = 64
SAMPLE_CHARACTERS = 1 << 18
NARROW = 8  # columns
Layout = tuple[TextTable, list[Message]]  # one way to read a file, with its warnings


def find_table(text: TextFile, wanted: Sequence[str], lengths: Sequence[int]) -> Layout:
    """`wanted` are column names that the user gave, and `lengths` are numbers of rows that would fit the features."""
    lines, wanted = _sample(text), [name.strip().casefold() for name in wanted]
    stated = text.stated.delimiter
    delimiter = stated_delimiter(lines, wanted, stated) if stated else detect_delimiter(lines, wanted)
    table = _table(text, lines, delimiter, wanted)
    count, first = table.count(), _first_rows(table, lines)
    settled = stated or (table.header.names and table.header.sure)
    if (count.long or count.short) and not settled and all(is_word(cell) for row in first[:8] for cell in row):
        # Names that hold commas or spaces looked like columns at first.
        table = _table(text, lines, WHOLE_LINE, wanted)
        count, first = table.count(), [[line] for line in lines if line.strip()]
    _check_widths(table, count)
    for rows in lengths:
        layouts = _fitting(table, count, rows)
        if not table.header.sure:
            layouts = [(fit, [*said, _doubt(table, "a header", "a row")]) for fit, said in layouts]
            doubts = [_doubt(table, "a row", "a header")] if _stands_out(table, first) else []
            layouts += [(fit, said + doubts) for fit, said in _fitting(*_without_header(table, count), rows)]
        if len(layouts) > 1:
            raise InputError(
                f"{text.file.name} fits {rows:,} rows in two ways: its first line may be a header, or an empty line "
                "may be stray. Give it the header 'label', or remove its empty lines."
            )
        if layouts:
            return layouts[0]
    return _likeliest(table, count, first, labels=not lengths)


def _sample(text: TextFile) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(text.lines(), SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS * (1 if len(lines) >= FEWEST_SAMPLE_LINES else 16):
            break
    return lines


def _first_rows(table: TextTable, lines: list[str]) -> list[Record]:
    return [record for record in table.dialect.parse(lines)[table.header.records :] if not is_empty(record)]


def _table(text: TextFile, lines: list[str], delimiter: str, wanted: Sequence[str]) -> TextTable:
    dialect = Dialect(delimiter)
    table = TextTable(text, dialect, *find_header(dialect.parse(lines), wanted))
    # Quotes in the header alone are not worth a pass, unless it may be a row or has swallowed the rows.
    blocks = table.body() if table.header.sure and _first_rows(table, lines) else text.blocks()
    if not any('"' in block for block in blocks) or not (line := _stray_quote(text, dialect)):
        return table
    if delimiter in ",;":
        raise InputError(f"Line {line:,} of {text.file.name} opens a quote that is never closed; close or remove it.")
    dialect = Dialect(delimiter, quoted=False)  # here a quote is often just a character
    return TextTable(text, dialect, *find_header(dialect.parse(lines), wanted))


def _stray_quote(text: TextFile, dialect: Dialect) -> int | None:
    """The line of a quote that would swallow later lines, or in a plain list be lost from its name."""
    for strict in (False, True):
        reader, line, joined = replace(dialect, strict=strict).reader(text.lines()), 0, False
        try:
            for _ in reader:
                joined, line = joined or reader.line_num > line + 1, reader.line_num
        except csv.Error:
            return line + 1
        if not joined and dialect.delimiter != WHOLE_LINE:
            break
    return None


def _check_widths(table: TextTable, count: RecordCount) -> None:
    if count.long:
        line, record = next(found for found in table.numbered() if not is_empty(found[1][table.width :]))
        text = (
            "Line {line:,} of {file} has {cells:,} cells, and the table has {width:,}; "
            "put quotes around a cell that holds the separator, or give the right one with {option.delimiter}."
        )
        raise InputError.of(
            "too_many_cells", text, line=line, file=table.text.file.name, cells=len(record), width=table.width
        )
    # Spreadsheets drop empty cells at the end of a row, but only a cut leaves one short row with no line end.
    if count.short == 1 and table.width > NARROW:
        line, record = deque(table.numbered(), maxlen=1)[0]
        if len(record) < table.width and not deque(table.text.blocks(), maxlen=1)[0].endswith("\n"):
            raise InputError(
                f"{table.text.file.name} is truncated: line {line:,} ends after {len(record):,} of its "
                f"{table.width:,} cells. Copy or write it again."
            )


def _fitting(table: TextTable, count: RecordCount, rows: int) -> list[Layout]:
    """The layout with so many rows, if skipping or counting the empty lines gives one."""
    file, empty = table.text.file.name, count.leading + count.inner
    if count.filled == rows:
        text = "Skipped {count:,} empty lines among the rows of {file}; they are not counted as rows."
        skipped = Message("empty_lines_skipped", text, count=count.inner, file=file)
        return [(replace(table, rows=rows), [skipped] if count.inner else [])]
    if count.filled + empty <= rows <= count.filled + empty + (count.trailing if table.width == 1 else 0):
        text = "Counted {count:,} empty lines of {file} as rows with no value; check that none is stray."
        kept = Message("empty_lines_counted", text, count=rows - count.filled, file=file)
        return [(replace(table, rows=rows, keep_empty=True), [kept])]
    return []


def _likeliest(table: TextTable, count: RecordCount, first: list[Record], labels: bool) -> Layout:
    """The layout to take where no number of rows is known, or none fits."""
    said = []
    if not table.header.sure:
        if table.width > 1 or _stands_out(table, first):
            said.append(_doubt(table, "a header", "a row"))
        else:
            table, count = _without_header(table, count)
    empty = count.leading + count.inner if labels and table.width == 1 else 0
    fitted, more = _fitting(table, count, count.filled + empty)[0]
    return fitted, said + more


def _without_header(table: TextTable, count: RecordCount) -> tuple[TextTable, RecordCount]:
    headless = replace(table, header=Header(table.header.records - 1))
    return headless, replace(count, filled=count.filled + 1, leading=0, inner=count.inner + count.leading)


def _stands_out(table: TextTable, first: list[Record]) -> bool:
    """Whether a doubtful header is the only value in its column that does not repeat."""
    columns = [[cell.strip() for cell in column] for column in zip(*first, strict=False)]
    lone = any(len(set(cells)) <= len(cells) // 4 and min(Counter(cells).values()) > 1 for cells in columns)
    return lone and not (table.header.names == ("0",) and columns[0][0][-1:].isdigit())


def _doubt(table: TextTable, taken: str, other: str) -> Message:
    text = "Took the first line of {file} ({line!r}) as {taken}; if it is {other}, all are off by one."
    line = ",".join(table.header.names)[:40]
    return Message("header_in_doubt", text, file=table.text.file.name, line=line, taken=taken, other=other)
