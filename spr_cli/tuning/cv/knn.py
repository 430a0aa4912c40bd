"""A plain vote of the nearest training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.tuning.cv.model import LinearModel

QUERIES, CANDIDATES = 256, 4096  # one tile of distances


@dataclass(frozen=True)
class NeighbourModel:
    projection: LinearModel  # from features to the principal components
    table: Floats  # the training rows, projected
    codes: Ints
    classes: int
    neighbours: int

    @property
    def columns(self) -> int:
        return self.projection.columns

    def __call__(self, block: Floats) -> Floats:
        return self.votes(block, [self.neighbours])[:, 0]

    def predict(self, block: Floats) -> Ints:
        codes: Ints = self(block).argmax(axis=1)
        return codes

    def votes(self, block: Floats, counts: Sequence[int]) -> Floats:
        """Rows by counts by classes: the share of each class among that many neighbours, from one search."""
        shares = np.zeros((len(block), len(counts), self.classes))
        lengths = np.einsum("ij,ij->i", self.table, self.table)
        for start in range(0, len(block), QUERIES):
            nearest = self.codes[self._nearest(self.projection(block[start : start + QUERIES]), lengths, max(counts))]
            lines = start + np.arange(len(nearest))[:, None]
            for place, count in enumerate(counts):
                np.add.at(shares[:, place], (lines, nearest[:, :count]), 1)
        shares /= shares.sum(axis=2, keepdims=True)
        return shares

    def _nearest(self, queries: Floats, lengths: Floats, count: int) -> Ints:
        """The nearest first, and of equals the earliest."""
        count = min(count, len(self.table))
        best, index = np.full((len(queries), count), np.inf), np.zeros((len(queries), count), np.intp)
        for start in range(0, len(self.table), CANDIDATES):
            # A query's own length is the same for every candidate, so it is left out.
            far = -2 * queries @ self.table[start : start + CANDIDATES].T
            far += lengths[start : start + CANDIDATES]
            # After a few tiles, few candidates beat a query's worst neighbour so far, and only those need sorting.
            near = far < best[:, -1:]
            if np.count_nonzero(near) > 4 * best.size:
                near &= far <= np.partition(far, count - 1, axis=1)[:, count - 1, None]
            lines, columns = np.divmod(np.flatnonzero(near), far.shape[1])
            owners = np.append(np.repeat(np.arange(len(queries)), count), lines)
            distances, rows = np.append(best, far[lines, columns]), np.append(index, start + columns)
            order = np.lexsort((distances, owners))
            first = order[np.searchsorted(owners[order], np.arange(len(queries)))[:, None] + np.arange(count)]
            best, index = distances[first], rows[first]
        return index
