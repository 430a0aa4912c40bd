"""What opening some sources has gathered so far, and the steps that all kinds of source share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data.address import Address
from spr_cli.data.dataset import Origin, StoredLabels
from spr_cli.data.discovery import arrays, names
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.join import Join, id_columns, other_columns
from spr_cli.data.labels.classes import key_of
from spr_cli.data.labels.reading import Column, build_labels, doubts_about_lists, read_labels_of
from spr_cli.data.labels.values import as_value
from spr_cli.data.storage.files import InputFile, open_file

ORDER_ROWS = 200


@dataclass
class SourceLoader:
    """Collects files, warnings and label columns, until `labels` makes classes of them."""

    inputs: list[InputFile] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    label_origins: list[Origin] = field(default_factory=list)
    join: Join | None = None  # how the lines that are read go with the data's rows, if not by position

    def track(self, container: Container) -> None:
        self.inputs += [container.file, *container.linked]
        self.warnings += [*container.warnings, *container.notes]

    def track_separate(self, container: Container) -> None:
        """The same for a file whose rows are matched to those of another."""
        self.track(container)
        self.warnings += [] if self.join else _order_warnings(container)

    def add_labels(self, container: Container, entry: Entry) -> None:
        self.columns.append(column := read_labels_of(entry, self.columns))
        self.warnings += doubts_about_lists(entry, column)
        self.label_origins.append(origin_of(container, entry))

    def add_label_file(self, address: Address, rows: int | None) -> Origin:
        lengths = [] if rows is None else [rows]
        with open_container(open_file(address.file), address.name, lengths) as container:
            entry = arrays.choose_array(container, address.name, arrays.LABELS, lengths)
            entry = entry if rows is None else with_rows(entry, rows, "labels")
            self.add_labels(container, entry)
            (self.track if rows is None else self.track_separate)(container)
        return replace(self.label_origins[-1], columns=())

    def labels(self, unlabelled: Sequence[str] | None, origins: Sequence[Origin], noun: str = "labels") -> StoredLabels:
        classes = build_labels(self.columns, unlabelled)
        stored = StoredLabels(
            classes.labels,
            classes.values,
            and_others(self.columns[0].where, len(self.columns)),
            (*self.capped_warnings(), *classes.warnings),
            classes.absent,
            tuple(origins),
            classes.markers,
            tuple(self.label_origins),
            target=classes.target,
            inputs=tuple(dict.fromkeys(self.inputs)),
        )
        return _joined(stored, self.join, noun) if self.join else stored

    def capped_warnings(self, most: int = 5) -> list[Message]:
        """A thousand shards may all have the same fault."""
        warnings = list(dict.fromkeys(self.warnings))
        if (hidden := len(warnings) - most) > 1:
            text = "{count:,} more warnings about the input are not shown."
            warnings[most:] = [Message("more_input_warnings", text, count=hidden)]
        return warnings


def origin_of(container: Container, entry: Entry) -> Origin:
    ids, others = (tuple(column.name for column in find(container, entry)) for find in (id_columns, other_columns))
    return Origin(container.file, entry.length, entry.group, entry.columns, entry.name, ids, others, entry.cells)


def _joined(lines: StoredLabels, join: Join, noun: str) -> StoredLabels:
    """The labels in the order of the data's rows, without the classes that only spare lines have."""
    partners = join.partners(lines.codes, lines.codes != UNLABELLED, noun, lines.names.__getitem__)
    codes = np.append(lines.codes, UNLABELLED)[partners]
    return replace(
        lines.keeping(codes, codes != UNLABELLED),
        taken=f"{lines.taken} ({join.phrase})",
        warnings=(*lines.warnings, *join.warnings(noun)),
        partners=partners,
    )


def _order_warnings(container: Container) -> list[Message]:
    """Sorting a table moves its labels away from their rows, and only its row numbers show it."""
    for entry in container.entries if container.gather and len(container.entries) > 1 else ():
        numbering = names.words(entry.name) <= {"row", "index", "idx", "id", "unnamed", "level"}
        if not numbering or entry.name.isdigit() or entry.dtype.kind not in "iu" or len(entry.shape) > 1:
            continue
        found = [key_of(as_value(value)) for value in next(entry.values())[:ORDER_ROWS].tolist()]
        rows = [row for row in found if isinstance(row, int) and 0 <= row <= entry.length]
        if len(set(rows)) == len(found) > 2 and rows != sorted(rows):
            text = (
                "The row numbers in column {column!r} of {file} are out of order. "
                "Its lines are matched to the features by position; if it was sorted since, sort it back."
            )
            return [Message("row_numbers_out_of_order", text, column=entry.name or 1, file=container.file.name)]
    return []


def and_others(first: str, files: int) -> str:
    return first if files == 1 else f"{first} and {files - 1:,} more file{'s' * (files > 2)}"


def mismatch(where: str, found: int, noun: str, rows: int, of: str = "the data") -> InputError:
    return InputError(
        f"{where} has {found:,} {noun}, but {of} has {rows:,} rows; there must be one for each row, in order."
    )


def with_rows(entry: Entry, rows: int, noun: str) -> Entry:
    if (found := entry.with_length(rows)) is None:
        raise mismatch(entry.where, entry.length, noun, rows)
    return found


def in_group(container: Container, name: str | None, *groups: str) -> str | None:
    """`:NAME` means the one beside the features, if their group has it."""
    present = {entry.name for entry in container.entries}
    return next((f"{group}/{name}" for group in groups if name and f"{group}/{name}" in present), name)
