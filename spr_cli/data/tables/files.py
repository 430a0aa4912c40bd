"""A file of any format as a `Table`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from spr_cli.data.dataset import Origin
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.tables import arrays
from spr_cli.data.tables.table import Form, Table, batch_rows, unique_name
from spr_cli.data.tables.values import UNKNOWN, Batch, Values, is_arrow

Batches = Callable[[Sequence[str]], Iterator[Batch]]


def open_table(origins: Sequence[Origin], labels: Origin | None, form: Form, renamed: Mapping[str, str]) -> Table:
    """The file that these origins share. `labels` is one of them or None, and `renamed` gives columns new names."""
    first, schema, left_out = origins[0], None, list[str]()
    with _open(first) as container:
        stored = [entry for entry in container.entries if entry.layout != "folder name"]
        store: Any = stored[0].store
        if container.format.startswith(("Parquet", "Arrow")):
            empty, batches, schema = _arrow(store.source, stored, form)
        elif container.gather and hasattr(store, "table"):
            empty, batches = _text(container, stored, first, form)
        elif container.gather and hasattr(store, "records"):
            empty, batches = _json(store.records, stored)
        else:
            entries, left_out = arrays.by_row(container, origins)
            empty = {name: arrays.empty(entry) for name, entry in entries.items()}
            batches = lambda names: _array_batches(origins, names)  # noqa: E731
        # What a part has only in its path, as in label=cat/part-0.parquet.
        constant = {e.name: _folder_value(next(e.values())[0]) for e in container.entries if e.layout == "folder name"}
        classes = next((entry.class_names for entry in container.entries if labels and entry.name == labels.name), None)
    aside = {new: unique_name(new, (*empty, *constant)) for old, new in renamed.items() if old in empty}  # makes room
    names = {{**aside, **renamed}.get(name, name): name for name in (*empty, *constant)}

    def read(wanted: Sequence[str]) -> Iterator[Batch]:
        asked = [names[name] for name in wanted if names[name] in empty] or list(empty)[:1]
        for batch in batches(asked):
            batch |= {name: np.full(len(batch[asked[0]]), value, object) for name, value in constant.items()}
            yield {name: _shaped(batch[names[name]], form) for name in wanted}

    columns = {name: _shaped(empty.get(old, UNKNOWN), form) for name, old in names.items()}
    return Table(first.file.name, first.rows, columns, read, classes, schema, left_out)


def _folder_value(text: str | None) -> str | int | None:
    """A whole number in a folder's name was one in the table that was partitioned."""
    return int(text) if text and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text or None


def _shaped(values: Values, form: Form) -> Values:
    """In a table, a column vector, as MATLAB keeps labels, is a plain column."""
    is_vector = not is_arrow(values) and set(values.shape[1:]) == {1}
    return values.reshape(-1) if is_vector and form != "arrays" else values


def _open(origin: Origin) -> Container:
    return open_container(origin.file, origin.name or None, [origin.rows])


def _array_batches(origins: Sequence[Origin], names: Sequence[str]) -> Iterator[Batch]:
    """The file is open only while it is read, since there may be a thousand."""
    with _open(origins[0]) as container:
        entries = arrays.by_row(container, origins)[0]
        yield from arrays.batches([entries[name] for name in names])


def _arrow(source: Any, entries: Sequence[Entry], form: Form) -> tuple[Batch, Batches, Any]:
    with source.opened() as reader:
        schema, size = getattr(reader, "schema_arrow", None) or reader.schema, source.file.size
    as_stored = form == "arrow" and source.kind == "Parquet"
    step = batch_rows(max(size / max(entries[0].length, 1), 8 * sum(entry.width for entry in entries)))

    def batches(names: Sequence[str], rows: int = step) -> Iterator[Batch]:
        for batch in _as_stored(source, names, rows) if as_stored else source.batches(tuple(names), rows):
            yield {name: batch[name] for name in names}

    top = next(batches(schema.names, 1), {})
    return {name: values[:0] for name, values in top.items()}, batches, schema


def _as_stored(source: Any, names: Sequence[str], rows: int) -> Iterator[Any]:
    """Without the changes that make features of such types as Spark's vectors."""
    with source.opened() as reader:
        for batch in reader.iter_batches(rows, columns=list(names)):
            batch.validate(full=True)
            yield batch


def _text(container: Container, stored: Sequence[Entry], origin: Origin, form: Form) -> tuple[Batch, Batches]:
    from spr_cli.data.tables.text import TextColumns

    entries: dict[str, Entry] = {}
    for entry in stored:
        entries[unique_name(entry.name, entries) if entry.name in entries else entry.name] = entry
    numbers = [entry for entry in stored if entry.numeric and entry.width == 1]
    comma = bool(container.gather and numbers and getattr(container.gather(numbers).store, "decimal", "") == ",")
    columns = TextColumns(stored[0].store.table, entries, form != "text", comma)  # type: ignore[attr-defined]
    listed: Any = entries.get(origin.name) if form != "text" else None
    if listed is None or listed.width == 1:
        return {name: columns.empty(name) for name in entries}, columns.batches

    def batches(names: Sequence[str]) -> Iterator[Batch]:
        """With the features, which are a list in each cell, parsed as for any other command."""
        features, start = listed.rows(), 0
        for batch in columns.batches(names):
            stop = start + len(batch[names[0]])
            yield batch | ({listed.name: features.read(start, stop)} if listed.name in names else {})
            start = stop

    return {name: columns.empty(name) for name in entries} | {listed.name: np.empty((0, listed.width))}, batches


def _json(records: Callable[[], Iterator[Any]], entries: Sequence[Entry]) -> tuple[Batch, Batches]:
    from spr_cli.data.tables.text import json_batches, json_keys

    width = sum(entry.width for entry in entries)
    return dict.fromkeys(json_keys(records()), UNKNOWN), lambda names: json_batches(records(), names, width)
