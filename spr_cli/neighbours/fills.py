"""Fill values in single cells, such as -9999. Beside them, all rows with the same gaps would look like copies."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints

FAR = 20  # times the range of a column's other values


@dataclass(frozen=True)
class Fills:
    """Moves each to the nearest ordinary value of its column."""

    columns: Ints
    limits: Floats  # the least and the most for each of them

    @classmethod
    def find(cls, sample: Floats) -> "Fills":
        """A fill is a column's least or greatest value, if that repeats and lies far from most of the rest."""
        ends = np.stack([sample.min(axis=0), sample.max(axis=0)])
        repeats = np.stack([np.count_nonzero(sample == end, axis=0) > 1 for end in ends])
        suspects = np.flatnonzero(repeats.any(axis=0))
        sample, ends = sample[:, suspects], ends[:, suspects]
        inner = (sample > ends[0]) & (sample < ends[1])
        edges = np.stack(
            [sample.min(axis=0, where=inner, initial=np.inf), sample.max(axis=0, where=inner, initial=-np.inf)]
        )
        with np.errstate(over="ignore"):
            filled = (edges[1] > edges[0]) & (np.abs(ends - edges) > FAR * (edges[1] - edges[0]))
        filled &= repeats[:, suspects]
        columns = np.flatnonzero(filled.any(axis=0) & (inner.mean(axis=0) > 0.5))
        limits = np.where(filled, edges, [[-np.inf], [np.inf]])
        return cls(suspects[columns], limits[:, columns].astype(sample.dtype))

    def __call__(self, block: Floats) -> Floats:
        if not len(self.columns):
            return block
        block = block.copy()
        block[:, self.columns] = np.clip(block[:, self.columns], *self.limits)
        return block
