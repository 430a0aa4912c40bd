"""Between Arrow's arrays and those of NumPy and Python. PyArrow's own conversions would import pandas."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from spr_cli.core.arrays import Ints, Mask
from spr_cli.data.formats.container import TEXT
from spr_cli.data.formats.sparse import SPARK_VECTOR, dense_vector

JSON = pa.json_()  # each cell is the text of a value. Null is a key that is not there
MISFITS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, UnicodeError)


def bare(kind: Any) -> Any:
    """An extension type, such as a tensor, as what it is stored as."""
    return getattr(kind, "storage_type", kind)


def is_list(kind: Any) -> bool:
    return hasattr(bare(kind), "value_field")


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: Any) -> bool:
    """Whether NumPy has the type."""
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind))


def is_spark_vector(kind: Any) -> bool:
    names = {field.name for field in kind} if types.is_struct(kind) else set()
    return {"type", "values"} <= names <= set(SPARK_VECTOR) and kind["values"].type == pa.list_(pa.float64())


def leaf_type(kind: Any) -> Any:
    """The type of what is in the lists, at any depth."""
    return pa.float64() if is_spark_vector(kind) else leaf_type(bare(kind).value_type) if is_list(kind) else kind


def dtype_of(kind: Any) -> np.dtype[Any]:
    kind = leaf_type(kind)
    if types.is_decimal(kind):
        return np.dtype(np.float64 if kind.scale > 0 else np.int64)
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{letter}{kind.bit_width // 8}")
    return np.dtype(bool) if types.is_boolean(kind) else TEXT


def _bits(buffer: Any, array: Any) -> Mask:
    first, count = divmod(array.offset, 8)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8)[first:], count=count + len(array), bitorder="little")
    return bits[count:].view(bool)


def valid(array: Any) -> Mask:
    if 0 < array.null_count < len(array):
        return _bits(array.buffers()[0], array)
    return np.full(len(array), not array.null_count)


def to_numpy(array: Any, gap: float = np.nan) -> NDArray[Any]:
    """A column of numbers, with `gap` where one is missing."""
    dtype = dtype_of(array.type)
    if array.null_count == len(array):
        return np.full(len(array), gap) if len(array) or dtype == TEXT else np.empty(0, dtype)
    if types.is_decimal(array.type):
        return np.array(array.to_pylist(), np.float64)
    data = array.buffers()[1]
    values = (
        _bits(data, array)
        if dtype.kind == "b"
        else np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    )
    return np.where(valid(array), values, gap) if array.null_count else values


def from_numpy(array: NDArray[Any]) -> Any:
    """Further axes become lists of a fixed size."""
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    kind = pa.binary(flat.itemsize) if flat.dtype.kind == "S" else pa.from_numpy_dtype(flat.dtype)
    return nested(pa.Array.from_buffers(kind, len(flat), [None, pa.py_buffer(data)]), array.shape)


def nested(values: Any, shape: Sequence[int]) -> Any:
    for size in shape[:0:-1]:
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return values


def levels(array: Any) -> tuple[Any, list[Ints]]:
    """The values in a column of lists, and the lengths of the lists at each depth. A missing list has none."""
    array, lengths = plain(array), []
    while is_list(array.type):
        array = getattr(array, "storage", array)
        lengths.append(to_numpy(array.value_lengths(), 0))
        array = array.flatten()
    return array, lengths


def rectangle(array: Any) -> tuple[Any, tuple[int, ...]] | None:
    """The values of the rows that are not missing, and the shape of each, if they all have one."""
    values, lengths = levels(array)
    lengths[:1] = [first[valid(array)] for first in lengths[:1]]
    if any(not len(each) or not each[0] or (each != each[0]).any() for each in lengths):
        return None
    return values, tuple(int(each[0]) for each in lengths)


def plain(array: Any) -> Any:
    """Categories as their values, and tensors and Spark ML's vectors as lists."""
    kind = array.type
    if types.is_dictionary(kind):
        return convert(array.dictionary, pa.large_string() if is_text(kind.value_type) else kind.value_type).take(
            array.indices
        )
    if isinstance(kind, pa.FixedShapeTensorType):
        size, order = kind.storage_type.list_size, np.arange(kind.storage_type.list_size).reshape(kind.shape)
        values = array.storage.values.slice(array.offset * size, len(array) * size)
        if kind.permutation:
            values = take(
                values, (size * np.arange(len(array))[:, None] + order.transpose(kind.permutation).ravel()).ravel()
            )
        lists = nested(values, (len(array), *order.transpose(kind.permutation).shape))
        return lists.take(pa.array(np.arange(len(array)), mask=~valid(array))) if array.null_count else lists
    if is_spark_vector(kind):
        parts = dict(zip((field.name for field in kind), array.flatten(), strict=True))
        if all(parts[name].null_count == len(array) for name in parts.keys() & {"size"}):
            return parts["values"]
        dense = (v and dense_vector(v["size"], v.get("indices"), v["values"]) for v in array.to_pylist())
        return pa.array(dense, pa.list_(pa.float64()))
    return array


