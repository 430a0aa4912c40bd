"""Rows as HDF5 or NPZ: an array for each column, whose type and shape must be known before it is written."""

import itertools
import math
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.stack import BATCH_BYTES
from spr_cli.data.tables.table import unique_name
from spr_cli.data.tables.values import (
    dtype_of,
    is_list,
    is_number,
    is_text,
    leaf_type,
    levels,
    plain,
    rectangle,
    texts,
    to_numpy,
    valid,
)
from spr_cli.reports import hdf5
from spr_cli.reports.export.parquet import retyped

BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def _ragged(items: np.dtype[Any]) -> np.dtype[Any]:
    import h5py

    dtype: np.dtype[Any] = h5py.vlen_dtype(items)
    return dtype


@dataclass
class _Array:
    """A column on its way to an array. What its type leaves open, a pass over its values settles."""

    type: Any
    stored: np.dtype[Any] | None  # in the input, if that is a file of arrays
    hdf5: bool
    shapes: set[tuple[int, ...] | None] = field(default_factory=set)
    gaps: bool = False  # some rows are missing
    holes: bool = False  # some values within a list are
    huge: bool = False  # some whole numbers are past what a float holds exactly
    longest: int = 1

    def look(self, column: Any) -> None:
        column = plain(column)
        self.gaps |= column.null_count > 0
        if column.null_count == len(column):
            return
        values, shape = rectangle(column) or (levels(column)[0], None)
        self.shapes.add(shape)
        self.holes |= is_list(column.type) and values.null_count > 0
        if pa.types.is_integer(values.type) and len(numbers := to_numpy(values, 0)):
            self.huge |= max(int(numbers.max()), -int(numbers.min())) > 2**53

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of each row. None where they differ, and for lists of text, which have one length only by chance."""
        if not is_list(self.type):
            return ()
        regular = is_number(leaf_type(self.type)) or self.stored is not None
        varies = self.stored is not None and self.stored.kind == "O" and is_number(leaf_type(self.type))
        return next(iter(self.shapes)) if len(self.shapes) == 1 and regular and not varies else None

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None where the values are written as text of any length."""
        leaf, stored = leaf_type(self.type), self.stored
        if self.shape is None:
            ragged = self.hdf5 and is_number(leaf) and not self.holes and not is_list(self.type.value_type)
            return _ragged(dtype_of(leaf)) if ragged else None
        if is_number(leaf) and (self.gaps or self.holes) and dtype_of(leaf).kind != "f":
            return None if self.huge else np.dtype(np.float64)
        if stored is not None and stored.kind in ("biufcSVO" if self.hdf5 else "biufcSVUMm"):
            return stored
        if self.hdf5 and (leaf in BINARY or pa.types.is_fixed_size_binary(leaf)):
            return _ragged(np.dtype(np.uint8))
        if not self.hdf5 and pa.types.is_timestamp(leaf) and leaf.tz is None:
            return np.dtype(f"M8[{leaf.unit}]")
        return dtype_of(leaf) if is_number(leaf) else None

    @property
    def retyped(self) -> bool:
        return self.dtype is None and not (
            self.shape is not None and (is_text(leaf := leaf_type(self.type)) or leaf == pa.null())
        )

    def convert(self, column: Any) -> NDArray[Any]:
        column, dtype, shape = plain(column), self.dtype, self.shape
        values, lengths = levels(column) if shape or dtype is not None else (column, [])
        if dtype is None:
            flat = np.array([text or "" for text in texts(values)], object)
        elif shape is None:
            flat = np.fromiter(np.split(to_numpy(values), np.cumsum(lengths[0])[:-1]), dtype, len(column))
        elif is_number(values.type):
            flat = to_numpy(values).astype(dtype, copy=False)
        elif dtype.kind == "S" and values.type == pa.binary(dtype.itemsize) and not values.null_count:
            flat = np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
        elif dtype.kind in "Mm":
            flat = values.to_numpy(zero_copy_only=False).astype(dtype)
        else:
            cells: list[Any] = [cell or ("" if dtype.kind in "Ucf" else b"") for cell in values.to_pylist()]
            if dtype.kind in "SO":
                cells = [cell.encode() if isinstance(cell, str) else cell for cell in cells]
            if dtype.metadata and dtype.metadata.get("vlen") == np.uint8:
                cells = [np.frombuffer(cell, np.uint8) for cell in cells]
            flat = np.fromiter(cells, dtype, len(cells)) if dtype.kind == "O" else np.array(cells).astype(dtype)
        if not shape or not column.null_count:
            return flat.reshape(len(column), *shape or ())
        block = np.full((len(column), *shape), np.nan if flat.dtype.kind == "f" else "", flat.dtype)
        block[valid(column)] = flat.reshape(-1, *shape)
        return block


