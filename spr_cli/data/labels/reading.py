"""Labels of any kind: the one that the call asks for, or else the one that the data plainly has."""

from collections.abc import Sequence

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.formats.container import Entry
from spr_cli.data.labels.classes import Classes, LabelColumn, build_classes, read_column
from spr_cli.data.labels.numbers import NumberColumn, build_numbers, read_numbers
from spr_cli.data.labels.tags import TagColumn, build_tags, read_plain_tags, read_tags
from spr_cli.targets.target import WANTED

Column = LabelColumn | TagColumn | NumberColumn


def read_labels_of(entry: Entry, earlier: Sequence[Column] = ()) -> Column:
    """`earlier` are the columns of the files before it."""
    kind = WANTED.get().kind
    if kind == "numbers":
        return read_numbers(entry)
    if kind == "tags" or (earlier and isinstance(earlier[0], TagColumn)):
        return read_tags(entry)
    return (None if kind else read_plain_tags(entry)) or read_column(entry)


def doubts_about_lists(entry: Entry, column: Column) -> list[Message]:
    """Lists that never hold two items are read as classes, and then an empty one is no label."""
    if WANTED.get().kind or entry.layout != "lists" or not isinstance(column, LabelColumn) or None not in column.values:
        return []
    text = (
        "No list of labels holds two, so they are taken as classes, and an empty one as unlabelled. "
        "If it means that a row has no tags, say {option.target:tags}, and otherwise {option.target:classes}."
    )
    return [Message("labels_may_be_tags", text)]


def build_labels(columns: Sequence[Column], unlabelled: Sequence[str] | None) -> Classes:
    if numbers := [column for column in columns if isinstance(column, NumberColumn)]:
        return build_numbers(numbers, unlabelled, WANTED.get().tolerance)
    if len(tags := [column for column in columns if isinstance(column, TagColumn)]) == len(columns):
        return build_tags(tags, unlabelled)
    if tags:
        text = "{where} has several labels a row, and {first} has one; if all are tags, say {option.target:tags}."
        raise InputError.of("several_labels", text, where=tags[0].where, first=columns[0].where)
    return build_classes([column for column in columns if isinstance(column, LabelColumn)], unlabelled)
