"""Any tool's list of rows: their indices, or their identifiers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ids, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.text import unguard_cell
from spr_cli.data.address import file_address
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.discovery import arrays, names
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.formats.metadata import all_values
from spr_cli.data.id_index import NOT_FOUND, STRINGS, IdIndex
from spr_cli.data.id_lists import bare_ids, check_not_ids, means_ids
from spr_cli.data.id_sources import ids_of
from spr_cli.data.join import MOST_GUESSES, IdColumn, texts
from spr_cli.data.labels.classes import number
from spr_cli.data.labels.values import as_text
from spr_cli.data.list_records import Record, check_labels, check_rows, read_record, warn_if_older
from spr_cli.data.loader import with_rows
from spr_cli.data.storage.files import InputFile, open_file

DIGITS_AND_LINES = b"0123456789\r\n"
NPY = b"\x93NUMPY"
ROW, ID = "row", "id"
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
        text = "{where} holds {cell!r}, which is not a row index. If it is an identifier, give {option.ids}."
        raise InputError.of("not_an_index", text, where=where, cell=cells[numbers.index(None)][:40])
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
        name = None if name == ROW and [entry.name for entry in container.entries] == [""] else name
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


def _indices(file: InputFile, name: str | None, rows: int) -> Ints:
    index = _plain(file) if name in (None, ROW) else None
    index = _stored(file, name, rows) if index is None else index
    if index.dtype.kind == "f" and (odd := index != np.floor(index)).any():
        raise InputError(f"{file.name} holds {index[odd][0]}, which is not a row index; give whole numbers.")
    if (outside := (index < 0) | (index >= rows)).any():
        text = (
            "{list} holds the index {index:.0f}, which is out of range: the {rows:,} rows run from 0 to {last}. "
            "Check that the list was made from these rows. If it holds identifiers, give {option.ids}."
        )
        fields = {"index": index[outside][0].item(), "rows": rows, "last": rows - 1}
        raise InputError.of("index_out_of_range", text, list=file.name, **fields)
    index = index.astype(np.int32)
    seen = np.zeros(rows, bool)
    seen[index] = True
    if np.count_nonzero(seen) < len(index):
        raise InputError(f"{file.name} has the index {np.argmax(np.bincount(index) > 1)} repeated; list each row once.")
    return index


def read_index_list(source: str, rows: int) -> Ints:
    """The indices in the order given. A boolean mask, or a table with `row` and `selected`, will do too."""
    address = file_address(source)
    return _indices(open_file(address.file), address.name, rows)


def read_list(source: str, given: StoredLabels, warn: Callable[..., None]) -> Ints:
    """The same for a list that must be of this data, and may hold its identifiers. `:id` or `:row` says which."""
    address = file_address(source)
    file, name = open_file(address.file), address.name
    if name == ID and given.ids is None:
        raise InputError.of("no_ids", "{list} is of identifiers; name the data's with {option.ids}.", list=source)
    if record := read_record(file):
        return _recorded(file, name, record, given, warn)
    rows, by_id = _unrecorded(file, name, given, warn)
    if not by_id:
        warn_if_older(file, given, warn)
    return rows


def _recorded(
    file: InputFile, name: str | None, record: Record, given: StoredLabels, warn: Callable[..., None]
) -> Ints:
    """By its identifiers if the data has them too, since they outlast a change of order."""
    ids = record.ids
    index = None if ids is None or name in (ROW, record.column) else given.id_index or _own_index(given, ids)
    if ids is None or index is None:
        check_rows(file, record, given, warn)
        return _indices(file, record.column if name == ROW else name, len(given.codes))
    name = record.column if name in (ID, "ids") else name
    then, order = _indices(file, name, record.total or int(record.rows.max()) + 1), np.argsort(record.rows)
    ids = ids[order[record.rows[order].searchsorted(then)]]
    unmoved = then.max(initial=0) < len(index.ids) and (index.ids[then] == ids).all()  # even repeated ones will do
    rows = then if unmoved else _rows_once(file.name, ids, index)
    if len(record.labels) and len(rows):
        order, counted = np.argsort(then), _is_serial(index.ids)  # a new dump may have counted its rows anew
        labels = record.labels[record.labelled.searchsorted(then[order])]
        check_labels(file, record, labels, given.codes[rows[order]], warn, same_rows=not counted)
    return rows


def _is_serial(ids: Ids) -> bool:
    return IdColumn("", "", lambda: ids).serial is not None


def _own_index(given: StoredLabels, ids: Ids) -> IdIndex | None:
    """A column that was not named, and holds all of a list's identifiers by no chance."""
    for column in ids_of(given)[:MOST_GUESSES]:
        with suppress(InputError):  # bytes that are no text
            if column.serial is None and NOT_FOUND not in (index := IdIndex(column.ids)).find(ids):
                return index
    return None


