"""Chosen rows of the data with all their columns: those of the features' files, then those of the labels' files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.discovery import names as usual
from spr_cli.data.tables.files import open_table
from spr_cli.data.tables.table import BATCH_ROWS, Follower, Form, Table, chosen_rows, empty_columns, unique_name
from spr_cli.data.tables.values import UNKNOWN, Batch, as_objects, objects, replaced


class ChosenRows:
    """`rows` ascend. `corrections` give some of them another class, by its code among the classes and the absent ones.

    Labels that no file stores, such as a consensus, are written from their codes.
    """

    def __init__(
        self, given: StoredLabels, rows: Ints, corrections: Mapping[int, int], form: Form, *, add_ids: bool = False
    ) -> None:
        self.rows, self._given = rows, given
        self._corrected = np.array(sorted(corrections), np.int64)
        self._codes = np.array([corrections[row] for row in self._corrected.tolist()], np.int64)
        data, labels = given.origins, given.label_origins
        self.features = data[0].name or "features"
        self.feature_columns = data[0].columns
        apart = [origin.file for origin in data] != [origin.file for origin in labels]
        label, features = labels[0].name if labels else "", (self.features, *self.feature_columns)
        # Labels replace a column of their name, but two files' `arr_0`, or second columns, are not the same thing.
        if not label or (apart and (label in features or label.removeprefix("arr_").isdigit())):
            label = unique_name("labels" if form == "arrays" else "label", features)
        one_hot = {name: unique_name(name, features) for name in labels[0].columns} if labels else {}
        self._labels = list(one_hot.values()) or [label]
        self._data: list[Table] = []
        self._side: list[Table] = []
        if apart:
            self._data = [open_table([origin], None, form, {origin.name: self.features}) for origin in data]
            self._side = [open_table([origin], origin, form, {origin.name: label} | one_hot) for origin in labels]
        else:
            for one, other in zip(data, labels, strict=True):
                table = open_table([one, other], other, form, {one.name: self.features, other.name: label})
                (self._data if given.partners is None else self._side).append(table)
        tables = self._side or self._data
        named = {tuple(table.class_names) for table in tables if table.class_names}
        # Shards may number their classes differently, or some may number them where others hold the names.
        mixed = not all(table.class_names for table in tables) and empty_columns(tables).get(label) is UNKNOWN
        self._from_codes = not labels or len(named) > 1 or (bool(named) and mixed)
        self.class_names = None if self._from_codes else _names_in_use(given, next(iter(named), ()))
        self.schema = next((table.schema for table in self._data or self._side), None)
        self.warnings: list[Message] = []
        self._lay_out(add_ids)
        self.label = self._labels[0]
        self._cells = {} if self._from_codes or not corrections else self._stored_cells()

    def _lay_out(self, add_ids: bool) -> None:
        """Name the columns, and note which file each comes from."""
        own, side = empty_columns(self._data), empty_columns(self._side)
        old = [name for name in own if usual.as_labels(name) == usual.Match.USUAL and name != self.features]
        if (self._side or self._from_codes) and self._labels[0] not in own and len(old) == len(self._labels) == 1:
            text = "{file} has labels of its own, in {old!r}. They are kept as they are; those in use are in {new!r}."
            fields = {"file": self._data[0].name, "old": old[0], "new": self._labels[0]}
            self.warnings.append(Message("other_labels_kept", text, **fields))
        keys = {*self._given.origins[0].id_columns, self._given.ids_name}
        self._from_side: dict[str, str] = {}
        for name in side:
            if name in self._labels or name not in own or name not in keys:
                new = name if name in self._labels else unique_name(name, [*own, *self._from_side])
                self._from_side[new] = name
        self.empty = own | {new: side[name] for new, name in self._from_side.items()}
        if self._from_codes:
            self._labels = self._labels if len(self._labels) == 1 else [unique_name("label", self.empty)]
            self.empty[self._labels[0]] = UNKNOWN
        self._id = unique_name("id", self.empty) if add_ids else None
        self.empty |= {} if self._id is None else {self._id: UNKNOWN}
        if left_out := list(dict.fromkeys(name for table in self._data for name in table.left_out)):
            text = "Some arrays of {file} have no readable value for each row, and are left out: {arrays}."
            arrays = ", ".join(left_out[:8]) + " and more" * (len(left_out) > 8)
            self.warnings.append(Message("arrays_left_out", text, file=self._data[0].name, arrays=arrays))

    def _lines(self, rows: Ints) -> Ints:
        """Where the labels of some rows are. A row with no partner is in a blank table after the last file."""
        lines = rows if self._given.partners is None else self._given.partners[rows]
        return np.where(lines < 0, sum(table.rows for table in self._side), lines)

    def _stored_cells(self) -> dict[str, NDArray[Any]]:
        """For each correction, the cell of a row that has its class: so it has the column's type and spelling."""
        given, classes = self._given, self._given.labels.classes
        examples = np.zeros(classes + 1, np.int64)
        examples[given.codes[::-1]] = np.arange(len(given.codes))[::-1]
        lines = self._lines(examples[self._codes.clip(max=classes - 1)])
        found = Follower(self._side or self._data, self._labels, lines).next(len(lines))
        cells = {name: as_objects(values) for name, values in found.items()}
        for place in np.flatnonzero(self._codes >= classes).tolist():
            number = list(given.absent)[self._codes[place] - classes]
            for column, name in enumerate(self._labels):
                cells[name][place] = _like(cells[name][place], number, column if len(self._labels) > 1 else None)
        return cells

    def _spelt(self, rows: Ints) -> NDArray[Any]:
        given = self._given
        named = [*zip(given.values, given.names, strict=True), *given.absent.items()]
        plain = all(name == str(value) for value, name in named)
        spellings = objects([*(value if plain else name for value, name in named), None])
        codes, inside = given.codes[rows], np.isin(self._corrected, rows)
        codes[rows.searchsorted(self._corrected[inside])] = self._codes[inside]
        return spellings[np.where(codes == UNLABELLED, -1, codes)]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        from_side = {new: name for new, name in self._from_side.items() if new in names}
        blank = Table("", 1, {"": UNKNOWN}, lambda _: iter([{"": np.full(1, None)}]))
        side = Follower([*self._side, blank], list(from_side.values()), self._lines(self.rows)) if from_side else None
        own = [name for name in names if name not in from_side and any(name in table.empty for table in self._data)]
        blocks = np.array_split(self.rows, -(-len(self.rows) // BATCH_ROWS))
        for rows, batch in chosen_rows(self._data, own, self.rows) if own else ((rows, Batch()) for rows in blocks):
            if side:
                more = side.next(len(rows))
                batch |= {new: more[name] for new, name in from_side.items()}
            if self._from_codes:
                batch[self._labels[0]] = self._spelt(rows)
            if self._id is not None and self._given.ids is not None:
                batch[self._id] = objects(self._given.ids[rows].tolist())
            inside = slice(*self._corrected.searchsorted([rows[0], rows[-1] + 1]))
            for name in (name for name in self._cells if name in batch and inside.start < inside.stop):
                places = rows.searchsorted(self._corrected[inside])
                batch[name] = replaced(batch[name], places, self._cells[name][inside])
            yield {name: batch[name] for name in names}


def _names_in_use(given: StoredLabels, stored: Sequence[str]) -> list[str] | None:
    """The stored names of the classes, if they are in use."""
    named = dict(zip(given.values, given.names, strict=True)) | given.absent
    if not stored or all(name == str(value) for value, name in named.items()):
        return None
    return list(stored)


def _like(cell: Any, number: Any, column: int | None) -> object:
    """The cell for a class that is named and has no row, after that of another class."""
    if column is not None:
        return type(cell)(int(column == number))
    if isinstance(cell, list):
        return [number] if len(cell) == 1 else [type(cell[0])(k == number) for k in range(len(cell))]
    return type(cell)(number)
