"""CSV that is quick to write and safe to open in a spreadsheet.

A block of a column is a table of bytes with a row for each cell, padded with NULs. Putting the columns side by
side and dropping the NULs gives the lines, with no Python loop over the rows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.text import guard_cell

BLOCK_ROWS = 1 << 14
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')

Cells = NDArray[np.uint8]


@dataclass(frozen=True)
class Named:
    """A column of `names[code]`, empty where the code is -1."""

    codes: Ints
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of_few(cls, codes: Ints, names: Sequence[str]) -> "Named":
        """Where there may be far more names than these codes use."""
        used, places = np.unique(codes, return_inverse=True)
        return cls(np.where(codes < 0, -1, places), [names[max(code, 0)] if names else "" for code in used.tolist()])

    @cached_property
    def cells(self) -> Cells:
        return _text_cells([*self.names, ""])


@dataclass(frozen=True)
class Shares:
    """A column of values from 0 to 1, to six places, empty for NaN. Much faster than full precision."""

    values: Floats

    def __len__(self) -> int:
        return len(self.values)


# Integers; booleans, as 0 and 1; floats, in full and empty for NaN; or text. In a list, None is an empty cell.
Column = Named | Shares | NDArray[Any] | Sequence[Any]


def write_csv(
    file: IO[bytes],
    columns: Mapping[str, Column],
    header: bool = True,
    progress: Callable[[str, int, int], None] | None = None,
) -> None:
    """Write columns of equal length as UTF-8. With `header=False`, add lines to a table already begun."""
    (total,) = {len(column) for column in columns.values()}
    if header:
        file.write(b",".join(map(_text_cell, columns)) + b"\n")
    for start in range(0, total, BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        file.write(join_cells([_cells(column, block) for column in columns.values()]))
        if progress:
            progress("Writing", min(block.stop, total), total)


def join_cells(columns: Sequence[Cells]) -> bytes:
    comma = np.full((len(columns[0]), 1), ord(","), np.uint8)
    lines = np.concatenate([part for cells in columns for part in (cells, comma)], axis=1)
    lines[:, -1] = ord("\n")
    text = lines.tobytes()
    return text.translate(None, b"\0") if b"\0" in text else text


def integer_cells(values: NDArray[Any]) -> Cells:
    largest = int(values.max(initial=0))
    if values.min(initial=0) < 0 or largest >> 32:
        return _byte_cells(values.astype("S"))
    return _digits(values, len(str(largest)), padding=0)


def _digits(values: NDArray[Any], width: int, padding: int) -> Cells:
    cells, rest = np.empty((width, len(values)), np.uint8), values.astype(np.uint32)
    for place in reversed(range(width)):
        higher = rest // 10
        cells[place] = rest - higher * 10 + ord("0")
        if place < width - 1:
            cells[place, rest == 0] = padding
        rest = higher
    return cells.T


def _cells(column: Column, block: slice) -> Cells:
    if isinstance(column, Named):
        return column.cells[column.codes[block]]
    if isinstance(column, Shares):
        return _share_cells(column.values[block])
    values = column[block]
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return _text_cells(values)
    if values.dtype.kind == "f":
        return _byte_cells(np.where(np.isnan(values), b"", values.astype("S")))
    return integer_cells(values)


def _share_cells(values: Floats) -> Cells:
    missing = np.isnan(values)
    millionths = np.rint(np.where(missing, 0, values).astype(np.float64).clip(0, 1) * 1e6)
    cells: Cells = np.insert(_digits(millionths, 7, padding=ord("0")), 1, ord("."), axis=1)
    cells[missing] = 0
    return cells


def _text_cells(values: Sequence[Any] | NDArray[Any]) -> Cells:
    return _byte_cells(np.array([_text_cell(value) for value in values], "S"))


def _byte_cells(values: NDArray[np.bytes_]) -> Cells:
    return values.view(np.uint8).reshape(len(values), values.itemsize)


def _text_cell(value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"%d" % int(value)
    if value is None or value != value:
        return b""
    if isinstance(value, int | float | np.number):
        return str(value).encode()
    text = value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)
    text = guard_cell(text.replace("\0", "\\x00"))
    if NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode("utf-8", "backslashreplace")
