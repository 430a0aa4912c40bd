"""Reading tables of votes a block at a time, keeping only the votes that were cast."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import READ_VALUES
from spr_cli.core.text import shorten
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery.names import natural
from spr_cli.data.formats.container import Entry
from spr_cli.data.id_index import NOT_FOUND, IdIndex
from spr_cli.data.join import texts
from spr_cli.data.labels.classes import MARKERS, Classes, LabelColumn, build_classes, category, key_of
from spr_cli.data.labels.values import Value, encode, too_many_classes
from spr_cli.data.votes.ballots import Votes
from spr_cli.data.votes.layout import Layout

ABSTENTIONS = (*MARKERS, "abstain", "Abstain", "ABSTAIN")


@dataclass(frozen=True)
class VoteTable:
    votes: Votes  # for every stored row
    annotators: tuple[str, ...]
    classes: Classes  # all that have a vote; without codes
    warnings: tuple[Message, ...]


class VoteReader:
    """Collects the votes of one or more tables. `ids` finds the rows' identifiers that go with a column's name."""

    def __init__(self, rows: int, unlabelled: Sequence[str] | None, ids: Callable[[str], IdIndex | None]) -> None:
        self._rows, self._unlabelled, self._ids = rows, unlabelled, ids
        markers = ABSTENTIONS if unlabelled is None else unlabelled
        self._abstentions = {None, *(key_of(marker.strip()) for marker in markers)}
        self._values: dict[Value, int] = {}
        self._annotators: dict[str, int] = {}
        self._cast: list[tuple[Ints, Ints, Ints]] = []  # rows, annotators, and places among the values
        self._entries: list[Entry] = []
        self._by_position = 0  # the lines so far of tables that name no rows

    def add(self, where: str, layout: Layout) -> None:
        rows = self._rows_of(where, layout)
        self._entries += layout.labels
        if layout.annotator:
            who = np.concatenate([self._numbered(block) for block in texts(_as_long(layout.annotator, len(rows)))])
            for lines, _, values in self._cells(_as_long(layout.labels[0], len(rows))):
                self._cast.append((rows[lines], who[lines], values))
            if "" in self._annotators and any((who == self._annotators[""]).any() for _, who, _ in self._cast):
                text = "{where} has a vote with no annotator; name one on every line."
                raise InputError.of("vote_without_annotator", text, where=layout.annotator.where)
            return
        used: list[tuple[Ints, Ints]] = []
        for entry in layout.labels:
            entry, first = _as_long(entry, len(rows)), len(self._cast)
            who = self._numbered(np.array([entry.leaf or "0"] if entry.width == 1 else range(entry.width), str))
            self._cast += [(rows[lines], who[columns], values) for lines, columns, values in self._cells(entry)]
            used.append(np.unique(np.concatenate([values for _, _, values in self._cast[first:]]), return_counts=True))
        if layout.guessed and len(used) > 1:
            _check_shared(layout.labels, used, len(rows))

    def finish(self, where: str) -> VoteTable:
        if self._by_position not in (0, self._rows):
            text = (
                "{where} has {lines:,} lines, not counting empty ones at its end, but the data has {rows:,} rows. "
                "Give a line for each row, in order, or add a column named row or id. A table with a line for each "
                "vote needs the columns annotator and label too."
            )
            raise InputError.of("votes_mismatch", text, where=where, lines=self._by_position, rows=self._rows)
        rows, who, places = (np.concatenate(parts) for parts in zip(*self._cast, strict=True))
        self._cast.clear()
        notes = []
        if strays := int(np.count_nonzero(rows == NOT_FOUND)):
            text = "{count:,} of the {total:,} votes in {where} are for identifiers that no row has, and are left out."
            notes.append(Message("votes_without_row", text, count=strays, total=len(rows), where=where))
            rows, who, places = (values[rows != NOT_FOUND] for values in (rows, who, places))
        if not len(rows):
            raise InputError.of("no_votes", "{where} holds no vote; check it, and {option.unlabelled}.", where=where)
        named = next((entry for entry in self._entries if entry.class_names), self._entries[0])
        from_text = any(entry.from_text for entry in self._entries)
        # Only values that some row of the data has may become classes.
        used = np.bincount(places, minlength=len(self._values)) > 0
        values, places = list(compress(self._values, used)), (used.cumsum(dtype=np.int32) - 1)[places]
        column = LabelColumn(where, values, places, from_text, named.class_names, named.first_class)
        classes = build_classes([column], self._unlabelled)
        labels = classes.labels.codes
        if not (cast := labels != UNLABELLED).all():
            rows, who, labels = rows[cast], who[cast], labels[cast]
        # In the order of their names, so that the order of lines and columns changes nothing.
        voted = np.bincount(who, minlength=len(self._annotators)) > 0
        annotators = sorted((name for name, k in self._annotators.items() if voted[k]), key=natural)
        rank = np.zeros(len(voted), np.int32)
        rank[[self._annotators[name] for name in annotators]] = np.arange(len(annotators))
        votes, warnings = _by_row(where, self._rows, rows, rank[who], labels)
        return VoteTable(
            votes,
            tuple(annotators),
            replace(classes, labels=Labels(labels[:0], classes.labels.names)),
            (*classes.warnings, *notes, *warnings),
        )

    def _numbered(self, annotators: NDArray[Any]) -> Ints:
        known = self._annotators
        return np.array([known.setdefault(name.strip(), len(known)) for name in annotators.tolist()], np.int32)

    def _cells(self, entry: Entry) -> Iterator[tuple[Ints, Ints, Ints]]:
        """The line, the column and the value's place of each vote."""
        start = 0
        for block in _blocks(entry):
            values, places = encode(entry.where, [block])
            if entry.categories is not None:
                values = [category(entry, code) for code in values]
            known = self._values
            table = [-1 if key_of(v) in self._abstentions else known.setdefault(v, len(known)) for v in values]
            if len(known) > size_limits.MAX_CLASSES:
                raise too_many_classes(entry.where)
            places = np.array(table, np.int32)[places]
            cast = np.flatnonzero(places >= 0)
            lines, columns = np.divmod(start + cast, entry.width)
            yield lines, columns, places[cast]
            start += len(block)

    def _rows_of(self, where: str, layout: Layout) -> Ints:
        """The row of the data that each line is for."""
        if layout.id and (index := self._ids(layout.id.leaf)):
            return _identified(layout.id.as_column(), index)
        if layout.row:
            return self._indices(layout.row.as_column())
        if layout.id:
            text = (
                "{where} names its rows by identifier, and the data has none: say where they are with {option.ids}. "
                "If they are row indices, counted from 0, name the column row."
            )
            raise InputError.of("votes_need_ids", text, where=layout.id.where)
        first = layout.labels[0].as_column()
        lines = (first.with_length(self._rows) or first).length
        self._by_position += lines
        return np.arange(self._by_position - lines, self._by_position, dtype=np.int32)

    def _indices(self, entry: Entry) -> Ints:
        """Row indices, or else identifiers under the name of those."""
        parts, odd = [], None
        for block in texts(entry):
            digits = np.strings.replace(block, ".0", "", np.strings.endswith(block, ".0").astype(int))
            whole = np.strings.isdecimal(digits) & (np.strings.str_len(digits) < 18)
            rows = np.where(whole, digits, str(self._rows)).astype(np.int64)
            if len(outside := np.flatnonzero(rows >= self._rows)):
                odd = str(block[outside[0]])
                break
            parts.append(rows.astype(np.int32))
        if odd is None:
            return np.concatenate(parts)
        if (index := self._ids(entry.leaf)) and index.find([odd])[0] != NOT_FOUND:
            return _identified(entry, index)
        text = (
            "{where} names row {row!r}, but the data's rows are 0 to {last:,}. "
            "Count from 0, or give identifiers and name the data's with {option.ids}."
        )
        raise InputError.of("vote_outside_rows", text, where=entry.where, row=shorten(odd, 80), last=self._rows - 1)


