"""Some rows of one column: a NumPy array, an array of Python objects, or a PyArrow array."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.data.labels.values import decode

Values = Any
Batch = dict[str, Values]
UNKNOWN = np.empty(0, object)  # no rows, of a column whose type only its values can tell


def is_arrow(values: Values) -> bool:
    return not isinstance(values, np.ndarray)


def objects(items: Iterable[object]) -> NDArray[Any]:
    """One object a row, even where each is a list."""
    return np.fromiter(items, object)


def take(values: Values, places: Ints) -> Values:
    if not is_arrow(values):
        return values[places]
    import pyarrow as pa

    try:
        return values.take(pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places.astype("i8"))]))
    except pa.ArrowNotImplementedError:  # as for string_view
        return pa.array(objects(values.to_pylist())[places].tolist(), values.type)


def is_time(values: Values) -> bool:
    """Arrow's dates and times of day."""
    return is_arrow(values) and str(values.type).startswith(("date", "time"))


def as_objects(values: Values) -> NDArray[Any]:
    """Python's own values, with None for a missing one and times as text."""
    if is_arrow(values):
        import pyarrow as pa

        return objects((values.cast(pa.string()) if is_time(values) else values).to_pylist())
    if values.dtype.kind == "S":
        values = np.frompyfunc(decode, 1, 1)(values)
    return objects((values.astype(str) if values.dtype.kind in "Mm" else values).tolist())


def _storage(values: Values) -> Values:
    """An extension type, such as a tensor, as what it is stored as."""
    return getattr(values, "storage", values)


def as_numpy(values: Values) -> NDArray[Any]:
    """Arrow's numbers, and its lists of one length, as arrays of their type. All else as objects."""
    if not is_arrow(values):
        return np.asarray(values)
    from pyarrow import compute, types

    inner, shape = _storage(values), [len(values)]
    while hasattr(inner.type, "value_field") and len(inner):
        sizes = compute.min_max(compute.list_value_length(inner)).as_py()
        if inner.null_count or sizes["min"] != sizes["max"]:
            return as_objects(values)
        inner = _storage(inner.flatten())
        shape.append(sizes["max"])
    kind, naive = inner.type, types.is_timestamp(inner.type) and inner.type.tz is None
    if (
        types.is_floating(kind)
        or naive
        or (not inner.null_count and (types.is_integer(kind) or types.is_boolean(kind)))
    ):
        plain = not (inner.null_count or naive or types.is_boolean(kind)) and len(inner)
        # PyArrow's own conversion imports pandas.
        array: NDArray[Any] = np.from_dlpack(inner) if plain else inner.to_numpy(zero_copy_only=False)
        return array.reshape(len(values), *getattr(values.type, "shape", shape[1:]))
    return as_objects(values)


def type_of(values: Values) -> object:
    return values.type if is_arrow(values) else (values.dtype, values.shape[1:])


def concatenate(parts: Sequence[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    if any(is_arrow(part) != is_arrow(parts[0]) or type_of(part) != type_of(parts[0]) for part in parts):
        return np.concatenate([as_objects(part) for part in parts])
    if not is_arrow(parts[0]):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.concat_arrays(list(parts))


def replaced(values: Values, places: Ints, cells: NDArray[Any]) -> Values:
    """A copy with other cells at some places. A categorical column keeps its categories and their order."""
    changed = as_objects(values)
    changed[places] = cells
    if not hasattr(values, "dictionary"):
        return changed
    import pyarrow as pa

    known = [*as_objects(values.dictionary), *cells]
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(known))}
    indices = pa.array([codes.get(cell) for cell in changed], values.type.index_type)
    categories = pa.array(list(codes)).cast(values.type.value_type)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=values.type.ordered)