def take(array: Any, places: Ints) -> Any:
    try:
        return array.take(from_numpy(places))
    except pa.ArrowNotImplementedError:  # as for string_view
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        return pa.concat_arrays([array.slice(int(run[0]), len(run)) for run in runs if len(run)] or [array[:0]])


def objects(array: Any) -> list[Any]:
    """Python's own values, with None for a missing one."""
    cells: list[Any] = plain(array).to_pylist()
    return [cell and json.loads(cell) for cell in cells] if array.type == JSON else cells


def from_objects(cells: list[Any]) -> Any:
    """Values of any kind, as JSON if Arrow has no one type that holds them exactly."""
    kinds = set(map(type, cells)) - {type(None)}
    for kind in (None, pa.uint64()) if kinds == {int} else () if bool in kinds and len(kinds) > 1 else (None,):
        with suppress(*MISFITS):
            return pa.array(cells, kind)
    return json_column(cell if cell is None else as_json(cell) for cell in cells)


def json_column(texts: Iterator[str | None]) -> Any:
    encoded = (text and text.encode("utf-8", "backslashreplace") for text in texts)
    return pa.ExtensionArray.from_storage(JSON, pa.array(encoded, pa.string()))


def _spelt(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spelt).encode


def as_json(value: object) -> str:
    """JSON has no NaN and no infinity, so they are null."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(_finite(value))


def spelt_times(array: Any) -> Any:
    """Arrow spells times that Python cannot hold."""
    array = plain(array)
    return array.cast(pa.string()) if str(array.type).startswith(("date", "time")) else array


def texts(array: Any) -> list[str | None]:
    """Any column as text: lists and records as JSON, and bytes as Base64."""
    return [
        cell
        if cell is None or isinstance(cell, str)
        else as_json(cell)
        if isinstance(cell, list | dict)
        else _spelt(cell)
        for cell in objects(spelt_times(array))
    ]


def convert(array: Any, kind: Any) -> Any:
    """The column in a type that holds all its values, as text and JSON always do."""
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if kind == JSON:
        return json_column(cell if cell is None else as_json(cell) for cell in objects(spelt_times(array)))
    if is_text(kind) and not is_text(array.type):
        return pa.array([text and text.encode("utf-8", "backslashreplace") for text in texts(array)], kind)
    if "list_view" not in str(array.type):  # whose casts lose the values
        with suppress(pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return array.cast(kind)
    return pa.array(objects(array), kind)


def common_type(kinds: Sequence[Any], otherwise: Any) -> Any:
    """One type for columns that are joined end to end."""
    kinds = list(dict.fromkeys(kinds))
    if len(kinds) > 1:
        kinds = [kind.value_type if types.is_dictionary(kind) else kind for kind in kinds]
    dtypes = {dtype_of(kind) for kind in kinds if leaf_type(kind) != pa.null()}
    if np.dtype(np.uint64) in dtypes and len(dtypes) > 1:
        return otherwise
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive").types[0]
    except MISFITS:
        return otherwise
