"""What goes with a data set, read on its own: labels, true labels, identifiers and index lists."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.arrays import Ints
from spr_cli.errors import InputError
from spr_cli.labels import UNLABELLED
from spr_cli.sources import choice
from spr_cli.sources.address import parse_address
from spr_cli.sources.classes import category, key_of, number
from spr_cli.sources.contents import Contents, Entry
from spr_cli.sources.dataset import Dataset, StoredLabels, Truth
from spr_cli.sources.files import InputFile, open_file
from spr_cli.sources.formats.detect import open_contents
from spr_cli.sources.opening import Reading, file_address, fitted, in_group, read_labels_into
from spr_cli.sources.values import as_text

Given = Dataset | StoredLabels


def _stored(given: Given) -> StoredLabels:
    return given.given if isinstance(given, Dataset) else given


def _same(one: InputFile, other: InputFile) -> bool:
    return one.path == other.path or (one.stamp.inode is not None and one.stamp == other.stamp)


def read_labels(source: str, *, unlabelled: Sequence[str] | None = None, rows: int | None = None) -> StoredLabels:
    """Labels with no features. With `rows`, any other number of them is an error."""
    reading = Reading()
    origin = read_labels_into(reading, file_address(source), rows)
    return reading.labels(unlabelled, [origin])


def _entries(source: str, given: Given | int, part: choice.Part) -> Iterator[tuple[Contents, Entry]]:
    """The array that a source names: in its own file, or for `:NAME` in each of the files that `given` came from."""
    labels = None if isinstance(given, int) else _stored(given)
    address = parse_address(source) if labels and labels.origins else file_address(source)
    if labels and not address.file:
        places = [(origin.file, origin.rows, origin.group) for origin in labels.origins]
    else:
        rows = given if isinstance(given, int) else len(_stored(given).codes)
        places = [(open_file(address.file), rows, "")]
    for file, rows, group in places:
        judged = [name for other, name in labels.arrays if _same(file, other)] if labels else []
        with open_contents(file, address.name, [rows]) as contents:
            name = in_group(contents, address.name, group)
            entry = choice.choose_part(contents, name, part, [rows], judged, near=judged[0] if judged else None)
            if part is choice.TRUTH and labels:
                _check_independent(labels, file, entry, entry.name in judged and entry.name != (name or "?").strip("/"))
            yield contents, fitted(entry, rows, part.noun)


def _check_independent(labels: StoredLabels, file: InputFile, truth: Entry, judged: bool) -> None:
    if judged:
        raise InputError(f"{truth.where} holds the labels that are being judged; give the true labels with --truth.")
    if any(_same(file, origin.file) and truth.name in origin.columns for origin in labels.origins):
        raise InputError(
            f"{truth.where} was also taken as a feature; rename it true_label, "
            f"or name the feature columns, as in '{file.name}:emb_*'."
        )


def read_truth(source: str, given: Given, *, unlabelled: Sequence[str] | None = None) -> Truth:
    """True labels for every stored row, matched to the given classes by name or by stored value."""
    reading = Reading()
    for contents, entry in _entries(source, given, choice.TRUTH):
        reading.add_labels(contents, entry)
        reading.note(contents)
    return match_truth(reading, _stored(given), unlabelled)


def match_truth(reading: Reading, given: StoredLabels, unlabelled: Sequence[str] | None) -> Truth:
    if unlabelled is None and -1 in map(key_of, given.values):
        unlabelled = ["-100"]
    truth = reading.labels(unlabelled, ())
    # Where both sides name their classes, equal numbers prove nothing.
    by_number = all(name == str(value) for name, value in zip(given.names, given.values, strict=True))
    names, table = list(given.names), []
    for name, value in zip(truth.names, truth.values, strict=True):
        code = given.code_of(name)
        if code is None and by_number:
            code = given.code_of(str(value))
        if code is None:
            code = len(names)
            names.append(given.absent.get(value, name) if name == str(value) else name)
        table.append(code)
    warnings = list(truth.warnings)
    if table and min(table) >= len(given.names):
        warnings.append(
            f"The true labels in {truth.taken} ({truth.labels.mention(range(min(3, len(table))))}) share no class "
            f"with the labels ({given.labels.mention(range(min(3, len(given.names))))}), so all count as wrong."
        )
    if not table:
        raise InputError(f"{truth.taken} holds no true label: every row is unlabelled. Check --truth and --unlabelled.")
    codes = np.array([*table, UNLABELLED], np.int32)[truth.codes]
    return Truth(codes, tuple(names), truth.taken, tuple(warnings), inputs=truth.inputs)


def texts(entry: Entry) -> Iterator[NDArray[Any]]:
    text = np.dtypes.StringDType()
    if not entry.vector:
        raise InputError(f"{entry.where} has {entry.width:,} values a row, and identifiers have one; name another.")
    for block in entry.values():
        try:
            if entry.categories is not None:
                yield np.array([as_text(category(entry, code)) for code in block.tolist()], text)
            elif block.dtype.kind in "iuU":
                yield block.astype(block.dtype.newbyteorder("=")).astype(text)
            else:
                yield np.array([as_text(value) for value in block.tolist()], text)
        except (UnicodeError, TypeError) as error:
            raise InputError(f"{entry.where} holds text that is not valid Unicode; write it as UTF-8.") from error


def read_ids(source: str, rows: Given | int) -> NDArray[Any]:
    """The user's identifier for every stored row, as an array of str.

    `rows` is their number or, so that `:NAME` can be looked up, the data set or the labels that they go with.
    """
    parts: list[NDArray[Any]] = []
    for contents, entry in _entries(source, rows, choice.IDS):
        parts += texts(entry)
        contents.file.check_unchanged()
    return np.concatenate(parts)


def _whole_numbers(where: str, block: NDArray[Any], rows: int) -> Ints:
    if block.dtype.kind not in "iuf":
        cells = [text for cell in block.tolist() if (text := as_text(cell).strip())]
        numbers = [number(cell) for cell in cells]
        if None in numbers:
            raise InputError(
                f"{where} holds {cells[numbers.index(None)][:40]!r}, which is not a row index; give whole numbers."
            )
        block = np.array(numbers, float)
    if (odd := block != np.floor(block)).any():
        raise InputError(f"{where} holds {block[odd][0]}, which is not a row index; give whole numbers.")
    if (outside := (block < 0) | (block >= rows)).any():
        raise InputError(
            f"{where} holds the index {block[outside][0]:.0f}, which is out of range: the {rows:,} rows run from 0 to "
            f"{rows - 1}. Check that the list was made from these rows."
        )
    return block.astype(np.int32)


def read_index_list(source: str, rows: int) -> Ints:
    """Any tool's list of row indices, in the order given. A boolean mask with a value for each row will do too."""
    address = file_address(source)
    file = open_file(address.file)
    if file.size < 64 and not file.read(0, 64).strip():
        return np.empty(0, np.int32)
    with open_contents(file, address.name) as contents:
        entry = choice.choose_part(contents, address.name, choice.INDICES)
        if not entry.vector:
            raise InputError(f"{entry.where} is a table, not a list of row indices; give one index a line.")
        if not entry.length:
            return np.empty(0, np.int32)
        if entry.dtype.kind == "b":
            return np.flatnonzero(np.concatenate(list(fitted(entry, rows, "values").values()))).astype(np.int32)
        index = np.concatenate([_whole_numbers(entry.where, block, rows) for block in entry.values()])
    seen = np.zeros(rows, bool)
    seen[index] = True
    if np.count_nonzero(seen) < len(index):
        repeated = int(np.argmax(np.bincount(index) > 1))
        raise InputError(f"{entry.where} has the index {repeated} repeated; list each row once.")
    return index
