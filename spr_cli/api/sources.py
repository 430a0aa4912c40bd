"""What a caller gives as data (paths, names of columns, data frames, arrays), as the sources that `data` reads."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from spr_cli.api.options import Data
from spr_cli.api.results import Result
from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.data.discovery import names
from spr_cli.data.frames import as_source, is_frame
from spr_cli.data.storage.in_memory import as_lists, as_numpy

COLUMN_NAMES = {"labels": "label", "reference_labels": "label", "truth": "true_label", "ids": "id", "show": "text"}
COLUMN_NAMES |= {"text": "text", "images": "image"}


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc")


def titles(frame: Data) -> list[str]:
    return list(map(str, frame.column_names if hasattr(type(frame), "column_names") else frame.columns))


def is_array(value: Data) -> bool:
    """Whether it is read as it is, a block at a time. So is a pandas or Polars frame of nothing but numbers."""
    if not is_frame(value):  # a column of Arrow or Polars may have a vector in each cell, which its shape hides
        arrow = hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")
        return not is_path(value) and (is_pandas(value) or not arrow)
    if is_pandas(value) and all(dtype.kind in "biuf" for dtype in value.dtypes):
        return True
    return not hasattr(type(value), "column_names") and np.asarray(value[:1]).dtype.kind in "biuf"


def is_table(value: Data) -> bool:
    """Whether something that goes with the rows is read as a file is, by the names of its columns."""
    if not is_frame(value):
        return is_path(value)
    found = titles(value)
    has_ids = len(found) > 1 and any(names.as_ids(title) == names.Match.USUAL for title in found)
    return has_ids or hasattr(type(value), "column_names")


def as_list(name: str, value: Data) -> list[Data]:
    """The sources of an option that takes several. A list of rows is one array, whatever the rows' shape."""
    several = isinstance(value, list | tuple) and all(
        name == "versus" or is_path(item) or is_frame(item) or (name == "test" and len(getattr(item, "shape", ())) > 1)
        for item in value
    )
    if (name != "votes" and isinstance(value, Mapping)) or hasattr(type(value), "sink_parquet"):
        _refuse_holder(name, value)
    return list(value) if several else [value]


def _refuse_holder(name: str, value: Data) -> None:
    """What leads to a table, but is none."""
    if not isinstance(value, Mapping):
        way = "call its .collect() first"
    elif value and all(map(is_frame, value.values())):
        way = f"pass one of its splits, such as [{next(iter(value))!r}]"
    else:
        way = "make a data frame of its columns, or pass the features and the labels apart"
    text = "{name} is a {kind}, not a table or an array; {way}."
    raise InputError.of("bad_option", text, name=option(name), kind=type(value).__name__, way=way)


def is_pair(value: Data) -> bool:
    """Whether it is features and their labels, and not two shards."""
    if not isinstance(value, list | tuple) or len(value) != 2 or all(map(is_path, value)):
        return False
    return isinstance(value, tuple) or not all(map(is_frame, value))


def pandas_index(*shards: Data) -> Any:
    """That of all their rows, if each has one."""
    if not shards or not all(map(is_pandas, shards)):
        return None
    return shards[0].index.append([shard.index for shard in shards[1:]]) if shards[1:] else shards[0].index


def with_column_marked(value: Data, main: Data) -> Data:
    """`label` for `:label`, where that is a column of the frame or cannot be a file."""
    if not isinstance(value, str):
        return value
    if is_frame(main) and value in titles(main):
        return f":{value}"
    bare = value != "-" and not {*":*?/\\"} & {*value} and not PurePath(value).suffix
    return f":{value}" if bare and not os.path.lexists(value) else value


def check_paired(name: str, theirs: Any, ours: Any) -> None:
    """Of two pandas indexes. Values go with rows by position, which pandas users may not expect."""
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
        return
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        text = (
            "{name} has the index of the features in another order. Align it with .loc[features.index], "
            "or pass its .to_numpy() to pair the rows by position."
        )
        raise InputError.of("index_order", text, name=option(name))


def listed(value: Data, main: Data, ours: Any) -> Data:
    """A list of rows in which no pandas index can be taken for positions. `ours` is the index of the data."""
    if isinstance(value, Result) and hasattr(value, "selected"):
        check_paired("list", value._index, ours)
        return value.selected  # a mask shows by its length whether it is of this data
    if ours is not None and hasattr(type(value), "get_indexer"):
        return _positions("list", value, ours)
    if not is_pandas(value):
        return value
    if not is_frame(value):
        check_paired("list", value.index if value.dtype.kind == "b" else None, ours)
        return value
    if ours is not None and is_frame(main) and titles(value) == titles(main):  # some rows of the data itself
        return _positions("list", value.index, ours)
    if any(names.as_indices(title) == names.Match.USUAL for title in titles(value)):
        return value.reset_index(drop=True)
    counted = value.index.name == "row" != getattr(ours, "name", None)  # as `to_frame` does where there is no index
    if "selected" not in value or counted or is_table(value):
        return value.reset_index(drop=value.index.name is None)
    check_paired("list", value.index, ours)
    mask = value["selected"].to_numpy(bool)
    return mask if ours is None or ours.equals(value.index) else _positions("list", value.index[mask], ours)


def _positions(name: str, theirs: Any, ours: Any) -> Any:
    if not ours.is_unique or ((rows := ours.get_indexer(theirs)) < 0).any():
        text = "The index of {name} must name rows of the features, whose own index must not repeat."
        raise InputError.of("bad_sheet", text, name=option(name))
    return rows


def source(name: str, value: Data) -> str:
    """Anything but a path is held in memory, as a table."""
    if is_path(value):
        return value if isinstance(value, str) else os.fspath(value)
    if is_frame(value):
        return as_source(value, name)
    import pyarrow as pa

    lists = as_lists(value) if name in ("labels", "truth") else None
    values = as_numpy(value) if lists is None else lists
    values = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))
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


def sheet(name: str, value: Data, ours: Any) -> Any:
    """A source, or the answers by row. A pandas series goes by the index of the features, if they have one."""
    if is_path(value) or is_frame(value):
        return source(name, value)
    if ours is None or not is_pandas(value):
        return value
    return dict(zip(_positions(name, value.index, ours).tolist(), value, strict=True))