def _unrecorded(file: InputFile, name: str | None, given: StoredLabels, warn: Callable[..., None]) -> tuple[Ints, bool]:
    """The rows, and whether identifiers named them."""
    index, total = given.id_index, len(given.codes)
    if index is None:
        rows = _indices(file, name, total)
        if name is None and _is_bare(file):
            check_not_ids(file.name, rows, given, warn)
        return rows, False
    numbers = _plain(file) if name is None else None
    if name is None and numbers is None and file.read(0, len(NPY)) == NPY:
        with open_container(file) as container:
            numbers = _stored(file, None, total) if container.entries[0].dtype.kind in "iu" else None
    ids = bare_ids(file, index) if name in (None, ID) else None
    if numbers is not None:
        one_a_line = ids is not None and len(ids) == len(numbers)
        ids = ids if ids is not None and one_a_line else numbers.astype(STRINGS)
        padded = (np.strings.startswith(ids, "0") & (ids != "0")).any()
        may_be_rows = not padded and ((numbers >= 0) & (numbers < total)).all()
        if may_be_rows and not means_ids(file.name, numbers, index, warn):
            return _indices(file, None, total), False
    if ids is None:
        return _from_table(file, name, given, index)
    return _rows_once(file.name, ids, index), True


def _is_bare(file: InputFile) -> bool:
    """Whether a list has no header or name that says what its numbers are."""
    return file.read(0, len(NPY)) == NPY or file.read(0, 64).lstrip()[:1].isdigit()


def _rows_once(where: str, ids: Ids, index: IdIndex) -> Ints:
    rows = index.rows_of(ids, where)
    if (counts := np.bincount(rows, minlength=1)).max() > 1:
        raise InputError(
            f"{where} has the identifier {index.ids[counts.argmax()][:80]!r} repeated; list each row once."
        )
    return rows


def _from_table(file: InputFile, name: str | None, given: StoredLabels, index: IdIndex) -> tuple[Ints, bool]:
    """The rows of a table or an array, by its row indices or its identifiers. With both, they must agree."""
    total = len(given.codes)
    with open_container(file, name) as container:
        entries = container.entries
        if name:
            entries = (
                entries
                if [entry.name for entry in entries] == [""]
                else [arrays.choose_array(container, name, arrays.IDS)]
            )
        numbered = [entry for entry in entries if names.as_indices(entry.leaf) == names.Match.USUAL]
        named = [entry for entry in entries if entry.leaf.lower() in (ID, "ids", given.ids_name.lower() or ID)]
        if not numbered and not named:
            named = [entry for entry in entries if names.as_ids(entry.leaf) == names.Match.USUAL][:1]
            text = len(entries) == 1 and not entries[0].binary and (name == ID or entries[0].dtype.kind in "OSUT")
            named = named or (entries if text else [])
        if not named or not named[0].length:
            return _indices(file, name, total), False
        ids = np.concatenate(list(texts(named[0].as_column())))
        selected = None if name else _selected(container, named[0], total)
        ids = ids if selected is None else ids[selected]
        ids = np.array(list(map(unguard_cell, ids.tolist())), STRINGS) if named[0].from_text else ids
    if not numbered or numbered[0] is named[0]:
        return _rows_once(file.name, ids, index), True
    rows = _indices(file, name, total)
    if len(rows) != len(ids) or (index.ids[rows] != np.strings.strip(ids)).any():
        raise InputError(
            f"In {file.name}, the row indices and the identifiers name different rows, so it is of other data or of "
            f"another order. To go by the identifiers, give {named[0].where}."
        )
    return rows, True
