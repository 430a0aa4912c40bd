"""Sums over row blocks: of the rows in each group, and of their outer products."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner

BAND = 32  # groups summed by one matrix product, whose cost grows with their number
CANCELLED = 1e-13  # of a sum of squares: what subtracting all of its terms may leave


def group_sums(block: Floats, groups: Ints, size: int, weights: Floats | None = None) -> Floats:
    """A size-by-d table: the (weighted) sum of the rows in each group."""
    values = np.ones(len(block), block.dtype) if weights is None else weights.astype(block.dtype, copy=False)
    if size <= 2 * BAND:
        members = np.zeros((size, len(block)), block.dtype)
        members[groups, np.arange(len(block))] = values
        return members @ block
    # A sparse product would do, but importing SciPy takes longer than selecting from a small file.
    order = np.argsort(groups, kind="stable")
    firsts = range(0, size + BAND, BAND)
    sums = np.empty((size, block.shape[1]), block.dtype)
    for first, (start, stop) in zip(firsts, pairwise(np.searchsorted(groups[order], firsts)), strict=False):
        rows, band = order[start:stop], sums[first : first + BAND]
        band[:] = group_sums(block[rows], groups[rows] - first, len(band), values[rows])
    return sums


@dataclass
class Moments:
    """Those of one block are in its own precision, and list only the groups that it has. They add up in float64."""

    gram: Floats  # XᵀX
    total: Floats  # d
    sums: Floats  # groups by d
    counts: Ints  # the rows in each group
    listed: Ints | slice

    @classmethod
    def of(cls, block: Floats, groups: Ints | None = None, size: int = 1) -> "Moments":
        total = np.ones(len(block), block.dtype) @ block
        if groups is None:
            return cls(block.T @ block, total, total[None], np.array([len(block)]), np.zeros(1, np.intp))
        listed, place = np.unique(groups, return_inverse=True)
        sums = group_sums(block, place, len(listed))
        return cls(block.T @ block, total, sums, np.bincount(groups, minlength=size), listed)

    def completed(self) -> "Moments":
        """Itself, now in float64 and with every group listed."""
        if not isinstance(self.listed, slice):
            sums = np.zeros((len(self.counts), len(self.total)))
            sums[self.listed] = self.sums
            self.sums, self.listed = sums, slice(None)
            self.gram, self.total = np.asarray(self.gram, np.float64), np.array(self.total, np.float64)
        return self

    def __iadd__(self, other: "Moments") -> "Moments":
        self.completed()
        self.gram += other.gram
        self.total += other.total
        self.sums[other.listed] += other.sums
        self.counts += other.counts
        return self

    def without(self, part: "Moments") -> "Moments":
        """Both must be complete."""
        gram = self.gram - part.gram
        # Of a column that varies only within the part, nothing but rounding is left.
        real = gram.diagonal() > CANCELLED * self.gram.diagonal()
        gram *= np.outer(real, real)
        total, sums = (self.total - part.total) * real, (self.sums - part.sums) * real
        return Moments(gram, total, sums, self.counts - part.counts, slice(None))


def class_sums(stage: str, rows: Rows, scale: Callable[[Floats], Floats], labels: Labels, runner: Runner) -> Floats:
    """c by d, in float64: one pass for the sum of each class's scaled rows."""
    return runner.total(stage, rows, partial(_class_sums, scale, labels.classes), labels.codes)


def _class_sums(scale: Callable[[Floats], Floats], classes: int, block: Floats, codes: Ints) -> Floats:
    return group_sums(scale(block), codes, classes).astype(np.float64, copy=False)
