"""The arrays in an HDF5 file, with the conventions of MATLAB, AnnData and pandas."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery.names import CLASS_NAMES, Match, as_labels, is_beside_features, is_coordinate
from spr_cli.data.formats.container import TEXT, Container, Entry, Unreadable
from spr_cli.data.formats.hdf5.handles import LIBRARY_ERRORS, library_errors, open_handle
from spr_cli.data.formats.hdf5.store import DatasetStore, layout_of
from spr_cli.data.formats.matlab import cell_entry
from spr_cli.data.formats.metadata import all_values
from spr_cli.data.formats.records import fields_of
from spr_cli.data.formats.sparse import PARTS, sparse_entry
from spr_cli.data.labels.values import as_text, as_value
from spr_cli.data.linked_files import MOST_OBJECTS
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import BFLOAT16, AdjacentRows

PRIVATE_GROUPS = ("#refs#", "#subsystem#", "__categories")


def _attribute(node: Any, key: str) -> Any:
    try:
        value = node.attrs.get(key)
    except LIBRARY_ERRORS:
        return None
    return as_text(value) if isinstance(value, bytes) else value


def _text_attribute(node: Any, key: str) -> str:
    value = _attribute(node, key)
    return value if isinstance(value, str) else ""


def _stated_names(node: Any) -> list[str] | None:
    """Class names kept as an attribute: an array, or a JSON list."""
    for key in CLASS_NAMES if node.attrs else ():
        value = _attribute(node, key)
        if isinstance(value, str) and value.startswith("["):
            try:
                value = np.array(json.loads(value), object)
            except (ValueError, RecursionError):
                continue
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "OSU":
            return [as_text(name) for name in value.tolist()]
    return None


def _is_frame(group: Any) -> bool:
    return _text_attribute(group, "pandas_type").startswith("frame")


def _stated_count(node: Any) -> int | None:
    count = np.ravel(_attribute(node, "count"))
    value = as_value(count[0]) if count.size == 1 and count.dtype.kind in "iuf" else None
    return max(value, 0) if isinstance(value, int) else None


def _matlab_text(codes: NDArray[Any]) -> str:
    return codes.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip(" \0")


def _matlab_cell(cell: Any) -> NDArray[Any]:
    if _attribute(cell, "MATLAB_empty") or not isinstance(cell, h5py.Dataset):
        return np.empty(0)
    return np.array(_matlab_text(cell[()])) if _text_attribute(cell, "MATLAB_class") == "char" else cell[()].T


def _matlab_cells(where: str, data: Any) -> Iterator[NDArray[Any]]:
    """The rows of a char matrix, or what a cell array or a field of a struct array refers to."""
    with library_errors(where):
        stored, file = data[()], data.file
        if stored.dtype.kind == "O":
            yield from (_matlab_cell(file[reference]) for reference in stored.ravel())
        else:
            yield from (np.array(_matlab_text(row)) for row in stored.T)


@dataclass(frozen=True)
class _Masked:
    """AnnData's nullable column: values, and a mask of the missing ones."""

    stored: Entry
    mask: Entry

    def rows(self, entry: Entry) -> Rows:
        return self.stored.rows()

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        values = np.array(all_values(self.stored), object)
        values[np.array(all_values(self.mask), bool)] = None
        yield values


@dataclass(frozen=True)
class _FrameColumns:
    columns: tuple[Entry, ...]

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped or any(column.shape != entry.shape[:1] for column in self.columns):
            raise InputError(f"{entry.where} does not have a row for each example; write it again.")
        return AdjacentRows(tuple(column.rows() for column in self.columns), (entry.length, entry.width))

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        yield entry.rows().read(0, entry.length)


