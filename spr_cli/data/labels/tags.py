"""From stored values to sets of tags: a table of 0 and 1, lists in a cell, or joined text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import READ_VALUES
from spr_cli.data.formats.container import Entry
from spr_cli.data.labels.classes import Classes, LabelColumn, build_classes, category
from spr_cli.data.labels.values import as_text, encode, several_labels
from spr_cli.targets.tags import BRACKETS, JOINERS, Tags, split_tags

FIRST_ROWS = 256
ENDS = {("<", ">"): "><", ("#", ""): " #", ("|", "|"): "|"}  # around every cell, and the joiner that goes with them
Lists = tuple[Ints, NDArray[Any]]  # the length of each, or -1 for a missing one, and the items of all


@dataclass(frozen=True)
class TagColumn:
    items: LabelColumn  # of all the lists in turn. The rules for classes name them
    sizes: Ints  # of the lists, with -1 for a missing one
    form: str  # as `Tags` has it
    lists: Ints | None = None  # each row's, if some share one
    ends: tuple[str, str] = ("", "")

    @property
    def where(self) -> str:
        return self.items.where


def read_tags(entry: Entry) -> TagColumn:
    if _is_table(entry):
        return _of_table(entry, entry.width, *map(np.concatenate, zip(*_ones(entry), strict=True)))
    if entry.layout == "lists":
        return _of_lists(entry, entry.store.lists(entry))  # type: ignore[attr-defined]
    if not entry.shape or (entry.width > 1 and not entry.from_text):
        raise InputError(
            f"{entry.where} holds neither a list of tags for each row, nor a table of 0 and 1; write either."
        )
    values, rows = encode(entry.where, entry.values(), free=True)
    cells = [as_text(category(entry, value) if entry.categories else value) for value in values]
    return replace(_of_texts(entry, cells), lists=rows)


def _of_texts(entry: Entry, cells: list[str]) -> TagColumn:
    filled = list(filter(None, cells))
    listed = 2 * sum(map(bool, map(BRACKETS.fullmatch, filled))) > len(filled)
    ends = next(((a, b) for a, b in ENDS if all(cell.startswith(a) and cell.endswith(b) for cell in filled)), ("", ""))
    if ends[0] != "|" and re.search("[|;,]", "".join(filled)):  # in #cat, #dog, each mark is part of a name
        ends = "", ""
    cells = [cell.removeprefix(ends[0]).removesuffix(ends[1]) for cell in cells]
    joiner = "><" if ends[0] == "<" else _joiner(cells, ENDS.get(ends))
    lists = _parted([split_tags(cell, joiner.strip(" ") or joiner, listed) for cell in cells])
    sizes, items = np.array(list(map(len, lists))), np.array([item for each in lists for item in each], object)
    if (
        set(items) <= {"0", "1"}
        and set(sizes) <= {0, width := sizes.max()}
        and any(len(set(x)) < len(x) for x in lists)
    ):
        lines, tags = np.nonzero((items == "1").reshape(-1, width))  # a line of a table in each cell
        sizes[sizes == 0] = -1
        sizes[sizes > 0] = np.bincount(lines, minlength=len(items) // width)
        return _of_table(entry, width, sizes, tags)
    column = _of_lists(replace(entry, from_text=True), [(sizes, items)])
    return replace(column, form="list" if listed else joiner, ends=ends)


def _of_table(entry: Entry, width: int, sizes: Ints, tags: Ints) -> TagColumn:
    return TagColumn(LabelColumn(entry.where, list(range(width)), tags, False, entry.class_names), sizes, "table")


def read_plain_tags(entry: Entry) -> TagColumn | None:
    """Lists that leave no doubt. One that repeats an item holds several people's votes, and a table may."""
    if entry.layout != "lists" or _is_table(entry):
        return None
    with suppress(InputError):
        column = read_tags(entry)
        pairs = np.repeat(np.arange(len(column.sizes)), column.sizes.clip(0)) * len(column.items.values)
        if column.sizes.max() > 1 and np.diff(np.sort(pairs + column.items.places)).all():
            return column
        if column.sizes.max() > 1 and not entry.numeric:
            raise several_labels(entry.where, "some lists repeat one")
    return None


