"""Where the identifiers for a join are: beside the data, in a source that the user named, or in the other file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spr_cli.core.arrays import Ids
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten
from spr_cli.data.address import Address
from spr_cli.data.dataset import Origin, StoredLabels
from spr_cli.data.discovery import arrays
from spr_cli.data.formats.detect import open_container
from spr_cli.data.id_index import STRINGS
from spr_cli.data.join import MOST_GUESSES, IdColumn, find_join, id_columns, other_columns, plain_name, texts
from spr_cli.data.loader import and_others, in_group, mismatch
from spr_cli.data.storage.files import InputFile, open_file


def same_files(these: Sequence[Address], those: Sequence[Address]) -> bool:
    return {open_file(address.file).path for address in these} == {open_file(address.file).path for address in those}


def _read(places: Sequence[tuple[InputFile, str | None, str]], rows: int | None = None) -> Ids:
    """`places` are a file, a name and a group."""
    blocks: list[Ids] = []
    for file, name, group in places:
        lengths = [rows] if rows and len(places) == 1 else []
        with open_container(file, name, lengths) as container:
            exact = [entry.as_column() for entry in container.entries if entry.name == name]
            entry = exact[0] if len(exact) == 1 else None
            blocks += texts(
                entry or arrays.choose_array(container, in_group(container, name, group), arrays.IDS, lengths)
            )
    ids: Ids = np.concatenate(blocks)
    if rows not in (None, len(ids)):
        raise mismatch(and_others(places[0][0].name, len(places)), len(ids), "identifiers", rows or 0)
    return ids


def _column(origins: Sequence[Origin], name: str) -> IdColumn:
    first, rows = origins[0], sum(origin.rows for origin in origins)
    read = partial(_read, [(origin.file, name, "") for origin in origins], rows)
    where = and_others(f"{first.file.name}:{name}", len(origins))
    head, guessed = partial(_head, first.file, name, first.rows), name not in first.id_columns
    return IdColumn(name.rpartition("/")[2], where, read, head=head, guessed=guessed)


def _head(file: InputFile, name: str, rows: int) -> Ids:
    with open_container(file, name, [rows]) as container:
        return next(texts(next(entry.as_column() for entry in container.entries if entry.name == name)))


def own_ids(origins: Sequence[Origin]) -> list[IdColumn]:
    """The identifiers, known or guessed, that every one of these files has."""
    each = [dict.fromkeys((*origin.id_columns, *origin.other_columns)) for origin in origins]
    return [_column(origins, name) for name in (each[0] if each else ()) if all(name in other for other in each)]


def stated_ids(address: Address, origins: Sequence[Origin]) -> IdColumn:
    """Those that the user named, for the rows of `origins` if there are any."""
    if address.file:
        places = [(open_file(each.file), address.name, "") for each in address.matches()]
    else:
        places = [(origin.file, address.name, origin.group) for origin in origins]
    where = places[0][0].name + (f":{address.name}" if address.name else "")
    read = partial(_read, places, sum(origin.rows for origin in origins) or None)
    return IdColumn((address.name or "").rpartition("/")[2], and_others(where, len(places)), read, stated=True)


def ids_of(given: StoredLabels) -> list[IdColumn]:
    """All that may identify the rows: those named, and those beside the features or the labels."""
    ids = given.ids
    found = [] if ids is None else [IdColumn(given.ids_name, given.ids_name or "the ids", lambda: ids, stated=True)]
    if given.partners is None:
        found += [*own_ids(given.origins), *own_ids(given.label_origins)]
    else:
        # With labels alone, `origins` are theirs, and not in the order of the rows.
        found += own_ids(given.origins) if given.origins[0].file != given.label_origins[0].file else []
        found += [_in_row_order(column, given) for column in own_ids(given.label_origins)]
    names = [column.name for column in found]
    return [column for place, column in enumerate(found) if column.name not in names[:place]]


def _in_row_order(column: IdColumn, given: StoredLabels) -> IdColumn:
    return replace(column, read=lambda: np.append(column.ids, np.array([""], STRINGS))[given.partners])


def check_same_order(given: StoredLabels, origins: Sequence[Origin], warnings: list[Message]) -> None:
    """Tables of numbers are read as a stream, so they cannot be put in the data's order as labels can."""
    if [origin.file for origin in origins] == [origin.file for origin in given.origins]:
        return
    join = find_join(ids_of(given), own_ids(origins), warnings)
    if join and len(moved := np.flatnonzero((join.lines != join.firsts) & (join.ours.ids != ""))):
        text = (
            "Row {row} is {one!r} in {ours}, but {other!r} in {theirs}. Tables of numbers are matched by position, "
            "so save both in one order."
        )
        row, ours, theirs = int(moved[0]), join.ours, join.theirs
        fields = {"one": shorten(ours.ids[row], 80), "other": shorten(theirs.ids[row], 80)}
        raise InputError.of("rows_in_another_order", text, row=row, ours=ours.where, theirs=theirs.where, **fields)


def ids_beside(
    addresses: Sequence[Address], role: arrays.Role, ours: Sequence[IdColumn], labels: Mapping[Path, str] | None = None
) -> list[IdColumn]:
    """What may match `ours`, beside the array that plays `role` in these files. `labels` names their labels in use."""
    wanted, shared = [each.name for each in ours if not each.guessed], {plain_name(each.name) for each in ours}
    guessed: set[str] = set()
    found: dict[str, list[Ids]] | None = None
    for address in addresses:
        with open_container(file := open_file(address.file), address.name) as container:
            if len(container.entries) < 2:
                return []
            try:
                entry = arrays.choose_array(container, address.name, role, (), (labels or {}).get(file.path))
            except InputError:
                return []  # the number of rows may yet tell which is meant
            beside = {column.name: column for column in id_columns(container, entry, wanted)}
            for column in [e for e in other_columns(container, entry, wanted) if plain_name(e.leaf) in shared]:
                with suppress(InputError):  # bytes that are no text identify nothing
                    if column.name in guessed or (len(guessed) < MOST_GUESSES and next(texts(column)).size):
                        beside[column.name] = column
                        guessed.add(column.name)
            if role is arrays.IDS and entry.width == 1:
                beside[entry.name] = entry
            found = {name: [] for name in beside} if found is None else found
            found = {name: [*blocks, *texts(beside[name])] for name, blocks in found.items() if name in beside}
        if not found:
            return []
    where = {name: and_others(f"{addresses[0].file}:{name}", len(addresses)) for name in found or ()}
    return [
        IdColumn(name.rpartition("/")[2], where[name], partial(np.concatenate, blocks), guessed=name in guessed)
        for name, blocks in (found or {}).items()
        if blocks
    ]
