"""The files that some rows came from as one table, out of which any rows can be taken."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.data.dataset import Origin
from spr_cli.data.formats.container import Entry
from spr_cli.data.labels.values import decode
from spr_cli.data.tables.arrays import ArrayTable, array_table, open_origin
from spr_cli.data.tables.arrow import ArrowTable
from spr_cli.data.tables.delimited import TextTable
from spr_cli.data.tables.json_files import JsonTable
from spr_cli.data.tables.nested import WithVector, nested_vectors
from spr_cli.data.tables.table import Table, unique_name
from spr_cli.data.tables.values import JSON, common_type, convert, is_list, levels, take

BATCH_BYTES = 16 << 20
Form = Literal["arrow", "arrays", "text", "json"]  # what the rows are wanted for
SAME_FORM = {"text": TextTable, "json": JsonTable}


@dataclass(frozen=True)
class Member:
    table: Table
    names: dict[str, str]  # each column's name in the stack, and its own
    constants: dict[str, str | int | None]  # what a part has only in its path, as in label=cat/part-0.parquet
    row_bytes: int
    labels: Entry | None


def open_member(origins: Sequence[Origin], labels: Origin | None, renamed: Mapping[str, str]) -> Member:
    """The file that these origins share. `labels` is one of them or None, and `renamed` gives columns new names."""
    with open_origin(origins[0]) as container:
        table, entries = container.table or array_table(container, origins), container.entries
        constants = {e.name: _folder_value(next(e.values())[0]) for e in entries if e.layout == "folder name"}
    own = [*table.schema.names, *constants]
    aside = {new: unique_name(new, own) for old, new in renamed.items() if old in own}  # makes room
    names = {{**aside, **renamed}.get(name, name): name for name in own}
    size = sum(
        e.width * (256 if e.dtype.kind == "O" else e.dtype.itemsize) for e in entries if e.name in names.values()
    )
    size = max(size, table.file.size // max(table.rows, 1) * (not isinstance(table, ArrayTable)), 1)
    return Member(table, names, constants, size, next((e for e in entries if labels and e.name == labels.name), None))


def _folder_value(text: str | None) -> str | int | None:
    """A whole number in a folder's name was one in the table that was partitioned."""
    return int(text) if text and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text or None


def _without_views(kind: Any) -> Any:
    """Polars' categories, at any depth, are views of text, which few of Arrow's kernels take."""
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return pa.dictionary(kind.index_type, pa.large_string(), kind.ordered)
    inner = [field.with_type(_without_views(field.type)) for field in map(kind.field, range(kind.num_fields))]
    if inner == list(map(kind.field, range(kind.num_fields))):
        return kind
    return pa.struct(inner) if pa.types.is_struct(kind) else pa.large_list(inner[0])


