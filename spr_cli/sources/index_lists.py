"""Any tool's list of row indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.arrays import Ints
from spr_cli.errors import InputError
from spr_cli.sources.address import file_address
from spr_cli.sources.discovery import arrays
from spr_cli.sources.formats.container import Container, Entry
from spr_cli.sources.formats.detect import open_container
from spr_cli.sources.formats.metadata import all_values
from spr_cli.sources.labels.classes import number
from spr_cli.sources.labels.values import as_text
from spr_cli.sources.loader import with_rows
from spr_cli.sources.storage.files import InputFile, open_file

DIGITS_AND_LINES = b"0123456789\r\n"
YES = ("1", "1.0", "true", "yes")


def _plain(file: InputFile) -> NDArray[Any] | None:
    """The usual forms, parsed at speed: an index a line, or all on one line."""
    if file.read(0, 4096).translate(None, DIGITS_AND_LINES + b" ,\t"):
        return None
    content = file.read(0, file.size).strip()
    others = content.translate(None, DIGITS_AND_LINES)
    if others.translate(None, b" ,\t") or (others and (b"\n" in content or b"\r" in content)):
        return None
    content = content.replace(b",", b" ").strip()
    return np.fromstring(content, np.int64, sep=" ") if content else np.empty(0, np.int64)


def _numbers(where: str, block: NDArray[Any]) -> NDArray[Any]:
    if block.dtype.kind in "iuf":
        return block
    cells = [text for cell in block.tolist() if (text := as_text(cell).strip())]
    numbers = [number(cell) for cell in cells]
    if None in numbers:
        raise InputError(f"{where} holds {cells[numbers.index(None)][:40]!r}, which is not a row index; remove it.")
    return np.array(numbers, float)


def _marks(entry: Entry) -> NDArray[np.bool_]:
    return np.array([as_text(cell).strip().lower() in YES for cell in all_values(entry)])


def _selected(container: Container, index: Entry, rows: int) -> NDArray[np.bool_] | None:
    """A table of scores lists every row, and marks those that are meant."""
    others = [entry for entry in container.entries if entry.name != index.name and entry.shape == index.shape]
    if selected := [entry for entry in others if entry.name == "selected"]:
        return _marks(selected[0])
    if index.length == rows and (marks := [entry for entry in others if entry.binary]):
        raise InputError(
            f"{container.file.name} lists every row, and {marks[0].name!r} may mark some; give {marks[0].where} "
            f"for those that it marks, or {index.where} for all."
        )
    return None


def _stored(file: InputFile, name: str | None, rows: int) -> NDArray[Any]:
    with open_container(file, name) as container:
        entry = arrays.choose_array(container, name, arrays.INDICES)
        if not entry.vector:
            raise InputError(f"{entry.where} is a table, not a list of row indices; give one index a line.")
        if not entry.length:
            return np.empty(0, np.int64)
        if entry.dtype.kind == "b":
            return np.flatnonzero(np.concatenate(list(with_rows(entry, rows, "values").values())))
        # Unless they are asked for by name, zeros and ones are indices, and repeated ones.
        if entry.binary and (name or not entry.numeric) and entry.length == rows > 2:
            return np.flatnonzero(_marks(entry))
        index = np.concatenate([_numbers(entry.where, block) for block in entry.values()])
        selected = None if name else _selected(container, entry, rows)
        if selected is not None and len(selected) != len(index):
            raise InputError(f"{entry.where} has empty cells; give every line its row index.")
    return index if selected is None else index[selected]


def read_index_list(source: str, rows: int) -> Ints:
    """The indices in the order given. A boolean mask, or a table with `row` and `selected`, will do too."""
    address = file_address(source)
    file = open_file(address.file)
    index = None if address.name else _plain(file)
    index = _stored(file, address.name, rows) if index is None else index
    if index.dtype.kind == "f" and (odd := index != np.floor(index)).any():
        raise InputError(f"{file.name} holds {index[odd][0]}, which is not a row index; give whole numbers.")
    if (outside := (index < 0) | (index >= rows)).any():
        raise InputError(
            f"{file.name} holds the index {index[outside][0]:.0f}, which is out of range: the {rows:,} rows run "
            f"from 0 to {rows - 1}. Check that the list was made from these rows."
        )
    index = index.astype(np.int32)
    seen = np.zeros(rows, bool)
    seen[index] = True
    if np.count_nonzero(seen) < len(index):
        raise InputError(f"{file.name} has the index {np.argmax(np.bincount(index) > 1)} repeated; list each row once.")
    return index
