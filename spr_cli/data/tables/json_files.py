"""JSON Lines with an object for each row, and JSON with a list, a list of objects, or an object of lists."""

import itertools
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container
from spr_cli.data.tables.arrow import SAMPLE_ROWS, as_container
from spr_cli.data.tables.table import Table
from spr_cli.data.tables.text import TextFile
from spr_cli.data.tables.values import JSON, as_json, common_type, from_objects, json_column

LARGEST_DOCUMENT = 1 << 27  # parsed whole, it takes several times its size
SAMPLE_LINES = 8
USUAL_TYPES = {"str": pa.string(), "int": pa.int64(), "float+int": pa.float64()}
FILLED = re.compile(rb"(?!//)\s*[^#\s]")


@dataclass(frozen=True)
class JsonTable(Table):
    """Until it is `typed`, the schema is that of the first rows, and a later batch may depart from it."""

    text: TextFile
    spans: tuple[tuple[int, int], ...] = ()  # of each part of JSON Lines
    items: list[Any] | None = field(default=None, compare=False)  # of a document, which PyArrow cannot parse
    key: str = ""  # of those items in the document
    objects: bool = True  # otherwise each record is the value of the one column, which has no name
    settled: bool = False

    def records(self, part: int, most: int | None = None) -> list[dict[str, Any]]:
        items = (self.items or [])[:most]
        lines = enumerate(self.text.read(*self.spans[part]).splitlines()) if self.spans else ()
        for k, line in itertools.islice((found for found in lines if FILLED.match(found[1])), most):
            try:
                items.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                place = f"Line {self.text.line_at(self.spans[part][0]) + k:,} of {self.file.name}"
                raise InputError(f"{place} is damaged or incomplete JSON; mend or remove it.") from error
        return [{"": item} if not self.objects else item if isinstance(item, dict) else {} for item in items]

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        schema = pa.schema(map(self.schema.field, names))
        for part in parts:
            if (batches := self._by_arrow(schema, part)) is None:
                records = self.records(part)
                batches = [pa.record_batch([self._column(records, each) for each in schema], names)]
            yield from batches

    def _by_arrow(self, schema: Any, part: int) -> Any:
        """None where the lines do not fit the schema, or have comments among them."""
        if self.spans and self.objects and not re.search("null|extension", str(schema.types)):
            block = self.text.read(*self.spans[part])
            reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
            with suppress(pa.ArrowException):
                table = arrow_json.read_json(pa.BufferReader(block), reading, parsing)
                table.validate(full=True)
                return table.to_batches() if len(table) == self.parts[part] else None
        return None

    def _column(self, records: list[dict[str, Any]], column: Any) -> Any:
        name = column.name
        if self.settled and column.type == JSON:
            return json_column(as_json(record[name]) if name in record else None for record in records)
        cells = [record.get(name) for record in records]
        return pa.array(cells, column.type) if self.settled else from_objects(cells)

    def typed(self, features: Collection[str]) -> Table:
        kinds: dict[str, Any] = {}
        for part in range(len(self.parts)):
            for name, cells in _columns(self.records(part)).items():
                kind = from_objects(cells).type
                kinds[name] = common_type([kinds.get(name, kind), kind], JSON)
        return replace(self, schema=pa.schema(kinds), settled=True)

    def verbatim(self) -> Table:
        names = (name for part in range(len(self.parts)) for record in self.records(part) for name in record)
        return replace(self, schema=pa.schema(dict.fromkeys(names, JSON)), settled=True)


