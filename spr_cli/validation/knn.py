"""A plain vote of the nearest training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.validation.model import LinearModel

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
        """The nearest first."""
        best, index = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
        for start in range(0, len(self.table), CANDIDATES):
            # A query's own length is the same for every candidate, so it is left out.
            far = lengths[start : start + CANDIDATES] - 2 * queries @ self.table[start : start + CANDIDATES].T
            near = np.argpartition(far, min(count, far.shape[1]) - 1, axis=1)[:, :count]
            best, index = np.hstack([best, np.take_along_axis(far, near, 1)]), np.hstack([index, start + near])
            order = np.lexsort((index, best))[:, :count]
            best, index = np.take_along_axis(best, order, 1), np.take_along_axis(index, order, 1)
        return index
