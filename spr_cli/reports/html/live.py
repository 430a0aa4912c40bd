"""The page on which a person answers `spr fix`. Everything that it shows is kept here, so that any tab can catch up."""

import io
import threading
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

import numpy as np

from spr_cli.core.context import RunContext
from spr_cli.core.errors import SprError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message, Spelling
from spr_cli.core.runtime.passes import Progress, Runner
from spr_cli.core.text import printable
from spr_cli.data.shown import Shown
from spr_cli.fixing.sitting import Question, Sitting
from spr_cli.reports.html.answer_page import Record, page_rows
from spr_cli.reports.html.labels import PageLabels
from spr_cli.reports.html.server import Server, open_browser
from spr_cli.reports.html.templates import render
from spr_cli.reports.html.words import share
from spr_cli.reports.summaries import Summary

LONGEST_WAIT = 2  # seconds that a tab waits for news, and that the end waits for a tab


class LivePage:
    """An `Asker` that serves its page from the first question on, and tells its link to `invite`.

    An answer is a cell, as `PageLabels` spells it; "" is a pass, and None an open question.
    """

    ahead = 10

    def __init__(
        self, sitting: Sitting, invite: Callable[[str], None], progress: Progress, spell: Spelling, writes: bool
    ) -> None:
        self._sitting, self._invite, self._progress, self._spell = sitting, invite, progress, spell
        self._given, self._writes = sitting.history.given, writes
        self._labels = PageLabels(self._given)
        self._server: Server | None = None
        self._news = threading.Condition()  # guards all below
        self._version = self._total = 0
        self._reached = 0  # questions that have a line in the log
        self._rows: list[Record] = []
        self._asked: list[int] = []
        self._answers: list[str | None] = []
        self._ending: Record | None = None
        self._stopped = self._ending_seen = False

    def ask(self, questions: Sequence[Question], total: int) -> None:
        asked = [each.row for each in questions]
        columns = [
            Shown(cells[0].name, [each.cells[0] for each in cells], [each.places[0] for each in cells])
            for cells in zip(*(each.shown for each in questions), strict=True)
        ]
        # The page names a missing image, so the terminal need not do so for every batch.
        rows = page_rows(self._given, np.array(asked, np.int64), columns, RunContext(Runner()))
        for row, each in zip(rows, questions, strict=True):
            row |= {"proves": True} if each.suggested is None else {"suggested": self._labels.cell(each.suggested)}
            row |= {} if each.p_clean is None else {"chance": share(each.p_clean)}
        with self._news:
            self._rows += rows
            self._asked += asked
            self._answers += [None] * len(rows)
            self._total = total
            self._announce()
        if rows and not self._server:
            self._server = Server(self._page, {"state": self._state, "answer": self._answer, "stop": self._stop})
            self._invite(self._server.link)
            open_browser(self._server.link)

    def wait(self, unanswered: int) -> bool:
        return self._until(lambda: self._answers.count(None) <= unanswered)

    def confirm(self) -> None:
        """Until the user is done, so that the last answer can be taken back like the others."""
        with self._news:
            self._total = len(self._rows) if not self._stopped else self._total
            self._announce()
        self._until(lambda: not self._rows)

    def end(self, summary: Summary, warnings: Sequence[Message]) -> None:
        self._end(summary.headline, summary.facts, [each.worded(self._spell) for each in warnings])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._server:
            return
        try:
            if isinstance(error, Exception):
                self._end("spr fix failed.", [], [self._reason(error), "Your answers are kept."], failed=True)
            elif error:
                self._end("spr fix was interrupted.", [], ["Your answers are kept."], failed=True)
            with self._news:
                self._news.wait_for(lambda: self._ending_seen, LONGEST_WAIT)
        finally:
            self._server.close()

    def _until(self, condition: Callable[[], bool]) -> bool:
        while True:
            with self._news:
                if self._stopped or condition():
                    return not self._stopped
                self._news.wait(0.5)  # on Windows, Ctrl-C does not end a wait
                done = len(self._answers) - self._answers.count(None)
            self._progress("Answered", done, self._total)

    def _end(
        self, headline: str, details: Sequence[tuple[str, str | None]], warnings: Sequence[str], failed: bool = False
    ) -> None:
        with self._news:
            self._stopped = True
            self._ending = {
                "headline": printable(headline),
                "details": [(name, printable(text)) for name, text in details if text],
                "warnings": list(map(printable, warnings)),
                "failed": failed,
            }
            self._announce()

    def _reason(self, error: Exception) -> str:
        return error.message.worded(self._spell) if isinstance(error, SprError) else str(error) or repr(error)

    def _announce(self) -> None:
        self._version += 1
        self._news.notify_all()

    # What the page asks for, each on a thread of the server. `known` is how many rows the tab has already.

    def _page(self, nonce: str) -> bytes:
        data = self._labels.fields
        render(file := io.BytesIO(), "live.html", data=data, source=self._given.taken, nonce=nonce, writes=self._writes)
        return file.getvalue()

    def _state(self, known: int, after: int = -1) -> Record:
        with self._news:
            self._news.wait_for(lambda: self._version > after, LONGEST_WAIT)
            if self._ending:
                self._ending_seen = True
                self._news.notify_all()
            return {
                "version": self._version,
                "rows": self._rows[known:],
                "answers": list(self._answers),
                "total": self._total,
                "stopped": self._stopped,
                "ending": self._ending,
            }

    def _answer(self, known: int, at: int, answer: str | None) -> Record:
        with self._news:
            # A sample proves something only if it is answered in its order.
            if not 0 <= at <= self._reached:
                raise IndexError(at)
            code = self._labels.code(str(answer)) if answer else UNLABELLED
            if self._stopped:
                return self._state(known) | {"problem": "The questions are over."}
            try:
                self._sitting.record([(self._asked[at], code)])
            except (OSError, SprError) as error:
                return self._state(known) | {"problem": printable(self._reason(error))}
            self._answers[at], self._reached = answer, max(self._reached, at + 1)
            self._announce()
            return self._state(known)

    def _stop(self, known: int) -> Record:
        with self._news:
            self._stopped = True
            self._announce()
            return self._state(known)
