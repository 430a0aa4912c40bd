"""Reading an array that is already in memory, whichever library it belongs to."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.rows import ArrayRows, Rows, widen
from spr_cli.data.formats.container import TEXT, Entry
from spr_cli.data.labels.values import LISTS, flattened

BLOCK_VALUES = 1 << 19


def is_tensor(array: Any) -> bool:
    return hasattr(array, "detach") and hasattr(array, "numpy")


def as_numpy(block: Any) -> NDArray[Any]:
    """A slice of a tensor, a data frame, a sparse matrix or an array as NumPy, copied only if its type requires."""
    if is_tensor(block):
        if block.is_floating_point() and block.element_size() < 4:  # NumPy has no bfloat16
            block = block.float()
        return np.asarray(block.numpy())
    array = np.asarray(block.toarray() if hasattr(block, "toarray") else block)
    if np.ma.is_masked(block):
        return np.where(block.mask, np.nan if array.dtype.kind == "f" else None, array)  # type: ignore[arg-type]
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def as_lists(labels: Any) -> NDArray[Any] | None:
    """A list of tags for each row. None for what makes a column, or a table of values from 0 to 1."""
    if not (isinstance(labels, list | tuple) or (getattr(labels, "dtype", None) == TEXT and len(labels.shape) == 1)):
        return None
    if not any(issubclass(kind, LISTS) for kind in set(map(type, labels))):
        return None
    with suppress(TypeError, ValueError):
        table = np.array(list(labels))
        one_each = table.shape[1:] == (1,)
        if one_each or table.dtype.kind in "bf" or (table.dtype.kind in "iu" and table.max() <= 1):
            return None
    return np.fromiter((list(cell) if isinstance(cell, LISTS) else cell for cell in labels), TEXT, len(labels))


@dataclass(frozen=True)
class _SlicedRows:
    """Converts one block at a time, so that the whole is never copied."""

    array: Any
    shape: tuple[int, int]
    where: str
    grain: int = 1

    def read(self, start: int, stop: int) -> Floats:
        block = as_numpy(getattr(self.array, "iloc", self.array)[start:stop])
        if block.dtype.kind == "O":  # a data frame whose columns differ in type, or may hold pandas.NA
            block = np.array([[_as_float(value, self.where) for value in row] for row in block.tolist()], np.float64)
        return widen(block.reshape(len(block), self.shape[1]))


def _as_float(value: Any, where: str) -> float:
    if value is None or type(value).__name__ == "NAType":
        return np.nan
    if not isinstance(value, int | float | np.number | np.bool_):
        raise InputError(f"{where} holds {value!r}, which is not a number; pass only columns of numbers.")
    return float(value)


@dataclass(frozen=True)
class ArrayStore:
    array: Any

    def rows(self, entry: Entry) -> Rows:
        array = self.array.T if entry.flipped else self.array
        if type(array) in (np.ndarray, np.memmap) and array.ndim == 2 and array.dtype.kind in "biuf":
            return ArrayRows(array[: entry.length])
        return _SlicedRows(array, (entry.length, entry.width), entry.where)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        values = as_numpy(self.array[:]).reshape(-1)
        return (values[start : start + BLOCK_VALUES] for start in range(0, len(values), BLOCK_VALUES))

    def lists(self, entry: Entry) -> Iterator[tuple[Ints, NDArray[Any]]]:
        return map(flattened, self.values(entry))
