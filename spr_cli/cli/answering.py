"""What `spr audit draw` and `spr review` share: the choice of a sheet or a page, and the command to run next."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from spr_cli.cli.options import file, source, switch
from spr_cli.core.messages import Message

PAGE_SUFFIXES = (".html", ".htm")
UNSEEN_MARKS = {"\t": "tab", " ": "space"}  # which would not survive being shown and copied

Show = Annotated[list[str] | None, source("--show", "Texts, or paths of images, to display. May be repeated.")]
SkipForVotes = Annotated[bool, switch("--skip-bad-rows", "With --votes, as for spr select: it changes the consensus.")]
SheetOut = Annotated[Path | None, file("--out", "Write the sheet here. With .html, a page to answer in a browser.")]


def nothing_shown(show: Sequence[str] | None) -> Message | None:
    text = "The page shows no text or image to judge a row by; name them, as in {option.show::text}."
    return None if show else Message("nothing_shown", text)


def command_line(*words: str, **options: str | Sequence[str] | None) -> str:
    """An `spr` command, with each option once for each of its values. It reads text files as this run does."""
    from spr_cli.data.tables.text import STATED

    stated = vars(STATED.get())
    options |= {name: UNSEEN_MARKS.get(mark, mark) for name, mark in stated.items()}
    values = {name: [given] if isinstance(given, str) else given or () for name, given in options.items()}
    flags = [word for name, each in values.items() for value in each for word in (f"--{name}", value)]
    return shlex.join(["spr", *words, *flags])


def select_line(*words: str, **options: str | Sequence[str] | None) -> str:
    """It asks a sample for the guarantee that a few hundred answers can give."""
    guarantee = "expected" if options.get("verified") else None
    return f"{command_line('select', *words, **options, guarantee=guarantee)} > clean.txt"
