"""Where the table lies in a text file: its dialect, its header, and blocks of whole records."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.tables import text as text_files
from spr_cli.data.tables.dialect import (
    SPACES,
    WHOLE_LINE,
    Dialect,
    Record,
    detect_delimiter,
    is_empty,
    is_word,
    stated_delimiter,
)
from spr_cli.data.tables.header import Header, find_header
from spr_cli.data.tables.text import TextFile

SAMPLE_LINES = 2000
FEWEST_SAMPLE_LINES = 64
SAMPLE_CHARACTERS = 1 << 18
QUOTED = rb'"(?:[^"]++|"")*+'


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


def _cuts(text: TextFile, dialect: Dialect) -> tuple[Dialect, tuple[int, ...]]:
    """The ends of blocks of whole records, and the dialect without quotes if they are only characters here."""
    cuts = [0]
    quoting = dialect.delimiter in ",;" or (dialect.delimiter != WHOLE_LINE and text.head(8).startswith('"'))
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
