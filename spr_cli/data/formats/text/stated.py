"""What the user has said about a run's text files, in place of the readers' guesses."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Stated:
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None


NOTHING = Stated()
STATED = ContextVar("stated", default=NOTHING)


@contextmanager
def stating(stated: Stated) -> Iterator[None]:
    """Applies to the files that are opened within. Each keeps it, and takes it along to a cluster's workers."""
    token = STATED.set(stated)
    try:
        yield
    finally:
        STATED.reset(token)
