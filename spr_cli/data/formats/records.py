"""Arrays of records, as NumPy and PyTables write them: each field is an array of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data.formats.container import Entry
from spr_cli.data.storage.decoded import DecodedStream
from spr_cli.data.storage.layouts import FlatRows


@dataclass(frozen=True)
class _Field:
    records: Entry
    field: str

    def __call__(self) -> Iterator[NDArray[Any]]:
        return (block[self.field] for block in self.records.values())

    def rows(self, entry: Entry) -> Rows:
        if entry.flipped:
            raise InputError(f"{entry.where} has a record for each column; save it transposed.")
        shape = entry.full_length, entry.width
        source = DecodedStream(entry.where, shape[0] * shape[1] * entry.dtype.itemsize, self)
        with source.opened():  # now, while an HDF5 file is still open
            return FlatRows(source, 0, (entry.length, entry.width), entry.dtype)

    def values(self, entry: Entry) -> Iterator[NDArray[Any]]:
        return self()


def fields_of(records: Entry) -> list[Entry]:
    if len(records.shape) != 1:
        return [records]
    return [
        replace(
            records,
            name=f"{records.name}/{field}".lstrip("/"),
            stored_shape=(*records.shape, *records.dtype[field].shape),
            dtype=records.dtype[field].base,
            store=_Field(records, field),
            flipped=False,
            layout="field of records",
        )
        for field in records.dtype.names or ()
    ]
