"""Parquet and Arrow tables, through PyArrow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError, SprError, import_extra
from spr_cli.core.rows import Rows
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container, Entry, is_counter
from spr_cli.data.formats.sparse import SPARK_VECTOR, dense_vector
from spr_cli.data.frames import FrameFile
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import FlatRows, join, transpose

BATCH_VALUES = 1 << 19
SAMPLE_ROWS = 64
PARQUET, ARROW_FILE, ARROW_STREAM = "Parquet", "Arrow", "Arrow stream"


@dataclass(frozen=True)
class _Source:
    file: InputFile
    kind: str

    @contextmanager
    def opened(self) -> Iterator[Any]:
        if isinstance(self.file, FrameFile):
            yield self.file.table.to_reader()
            return
        pa = import_extra("pyarrow", "parquet", f"{self.file.name}, a {self.kind} file,")
        try:
            with pa.OSFile(bytes(self.file.on_disk)) if self.file.on_disk else self.file.stream() as stream:
                if self.kind == PARQUET:
                    from pyarrow import parquet

                    # With no buffer size, it would hold a whole row group, which may be the whole file.
                    yield parquet.ParquetFile(
                        stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                    )
                else:
                    yield pa.ipc.open_file(stream) if self.kind == ARROW_FILE else pa.ipc.open_stream(stream)
        except SprError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            self.file.check_unchanged()
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"{self.file.name} is a truncated or damaged {self.kind} file ({cause}); write it again."
            ) from error
        self.file.check_unchanged()

    def batches(self, names: tuple[str, ...], rows: int, groups: range | None = None) -> Iterator[Any]:
        with self.opened() as reader:
            if self.kind == PARQUET:
                batches = reader.iter_batches(rows, groups, list(names), use_threads=False)
            else:
                batches = (batch.select(names) for batch in _stored_batches(reader))
            for batch in batches:
                batch.validate(full=True)  # PyArrow trusts a file's offsets and text
                for start in range(0, len(batch), rows):
                    piece = batch.slice(start, rows)
                    for k, kind in enumerate(piece.schema.types):
                        piece = (
                            piece.set_column(k, piece.field(k).name, _dense(piece[k]))
                            if _is_spark_vector(kind)
                            else piece
                        )
                    yield piece


def _stored_batches(reader: Any) -> Any:
    if hasattr(reader, "num_record_batches"):
        return (reader.get_batch(k) for k in range(reader.num_record_batches))
    return iter(reader)


def _is_list(kind: Any) -> bool:
    from pyarrow import types

    views = types.is_list_view(kind) or types.is_large_list_view(kind)
    return bool(views or types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_spark_vector(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_struct(kind)) and [field.name for field in kind] == SPARK_VECTOR


def _dense(vectors: Any) -> Any:
    """Spark ML's vectors as lists."""
    import pyarrow as pa

    _, sizes, indices, values = vectors.flatten()
    if sizes.null_count == len(sizes):
        return values
    return pa.array(map(dense_vector, sizes.to_pylist(), indices.to_pylist(), values.to_pylist()), values.type)


def _bare(kind: Any) -> Any:
    """An extension type, such as a tensor, as what it is stored as."""
    return getattr(kind, "storage_type", kind)


