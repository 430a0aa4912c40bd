"""Messages on standard error. Labels and file names in them are shown, never obeyed."""

import os
import sys
import textwrap
from contextlib import suppress

import click

from spr_cli.core.messages import with_flags
from spr_cli.core.runtime.system import shows_colour
from spr_cli.core.text import printable

NARROWEST_TEXT = 30


def is_terminal() -> bool:
    return _columns() is not None


def is_interactive() -> bool:
    return is_terminal() and os.environ.get("TERM") != "dumb"


def _columns() -> int | None:
    """None if it is no terminal. `isatty` would take NUL for one on Windows."""
    with suppress(AttributeError, OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns
    return None


def say(*lines: str, bold: bool = False) -> None:
    _write("".join(f"{_styled(printable(line), bold=bold)}\n" for line in lines))


def warning(message: str) -> None:
    _write(f"{_styled('warning:', 'yellow', bold=True)} {printable(with_flags(message))}\n")


def error(message: str) -> None:
    first, *rest = with_flags(message).split("\n")
    # Later lines, such as a command to copy, are indented so that none can pass for a message of its own.
    text = "\n  ".join(map(printable, (first, *rest)))
    _write(f"{_styled('error:', 'red', bold=True)} {text}\n")


def wrap(text: str, lead: str = "") -> list[str]:
    """`lead` and then the text, folded under itself on a terminal. A log keeps one line, for grep."""
    columns = (_columns() or 0) if is_interactive() else 0
    if columns < len(lead) + NARROWEST_TEXT:
        return [lead + text]
    folder = textwrap.TextWrapper(columns - 1, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return folder.wrap(printable(text))


def _styled(text: str, colour: str | None = None, bold: bool = False) -> str:
    plain = not (colour or bold) or not is_interactive() or os.environ.get("NO_COLOR") or not shows_colour()
    return text if plain else click.style(text, fg=colour, bold=bold)


def _write(text: str) -> None:
    # A closed or full log must not cost the user their result.
    if sys.stderr is not None:
        with suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()
