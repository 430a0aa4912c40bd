"""The command line: the only part of the package that prints, or that uses Click and Rich."""

import gc
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from spr_cli.core.runtime.system import STOP_SIGNALS, die_of


class Stopped(BaseException):
    """A signal, raised in the main thread so that unfinished outputs and workers are cleared away."""


class _Stopper:
    """Remembers the signal too, since a library or a finaliser may swallow the exception."""

    def __init__(self) -> None:
        self.received: int | None = None

    def install(self) -> None:
        sys.unraisablehook = self._unraisable
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # nohup and background jobs ignore some
                signal.signal(number, self._stop)

    def finish(self) -> None:
        """Die of the signal, if one came."""
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        if self.received:
            die_of(self.received)

    def _stop(self, number: int, frame: FrameType | None) -> NoReturn:
        self.received = number
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise Stopped

    def _unraisable(self, problem: "sys.UnraisableHookArgs") -> None:
        if self.received:
            self.finish()
        sys.__unraisablehook__(problem)


def main() -> NoReturn:
    """Run as a process of its own. `boundary.run` does the same inside another."""
    stopper, status = _Stopper(), 1
    # Imports make many objects and no garbage, so the collector's usual pace only slows the start.
    gc.set_threshold(200_000)
    with suppress(Stopped):
        stopper.install()
        from spr_cli.cli.boundary import drop_unwritable_streams, run
        from spr_cli.core.runtime.blas import prepare_process

        prepare_process()
        status = run(sys.argv[1:])
        drop_unwritable_streams()
    stopper.finish()
    gc.freeze()  # spares the interpreter a last walk through every object
    sys.exit(status)
