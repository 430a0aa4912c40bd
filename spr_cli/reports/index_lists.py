"""A list of rows, as indices or as the user's own identifiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from spr_cli.core.arrays import Ids, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import slices
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.list_records import SOURCE_LABELS
from spr_cli.reports import hdf5
from spr_cli.reports.tables import integer_cells, join_cells, write_csv

BLOCK_ROWS = 1 << 16
# Text under one of these names would fail in the next program, long after this one reported success.
OTHER_FORMATS = (
    ".bz2",
    ".gz",
    ".json",
    ".mat",
    ".npz",
    ".parquet",
    ".pkl",
    ".pt",
    ".pth",
    ".xlsx",
    ".xz",
    ".zip",
    ".zst",
)


@dataclass(frozen=True)
class ListFormat:
    """Text, unless the extension says otherwise. With `null`, each item of text ends in a NUL."""

    suffix: str = ""
    null: bool = False

    def __post_init__(self) -> None:
        if self.suffix in OTHER_FORMATS:
            raise InputError(f"--out cannot write a {self.suffix} file; end its name in .txt, .csv, .npy or .h5.")
        if self.null and not self.is_plain:
            raise InputError(f"-0 applies to a list in plain text, not to a {self.suffix} file; leave it out.")

    @property
    def is_plain(self) -> bool:
        return self.suffix not in (".csv", ".npy", *hdf5.SUFFIXES)

    def check(self, ids: Ids, rows: Ints) -> list[Message]:
        """Refuse identifiers that would read back as other items, and warn of those that name several rows."""
        hashes = []
        for part in _blocks(rows):
            texts: list[str] = ids[part].tolist()
            hashes.append(np.fromiter(map(hash, texts), np.int64, len(texts)))
            if "" in texts or self._splits("".join(texts)):
                place, text = next(pair for pair in enumerate(texts) if not pair[1] or self._splits(pair[1]))
                fault = "is empty" if not text else "holds a NUL" if "\0" in text else "holds a line break"
                way_out = "add -0 to end each item with a NUL" if "line" in fault else "mend it, or leave out --ids"
                raise InputError(f"The identifier of row {part[place]} {fault}; {way_out}.")
        ordered = np.sort(np.concatenate(hashes))
        repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
        text = "{rows:,} rows repeat another row's identifier, so an item of the list may mean several rows."
        return [Message("repeated_ids", text, rows=repeats)] if repeats else []

    def _splits(self, text: str) -> bool:
        return "\0" in text or (self.is_plain and not self.null and ("\n" in text or "\r" in text))

    def write(self, file: IO[bytes], rows: Ints, ids: Ids | None, labels: Ints) -> None:
        """`labels` are the codes of all stored rows. Only HDF5 has room to record them."""
        if self.suffix == ".npy":
            np.save(file, rows.astype(np.int64) if ids is None else np.array(ids[rows].tolist(), str))
        elif self.suffix in hdf5.SUFFIXES:
            with hdf5.Hdf5Writer(file) as store:
                store.add("indices", rows.astype(np.int64))
                store.add(SOURCE_LABELS, labels.astype(np.min_scalar_type(-1 - int(labels.max()))))
                if ids is not None:
                    store.add("ids", hdf5.free_text(ids[rows].tolist()))
        elif self.suffix == ".csv":
            for part in _blocks(rows):
                write_csv(file, {"row": part if ids is None else ids[part].tolist()}, header=False)
        else:
            for part in _blocks(rows):  # not `writelines`, during which a spooled file never leaves the memory
                file.write(self._text(part, ids))

    def write_where(
        self, file: IO[bytes], rows: Ints, chosen: Mask, ids: Ids | None, labels: Ints, runner: Runner
    ) -> None:
        """`rows[chosen]`. Plain indices are spelt on all threads, and never held all at once."""
        if ids is not None or not self.is_plain:
            return self.write(file, rows[chosen], ids, labels)
        for text in runner.map(lambda part: self._text(rows[part].compress(chosen[part]), None), slices(len(rows))):
            file.write(text)

    def _text(self, rows: Ints, ids: Ids | None) -> bytes:
        end = "\0" if self.null else "\n"
        if ids is None:
            lines = join_cells([integer_cells(rows)])
            return lines.replace(b"\n", b"\0") if self.null else lines
        return (end.join(ids[rows].tolist()) + end).encode()


def _blocks(rows: Ints) -> Iterator[Ints]:
    return (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
