"""Texts, or paths of images, for a person to look at. Only those of the rows asked for are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.text import shorten
from spr_cli.data.columns import Given, Warn, matched_entries
from spr_cli.data.discovery.arrays import Role
from spr_cli.data.discovery.names import Match, words
from spr_cli.data.join import texts
from spr_cli.data.loader import SourceLoader

LONGEST_TEXT = 10_000  # a spreadsheet's cell holds 32,767 characters
USUAL_NAMES = {"text", "texts", "sentence", "sentences", "path", "paths", "image", "images", "file", "filename"}
SHOWN = Role("texts or image paths", "show", lambda name: Match.USUAL if words(name) & USUAL_NAMES else Match.NO)


@dataclass(frozen=True)
class Shown:
    """One column, with an item for each of the rows asked for."""

    name: str
    cells: list[str]
    folders: list[Path]  # of the file that the cell is in, where a relative path starts


def check_shown(sources: Sequence[str], given: Given) -> None:
    """Raise what `read_shown` would about the sources, without reading their values."""
    for source in sources:
        _read(source, given, np.empty(0, np.int64), SourceLoader())


def read_shown(sources: Sequence[str], given: Given, rows: Ints, warn: Warn) -> list[Shown]:
    """`rows` are numbered as they are stored, in any order."""
    columns = []
    for source in dict.fromkeys(sources):
        loader = SourceLoader()
        columns.append(_read(source, given, rows, loader))
        warn(*loader.capped_warnings(), *(loader.join.warnings(SHOWN.noun) if loader.join else ()))
    return columns


def _read(source: str, given: Given, rows: Ints, loader: SourceLoader) -> Shown:
    name, cells, folders, start = "", [""] * len(rows), [Path()] * len(rows), 0
    for container, entry in matched_entries(source, given, SHOWN, loader):
        if entry.width > 1:
            text = "{where} has {width:,} values a row; {option.show} takes one text, or one path of an image, a row."
            raise InputError.of("bad_shown", text, where=entry.where, width=entry.width)
        file = Path(container.file.name)
        name, lines = name or entry.leaf or file.stem, loader.join.lines[rows] if loader.join else rows
        last = lines.max(initial=-1)
        for block in texts(entry) if start <= last else ():
            for place in np.flatnonzero((start <= lines) & (lines < start + len(block))).tolist():
                cells[place], folders[place] = shorten(block[lines[place] - start], LONGEST_TEXT), file.parent
            if (start := start + len(block)) > last:
                break
        container.file.check_unchanged()
        (loader.track if container.file.path in given.files else loader.track_separate)(container)
    return Shown(name, cells, folders)
