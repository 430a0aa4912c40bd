"""What a caller gives as data (paths, names of columns, data frames, arrays), as the sources that `data` reads."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from spr_cli.api.options import Data
from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.data.frames import as_source, is_frame
from spr_cli.data.storage.in_memory import as_numpy

COLUMN_NAMES = {"labels": "label", "reference_labels": "label", "truth": "true_label", "ids": "id", "show": "text"}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_array(value: Data) -> bool:
    """Whether it is read as it is, a block at a time. So is a frame of nothing but numbers."""
    if is_frame(value):
        return hasattr(value, "columns") and np.asarray(value[:1]).dtype.kind in "biuf"
    return not is_path(value)


def as_list(value: Data) -> list[Data]:
    """A list of numbers, or of lists of them, is one array."""
    several = isinstance(value, list | tuple) and all(
        is_path(item) or isinstance(item, Mapping) or is_frame(item) or len(getattr(item, "shape", ())) > 1
        for item in value
    )
    return list(value) if several else [value]


def pandas_index(value: Data) -> Any:
    return value.index if hasattr(type(value), "iloc") else None


def with_column_marked(value: Data, main: Data) -> Data:
    """`label` for `:label`, where that is a column of the frame or cannot be a file."""
    if not isinstance(value, str):
        return value
    if is_frame(main):
        columns = main.column_names if hasattr(main, "column_names") else main.columns
        if value in map(str, columns):
            return f":{value}"
    bare = value != "-" and not {*":*?/\\"} & {*value} and not PurePath(value).suffix
    return f":{value}" if bare and not os.path.lexists(value) else value


def check_paired(name: str, value: Data, main: Data) -> None:
    """Values go with rows by position, which pandas users may not expect."""
    ours, theirs = pandas_index(main), pandas_index(value)
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
        return
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        text = (
            "{name} has the index of the features in another order. Align it with .loc[features.index], "
            "or pass its .to_numpy() to pair the rows by position."
        )
        raise InputError.of("index_order", text, name=option(name))


def source(name: str, value: Data) -> str:
    """Anything but a path is held in memory, as a table."""
    if is_path(value):
        return value if isinstance(value, str) else os.fspath(value)
    if is_frame(value):
        return as_source(value, name)
    import pyarrow as pa

    values = as_numpy(value.indices if name == "list" and hasattr(value, "selected") else value)
    if not values.ndim:
        raise InputError.of("bad_option", "{name} must be a path, a data frame or an array.", name=option(name))
    title = COLUMN_NAMES.get(name, name)
    if name == "list":
        title = "selected" if values.dtype == bool else "row" if values.dtype.kind in "iuf" else "id"
    if values.ndim > 1:
        column = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
    else:
        try:
            column = pa.array(values, from_pandas=True)
        except pa.ArrowException:  # a mixture of types
            column = pa.array([None if item is None or item != item else str(item) for item in values])
    return as_source(pa.table({title: column}), name) + (f":{title}" if name in COLUMN_NAMES else "")


def sheet(name: str, value: Data, main: Data) -> Any:
    """A source, or the answers by row. A pandas series goes by the index of the features, if they have one."""
    if is_path(value) or is_frame(value):
        return source(name, value)
    if (ours := pandas_index(main)) is None or pandas_index(value) is None:
        return value
    if not ours.is_unique or ((rows := ours.get_indexer(value.index)) < 0).any():
        text = "The index of {name} must name rows of the features, whose own index must not repeat."
        raise InputError.of("bad_sheet", text, name=option(name))
    return dict(zip(rows.tolist(), value, strict=True))
