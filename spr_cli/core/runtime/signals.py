"""The signals that ask a process to stop, and a way to put them off for a moment."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from spr_cli.core.runtime.system import STOP_SIGNALS


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver them after the block. Masking would not do: any other thread could still receive them."""
    caught: list[int] = []
    try:
        handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in STOP_SIGNALS}
    except ValueError:  # not the main thread, so no handler would interrupt this one
        handlers = {}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in caught:
            signal.raise_signal(pending)
