"""Rows as Parquet, with the types and the metadata that they came with."""

from collections.abc import Collection, Iterator
from typing import IO, Any

import pyarrow as pa

from spr_cli.core.messages import Message
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.values import MISFITS, convert, is_list

GROUP_BYTES = 64 << 20


def retyped(names: Collection[str], kind: str) -> list[Message]:
    text = "{format} has no type for the values in {columns}, so they are written as text."
    columns = ", ".join(map(repr, list(names)[:8])) + " and more" * (len(names) > 8)
    return [Message("columns_as_text", text, format=kind, columns=columns)] if names else []


def _stored_as(kind: Any) -> Any:
    """The nearest type that Parquet has."""
    from pyarrow import parquet

    for each in (kind, pa.large_list(kind.value_field)) if "list_view" in str(kind) and is_list(kind) else (kind,):
        try:
            parquet.write_table(pa.table([pa.nulls(0, each)], [""]), pa.BufferOutputStream())
        except MISFITS:
            continue
        return each
    return pa.string()


def write_parquet(file: IO[bytes], chosen: ChosenRows, batches: Iterator[Any]) -> list[Message]:
    from pyarrow import parquet

    kinds = {kind: _stored_as(kind) for kind in set(chosen.schema.types)}
    schema = pa.schema([field.with_type(kinds[field.type]) for field in chosen.schema], chosen.schema.metadata)
    # Trying a dictionary on embeddings takes longer than writing them.
    plain = [field.name for field in schema if not field.type.num_fields and not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=plain, write_statistics=plain) as writer:
        group: list[Any] = []
        for batch in batches:
            group.append(pa.record_batch(list(map(convert, batch.columns, schema.types)), schema=schema))
            if sum(part.get_total_buffer_size() for part in group) >= GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return retyped([f.name for f in chosen.schema if f.type != kinds[f.type] == pa.string()], "Parquet")
