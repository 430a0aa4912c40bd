"""A text file as a table of a known number of rows. No line is ever skipped on a guess in silence."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from spr_cli.errors import InputError
from spr_cli.messages import Message
from spr_cli.sources.formats.text_header import Start, is_word, parse, separator_of, start_of
from spr_cli.sources.formats.text_lines import SPACES, WHOLE_LINE, Dialect, Record, Text, is_empty

SAMPLE_LINES = 2000
FEWEST_SAMPLE_LINES = 64
SAMPLE_CHARACTERS = 1 << 18
BATCH_CELLS = 1 << 16
NARROW = 8  # columns


@dataclass(frozen=True)
class TextTable:
    text: Text
    dialect: Dialect
    start: Start
    width: int
    rows: int = 0
    keep_empty: bool = False  # an empty line is a row with no label
    plain: bool = False  # each row is one line, with no quotes and all its cells

    def _split_lines(self) -> tuple[set[str], Iterator[list[str]]]:
        """The lines above the data, and the others a block at a time."""
        reader = self.dialect.reader(self.text.lines())
        for _ in range(self.start.records):
            next(reader)
        above = {line.rstrip("\n") for line in itertools.islice(self.text.lines(), reader.line_num)}

        def blocks(skip: int) -> Iterator[list[str]]:
            for block in self.text.blocks():
                lines = block.removesuffix("\n").split("\n")
                if len(lines) > skip:
                    yield lines[skip:]
                skip = max(skip - len(lines), 0)

        return above, blocks(reader.line_num)

    def _are_plain(self, lines: list[str]) -> bool:
        separator, whole = self.dialect.separator, "\n".join(["", *lines, ""])
        irregular = ('"', "  ", "\t", " \n", "\n ") if separator == SPACES else ('"',)
        return (
            not any(mark in whole for mark in irregular)
            and set(map(str.count, lines, itertools.repeat(separator))) == {self.width - 1}
            and all(map(str.strip, lines, itertools.repeat(f"{separator} \t\xa0")))
        )

    def plain_count(self) -> "Count | None":
        """The count of a plain table, found without cutting its lines into cells. None for any other table."""
        count, (above, blocks) = Count(), self._split_lines()
        if not self.start.sure and not self._are_plain(list(above)):  # the header may yet be a row
            return None
        for lines in blocks:
            empty = 0
            while lines and not lines[-1]:
                empty += not lines.pop()
            if lines and (count.trailing or not self._are_plain(lines) or not above.isdisjoint(lines)):
                return None
            count.filled += len(lines)
            count.trailing += empty
        return count

    def plain_lines(self) -> Iterator[list[str]]:
        return filter(None, (list(filter(None, lines)) for lines in self._split_lines()[1]))

    def column(self, j: int) -> Iterator[list[str]]:
        separator, width = self.dialect.separator, self.width
        if not self.plain or self.keep_empty:
            return (list(map(itemgetter(j), batch)) for batch in self.batches())
        if width <= NARROW:
            return (separator.join(lines).split(separator)[j::width] for lines in self.plain_lines())
        if 2 * j < width:
            return ([line.split(separator, j + 1)[j] for line in lines] for lines in self.plain_lines())
        return ([line.rsplit(separator, width - j)[1] for line in lines] for lines in self.plain_lines())

    def _raw_batches(self) -> Iterator[list[Record]]:
        records = itertools.islice(self.dialect.reader(self.text.lines()), self.start.records, None)
        try:
            while batch := list(itertools.islice(records, max(min(BATCH_CELLS // self.width, 512), 1))):
                yield batch
        except csv.Error as error:
            raise InputError(f"{self.text.file.name} cannot be read as a table ({error}); mend it.") from error

    def _is_header_again(self, record: Record) -> bool:
        """Files that were joined with cat repeat it."""
        header = self.start.header
        return (
            self.width > 1
            and header is not None
            and record[-1].strip() == header[-1]
            and tuple(map(str.strip, record)) == header
        )

    def is_row(self, record: Record) -> bool:
        if is_empty(record):
            return self.keep_empty and (self.width == 1 or len(record) > 1)
        return not self._is_header_again(record)

    def _is_regular(self, batch: list[Record]) -> bool:
        """Whether every record is a full row, found without a loop in Python."""
        if set(map(len, batch)) != {self.width}:
            return False
        firsts = set(map(str.strip, next(zip(*batch, strict=True))))
        return "" not in firsts and not (self.width > 1 and self.start.header and self.start.header[0] in firsts)

    def batches(self) -> Iterator[list[Record]]:
        """The rows, each with at least `width` cells."""
        left = self.rows
        for batch in self._raw_batches():
            if not self._is_regular(batch):
                batch = [record + [""] * (self.width - len(record)) for record in batch if self.is_row(record)]
            if batch and left > 0:
                yield batch[:left]
            left -= len(batch)

    def numbered(self) -> Iterator[tuple[int, Record]]:
        """Every record from the start of the data, with the line that it starts on."""
        reader, line = self.dialect.reader(self.text.lines()), 1
        for k, record in enumerate(reader):
            if k >= self.start.records:
                yield line, record
            line = reader.line_num + 1

    def line_of(self, row: int) -> int:
        lines = (line for line, record in self.numbered() if self.is_row(record))
        return next(itertools.islice(lines, row, None))

    def count(self) -> "Count":
        count, kept = Count(), replace(self, keep_empty=True)
        for batch in self._raw_batches():
            if self._is_regular(batch):
                count.add_rows(len(batch))
                continue
            for record in batch:
                if is_empty(record):
                    count.trailing += kept.is_row(record)
                elif not self._is_header_again(record):
                    count.add_rows(1)
                    count.long += not is_empty(record[self.width :])
                    count.short += len(record) < self.width
        return count


@dataclass
class Count:
    """Records that hold something, and empty ones before, among and after them."""

    filled: int = 0
    leading: int = 0
    inner: int = 0
    trailing: int = 0
    long: int = 0
    short: int = 0

    def add_rows(self, rows: int) -> None:
        if self.filled:
            self.inner += self.trailing
        else:
            self.leading = self.trailing
        self.filled, self.trailing = self.filled + rows, 0


def _sample(text: Text) -> list[str]:
    lines, size = [], 0
    for line in itertools.islice(text.lines(), SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS * (1 if len(lines) >= FEWEST_SAMPLE_LINES else 16):
            break
    return lines


def _table(text: Text, lines: list[str], dialect: Dialect, wanted: Sequence[str]) -> TextTable:
    records = parse(lines, dialect)
    start = start_of(records, wanted)
    widths = sorted(len(record) for record in records[start.records :] if not is_empty(record))
    width = widths[len(widths) // 2] if widths else 1
    if start.header and len(start.header) == width - 1 and widths[0] == width:
        firsts = [record[0] for record in records[start.records :] if record]
        ends = any(record[-1].strip() for record in records[start.records :] if record)
        if ends and len(set(firsts)) == len(firsts):  # R gives the column of row names no header
            start = replace(start, header=("", *start.header))
    return TextTable(text, dialect, start, len(start.header) if start.header else width)


def _readings(table: TextTable, count: Count, rows: int) -> list[tuple[TextTable, list[Message]]]:
    """The ways to find so many rows, each with what must be said about it."""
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


def _without_header(table: TextTable, count: Count) -> tuple[TextTable, Count]:
    headless = replace(table, start=Start(table.start.records - 1, None))
    return headless, replace(count, filled=count.filled + 1, leading=0, inner=count.inner + count.leading)


def _stands_out(table: TextTable, first: list[Record]) -> bool:
    """Whether a doubtful header is the only value in its column that does not repeat."""
    columns = [[cell.strip() for cell in column] for column in zip(*first, strict=False)]
    lone = any(len(set(cells)) <= len(cells) // 4 and min(Counter(cells).values()) > 1 for cells in columns)
    return lone and not (table.start.header == ("0",) and columns[0][0][-1:].isdigit())


def _fitting(
    table: TextTable, count: Count, first: list[Record], lengths: Sequence[int]
) -> tuple[TextTable, list[Message]] | None:
    file, start = table.text.file.name, table.start
    for rows in lengths:
        found = _readings(table, count, rows)
        if not start.sure:
            found = [(fit, [*said, _doubt(table, "a header", "a row")]) for fit, said in found]
            doubts = [_doubt(table, "a row", "a header")] if _stands_out(table, first) else []
            found += [(fit, said + doubts) for fit, said in _readings(*_without_header(table, count), rows)]
        if len(found) > 1:
            raise InputError(
                f"{file} fits {rows:,} rows in two ways: its first line may be a header, or an empty line may be "
                "stray. Give it the header 'label', or remove its empty lines."
            )
        if found:
            return found[0]
    return None


def _doubt(table: TextTable, taken: str, other: str) -> Message:
    first = ",".join(table.start.header or ())[:40]
    text = "Took the first line of {file} ({line!r}) as {taken}; if it is {other}, all are off by one."
    return Message("header_in_doubt", text, file=table.text.file.name, line=first, taken=taken, other=other)


def _unchecked(table: TextTable, count: Count, first: list[Record], labels: bool) -> tuple[TextTable, list[Message]]:
    """The likeliest reading, where no number of rows is known or none fits."""
    said = []
    if not table.start.sure:
        if table.width > 1 or _stands_out(table, first):
            said.append(_doubt(table, "a header", "a row"))
        else:
            table, count = _without_header(table, count)
    empty = count.leading + count.inner if labels and table.width == 1 else 0
    fitted, more = _readings(table, count, count.filled + empty)[0]
    return fitted, said + more


def _refuse_long(table: TextTable) -> InputError:
    line, record = next(found for found in table.numbered() if not is_empty(found[1][table.width :]))
    return InputError(
        f"Line {line:,} of {table.text.file.name} has {len(record):,} cells, and the table has {table.width:,}; "
        "put quotes around a cell that holds the separator."
    )


def _check_last_line(table: TextTable) -> None:
    """Spreadsheets drop empty cells at the end of a row, but only a cut leaves one short row with no line end."""
    line, record = deque(table.numbered(), maxlen=1)[0]
    if len(record) < table.width and not deque(table.text.blocks(), maxlen=1)[0].endswith("\n"):
        raise InputError(
            f"{table.text.file.name} is truncated: line {line:,} ends after {len(record):,} of its {table.width:,} "
            "cells. Copy or write it again."
        )


def _stray_quote(text: Text, dialect: Dialect) -> int | None:
    """The line of a quote that would swallow later lines, or in a plain list be lost from its name."""
    if not any('"' in block for block in text.blocks()):
        return None
    for strict in (False, True):
        reader, line, joined = replace(dialect, strict=strict).reader(text.lines()), 0, False
        try:
            for _ in reader:
                joined, line = joined or reader.line_num > line + 1, reader.line_num
        except csv.Error:
            return line + 1
        if not joined and dialect.separator != WHOLE_LINE:
            break
    return None


def _counted(text: Text, lines: list[str], separator: str, wanted: Sequence[str]) -> tuple[TextTable, Count]:
    dialect = Dialect(separator)
    table = _table(text, lines, dialect, wanted)
    if (count := table.plain_count()) and count.filled:
        return replace(table, plain=True), count
    if line := _stray_quote(text, dialect):
        if separator in ",;":
            raise InputError(
                f"Line {line:,} of {text.file.name} opens a quote that is never closed; close or remove it."
            )
        table = _table(text, lines, Dialect(separator, quoted=False), wanted)  # here a quote is often just a character
    return table, table.count()


def lay_out(text: Text, wanted: Sequence[str], lengths: Sequence[int]) -> tuple[TextTable, list[Message]]:
    """The table in a text file, with warnings. `lengths` are the numbers of rows that would fit the features."""
    lines, wanted = _sample(text), [name.strip().casefold() for name in wanted]
    table, count = _counted(text, lines, separator_of(lines, wanted), wanted)
    first = [record for record in parse(lines, table.dialect)[table.start.records :] if not is_empty(record)]
    headed = table.start.header and table.start.sure
    if (count.long or count.short) and not headed and all(is_word(cell) for row in first[:8] for cell in row):
        # Names that hold commas or spaces looked like columns at first.
        table, count = _counted(text, lines, WHOLE_LINE, wanted)
        first = [[line] for line in lines if line.strip()]
    if count.long:
        raise _refuse_long(table)
    if count.short == 1 and table.width > NARROW:
        _check_last_line(table)
    return _fitting(table, count, first, lengths) or _unchecked(table, count, first, labels=not lengths)
