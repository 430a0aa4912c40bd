"""What travels between the client and the workers, as bytes.

Dask then never looks inside, so a table that cannot travel fails in our code, with our message. Nothing here
reads a user's file: the bytes come from the cluster's peers, whom Dask trusts with code anyway.
"""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHORT = 1024


class _Packer(pickle.Pickler):
    """Most of the traffic is whole numbers for each row, which seldom need their width."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.ndim != 1 or value.dtype.kind != "i" or len(value) < SHORT:
            return NotImplemented
        least, most = int(value.min()), int(value.max())
        if least == most:
            return np.full, (len(value), least, value.dtype)
        if least >= 0 and most < 16 * len(value) and (value[1:] > value[:-1]).all():
            chosen = np.zeros(most + 1, bool)
            chosen[value] = True
            return _from_bits, (np.packbits(chosen), value.dtype)
        narrow = np.min_scalar_type(most if least >= 0 else min(least, -most - 1))
        if narrow.itemsize < value.itemsize:
            return np.asarray, (value.astype(narrow), value.dtype)
        return NotImplemented


def _from_bits(bits: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.flatnonzero(np.unpackbits(bits)).astype(dtype, copy=False)


def pack(value: object) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer, protocol=5).dump(value)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)
