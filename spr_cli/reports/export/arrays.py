"""Rows as HDF5 or NPZ: an array for each column, whose type and shape must be known before it is written."""

import itertools
import math
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.table import BATCH_BYTES, unique_name
from spr_cli.data.tables.values import UNKNOWN, Batch, Values, as_numpy, as_objects, is_arrow, is_time
from spr_cli.reports import hdf5
from spr_cli.reports.export.cells import as_text, retyped


@dataclass
class _Layout:
    """What a column's values have been so far."""

    kinds: str  # the kinds of NumPy type that the format has
    dtypes: set[np.dtype[Any]] = field(default_factory=set)
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    gaps: bool = False
    text: bool = False
    foreign: bool = False  # some values are neither text nor of a type that the format has
    huge: bool = False  # some whole numbers are past what a float holds exactly
    longest: int = 1

    def add(self, values: Values) -> None:
        array = as_numpy(values)
        if array.dtype.kind == "O":
            cells = [cell for cell in array.tolist() if cell is not None]
            self.gaps |= len(cells) < len(array)
            if not is_time(values) and all(isinstance(cell, str) for cell in cells):
                self.text |= bool(cells)
                return
            array = _rectangular(cells)
        self.foreign |= array.dtype.kind not in self.kinds
        self.huge |= array.dtype.kind in "iu" and max(int(array.max(initial=0)), -int(array.min(initial=0))) > 2**53
        self.dtypes.add(array.dtype)
        self.shapes.add(array.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None for text of any length."""
        numbers = {dtype.kind in "biuf" for dtype in self.dtypes}
        if self.text or self.foreign or len(self.shapes) != 1 or len(numbers) > 1:
            return None
        dtype: np.dtype[Any] = np.result_type(*self.dtypes)
        dtype = np.dtype(np.float64) if self.gaps and dtype.kind in "biu" else dtype
        return None if self.huge and dtype.kind == "f" else dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.dtype is None else next(iter(self.shapes))

    @property
    def retyped(self) -> bool:
        return self.dtype is None and any(dtype.kind not in "SU" for dtype in self.dtypes)

    def cast(self, values: Values) -> NDArray[Any]:
        if (dtype := self.dtype) is None:
            return np.array(list(map(as_text, as_objects(values))), object)
        array = as_numpy(values)
        if array.dtype.kind == "O":
            gap = np.full(self.shape, np.nan if dtype.kind == "f" else "").tolist()
            array = np.array(
                [gap if cell is None else cell for cell in array.tolist()], None if dtype.kind == "S" else dtype
            )
        return (np.strings.encode(array) if array.dtype.kind + dtype.kind == "US" else array).astype(dtype, copy=False)


def _rectangular(cells: list[Any]) -> NDArray[Any]:
    """Numbers, or equal lists of them, as one array. Anything else as objects."""
    try:
        array = np.array(cells)
        holed = array.dtype.kind == "O" and {type(item) for item in array.flat} == {float, type(None)}
        return array.astype(float) if holed else array if array.dtype.kind in "biuf" else np.empty(0, object)
    except ValueError:
        return np.empty(0, object)


class _Arrays:
    """The columns as arrays. A table's columns of features become one, as any reader of arrays expects."""

    def __init__(self, chosen: ChosenRows, kinds: str, *, fixed_text: bool) -> None:
        self.layouts = {name: _Layout(kinds) for name in chosen.empty}
        unknown = [name for name, empty in chosen.empty.items() if empty is UNKNOWN or is_arrow(empty)]
        for name in self.layouts.keys() - unknown:
            self.layouts[name].add(chosen.empty[name])
        if chosen.features in unknown and is_arrow(chosen.empty[chosen.features]):
            # Most of the file, and of one length throughout.
            top = as_numpy(next(chosen.batches([chosen.features]))[chosen.features])
            if top.dtype.kind == "f":
                self.layouts[unknown.pop(unknown.index(chosen.features))].add(top)
        for batch in chosen.batches(unknown) if unknown else ():
            for name, values in batch.items():
                self.layouts[name].add(values)
        texts = [name for name, layout in self.layouts.items() if layout.dtype is None]
        for batch in chosen.batches(texts) if texts and fixed_text else ():
            for name, values in batch.items():
                layout = self.layouts[name]
                layout.longest = max(layout.longest, *map(len, layout.cast(values)))
        self.stacked = list(chosen.feature_columns) if set(chosen.feature_columns).isdisjoint(texts) else []
        self.names: dict[str, str] = {}
        for name in (name for name in self.layouts if name not in self.stacked):
            self.names[name] = unique_name(_safe(name, self.layouts), self.names.values())
        self.features = unique_name("features", self.names.values())
        self.extra = {"class_names": chosen.class_names, "feature_names": self.stacked}
        self.extra = {name: texts for name, texts in self.extra.items() if texts and name not in self.names.values()}

    def convert(self, batch: Batch) -> dict[str, NDArray[Any]]:
        arrays = {}
        for name, layout in self.layouts.items():
            try:
                arrays[name] = layout.cast(batch[name]).reshape(len(batch[name]), *layout.shape)
            except ValueError as error:
                raise InputError(f"The rows of {name!r} differ in length; export as .parquet or .jsonl.") from error
        stacked = {self.features: np.column_stack([arrays[name] for name in self.stacked])} if self.stacked else {}
        return stacked | {new: arrays[name] for name, new in self.names.items()}

    def warnings(self, kind: str) -> list[Message]:
        return retyped([name for name, layout in self.layouts.items() if layout.retyped], kind)


def _safe(name: str, names: Collection[str]) -> str:
    """A slash makes a group or a folder, which must have a name that no array has."""
    parts = name.split("/")
    clash = any("/".join(parts[:k]) in names for k in range(1, len(parts))) or {"", ".", ".."} & set(parts)
    return ("_".join(parts).strip(".") or "unnamed" if clash else name).replace("\0", "_")


def write_hdf5(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Batch]) -> list[Message]:
    arrays, start = _Arrays(chosen, "biufcS", fixed_text=False), 0
    with hdf5.Hdf5Writer(file, len(chosen.rows)) as store:
        for name, texts in arrays.extra.items():
            store.add(name, hdf5.free_text(texts or ()))
        for batch in map(arrays.convert, batches):
            for name, array in batch.items():
                if array.dtype.kind == "O" and any("\0" in text for text in array):
                    raise InputError(f"Some text in {name!r} holds a NUL, which HDF5 cannot; export as .parquet.")
                store.put(name, start, hdf5.free_text(array.tolist()) if array.dtype.kind == "O" else array)
            start += len(array)
    return arrays.warnings("HDF5")


def write_npz(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Batch]) -> list[Message]:
    """An archive takes one array at a time. The largest goes straight in, and the others wait in a temporary file."""
    arrays = _Arrays(chosen, "biufcSUMm", fixed_text=True)
    converted = map(arrays.convert, batches)
    first = next(converted)
    dtypes = {name: array.dtype for name, array in first.items()}
    dtypes |= {
        new: np.dtype((str, arrays.layouts[name].longest))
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
        for name, texts in arrays.extra.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, np.array(texts, str))
    return arrays.warnings("NPZ")
