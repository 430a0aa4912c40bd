"""Matching the lines of another file to the data's rows, by the identifiers that both carry.

Columns with the usual names of identifiers go first, and then any that both files have under one name and whose values
nearly all differ. Of several pairs, the one that matches the most rows is taken. Serial numbers need more care, since
each file may only be counting its own lines.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ids, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Container, Entry, Unreadable
from spr_cli.data.id_index import NOT_FOUND, STRINGS, IdIndex, stripped
from spr_cli.data.labels.classes import category
from spr_cli.data.labels.values import as_text

SERIAL_SPREAD = 10  # whole numbers that fill a tenth of their range may be any file's own count of its lines
MOST_GUESSES = 8  # each costs a read of both files, and two wide tables may share hundreds of names
NEARLY_ALL = 0.9


def texts(entry: Entry) -> Iterator[NDArray[Any]]:
    if entry.width > 1:
        raise InputError(f"{entry.where} has {entry.width:,} values a row, and identifiers have one; name another.")
    for block in entry.values():
        try:
            if entry.categories is not None:
                yield np.array([as_text(category(entry, code)) for code in block.tolist()], STRINGS)
            elif block.dtype.kind in "iuU":
                yield block.astype(block.dtype.newbyteorder("=")).astype(STRINGS)
            else:
                cells = block.tolist()
                if entry.from_text or set(map(type, cells)) != {str}:
                    cells = list(map(str.strip if entry.from_text else as_text, cells))
                yield np.array(cells, STRINGS)
        except (UnicodeError, TypeError) as error:
            raise InputError(f"{entry.where} holds text that is not valid Unicode; write it as UTF-8.") from error


def _columns_beside(container: Container, beside: Entry) -> Iterator[Entry]:
    for entry in map(Entry.as_column, container.entries):
        if entry.name == beside.name or isinstance(entry.store, Unreadable):
            continue
        near = entry.group in (beside.group, "obs") and not names.in_other_splits(entry.name, beside.name)
        if near and entry.vector and entry.length == beside.length:
            yield entry


def id_columns(container: Container, beside: Entry, wanted: Sequence[str] = ()) -> list[Entry]:
    """The arrays that may identify the rows of `beside`: those with a usual name, or a `wanted` one."""

    def suits(entry: Entry) -> bool:
        match = names.as_ids(entry.leaf)
        # As numbers, a `row` or an `index` is a position. As text, it names something.
        unusual = match == names.Match.MAYBE or entry.index or not entry.leaf
        text = not entry.numeric and (entry.distinct or not container.gather)
        return match == names.Match.USUAL or entry.leaf in wanted or (unusual and text)

    taken = set(beside.columns)
    return [entry for entry in _columns_beside(container, beside) if entry.name not in taken and suits(entry)]


def other_columns(container: Container, beside: Entry, wanted: Sequence[str] = ()) -> list[Entry]:
    """The rest of the texts and whole numbers, likeliest first. Only their values can show them to be identifiers."""

    def suits(entry: Entry) -> bool:
        numbered = entry.leaf.isdigit() or (entry.name in taken and entry.leaf[-1:].isdigit())
        classes = names.Match.USUAL in (names.as_labels(entry.leaf), names.as_truth(entry.leaf))
        return not (numbered or classes or entry.binary or entry.name in usual)

    taken, usual = set(beside.columns), {entry.name for entry in id_columns(container, beside, wanted)}
    found = [entry for entry in _columns_beside(container, beside) if entry.dtype.kind in "iuOSUT" and suits(entry)]
    return sorted(found, key=lambda entry: (not entry.distinct, entry.name in taken, entry.numeric))


def plain_name(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")


@dataclass(frozen=True, eq=False)
class IdColumn:
    """Identifiers that are read only if there is something to match them with."""

    name: str
    where: str
    read: Callable[[], Ids]
    stated: bool = False  # by the user, as the data's identifiers
    head: Callable[[], Ids] | None = None  # reads only the first few
    guessed: bool = False  # one of `other_columns`

    @cached_property
    def stored(self) -> Ids:
        return self.read()

    @cached_property
    def ids(self) -> Ids:
        return stripped(self.stored)

    @cached_property
    def serial(self) -> Ints | None:
        """The identifiers as numbers, if they are so close together that unrelated ones would overlap by chance."""
        with suppress(ValueError, OverflowError):
            numbers = self.ids.astype(np.int64)
            if int(numbers.max()) - int(numbers.min()) < SERIAL_SPREAD * len(numbers):
                return numbers
        return None

    @property
    def counts_lines(self) -> bool:
        return self.serial is not None and self.serial[0] in (0, 1) and bool((np.diff(self.serial) == 1).all())

    @property
    def starts_again(self) -> bool:
        """Whether the identifiers count up, and go back to the first, as when each shard counts its own rows."""
        if (numbers := self.serial) is None or numbers[-1] == numbers[0]:  # one repeat at the end is no count
            return False
        return set(numbers[1:][np.diff(numbers) != 1].tolist()) == {numbers[0]}


@dataclass(frozen=True, eq=False)
class Join:
    ours: IdColumn
    theirs: IdColumn
    lines: Ints  # for each of the data's rows, the first line with its identifier, or NOT_FOUND
    firsts: Ints  # the same for each line
    sure: bool = True

    @property
    def phrase(self) -> str:
        both = dict.fromkeys(column.name or column.where for column in (self.ours, self.theirs))
        return f"matched by {' and '.join(both)}"

    def partners(self, values: NDArray[Any], filled: Mask, noun: str, spell: Callable[[Any], str] = str) -> Ints:
        """The line that gives each row its value. Lines that share an identifier must agree, if they are `filled`."""
        giving = np.flatnonzero(filled)
        chosen = np.append(self.firsts, NOT_FOUND)
        chosen[self.firsts[giving]] = giving
        used = np.zeros(len(chosen), bool)
        used[self.lines] = True
        others = chosen[self.firsts[giving]]
        if len(clashes := np.flatnonzero(used[self.firsts[giving]] & (values[giving] != values[others]))):
            line, other = giving[clashes[0]], others[clashes[0]]
            text = "{where} gives {id!r} two {noun}, {one!r} and {other!r}; keep one."
            if noun == "labels":
                text += " For the labels of several annotators, use {option.votes}."
            fields = {"one": shorten(spell(values[line])), "other": shorten(spell(values[other])), "noun": noun}
            where, name = self.theirs.where, shorten(self.theirs.ids[line], 80)
            raise InputError.of("id_with_two_values", text, where=where, id=name, **fields)
        partners: Ints = chosen[self.lines]
        return partners

    def warnings(self, noun: str) -> Iterator[Message]:
        ours, theirs = self.ours, self.theirs
        if len(alone := np.flatnonzero(self.lines == NOT_FOUND)):
            text = "{count:,} of {rows:,} rows, such as {id!r}, are not in {where}, so they have no {noun}."
            fields = {"rows": len(self.lines), "id": shorten(ours.ids[alone[0]], 80), "noun": noun}
            yield Message("rows_without_partner", text, count=len(alone), where=theirs.where, **fields)
        used = np.zeros(len(self.firsts) + 1, bool)
        used[self.lines] = True
        if len(spare := np.flatnonzero(~used[self.firsts])):
            text = "{count:,} of {lines:,} lines of {where}, such as {id!r}, match no row of {data}, and are left out."
            fields = {"lines": len(self.firsts), "id": shorten(theirs.ids[spare[0]], 80), "data": ours.where}
            yield Message("lines_without_partner", text, count=len(spare), where=theirs.where, **fields)


def _one_name(ours: IdColumn, theirs: IdColumn) -> bool:
    return plain_name(theirs.name) in (plain_name(ours.name), *["id"] * ours.stated)


def _count_apart(ours: IdColumn, theirs: IdColumn) -> bool:
    """Whether one only counts its lines straight through, and the other does so anew in each shard."""
    pairs = ((ours, theirs), (theirs, ours))
    return any(one.starts_again and (np.diff(other.ids.astype(np.int64)) == 1).all() for one, other in pairs)


def _pair(ours: IdColumn, theirs: IdColumn, doubts: list[Message]) -> tuple[float, Join] | None:
    """The join by two columns and the weight of its evidence, if they are identifiers of the same things."""
    index, alike = IdIndex(theirs.ids), len(ours.ids) == len(theirs.ids)
    named, serial = _one_name(ours, theirs), ours.serial is not None and theirs.serial is not None
    if alike and (ours.ids == theirs.ids).all():
        everything = np.arange(len(ours.ids), dtype=np.int32)
        return index.distinct / (1 + serial), Join(ours, theirs, everything, everything)
    lines, firsts = index.find(ours.ids), index.firsts()
    if not (lines != NOT_FOUND).any() and theirs.ids[0].endswith(".0"):
        index = IdIndex([text.removesuffix(".0") for text in theirs.ids.tolist()])
        lines = index.find(ours.ids)
    shared = int(np.count_nonzero(np.bincount(lines + 1)[1:]))
    most = 2 * shared > min(len(ours.ids), len(theirs.ids))
    problem = ""
    if ours.serial is not None and theirs.serial is not None:
        shift = np.unique(ours.serial - theirs.serial).tolist() if alike else []
        if named and shift in ([1], [-1]):
            problem = "differ by 1 in every row, as if one counted from 0 and the other from 1"
        elif named and alike and _count_apart(ours, theirs):
            problem = "count the rows in different ways: one of them starts again"
        elif not named and most and len(shift) != 1:
            problem = "differ in order, and may be unrelated numbers; give them one name to match by them"
    if named and not shared:
        problem = f"share no identifier ({shorten(ours.ids[0], 60)!r}, {shorten(theirs.ids[0], 60)!r})"
    if problem:
        text = "{ours} and {theirs} {problem}. Rows are matched by position."
        fields = {"problem": problem, "lengths_differ": not alike}
        doubts.append(Message("ids_not_matched", text, ours=ours.where, theirs=theirs.where, **fields))
    elif named or (most and not serial):
        return shared / (1 + serial), Join(ours, theirs, lines, firsts)
    return None


def _nearly_unique(ids: Ids) -> bool:
    return IdIndex(filled := ids[ids != ""]).distinct > NEARLY_ALL * len(filled)


def _guess(ours: IdColumn, theirs: IdColumn) -> Join | None:
    """By two columns of one name that nothing marks as identifiers, if their values show position to be wrong."""
    try:
        if (ours.head and not _nearly_unique(ours.head())) or not _nearly_unique(ours.ids) or not len(theirs.ids):
            return None
    except InputError:  # such as bytes that are no text
        return None
    index, alike = IdIndex(theirs.ids), len(ours.ids) == len(theirs.ids)
    found = (lines := index.find(ours.ids)) != NOT_FOUND
    shared, alone = np.count_nonzero(found), np.count_nonzero(~found)
    # Texts that were edited in one file have no partner, and a few may come to equal another row's.
    if alike and 100 * np.count_nonzero(found & (ours.ids != theirs.ids)) <= alone:
        return None
    numbers = all(np.strings.isdecimal(np.strings.lstrip(each.ids[:100], "-")).all() for each in (ours, theirs))
    # Unrelated numbers coincide by chance.
    if not shared or (numbers and 2 * shared <= min(len(ours.ids), index.distinct)):
        return None
    if alike and not _nearly_unique(theirs.ids):
        return None
    join = Join(ours, theirs, lines, index.firsts())
    if ours.serial is None or theirs.serial is None:
        return join
    if alike and ((alone and (ours.counts_lines or theirs.counts_lines)) or _count_apart(ours, theirs)):
        return None
    return replace(join, sure=not alone and min(ours.serial.min(), theirs.serial.min()) > 1)


def guess_join(ours: Sequence[IdColumn], theirs: Sequence[IdColumn], *, insist: bool = True) -> Join | None:
    """By a column of any name that both files have. With `insist`, one that may be either file's own is an error."""
    pairs = [(one, other) for one in ours for other in theirs if _is_guess(one, other) and _one_name(one, other)]
    joins = [join for pair in pairs[:MOST_GUESSES] if (join := _guess(*pair))]
    if sure := [join for join in joins if join.sure]:
        return max(sure, key=lambda join: np.count_nonzero(join.lines != NOT_FOUND))
    if joins and insist:
        text = (
            "{ours} and {theirs} hold serial numbers that do not agree line by line. If they identify the rows, "
            "give {option.ids::{name}}. If each file has its own, and the rows are in one order, rename either column."
        )
        one, other = joins[0].ours, joins[0].theirs
        raise InputError.of("order_in_doubt", text, ours=one.where, theirs=other.where, name=one.name)
    return None


def _is_guess(ours: IdColumn, theirs: IdColumn) -> bool:
    return ours.guessed or (theirs.guessed and not (ours.stated and _one_name(ours, theirs)))


def find_join(ours: Sequence[IdColumn], theirs: Sequence[IdColumn], warnings: list[Message]) -> Join | None:
    """By the two columns that match the most rows. None means by position, with a warning if that is in doubt."""
    doubts: list[Message] = []
    pairs = [
        pair for one in ours for other in theirs if not _is_guess(one, other) and (pair := _pair(one, other, doubts))
    ]
    best = max(pairs, key=lambda pair: pair[0])[1] if pairs else None
    if best and (best.ours.stated or not (best.ours.counts_lines and best.theirs.counts_lines)):
        return best
    if best := guess_join(ours, theirs, insist=not best) or best:
        return best
    if doubts and doubts[0].fields["lengths_differ"]:
        text = "{ours} and {theirs} {problem}. Nor do they have as many rows, so they cannot be matched by position."
        raise InputError.of("ids_not_matched", text, **doubts[0].fields)
    warnings += doubts[:1]
    return None