class _Arrays:
    """The columns as arrays. A table's columns of features become one, as any reader of arrays expects."""

    def __init__(self, chosen: ChosenRows, *, hdf5: bool) -> None:
        kinds = {field.name: plain(pa.nulls(0, field.type)).type for field in chosen.schema}
        self.arrays = {name: _Array(kind, chosen.dtype(name), hdf5) for name, kind in kinds.items()}
        unsettled = []
        for name, array in self.arrays.items():
            shape, kind = list[int](), array.type
            while pa.types.is_fixed_size_list(kind):
                shape, kind = [*shape, kind.list_size], kind.value_type
            if pa.types.is_floating(kind) or (shape and not is_list(kind) and array.stored is not None):
                array.shapes.add(tuple(shape))
            elif is_number(leaf_type(kind)):
                unsettled.append(name)
        for batch in chosen.batches(unsettled) if unsettled else ():
            for name in unsettled:
                self.arrays[name].look(batch[name])
        worded = [name for name, array in self.arrays.items() if array.dtype is None and not hdf5]
        for batch in chosen.batches(worded) if worded else ():
            for name in worded:
                array = self.arrays[name]
                array.longest = max(array.longest, *map(len, array.convert(batch[name]).flat))
        features = [self.arrays[name] for name in chosen.feature_columns]
        exact = all(array.dtype is not None and array.shape == () and not array.huge for array in features)
        self.stacked = list(chosen.feature_columns) if exact else []
        self.names: dict[str, str] = {}
        for name in (name for name in self.arrays if name not in self.stacked):
            self.names[name] = unique_name(_safe(name, self.arrays), self.names.values())
        self.features = unique_name("features", self.names.values())
        self.extra = {"class_names": chosen.class_names, "feature_names": self.stacked}
        self.extra = {name: texts for name, texts in self.extra.items() if texts and name not in self.names.values()}

    def convert(self, batch: Any) -> dict[str, NDArray[Any]]:
        arrays = {name: array.convert(batch[name]) for name, array in self.arrays.items()}
        stacked = {self.features: np.column_stack([arrays[name] for name in self.stacked])} if self.stacked else {}
        return stacked | {new: arrays[name] for name, new in self.names.items()}

    def warnings(self, kind: str) -> list[Message]:
        return retyped([name for name, array in self.arrays.items() if array.retyped], kind)


def _safe(name: str, names: Collection[str]) -> str:
    """A slash makes a group or a folder, which must have a name that no array has."""
    parts = name.split("/")
    clash = any("/".join(parts[:k]) in names for k in range(1, len(parts))) or {"", ".", ".."} & set(parts)
    return ("_".join(parts).strip(".") or "unnamed" if clash else name).replace("\0", "_")


def write_hdf5(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Any]) -> list[Message]:
    arrays, start = _Arrays(chosen, hdf5=True), 0
    with hdf5.Hdf5Writer(file, len(chosen.rows)) as store:
        for name, names in arrays.extra.items():
            store.add(name, hdf5.free_text(names or ()))
        for batch in map(arrays.convert, batches):
            for name, array in batch.items():
                if array.dtype.kind == "O" and not array.dtype.metadata:
                    if any("\0" in text for text in array.flat):
                        raise InputError(f"Some text in {name!r} holds a NUL, which HDF5 cannot; export as .parquet.")
                    array = hdf5.free_text(array.ravel().tolist()).reshape(array.shape)
                store.put(name, start, array)
            start += len(array)
        for path, attributes in chosen.attributes().items():
            store.describe(arrays.names.get(path, path), attributes)
    return arrays.warnings("HDF5")


def write_npz(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Any]) -> list[Message]:
    """An archive takes one array at a time. The largest goes straight in, and the others wait in a temporary file."""
    arrays = _Arrays(chosen, hdf5=False)
    converted = map(arrays.convert, batches)
    first = next(converted)
    dtypes = {name: array.dtype for name, array in first.items()}
    dtypes |= {
        new: np.dtype((str, arrays.arrays[name].longest))
        for name, new in arrays.names.items()
        if dtypes[new].kind == "O"
    }
    sizes = {name: dtypes[name].itemsize * math.prod(array.shape[1:]) for name, array in first.items()}
    largest = max(sizes, key=sizes.__getitem__)
    waiting: dict[str, list[tuple[int, int]]] = {name: [] for name in sizes if name != largest}
    with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryFile() as spool:

        def begin(name: str) -> IO[bytes]:
            member = archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)
            shape, descr = (len(chosen.rows), *first[name].shape[1:]), npy.dtype_to_descr(np.dtype(dtypes[name].str))
            npy.write_array_header_1_0(member, {"descr": descr, "fortran_order": False, "shape": shape})
            return member

        with begin(largest) as member:
            for batch in itertools.chain([first], converted):
                for name, array in batch.items():
                    step = max(BATCH_BYTES // max(sizes[name], 1), 1)  # one long text widens them all
                    for start in range(0, len(array), step):
                        raw = array[start : start + step].astype(dtypes[name], copy=False).tobytes()
                        waiting.get(name, []).append((spool.tell(), len(raw)))
                        (member if name == largest else spool).write(raw)
        for name, pieces in waiting.items():
            with begin(name) as member:
                for offset, size in pieces:
                    spool.seek(offset)
                    member.write(spool.read(size))
        for name, names in arrays.extra.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, np.array(names, str))
    return arrays.warnings("NPZ")
