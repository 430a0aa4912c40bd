"""Compressed sparse matrices, as AnnData and SciPy store them, made dense a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats
from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows, widen
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import Entry, Store, Unreadable
from spr_cli.data.storage.in_memory import ArrayStore

PARTS = ("data", "indices", "indptr")
SPARK_VECTOR = ["type", "size", "indices", "values"]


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
            raise _damaged(self.where)
        first, last = int(starts[0]), int(starts[-1])
        values, columns = self.data.read(first, last)[:, 0], self.indices.read(first, last)[:, 0].astype(np.int64)
        if len(columns) and not 0 <= columns.min() <= columns.max() < self.shape[1]:
            raise _damaged(self.where)
        block = np.zeros((stop - start, self.shape[1]), values.dtype)
        np.add.at(block.reshape(-1), np.repeat(np.arange(stop - start) * self.shape[1], sizes) + columns, values)
        return block


def _damaged(where: str) -> InputError:
    return InputError(f"{where} is a damaged sparse matrix: an index is out of range. Write it again.")


@dataclass(frozen=True)
class _SparseStore:
    parts: tuple[Entry, ...]
    by_columns: bool

    def rows(self, entry: Entry) -> Rows:
        by_rows = self.by_columns == entry.flipped
        if self.parts[2].length != (entry.full_length if by_rows else entry.width) + 1:
            raise _damaged(entry.where)
        if not by_rows:
            return ArrayStore(self._as_csr(entry)).rows(replace(entry, stored_shape=entry.shape, flipped=False))
        data, indices, starts = (part.store.rows(part) for part in self.parts)
        return SparseRows(entry.where, (entry.length, entry.width), data, indices, starts)

    def _as_csr(self, entry: Entry) -> Any:
        """Each row is spread over the whole of a matrix that is stored by columns, so it is converted in memory."""
        from scipy.sparse import csc_matrix

        data, indices, starts = (np.concatenate(list(part.values())) for part in self.parts)
        try:
            matrix = csc_matrix((widen(data[:, None])[:, 0], indices, starts), (entry.full_length, entry.width))
            matrix.check_format()
        except ValueError as error:
            raise _damaged(entry.where) from error
        return matrix.tocsr()

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        yield entry.rows().read(0, entry.length)


def sparse_entry(file: str, name: str, kind: str, shape: tuple[int, ...], parts: dict[str, Entry]) -> Entry:
    store: Store
    if kind in ("csr", "csc") and all(part in parts and parts[part].numeric and parts[part].vector for part in PARTS):
        store = _SparseStore(tuple(parts[part] for part in PARTS), kind == "csc")
    else:
        where = f"{file}:{name}" if name else file
        store = Unreadable(f"{where} is a sparse matrix in {kind.upper()} form; save it again after .tocsr().")
    dtype = parts["data"].dtype if "data" in parts else np.dtype(float)
    return Entry(file, name, shape, dtype, store, layout=f"sparse ({kind})")


def dense_vector(size: int | None, indices: list[int] | None, values: Any) -> Any:
    """The values of one of Spark ML's vectors, which is sparse if it has a size and indices."""
    if size is None or indices is None:
        return values
    if size > size_limits.MAX_COLUMNS:
        size_limits.check_shape("A sparse vector", 1, size)
    if not all(isinstance(index, int) and 0 <= index < size for index in indices):
        raise ValueError("a sparse vector has an index out of range")
    dense = np.zeros(size)
    dense[indices] = values
    return dense.tolist()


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
