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


def write_noisy_copy(
    file: IO[bytes], dataset: Dataset, codes: Ints, about: Mapping[str, object], runner: Runner
) -> None:
    """Every stored row, with `codes` as its `labels` and the dataset's own as its `true_labels`."""
    features, given = dataset.stored_features, dataset.given
    stored = features.dtype if isinstance(features, FlatRows | GridRows) and features.dtype.kind == "f" else None
    with hdf5.Hdf5Writer(file, dataset.stored_rows, about) as store:
        store.add("labels", _as_stored(given, codes))
        store.add("true_labels", _as_stored(given, given.codes))
        if names := _class_names(given):
            store.add("class_names", hdf5.free_text(names))
        start = 0
        for block in runner.scan("Copying", features, np.asarray):
            store.put("features", start, block if stored is None else block.astype(stored, copy=False))
            start += len(block)


def _as_stored(given: StoredLabels, codes: Ints) -> NDArray[Any]:
    values = given.as_stored(codes)
    return hdf5.free_text(values.tolist()) if values.dtype == object else values


def _class_names(given: StoredLabels) -> list[str]:
    """The name of each class number, if the input had such a list."""
    named = dict(zip(given.values, given.names, strict=True)) | given.absent
    numbers = [value for value in named if isinstance(value, int)]
    if len(numbers) < len(named) or all(name.lstrip("+") == str(value) for value, name in named.items()):
        return []
    return [named.get(number, str(number)) for number in range(min(1, *numbers), max(numbers) + 1)]
