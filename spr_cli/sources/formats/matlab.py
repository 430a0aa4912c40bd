"""MATLAB's formats before 7.3, which scipy.io.savemat writes too. They hold at most 2 GB a variable."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.errors import InputError, SprError
from spr_cli.rows import Rows
from spr_cli.sources.formats.container import TEXT, Container, Entry
from spr_cli.sources.storage.files import InputFile
from spr_cli.sources.storage.in_memory import ArrayStore

TYPES = {"double": "f8", "single": "f4", "logical": "?", "sparse": "f8", "char": "O", "cell": "O"}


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
        if array.dtype == TEXT:
            return np.fromiter((c.item() if c.size == 1 else c.tolist() or None for c in array.ravel()), TEXT)
        return array

    def rows(self, entry: Entry) -> Rows:
        array = self._array
        if hasattr(array, "tocsr"):
            return ArrayStore(array.tocsc() if entry.flipped else array.tocsr()).rows(entry)
        return ArrayStore(array).rows(entry)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        return ArrayStore(self._array).values(entry)


def _fields(file: InputFile, name: str) -> Iterator[Entry]:
    """The arrays in a struct, whose shapes only loading it tells."""
    struct = _load(file, name)
    for field in struct.dtype.names or ():
        if (array := struct[field].item()) is not None and array.dtype.kind in "biufUO":
            yield Entry(
                file.name, f"{name}/{field}", array.shape, array.dtype, _Variable(file, name, field), first_class=1
            )


def open_matlab(file: InputFile) -> Container:
    entries: list[Entry] = []
    for name, shape, kind in _parse(file, "whosmat"):
        if kind in TYPES or kind.startswith(("int", "uint")):
            dtype = np.dtype(TYPES.get(kind, kind))
            entries.append(Entry(file.name, name, tuple(shape), dtype, _Variable(file, name), first_class=1))
        elif kind == "struct" and tuple(shape) == (1, 1):
            entries += _fields(file, name)
    return Container(file, "MATLAB", entries)