class Stack:
    """It has every column that any of its members has, in a type that holds the values of all."""

    def __init__(self, members: Sequence[Member], form: Form, features: Sequence[str] = (), label: str = "") -> None:
        verbatim = all(isinstance(member.table, SAME_FORM.get(form, ())) for member in members)
        indexes = [m.table.range_index() if isinstance(m.table, ArrowTable) else None for m in members]
        indexed = form == "arrow" and any(found and found[1] != range(len(found[1])) for found in indexes)
        self.members = []
        for member in members:
            table = (
                member.table.verbatim() if verbatim else member.table.typed([member.names.get(f, f) for f in features])
            )
            table = table.with_index() if indexed and isinstance(table, ArrowTable) else table
            if form in ("arrays", "text"):  # which would hold a nested vector only as the text of its record
                for found in [each for each in nested_vectors(member.table) if each.schema[-1].name in features]:
                    table = WithVector.of(table, found.path, found.schema[-1].type)
            late = [name for name in table.schema.names if name not in member.names.values()]  # as a key of JSON may be
            names = member.names | {unique_name(name, member.names): name for name in late}
            self.members.append(replace(member, table=table, names=names))
        self._form, self._label = form, label
        self.rows = sum(member.table.rows for member in members)
        names = dict.fromkeys(name for member in self.members for name in member.names)
        self.fields = {name: self._field(name) for name in names}

    def _field(self, name: str) -> Any:
        fields = [
            pa.field(name, pa.array([m.constants[own]]).type) if own in m.constants else m.table.schema.field(own)
            for m in self.members
            if (own := m.names.get(name)) is not None
        ]
        kinds = [self._wanted(name, field.type) for field in fields]
        kind = common_type(kinds, JSON if self._form == "json" else pa.string())
        nullable = len(fields) < len(self.members) or any(field.nullable for field in fields)
        return pa.field(name, kind, nullable, fields[0].metadata if {f.type for f in fields} == {kind} else None)

    def _wanted(self, name: str, kind: Any) -> Any:
        of_arrays = all(isinstance(member.table, ArrayTable) for member in self.members)
        if self._form == "arrays" or not of_arrays:
            return _without_views(kind)
        while getattr(kind, "list_size", 0) == 1 and not is_list(kind.value_type):
            kind = kind.value_type  # in a table, a column vector, as MATLAB keeps labels, is a plain column
        return pa.string() if (name, kind) == (self._label, pa.binary()) else kind

    def dtype(self, name: str) -> np.dtype[Any] | None:
        """How files of arrays store a column, if they all do so in one way."""
        found: list[Any] = [getattr(m.table, "dtypes", {}).get(m.names.get(name)) for m in self.members]
        if any(dtype is None for dtype in found) or len({dtype.kind for dtype in found}) > 1:
            return None
        widest: np.dtype[Any] = max(found, key=lambda dtype: dtype.itemsize)
        return (
            widest if widest.kind in "SU" or all((d, d.metadata) == (widest, widest.metadata) for d in found) else None
        )

    def _column(self, member: Member, name: str, batch: Any, places: Ints) -> Any:
        kind, own = self.fields[name].type, member.names.get(name)
        if own is None or own in member.constants:
            return convert(pa.repeat(member.constants.get(own or ""), len(places)), kind)
        column = take(batch[own], places) if len(places) < len(batch) or (np.diff(places) != 1).any() else batch[own]
        if isinstance(member.table, ArrayTable) and column.type != kind:
            column = levels(column)[0] if getattr(column.type, "list_size", 0) == 1 and not is_list(kind) else column
            if (name, column.type, kind) == (self._label, pa.binary(), pa.string()):  # spelt as its classes are
                return pa.array(map(decode, column.to_pylist()), kind)
        return convert(column, kind)

    def batches(self, names: Sequence[str], rows: Ints) -> Iterator[Any]:
        """Some columns of ascending rows. A file is read only as far as its last of them."""
        rows, first = rows.astype(np.int64, copy=False), 0
        for member in self.members:
            table, start, wanted = (
                member.table,
                first,
                rows[slice(*rows.searchsorted([first, first + member.table.rows]))],
            )
            own = [member.names[name] for name in names if member.names.get(name) in table.schema.names]
            step, first = max(BATCH_BYTES // member.row_bytes, 1), first + table.rows
            for batch in table.batches(own or table.schema.names[:1], rows=step) if len(wanted) else ():
                if len(places := wanted[slice(*wanted.searchsorted([start, start + len(batch)]))] - start):
                    yield pa.record_batch([self._column(member, name, batch, places) for name in names], names)
                if (start := start + len(batch)) > wanted[-1]:
                    break
            if len(wanted) and start <= wanted[-1]:
                raise InputError(
                    f"{table.file.name} is incomplete: it holds fewer rows than it states. Write it again."
                )

    def in_order(self, names: Sequence[str], rows: Ints) -> Iterator[Any]:
        """The same for rows in any order, which may mean holding them in memory. Row -1 is empty."""
        if rows[0] >= 0 and (rows[1:] >= rows[:-1]).all():
            yield from self.batches(names, rows)
            return
        distinct, places = np.unique(rows, return_inverse=True)
        blank = pa.record_batch([pa.nulls(int(distinct[0] < 0), self.fields[name].type) for name in names], names)
        whole = pa.concat_batches([blank, *self.batches(names, distinct[distinct >= 0])])
        for block in np.array_split(places, whole.get_total_buffer_size() // BATCH_BYTES + 1):
            yield pa.record_batch([take(column, block) for column in whole.columns], names)
