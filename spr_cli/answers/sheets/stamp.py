"""The mark on each line of a sheet, by which a lost line, a changed one or a sheet of other data is found out."""

import hashlib
import re
from dataclasses import dataclass

from spr_cli.answers.sheets.spelling import key
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError

VERSION = 1
STAMP = re.compile(
    r"v1:(?P<scope>all|list):(?P<pool>\d{1,18}):(?P<digest>[0-9a-f]{8}):seed(?P<seed>\d{1,99})"
    r":(?P<place>\d{1,18})of(?P<size>\d{1,18}):(?P<check>[0-9a-f]{8})",
    re.ASCII,
)


@dataclass(frozen=True)
class Pool:
    """The rows that a sample was drawn from."""

    scope: str  # "all" labelled rows, or a "list"
    rows: int
    digest: str

    @classmethod
    def of(cls, scope: str, index: Ints) -> "Pool":
        return cls(scope, len(index), _digest(scope.encode() + index.astype("<i8").tobytes()))


@dataclass(frozen=True)
class Stamp:
    pool: Pool
    seed: int
    place: int  # in the order drawn, from 1
    size: int
    check: str

    def __str__(self) -> str:
        pool = self.pool
        return (
            f"v{VERSION}:{pool.scope}:{pool.rows}:{pool.digest}:seed{self.seed}:{self.place}of{self.size}:{self.check}"
        )

    @classmethod
    def parse(cls, cell: str) -> "Stamp | None":
        text = cell.strip().lower()
        if match := STAMP.fullmatch(text):
            pool = Pool(match["scope"], int(match["pool"]), match["digest"])
            return cls(pool, int(match["seed"]), int(match["place"]), int(match["size"]), match["check"])
        if (version := re.match(r"v(\d{1,9}):(all|list):", text)) and int(version[1]) > VERSION:
            raise InputError(f"The sheet is of format {version[1]}, from a later spr; upgrade spr to read it.")
        return None


def line_check(row: int, label: str, place: int, *, exact: bool = False) -> str:
    """`exact` is for a class that only its spelling tells from another, as `Dog` from `dog`."""
    return _digest(f"{row} {place} {f' {label}' if exact else key(label)}".encode("utf-8", "backslashreplace"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]
