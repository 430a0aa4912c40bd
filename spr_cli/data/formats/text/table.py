"""The records of a text table whose delimiter and header are known."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from spr_cli.core.errors import InputError
from spr_cli.data.formats.text.decoding import TextFile, split_lines
from spr_cli.data.formats.text.dialect import SPACES, Dialect, Record, is_empty
from spr_cli.data.formats.text.header import Header

NUL = "\0"  # joins the cells of a record, since no text holds it
FILLED = re.compile(r"[^\s\0]")
BATCH_CELLS = 1 << 16


@dataclass
class RecordCount:
    """Records that hold something, and empty ones before, among and after them."""

    filled: int = 0
    leading: int = 0
    inner: int = 0
    trailing: int = 0
    long: int = 0  # with more cells than the table has columns
    short: int = 0

    def add_rows(self, rows: int) -> None:
        if self.filled:
            self.inner += self.trailing
        else:
            self.leading = self.trailing
        self.filled, self.trailing = self.filled + rows, 0


@dataclass(frozen=True)
class TextTable:
    text: TextFile
    dialect: Dialect
    header: Header
    width: int
    rows: int = 0
    keep_empty: bool = False  # an empty line is a row with no label

    @property
    def batch_rows(self) -> int:
        return max(min(BATCH_CELLS // self.width, 512), 1)

    def body(self) -> Iterator[str]:
        """The text below the header, a block at a time."""
        reader = self.dialect.reader(self.text.lines())
        list(itertools.islice(reader, self.header.records))
        return self.text.blocks(skip_lines=reader.line_num)

    def _joined(self) -> Iterator[list[str]]:
        """Batches of records, each as one string. Up to the first quote, that needs no object for each cell."""
        blocks, delimiter = self.body(), self.dialect.delimiter
        marks = ('"', "  ", "\t", " \n", "\n ") if delimiter == SPACES else ('"',)
        for block in blocks:
            if any(map(f"\n{block}\n".__contains__, marks)):
                records = map(NUL.join, self.dialect.reader(split_lines(itertools.chain([block], blocks))))
                try:
                    while batch := list(itertools.islice(records, self.batch_rows)):
                        yield batch
                except csv.Error as error:
                    raise InputError(f"{self.text.file.name} cannot be read as a table ({error}); mend it.") from error
            else:
                yield block.removesuffix("\n").replace(delimiter, NUL).split("\n")

    def _is_regular(self, batch: list[str]) -> bool:
        """Whether every record is a full row, which spares cutting each into cells."""
        widths, names = set(map(str.count, batch, itertools.repeat(NUL))), self.header.names
        if widths != {self.width - 1} or not all(map(FILLED.search, batch)):
            return False
        suspects = (line for line in batch if names[-1] in line) if names and self.width > 1 else ()
        return all(self.is_row(line.split(NUL)) for line in suspects if line.rpartition(NUL)[2].strip() in names[-1:])

    def is_row(self, record: Record) -> bool:
        if is_empty(record):
            return self.keep_empty and (self.width == 1 or len(record) > 1)
        # Files that were joined with cat repeat the header.
        return self.width == 1 or tuple(map(str.strip, record)) != self.header.names

    def padded(self, record: Record) -> Record:
        return (record + [""] * self.width)[: self.width]

    def batches(self) -> Iterator[list[str]]:
        """The rows, each as `width` cells joined by NUL."""
        left = self.rows
        for batch in self._joined():
            if not self._is_regular(batch):
                batch = [NUL.join(self.padded(cells)) for line in batch if self.is_row(cells := line.split(NUL))]
            if batch and left > 0:
                yield batch[:left]
            left -= len(batch)

    def count(self) -> RecordCount:
        count, kept = RecordCount(), replace(self, keep_empty=True)
        for batch in self._joined():
            if self._is_regular(batch):
                count.add_rows(len(batch))
                continue
            for record in (line.split(NUL) for line in batch):
                if is_empty(record):
                    count.trailing += kept.is_row(record)
                elif self.is_row(record):
                    count.add_rows(1)
                    count.long += not is_empty(record[self.width :])
                    count.short += len(record) < self.width
        return count

    def numbered(self) -> Iterator[tuple[int, Record]]:
        """Every record below the header, with the line that it starts on."""
        reader, line = self.dialect.reader(self.text.lines()), 1
        for k, record in enumerate(reader):
            if k >= self.header.records:
                yield line, record
            line = reader.line_num + 1

    def line_of(self, row: int) -> int:
        lines = (line for line, record in self.numbered() if self.is_row(record))
        return next(itertools.islice(lines, row, None))
