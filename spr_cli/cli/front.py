"""How a call reaches a terminal, or a log."""

import shlex
from collections.abc import Sequence

from spr_cli.api.call import Front
from spr_cli.cli import terminal
from spr_cli.cli.progress import ProgressLine
from spr_cli.core.messages import Message, as_flag
from spr_cli.reports.summaries import Summary


class Terminal(Front):
    spell = staticmethod(as_flag)

    def __init__(self, words: Sequence[str], quiet: bool) -> None:
        self.command = shlex.join(["spr", *words])  # repeats this run
        self._line = ProgressLine()
        self._shows_progress = terminal.is_interactive() and not quiet

    @property
    def attended(self) -> bool:
        return terminal.is_terminal()

    def warn(self, message: Message) -> None:
        self.pause()
        terminal.warning(message)

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._shows_progress:
            self._line(stage, done, total)

    def say(self, *lines: str) -> None:
        self.pause()
        terminal.say(*lines)

    def tell(self, *lines: str) -> None:
        self.say(*lines)

    def pause(self) -> None:
        self._line.clear()

    def summarise(self, summary: Summary) -> None:
        lines = summary.lines(terminal.wrap)
        terminal.say(*lines[:1], bold=True)
        terminal.say(*lines[1:])
