"""What the reading layer hands to the commands."""

from dataclasses import dataclass
from pathlib import Path

from spr_cli.arrays import Ints
from spr_cli.labels import Labels
from spr_cli.rows import Rows


@dataclass(frozen=True)
class Shard:
    name: str  # as the user gave it
    rows: int  # as stored


@dataclass(frozen=True)
class Dataset:
    """The usable rows of an input. `index` leads from them back to the rows as stored."""

    rows: Rows  # labelled rows only; reading a NaN or an infinity raises InputError
    labels: Labels
    index: Ints  # ascending: where each usable row stands in the input
    stored_labels: Ints  # a code for every stored row, UNLABELLED where it has none
    shards: tuple[Shard, ...]
    files: tuple[Path, ...]  # every file that is read, so that no output overwrites one
    taken: str  # which features and labels were taken, in a phrase
    warnings: tuple[str, ...]

    @property
    def stored_rows(self) -> int:
        return len(self.stored_labels)
