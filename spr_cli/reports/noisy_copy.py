"""A copy of a data set with other labels, written a block at a time."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, StoredLabels
from spr_cli.data.storage.layouts import FlatRows, GridRows
from spr_cli.reports import hdf5
from spr_cli.targets.tags import Tags
from spr_cli.targets.target import OpenTarget


def write_noisy_copy(
    file: IO[bytes], dataset: Dataset, codes: Ints, about: Mapping[str, object], runner: Runner
) -> None:
    """Every stored row, with `codes` as its `labels` and the dataset's own as its `true_labels`."""
    features, given = dataset.stored_features, dataset.given
    stored = features.dtype if isinstance(features, FlatRows | GridRows) and features.dtype.kind == "f" else None
    with hdf5.Hdf5Writer(file, dataset.stored_rows, about) as store:
        store.put("labels", 0, _as_stored(given, codes))
        store.put("true_labels", 0, _as_stored(given, given.codes))
        if names := _class_names(given):
            store.add("class_names", hdf5.free_text(names))
        start = 0
        for block in runner.scan("Copying", features, np.asarray):
            store.put("features", start, block if stored is None else block.astype(stored, copy=False))
            start += len(block)


def _as_stored(given: StoredLabels, codes: Ints) -> NDArray[Any]:
    if isinstance(given.target, Tags):  # lists of numbers, which `class_names` names
        import h5py

        lists = (np.array(given.target.tags_of(code) if code >= 0 else [-1], np.int32) for code in codes.tolist())
        return np.fromiter(lists, h5py.vlen_dtype(np.int32), len(codes))
    values = given.as_stored(codes)
    return hdf5.free_text(values.tolist()) if values.dtype == object else values


def _class_names(given: StoredLabels) -> list[str]:
    """The name of each class number, if the input had such a list."""
    if isinstance(given.target, OpenTarget):
        return list(given.target.sets.names) if isinstance(given.target, Tags) else []
    named = dict(zip(given.values, given.names, strict=True)) | given.absent
    numbers = [value for value in named if isinstance(value, int)]
    if len(numbers) < len(named) or all(name.lstrip("+") == str(value) for value, name in named.items()):
        return []
    return [named.get(number, str(number)) for number in range(min(1, *numbers), max(numbers) + 1)]
