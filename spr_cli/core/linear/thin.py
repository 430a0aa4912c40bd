"""The product of many rows with a few columns."""

from typing import Literal

import numpy as np

from spr_cli import compiled
from spr_cli.core.arrays import Floats, Ints

# OpenBLAS multiplies up to this many terms in place. It copies larger ones first, which thin ones never repay.
DIRECT_TERMS = 1_000_000
FEWEST_ROWS = 32


def thin_affine(
    block: Floats, matrix: Floats, bias: Floats, rows: Ints | None = None, order: Literal["C", "F"] = "C"
) -> Floats:
    """`block[rows] @ matrix + bias`, laid out in this order. The default is all rows."""
    if block.dtype == matrix.dtype == np.float32 and compiled.beats_blas(len(bias)):
        return compiled.affine(block, matrix, bias, rows, order)
    product = thin_product(block if rows is None else block.take(rows, axis=0), matrix)
    return np.add(product, bias, out=product if order == "C" else None, order=order)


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
