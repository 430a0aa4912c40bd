"""One line of progress on a terminal: the stage, how much is done, the rate and the time left."""

import threading
import time
from typing import TYPE_CHECKING

from spr_cli.core.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_START = 0.5  # seconds; a shorter run shows no bar, and does not pay for importing Rich
REDRAW = 0.1


class ProgressLine:
    """A `passes.Progress` callback."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bar: Progress | None = None
        self._next_draw = time.monotonic() + QUIET_START

    def __call__(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            if time.monotonic() < self._next_draw:
                return
            self._next_draw = time.monotonic() + REDRAW
            bar = self._bar = self._bar or _new_bar()
            (task,), stage = bar.tasks, printable(stage)
            if stage != task.description or done < task.completed:
                bar.reset(task.id, description=stage, completed=done, total=total, rate="")
            rate = f"{speed:,.{0 if speed >= 10 else 1}f}/s" if (speed := task.speed) else ""
            bar.update(task.id, completed=done, total=total, rate=rate)
            bar.start()
            bar.refresh()

    def clear(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
                self._bar = None


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    # A killed run could not give a hidden cursor back.
    console.show_cursor = lambda show=True: False  # type: ignore[method-assign]
    figures = "{task.completed:,} of {task.total:,}  {task.fields[rate]}"
    columns = TextColumn("{task.description}", markup=False), BarColumn(24), figures, TimeRemainingColumn(compact=True)
    bar = Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    bar.add_task("", rate="")
    return bar
