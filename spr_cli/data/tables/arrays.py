"""The arrays of a file such as HDF5 or NPZ as a table, for export. The methods read their features directly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spr_cli.data.dataset import Origin
from spr_cli.data.discovery.names import in_other_splits
from spr_cli.data.formats.container import Container, Entry, FlatStore, Unreadable
from spr_cli.data.formats.detect import open_container
from spr_cli.data.labels.classes import category
from spr_cli.data.labels.values import as_text
from spr_cli.data.storage.layouts import BFLOAT16, read_array, widen_bfloat16
from spr_cli.data.tables.table import Columns, Feed, Table
from spr_cli.data.tables.values import MISFITS, convert, from_numpy, from_objects, nested

NOT_BY_ROW = ("var/", "varm/", "varp/", "obsp/", "uns/", "raw/var")  # AnnData's
# These describe how another program laid out its file, and would be untrue of ours.
LAYOUT_ATTRIBUTES = ("MATLAB_", "encoding-", "pandas_", "DIMENSION_", "REFERENCE_LIST", "_Netcdf", "column-order")


@dataclass(frozen=True)
class ArrayTable(Table):
    origins: tuple[Origin, ...]
    dtypes: dict[str, np.dtype[Any]] = field(compare=False)  # as stored, which Arrow's types do not always tell
    attributes: dict[str, dict[str, Any]] = field(compare=False)  # of HDF5's groups and data sets. The root is ""
    left_out: list[str] = field(compare=False)  # arrays that have no value for each row

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        with open_origin(self.origins[0]) as container:  # only now, since there may be a thousand files
            entries = _by_row(container, self.origins)[0]
            feeds = [Feed(_arrays(entries[name], self.schema.field(name).type, rows)) for name in names]
            for start in range(0, self.rows, rows):
                yield pa.record_batch([feed.next(min(rows, self.rows - start)) for feed in feeds], names)


def open_origin(origin: Origin) -> Container:
    return open_container(origin.file, origin.name or None, [origin.rows])


def array_table(container: Container, origins: Sequence[Origin]) -> ArrayTable:
    """The arrays that have a value for each row of the features or the labels in `origins`."""
    entries, left_out = _by_row(container, origins)
    kinds = {name: kind for name, entry in entries.items() if (kind := _type(entry)) is not None}
    dtypes, attributes = {}, dict[str, dict[str, Any]]()
    for name in kinds:
        entry, data = entries[name], _data_set(entries[name])
        if entry.categories is None and entry.dtype != BFLOAT16 and (data is not None or entry.dtype.kind != "O"):
            dtypes[name] = data.dtype.base if data is not None else entry.dtype
        for depth in range(len(path := name.split("/")) + 1) if data is not None else ():
            node = data if depth == len(path) else data.file.get("/".join(["", *path[:depth], ""]))
            attributes.setdefault("/".join(path[:depth]), _attributes(node) if node is not None else {})
    left_out += [name for name in entries if name not in kinds]
    file, rows = container.file, (origins[0].rows,)
    return ArrayTable(file, container.format, rows, pa.schema(kinds), tuple(origins), dtypes, attributes, left_out)


def _by_row(container: Container, origins: Sequence[Origin]) -> tuple[dict[str, Entry], list[str]]:
    used, first = {origin.name for origin in origins}, origins[0]
    leaf = first.name.rpartition("/")[2]
    rivals = {entry.group for entry in container.entries if entry.leaf == leaf and entry.name not in used}
    rivals -= {origin.group for origin in origins}
    kept, others = {}, []
    for entry in container.entries:
        fitted = entry if entry.length == first.rows else entry.with_length(first.rows)
        apart = entry.group in rivals or in_other_splits(entry.name, first.name) or entry.name.startswith(NOT_BY_ROW)
        about = entry.layout == "class names" or (entry.leaf.lower() == "count" and set(entry.shape) <= {1})
        if entry.name not in used and (apart or about):
            continue
        if fitted and fitted.shape and not isinstance(fitted.store, Unreadable):
            kept[entry.name] = fitted
        else:
            others.append(entry.name)
    return kept, others


def _data_set(entry: Entry) -> Any:
    """The HDF5 data set behind an entry, if its rows are the entry's."""
    data = getattr(entry.store, "data", None) if hasattr(entry.store, "as_flat") else None
    return None if entry.flipped or entry.dtype == BFLOAT16 else data


def _attributes(node: Any) -> dict[str, Any]:
    import h5py

    found = {}
    for name in (name for name in node.attrs if not name.startswith(LAYOUT_ATTRIBUTES)):
        try:
            value, dtype = node.attrs[name], node.attrs.get_id(name).dtype
        except (OSError, TypeError):  # of a type that NumPy lacks
            continue
        if not h5py.check_ref_dtype(dtype):
            found[name] = value if isinstance(value, h5py.Empty) else np.array(value, dtype.base)
    return found


