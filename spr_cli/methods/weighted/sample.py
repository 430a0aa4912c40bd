"""The rows that the model learns from: one of each set of copies, and of a large input only as many as help."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.labels import Labels
from spr_cli.methods.weighted.folds import FoldAssignment
from spr_cli.methods.weighted.scorers.features import mapped_subset
from spr_cli.rows import ArrayRows, Rows, Subset
from spr_cli.runtime.passes import Runner

SAMPLE_ROWS = 1 << 17
ROWS_PER_CLASS = 200
ROWS_PER_FEATURE = 32


@dataclass(frozen=True)
class Sample:
    rows: Rows
    labels: Ints
    folds: Ints
    priority: Floats  # the rows with a priority under any limit up to `uniform_share` are a uniform sample
    uniform_share: float
    classes: int
    fold_count: int
    all_rows: int
    units: Floats  # what 1 in each column stands for in the user's own numbers

    def first(self, size: int) -> "Sample":
        """A uniform sample of at most this size, in which no label had a say."""
        limit = self.uniform_share
        if size < len(self.priority):
            limit = min(limit, float(np.partition(self.priority, size)[size]))
        index = np.flatnonzero(self.priority < limit)
        labels, folds, priority = self.labels[index], self.folds[index], self.priority[index]
        return replace(self, rows=mapped_subset(self.rows, index), labels=labels, folds=folds, priority=priority)


def take_sample(assigned: FoldAssignment, labels: Labels, runner: Runner) -> Sample:
    """A uniform share of the representative rows, topped up for the classes that it leaves short."""
    (total, width), priority, classes = assigned.rows.shape, assigned.sample_priority, labels.classes
    sizes = np.bincount(labels.codes[assigned.is_representative], minlength=classes)
    share = min(1.0, max(SAMPLE_ROWS, ROWS_PER_CLASS * classes, ROWS_PER_FEATURE * width) / sizes.sum())
    # Rounded, so that one label more or less in a class draws the same rows.
    class_share = np.exp2(np.floor(np.log2(ROWS_PER_CLASS / sizes))).astype(np.float32)
    index = np.flatnonzero(assigned.is_representative & ((priority < share) | (priority < class_share[labels.codes])))
    rows = mapped_subset(assigned.rows, index)
    if not isinstance(assigned.rows.whole if isinstance(assigned.rows, Subset) else assigned.rows, ArrayRows):
        rows = runner.hold(rows)
    columns = labels.codes[index].astype(np.int32), assigned.folds[index], priority[index]
    return Sample(rows, *columns, share, classes, assigned.splitter.fold_count, total, assigned.splitter.features.units)
