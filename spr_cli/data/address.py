"""FILE, FILE:NAME, :NAME and -. A pattern or a folder may stand for FILE."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spr_cli.core.errors import InputError
from spr_cli.data.discovery.names import natural
from spr_cli.data.formats.folders import as_parts, parts_of
from spr_cli.data.storage.files import STDIN, STDIN_PATH, HeldName


class Address(NamedTuple):
    file: str  # empty for "in each of the feature files"
    name: str | None

    def matches(self) -> list["Address"]:
        """The parts in a folder, or the files of a pattern, since a shell cannot expand part-*.h5:emb."""
        if not is_pattern(self.file):
            return [self]
        import glob

        if not (paths := [self.file] if os.path.isdir(self.file) else sorted(glob.glob(self.file), key=natural)):
            raise InputError(f"No file matches {self.file}; check the pattern.")
        files = [file for path in paths for file in (parts_of(path) if os.path.isdir(path) else [path])]
        return [Address(file, self.name) for file in as_parts(files)]


def parse_address(source: str) -> Address:
    """File names and data set names may both hold colons, so the longest start that exists is the file."""
    if isinstance(source, HeldName):
        return Address(source.file.name, source.removeprefix(source.file.name)[1:] or None)
    if not source:
        raise InputError("A source is empty; give FILE, FILE:NAME or '-'.")
    if source == STDIN or os.path.lexists(source):
        return Address(source, None)
    drive = os.path.splitdrive(source)[0] if os.path.isabs(source) and source[0] != STDIN else ""
    cut = len(source)
    while (cut := source.rfind(":", len(drive), cut)) >= 0:
        file = source[:cut]
        if file in ("", STDIN) or os.path.lexists(file):
            return Address(file, source[cut + 1 :] or None)
    file, _, name = source.removeprefix(drive).partition(":")
    return Address(drive + file, name or None) if is_pattern(drive + file) else Address(source, None)


def is_pattern(file: str) -> bool:
    """Whether a name may stand for several files, as a folder does too."""
    wild = "://" not in file and bool({"*", "?"} & set(os.path.splitdrive(file)[1]))
    on_disk = file != STDIN and not isinstance(file, HeldName)
    return on_disk and (os.path.isdir(file) or (wild and not os.path.lexists(file)))


def file_address(source: str) -> Address:
    address = parse_address(source)
    if not address.file:
        raise InputError(f"{source!r} names no file; write it as FILE{source}.")
    return address


def all_matches(sources: Sequence[str]) -> list[Address]:
    """The files of sources that are read as one table, as when a shell has expanded label=*/*.parquet."""
    found = [address for source in sources for address in file_address(source).matches()]
    return list(map(Address, as_parts([each.file for each in found]), (each.name for each in found)))


def one_for_each(address: Address, shards: Sequence[str]) -> list[Address]:
    """The file that a pattern such as y-*.npy gives each shard: the one at the same place in natural order."""
    matches = sorted(address.matches(), key=lambda match: natural(match.file))
    if len(matches) != len(shards):
        raise InputError(
            f"{address.file} matches {len(matches):,} files, and the features are in {len(shards):,}; "
            "a pattern or a folder must give one file for each."
        )
    place = {shard: k for k, shard in enumerate(sorted(shards, key=natural))}
    return [matches[place[shard]] for shard in shards]


def source_files(source: str) -> list[Path]:
    """The files that a source names, without reading them. `:NAME` names none."""
    files = [file for file, _ in parse_address(source).matches() if file and not isinstance(file, HeldName)]
    return [STDIN_PATH if file == STDIN else Path(file) for file in files]
