"""NumPy's `argmax` and stable `argsort`, in two cases for which it has no vector code."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask


def first_class(marked: Mask) -> Ints:
    """`marked.argmax(axis=0)`, without the transpose. Each column must have a mark."""
    from_the_end = np.arange(len(marked), 0, -1, dtype=np.min_scalar_type(len(marked)))
    first: Ints = len(marked) - (marked.view(np.uint8) * from_the_end[:, None]).max(axis=0).astype(np.intp)
    return first


def stable_order(values: Floats) -> Ints:
    """`np.argsort(values, kind="stable")`, as one sort of the values' bits beside their places. No NaN."""
    if values.dtype != np.float32 or len(values) >> 32:
        return np.argsort(values, kind="stable")
    bits = (values + np.float32(0)).view(np.int32)  # the sum turns −0 into 0
    bits ^= (bits >> 31) & 0x7FFFFFFF  # negative floats then rise as integers too
    both = bits.astype(np.int64)
    both <<= 32
    both |= np.arange(len(values), dtype=np.uint32)
    both.sort()
    both &= 0xFFFFFFFF
    return both
