"""Cells that hold lists or records, as annotation tools write them, as plain columns."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.rows import READ_VALUES
from spr_cli.data.formats.container import TEXT, Entry
from spr_cli.data.labels.values import several_labels
from spr_cli.data.storage.in_memory import ArrayStore

NESTED, RAGGED = "nested", "lists of several lengths"
SEQUENCES = (list, tuple, np.ndarray)
NUMPY_SCALAR = re.compile(r"np\.\w+\(('[^']*'|[-.0-9]+)\)")
NUMPY_GAP = re.compile(r"(?<=['0-9])\s+(?=['0-9-])")  # it prints ['a' 'b']


def is_listed(entry: Entry) -> bool:
    """Whether a line may have several values."""
    return entry.layout == RAGGED or not entry.vector


def unnested(entries: Sequence[Entry]) -> Iterator[Entry]:
    """A field of a record becomes a column such as annotations.user. In a list of records, it is a list too."""
    for entry in entries:
        if (cells := _nested_cells(entry)) is None:
            yield entry
            continue
        lines = [_fields(entry.name, cell) for cell in cells]
        for name in dict.fromkeys(name for line in lines for name in line) or [entry.name]:
            yield _column(replace(entry, name=name, binary=False), [_alone(line.get(name)) for line in lines])


def _nested_cells(entry: Entry) -> list[Any] | None:
    """None for a column of plain values, or of lists of numbers that are an array already."""
    if entry.layout == "lists" and entry.numeric and entry.width:
        from spr_cli.data.tables.table import Columns
        from spr_cli.data.tables.values import rectangle

        batches = entry.store.table.batches(entry.store.names) if isinstance(entry.store, Columns) else ()
        if all((rectangle(batch[0]) or [0, 0])[1] == (entry.width,) for batch in batches):
            return None
    elif entry.layout != "lists" and not (entry.dtype == TEXT if len(entry.shape) == 1 else entry.from_text):
        return None
    with suppress(InputError, ValueError, SyntaxError, TypeError, RecursionError, StopIteration):
        head = next(entry.store.values(entry)).tolist()
        spelt = entry.from_text and next(filter(None, head), "").startswith(("[", "{"))
        mark = None if spelt else _joiner(head[:256])
        if spelt or mark or entry.layout == "lists" or {dict, *SEQUENCES} & set(map(type, head)):
            cells = [cell for block in entry.store.values(entry) for cell in block.tolist()][: entry.length]
            if mark:
                return [cell.split(mark) if isinstance(cell, str) else cell for cell in cells]
            with warnings.catch_warnings(action="ignore"):  # of a backslash in a text
                return list(map(_parsed, cells)) if spelt else cells
    return None


def _joiner(cells: list[Any]) -> str | None:
    """The mark in cells such as cat|cat|dog. Neither a name nor a set of labels says the same thing twice."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    for mark in "|;,":
        lists = ([item for item in map(str.strip, text.split(mark)) if item] for text in texts)
        if 4 * sum(len(set(items)) < len(items) for items in lists) > len(texts):
            return mark
    return None


def _parsed(cell: str) -> Any:
    """As JSON, Python or NumPy spells it."""
    if not cell.startswith(("[", "{")):
        return cell
    with suppress(ValueError):
        return json.loads(cell)
    cell = NUMPY_SCALAR.sub(r"\1", cell)
    return ast.literal_eval(cell if "," in cell else NUMPY_GAP.sub(",", cell))


def _fields(name: str, cell: Any) -> dict[str, Any]:
    if isinstance(cell, dict):
        return {path: each for key, item in cell.items() for path, each in _fields(f"{name}.{key}", item).items()}
    if not isinstance(cell, SEQUENCES):
        return {} if cell is None or cell == "" else {name: cell}
    items = [_fields(name, item) for item in cell]
    return {path: [item.get(path) for item in items] for path in dict.fromkeys(k for item in items for k in item)}


def _alone(cell: Any) -> Any:
    """A list of one value is that value, at any depth."""
    if not isinstance(cell, list):
        return cell
    return _alone(cell[0]) if len(cell) == 1 else list(map(_alone, cell))


def _column(entry: Entry, cells: list[Any]) -> Entry:
    sizes = {len(cell) if isinstance(cell, list) else 1 for cell in cells}
    if len(sizes) == 1 and sizes != {1}:
        return _held(entry, [item for cell in cells for item in cell], (len(cells), *sizes), NESTED)
    return _held(entry, cells, (len(cells),), NESTED if sizes == {1} else RAGGED)


def _held(entry: Entry, values: list[Any], shape: tuple[int, ...], layout: str) -> Entry:
    store = ArrayStore(np.fromiter(values, TEXT, len(values)))
    return replace(entry, stored_shape=shape, dtype=TEXT, store=store, layout=layout, flipped=False, count=None)


def blocks(entry: Entry) -> Iterator[NDArray[Any]]:
    """Its values, line by line."""
    if entry.width == 1:
        yield from entry.values()
    elif entry.numeric:
        rows, step = entry.rows(), max(READ_VALUES // 4 // entry.width, 1)
        yield from (rows.read(start, start + step).ravel() for start in range(0, entry.length, step))
    elif entry.layout == NESTED or (not entry.flipped and entry.length >= entry.width):
        yield from replace(entry, stored_shape=(entry.length * entry.width,), count=None).values()
    else:
        text = "{where} is a table of text that is stored by columns; store it with a line for each row."
        raise InputError.of("votes_not_readable", text, where=entry.where)


def _lists(entry: Entry) -> list[Any]:
    if entry.layout == "lists":  # as rows of features, long identifiers would be rounded
        return [cell for block in entry.store.values(entry) for cell in block.tolist()]
    values = [value for block in blocks(entry) for value in block.tolist()]
    return values if entry.width == 1 else [values[k : k + entry.width] for k in range(0, len(values), entry.width)]


def spread(entries: Sequence[Entry]) -> tuple[Ints, list[Entry]]:
    """The line of each item in the lists of the first column, and all the columns with a value for each such item."""
    columns, flat = list(map(_lists, entries)), []
    sizes = [len(cell) if isinstance(cell, list) else 1 for cell in columns[0]]
    for entry, cells in zip(entries, columns, strict=True):
        values: list[Any] = []
        for size, cell in zip(sizes, cells, strict=True):
            listed = isinstance(cell, list)
            if len(cell) != size if listed else size > 1 and cell is not None:
                raise several_labels(entry.where, f"its lists are not as long as those of {entries[0].name}")
            values += cell if listed else [cell] * size
        flat.append(_held(entry, values, (len(values),), NESTED))
    return np.repeat(np.arange(len(sizes)), sizes), flat
