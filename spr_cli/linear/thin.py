"""The product of many rows with a few columns."""

import numpy as np

from spr_cli.arrays import Floats

# OpenBLAS multiplies up to this many terms in place. It copies larger ones first, which thin ones never repay.
DIRECT_TERMS = 1_000_000
FEWEST_ROWS = 32


def thin_product(block: Floats, matrix: Floats) -> Floats:
    """`block @ matrix`, as a stack of small products where that is faster."""
    step = DIRECT_TERMS // matrix.size
    if not FEWEST_ROWS <= step < len(block) or block.dtype != matrix.dtype:
        return block @ matrix
    product, even = np.empty((len(block), matrix.shape[1]), block.dtype), len(block) // step * step
    np.matmul(
        block[:even].reshape(-1, step, len(matrix)), matrix, out=product[:even].reshape(-1, step, matrix.shape[1])
    )
    np.matmul(block[even:], matrix, out=product[even:])
    return product