def _columns(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _likely_type(cells: list[Any]) -> Any:
    """By the first rows. PyArrow's own guess would import pandas, so it is asked only about unusual columns."""
    cells = [cell for cell in cells if cell is not None]
    if cells and isinstance(cells[0], list):  # a word in a later list is refused, with its row, when it is read
        inner = _likely_type([item for cell in cells if isinstance(cell, list) for item in cell])
        return pa.list_(_likely_type(cells[0]) if inner == JSON else inner)
    if 2 * sum(type(cell) is float for cell in cells) > len(cells):  # so is a word among decimals
        return pa.float64()
    kinds = "+".join(sorted(kind.__name__ for kind in set(map(type, cells))))
    small = "int" not in kinds or all(abs(cell) < 2**53 for cell in cells if type(cell) is int)
    return USUAL_TYPES[kinds] if small and kinds in USUAL_TYPES else from_objects(cells).type


def _listed(table: JsonTable) -> Container:
    """With the types of the first rows."""
    first = next((part for part, rows in enumerate(table.parts) if rows), 0)
    top = replace(table, objects=False).records(first, 1)
    table = replace(table, objects=table.objects and bool(top) and isinstance(top[0][""], dict))
    sample = table.records(first, SAMPLE_ROWS)
    size_limits.check_shape(table.file.name, 1, max(len(set().union(*sample)) - 64, 1))
    kinds = {name: _likely_type(cells) for name, cells in _columns(sample).items()} or {"": pa.null()}
    container = as_container(replace(table, schema=pa.schema(kinds)))
    container.entries = [replace(e, dtype=TEXT) if e.binary and e.dtype.kind == "b" else e for e in container.entries]
    return container if table.objects else replace(container, gather=None, table=None)


def _document(text: TextFile, kind: str, items: list[Any], key: str = "") -> JsonTable:
    return JsonTable(text.file, kind, (len(items),), None, text, items=items, key=key)


def _is_record(line: str, kinds: type | UnionType) -> bool:
    try:
        return isinstance(json.loads(line), kinds)
    except (ValueError, RecursionError):
        return False


def _is_lines(head: str) -> bool:
    """Objects under a stray line count too: cut at their commas, they would pass for a table."""
    lines = (found[0] for found in re.finditer(r"[^\r\n]+", head))
    filled = list(itertools.islice((line for line in lines if FILLED.match(line.encode())), SAMPLE_LINES))
    return len(filled) > 1 and (_is_record(filled[0], dict | list) or all(_is_record(x, dict) for x in filled[-2:]))


def open_json(text: TextFile) -> Container | None:
    """None for text that only looks like JSON."""
    name, first = text.file.name, text.head(size_limits.MAX_CELL_BYTES)
    if _is_lines(first):
        spans = tuple(text.spans())
        parts = tuple(sum(map(bool, map(FILLED.match, text.read(*span).splitlines()))) for span in spans)
        return _listed(JsonTable(text.file, "JSON Lines", parts, None, text, spans))
    if not first.lstrip().startswith(("[", "{")):
        return None
    if text.file.size > LARGEST_DOCUMENT:
        raise InputError(f"{name} is past the limit of {LARGEST_DOCUMENT:,} bytes for JSON; write it as JSON Lines.")
    whole = text.read(0, text.file.size)
    try:
        document = json.loads(whole)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            text.line_end(0)  # names the limit, if these are lines that are past it
        if first.lstrip("[ \r\n").startswith('{"') or first.count("\n") <= 1 or first.lstrip()[1:2] in "\r\n":
            raise InputError(f"{name} is damaged or incomplete JSON; write it again.") from error
        return None
    if isinstance(document, list):
        return _listed(_document(text, "JSON", document))
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    flat = not any(isinstance(item, list) for value in lists.values() for item in value[:1])
    if os.path.basename(name).startswith("part-") and flat and len(lists) < len(document):  # Spark's, with one row
        return _listed(_document(text, "JSON Lines", [document]))
    if not lists:
        raise InputError(f"{name} is a JSON object with no list in it; write a list with a value for each row.")
    tables = {key: replace(_document(text, "JSON", items, key), objects=False) for key, items in lists.items()}
    return Container(text.file, "JSON", [replace(_listed(t).entries[0], name=key) for key, t in tables.items()])