def _identified(entry: Entry, index: IdIndex) -> Ints:
    """NOT_FOUND where the data has no such row. It is an error if that is so on every line."""
    parts = []
    for block in texts(entry):
        parts.append(rows := index.find(block))
        if (shared := (rows != NOT_FOUND) & index.repeated[rows]).any():
            index.rows_of(block[shared], entry.where)
    if not any((rows != NOT_FOUND).any() for rows in parts):
        index.rows_of(next(texts(entry))[:1], entry.where)
    return np.concatenate(parts)


def _as_long(entry: Entry, lines: int) -> Entry:
    if (found := entry.as_column().with_length(lines)) is None:
        text = "{where} has {found:,} values, and the other columns of the votes have {lines:,}; make them agree."
        raise InputError.of("votes_mismatch", text, where=entry.where, found=entry.length, lines=lines)
    size_limits.check_rows(found.where, found.length)
    return found


def _blocks(entry: Entry) -> Iterator[NDArray[Any]]:
    """Its values, line by line."""
    if entry.width == 1:
        yield from entry.values()
    elif entry.numeric:
        rows, step = entry.rows(), max(READ_VALUES // 4 // entry.width, 1)
        yield from (rows.read(start, start + step).ravel() for start in range(0, entry.length, step))
    elif not entry.flipped and entry.length >= entry.width:
        yield from replace(entry, stored_shape=(entry.length * entry.width,), count=None).values()
    else:
        text = "{where} is a table of text that is stored by columns; store it with a line for each row."
        raise InputError.of("votes_not_readable", text, where=entry.where)


def _check_shared(entries: Sequence[Entry], used: Sequence[tuple[Ints, Ints]], lines: int) -> None:
    """A full column with values all its own is a text, a date or a note, and would make up classes."""
    users = np.bincount(np.concatenate([values for values, _ in used]))
    for entry, (values, counts) in zip(entries, used, strict=True):
        if len(values) > 1 and counts[users[values] == 1].sum() > 0.9 * lines:
            text = (
                "{where} does not look like votes: the other columns hardly share its values. "
                "List the annotators' columns, as in {file}:a,b,c or '{file}:rater_*'."
            )
            raise InputError.of("not_votes", text, where=entry.where, file=entry.file)


def _by_row(where: str, total: int, rows: Ints, who: Ints, labels: Ints) -> tuple[Votes, list[Message]]:
    """An annotator has one vote on a row: the last."""
    order = np.lexsort((who, rows))
    rows, who, labels = rows[order], who[order], labels[order]
    again, warnings = (rows[1:] == rows[:-1]) & (who[1:] == who[:-1]), []
    if again.any():
        text = "{count:,} vote(s) in {where} repeat an annotator and a row, first for row {row}; the last one counts."
        warnings.append(Message("repeated_votes", text, count=int(again.sum()), where=where, row=rows[again.argmax()]))
        rows, who, labels = (values[np.r_[~again, True]] for values in (rows, who, labels))
    return Votes(np.r_[0, np.bincount(rows, minlength=total).cumsum()], who, labels), warnings
