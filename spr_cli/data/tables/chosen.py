"""Chosen rows of the data with all their columns: those of the features' files, of the labels' files, and new ones."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.discovery import names as usual
from spr_cli.data.tables.arrow import hugging_face_features, pandas_metadata
from spr_cli.data.tables.stack import Form, Stack, open_member
from spr_cli.data.tables.table import BATCH_ROWS, Feed, unique_name
from spr_cli.data.tables.values import (
    JSON,
    MISFITS,
    convert,
    dtype_of,
    from_numpy,
    from_objects,
    is_list,
    objects,
    take,
)
from spr_cli.targets.target import CLASSES, OpenTarget


class ChosenRows:
    """`rows` ascend. `codes` are their labels: among the classes and then the absent ones, or UNLABELLED.

    Labels that no file stores, such as a consensus, are written from their codes.
    """

    _labels: list[str]  # the column of labels, or the columns of one-hot ones
    _from_codes: bool
    _sources: dict[str, tuple[Stack, str]]  # of each column that a file has, with its name there
    _order: list[str]

    def __init__(
        self, given: StoredLabels, rows: Ints, codes: Ints, added: Mapping[str, NDArray[Any]], form: Form, add_ids: bool
    ) -> None:
        self.rows, self._given, self._codes, self._form = rows, given, codes, form
        self.warnings: list[Message] = []
        self._open()
        self._lay_out()
        self.class_names = self._class_names()
        self._made: dict[str, Any] = {}  # whole columns that no file has
        self._changed, self._cells = np.flatnonzero(codes != given.codes[rows]), dict[str, Any]()
        if len(self._changed) and not self._from_codes:
            cells = self._open_cells if isinstance(given.target, OpenTarget) else self._class_cells
            self._cells = cells(np.unique(codes[self._changed]))
            self._from_codes = not self._cells
        if self._from_codes:
            self._labels = self._labels if len(self._labels) == 1 else [unique_name("label", self._sources)]
            self._made[self._labels[0]] = self._spelt()
            self._sources.pop(self._labels[0], None)
        self._make_room(added)
        self._fixed_text = {name: values.dtype for name, values in added.items() if values.dtype.kind == "S"}
        if add_ids and given.ids is not None:
            added = {unique_name("id", [*self._order, *self._made, *added]): given.ids[rows], **added}
        for name, values in added.items():
            self._made[name] = from_numpy(values) if values.dtype.kind in "biufS" else from_objects(values.tolist())
        self.schema = self._schema()
        worded = [name for name in self.feature_columns if self.schema.field(name).type == pa.string()]
        if worded and form != "text" and not given.origins[0].cells:
            text = (
                "The features {columns} are written as text, since some of their cells are no plain numbers, as 007, "
                "1.10 and $5 are not. To keep them as features, mend those cells and export again."
            )
            self.warnings.append(Message("features_as_text", text, columns=", ".join(map(repr, worded[:8]))))

    def _open(self) -> None:
        given, data, labels = self._given, self._given.origins, self._given.label_origins
        self.features, self.feature_columns = data[0].name or "features", data[0].columns
        apart = [origin.file for origin in data] != [origin.file for origin in labels]
        label, features = labels[0].name if labels else "", (self.features, *self.feature_columns)
        # Labels replace a column of their name, but two files' `arr_0`, or second columns, are not the same thing.
        if not label or (apart and (label in features or label.removeprefix("arr_").isdigit())):
            label = unique_name("labels" if self._form == "arrays" else "label", features)
        one_hot = {name: unique_name(name, features) if apart else name for name in labels[0].columns} if labels else {}
        self._labels = list(one_hot.values()) or [label]
        if apart:
            # An empty name is that of a bare array, but in a table it may be the heading of an index.
            ours = [open_member([o], None, {} if o.columns or o.cells else {o.name: self.features}) for o in data]
            theirs = [open_member([o], o, one_hot or {o.name: label}) for o in labels]
        else:
            both = [
                open_member(
                    [x, y], y, ({} if x.columns or x.cells else {x.name: self.features}) | (one_hot or {y.name: label})
                )
                for x, y in zip(data, labels, strict=True)
            ]
            ours, theirs = (both, []) if given.partners is None else ([], both)
        self._data, self._side = Stack(ours, self._form, features, label), Stack(theirs, self._form, features, label)
        self._home = self._side if theirs else self._data  # of the labels
        entries = [member.labels for member in self._home.members if member.labels]
        self._named = {tuple(entry.class_names) for entry in entries if entry.class_names}
        # Shards may number their classes differently, or some may number them where others hold the names.
        mixed = len({entry.dtype.kind in "biuf" for entry in entries}) > 1
        self._from_codes = not labels or len(self._named) > 1 or (bool(self._named) and mixed)

    def _lay_out(self) -> None:
        """Name the columns, and note where each comes from."""
        own, label = self._data.fields, self._labels[0]
        old = [name for name in own if usual.as_labels(name) == usual.Match.USUAL and name != self.features]
        if (self._side.members or self._from_codes) and label not in own and len(old) == len(self._labels) == 1:
            text = "{file} has labels of its own, in {old!r}. They are kept as they are; those in use are in {new!r}."
            file = self._data.members[0].table.file.name
            self.warnings.append(Message("other_labels_kept", text, file=file, old=old[0], new=label))
        keys = {*self._given.origins[0].id_columns, self._given.ids_name}
        self._sources = {name: (self._data, name) for name in own}
        for name in self._side.fields:
            if name in self._labels or name not in own or name not in keys:
                self._sources[name if name in self._labels else unique_name(name, self._sources)] = self._side, name
        self._order = list(self._sources)
        if left := list(dict.fromkeys(n for m in self._data.members for n in getattr(m.table, "left_out", ()))):
            text = "Some arrays of {file} have no readable value for each row, and are left out: {arrays}."
            file, arrays = self._data.members[0].table.file.name, ", ".join(left[:8]) + " and more" * (len(left) > 8)
            self.warnings.append(Message("arrays_left_out", text, file=file, arrays=arrays))

    def _make_room(self, added: Mapping[str, object]) -> None:
        """A new column gets the name that was asked for, and an old one of that name moves aside."""
        moved = {
            name: unique_name(name, [*self._order, *self._made, *added])
            for name in added
            if name in (*self._order, *self._made)
        }
        self._order, self._labels = ([moved.get(n, n) for n in names] for names in (self._order, self._labels))
        self._sources, self._made, self._cells = (
            {moved.get(name, name): value for name, value in each.items()}
            for each in (self._sources, self._made, self._cells)
        )
        self.feature_columns = tuple(moved.get(name, name) for name in self.feature_columns)
        text = "The data has a column {old!r} already, which is written as {new!r}."
        self.warnings += [Message("column_renamed", text, old=old, new=new) for old, new in moved.items()]

    def _class_names(self) -> list[str] | None:
        """The stored names, if they are in use, each at the place of its number."""
        given, stored = self._given, list(next(iter(self._named), ()))
        if isinstance(given.target, OpenTarget):
            return stored if stored and not self._from_codes else None
        named = dict(zip(given.values, given.names, strict=True)) | given.absent
        if self._from_codes or not stored or all(name == str(value) for value, name in named.items()):
            return None
        numbered = {value: name for value, name in named.items() if isinstance(value, int)}
        firsts = [
            first for first in (0, 1, min(numbered)) if first <= min(numbered) <= max(numbered) < first + len(stored)
        ]
        first = max(firsts, key=lambda f: sum(name.startswith(stored[k - f].strip()) for k, name in numbered.items()))
        # Names that count from 1 are read back so only if the last class is among the rows.
        values = [*given.values, *given.absent]
        shown = (
            first == 1
            and self._form == "arrays"
            and len(stored) in (values[c] for c in np.unique(self._codes) if c >= 0)
        )
        if first < 0 or first > len(stored):
            self._from_codes = True
            return None
        return stored if shown else [""] * first + stored

    def _spelt(self) -> Any:
        if isinstance(self._given.target, OpenTarget):
            return pa.array(self._given.target.as_column(self._codes), from_pandas=True)
        named = [*zip(self._given.values, self._given.names, strict=True), *self._given.absent.items()]
        plain = all(name == str(value) for value, name in named)
        spellings = from_objects([*(value if plain else name for value, name in named), None])
        return take(spellings, np.where(self._codes == UNLABELLED, len(named), self._codes))

    def _lines(self, rows: Ints) -> Ints:
        """Where the labels of some rows are, or -1."""
        return rows if self._given.partners is None else self._given.partners[rows]

    def _class_cells(self, codes: Ints) -> dict[str, Any]:
        """For each of these classes, the cell of a row that has it: so it has the column's type and spelling."""
        given, classes = self._given, self._given.labels.classes
        examples = np.zeros(classes + 1, np.int64)
        examples[given.codes[::-1]] = np.arange(len(given.codes))[::-1]
        names = [self._sources[name][1] for name in self._labels]
        found = Feed(self._home.in_order(names, self._lines(examples[codes.clip(0, classes - 1)]))).next(len(codes))
        cells, numbers = {}, list(given.absent)
        for j, (name, column) in enumerate(zip(self._labels, found.columns, strict=True)):
            pieces = [column[k : k + 1] for k in range(len(codes))]
            for k in np.flatnonzero((codes < 0) | (codes >= classes)).tolist():
                number = None if codes[k] < 0 else numbers[codes[k] - classes]
                pieces[k] = self._new_cell(pieces[k], number if len(names) == 1 else int(j == number))
            cells[name] = pa.concat_arrays(pieces)
        return cells

    def _open_cells(self, codes: Ints) -> dict[str, Any]:
        """The same for tags or numbers, which no row need have. Empty if the column cannot hold them, as 0.5 among
        whole numbers. It is then written anew.
        """
        given, names = self._given, [self._sources[name][1] for name in self._labels]
        assert isinstance(given.target, OpenTarget)
        first = np.array([(given.codes != UNLABELLED).argmax()])
        likes, cells = Feed(self._home.in_order(names, self._lines(first))).next(1).columns, {}
        examples = [objects(column)[0] for column in likes]
        made = [None if code < 0 else given.target.cell(code, examples[0]) for code in codes.tolist()]
        for j, (name, column, like) in enumerate(zip(self._labels, likes, examples, strict=True)):
            values = made if len(names) == 1 else [flags and _as_flag(flags[j], like) for flags in made]
            try:
                cells[name] = convert(from_objects(values), column.type)
            except MISFITS:
                return {}
            rounds = pa.types.is_decimal(column.type) or column.type == pa.float16()  # and in silence
            if rounds and (abs(np.array(objects(cells[name]), float) - np.array(values, float)) > 0).any():
                return {}
        return cells

    def _new_cell(self, like: Any, number: Any) -> Any:
        """For a class that is named and has no row, or for no label. In an array, that is -1 or a row of zeros."""
        cell, kind = objects(like)[0], like.type
        if isinstance(cell, list) and len(cell) > 1 and (number is not None or self._form == "arrays" or is_list(kind)):
            return convert(pa.array([[int(k == number) for k in range(len(cell))]]), kind)
        if number is None and self._form == "arrays" and dtype_of(kind).kind == "i" and -1 not in self._given.values:
            number = -1
        if number is None:
            return pa.array(["null"], JSON) if kind == JSON and self._form == "json" else pa.nulls(1, kind)
        return convert(pa.array([[number] if isinstance(cell, list) else number]), kind)

    def _schema(self) -> Any:
        fields = {name: stack.fields[own].with_name(name) for name, (stack, own) in self._sources.items()}
        for name, (stack, _) in self._sources.items():
            if stack is self._side or (name in self._cells and self._cells[name].null_count):
                fields[name] = fields[name].with_nullable(True)
        fields |= {name: pa.field(name, column.type) for name, column in self._made.items()}
        return pa.schema([fields[name] for name in dict.fromkeys([*self._order, *fields])], self._metadata(fields))

    def _metadata(self, fields: dict[str, Any]) -> dict[bytes, Any] | None:
        """The input's. What a writer noted about a column would undo a change to it, and so goes with the change."""
        home = self._data if self._data.members else self._side
        stored = home.members[0].table.schema
        kept = {f.name for f in stored if self._sources.get(f.name) == (home, f.name) and fields[f.name].type == f.type}
        metadata, features = dict(stored.metadata or {}), dict[str, Any]()
        if not len(kept) == len(stored) == len(fields):
            metadata.pop(b"org.apache.spark.sql.parquet.row.metadata", None)
            if about := pandas_metadata(stored):
                about["columns"] = [c for c in about.get("columns", ()) if c.get("field_name") in kept]
                about["index_columns"] = [c for c in about.get("index_columns", ()) if isinstance(c, dict) or c in kept]
                metadata[b"pandas"] = json.dumps(about | {"column_indexes": []})
        for stack in (self._data, self._side):
            described = [(member.names, hugging_face_features(member.table.schema)) for member in stack.members]
            for name, own in ((name, own) for name, (source, own) in self._sources.items() if source is stack):
                each = [noted.get(names.get(own, "")) for names, noted in described]
                features |= {name: each[0]} if each[0] and each.count(each[0]) == len(each) else {}
        features = {name: about for name, about in features.items() if name not in self._labels or "names" not in about}
        named = {"names": self.class_names, "_type": "ClassLabel"}
        if self.class_names and self._given.target is CLASSES and not is_list(fields[self._labels[0]].type):
            features[self._labels[0]] = named
        elif self.class_names and getattr(self._given.target, "form", "") == "list":
            features[self._labels[0]] = {"feature": named, "_type": "Sequence"}
        if features != hugging_face_features(stored):
            metadata[b"huggingface"] = json.dumps({"info": {"features": features}})
        return metadata or None

    def dtype(self, name: str) -> np.dtype[Any] | None:
        """How the input stores a column, if it is a file of arrays."""
        source = self._sources.get(name)
        found = source[0].dtype(source[1]) if source else self._fixed_text.get(name)
        if found is not None and found.kind in "SU" and name in self._cells:  # a new label may be longer
            longest = max(
                len(cell.encode() if isinstance(cell, str) else cell or "") for cell in objects(self._cells[name])
            )
            return (
                found
                if longest <= found.itemsize // (4 if found.kind == "U" else 1)
                else np.dtype(f"{found.kind}{longest}")
            )
        return found

    def attributes(self) -> dict[str, dict[str, Any]]:
        """Those of HDF5 that are still true, by the path of their group or data set."""
        found: dict[str, dict[str, Any]] = {}
        renumbered = self._side.members or self._from_codes or (self.class_names or [])[:1] == [""]
        for stack in (self._side, self._data):
            paths = {
                "/".join(n.split("/")[:k]): "/".join(n.split("/")[:k])
                for n in stack.fields
                for k in range(n.count("/") + 1)
            }
            paths |= {name: own for name, (source, own) in self._sources.items() if source is stack}
            for path, own in paths.items() if stack.members else ():
                each = [
                    getattr(m.table, "attributes", {}).get(m.names.get(own, own) if own else "", {})
                    for m in stack.members
                ]
                shared = {k: v for k, v in each[0].items() if all(k in o and repr(o[k]) == repr(v) for o in each[1:])}
                found[path] = found.get(path, {}) | shared
        stale = {"count", *(usual.CLASS_NAMES if renumbered else ())}
        return {path: {k: v for k, v in each.items() if k not in stale} for path, each in found.items()}

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        own, side = (
            [n for n in names if self._sources.get(n, (None,))[0] is stack] for stack in (self._data, self._side)
        )
        feed = Feed(self._side.in_order([self._sources[name][1] for name in side], self._lines(self.rows)))
        stored = self._data.batches([self._sources[name][1] for name in own], self.rows)
        start, kinds = 0, np.unique(self._codes[self._changed])
        for batch in stored if own else np.array_split(self.rows, -(-len(self.rows) // BATCH_ROWS)):
            stop = start + len(batch)
            columns = dict(zip(own, batch.columns, strict=True)) if own else {}  # type: ignore[union-attr]
            columns |= zip(side, feed.next(len(batch)).columns, strict=True) if side else ()
            columns |= {name: column[start:stop] for name, column in self._made.items()}
            changed = self._changed[slice(*self._changed.searchsorted([start, stop]))]
            for name in columns.keys() & self._cells.keys() if len(changed) else ():
                places = np.arange(len(batch))
                places[changed - start] = len(batch) + kinds.searchsorted(self._codes[changed])
                columns[name] = take(pa.concat_arrays([columns[name], self._cells[name]]), places)
            yield pa.record_batch([columns[name] for name in names], schema=pa.schema(map(self.schema.field, names)))
            start = stop


def _as_flag(on: int, like: Any) -> Any:
    """As its column spells it."""
    worded = isinstance(like, str) and like.strip().lower() in ("true", "false")
    return bool(on) if worded or isinstance(like, bool) else on
