"""One file's columns, and reading chosen rows from several files as from one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.data.tables.values import UNKNOWN, Batch, Values, as_objects, concatenate, is_arrow, take, type_of

BATCH_BYTES = 16 << 20
BATCH_ROWS = 1 << 16
# What the rows are wanted as. Text needs no types found for a text table, and Arrow keeps types that no other has.
Form = Literal["arrow", "arrays", "objects", "text"]


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    empty: Batch  # each column with no rows, which shows its type
    batches: Callable[[Sequence[str]], Iterator[Batch]]  # of the columns asked for
    class_names: Sequence[str] | None = None  # of its labels
    schema: Any = None  # PyArrow's, with the writer's own metadata
    left_out: list[str] = field(default_factory=list)  # arrays that have no value for each row


def batch_rows(row_bytes: float) -> int:
    return int(np.clip(BATCH_BYTES // max(row_bytes, 1), 1, BATCH_ROWS))


def unique_name(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    return next(new for k in range(1, len(names) + 2) if (new := name if k == 1 else f"{name}_{k}") not in names)


def empty_columns(tables: Sequence[Table]) -> Batch:
    """The columns of any of the tables, each with its type where they all agree on one."""
    found: Batch = {}
    for name in dict.fromkeys(name for table in tables for name in table.empty):
        each = [table.empty.get(name, UNKNOWN) for table in tables]
        agree = all(is_arrow(one) == is_arrow(each[0]) and type_of(one) == type_of(each[0]) for one in each)
        found[name] = each[0] if agree else UNKNOWN
    return found


def _numbered(tables: Sequence[Table], names: Sequence[str], rows: Ints) -> Iterator[tuple[int, int, Batch]]:
    """Batches with their first row and their end, from the files that have any of these ascending rows."""
    first = 0
    for table in tables:
        start, end = first, first + table.rows
        present = [name for name in names if name in table.empty] or list(table.empty)[:1]
        if len(wanted := rows[slice(*rows.searchsorted([start, end]))]):
            for batch in table.batches(present):
                size = len(batch[present[0]])
                filled = {name: batch[name] if name in batch else np.full(size, None) for name in names}
                yield start, min(start + size, end), filled
                if (start := start + size) > wanted[-1]:
                    break
            else:
                raise InputError(f"{table.name} is incomplete: it holds fewer rows than it states. Write it again.")
        first = end


def chosen_rows(tables: Sequence[Table], names: Sequence[str], rows: Ints) -> Iterator[tuple[Ints, Batch]]:
    """Ascending rows, a batch at a time, each with the rows that it holds."""
    rows = rows.astype(np.int64, copy=False)
    for start, stop, batch in _numbered(tables, names, rows):
        if len(part := rows[slice(*rows.searchsorted([start, stop]))]):
            yield part, {name: take(values, part - start) for name, values in batch.items()}


class Follower:
    """Gives the next rows of a sequence, in step with another reader. Rows that do not ascend are held in memory."""

    def __init__(self, tables: Sequence[Table], names: Sequence[str], rows: Ints) -> None:
        self._held: Batch = {}
        self._size = 0
        self._parts = (
            chosen_rows(tables, names, rows) if (rows[1:] >= rows[:-1]).all() else _sorted(tables, names, rows)
        )

    def next(self, count: int) -> Batch:
        parts = [self._held] if self._size else []
        while self._size < count:
            rows, batch = next(self._parts)
            parts.append(batch)
            self._size += len(rows)
        whole = {name: concatenate([part[name] for part in parts]) for name in parts[0]}
        self._held, self._size = {name: values[count:] for name, values in whole.items()}, self._size - count
        return {name: values[:count] for name, values in whole.items()}


def _sorted(tables: Sequence[Table], names: Sequence[str], rows: Ints) -> Iterator[tuple[Ints, Batch]]:
    distinct, places = np.unique(rows, return_inverse=True)
    parts = [batch for _, batch in chosen_rows(tables, names, distinct)]
    whole = {name: _joined([part.pop(name) for part in parts]) for name in names}
    for start in range(0, len(rows), BATCH_ROWS):
        block = slice(start, start + BATCH_ROWS)
        yield rows[block], {name: take(values, places[block]) for name, values in whole.items()}


def _joined(parts: Sequence[Values]) -> Values:
    """Arrow's plain text and lists hold at most 2 GiB in one array."""
    if sum(part.nbytes for part in parts if is_arrow(part)) < 1 << 30:
        return concatenate(parts)
    return np.concatenate([as_objects(part) for part in parts])