def _is_ragged(entry: Entry) -> bool:
    return entry.numeric and (data := _data_set(entry)) is not None and data.dtype.hasobject


def _blocks(entry: Entry, step: int) -> Iterator[NDArray[Any]]:
    """The rows as they are stored. The reader of features would make floats of them."""
    store, data, inner = entry.store, _data_set(entry), entry.shape[1:]
    spans = [(start, min(start + step, entry.length)) for start in range(0, entry.length, step)]
    if data is not None:
        from spr_cli.data.formats.hdf5.handles import library_errors, load_filters

        load_filters(entry.where, data)
        store = store.as_flat(entry) or store  # type: ignore[attr-defined]  # spares HDF5's lock, which a writer needs
    if isinstance(store, FlatStore):
        size, rows = entry.dtype.itemsize, entry.full_length
        for start, stop in spans:
            if not entry.flipped or entry.width == 1:
                block = read_array(
                    store.source, store.offset + start * entry.width * size, (stop - start, *inner), entry.dtype
                )
            else:
                offsets = (store.offset + (j * rows + start) * size for j in range(entry.width))
                block = np.array([read_array(store.source, at, (stop - start,), entry.dtype) for at in offsets])
                block = block.reshape(*inner[::-1], -1).T
            yield widen_bfloat16(block)
    elif data is not None:
        with library_errors(entry.where):
            yield from (data[start:stop] for start, stop in spans)
    elif entry.width == 1:
        yield from (block.reshape(-1, *inner) for block in entry.values())
    else:
        table, dtype = entry.rows(), widen_bfloat16(np.empty(0, entry.dtype)).dtype
        for span in spans:
            block = table.read(*span).astype(dtype, copy=False)
            yield (
                block.reshape(-1, *inner[::-1]).transpose(0, *range(len(inner), 0, -1))
                if entry.flipped
                else block.reshape(-1, *inner)
            )


def _type(entry: Entry) -> Any:
    """None for an array that cannot be copied."""
    if isinstance(entry.store, Columns):
        return entry.store.table.typed(()).schema.types[0]
    if _is_ragged(entry):
        return pa.list_(pa.from_numpy_dtype(entry.dtype.newbyteorder("=")))
    sliced = isinstance(entry.store, FlatStore) or _data_set(entry) is not None
    if not entry.width or not (entry.width == 1 or entry.numeric or sliced):
        return None
    if entry.categories is not None or entry.dtype.kind not in "OS":
        return _as_arrow(entry, widen_bfloat16(np.empty((0, *entry.shape[1:]), entry.dtype)), pa.string()).type
    # Bytes are text if all of them are UTF-8.
    for kind in (pa.string(), pa.binary()):
        try:
            return [_as_arrow(entry, block, kind).type for block in _blocks(entry, 1 << 14)][-1]
        except MISFITS:
            continue
    return None


def _as_arrow(entry: Entry, block: NDArray[Any], text: Any) -> Any:
    flat, dtype = block.reshape(-1), block.dtype
    if entry.categories is not None:
        codes = np.array([-1 if category(entry, code) is None else code for code in flat.tolist()], np.int32)
        categories = from_objects([c if isinstance(c, int | float) else as_text(c) for c in entry.categories])
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0)
    if _is_ragged(entry):
        sizes = np.cumsum([0, *map(len, flat)], dtype=np.int32)
        return pa.ListArray.from_arrays(from_numpy(sizes), from_numpy(np.concatenate(list(flat))))
    if dtype.kind in "biuf" and dtype.itemsize <= 8:
        return from_numpy(block)
    if dtype.kind in "Mm":
        unit = np.datetime_data(dtype)[0]
        kept = unit in ("s", "ms", "us", "ns") or (unit, dtype.kind) == ("D", "M")
        values = pa.array(flat.astype(dtype.newbyteorder("=") if kept else f"{dtype.kind}8[s]"))
    elif dtype.kind == "V":
        values = pa.array([cell.tobytes() for cell in flat], pa.binary())
    elif dtype.kind in "cf":  # complex and long numbers, whose text gives them back exactly
        values = pa.array(flat.astype(str).tolist(), pa.string())
    else:
        values = pa.array(flat.tolist(), pa.from_numpy_dtype(entry.dtype) if entry.numeric else text)
    return nested(values, block.shape)


def _arrays(entry: Entry, kind: Any, step: int) -> Iterator[Any]:
    if isinstance(entry.store, Columns):  # a list in a JSON object
        return (batch[0] for batch in entry.store.table.typed(()).batches(entry.store.names))
    text = pa.binary() if "binary" in str(kind) else pa.string()
    return (convert(_as_arrow(entry, block, text), kind) for block in _blocks(entry, step))
