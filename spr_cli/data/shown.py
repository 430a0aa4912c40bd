"""Texts and images, for a person to look at. Only those of the rows asked for are kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.text import shorten
from spr_cli.data.columns import Given, Warn, matched_entries
from spr_cli.data.discovery.arrays import Role
from spr_cli.data.discovery.names import IMAGES, TEXTS, Match, words
from spr_cli.data.formats.container import Entry
from spr_cli.data.join import texts
from spr_cli.data.labels.values import decode
from spr_cli.data.loader import SourceLoader

UNNAMED_IMAGE = "(image)"
IMAGE_ROWS = 32  # to hold at once
LONGEST_TEXT = 10_000  # a spreadsheet's cell holds 32,767 characters
SHOWN = Role("texts or image paths", "show", lambda name: Match.USUAL if words(name) & (TEXTS | IMAGES) else Match.NO)


@dataclass(frozen=True)
class Shown:
    """One column, with an item for each of the rows asked for."""

    name: str
    cells: list[str]
    places: list[Path | bytes]  # the folder in which a relative path starts, or the image that a cell holds


def column_blocks(entry: Entry, rows: int) -> Iterator[list[tuple[str, bytes]]]:
    """Each cell's text, and any file that it holds: as bytes, or with its name, as Hugging Face stores an image."""
    table = getattr(entry.store, "table", None)
    if table is None or not _holds_files(table, entry.name):
        for block in texts(entry):
            yield from ([(text, b"") for text in block[k : k + rows].tolist()] for k in range(0, len(block), rows))
        return
    from spr_cli.data.tables.values import objects

    for batch in table.batches([entry.name], rows=min(rows, IMAGE_ROWS)):
        cells = (cell if isinstance(cell, dict) else {"bytes": cell} for cell in objects(batch[0]))
        yield [_name_and_file(cell.get("path"), cell.get("bytes")) for cell in cells]


def _holds_files(table: Any, name: str) -> bool:
    kind = table.schema.field(name).type
    return "binary" in str(kind) or {kind.field(k).name for k in range(kind.num_fields)} == {"bytes", "path"}


def _name_and_file(name: str | None, data: bytes | None) -> tuple[str, bytes]:
    """Some programs store text as bytes. An image of any kind has a NUL near its start, or is a Netpbm file."""
    if data and not name and b"\0" not in data[:4096] and not re.match(rb"P[1-6]\n", data):
        return decode(data), b""
    return name or UNNAMED_IMAGE * bool(data), data or b""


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
    name, cells, places, start = "", [""] * len(rows), list[Path | bytes]([Path()] * len(rows)), 0
    for container, entry in matched_entries(source, given, SHOWN, loader):
        if entry.width > 1:
            text = "{where} has {width:,} values a row; {option.show} takes one text, or one image, a row."
            raise InputError.of("bad_shown", text, where=entry.where, width=entry.width)
        file, folder = Path(container.file.name), container.file.folder
        name, lines = name or entry.leaf or file.stem, loader.join.lines[rows] if loader.join else rows
        last = lines.max(initial=-1)
        for block in column_blocks(entry, 1 << 16) if start <= last else ():
            for place in np.flatnonzero((start <= lines) & (lines < start + len(block))).tolist():
                text, data = block[lines[place] - start]
                cells[place], places[place] = shorten(text, LONGEST_TEXT), data or folder
            if (start := start + len(block)) > last:
                break
        container.file.check_unchanged()
        (loader.track if container.file.path in given.files else loader.track_separate)(container)
    return Shown(name, cells, places)
