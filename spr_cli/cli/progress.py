"""One line of progress on a terminal: the stage, how much is done, the rate and the time left."""

import threading
import time
from typing import TYPE_CHECKING

from spr_cli.text import printable

if TYPE_CHECKING:
    from rich.console import Console

QUIET_START = 0.5  # seconds; a shorter run shows no bar, and does not pay for importing Rich
REDRAW = 0.1
BAR_WIDTH = 24


def describe(done: int, total: int, seconds: float) -> str:
    figures = f"{done:,} of {total:,}"
    if not done or seconds <= 0:
        return figures
    rate = done / seconds
    minutes, rest = divmod(round(max(total - done, 0) / rate), 60)
    return f"{figures}  {rate:,.{0 if rate >= 10 else 1}f}/s  {minutes}:{rest:02} left"


class ProgressLine:
    """A `passes.Progress` callback. It never hides the cursor, which a killed run could not give back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._console: Console | None = None
        self._stage, self._done = "", 0
        self._stage_start = time.monotonic()
        self._next_draw = self._stage_start + QUIET_START
        self._shown = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            now = time.monotonic()
            if stage != self._stage or done < self._done:
                self._stage, self._stage_start = stage, now
            self._done = done
            if now >= self._next_draw:
                self._next_draw = now + REDRAW
                self._draw(done / max(total, 1), describe(done, total, now - self._stage_start))

    def clear(self) -> None:
        with self._lock:
            if self._shown:
                self._erase()
                self._shown = False

    def _draw(self, share: float, figures: str) -> None:
        from rich.console import Console
        from rich.text import Text

        console = self._console = self._console or Console(stderr=True)
        words = len(self._stage) + len(figures) + 3
        width = max(min(BAR_WIDTH, console.width - words), 0)
        filled = round(min(share, 1) * width)
        full, empty = "#." if console.options.ascii_only else "█░"
        line = Text.assemble(f"{printable(self._stage)} ", (full * filled + empty * (width - filled), "cyan"))
        with console:  # one write, so the line does not flicker
            self._erase()
            console.print(line + f" {figures}", end="", no_wrap=True, overflow="crop", width=console.width - 1)
        self._shown = True

    def _erase(self) -> None:
        from rich.control import Control
        from rich.segment import ControlType

        if self._console:
            self._console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
