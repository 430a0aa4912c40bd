"""JSON Lines with an object for each row, and JSON with a list, a list of objects, or an object of lists."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container, Entry, is_counter
from spr_cli.data.formats.sparse import SPARK_VECTOR, dense_vector
from spr_cli.data.formats.text.decoding import TextFile
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.layouts import FlatRows

LARGEST_DOCUMENT = 1 << 27  # parsed whole, it takes several times its size
SAMPLE_LINES = 8
SAMPLE_ROWS = 256
FLOAT = np.dtype(np.float64)
Records = Callable[[], Iterator[Any]]


def _is_filled(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#") and not line.startswith("//")


@dataclass(frozen=True)
class _Lines:
    text: TextFile

    def __call__(self) -> Iterator[Any]:
        for number, line in enumerate(self.text.lines(), 1):
            try:
                if _is_filled(line):
                    yield json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"Line {number:,} of {self.text.file.name} is damaged or incomplete JSON; mend or remove it."
                ) from error


def _cell(record: Any, key: str | None) -> Any:
    cell = record if key is None else record.get(key) if isinstance(record, dict) else None
    if isinstance(cell, dict) and {"type", "values"} <= cell.keys() <= set(SPARK_VECTOR):
        with suppress(ValueError, TypeError):  # as an object, it is refused where it is read
            return dense_vector(cell.get("size"), cell.get("indices"), cell["values"])
    return cell


@dataclass(frozen=True)
class _KeyStore:
    records: Records
    keys: tuple[str | None, ...]  # None for a record that is the value itself
    where: str
    width: int = 1

    def _batches(self) -> Iterator[list[Any]]:
        records = self.records()
        while batch := list(itertools.islice(records, SAMPLE_ROWS)):
            yield batch

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        for batch in self._batches():
            cells = (_cell(record, self.keys[0]) for record in batch)
            yield np.fromiter((c[0] if isinstance(c, list) and len(c) == 1 else c for c in cells), TEXT, len(batch))

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a list for each column; save it transposed, with a list for each row.")
        source = DecodedStream(entry.where, entry.length * entry.width * FLOAT.itemsize, self)
        return FlatRows(source, 0, (entry.length, entry.width), FLOAT)

    def __call__(self) -> Iterator[NDArray[Any]]:
        for row, record in enumerate(self.records()):
            cells = [_cell(record, key) for key in self.keys]
            try:
                values = np.full(self.width, np.nan) if cells in ([None], [[]]) else np.array(cells, FLOAT)
                yield values.reshape(self.width)
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(
                    f"Row {row} of {self.where} is not {self.width:,} numbers, as the first is; mend it."
                ) from error


def _width(cell: Any) -> int:
    """How many numbers a list holds, at any depth. JSON writes NaN as null."""
    if not isinstance(cell, list):
        return 0
    items = np.array(cell, object).ravel().tolist()
    return len(items) if set(map(type, items)) - {NoneType} in ({int}, {float}, {int, float}, {bool}) else 0


def _column(file: str, name: str, records: Records, key: str | None, rows: int, sample: list[Any]) -> Entry:
    cells = [cell for record in sample if (cell := _cell(record, key)) is not None]
    where = f"{file}:{name}" if name else file
    if (width := next(filter(None, map(_width, cells[:16])), 0)) > 1 and isinstance(cells[0], list):
        return Entry(file, name, (rows, width), FLOAT, _KeyStore(records, (key,), where, width), layout="lists")
    kinds = set(map(type, cells))
    dtype = np.dtype(np.int64) if kinds == {int} else FLOAT if kinds and kinds <= {int, float} else TEXT
    distinct = is_counter(cells) if kinds == {int} else dtype == TEXT and len(set(map(str, cells))) == len(cells)
    return Entry(file, name, (rows,), dtype, _KeyStore(records, (key,), where), distinct=distinct, layout="column")


def _gather(file: str, records: Records, columns: list[Entry]) -> Entry:
    keys = tuple(entry.name for entry in columns)
    store = _KeyStore(records, keys, file, len(keys))
    return Entry(file, "", (columns[0].length, len(keys)), FLOAT, store, columns=keys, layout="columns")


def _table(text: TextFile, kind: str, records: Records, rows: int) -> Container:
    name, sample = text.file.name, list(itertools.islice(records(), SAMPLE_ROWS))
    if not sample or not isinstance(sample[0], dict):
        return Container(text.file, kind, [_column(name, "", records, None, rows, sample)])
    keys = dict.fromkeys(key for record in sample if isinstance(record, dict) for key in record)
    size_limits.check_shape(name, 1, max(len(keys) - 64, 1))
    entries = [_column(name, key, records, key, rows, sample) for key in keys]
    return Container(text.file, kind, entries, partial(_gather, name, records))


@dataclass(frozen=True, eq=False)
class _ParsedRecords:
    items: list[Any]

    def __call__(self) -> Iterator[Any]:
        return iter(self.items)


def _is_record(line: str, kinds: type | UnionType) -> bool:
    try:
        return isinstance(json.loads(line), kinds)
    except (ValueError, RecursionError):
        return False


def _head(text: TextFile) -> str:
    """The first lines, cut off where a document's line is longer than a row's may be."""
    head = ""
    for block in text.blocks(whole_lines=False):
        head += block
        if head.count("\n") > SAMPLE_LINES or len(head) > size_limits.MAX_CELL_BYTES:
            break
    return head


def _is_lines(head: str) -> bool:
    """Objects under a stray line count too: cut at their commas, they would pass for a table."""
    filled = list(itertools.islice(filter(_is_filled, head.split("\n")), SAMPLE_LINES))
    return len(filled) > 1 and (_is_record(filled[0], dict | list) or all(_is_record(x, dict) for x in filled[-2:]))


def open_json(text: TextFile) -> Container | None:
    """None for text that only looks like JSON."""
    name, first = text.file.name, _head(text)
    if _is_lines(first):
        return _table(text, "JSON Lines", _Lines(text), sum(map(_is_filled, text.lines())))
    if not first.lstrip().startswith(("[", "{")):
        return None
    if text.file.size > LARGEST_DOCUMENT:
        raise InputError(f"{name} is past the limit of {LARGEST_DOCUMENT:,} bytes for JSON; write it as JSON Lines.")
    try:
        document = json.loads("".join(text.blocks(whole_lines=False)))
    except (ValueError, RecursionError) as error:
        if "\n" not in first and getattr(error, "msg", "") == "Extra data":
            next(text.lines())  # names the limit, if these are lines that are past it
        if first.lstrip("[ \n").startswith('{"') or first.count("\n") <= 1 or first.lstrip()[1:2] == "\n":
            raise InputError(f"{name} is damaged or incomplete JSON; write it again.") from error
        return None
    if isinstance(document, list):
        return _table(text, "JSON", _ParsedRecords(document), len(document))
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    flat = not any(isinstance(item, list) for value in lists.values() for item in value[:1])
    if os.path.basename(name).startswith("part-") and flat and len(lists) < len(document):  # Spark's, with one row
        return _table(text, "JSON Lines", _ParsedRecords([document]), 1)
    if not lists:
        raise InputError(f"{name} is a JSON object with no list in it; write a list with a value for each row.")
    entries = [_column(name, key, _ParsedRecords(v), None, len(v), v[:SAMPLE_ROWS]) for key, v in lists.items()]
    return Container(text.file, "JSON", entries)
