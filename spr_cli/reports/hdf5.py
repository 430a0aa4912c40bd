"""HDF5 files written through an open file, with labels in the user's own spelling."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.runtime.system import signals_held

FORMAT_VERSION = 1
SUFFIXES = (".h5", ".hdf5")
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class _DeferringFile(io.RawIOBase):
    """Keeps a failure from HDF5, which cannot close a file after one and may then crash the process."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: Exception | None = None

    def _attempt(self, action: str, *arguments: Any) -> Any:
        try:
            return 0 if self.failure else getattr(self._file, action)(*arguments)
        except (OSError, ValueError) as error:  # the second: an interrupted run has closed the file
            self.failure = error
            return 0

    def write(self, data: Any) -> int:
        self._attempt("write", data)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        return int(self._attempt("readinto", buffer))

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._attempt("seek", offset, whence))

    def truncate(self, size: int | None = None) -> int:
        return int(self._attempt("truncate", size))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around each call into HDF5: a failure, or Ctrl-C, is raised once the call has returned."""
        try:
            with signals_held():
                yield
        finally:
            if self.failure:
                raise self.failure


class Hdf5Writer:
    """`add` writes a data set whole. `put` fills one of `rows` rows, a block at a time."""

    def __init__(self, file: IO[bytes], rows: int = 0, about: Mapping[str, object] | None = None) -> None:
        import h5py

        self._file, self._rows = _DeferringFile(file), rows
        with self._file.in_use():
            self._store = h5py.File(self._file, "w")
            self._store.attrs.update({"spr_format_version": FORMAT_VERSION, **(about or {})})

    def add(self, name: str, values: NDArray[Any]) -> None:
        with self._file.in_use():
            self._store[name] = values

    def put(self, name: str, start: int, block: NDArray[Any]) -> None:
        with self._file.in_use():
            if name not in self._store:
                self._store.create_dataset(name, (self._rows, *block.shape[1:]), block.dtype)
            # Unlike assignment, this does not take ragged rows that happen to be of one length for a table.
            self._store[name].write_direct(np.ascontiguousarray(block), dest_sel=np.s_[start : start + len(block)])

    def describe(self, name: str, attributes: Mapping[str, object]) -> None:
        """Give attributes to a group or a data set, if it was written."""
        with self._file.in_use():
            if (node := self._store.get(name or "/")) is not None:
                node.attrs.update({key: value for key, value in attributes.items() if key not in node.attrs})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        with self._file.in_use():
            self._store.close()


def fixed_text(texts: Sequence[str]) -> NDArray[np.bytes_]:
    import h5py

    encoded = np.array([text.encode("utf-8", "backslashreplace") for text in texts], "S")
    marked: NDArray[np.bytes_] = encoded.view(h5py.string_dtype("utf-8", encoded.itemsize))
    return marked


def free_text(texts: Sequence[str]) -> NDArray[np.object_]:
    import h5py

    return np.array([text.encode("utf-8", "backslashreplace") for text in texts], h5py.string_dtype())


def label_values(names: Sequence[str]) -> NDArray[Any]:
    """What to store for each code: integers if the names are, else text. The last, -1 or empty, is for no label."""
    if "-1" not in names and all(map(PLAIN_INTEGER.fullmatch, names)):
        return np.array([*map(int, names), -1], np.int64)
    return fixed_text([*names, ""])
