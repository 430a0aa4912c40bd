"""Rows as CSV or JSON Lines. A row of an array is a list in one cell."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from spr_cli.core.messages import Message
from spr_cli.core.text import could_evaluate
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.values import (
    JSON,
    as_json,
    is_number,
    leaf_type,
    levels,
    objects,
    plain,
    rectangle,
    spelt_times,
    texts,
    to_numpy,
)
from spr_cli.reports.tables import NEEDS_QUOTES

STEP_VALUES = 1 << 18


def _numbers(column: Any, json: bool) -> list[str] | None:
    """Each in the fewest digits that give back its type's value. None unless the rows are numbers of one shape."""
    if (
        not is_number(leaf_type(column.type))
        or column.null_count
        or not (found := rectangle(column))
        or found[0].null_count
    ):
        return None
    flat, shape = to_numpy(found[0]), found[1]
    if flat.dtype.kind == "b":
        cells = np.where(flat, *(("true", "false") if json or shape else ("True", "False"))).tolist()
    else:
        short = flat.dtype.kind == "f" and flat.itemsize < 8
        cells = flat.astype(str).tolist() if short else list(map(str, flat.tolist()))
    for place in np.flatnonzero(~np.isfinite(flat) if json else np.isnan(flat)).tolist():
        cells[place] = "null" if json else "nan" if shape else ""
    for size in shape[::-1]:
        cells = [f"[{', '.join(cells[start : start + size])}]" for start in range(0, len(cells), size)]
    return list(cells)


def _in_steps(batches: Iterator[Any]) -> Iterator[list[Any]]:
    """The columns of a few rows at a time, since text takes far more memory than the numbers that it spells."""
    for batch in batches:
        columns = list(map(plain, batch.columns))
        step = max(STEP_VALUES * len(batch) // sum(max(len(levels(c)[0]), len(batch)) for c in columns), 1)
        yield from ([column[k : k + step] for column in columns] for k in range(0, len(batch), step))


def _write(file: IO[bytes], lines: Iterable[str]) -> None:
    file.write("".join(lines).encode("utf-8", "backslashreplace"))


def _members(name: str, column: Any) -> list[str | None]:
    """A key with each of its values, or None in a row that does not have the key."""
    key = f"{as_json(name)}: "
    if column.type == JSON:
        return [text and key + text.replace("\n", " ").replace("\r", " ") for text in column.to_pylist()]
    if pa.types.is_decimal(column.type):
        return [key + ("null" if cell is None else str(cell)) for cell in column.to_pylist()]
    return [key + cell for cell in _numbers(column, json=True) or map(as_json, objects(spelt_times(column)))]


def write_json_lines(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Any]) -> list[Message]:
    for columns in _in_steps(batches):
        rows = zip(*map(_members, chosen.schema.names, columns), strict=True)
        _write(file, (f"{{{', '.join(filter(None, row))}}}\n" for row in rows))
    return []


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell


def write_csv(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Any]) -> list[Message]:
    guarded: Counter[str] = Counter()

    def as_cell(name: str, text: str | None) -> str:
        if text and could_evaluate(text):
            guarded[name] += 1
            text = f"'{text}"
        return _quoted(text or "")

    # Columns that had no header go by their places, which would be read back as a row.
    if chosen.schema.names != [str(place + 1) for place in range(len(chosen.schema))]:
        _write(file, [",".join(as_cell(name, name) for name in chosen.schema.names), "\n"])
    for columns in _in_steps(batches):
        cells = []
        for name, column in zip(chosen.schema.names, columns, strict=True):
            if numbers := _numbers(column, json=False):
                cells.append([f'"{cell}"' for cell in numbers] if numbers[0][:1] == "[" else numbers)
            else:
                cells.append([as_cell(name, text) for text in texts(column)])
        _write(file, ((",".join(row) or '""') + "\n" for row in zip(*cells, strict=True)))
    text = (
        "A spreadsheet would run {cells:,} cells in {columns} as formulas, so each has gained an apostrophe. "
        "To keep the text exactly, export as .parquet or .jsonl."
    )
    columns_named = ", ".join(map(repr, list(guarded)[:8]))
    return [Message("cells_guarded", text, cells=guarded.total(), columns=columns_named)] if guarded else []
