"""Sums of rows by group."""

import numpy as np

from spr_cli.arrays import Floats, Ints

DENSE_GROUPS = 64


def group_sums(block: Floats, groups: Ints, size: int, weights: Floats | None = None) -> Floats:
    """A size-by-d table: the (weighted) sum of the rows in each group."""
    values = np.ones(len(block), block.dtype) if weights is None else weights.astype(block.dtype, copy=False)
    if size <= DENSE_GROUPS:
        members = np.zeros((size, len(block)), block.dtype)
        members[groups, np.arange(len(block))] = values
        return members @ block
    # Imported here, since it takes longer to load than a small file takes to select from.
    from scipy.sparse import csc_array

    sums: Floats = csc_array((values, groups, np.arange(len(block) + 1)), shape=(size, len(block))) @ block
    return sums