def _dtype(kind: Any) -> np.dtype[Any]:
    from pyarrow import types

    kind = _bare(kind)
    if _is_list(kind):
        return _dtype(kind.value_type)
    if types.is_decimal(kind):
        return np.dtype(np.float64 if kind.scale > 0 else np.int64)
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{letter}{kind.bit_width // 8}")
    return np.dtype(bool) if types.is_boolean(kind) else TEXT


def _numbers(array: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values of a column of numbers, NaN where one is missing. PyArrow's own way would import pandas."""
    from pyarrow import types

    if array.null_count or types.is_boolean(array.type) or types.is_decimal(array.type):
        return np.array(array.to_pylist(), dtype)
    return np.from_dlpack(array).astype(dtype, copy=False) if len(array) else np.empty(0, dtype)


def _flat(array: Any) -> tuple[Any, NDArray[Any]]:
    """The values in a column of lists, and how many each row has."""
    ends = np.arange(len(array) + 1)
    while _is_list(_bare(array.type)):
        array = getattr(array, "storage", array)
        sizes = np.array([size or 0 for size in array.value_lengths().to_pylist()], np.int64)
        ends, array = np.r_[0, np.cumsum(sizes)][ends], array.flatten()
    return array, np.diff(ends)


@dataclass(frozen=True)
class _Block:
    """Features from some row groups."""

    source: _Source
    names: tuple[str, ...]
    width: int
    dtype: np.dtype[Any]
    groups: range | None
    first_row: int

    def __call__(self) -> Iterator[NDArray[Any]]:
        row = self.first_row
        for batch in self.source.batches(self.names, max(BATCH_VALUES // self.width, 256), self.groups):
            if _is_list(_bare(batch[self.names[0]].type)):
                yield self._lists(batch[self.names[0]], row)
            else:
                yield transpose(np.stack([_numbers(batch[name], self.dtype) for name in self.names]))
            row += len(batch)

    def _lists(self, column: Any, row: int) -> NDArray[Any]:
        values, sizes = _flat(column)
        if (odd := (sizes != self.width) & (sizes > 0)).any():
            raise InputError(
                f"Row {row + odd.argmax()} of {self.source.file.name}:{self.names[0]} has {sizes[odd][0]:,} values, "
                f"and the first has {self.width:,}; pool each row to one length. Multi-label data cannot be read."
            )
        filled = _numbers(values, self.dtype).reshape(-1, self.width)
        if len(filled) == len(sizes):
            return filled
        block = np.full((len(sizes), self.width), np.nan, self.dtype)
        block[sizes > 0] = filled
        return block


@dataclass(frozen=True)
class _Columns:
    source: _Source
    names: tuple[str, ...]
    group_rows: tuple[int, ...]

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a column for each example; save it transposed, with a row for each.")
        dtype, parts, row = np.promote_types(entry.dtype, np.float16), [], 0
        for groups, rows in self._runs(entry.width):
            block = _Block(self.source, self.names, entry.width, dtype, groups, row)
            source = DecodedStream(entry.where, rows * entry.width * dtype.itemsize, block)
            parts.append(FlatRows(source, 0, (rows, entry.width), dtype))
            row += rows
        return join([*parts])

    def _runs(self, width: int) -> Iterator[tuple[range | None, int]]:
        """Row groups in runs that are worth opening the file for. Threads decode different runs."""
        first, rows = 0, 0
        least = max(4 * BATCH_VALUES // width, sum(self.group_rows) // 256)
        for k, size in enumerate(self.group_rows):
            rows += size
            if rows >= least or (rows and k == len(self.group_rows) - 1):
                yield range(first, k + 1) if self.source.kind == PARQUET else None, rows
                first, rows = k + 1, 0

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        from pyarrow import types

        for batch in self.source.batches(self.names, 1 << 16):
            column = batch[self.names[0]]
            if types.is_decimal(column.type):  # warehouses store identifiers so, with more digits than a float has
                exact = (c if c is None else int(c) if c == int(c) else float(c) for c in column.to_pylist())
                yield np.fromiter(exact, TEXT, len(column))
                continue
            if (
                entry.numeric
                and not _is_list(_bare(column.type))
                and (entry.dtype.kind == "f" or not column.null_count)
            ):
                yield _numbers(column, entry.dtype)
                continue
            cells = (
                c[0] if isinstance(c, list) and len(c) == 1 else c or None if isinstance(c, list) else c
                for c in column.to_pylist()
            )
            yield np.fromiter(cells, TEXT, len(column))


def _class_names(schema: Any, column: str) -> list[str] | None:
    """Those of a ClassLabel, which Hugging Face Datasets keeps in the schema."""
    try:
        return [str(name) for name in json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def _list_width(source: _Source, name: str) -> int:
    for batch in source.batches((name,), SAMPLE_ROWS):
        if (sizes := _flat(batch[name])[1]).any():
            return int(sizes[sizes > 0][0])
    return 0


def _samples(source: _Source, fields: list[Any]) -> dict[str, list[Any]]:
    """The first values of the columns that could be either labels or identifiers."""
    from pyarrow import types

    kinds = (
        lambda kind: _dtype(kind).kind in "iu" and not _is_list(_bare(kind)),
        types.is_string,
        types.is_large_string,
        types.is_string_view,
    )
    names = tuple(field.name for field in fields if any(kind(field.type) for kind in kinds))
    names = names if len(names) <= 16 else names[:8] + names[-8:]
    for batch in source.batches(names, 4 * SAMPLE_ROWS) if names else ():
        return {name: batch[name].to_pylist() for name in names}
    return {}


def _gather(source: _Source, group_rows: tuple[int, ...], columns: list[Entry]) -> Entry:
    names, dtype = tuple(entry.name for entry in columns), np.result_type(*{entry.dtype for entry in columns})
    store = _Columns(source, names, group_rows)
    return Entry(source.file.name, "", (sum(group_rows), len(names)), dtype, store, columns=names, layout="columns")


def open_arrow(file: InputFile, kind: str) -> Container:
    source = _Source(file, kind)
    with source.opened() as reader:
        if kind == PARQUET:
            schema, metadata = reader.schema_arrow, reader.metadata
            group_rows = tuple(metadata.row_group(k).num_rows for k in range(metadata.num_row_groups))
        else:
            schema, group_rows = reader.schema, (sum(map(len, _stored_batches(reader))),)
        fields = [f.with_type(f.type["values"].type) if _is_spark_vector(f.type) else f for f in schema]
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        if len({field.name for field in fields}) < len(fields) or min(group_rows, default=0) < 0:
            raise ValueError("two columns share a name, or a row group has a negative size")
    rows, entries = sum(group_rows), []
    size_limits.check_rows(file.name, rows)
    samples = _samples(source, fields)
    for field in fields:
        listed, dtype, sample = _is_list(_bare(field.type)), _dtype(field.type), samples.get(field.name, [])
        entries.append(
            Entry(
                file.name,
                field.name,
                (rows, _list_width(source, field.name)) if listed and dtype != TEXT else (rows,),
                dtype,
                _Columns(source, (field.name,), group_rows),
                class_names=_class_names(schema, field.name) if dtype.kind in "iu" and sample else None,
                distinct=len(set(sample)) == len(sample) > 1 if dtype == TEXT else is_counter(sample),
                index=field.name in indexes,
                binary=not listed and (dtype.kind == "b" or (bool(sample) and set(sample) <= {0, 1})),
                layout="lists" if listed else "column",
            )
        )
    return Container(file, kind, entries, partial(_gather, source, group_rows))
