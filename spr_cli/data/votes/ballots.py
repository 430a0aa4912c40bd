"""The votes that were cast, row by row. An abstention takes no room."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Ints


@dataclass(frozen=True)
class Votes:
    """Those of row i are at `starts[i]:starts[i + 1]`. It slices by rows, so a pass can take it as a column."""

    starts: Ints
    annotators: Ints
    labels: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice) -> "Votes":
        first, stop, _ = rows.indices(len(self))
        cast = slice(self.starts[first], self.starts[stop])
        return Votes(self.starts[first : stop + 1] - self.starts[first], self.annotators[cast], self.labels[cast])

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts)

    @property
    def rows(self) -> Ints:
        """The row of each vote."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def places(self, index: Ints) -> Ints:
        """Where the votes of some rows are."""
        counts = self.starts[index + 1] - self.starts[index]
        places: Ints = np.repeat(self.starts[index] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return places

    def take(self, index: Ints) -> "Votes":
        """The rows at an ascending index with no repeats."""
        if len(index) == len(self):
            return self
        places = self.places(index)
        return Votes(np.r_[0, self.counts[index].cumsum()], self.annotators[places], self.labels[places])
