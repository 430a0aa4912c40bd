"""One sitting: which questions are asked, in what order, and their lines in the log.

It teaches first, and then asks about a sample. A sitting that was cut short is finished, and a sample that the data has
outgrown is topped up; neither starts anything new.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from spr_cli.answers.log import History, Look, entry_of
from spr_cli.answers.priority import classes_digest, fresh_salt, keys_of, lowest, lowest_in_each
from spr_cli.answers.sheets.drawn import check_covers, whole_sample
from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.read import Line, Sheet, distinct_lines
from spr_cli.answers.sheets.stamp import Entry
from spr_cli.answers.trusted import codes_of, read_trusted
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER, UNLABELLED
from spr_cli.data.shown import Shown
from spr_cli.fixing.learner import Learner

BATCH = 20, 100
GROWTH = 4  # a batch has one question for so many earlier ones, since each new answer teaches less
PROVING = 3  # one question in so many is for the sample
ENOUGH = 120  # a later sitting's sample grows to this, even if that takes more than its share
MOSTLY_ANSWERED = 0.9


@dataclass(frozen=True)
class Question:
    row: int
    shown: Sequence[Shown]  # with one cell each
    suggested: int | None = None  # neither is given for a row of the sample, since they would sway the answer
    p_clean: float | None = None


class Asker(Protocol):
    """A person or a program. It gives each answer to `Sitting.record`, in the order of the questions."""

    ahead: int  # the questions that it keeps in hand while the next are chosen

    def ask(self, questions: Sequence[Question], total: int) -> None:
        """`total` is how many the sitting has in all."""

    def wait(self, unanswered: int) -> bool:
        """Until at most so many questions are open. False if the user has stopped."""


@dataclass
class Sitting:
    history: History
    write: Callable[[Sequence[Line]], None]  # puts lines on disk
    show: Callable[[Ints], list[Shown]]
    asked: int = 0  # in this sitting
    _kept_back: int = 0  # questions for the small classes, which come last
    _roles: dict[int, Entry] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def record(self, answers: Iterable[tuple[int, int]]) -> None:
        """Rows that were asked about, each with a class, NO_CLASS, or UNLABELLED to pass or take an answer back."""
        classes, marks = classes_of(self.history.given), {NO_CLASS: NO_CLASS_ANSWER, UNLABELLED: ""}
        self._append((row, marks[code] if code < 0 else classes.cell(code), self._roles[row]) for row, code in answers)

    def _append(self, answers: Iterable[tuple[int, str, Entry]], labels: dict[int, str] | None = None) -> None:
        with self._lock:
            history, classes = self.history, classes_of(self.history.given)
            first = max((entry.serial for entry in history.entries), default=0) + 1
            lines = [
                Line(row, label, answer, None, entry=replace(entry, serial=serial))
                for serial, (row, answer, entry) in enumerate(answers, first)
                for label in [(labels or {}).get(row) or classes.cell(int(history.given.codes[row]))]
            ]
            if lines:
                self.write(lines)
                self.history = replace(history, sheet=replace(history.sheet, lines=[*history.sheet.lines, *lines]))

    def copy_in(self, sheets: Sequence[Sheet]) -> None:
        """Answers from other files join the log, which fixes what came before what. A drawn sample stays one."""
        given, samples, others = self.history.given, list[Sheet](), list[Line]()
        logged = {line.row: line.answer for line in self.history.answers()}
        read_trusted([self.history.sheet, *sheets], given, lambda *_: None)  # refuses unclear and conflicting answers
        for sheet in sheets:
            if any(line.stamp and line.stamp.by for line in sheet.lines):
                samples.append(sheet)
            others += History.of(sheet, given).answers() if sheet.is_log else sheet.lines
        lines = distinct_lines(Sheet(" and ".join(sheet.name for sheet in sheets), others))[0]
        new = {line.row: line.answer for line in lines if line.answer and line.row not in logged}
        new = {row: answer for row, answer in new.items() if given.codes[row] != UNLABELLED}
        news = any(line.row in new for sheet in samples for line in sheet.lines)
        sample = self._as_look(samples, {line.row: line.answer for line in lines} | logged) if news else []
        drawn = {row for row, _, _ in sample}
        self._append((row, answer, Entry(0, copied=True)) for row, answer in new.items() if row not in drawn)
        self._append(sample, {line.row: line.label for line in lines})

    def _as_look(self, samples: Sequence[Sheet], answers: dict[int, str]) -> list[tuple[int, str, Entry]]:
        """Nothing, unless the sheets are one sample of all rows that is nearly all answered."""
        sheet, given = whole_sample(samples)[0], self.history.given
        draws = {(line.stamp.pool.digest, line.stamp.by) for line in sheet.lines if line.stamp}
        rows = [row for row in dict.fromkeys(line.row for line in sheet.lines) if given.codes[row] != UNLABELLED]
        if len(draws) > 1 or sheet.per_class or np.mean([bool(answers[row]) for row in rows]) < MOSTLY_ANSWERED:
            return []
        (salt, by), look = draws.pop(), self._next_look
        try:
            check_covers(sheet, given)
        except InputError:
            return []
        if by == "id" and self.history.sheet.ids is None:
            return []
        return [(row, answers[row], Entry(0, look, salt, by, k, len(rows))) for k, row in enumerate(rows, 1)]

    @property
    def _next_look(self) -> int:
        return max((entry.look for entry in self.history.entries), default=0) + 1

    @property
    def _batch(self) -> int:
        return int(np.clip(self.asked // GROWTH, *BATCH))

    def run(self, learner: Learner, asker: Asker, budget: int, seed: int, per_class: bool = False) -> None:
        """With `per_class`, the last share of the budget tops up the sample in the classes that have least of it."""
        last = next(iter(self.history.looks), None)
        if per_class and last and last.entry.classes and last.proves and not last.complete:
            self._top_up(last, last.entry.size - last.entry.place, learner, asker, budget)
            return
        share = self._kept_back = budget // PROVING * per_class
        if self._teach_and_sample(learner, asker, budget - share, seed) and share and self.history.looks:
            self._top_up(self.history.looks[0], share, learner, asker, share)

    def _teach_and_sample(self, learner: Learner, asker: Asker, budget: int, seed: int) -> bool:
        """False if the sample is left unfinished."""
        history = self.history
        last, seen = next(iter(history.looks), None), {line.row for line in history.sheet.lines}
        size = max(budget // PROVING, min((len(seen) + budget) // PROVING, ENOUGH))
        if last and not last.spent and len(last.missing) <= budget:
            left = last.entry.size - last.entry.place
            if left or len(last.missing) or budget < size:
                others = np.setdiff1d(last.pool, [line.row for line in last.asked], assume_unique=True)
                rows = lowest(last.keys, last.entry.salt, others, max(left, len(last.missing)) or budget)
                return self._go_on(replace(last.entry, classes=""), rows, asker, budget)
        pool = np.setdiff1d(np.flatnonzero(history.given.codes != UNLABELLED), list(seen), assume_unique=True)
        size = min(size, budget, len(pool))
        since = max((entry.serial for entry in history.entries if entry.look), default=0)
        unproved = {x.row for x in history.sheet.lines if entry_of(x).serial > since and not entry_of(x).copied}
        teaching = min(
            max(budget - size - len(unproved), 0), len(pool) - size, len(np.setdiff1d(learner.pool, list(seen)))
        )
        if not self._teach(learner, asker, teaching, seen, teaching + size):
            return False
        pool, ids = np.setdiff1d(pool, list(self._roles), assume_unique=True), history.sheet.ids
        keys, look = keys_of(ids, len(history.given.codes)), self._next_look
        salt = fresh_salt(keys, history.given, pool, seed, look)
        entry = Entry(0, look, salt, "row" if ids is None else "id", 0, size)
        return self._prove(lowest(keys, salt, pool, size), entry, asker, teaching + size)

    def _teach(self, learner: Learner, asker: Asker, count: int, seen: set[int], total: int) -> bool:
        shown, end = self.show(learner.pool) if count else [], self.asked + count
        while self.asked < end:
            history = self.history
            answers = codes_of(history.sheet, history.answers(), history.given)
            chosen = learner.questions(answers, seen | self._roles.keys(), min(self._batch, end - self.asked))
            if not chosen:
                break
            self._roles |= {row: Entry(0) for row, _, _ in chosen}
            places = np.searchsorted(learner.pool, [row for row, _, _ in chosen])
            guesses = zip(places.tolist(), chosen, strict=True)
            self._ask(asker, [Question(row, _cells(shown, k), guess, p) for k, (row, guess, p) in guesses], total)
            if not asker.wait(asker.ahead):
                return False
        return True

    def _top_up(self, last: Look, count: int, learner: Learner, asker: Asker, budget: int) -> None:
        frozen, _ = learner.labels(codes_of(self.history.sheet, last.lessons, self.history.given))
        asked, self._kept_back = [line.row for line in last.within_classes(frozen)], 0
        rows = lowest_in_each(last.keys, last.entry.salt, last.pool, len(asked) + count, frozen, asked)
        entry = replace(last.entry, classes=classes_digest(last.keys, frozen, last.pool))
        self._go_on(entry, rows[~np.isin(rows, asked)], asker, budget)

    def _go_on(self, entry: Entry, rows: Ints, asker: Asker, budget: int) -> bool:
        """With the next rows of the same sample. Only finishing what was planned is the same look."""
        if len(rows) != entry.size - entry.place:
            entry = replace(entry, look=self._next_look, place=0, size=len(rows))
        answers = {line.row: line.answer for line in self.history.answers()}
        whole = len(rows) <= budget
        known = [row for row in rows[:budget].tolist() if row in answers]  # answered since the sample began
        self._append((row, answers[row], replace(entry, place=k)) for k, row in enumerate(known, entry.place + 1))
        rows = rows[:budget][~np.isin(rows[:budget], known)]
        return (
            self._prove(rows, replace(entry, place=entry.place + len(known)), asker, self.asked + len(rows)) and whole
        )

    def _prove(self, rows: Ints, before: Entry, asker: Asker, total: int) -> bool:
        shown = self.show(rows)
        self._roles |= {row: replace(before, place=place) for place, row in enumerate(rows.tolist(), before.place + 1)}
        questions = [Question(row, _cells(shown, place)) for place, row in enumerate(rows.tolist())]
        while questions:
            batch, questions = questions[: self._batch], questions[self._batch :]
            self._ask(asker, batch, total)
            if not asker.wait(asker.ahead):
                return False
        return asker.wait(0)

    def _ask(self, asker: Asker, questions: Sequence[Question], total: int) -> None:
        self.asked += len(questions)
        asker.ask(questions, total + self._kept_back)


def _cells(shown: Sequence[Shown], place: int) -> list[Shown]:
    return [Shown(column.name, [column.cells[place]], [column.places[place]]) for column in shown]
