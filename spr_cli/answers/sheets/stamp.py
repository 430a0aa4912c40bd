"""The mark on each line of a sheet or a log, which says what the line is for.

By it a lost line, a changed one or a sheet of other data is found out.
"""

import hashlib
import re
from dataclasses import dataclass

from spr_cli.answers.sheets.spelling import key
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError

VERSION = 2
PLACE = r"(?P<place>\d{1,18})of(?P<size>\d{1,18})"
STAMP = re.compile(
    r"v[12]:(?P<scope>all|list):(?P<pool>\d{1,18}):(?P<digest>[0-9a-f]{8}):seed(?P<seed>\d{1,99})"
    rf":{PLACE}(:by-(?P<by>row|id)(?P<per_class>:per-class)?)?:(?P<check>[0-9a-f]{{8}})",
    re.ASCII,
)
ENTRY = re.compile(
    rf"v2:log:(?P<serial>\d{{1,18}}):(?P<role>teach|copy|look(?P<look>\d{{1,9}}):(?P<salt>[0-9a-f]{{8}}):{PLACE}:by-(?P<by>row|id))"
    r"(:per-class-(?P<classes>[0-9a-f]{8}))?",
    re.ASCII,
)


@dataclass(frozen=True)
class Pool:
    """The rows that a sample was drawn from."""

    scope: str  # "all" labelled rows, or a "list"
    rows: int
    digest: str  # of their positions; for a sample by priority, its salt

    @classmethod
    def of(cls, scope: str, index: Ints) -> "Pool":
        return cls(scope, len(index), _digest(scope.encode() + index.astype("<i8").tobytes()))


@dataclass(frozen=True)
class Stamp:
    """Of a sheet. Version 1 is a shuffle of one fixed pool, and version 2 goes by priority."""

    pool: Pool
    seed: int
    place: int  # in the order drawn, from 1
    size: int
    check: str
    by: str = ""  # the key of the priorities: "row" or "id"
    per_class: bool = False

    def __str__(self) -> str:
        drawn = f"{self.pool.scope}:{self.pool.rows}:{self.pool.digest}:seed{self.seed}:{self.place}of{self.size}"
        by = f"by-{self.by}{':per-class' * self.per_class}"
        return f"v2:{drawn}:{by}:{self.check}" if self.by else f"v1:{drawn}:{self.check}"

    @classmethod
    def parse(cls, cell: str) -> "Stamp | None":
        text = cell.strip().lower()
        if (version := re.match(r"v(\d{1,9}):(all|list|log):", text)) and int(version[1]) > VERSION:
            raise InputError(f"The sheet is of format {version[1]}, from a later spr; upgrade spr to read it.")
        if not (match := STAMP.fullmatch(text)):
            return None
        pool = Pool(match["scope"], int(match["pool"]), match["digest"])
        seed, place, size = (int(match[name]) for name in ("seed", "place", "size"))
        return cls(pool, seed, place, size, match["check"], match["by"] or "", bool(match["per_class"]))


@dataclass(frozen=True)
class Entry:
    """Of a log. A line either teaches, or is one of the questions that a look at a sample was planned to ask."""

    serial: int  # keeps the order of the lines through a sort
    look: int = 0  # from 1; 0 for a line that teaches
    salt: str = ""
    by: str = ""
    place: int = 0
    size: int = 0
    copied: bool = False  # from another sheet
    classes: str = ""  # for a row drawn within its class: a digest of the frozen labels

    def __str__(self) -> str:
        role = f"look{self.look}:{self.salt}:{self.place}of{self.size}:by-{self.by}"
        role += f":per-class-{self.classes}" * bool(self.classes)
        return f"v2:log:{self.serial}:{role if self.look else 'copy' if self.copied else 'teach'}"

    @classmethod
    def parse(cls, cell: str) -> "Entry | None":
        if not (match := ENTRY.fullmatch(cell.strip().lower())):
            return None
        serial, look, place, size = (int(match[name] or 0) for name in ("serial", "look", "place", "size"))
        salt, by, classes = (match[name] or "" for name in ("salt", "by", "classes"))
        return cls(serial, look, salt, by, place, size, match["role"] == "copy", classes)


def line_check(row: int, label: str, place: int, *, exact: bool = False) -> str:
    """`exact` is for a class that only its spelling tells from another, as `Dog` from `dog`."""
    return _digest(f"{row} {place} {f' {label}' if exact else key(label)}".encode("utf-8", "backslashreplace"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]
