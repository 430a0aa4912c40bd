"""Sums of rows by group."""

from itertools import pairwise

import numpy as np

from spr_cli.arrays import Floats, Ints

BAND = 32  # groups summed by one matrix product, whose cost grows with their number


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
