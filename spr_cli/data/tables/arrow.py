"""Tables that state their types: Parquet, Arrow files, and data frames."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from spr_cli.core.errors import InputError, SprError
from spr_cli.data.checks import size_limits
from spr_cli.data.formats.container import TEXT, Container, Entry, Store, Unreadable, is_counter
from spr_cli.data.frames import FrameFile
from spr_cli.data.storage.files import InputFile
from spr_cli.data.tables.nested import nested_vectors
from spr_cli.data.tables.table import Columns, Table
from spr_cli.data.tables.values import dtype_of, from_numpy, is_list, is_spark_vector, is_text, levels, objects

PART_BYTES = 8 << 20
SAMPLE_ROWS = 256
PARQUET = "Parquet"
UNNAMED_INDEX = "__index_level_0__"


@contextmanager
def _opened(file: InputFile, kind: str) -> Iterator[Any]:
    try:
        if isinstance(file, FrameFile):
            yield file.table.to_reader()
            return
        with pa.OSFile(bytes(file.on_disk)) if file.on_disk else file.stream() as stream:
            if kind == PARQUET:
                from pyarrow import parquet

                yield parquet.ParquetFile(
                    stream,
                    buffer_size=1 << 20,  # or it would hold a whole row group, which may be the whole file
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # Spark's times: as nanoseconds, those past 2262 wrap around
                )
            else:
                yield pa.ipc.open_file(stream) if kind == "Arrow" else pa.ipc.open_stream(stream)
    except SprError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        file.check_unchanged()
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{file.name} is a truncated or damaged {kind} file ({cause}); write it again.") from error
    file.check_unchanged()


def _stored_batches(reader: Any) -> Any:
    return map(reader.get_batch, range(reader.num_record_batches)) if hasattr(reader, "get_batch") else reader


@dataclass(frozen=True)
class ArrowTable(Table):
    groups: tuple[int, ...] = ()  # of Parquet: the first row group of each part, and the end
    index: tuple[str, range] | None = None  # a column that pandas stored only as its start and its step

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        title, index = self.index or (None, range(0))
        stored, row = [name for name in names if name != title] or self.schema.names[:1], sum(self.parts[: parts.start])
        with _opened(self.file, self.format) as reader:
            if self.format == PARQUET:
                groups = range(self.groups[parts.start], self.groups[parts.stop])
                batches = reader.iter_batches(rows, groups, stored, use_threads=False)
            else:
                batches = (batch.select(stored) for batch in _stored_batches(reader))
            for batch in batches:
                batch.validate(full=True)  # PyArrow trusts a file's offsets and text
                if title in names:
                    batch = batch.append_column(
                        title, from_numpy(index.start + index.step * np.arange(row, row + len(batch)))
                    )
                yield batch.select(names)
                row += len(batch)

    def range_index(self) -> tuple[str | None, range] | None:
        """The name and the values of an index that pandas keeps only in its metadata."""
        match pandas_metadata(self.schema).get("index_columns"):
            case [{"kind": "range", "name": name, "start": int(start), "stop": int(stop), "step": int(step)}] if step:
                index = range(start, stop, step)
                return (name if name is None else str(name), index) if len(index) == self.rows else None
        return None

    def with_index(self) -> "ArrowTable":
        """With such an index as a column, which stays true when rows are left out."""
        if not (found := self.range_index()):
            return self
        name, about = found[0], pandas_metadata(self.schema)
        if (title := UNNAMED_INDEX if name is None or name in self.schema.names else name) in self.schema.names:
            return self
        column = {"name": name, "field_name": title, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        about |= {"index_columns": [title], "columns": [*about.get("columns", ()), column]}
        schema = self.schema.append(pa.field(title, pa.int64()))
        schema = schema.with_metadata(self.schema.metadata | {b"pandas": json.dumps(about)})
        return replace(self, schema=schema, index=(title, found[1]))


def _metadata(schema: Any, *keys: Any) -> dict[str, Any]:
    try:
        found = json.loads(schema.metadata[keys[0]])
        for key in keys[1:]:
            found = found[key]
        return dict(found)
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}


def pandas_metadata(schema: Any) -> dict[str, Any]:
    return _metadata(schema, b"pandas")


def hugging_face_features(schema: Any) -> dict[str, Any]:
    return _metadata(schema, b"huggingface", "info", "features")


def open_table(file: InputFile, kind: str) -> ArrowTable:
    parts, groups = [0], [0]
    with _opened(file, kind) as reader:
        if kind == PARQUET:
            schema, about, size = reader.schema_arrow, reader.metadata, 0
            for k, group in enumerate(map(about.row_group, range(about.num_row_groups))):
                if size >= max(PART_BYTES, file.size // 256):  # a part must be worth opening the file for
                    parts, groups, size = [*parts, 0], [*groups, k], 0
                parts[-1], size = parts[-1] + group.num_rows, size + group.total_byte_size
            groups.append(about.num_row_groups)
        else:
            schema, parts = reader.schema, [sum(map(len, _stored_batches(reader)))]
        if len(set(schema.names)) < len(schema) or min(parts) < 0:
            raise ValueError("two columns share a name, or a row group has a negative size")
    table = ArrowTable(file, "data frame" if isinstance(file, FrameFile) else kind, tuple(parts), schema, tuple(groups))
    return table.with_index() if (table.range_index() or [None])[0] is not None else table


def _list_width(table: Table, name: str) -> int:
    """That of the first row that has values."""
    for batch in table.batches([name], rows=64):
        for row in range(len(batch)):
            try:
                if width := len(levels(batch[0][row : row + 1])[0]):
                    return width
            except (ValueError, TypeError) as error:
                raise InputError(f"{table.file.name}:{name} is damaged ({error}); write it again.") from error
    return 0


def _samples(table: Table) -> dict[str, list[Any]]:
    """The first values of the columns that could be either labels or identifiers."""
    names = [f.name for f in table.schema if is_text(f.type) or (dtype_of(f.type).kind in "iu" and not is_list(f.type))]
    names = names if len(names) <= 16 else names[:8] + names[-8:]
    for batch in itertools.islice(table.batches(names, rows=SAMPLE_ROWS), bool(names)):
        return {name: [c if not isinstance(c, list | dict) else str(c) for c in objects(batch[name])] for name in names}
    return {}


def _gather(table: Table, columns: list[Entry]) -> Entry:
    names, dtype = (
        tuple(entry.name for entry in columns),
        np.result_type(bool, *{e.dtype if e.numeric else bool for e in columns}),
    )
    store = Columns(table, names, len(names), np.promote_types(dtype, np.float16))
    return Entry(table.file.name, "", (table.rows, len(names)), dtype, store, columns=names, layout="columns")


def as_container(table: Table) -> Container:
    """The columns of a table that has types."""
    samples, features = _samples(table), hugging_face_features(table.schema)
    indexes, entries = pandas_metadata(table.schema).get("index_columns") or (), []
    for name, kind in zip(table.schema.names, table.schema.types, strict=True):
        listed, dtype, sample = is_list(kind) or is_spark_vector(kind), dtype_of(kind), samples.get(name, [])
        shape = (table.rows, _list_width(table, name)) if listed and dtype != TEXT else (table.rows,)
        number = dtype if dtype == TEXT else np.promote_types(dtype, np.float16)
        about = features[name] if isinstance(features.get(name), dict) else {}
        classes = about["feature"].get("names") if isinstance(about.get("feature"), dict) else about.get("names")
        whole = dtype.kind in "iu"
        entries.append(
            Entry(
                table.file.name,
                name,
                shape,
                dtype,
                Columns(table, (name,), shape[1] if len(shape) > 1 else 1, number),
                class_names=list(map(str, classes)) if whole and isinstance(classes, list) else None,
                distinct=len(set(sample)) == len(sample) > 1 if str in map(type, sample) else is_counter(sample),
                index=name in indexes,
                binary=not listed and (dtype.kind == "b" or (bool(sample) and set(sample) <= {0, 1})),
                layout="lists" if listed else "column",
            )
        )
    for nested in nested_vectors(table):
        name, dtype = nested.schema[-1].name, dtype_of(nested.schema[-1].type)
        try:
            width = _list_width(nested, name)
            store: Store = Columns(nested, (name,), width, dtype)
        except InputError as error:
            width, store = 0, Unreadable(str(error))
        entries.append(Entry(table.file.name, name, (table.rows, width), dtype, store, layout="nested"))
    return Container(table.file, table.format, entries, partial(_gather, table), table=table)


def open_arrow(file: InputFile, kind: str) -> Container:
    table = open_table(file, kind)
    size_limits.check_rows(file.name, table.rows)
    return as_container(table)
