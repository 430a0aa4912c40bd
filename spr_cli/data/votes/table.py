"""Reading tables of votes a block at a time, keeping only the votes that were cast."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.text import shorten
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery.names import natural
from spr_cli.data.formats.container import Entry
from spr_cli.data.id_index import NOT_FOUND, IdIndex
from spr_cli.data.join import texts
from spr_cli.data.labels.classes import MARKERS, Classes, LabelColumn, build_classes, category, key_of
from spr_cli.data.labels.values import Value, as_text, encode, several_labels, too_many_classes
from spr_cli.data.votes.ballots import Votes
from spr_cli.data.votes.layout import Layout, key_name
from spr_cli.data.votes.nesting import NESTED, RAGGED, blocks, is_listed, spread
from spr_cli.data.votes.wide import check_shared, constant_columns, looks_counted

ABSTENTIONS = (*MARKERS, "abstain", "Abstain", "ABSTAIN")
WITHDRAWN = frozenset(["rejected", "reject", "ignore", "skipped", "expired", "discarded", "draft", "true"])  # cancelled
GAPS = frozenset(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "?", "-", "."])
ANONYMOUS = "(unnamed)"  # stands for all annotators who are not named, so it may vote often on a row
MOST_REPEATS = 0.1  # of the votes may be corrections of earlier ones
FEWEST_REPEATS = 30
MOST_NOTES = 3
Cells = tuple[Ints, Ints, Ints]  # the line, the column and the value's place of each vote


@dataclass(frozen=True)
class VoteTable:
    votes: Votes  # for every stored row
    annotators: tuple[str, ...]
    classes: Classes  # all that have a vote; without codes
    warnings: tuple[Message, ...]


@contextmanager
def _one_class_each() -> Iterator[None]:
    """Labels may be numbers or tags, and the errors about those say how. Votes may not."""
    try:
        yield
    except InputError as error:
        if error.kind not in ("continuous_labels", "several_labels"):
            raise
        text = "{where} {what}. Write one class for each vote, or how many votes each class got."
        what = error.fields.get("what") or f"has several labels a vote ({error.fields['detail']})"
        raise InputError.of(error.kind, text, where=error.fields["where"], what=what) from error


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
        self._notes: list[Message] = []
        self._lone_files = 0  # of several, those that name just one annotator
        self._in_doubt = False  # some table was taken to have a column for each of several annotators

    @_one_class_each()
    def add(self, where: str, layout: Layout, owner: str | None = None) -> None:
        """`owner` names the file, if it is one of several. It is the annotator of a table that has one vote a line."""
        one = layout.labels[0].as_column()
        alone = len(layout.labels) == 1 and not (layout.annotator or layout.counts)
        # In a file for each annotator, a list under the name of one label holds several labels.
        several, owner = (
            owner is not None,
            owner if alone and (not is_listed(one) or one.leaf.lower() in ("label", "accept")) else None,
        )
        if owner and not (layout.row or layout.id) and one.length == self._rows:
            rows: Ints = np.arange(self._rows, dtype=np.int32)
        else:
            rows, owner = self._rows_of(where, layout), owner if layout.row or layout.id else None
        self._entries += layout.labels
        if layout.annotator:
            self._add_long(layout, layout.annotator, rows)
            self._lone_files += several and len(np.unique(self._cast[-1][1])) == 1
        elif owner or not alone or one.layout != RAGGED:
            self._add_wide(layout, rows, owner)
        else:
            lines, (labels,) = spread([_as_long(one, len(rows))])
            self._add_wide(replace(layout, labels=[labels]), rows[lines], ANONYMOUS)

    def _add_long(self, layout: Layout, annotator: Entry, rows: Ints) -> None:
        columns = [_as_long(entry, len(rows)) for entry in (annotator, layout.labels[0], layout.status) if entry]
        if is_listed(annotator):
            lines, columns = spread(columns)
            rows = rows[lines]
        if columns[1].width > 1:
            raise several_labels(columns[1].where, "each is a list")
        who = self._by_text(columns[0], lambda name: self._annotators.setdefault(name, len(self._annotators)))
        lines, _, values = self._cells(columns[1])
        if layout.status:
            kept = self._by_text(columns[2], lambda status: status.lower() not in WITHDRAWN)[lines] > 0
            if count := int(np.count_nonzero(~kept)):
                text = "{count:,} votes are left out, since {where} marks them as rejected, skipped or unfinished."
                self._notes.append(Message("votes_withdrawn", text, count=count, where=layout.status.where))
            lines, values = lines[kept], values[kept]
        if "" in self._annotators and (who[lines] == self._annotators[""]).any():
            text = "{where} has a vote with no annotator; name one on every line."
            raise InputError.of("vote_without_annotator", text, where=annotator.where)
        self._cast.append((rows[lines], who[lines], values))
        if layout.unused:
            self._check_answers(layout, rows[lines], values)

    def _check_answers(self, layout: Layout, rows: Ints, values: Ints) -> None:
        """Tools copy the columns that they were given, such as an earlier label, to each annotator's line."""
        some = np.zeros(self._rows + 1, values.dtype)
        some[rows] = values
        if _repeats(rows) < FEWEST_REPEATS or ((some[rows] != values) & (rows != NOT_FOUND)).any():
            return
        for entry in layout.unused:
            if is_listed(entry) or entry.length != len(rows):
                continue
            some[rows] = others = IdIndex(np.concatenate(list(texts(entry)))).firsts()
            if (some[rows] != others).any() and 2 * len(np.unique(others)) < len(rows):
                text = (
                    "{where} is the same on all the lines of a row, so the answers may be in {other!r}. Keep one of "
                    "the two, or name it, as in {file}:label={other}."
                )
                where = layout.labels[0].where
                raise InputError.of("ambiguous_array", text, where=where, other=entry.name, file=entry.file)

    def _add_wide(self, layout: Layout, rows: Ints, owner: str | None) -> None:
        entries = [_as_long(entry, len(rows)) for entry in layout.labels]
        if owner and entries[0].width > 1:
            raise several_labels(entries[0].where, "each is a list")
        cells, notes = list(map(self._cells, entries)), list(layout.unused)
        titles = [[entry.leaf or "0"] if entry.width == 1 else list(map(str, range(entry.width))) for entry in entries]
        if layout.guessed and len(entries) > 1 and not layout.counts:
            for k in reversed(constant_columns([values for _, _, values in cells], len(rows))):
                notes.append(entries.pop(k))
                del cells[k], titles[k]
        if notes:
            text = "Took these columns of {file} for notes, and not for annotators: {columns}."
            columns = shorten(", ".join(entry.name for entry in notes), 200)
            self._notes.append(Message("columns_not_votes", text, file=notes[0].file, columns=columns))
        if self._add_counts(replace(layout, labels=entries), rows, cells, titles):
            return
        if sum(map(len, titles)) > 1:
            self._check_gaps(entries, cells, len(rows))
        if layout.guessed and len(entries) > 1:
            keys: dict[Value, int] = {}  # pandas writes 1.0 in a column with gaps, and 1 in the others
            same = np.array([keys.setdefault(key_of(value), len(keys)) for value in self._values], np.int32)
            check_shared(entries, [same[values] for _, _, values in cells], len(rows))
        if sum(map(len, titles)) == 1:  # a row that is on many lines has the votes of many, who are not named
            titles = [[owner or (ANONYMOUS if _repeats(rows) > MOST_REPEATS * len(rows) else titles[0][0])]]
        for (lines, columns_of, values), own in zip(cells, titles, strict=True):
            self._cast.append((rows[lines], self._numbered(own)[columns_of], values))
        self._in_doubt |= len(cells) > 1 and not layout.stated

    def _check_gaps(self, entries: Sequence[Entry], cells: Sequence[Cells], lines: int) -> None:
        """R writes NA where an annotator did not vote. Among numbers that is plain, and among names it may be one."""
        words = [value for value in self._values if isinstance(key_of(value), str)]
        marks = [word for word in words if word in GAPS]
        full = sum(len(values) for _, _, values in cells) == lines * sum(entry.width for entry in entries)
        if self._unlabelled is None and full and marks and (marks != words or not entries[0].from_text):
            text = (
                "{file} has {mark!r} in some cells, and no empty ones. If it means no vote, give "
                "{option.unlabelled:{mark}}. If it is a class, give {option.unlabelled:abstain}."
            )
            raise InputError.of("votes_or_gaps", text, file=entries[0].file, mark=marks[0])

    def _add_counts(self, layout: Layout, rows: Ints, cells: Sequence[Cells], titles: Sequence[list[str]]) -> bool:
        """False if the cells are votes."""
        entry, firsts = layout.labels[0], np.cumsum([0, *map(len, titles)])
        if not layout.counts and (layout.stated or firsts[-1] < 2 or 0 in self._abstentions):
            return False
        known = [key if type(key) is int and key < 1 << 30 else -1 for key in map(key_of, self._values)]
        numbers = np.array(known, np.int64)[np.concatenate([values for _, _, values in cells])]
        if not len(numbers) or numbers.min() < 0:
            if layout.counts:
                text = "{where} does not hold counts of votes, which are whole numbers from 0."
                raise InputError.of("votes_not_readable", text, where=entry.where)
            return False
        lines = np.concatenate([each[0] for each in cells])
        columns = np.concatenate([first + each[1] for first, each in zip(firsts, cells, strict=False)])
        verdict = "yes" if layout.counts else looks_counted(lines, columns, numbers, (len(rows), int(firsts[-1])))
        if verdict in ("perhaps", "percentages"):
            text = (
                "{file} may count the votes for each class, since its columns disagree more than annotators do."
                if verdict == "perhaps"
                else "{file} may hold rounded percentages, which do not say how many votes a row got; write counts in "
                "their place. Its columns may also be counts or annotators."
            )
            text += (
                " Say which they are, as '{file}:counts={columns}' or '{file}:label={columns}', "
                "or write a line for each vote."
            )
            listed = ",".join(each.name or "*" for each in layout.labels) if len(layout.labels) < 9 else "*"
            raise InputError.of("votes_or_counts", text, file=entry.file, columns=listed)
        if verdict == "yes":
            size_limits.check_rows(entry.where, int(numbers.sum()))
            classes = [title for own in titles for title in own]
            if entry.layout == NESTED:
                classes = [title.rpartition(".")[2] for title in classes]
            unnamed = entry.width > 1 or classes == list(map(str, range(1, len(classes) + 1)))  # as with no header
            keys = range(entry.first_class, entry.first_class + len(classes)) if unnamed else map(key_of, classes)
            places = np.array([self._values.setdefault(key, len(self._values)) for key in keys], np.int32)
            who = np.full(numbers.sum(), self._numbered([ANONYMOUS])[0])
            self._cast.append((rows[lines].repeat(numbers), who, places[columns].repeat(numbers)))
        return verdict == "yes"

    @_one_class_each()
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
        notes = list(dict.fromkeys(self._notes))[:MOST_NOTES]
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
        anonymous = annotators.index(ANONYMOUS) if ANONYMOUS in annotators else -1
        votes, again = _by_row(self._rows, rows, rank[who], labels, anonymous)
        if self._in_doubt and len(again) > MOST_REPEATS * len(rows):
            text = (
                "{where} has many lines for one row, such as row {row}, so its columns are hardly annotators. Name "
                "them, as in FILE:annotator=NAME,label=NAME; if each file is one annotator's, FILE:label=NAME will do."
            )
            raise InputError.of("not_votes", text, where=where, row=again[0])
        if self._lone_files > len(annotators) and len(again) > MOST_REPEATS * len(rows):
            text = (
                "{where} name the same annotator for the same rows, as when each person has their own copy of a tool. "
                "Give each a name of their own, or remove that column, so that the files' names are used."
            )
            raise InputError.of("not_votes", text, where=where)
        if len(again):
            text = (
                "{count:,} vote(s) in {where} repeat an annotator and a row, first for row {row}; the last one counts."
            )
            notes.append(Message("repeated_votes", text, count=len(again), where=where, row=again[0]))
        return VoteTable(
            votes,
            tuple(annotators),
            replace(classes, labels=Labels(labels[:0], classes.labels.names)),
            (*classes.warnings, *notes),
        )

    @staticmethod
    def _by_text(entry: Entry, number: Callable[[str], int]) -> Ints:
        """A number for each cell, worked out once for each different one."""
        parts = []
        for block in entry.values() if entry.dtype.kind in "iu" and entry.categories is None else texts(entry):
            cells = block.tolist()
            table = {cell: number(as_text(cell).strip()) for cell in dict.fromkeys(cells)}
            parts.append(np.fromiter(map(table.__getitem__, cells), np.int32, len(cells)))
        return np.concatenate(parts)

    def _numbered(self, annotators: Sequence[str]) -> Ints:
        known = self._annotators
        return np.array([known.setdefault(name.strip(), len(known)) for name in annotators], np.int32)

    def _cells(self, entry: Entry) -> Cells:
        start, parts = 0, []
        for block in blocks(entry):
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
            parts.append((lines.astype(np.int32), columns.astype(np.int32), places[cast]))
            start += len(block)
        lines, columns, places = map(np.concatenate, zip(*parts, strict=True))
        return lines, columns, places

    def _rows_of(self, where: str, layout: Layout) -> Ints:
        """The row of the data that each line is for."""
        if layout.id and (index := self._ids(key_name(layout.id))):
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
        if entry.dtype.kind in "iu" and entry.categories is None and entry.width == 1:
            rows = np.concatenate(list(entry.values()))
            if rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < self._rows:
                return rows.astype(np.int32)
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
        if (index := self._ids(key_name(entry))) and index.find([odd])[0] != NOT_FOUND:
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


def _repeats(rows: Ints) -> int:
    """How many lines are for a row that an earlier line is for."""
    return int(np.maximum(np.bincount(rows[rows != NOT_FOUND]) - 1, 0).sum())


def _by_row(total: int, rows: Ints, who: Ints, labels: Ints, anonymous: int) -> tuple[Votes, Ints]:
    """An annotator has one vote on a row: the last. Also the rows of the votes that this leaves out."""
    unnamed = who == anonymous
    keys = rows.astype(np.int64) << 32 | who
    order = np.lexsort((labels * unnamed, keys)) if unnamed.any() else np.argsort(keys, kind="stable")
    keys = keys[order]
    again = np.r_[(keys[1:] == keys[:-1]), False] & ~unnamed[order]
    kept = order[~again]
    starts = np.r_[0, np.bincount(rows[kept], minlength=total).cumsum()]
    return Votes(starts, who[kept], labels[kept]), rows[order[again]]
