"""A vector that lies inside a record, as embedding services return it, as a column of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from spr_cli.core.errors import InputError
from spr_cli.data.discovery import names as usual
from spr_cli.data.tables.table import Table
from spr_cli.data.tables.values import dtype_of, from_objects, is_list, is_spark_vector, leaf_type, objects


@dataclass(frozen=True)
class WithVector(Table):
    """Another table, and a last column whose name is the path to the vector, with dots."""

    inner: Table
    path: tuple[str, ...]

    @classmethod
    def of(cls, table: Table, path: tuple[str, ...], kind: Any) -> "WithVector":
        schema = table.schema.append(pa.field(".".join(path), kind))
        return cls(table.file, table.format, table.parts, schema, table, path)

    def read(self, names: Sequence[str], parts: range, rows: int) -> Iterator[Any]:
        column, row = self.schema[-1], sum(self.parts[: parts.start])
        stored = list(dict.fromkeys(self.path[0] if name == column.name else name for name in names))
        for batch in self.inner.batches(stored, parts, rows):
            if column.name in names:
                cells = [self._vector(cell, k) for k, cell in enumerate(objects(batch[self.path[0]]), row)]
                found = from_objects(cells)
                batch = batch.append_column(column.name, found.cast(column.type) if is_list(found.type) else found)
            yield batch.select(names)
            row += len(batch)

    def _vector(self, cell: Any, row: int) -> Any:
        """None where the path ends early, as it does for a request that failed."""
        for key in (*self.path[1:], None):
            while isinstance(cell, list) and cell and isinstance(cell[0], dict | list):
                if len(cell) > 1:
                    raise InputError(
                        f"Row {row} of {self.file.name}:{self.schema[-1].name} has {len(cell):,} vectors, as the "
                        "answer to a request with several inputs has; write a line for each."
                    )
                cell = cell[0]
            if key is not None:
                cell = cell.get(key) if isinstance(cell, dict) else None
        return cell


def _vectors(path: tuple[str, ...], kind: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if pa.types.is_struct(leaf := leaf_type(kind)):
        for field in leaf:
            yield from _vectors((*path, field.name), field.type)
    elif is_list(kind) and dtype_of(kind).kind in "fiu" and usual.as_features(".".join(path)) == usual.Match.USUAL:
        yield path, pa.list_(leaf if pa.types.is_floating(leaf) else pa.float64())


def nested_vectors(table: Table) -> list[WithVector]:
    """Those that are named as features are, unless the table has such a column at its top."""
    found = [each for field in table.schema for each in _vectors((field.name,), field.type)]
    if any(len(path) == 1 for path, _ in found) or any(map(is_spark_vector, table.schema.types)):
        return []
    return [WithVector.of(table, path, kind) for path, kind in found if ".".join(path) not in table.schema.names]
