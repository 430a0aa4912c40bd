"""Compressed sparse rows, as AnnData and SciPy store them, made dense a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.arrays import Floats
from spr_cli.errors import InputError
from spr_cli.rows import Rows
from spr_cli.sources.contents import Entry, Store, Unreadable

PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class SparseRows:
    where: str
    shape: tuple[int, int]
    data: Rows
    indices: Rows
    starts: Rows
    grain: int = 1

    def read(self, start: int, stop: int) -> Floats:
        stop = max(min(stop, self.shape[0]), start)
        starts = self.starts.read(start, stop + 1)[:, 0].astype(np.int64)
        sizes = np.diff(starts)
        if starts[0] < 0 or starts[-1] > min(self.data.shape[0], self.indices.shape[0]) or (sizes < 0).any():
            raise self._damaged()
        first, last = int(starts[0]), int(starts[-1])
        values, columns = self.data.read(first, last)[:, 0], self.indices.read(first, last)[:, 0].astype(np.int64)
        if len(columns) and not 0 <= columns.min() <= columns.max() < self.shape[1]:
            raise self._damaged()
        block = np.zeros((stop - start, self.shape[1]), values.dtype)
        np.add.at(block.reshape(-1), np.repeat(np.arange(stop - start) * self.shape[1], sizes) + columns, values)
        return block

    def _damaged(self) -> InputError:
        return InputError(f"{self.where} is a damaged sparse matrix: an index is out of range. Write it again.")


@dataclass(frozen=True)
class _SparseStore:
    parts: tuple[Entry, ...]

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped or self.parts[2].length != entry.full_length + 1:
            raise InputError(f"{entry.where} is a sparse matrix whose rows are not the examples; save it transposed.")
        data, indices, starts = (part.store.rows(part) for part in self.parts)
        return SparseRows(entry.where, (entry.length, entry.width), data, indices, starts)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        yield entry.rows().read(0, entry.length)


def sparse_entry(file: str, name: str, kind: str, shape: tuple[int, ...], parts: dict[str, Entry]) -> Entry:
    store: Store
    if kind == "csr" and all(part in parts and parts[part].numeric and parts[part].vector for part in PARTS):
        store = _SparseStore(tuple(parts[part] for part in PARTS))
    else:
        where = f"{file}:{name}" if name else file
        store = Unreadable(f"{where} is a sparse matrix that is not stored by rows; save it again after .tocsr().")
    dtype = parts["data"].dtype if "data" in parts else np.dtype(float)
    return Entry(file, name, shape, dtype, store, layout=f"sparse ({kind})")


def gather_npz(entries: list[Entry]) -> list[Entry]:
    """The one matrix of a file from scipy.sparse.save_npz. Any other NPZ file stays as it is."""
    parts = {entry.name: entry for entry in entries}
    if not {"format", "shape", "data"} <= parts.keys() or parts["format"].shape or parts["shape"].shape != (2,):
        return entries
    if parts["format"].dtype.kind not in "SU" or parts["shape"].dtype.kind not in "iu":
        return entries
    shape = tuple(next(parts["shape"].values()).tolist())
    kind = next(Entry("", "", (1,), parts["format"].dtype, parts["format"].store).values()).astype(str)[0]
    return [sparse_entry(entries[0].file, "", str(kind), shape, parts)]
