"""The `id` column of a sheet, in place of its row numbers or beside them."""

from collections.abc import Sequence
from dataclasses import replace

from spr_cli.answers.sheets.spelling import Classes, bare
from spr_cli.core.errors import InputError
from spr_cli.core.text import shorten
from spr_cli.data import StoredLabels
from spr_cli.data.id_index import NOT_FOUND
from spr_cli.data.id_sources import ids_of


def unique_ids(given: StoredLabels) -> bool:
    index = given.id_index
    return bool(index and index.distinct == len(index.ids) and (index.ids != "").all())


def with_own_ids(given: StoredLabels) -> StoredLabels:
    """Where the user named no identifiers: with the data's own, if it has some that do more than count its lines."""
    for column in ids_of(given) if given.ids is None else ():
        usable = not (column.guessed or column.counts_lines)
        if usable and unique_ids(keyed := replace(given, ids=column.stored, ids_name=column.name)):
            return keyed
    return given


def follow_ids(rows: Sequence[int], cells: Sequence[str], given: StoredLabels) -> list[int] | None:
    """Where each line's row is now, or NOT_FOUND. None if these are not the sheet's identifiers.

    A row stays if a spreadsheet may have made the cell of its identifier.
    """
    if (index := given.id_index) is None or not all(cells):
        return None
    found = index.find([bare(cell) for cell in cells]).tolist()
    for place, (row, cell) in enumerate(zip(rows, cells, strict=True)):
        its = index.ids[row] if 0 <= row < len(index.ids) else ""
        if its == cell or (its and (found[place] == NOT_FOUND or its.isdigit()) and Classes([its]).alike(cell)):
            found[place] = row
        elif found[place] != NOT_FOUND and index.repeated[found[place]]:
            return None
    # Lines that only trade rows among themselves were edited, as when one column is sorted. The data has not moved.
    traded = found != list(rows) and sorted(found) == sorted(rows) and len(found) < len(index.ids)
    return None if traded or found.count(NOT_FOUND) == len(found) else found


def rows_by_id(name: str, cells: Sequence[str], given: StoredLabels | None) -> list[int]:
    if given is None or (index := given.id_index) is None:
        text = "{sheet} names its rows by identifier; say where the data's are with {option.ids}"
        raise InputError.of("no_ids", text + ("." if given else " and {option.labels}."), sheet=name)
    # The apostrophe that keeps a cell as text is no part of the identifier, unless only that finds one.
    found = index.find([bare(cell) for cell in cells]).tolist()
    unmarked = [cell if row == NOT_FOUND else bare(cell) for cell, row in zip(cells, found, strict=True)]
    return list(index.rows_of(unmarked, name).tolist())


def check_agree(
    name: str, lines: Sequence[int], rows: Sequence[int], cells: Sequence[str], given: StoredLabels | None
) -> None:
    """Refuse a line whose identifier is not that of its row, in any form that a spreadsheet may have given it."""
    if given is None or given.ids is None:
        return
    for line, row, cell in zip(lines, rows, cells, strict=True):
        if not cell or row >= len(given.ids) or (its := given.ids[row].strip()) in (cell, bare(cell)):
            continue
        index = given.id_index
        if not Classes([its]).alike(cell) or (index and index.find([bare(cell)])[0] != NOT_FOUND and not its.isdigit()):
            text = (
                "Line {line:,} of {sheet} has row {row} and id {id!r}, but that row's identifier is {its!r}. "
                "Check {option.ids}. If the data was sorted since, or one column is wrong, delete that column."
            )
            fields = {"id": shorten(cell, 80), "its": shorten(its, 80)}
            raise InputError.of("row_and_id_differ", text, line=line, sheet=name, row=row, **fields)
