"""Arrays that the caller already holds, under the same rules as files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.assemble import assemble
from spr_cli.data.checks.leaks import without_leaks
from spr_cli.data.checks.measurements import not_measurements
from spr_cli.data.columns import match_truth
from spr_cli.data.dataset import Dataset, StoredLabels, Truth
from spr_cli.data.formats.container import TEXT, Entry
from spr_cli.data.join import texts
from spr_cli.data.labels.reading import read_labels_of
from spr_cli.data.loader import SourceLoader, with_rows
from spr_cli.data.storage.in_memory import ArrayStore, as_lists, as_numpy, is_tensor
from spr_cli.targets.target import wanting_like


def _sliceable(name: str, array: Any) -> Any:
    if is_tensor(array):
        if array.device.type != "cpu":
            raise InputError(f"{name} is on {array.device}; pass {name}.cpu().")
        return array.detach()
    if hasattr(array, "tocsr"):
        return array.tocsr()
    if isinstance(array, str | bytes) or hasattr(array, "__fspath__"):
        raise InputError(f"{name} is a path, and this function takes arrays; load the file, or use the spr command.")
    if hasattr(array, "shape") and not _holds_rows(array):
        return array
    try:
        items = [as_numpy(item.detach()) if is_tensor(item) else item for item in array]
        # NumPy would turn a NaN or a number among names into text, and pad every name to the longest.
        return np.array(items, object if any(isinstance(item, str | bytes) for item in items) else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array, or its rows differ in length; pool each to one length.") from error


def _holds_rows(array: Any) -> bool:
    """Whether it is a column with an array in each cell."""
    if len(array.shape) != 1 or not array.shape[0] or getattr(array, "dtype", None) != TEXT:
        return False
    return isinstance(next(iter(array)), list | tuple | np.ndarray)


def array_entry(name: str, array: Any, numbers: bool = False) -> Entry:
    array = _sliceable(name, array)
    shape = tuple(int(size) for size in array.shape)
    dtype = as_numpy(getattr(array, "iloc", array)[:1]).dtype if shape else TEXT
    if numbers and dtype == TEXT and shape:
        dtype = np.dtype(np.float64)
    return Entry(name, "", shape, dtype, ArrayStore(array))


def _loader(name: str, labels: Any, rows: int) -> SourceLoader:
    if (cells := as_lists(labels)) is None:
        entry = array_entry(name, labels).as_column()
    else:
        entry = Entry(name, "", cells.shape, TEXT, ArrayStore(cells), layout="lists")
    return SourceLoader(columns=[read_labels_of(with_rows(entry, rows, "labels"))])


def rows_from_array(features: Any, name: str = "features") -> Rows:
    """Every row of an array, unchecked."""
    return array_entry(name, features, numbers=True).rows()


def as_markers(unlabelled: Sequence[object] | None) -> list[str] | None:
    if unlabelled is None:
        return None
    return [str(marker) for marker in ([unlabelled] if isinstance(unlabelled, str | int) else unlabelled)]


def dataset_from_arrays(
    features: Any,
    labels: Any,
    *,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    runner: Runner | None = None,
    is_batch: bool = False,
) -> Dataset:
    """Arrays, memory maps, h5py data sets, lists, pandas objects, sparse matrices or CPU tensors as a data set."""
    rows = rows_from_array(features)
    given = _loader("labels", labels, rows.shape[0]).labels(as_markers(unlabelled), ())
    runner = runner or Runner()
    dataset = assemble(
        [("features", rows)],
        given,
        taken="arrays in memory",
        skip_bad_rows=skip_bad_rows,
        runner=runner,
        is_batch=is_batch,
    )
    return (
        dataset
        if is_batch
        else without_leaks(not_measurements(dataset), runner, list(map(str, getattr(features, "columns", ()))))
    )


def labels_from_texts(where: str, texts: Sequence[str]) -> StoredLabels:
    return _loader(where, texts, len(texts)).labels(None, ())


def truth_from_array(truth: Any, dataset: Dataset, *, unlabelled: Sequence[object] | None = None) -> Truth:
    with wanting_like(dataset.target):
        return match_truth(_loader("truth", truth, dataset.stored_rows), dataset.given, as_markers(unlabelled))


def groups_from_array(groups: Any, rows: int) -> NDArray[Any]:
    """A group for each row, as text."""
    return np.concatenate(list(texts(with_rows(array_entry("groups", groups).as_column(), rows, "values"))))
