"""Rows as CSV or JSON Lines. A row of an array is a list in one cell."""

import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.messages import Message
from spr_cli.core.text import guard_cell
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.values import Batch, Values, as_numpy, as_objects
from spr_cli.reports.export.cells import as_json, as_text
from spr_cli.reports.tables import NEEDS_QUOTES

# One number or several, in any country's spelling, or the dash that stands for a missing one.
NUMBERS = re.compile(r"([-+]?([\d.,]++(e[-+]?\d+)?|inf|nan)(\s+|$)|[-+]?[\d.]++(e[-+]?\d+)?,)++|-", re.IGNORECASE)
STEP_VALUES = 1 << 18


def _numbers(array: NDArray[Any], json: bool) -> list[str]:
    """Each in the fewest digits that give back its type's value."""
    flat = array.reshape(-1)
    if flat.dtype.kind == "b":
        cells = np.where(flat, *(("true", "false") if json else ("True", "False"))).tolist()
    else:
        cells = (
            flat.astype(str).tolist()
            if flat.dtype.kind == "f" and flat.itemsize != 8
            else list(map(str, flat.tolist()))
        )
    if flat.dtype.kind == "f":
        for place in np.flatnonzero(~np.isfinite(flat) if json else np.isnan(flat)).tolist():
            cells[place] = "null" if json else "nan" if array.ndim > 1 else ""
    for size in array.shape[:0:-1]:
        cells = [f"[{', '.join(cells[start : start + size])}]" for start in range(0, len(cells), size)]
    return list(cells)


def _cells(values: Values, json: bool) -> tuple[list[str], bool]:
    """The values as text, and whether they are numbers."""
    array = as_numpy(values)
    if array.dtype.kind in "biuf" and array.size:
        return _numbers(array, json), True
    cells = [None if cell != cell else cell for cell in as_objects(array if array.dtype.kind == "O" else values)]
    return list(map(as_json if json else as_text, cells)), False


def _in_steps(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Text takes far more memory than the numbers that it spells."""
    for batch in batches:
        width = sum(as_numpy(values[:1]).size for values in batch.values())
        step, rows = max(STEP_VALUES // max(width, 1), 1), len(next(iter(batch.values())))
        yield from ({name: values[k : k + step] for name, values in batch.items()} for k in range(0, rows, step))


def _write(file: IO[bytes], lines: Iterator[str]) -> None:
    file.write("".join(lines).encode("utf-8", "backslashreplace"))


def write_json_lines(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Batch]) -> list[Message]:
    keys = [f"{as_json(name)}: " for name in chosen.empty]
    for batch in _in_steps(batches):
        rows = zip(*(_cells(values, json=True)[0] for values in batch.values()), strict=True)
        _write(file, (f"{{{', '.join(map(str.__add__, keys, row))}}}\n" for row in rows))
    return []


def _guarded(cell: str) -> str:
    return cell if cell.startswith("'") or (safe := guard_cell(cell)) is cell or NUMBERS.fullmatch(cell) else safe


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell


def write_csv(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Batch]) -> list[Message]:
    guarded: dict[str, int] = {}
    _write(file, iter([",".join(_quoted(_guarded(name)) for name in chosen.empty), "\n"]))
    for batch in _in_steps(batches):
        columns = []
        for name, values in batch.items():
            cells, numbers = _cells(values, json=False)
            if numbers:
                columns.append([f'"{cell}"' for cell in cells] if cells[0][:1] == "[" else cells)
                continue
            safe = list(map(_guarded, cells))
            if safe != cells:
                guarded[name] = guarded.get(name, 0) + sum(map(str.__ne__, safe, cells))
            columns.append(list(map(_quoted, safe)))
        _write(file, ((",".join(row) or '""') + "\n" for row in zip(*columns, strict=True)))
    text = (
        "{cells:,} cells in {columns} start as formulas do, so each has gained an apostrophe that keeps a spreadsheet "
        "from running it. To keep the text exactly, export as .parquet or .jsonl."
    )
    columns_named = ", ".join(map(repr, list(guarded)[:8]))
    return [Message("cells_guarded", text, cells=sum(guarded.values()), columns=columns_named)] if guarded else []
