"""Sources, as the user typed them, opened as features and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from spr_cli.arrays import Ints
from spr_cli.errors import InputError
from spr_cli.labels import UNLABELLED
from spr_cli.passes import Runner
from spr_cli.rows import Rows
from spr_cli.sources import bounds, choice
from spr_cli.sources.address import Address, parse_address
from spr_cli.sources.classes import Column, read_column, settle
from spr_cli.sources.contents import Contents, Entry
from spr_cli.sources.dataset import Dataset, Origin, StoredLabels, paths_of
from spr_cli.sources.files import InputFile, open_file
from spr_cli.sources.finite import FiniteRows, zero_tail
from spr_cli.sources.formats.detect import open_contents
from spr_cli.sources.layouts import FlatRows, GridRows, join
from spr_cli.sources.usable import assemble

UNWRITTEN_ROWS = 8  # fewer rows of zeros at the end of a file may be chance


@dataclass
class Reading:
    """What has been read so far."""

    inputs: list[InputFile] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    arrays: list[tuple[InputFile, str]] = field(default_factory=list)

    def note(self, contents: Contents) -> None:
        self.inputs += [contents.file, *contents.linked]
        self.warnings += contents.warnings

    def add_labels(self, contents: Contents, entry: Entry) -> None:
        self.columns.append(read_column(entry))
        self.arrays.append((contents.file, entry.name))

    def labels(self, unlabelled: Sequence[str] | None, origins: Sequence[Origin]) -> StoredLabels:
        classes = settle(self.columns, unlabelled)
        return StoredLabels(
            classes.labels,
            classes.values,
            _and_others(self.columns[0].where, len(self.columns)),
            (*dict.fromkeys(self.warnings), *classes.warnings),
            classes.absent,
            tuple(origins),
            tuple(self.arrays),
            inputs=tuple(dict.fromkeys(self.inputs)),
        )


@dataclass(frozen=True)
class _Part:
    origin: Origin
    where: str
    phrase: str
    rows: Rows


def _and_others(first: str, files: int) -> str:
    return first if files == 1 else f"{first} and {files - 1:,} more file{'s' * (files > 2)}"


def _part(contents: Contents, entry: Entry) -> _Part:
    rows = entry.rows()
    notes = [
        f"columns {entry.columns[0]} to {entry.columns[-1]}" if len(entry.columns) > 1 else "",
        "stored transposed" if entry.flipped and entry.layout != "column order" else "",
        f"flattened from {' x '.join(map(str, entry.shape[1:]))}"
        if max(entry.shape[1:], default=1) < entry.width
        else "",
        f"the first {entry.length:,} rows, by its count" if entry.length < entry.full_length else "",
    ]
    phrase = entry.where + (f" ({', '.join(filter(None, notes))})" if any(notes) else "")
    return _Part(Origin(contents.file, entry.length, entry.group, entry.columns), entry.where, phrase, rows)


def mismatch(where: str, found: int, noun: str, rows: int, of: str = "the data") -> InputError:
    return InputError(
        f"{where} has {found:,} {noun}, but {of} has {rows:,} rows; there must be one for each row, in order."
    )


def in_group(contents: Contents, name: str | None, group: str) -> str | None:
    """`:NAME` means the one beside the features, if their group has it."""
    beside = f"{group}/{name}"
    return beside if name and group and any(entry.name == beside for entry in contents.entries) else name


def _aligned(features: Entry, labels: Entry) -> tuple[Entry, Entry]:
    if features.numeric and features.shape:
        bounds.check_rows(features.where, features.length)
    if not features.numeric or not features.shape:
        features.rows()
    if pair := choice.aligned(features, labels):
        return pair
    raise mismatch(labels.where, labels.length, "labels", features.length, features.where)


def _with_own_labels(address: Address, name: str | None, reading: Reading, grouped: bool) -> _Part:
    with open_contents(open_file(address.file), address.name) as contents:
        if name is None:
            features, labels = choice.choose_pair(contents, address.name)
        else:
            wanted = address.name or ""
            groups = (wanted.strip("/"), wanted.strip("/").rpartition("/")[0]) if grouped else ()
            name = next((found for group in groups if (found := in_group(contents, name, group)) != name), name)
            labels = choice.choose_part(contents, name, choice.LABELS)
            features = choice.choose_features(contents, address.name, labels)
        features, labels = _aligned(features, labels)
        part = _part(contents, features)
        reading.add_labels(contents, labels)
        reading.note(contents)
    return part


def _with_labels_from(address: Address, source: Address, reading: Reading) -> _Part:
    with open_contents(open_file(address.file), address.name) as contents:
        features = choice.choose_features(contents, address.name)
        lengths = [features.length, *([features.turned().length] if len(features.shape) == 2 else [])]
        with open_contents(open_file(source.file), source.name, lengths) as other:
            features, labels = _aligned(features, choice.choose_part(other, source.name, choice.LABELS, lengths))
            part = _part(contents, features)
            reading.add_labels(other, labels)
            reading.note(contents)
            reading.note(other)
    return part


def _alone(address: Address, reading: Reading, rows: int | None = None) -> _Part:
    with open_contents(open_file(address.file), address.name) as contents:
        features = choice.choose_features(contents, address.name)
        part = _part(contents, (features.with_length(rows) if rows else None) or features)
        reading.note(contents)
    return part


def read_labels_into(reading: Reading, address: Address, rows: int | None) -> Origin:
    lengths = [] if rows is None else [rows]
    with open_contents(open_file(address.file), address.name, lengths) as contents:
        entry = choice.choose_part(contents, address.name, choice.LABELS, lengths)
        if rows is not None:
            entry = fitted(entry, rows, "labels")
        reading.add_labels(contents, entry)
        reading.note(contents)
    return Origin(contents.file, entry.length, entry.group)


def fitted(entry: Entry, rows: int, noun: str) -> Entry:
    found = entry if entry.vector else entry.with_length(rows)
    if found is None or found.length != rows:
        raise mismatch(entry.where, entry.length, noun, rows)
    return found


def file_address(source: str) -> Address:
    address = parse_address(source)
    if not address.file:
        raise InputError(f"{source!r} names no file; write it as FILE{source}.")
    return address


def _check_shards(parts: Sequence[_Part]) -> None:
    first, seen = parts[0], set()
    for part in parts:
        if part.rows.shape[1] != first.rows.shape[1]:
            raise InputError(
                f"{part.where} has {part.rows.shape[1]:,} columns, but {first.where} has {first.rows.shape[1]:,}; "
                "shards must come from one model. If one of them holds the labels, give it with --labels."
            )
        if part.origin.columns != first.origin.columns and part.origin.columns and first.origin.columns:
            raise InputError(
                f"{part.where} and {first.where} differ in the names or the order of their columns; make them agree."
            )
        key = part.origin.file.path, part.where.removeprefix(part.origin.file.name)
        if key in seen:
            raise InputError(f"{part.where} is given twice; give each shard once.")
        seen.add(key)
    bounds.check_rows(_and_others(first.where, len(parts)), sum(part.rows.shape[0] for part in parts))


def _unwritten(parts: Sequence[_Part], given: StoredLabels, skip: bool) -> tuple[list[slice], list[str]]:
    """Labelled rows of zeros at the end of a shard: space that was set aside and never filled."""
    spans, warnings, end = [], [], 0
    for part in parts:
        end += part.rows.shape[0]
        # What has to be unpacked to reach its end was written whole, or has had its chunks counted.
        direct = isinstance(part.rows, FlatRows | GridRows) and isinstance(part.rows.source, InputFile)
        tail = zero_tail(part.rows) if direct or len(parts) == 1 else 0
        if (given.codes[end - tail : end] != UNLABELLED).sum() < UNWRITTEN_ROWS:
            continue
        fault = f"The last {tail:,} rows of {part.where} are all zeros, as if they were never written"
        if not skip:
            raise InputError(f"{fault}; run its writer to the end, or leave them out with --skip-bad-rows.")
        spans.append(slice(end - tail, end))
        warnings.append(f"{fault}; they are left out.")
    return spans, warnings


def open_dataset(
    sources: Sequence[str],
    *,
    labels: str | None = None,
    unlabelled: Sequence[str] | None = None,
    skip_bad_rows: bool = False,
    runner: Runner | None = None,
) -> Dataset:
    """The rows of one or more files in order, with labels from beside them or from `labels`."""
    if not sources:
        raise InputError("No features are given; name a file, or '-' for standard input.")
    addresses = [file_address(source) for source in sources]
    source = Address("", None) if labels is None else parse_address(labels)
    reading = Reading()
    if not source.file or [source.file] == [address.file for address in addresses]:
        parts = [_with_own_labels(address, source.name, reading, not source.file) for address in addresses]
    elif len(addresses) == 1:
        parts = [_with_labels_from(addresses[0], source, reading)]
    else:
        parts = [_alone(address, reading) for address in addresses]
    _check_shards(parts)
    if not reading.columns:
        read_labels_into(reading, source, sum(part.rows.shape[0] for part in parts))
    given = reading.labels(unlabelled, [part.origin for part in parts])
    unwritten, warnings = _unwritten(parts, given, skip_bad_rows)
    dataset = assemble(
        [(part.origin.file.name, part.rows) for part in parts],
        replace(given, warnings=(*given.warnings, *warnings)),
        taken=f"features from {_and_others(parts[0].phrase, len(parts))}, labels from {given.taken}",
        skip_bad_rows=skip_bad_rows,
        runner=runner or Runner(),
        unwritten=unwritten,
    )
    dataset.check_unchanged()
    return dataset


@dataclass(frozen=True)
class Features(FiniteRows):
    """Rows that know their files."""

    inputs: tuple[InputFile, ...] = ()
    taken: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return paths_of(self.inputs)

    def check_unchanged(self) -> None:
        for file in self.inputs:
            file.check_unchanged()

    def only(self, index: Ints) -> "Features":
        """The rows at an ascending index. A NaN in any other row does not matter."""
        return self if len(index) == self.whole.shape[0] else replace(self, index=index)


def open_features(source: str | Sequence[str], *, rows: int | None = None) -> Features:
    """Every stored row of one or more files, with no labels. With `rows`, any other number of them is an error."""
    sources = [source] if isinstance(source, str) else source
    reading = Reading()
    parts = [_alone(file_address(each), reading, rows if len(sources) == 1 else None) for each in sources]
    _check_shards(parts)
    whole, taken = join([part.rows for part in parts]), _and_others(parts[0].phrase, len(parts))
    if rows is not None and whole.shape[0] != rows:
        raise mismatch(taken, whole.shape[0], "rows", rows)
    sizes = tuple((part.origin.file.name, part.rows.shape[0]) for part in parts)
    return Features(whole, None, sizes, "mend them, or mark them as unlabelled", tuple(reading.inputs), taken)
