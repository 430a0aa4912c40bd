"""A table that is kept as a folder of parts, as Spark, Hive, Dask and Hugging Face Datasets write it."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from urllib.parse import unquote

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.data.discovery.names import SPLITS, are_splits, natural, words
from spr_cli.data.formats import refusals
from spr_cli.data.formats.container import TEXT, Container, Entry
from spr_cli.data.storage.in_memory import ArrayStore

PARTITION = re.compile(r"(\w[^=]*)=(.*)")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
UNION = re.compile(r"HIVE_UNION_SUBDIR_[0-9]+")
# The names of parts differ by Trino's query, Hive's mark of a later insert, counters and UUIDs.
SERIAL = re.compile(r"^[0-9]{8}_[0-9]{6}_[0-9]{5}_[a-z0-9]{5}|_copy_|[0-9a-f_.-]")
NUMBERED = re.compile(r"-[0-9]{5}-of-([0-9]{5})\b")
ONE_OF = re.compile(r"(.*?)([0-9]+)[-_]of[-_]([0-9]+)(?:-[0-9a-f]{16})?(.*)")


class PartName(str):
    """The name of a file that is read as a part of a table, and has some columns only in its path."""

    columns: dict[str, str]


def _partitions(file: str) -> dict[str, str]:
    folders = itertools.takewhile(PARTITION.fullmatch, (folder.name for folder in PurePath(file).parents))
    pairs = reversed([name.split("=", 1) for name in folders])
    return {unquote(key): "" if value == NO_VALUE else unquote(value) for key, value in pairs}


def _with_columns(file: str, columns: dict[str, str]) -> str:
    if not columns:
        return file
    name = PartName(file)
    name.columns = getattr(file, "columns", {}) | columns
    return name


def as_parts(files: Sequence[str]) -> list[str]:
    """Files that are read together. A folder that all of them lie in, such as seed=1, is no column."""
    for folder, parquet in dict.fromkeys((os.path.dirname(file), file.endswith(".parquet")) for file in files):
        if reason := refusals.versioned_table(folder, parquet):
            raise InputError(reason)
    _check_one_writing(files)
    found = [_partitions(file) for file in files]
    keys = {key for key in set().union(*found) if len({each[key] for each in found if key in each}) > 1}
    return [
        _with_columns(file, {key: value for key, value in each.items() if key in keys})
        for file, each in zip(files, found, strict=True)
    ]


def _check_one_writing(files: Sequence[str]) -> None:
    """A job that is run again with another number of shards overwrites none of the old ones."""
    seen: dict[tuple[object, ...], tuple[str, int]] = {}
    for file in files:
        if match := ONE_OF.fullmatch(os.path.basename(file)):
            series, total = (os.path.dirname(file), match[1], match[4]), int(match[3])
            first, twin = seen.setdefault(series, (file, total)), seen.setdefault((*series, match[2]), (file, total))
            if first[1] != total or twin[0] != file:
                raise InputError(
                    f"{(first if first[1] != total else twin)[0]} and {file} are shards of two different runs, so "
                    "rows would be read twice; remove the stale ones, or give a quoted pattern that fits one run."
                )


def _check_one_split(folder: str, partitions: Sequence[str]) -> None:
    """Rows that are held out must not be cleaned, or learnt from, unasked."""
    pairs = [name.lower().split("=", 1) for name in partitions]
    named = len(pairs) > 1 and any(words(key) & {"split", *SPLITS} for key, _ in pairs)
    if named or are_splits([value for _, value in pairs]):
        one = next((name for name in partitions if "=train" in name.lower()), partitions[0])
        every = os.path.join(folder, one.partition("=")[0] + "=*")
        raise InputError(
            f"{folder} holds several splits ({', '.join(partitions[:4])}); name one, such as "
            f"{os.path.join(folder, one)}. To read them all as one table, give the quoted pattern '{every}'."
        )


def parts_of(folder: str) -> list[str]:
    """Partitions come in the order in which PyArrow and pandas read them, and within each, part-2 before part-10."""
    if reason := refusals.versioned_table(folder):
        raise InputError(reason)
    try:
        parts = list(_walk(folder))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}); check its permissions.") from error
    tables = [part for part in parts if part.endswith((".parquet", ".arrow"))]
    # Beside Parquet, other files are notes or results, unless they make a longer series.
    parts = tables if len(tables) >= max(Counter(map(_series, parts)).values(), default=0) else parts
    if not parts:
        raise InputError(f"{folder} is a folder with no data file in it; check the job that wrote it.")
    series = {_series(part): part for part in parts}
    if len(series) > 1:
        one, other, *_ = series.values()
        raise InputError(
            f"{folder} is a folder whose files, such as {one} and {other}, are not named as the parts of one table; "
            "name the files to read, or give a quoted pattern."
        )
    _check_one_writing(parts)
    if (numbered := NUMBERED.search(os.path.basename(parts[0]))) and len(parts) < int(numbered[1]):
        raise InputError(f"{folder} is incomplete: it has {len(parts):,} of {int(numbered[1]):,} parts. Copy it again.")
    return [_with_columns(part, _partitions(os.path.relpath(part, folder))) for part in parts]


def _series(part: str) -> str:
    return SERIAL.sub("", os.path.basename(part))


def _walk(folder: str) -> Iterator[str]:
    names = os.listdir(folder)
    if reason := refusals.folder_refusal(folder, names):
        raise InputError(reason)
    if {"state.json", "dataset_info.json"} <= set(names):
        yield from _saved_files(folder)
        return
    shown = [name for name in names if PARTITION.fullmatch(name) or not (name[0] in "._" or name.endswith(".md"))]
    inner = sorted((name for name in shown if os.path.isdir(os.path.join(folder, name))), key=lambda name: name + "/")
    _check_one_split(folder, list(filter(PARTITION.fullmatch, inner)))
    for name in inner:
        path = os.path.join(folder, name)
        if not (PARTITION.fullmatch(name) or UNION.fullmatch(name)):
            raise InputError(
                refusals.folder_refusal(path, os.listdir(path))
                or f"{folder} is a folder that holds other folders; name one, such as {path}, or the files to read."
            )
        yield from _walk(path)
    yield from (os.path.join(folder, name) for name in sorted(set(shown).difference(inner), key=natural))


def _saved_files(folder: str) -> list[str]:
    """Those that `save_to_disk` lists. Later steps cache other tables beside them."""
    state = os.path.join(folder, "state.json")
    try:
        with open(state, "rb") as stream:
            return [os.path.join(folder, part["filename"]) for part in json.load(stream)["_data_files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{state} is damaged; save the data set again.") from error


def partition_columns(table: Container, columns: dict[str, str]) -> list[Entry]:
    """The columns that a part has only in its path, as `label` in label=cat/part-0.parquet."""
    names = {entry.name for entry in table.entries}
    if not table.gather or not names or names == {""}:
        return []
    shape = table.entries[0].shape[:1]
    stores = {name: ArrayStore(np.broadcast_to(np.array(value, TEXT), shape)) for name, value in columns.items()}
    return [
        Entry(table.file.name, name, shape, TEXT, store, from_text=True, layout="folder name")
        for name, store in stores.items()
        if name not in names
    ]