def _is_table(entry: Entry) -> bool:
    with suppress(InputError):  # lists differ in length
        if entry.numeric and entry.width > 1:
            return bool(np.isin(np.nan_to_num(entry.store.rows(entry).read(0, FIRST_ROWS)), (0, 1)).all())
    return False


def _ones(entry: Entry) -> Iterator[Lists]:
    rows, step = entry.store.rows(entry), max(READ_VALUES // entry.width, 1)
    for start in range(0, entry.length, step):
        block = rows.read(start, start + step)
        lines, tags = np.divmod(np.flatnonzero(block != 0), entry.width)
        found = block[lines, tags]
        missing = np.bincount(lines[np.isnan(found)], minlength=len(block)) == entry.width
        if (odd := (found != 1) & ~missing[lines]).any():
            raise InputError(
                f"Row {start + lines[odd][0]} of {entry.where} has {found[odd][0]:g}, but a table of tags holds only "
                "0 and 1. Mend it, or leave the whole row empty."
            )
        yield np.where(missing, -1, np.bincount(lines, minlength=len(block))), tags[found == 1].astype(np.int32)


def _of_lists(entry: Entry, blocks: Iterable[Lists]) -> TagColumn:
    sizes: list[Ints] = []

    def items() -> Iterator[NDArray[Any]]:
        for lengths, some in blocks:
            sizes.append(lengths)
            if some.dtype.kind == "f" and (soft := some[some % 1 > 0]).size:
                raise InputError(
                    f"{entry.where} has {soft[0]:g} among its tags; if it holds chances, round them to 0 and 1."
                )
            yield from [some] if len(some) else ()

    values, places = encode(entry.where, items())
    return TagColumn(
        LabelColumn(entry.where, values, places, entry.from_text, entry.class_names), np.concatenate(sizes), "list"
    )


def _joiner(cells: Sequence[str], otherwise: str | None) -> str:
    """With its spaces. Spaces alone join tags only if the words are numbers or recur, unlike those of names."""
    text = "\0".join(cells)
    for mark in JOINERS:
        ending = r"(?!(?<=\w#) )" * (mark == "#")  # as in C# Java
        if found := re.search(f" ?[{mark}]{ending} ?(?=[^\0])", text):
            return found[0]
    words = set(" ".join(cells).split())
    spaced = len(words) < len(set(filter(None, cells))) or (" " in text and all(map(str.isdigit, words)))
    return otherwise or (" " if spaced else "|")


def _parted(lists: list[list[str]]) -> list[list[str]]:
    """A tag that is made of others, with another mark, is those."""
    known = {item for each in lists for item in each}
    parts = {item: [part.strip() for part in re.split(f"[{JOINERS}]", item)] for item in known}
    joined = {item: each for item, each in parts.items() if len(each) > 1 and known.issuperset(each)}
    return [[part for item in each for part in joined.get(item, [item])] for each in lists] if joined else lists


def build_tags(columns: Sequence[TagColumn], unlabelled: Sequence[str] | None) -> Classes:
    """A row with no tag has the empty set. It has no label if its list is missing, or holds only marks for that."""
    named = build_classes([column.items for column in columns], unlabelled, of_tags=True)
    names, values = [*named.labels.names, *named.absent.values()], [*named.values, *named.absent]
    if not names or (joined := [name for name in names if "|" in name]):
        fault = (
            f"has the tag {joined[0]!r}, but | joins tags in a sheet; rename it" if names else "has no tag in any row"
        )
        raise InputError(f"{columns[0].where} {fault}.")
    target, parts, start = Tags(names, values, columns[0].form, columns[0].ends), [], 0
    for column in columns:
        places = np.repeat(np.arange(len(column.sizes), dtype=np.int32), column.sizes.clip(0))
        tags, start = named.labels.codes[start : start + len(places)], start + len(places)
        codes = target.codes_of(len(column.sizes), places[tags >= 0], tags[tags >= 0])
        empty = np.diff(target.sets.starts)[codes] == 0
        codes[empty & ((column.sizes != 0) | ("" in (unlabelled or ())))] = UNLABELLED
        parts.append(codes if column.lists is None else codes[column.lists])
    return Classes(Labels(np.concatenate(parts), target), warnings=named.warnings, markers=named.markers, target=target)
