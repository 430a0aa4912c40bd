"""The log of `spr fix`: every question and its answer, in order. Lines are only ever added.

A line teaches, or belongs to a *look* at a sample. A sample is drawn by priority from the rows that no earlier line
is about, and only those earlier lines may teach what it tests. People look until they like the result, so the looks
share the risk: look j gets 1 / (j (j + 1)) of it, which adds up to 1.

With --per-class, a further look tops up the small classes of the frozen labels. Those lines are no part of the uniform
sample. They join it only for the test within each class, and only while the frozen labels are the same.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from spr_cli.answers.priority import Hashes, classes_digest, keys_of, unasked
from spr_cli.answers.sheets.drawn import thinned_by_answers
from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.read import Line, Sheet, mention_rows
from spr_cli.answers.sheets.stamp import Entry
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.data import StoredLabels

FOR_EARLY_STOPS = 0.1  # of a look's risk, shared among all the places where it may be cut short


@dataclass(frozen=True)
class Look:
    """A sample as it stood when one look ended."""

    entry: Entry  # of its last question
    earlier: list[Line]  # the questions from before the sample began
    asked: list[Line]  # with the latest answers
    pool: Ints  # the rows that it is drawn from
    missing: Ints  # new rows that belong in it
    spent: bool  # rows were deleted or relabelled for their answers
    topped_up: list[Line]  # drawn within their classes, and not among the `asked`
    keys: Hashes

    @property
    def complete(self) -> bool:
        return self.entry.place == self.entry.size

    @property
    def outgrown(self) -> bool:
        """Whether the data has changed so that this is no longer a sample of it."""
        return bool(self.spent or len(self.missing))

    @property
    def proves(self) -> bool:
        return not self.outgrown and any(line.answer for line in self.asked)

    @property
    def risk(self) -> float:
        """Its share of 1 − confidence."""
        share = 1 / (self.entry.look * (self.entry.look + 1))
        return share * (1 - FOR_EARLY_STOPS if self.complete else FOR_EARLY_STOPS / self.entry.size)

    @property
    def lessons(self) -> list[Line]:
        """The answers that freeze the labels which it tests."""
        return [line for line in self.earlier if line.answer]

    def within_classes(self, frozen: Ints) -> list[Line]:
        """The sample, and the lines that were added to it within these very classes."""
        digest = classes_digest(self.keys, frozen, self.pool)
        return self.asked + [line for line in self.topped_up if entry_of(line).classes == digest]


def entry_of(line: Line) -> Entry:
    assert line.entry
    return line.entry


def _latest(lines: Iterable[Line]) -> dict[int, Line]:
    return {line.row: line for line in lines}


@dataclass(frozen=True)
class History:
    sheet: Sheet  # its lines in the order written
    given: StoredLabels

    @classmethod
    def of(cls, sheet: Sheet, given: StoredLabels) -> "History":
        if added := [line.row for line in sheet.lines if not line.entry]:
            raise InputError(
                f"{sheet.name} has lines without a valid stamp ({mention_rows(added)}). "
                "Move answers of your own to a sheet of their own, and give both."
            )
        lines = sorted(sheet.lines, key=lambda line: entry_of(line).serial)
        return cls(replace(sheet, lines=lines), given)

    @property
    def entries(self) -> list[Entry]:
        return sorted((entry_of(line) for line in (*self.sheet.lines, *self.sheet.gone)), key=lambda each: each.serial)

    def answers(self) -> list[Line]:
        """A later line for a row replaces the earlier ones, and an empty one takes its answer back."""
        return [line for line in _latest(self.sheet.lines).values() if line.answer]

    @cached_property
    def looks(self) -> list[Look]:
        """The latest first."""
        return list(self._looks())

    def _looks(self) -> Iterator[Look]:
        keyed = cache(lambda by: keys_of(self.sheet.ids if by == "id" else None, len(self.given.codes)))
        lines, entries, latest = self.sheet.lines, self.entries, _latest(self.sheet.lines)
        ends = {entry.look: entry for entry in sorted(entries, key=lambda entry: entry.place) if entry.look}
        for _, last in sorted(ends.items(), reverse=True):
            if last.by == "id" and self.sheet.ids is None:
                text = "{sheet} names its rows by identifier; name the data's with {option.ids}. None may repeat."
                raise InputError.of("no_ids", text, sheet=self.sheet.name)
            start = next(entry.serial for entry in entries if entry.salt == last.salt)
            earlier = list(_latest(line for line in lines if entry_of(line).serial < start).values())
            in_pool = self.given.codes != UNLABELLED
            in_pool[[line.row for line in earlier]] = False

            def of_look(some: Iterable[Line], last: Entry = last, per_class: bool = False) -> list[Line]:
                its = (x for x in some if entry_of(x).salt == last.salt and entry_of(x).look <= last.look)
                return [x for x in its if bool(entry_of(x).classes) == per_class]

            # The label is the one that was asked about, and the answer the latest.
            first = _latest(reversed(of_look(lines)))
            taught = {line.row for line in earlier}
            drawn = [replace(line, answer=latest[row].answer) for row, line in first.items() if row not in taught]
            asked = [line for line in drawn if in_pool[line.row]]
            more = _latest(of_look(lines, per_class=True)).values()
            added = [replace(x, answer=latest[x.row].answer) for x in more if in_pool[x.row] and x.row not in first]
            spent = thinned_by_answers(drawn, of_look(self.sheet.gone), self.given) or self._mended(asked + added)
            keys, pool = keyed(last.by), np.flatnonzero(in_pool)
            missing = unasked(keys, last.salt, pool, first)
            yield Look(last, earlier, asked, pool, missing, spent, added, keys)

    def _mended(self, asked: list[Line]) -> bool:
        """Whether a label has become its answer, as in the output of `fix`.

        The sample then cannot see the labels that the model spoiled, since its own rows were spared.
        """
        meant = classes_of(self.given).read(text for line in asked for text in (line.label, line.answer))
        return any(self.given.codes[x.row] in {*meant[x.answer]} - {*meant[x.label]} for x in asked if x.answer)

    def standing(self) -> Look | None:
        """The latest complete look that still proves, or failing that the latest that was cut short."""
        proving = [look for look in self.looks if look.proves]
        return next((look for look in proving if look.complete), proving[0] if proving else None)

    def as_sheets(self) -> tuple[list[Sheet], list[Sheet]]:
        """Its sample, if it has one, and its other answers."""
        answers, blank = self.answers(), replace(self.sheet, is_log=False)
        if (look := self.standing()) is None:
            if any(each.outgrown for each in self.looks):
                text = (
                    "The data has changed, so the sample in {sheet} no longer proves anything. Run spr fix again, "
                    "which asks only what is missing, or give the log as {option.trusted}."
                )
                raise InputError.of("sample_outgrown", text, sheet=self.sheet.name)
            # Questions that followed another sheet's answers may not teach what that sheet tests.
            return [], [replace(blank, lines=answers, late=any(entry.copied for entry in self.entries))]
        outside, asked = {line.row for line in look.earlier}, {line.row for line in look.asked}
        sample = replace(blank, lines=look.asked, gone=(), outside=tuple(outside), risk=look.risk)
        early = replace(blank, lines=[line for line in answers if line.row in outside])
        late = replace(
            blank, lines=[line for line in answers if line.row not in outside and line.row not in asked], late=True
        )
        return [sample], [each for each in (early, late) if each.lines]


class LogFile:
    """Each line is on disk when `append` returns."""

    def __init__(self, path: Path, header: bytes) -> None:
        self.path, self._header = path, header
        self.size = path.stat().st_size if path.exists() else 0

    def append(self, text: bytes) -> None:
        with self.path.open("a+b") as file:
            if (size := file.seek(0, os.SEEK_END)) != self.size:
                raise InputError(f"Another program has changed {self.path}; run one spr fix on a log at a time.")
            start = self._header
            if size:
                file.seek(0)
                if file.readline(1 << 10).removeprefix(b"\xef\xbb\xbf").strip() != self._header.strip():
                    columns = self._header.decode().strip()
                    raise InputError(
                        f"No line can be added to {self.path}; save it in UTF-8 with the header {columns}."
                    )
                file.seek(size - 1)
                start = b"" if file.read(1) == b"\n" else b"\n"
            self.size += file.write(start + text)
            file.flush()
            os.fsync(file.fileno())
