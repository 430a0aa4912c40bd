"""The arrays of a file such as HDF5 or NPZ, as the columns of a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.data.dataset import Origin
from spr_cli.data.discovery.names import in_other_splits
from spr_cli.data.formats.container import Container, Entry, FlatStore, Unreadable
from spr_cli.data.labels.classes import category
from spr_cli.data.labels.values import decode
from spr_cli.data.storage.layouts import BFLOAT16, read_array, widen_bfloat16
from spr_cli.data.tables.table import batch_rows
from spr_cli.data.tables.values import UNKNOWN, Batch, objects

NOT_BY_ROW = ("var/", "varm/", "varp/", "obsp/", "uns/", "raw/var")  # AnnData's


def by_row(container: Container, origins: Sequence[Origin]) -> tuple[dict[str, Entry], list[str]]:
    """The arrays with a value for each row of the features or labels in `origins`, and the names of the others."""
    used, first = {origin.name for origin in origins}, origins[0]
    leaf = first.name.rpartition("/")[2]
    rivals = {entry.group for entry in container.entries if entry.leaf == leaf and entry.name not in used}
    rivals -= {origin.group for origin in origins}
    kept, others = {}, []
    for entry in container.entries:
        fitted = entry.as_column() if entry.as_column().length == first.rows else entry.with_length(first.rows)
        apart = entry.group in rivals or in_other_splits(entry.name, first.name) or entry.name.startswith(NOT_BY_ROW)
        if entry.name not in used and (apart or entry.layout == "class names" or entry.leaf.lower() == "count"):
            continue
        if fitted and fitted.shape and not isinstance(fitted.store, Unreadable) and _is_readable(fitted):
            kept[entry.name] = fitted
        else:
            others.append(entry.name)
    return kept, others


def _is_readable(entry: Entry) -> bool:
    return entry.width == 1 or (entry.width > 1 and (entry.numeric or _is_sliced(entry)))


def _is_sliced(entry: Entry) -> bool:
    """Whether rows can be read as they are stored. The reader of features would make floats of them."""
    data = getattr(entry.store, "data", None)
    whole = getattr(data, "shape", None) == entry.stored_shape and hasattr(entry.store, "linked")
    whole = whole and entry.dtype != BFLOAT16
    return not entry.flipped and (isinstance(entry.store, FlatStore) or whole)


def empty(entry: Entry) -> NDArray[Any]:
    plain = isinstance(entry.store, FlatStore) or hasattr(entry.store, "data") or entry.width > 1
    if entry.categories is not None or entry.dtype.kind == "O" or not plain:
        return UNKNOWN
    return widen_bfloat16(np.empty((0, *entry.shape[1:]), entry.dtype.newbyteorder("=")))


def _slices(entry: Entry, step: int) -> Iterator[NDArray[Any]]:
    store, inner = entry.store, entry.shape[1:]
    rows = None if _is_sliced(entry) else entry.rows()
    if rows is None and not isinstance(store, FlatStore):
        from spr_cli.data.formats.hdf5.handles import library_errors, load_filters

        load_filters(entry.where, data := store.data)  # type: ignore[attr-defined]
        store = store.as_flat(entry) or store  # type: ignore[attr-defined]  # spares HDF5's lock, which a writer needs
    for start in range(0, entry.length, step):
        stop = min(start + step, entry.length)
        if rows is not None:
            block = rows.read(start, stop).astype(empty(entry).dtype, copy=False)
            yield block.reshape(-1, *inner[::-1]).transpose(0, *range(len(inner), 0, -1)) if entry.flipped else block
        elif isinstance(store, FlatStore):
            offset = store.offset + start * entry.width * entry.dtype.itemsize
            yield widen_bfloat16(read_array(store.source, offset, (stop - start, *inner), entry.dtype))
        else:
            with library_errors(entry.where):
                block = data[start:stop]
            yield block


def _as_stored(entry: Entry, step: int) -> Iterator[NDArray[Any]]:
    for block in _slices(entry, step) if entry.width > 1 or _is_sliced(entry) else entry.values():
        if entry.categories is not None:
            yield objects(category(entry, code) for code in block.ravel().tolist())
        elif block.dtype.kind == "O" and entry.width == 1:
            yield objects(decode(cell) if isinstance(cell, bytes) else cell for cell in block.ravel().tolist())
        elif block.dtype.kind == "O":
            yield objects(np.frompyfunc(decode, 1, 1)(block).tolist())
        else:
            yield block.reshape(-1, *entry.shape[1:]).astype(block.dtype.newbyteorder("="), copy=False)


def in_steps(entry: Entry, step: int) -> Iterator[NDArray[Any]]:
    """The entry's values in blocks of one size, so that those of several entries go together."""
    held: list[NDArray[Any]] = []
    for block in _as_stored(entry, step):
        held.append(block)
        while sum(map(len, held)) >= step:
            whole = held[0] if len(held) == 1 else np.concatenate(held)
            yield whole[:step]
            held = [whole[step:]] if len(whole) > step else []
    if held:
        yield np.concatenate(held)


def batches(entries: Sequence[Entry]) -> Iterator[Batch]:
    step = batch_rows(
        sum(entry.width * (256 if entry.dtype.kind == "O" else entry.dtype.itemsize) for entry in entries)
    )
    for blocks in zip(*(in_steps(entry, step) for entry in entries), strict=True):
        yield {entry.name: block for entry, block in zip(entries, blocks, strict=True)}
