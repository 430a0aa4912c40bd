"""FILE, FILE:NAME, :NAME and -."""

import os
from pathlib import Path
from typing import NamedTuple

from spr_cli.errors import InputError
from spr_cli.sources.files import STDIN


class Address(NamedTuple):
    file: str  # empty for "in each of the feature files"
    name: str | None


def parse_address(source: str) -> Address:
    """File names and data set names may both hold colons, so the longest start that exists is the file."""
    if not source:
        raise InputError("A source is empty; give FILE, FILE:NAME or '-'.")
    if source == STDIN or os.path.lexists(source):
        return Address(source, None)
    cut = len(source)
    while (cut := source.rfind(":", 0, cut)) >= 0:
        file = source[:cut]
        if file in ("", STDIN) or os.path.lexists(file):
            return Address(file, source[cut + 1 :] or None)
    return Address(source, None)


def source_file(source: str) -> Path | None:
    """The file that a source names, without reading it. None for `:NAME`."""
    file = parse_address(source).file
    return Path("/dev/stdin" if file == STDIN else file) if file else None
