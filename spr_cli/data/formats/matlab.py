"""MATLAB's formats before 7.3, which scipy.io.savemat writes too. They hold at most 2 GB a variable."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError, SprError
from spr_cli.core.rows import Rows
from spr_cli.data.formats.container import TEXT, Container, Entry
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.in_memory import ArrayStore

TYPES = {"double": "f8", "single": "f4", "logical": "?", "sparse": "f8", "char": "O"}


def _parse(file: InputFile, function: str, **options: Any) -> Any:
    import scipy.io

    try:
        return getattr(scipy.io, function)(file.stream(), **options)
    except (SprError, MemoryError):
        raise
    except Exception as error:  # SciPy's reader has no one kind of error for a damaged file
        raise InputError(f"{file.name} is a truncated or damaged MATLAB file ({error}); save it again.") from error


def _load(file: InputFile, name: str) -> Any:
    return _parse(file, "loadmat", variable_names=[name])[name]


@dataclass(frozen=True)
class _CellArray:
    """A value or a vector for each row, as a cell array or a field of a struct array has."""

    cells: Callable[[], Iterable[Any]]

    def rows(self, entry: Entry) -> Rows:
        table = np.full(entry.stored_shape, np.nan, entry.dtype)
        for row, cell in enumerate(self.cells()):
            if cell.size and (cell.size != table.shape[1] or cell.dtype.kind not in "biuf"):
                raise InputError(
                    f"Row {row} of {entry.where} is not {table.shape[1]:,} numbers, as the first is; mend it."
                )
            table[row] = cell.ravel() if cell.size else np.nan
        return ArrayStore(table).rows(entry)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        yield np.fromiter((cell.item() if cell.size == 1 else cell.tolist() or None for cell in self.cells()), TEXT)


def cell_entry(file: str, name: str, length: int, cells: Callable[[], Iterable[Any]]) -> Entry:
    """A table if the first cell that holds anything holds several numbers, and otherwise a value for each row."""
    first = next((cell for cell in cells() if cell.size), None)
    if isinstance(first, np.ndarray) and first.size > 1 and first.dtype.kind in "biuf":
        return Entry(file, name, (length, first.size), np.promote_types(first.dtype, np.float32), _CellArray(cells))
    return Entry(file, name, (length,), TEXT, _CellArray(cells), first_class=1)


@dataclass(frozen=True)
class _Variable:
    """Loaded whole, and only if it is wanted."""

    file: InputFile
    name: str
    field: str | None = None  # of a struct

    @cached_property
    def _array(self) -> Any:
        array = _load(self.file, self.name)
        array = array if self.field is None else array[self.field].item()
        if array.dtype.kind == "c":
            raise InputError(f"{self.file.name}:{self.name} holds complex numbers; save real ones.")
        return array

    def rows(self, entry: Entry) -> Rows:
        array = self._array
        if hasattr(array, "tocsr"):
            return ArrayStore(array.tocsc() if entry.flipped else array.tocsr()).rows(entry)
        return ArrayStore(array).rows(entry)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        return ArrayStore(self._array).values(entry)


def _cell_array(file: InputFile, name: str, cells: NDArray[Any]) -> Entry:
    return cell_entry(file.name, name, cells.size, partial(cells.ravel, "F"))


def _fields(file: InputFile, name: str) -> Iterator[Entry]:
    """The arrays in a struct, whose shapes only loading it tells."""
    struct = _load(file, name)
    for field in struct.dtype.names or ():
        where, array = f"{name}/{field}", struct[field].item() if struct.size == 1 else struct[field]
        if array is not None and array.dtype == TEXT:
            yield _cell_array(file, where, array)
        elif array is not None and array.dtype.kind in "biufU":
            yield Entry(file.name, where, array.shape, array.dtype, _Variable(file, name, field), first_class=1)


def open_matlab(file: InputFile) -> Container:
    entries: list[Entry] = []
    for name, shape, kind in _parse(file, "whosmat"):
        if name == "__function_workspace__":  # where MATLAB keeps its objects
            continue
        if kind in TYPES or kind.startswith(("int", "uint")):
            dtype = np.dtype(TYPES.get(kind, kind))
            entries.append(Entry(file.name, name, tuple(shape), dtype, _Variable(file, name), first_class=1))
        elif kind == "cell":
            entries.append(_cell_array(file, name, _load(file, name)))
        elif kind == "struct":
            entries += _fields(file, name)
    return Container(file, "MATLAB", entries)
