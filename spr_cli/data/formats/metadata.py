"""Small arrays that describe their neighbours: a count of the rows in use, and the names of the classes."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Entry, Unreadable
from spr_cli.data.labels.values import as_text, as_value


def all_values(entry: Entry) -> list[Any]:
    return [value for block in entry.values() for value in block.tolist()]


def apply_metadata(entries: list[Entry], table: bool) -> list[Entry]:
    if table or len(entries) < 2:
        return entries
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.group].append(entry)
    shared = _class_names(groups.get("", []))
    return [entry for group in groups.values() for entry in _named(_counted(group), _class_names(group) or shared)]


def _counted(group: list[Entry]) -> list[Entry]:
    """Cut the padded arrays of a group, which are those as long as its largest table."""
    tables = [entry for entry in group if entry.numeric and len(entry.shape) > 1]
    largest = max(tables, key=lambda entry: entry.full_length * entry.width, default=None)
    count = None if group[0].name.startswith("uns/") else _count(group)  # AnnData keeps its users' notes there
    if count is None:
        return group
    padded = largest.as_column().full_length if largest else max(entry.as_column().full_length for entry in group)
    return [
        _cut(entry, count)
        if entry.as_column().full_length == padded and entry.leaf.lower() != "count"
        else replace(entry, count=None)
        for entry in group
    ]


def _cut(entry: Entry, count: int) -> Entry:
    if count <= entry.as_column().full_length:
        return replace(entry, count=count)
    reason = (
        f"{entry.where} is incomplete: the file's count is {count:,}, and it holds {entry.as_column().full_length:,} "
        "rows. Write it again, or correct the count."
    )
    return replace(entry, count=None, store=Unreadable(reason))


def _count(group: list[Entry]) -> int | None:
    for entry in group:
        if entry.leaf.lower() == "count" and entry.numeric and all(size == 1 for size in entry.shape):
            value = as_value(all_values(replace(entry, stored_shape=(1,), count=None))[0])
            if not isinstance(value, int) or value < 0:
                raise InputError(f"{entry.where} is {value}, which is no number of rows; correct or remove it.")
            return value
    return next((entry.count for entry in group if entry.count is not None), None)


def _class_names(group: list[Entry]) -> tuple[Entry, list[str]] | None:
    by_name = {entry.leaf.lower(): entry.as_column() for entry in group}
    for name in names.CLASS_NAMES:
        entry = by_name.get(name)
        if not entry or entry.dtype.kind not in "OSU" or isinstance(entry.store, Unreadable):
            continue
        # As long as the labels, it is a name for each row and not for each class.
        per_row = entry.length == max((other.length for other in by_name.values() if other is not entry), default=0)
        if entry.vector and 0 < entry.length <= size_limits.MAX_CLASSES and not per_row:
            return entry, [as_text(value) for value in all_values(replace(entry, count=None))]
    return None


def _named(group: list[Entry], found: tuple[Entry, list[str]] | None) -> list[Entry]:
    if found is None:
        return group
    source, class_names = found
    return [
        replace(entry, layout="class names")
        if entry.name == source.name
        else replace(entry, class_names=entry.class_names or class_names)
        for entry in group
    ]
