"""The command line: the only part of the package that prints, or that uses Typer and Rich."""

import gc
import signal
import sys
from types import FrameType
from typing import NoReturn

STOP_SIGNALS = [signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(BaseException):
    """A signal, raised in the main thread so that unfinished outputs and workers are cleared away."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    raise Stopped(number)


def main() -> NoReturn:
    """Run as a process of its own. `boundary.run` does the same inside another."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # nohup and background jobs ignore some
            signal.signal(number, _stop)
    # Imports make many objects and no garbage, so the collector's usual pace only slows the start.
    gc.set_threshold(200_000)
    try:
        from spr_cli.cli.boundary import drop_unwritable_streams, run

        status = run(sys.argv[1:])
        drop_unwritable_streams()
    except Stopped as stop:
        # Dying of the signal, not exiting, is what tells a shell to stop its loop too.
        signal.raise_signal(stop.number)
        status = 128 + stop.number
    gc.freeze()  # spares the interpreter a last walk through every object
    sys.exit(status)