@dataclass(frozen=True)
class _Lister:
    container: Container
    matlab: bool

    def walk(self, root: Any, first: str) -> None:
        """List breadth first, starting with the group that was asked for, since the walk has a limit."""
        queue: deque[tuple[str, Any, tuple[Any, ...]]] = deque([("", root, ())])
        asked = root.get(first) if first else None
        if isinstance(asked, h5py.Group) and not (_is_frame(asked) or self._as_array(first, asked)):
            queue.appendleft((f"{first}/", asked, ()))
        done: set[str] = set()
        seen = 0
        while queue and seen < MOST_OBJECTS:
            prefix, group, above = queue.popleft()
            if prefix in done or group.id in above:  # a link may lead back up
                continue
            done.add(prefix)
            start = len(self.container.entries)
            for key in list(group):
                if (seen := seen + 1) > MOST_OBJECTS:
                    break
                if (inner := self._visit(prefix + as_text(key), group, key)) is not None:
                    queue.append((f"{prefix}{as_text(key)}/", inner, (*above, group.id)))
            self._apply_attributes(group, root, start)

    def _visit(self, name: str, group: Any, key: str) -> Any:
        """List a member. Returns it if it is a group to look into."""
        if key in PRIVATE_GROUPS:
            return None
        node = group.get(key)
        if node is None:
            self.container.entries.append(self._broken_link(name, group.get(key, getlink=True)))
        elif isinstance(node, h5py.Dataset):
            entry = self._dataset(name, node)
            self.container.entries += fields_of(entry) if entry.dtype.names and entry.dtype != BFLOAT16 else [entry]
        elif isinstance(node, h5py.Group) and _is_frame(node):
            self.container.entries += self._frame(name, node)
        elif isinstance(node, h5py.Group):
            if (whole := self._as_array(name, node)) is None:
                return node
            self.container.entries.append(whole)
        return None

    def _frame(self, name: str, group: Any) -> list[Entry]:
        """What DataFrame.to_hdf writes: a block for each type of column, with their names in another data set."""
        file, entries = self.container.file.name, []

        def refused(why: str) -> list[Entry]:
            way_out = "convert it with pandas.read_hdf(FILE).to_parquet('a.parquet')"
            store = Unreadable(f"{file}:{name} is a pandas frame {why}; {way_out}.")
            return [Entry(file, f"{name}/features", (), TEXT, store, layout="pandas frame")]

        if "table" in group:
            return refused("in table format, which keeps its columns' names as a pickle")
        parts = {key: self._dataset(name, node) for key, node in group.items() if isinstance(node, h5py.Dataset)}
        for key, block in parts.items():
            items = parts.get(key.replace("_values", "_items"))
            if not key.endswith("_values") or items is None:
                continue
            titles = [as_text(title) for title in all_values(items)]
            if len(block.shape) != 2 or block.width != len(titles) or items.dtype.kind == "O":
                return refused("with columns of text or objects, which it keeps as a pickle")
            if len(titles) > 1 and (beside := list(filter(is_beside_features, titles))):
                return refused(f"that keeps {beside[0]!r} in one block with other columns")
            entries.append(replace(block, name=f"{name}/{titles[0] if len(titles) == 1 else key}"))
        return entries

    def _apply_attributes(self, group: Any, root: Any, start: int) -> None:
        names = _stated_names(group) or (None if group is root else _stated_names(root))
        entries = self.container.entries
        if names:
            entries[start:] = [replace(entry, class_names=entry.class_names or names) for entry in entries[start:]]
        if (count := _stated_count(group)) is not None:
            entries[start:] = [replace(entry, count=count) for entry in entries[start:]]

    def _broken_link(self, name: str, link: Any) -> Entry:
        file = self.container.file.name
        target = getattr(link, "filename", None) or getattr(link, "path", "an object")
        reason = f"{file}:{name} links to {target}, which is missing or damaged; put it back beside {file}."
        return Entry(file, name, (), TEXT, Unreadable(reason), layout="broken link")

    def _dataset(self, name: str, data: Any) -> Entry:
        file = self.container.file.name
        try:
            dtype = data.dtype
        except LIBRARY_ERRORS:
            reason = f"{file}:{name} has a type that NumPy lacks; write it as float32."
            return Entry(file, name, data.shape or (), np.dtype("V1"), Unreadable(reason))
        if dtype.kind == "V" and not dtype.names and dtype.itemsize == 2:
            dtype = BFLOAT16
        store = DatasetStore(self.container.file, self.container.linked, data)
        shape = (*(data.shape or ()), *dtype.shape)
        entry = Entry(file, name, shape, dtype.base, store, layout=layout_of(data))
        if data.attrs:
            count = _stated_count(data) if len(shape) > 1 else None  # on labels, it may well count the classes
            entry = replace(entry, count=count, class_names=_stated_names(data))
        if (row_type := h5py.check_vlen_dtype(dtype)) not in (None, str, bytes) and len(shape) == 1 and shape[0]:
            return replace(entry, stored_shape=(shape[0], len(data[0])), dtype=np.dtype(row_type), layout="lists")
        if members := h5py.check_enum_dtype(dtype):
            return self._enum(entry, members)
        if isinstance(reference := _attribute(data, "categories"), h5py.Reference):  # AnnData before 0.8
            return replace(entry, categories=all_values(self._dataset(name, data.file[reference])))
        return self._matlab(entry, data) if self.matlab else entry

    @staticmethod
    def _enum(entry: Entry, members: dict[str, int]) -> Entry:
        first = min(members.values())
        if sorted(members.values()) != list(range(first, first + len(members))):
            return entry
        return replace(entry, class_names=sorted(members, key=members.__getitem__), first_class=first)

    def _matlab(self, entry: Entry, data: Any) -> Entry:
        kind = _text_attribute(data, "MATLAB_class")
        if _attribute(data, "MATLAB_empty"):
            return replace(entry, stored_shape=(0, 0))
        if _attribute(data, "MATLAB_object_decode"):
            reason = f"{entry.where} is a MATLAB {kind}, a closed format; save cellstr(...) or double(...) of it."
            return replace(entry, stored_shape=(), store=Unreadable(reason))
        cells = kind == "char" or h5py.check_ref_dtype(data.dtype)
        if cells and len(entry.shape) == 2 and data.size <= size_limits.MAX_ROWS:
            length = data.shape[1] if kind == "char" else data.size
            return cell_entry(entry.file, entry.name, length, partial(_matlab_cells, entry.where, data))
        return replace(entry, flipped=True, first_class=1)

    def _numbers_frame(self, name: str, group: Any) -> Entry | None:
        """AnnData's data frame as one table, if all its columns are numbers and none is about a row."""
        titles = [as_text(title) for title in group.attrs["column-order"]]
        nodes = [group.get(title) for title in titles]
        columns = [self._dataset(name, node) for node in nodes if isinstance(node, h5py.Dataset)]
        if len(titles) < 2 or sum(column.numeric for column in columns) < len(titles):
            return None
        if any(as_labels(title) == Match.USUAL and not is_coordinate(title, titles) for title in titles):
            return None
        shape, dtype = (columns[0].length, len(columns)), np.result_type(*{column.dtype for column in columns})
        return Entry(self.container.file.name, name, shape, dtype, _FrameColumns(tuple(columns)), layout="data frame")

    def _as_array(self, name: str, group: Any) -> Entry | None:
        """A group that stands for one array, as AnnData's categories and sparse matrices do."""
        if name.startswith("obsm/") and _text_attribute(group, "encoding-type") == "dataframe":
            return self._numbers_frame(name, group)
        if len(group) not in (2, 3):
            return None
        if self.matlab and set(group) == {"data", "ir", "jc"} and (height := _attribute(group, "MATLAB_sparse")):
            lister = replace(self, matlab=False)
            arrays = [lister._dataset(name, group[key]) for key in ("data", "ir", "jc")]
            size = int(height), arrays[2].length - 1
            return sparse_entry(self.container.file.name, name, "csc", size, dict(zip(PARTS, arrays, strict=True)))
        keys, kind = set(group), _text_attribute(group, "encoding-type")
        sparse = kind in ("csr_matrix", "csc_matrix")
        if not (sparse or keys == {"categories", "codes"} or (keys == {"mask", "values"} and kind)):
            return None
        nodes = {key: group.get(key) for key in keys}
        parts = {
            key: self._as_array(name, node) if isinstance(node, h5py.Group) else self._dataset(name, node)
            for key, node in nodes.items()
        }
        found = {key: part for key, part in parts.items() if part}
        if len(found) < len(keys):
            return None
        if sparse:
            shape = tuple(int(size) for size in group.attrs["shape"])
            return sparse_entry(self.container.file.name, name, kind[:3], shape, found)
        if "codes" in found:
            categories = found["categories"]
            return replace(found["codes"], categories=all_values(categories) if categories.length else [])
        return replace(found["values"], store=_Masked(found["values"], found["mask"]))


def open_hdf5(file: InputFile, name: str | None, *, matlab: bool) -> Container:
    handle = open_handle(file)
    container = Container(file, "MATLAB 7.3" if matlab else "HDF5", [], close=handle.close)
    try:
        with library_errors(file.name, file):
            wanted = (name or "").strip("/")
            first = wanted if wanted and isinstance(handle.get(wanted), h5py.Group) else wanted.rpartition("/")[0]
            _Lister(container, matlab).walk(handle["/"], first)
    except BaseException:
        handle.close()
        raise
    return container
