"""The rows that the model learns from: one of each set of copies, and of a large input only as many as help."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.methods.weighted.scorers.features import mapped_subset
from spr_cli.rows import Rows

SAMPLE_ROWS = 1 << 17
ROWS_PER_CLASS = 200
ROWS_PER_FEATURE = 32


@dataclass(frozen=True)
class Sample:
    rows: Rows
    labels: Ints
    folds: Ints
    tickets: Floats  # the rows with tickets under any limit up to `uniform_share` are a uniform sample
    uniform_share: float
    classes: int
    fold_count: int
    all_rows: int

    def first(self, size: int) -> "Sample":
        """A uniform sample of at most this size, in which no label had a say."""
        limit = self.uniform_share
        if size < len(self.tickets):
            limit = min(limit, float(np.partition(self.tickets, size)[size]))
        index = np.flatnonzero(self.tickets < limit)
        labels, folds, tickets = self.labels[index], self.folds[index], self.tickets[index]
        return replace(self, rows=mapped_subset(self.rows, index), labels=labels, folds=folds, tickets=tickets)


def draw(tickets: Floats, labels: Ints, eligible: Mask, sizes: Ints, width: int) -> tuple[Ints, float]:
    """A uniform share of the eligible rows, topped up for the classes that it leaves short."""
    share = min(1.0, max(SAMPLE_ROWS, ROWS_PER_CLASS * len(sizes), ROWS_PER_FEATURE * width) / sizes.sum())
    # Rounded, so that one label more or less in a class draws the same rows.
    class_share = np.exp2(np.floor(np.log2(ROWS_PER_CLASS / sizes))).astype(np.float32)
    return np.flatnonzero(eligible & ((tickets < share) | (tickets < class_share[labels]))), share
