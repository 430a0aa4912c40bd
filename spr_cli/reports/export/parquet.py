"""Rows as Parquet. Columns that came from Parquet or Arrow are copied with their types and metadata."""

import json
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.values import UNKNOWN, Batch, Values, as_objects, is_arrow
from spr_cli.reports.export.cells import as_text, retyped

GROUP_BYTES = 64 << 20
MISFITS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, UnicodeError)


def _arrow(values: Values) -> Any:
    if is_arrow(values):
        return values
    if values.dtype.kind == "O":
        return pa.array(values.tolist())
    flat = values.reshape(-1)
    array = pa.array(flat) if flat.dtype.kind in "biufMm" else pa.array(map(as_text, as_objects(flat)), pa.string())
    for size in values.shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _as_type(values: Values, kind: Any) -> Any:
    try:
        array = pa.array(values.tolist(), kind) if not is_arrow(values) and values.dtype.kind == "O" else _arrow(values)
    except MISFITS:
        array = _arrow(values)  # such as a date, which is spelt as text
    return array if array.type == kind else array.cast(kind)


def _find_types(chosen: ChosenRows) -> dict[str, Any]:
    """One type for each column, or None where its values have none in common."""
    unknown = [name for name, empty in chosen.empty.items() if empty is UNKNOWN]
    types = {name: pa.null() if empty is UNKNOWN else _arrow(empty).type for name, empty in chosen.empty.items()}
    for batch in chosen.batches(unknown) if unknown else ():
        for name, values in batch.items():
            try:
                if types[name] is not None:
                    both = [pa.schema([(name, kind)]) for kind in (types[name], _arrow(values).type)]
                    types[name] = pa.unify_schemas(both, promote_options="permissive").field(0).type
            except MISFITS:
                types[name] = None
    return {name: None if "struct<>" in str(kind) else kind for name, kind in types.items()}


def _schema(chosen: ChosenRows, types: dict[str, Any]) -> Any:
    stored = {field.name: field for field in chosen.schema or ()}
    kinds = {name: pa.string() if kind is None else kind for name, kind in types.items()}
    fields = [
        pa.field(name, kind, metadata=stored[name].metadata if name in stored else None) for name, kind in kinds.items()
    ]
    # The metadata of pandas and Hugging Face describes each column, and would undo a change to one.
    unchanged = all(kinds.get(name) == field.type for name, field in stored.items())
    metadata = dict(chosen.schema.metadata or {}) if chosen.schema and unchanged else {}
    if chosen.class_names and b"huggingface" not in metadata:
        features = {chosen.label: {"names": list(chosen.class_names), "_type": "ClassLabel"}}
        metadata[b"huggingface"] = json.dumps({"info": {"features": features}})
    return pa.schema(fields, metadata)


def write_parquet(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Batch]) -> list[Message]:
    types = _find_types(chosen)
    schema, texts = _schema(chosen, types), [name for name, kind in types.items() if kind is None]
    # Trying a dictionary on embeddings takes longer than writing them.
    plain = [field.name for field in schema if not field.type.num_fields and not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=plain, write_statistics=plain) as writer:
        group: list[Any] = []
        for batch in batches:
            for name in texts:
                batch[name] = np.array([c if c is None else as_text(c) for c in as_objects(batch[name])], object)
            group.append(pa.record_batch([_column(batch, field) for field in schema], schema=schema))
            if sum(part.nbytes for part in group) >= GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return retyped(texts, "Parquet")


def _column(batch: Batch, field: Any) -> Any:
    try:
        return _as_type(batch[field.name], field.type)
    except MISFITS as error:
        raise InputError(
            f"Some values in the column {field.name!r} do not fit its type, {field.type}; export as .jsonl instead."
        ) from error
