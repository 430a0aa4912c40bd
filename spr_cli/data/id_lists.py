"""A list that names rows by their identifiers, and whether a list of numbers is one.

Small whole numbers may be either. `select` lists rows as they are stored, so the reading that is in row order is the
likelier one. It is taken if `ids` asks for it, and refused if `ids` asks for the other. Where order does not tell,
`ids` decides, with a warning.
"""

import csv
import io
from collections.abc import Callable

import numpy as np

from spr_cli.core.arrays import Ids, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.text import unguard_cell
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.discovery import names
from spr_cli.data.formats.detect import uncompressed
from spr_cli.data.id_index import NOT_FOUND, STRINGS, IdIndex
from spr_cli.data.id_sources import ids_of
from spr_cli.data.storage.files import InputFile

CHUNK = 1 << 20


def bare_ids(file: InputFile, index: IdIndex) -> Ids | None:
    """The items of a list as `select` writes it: a line each, or ended by NULs. None for a table or an array."""
    file = uncompressed(file)
    end, blocks, rest = "\0" if b"\0" in file.read(0, CHUNK) else "\n", [], ""
    try:
        with io.TextIOWrapper(file.stream(), "utf-8-sig", newline="" if end == "\0" else None) as text:
            while chunk := text.read(CHUNK):
                *items, rest = (rest + chunk).split(end)
                blocks.append(np.array(items, STRINGS))
    except UnicodeError:
        return None
    found: Ids = np.concatenate([*blocks, np.array([rest], STRINGS)])
    found = np.compress(np.strings.strip(found) != "", found)
    # In a list saved as CSV, some are quoted, or kept from being run as formulas.
    marked = np.flatnonzero(np.strings.startswith(found, '"') | np.strings.startswith(found, "'"))
    for place in marked[index.find(found[marked]) == NOT_FOUND].tolist():
        if len(cells := next(csv.reader([found[place][: csv.field_size_limit()].replace("\n", " ")]))) == 1:
            found[place] = unguard_cell(cells[0])
    if not len(found) or index.find(found[:1])[0] != NOT_FOUND:
        return found
    first = found[0].strip()
    is_header = names.is_known(first) or (first.isidentifier() and "id" in names.words(first) and first[-1].isalpha())
    is_table = end == "\0" or any(mark in first for mark in ",;\t[{")
    return None if is_header or (is_table and not (index.find(found[:1000]) != NOT_FOUND).any()) else found


def _ascends(rows: Ints) -> bool:
    return bool((rows[1:] > rows[:-1]).all())


def _same(these: Ints, those: Ints) -> bool:
    return np.array_equal(np.sort(these), np.sort(those))


def means_ids(name: str, numbers: Ints, index: IdIndex, warn: Callable[..., None]) -> bool:
    """For valid row indices, where the user has named identifiers too. `select` lists rows in their order."""
    rows = index.find(numbers.astype(STRINGS))
    fields = {"list": name, "source": "-" if name == "standard input" else name}
    way_out = " Write {source}:id or {source}:row to say which they are."
    if (missing := rows == NOT_FOUND).any():
        # Row 0 shows that a list is of indices, where identifiers count from 1.
        if 2 * missing.sum() < len(rows) and not (_ascends(numbers) and numbers[missing].tolist() == [0]):
            text = "{list} is read as row indices, since {number} is no identifier, though most of its numbers are."
            warn(Message("list_read_as_indices", text + way_out, number=int(numbers[missing][0]), **fields))
        return False
    if _same(rows, numbers):
        return False
    if _ascends(numbers) and not _ascends(rows):
        text = "The numbers in {list} could be row indices or identifiers, which would mean different rows."
        raise InputError.of("ambiguous_list", text + way_out, **fields)
    if _ascends(numbers) or not _ascends(rows):
        text = "{list} is read as identifiers, but its numbers could be row indices too."
        warn(Message("list_read_as_ids", text + way_out, **fields))
    return True


def check_not_ids(name: str, numbers: Ints, given: StoredLabels, warn: Callable[..., None]) -> None:
    """For valid row indices, where no identifiers are named, but the data has some."""
    for column in (each for each in ids_of(given) if len(numbers) and not each.guessed):
        index = IdIndex(column.ids) if (column.head or column.read)()[0].strip().isdecimal() else None
        if index is None or index.repeated.any() or NOT_FOUND in (rows := index.find(numbers.astype(STRINGS))):
            continue
        if (_ascends(rows) or not _ascends(numbers)) and not _same(rows, numbers):
            text = (
                "The numbers in {list} could also be those of {column}, which would mean other rows. "
                "If they are, name that column with {option.ids}; if they are row indices, write {source}:row."
            )
            source = "-" if name == "standard input" else name
            message = Message("list_may_be_ids", text, list=name, column=column.where, source=source)
            if _ascends(rows) and not _ascends(numbers):
                raise InputError(message)
            warn(message)
