"""What goes with a data set, read on its own: labels, true labels and identifiers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import encoding_of
from spr_cli.data.address import Address, all_matches, is_pattern, one_for_each, parse_address
from spr_cli.data.dataset import Dataset, StoredLabels, Truth
from spr_cli.data.discovery import arrays
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.id_sources import ids_beside, ids_of, same_files, stated_ids
from spr_cli.data.join import find_join, texts
from spr_cli.data.labels.classes import key_of
from spr_cli.data.loader import SourceLoader, in_group, mismatch, with_rows
from spr_cli.data.storage.files import InputFile, open_file
from spr_cli.targets.target import OpenTarget, wanting_like

Given = Dataset | StoredLabels
Warn = Callable[..., None]  # takes any number of messages


def _stored(given: Given) -> StoredLabels:
    return given.given if isinstance(given, Dataset) else given


def read_labels(
    source: str | Sequence[str],
    *,
    unlabelled: Sequence[str] | None = None,
    rows: int | None = None,
    ids: str | None = None,
) -> StoredLabels:
    """Labels with no features. With `rows`, any other number of them is an error.

    If `ids` names another file, and the labels carry those identifiers too, the rows are that file's.
    """
    loader, sources = SourceLoader(), [source] if isinstance(source, str) else source
    addresses = all_matches(sources)
    named = parse_address(ids) if ids else Address("", None)
    apart = named.file and not same_files(named.matches(), addresses)
    if apart and (theirs := ids_beside(addresses, arrays.LABELS, ours := [stated_ids(named, ())])):
        loader.join = find_join(ours, theirs, loader.warnings)
    origins = [loader.add_label_file(address, rows if len(addresses) == 1 else None) for address in addresses]
    labels = loader.labels(unlabelled, origins)
    if rows not in (None, len(labels.codes)):
        raise mismatch(labels.taken, len(labels.codes), "labels", rows or 0)
    if loader.join:
        return replace(labels, ids=loader.join.ours.ids, ids_name=loader.join.ours.name)
    return with_ids(labels, ids)


def _places(address: Address, given: Given | int) -> list[tuple[InputFile, int, str]]:
    """The files to look in, each with its number of rows and its group."""
    origins = () if isinstance(given, int) else _stored(given).origins
    if origins and not address.file:
        return [(origin.file, origin.rows, origin.group) for origin in origins]
    if origins and is_pattern(address.file):
        each = one_for_each(address, [origin.file.name for origin in origins])
        return [(open_file(found.file), origin.rows, "") for found, origin in zip(each, origins, strict=True)]
    if not address.file:
        raise InputError(f"':{address.name}' names no file; write it as FILE:{address.name}.")
    return [(open_file(address.file), given if isinstance(given, int) else len(_stored(given).codes), "")]


def _entries(source: str, given: Given | int, role: arrays.Role) -> Iterator[tuple[Container, Entry]]:
    """The array that a source names: in its own file, or for `:NAME` in each of the files that `given` came from."""
    address = parse_address(source)
    labelled = {} if isinstance(given, int) else {o.file.path: o.name for o in _stored(given).label_origins}
    for file, rows, group in _places(address, given):
        with open_container(file, address.name, [rows]) as container:
            name = in_group(container, address.name, group)
            entry = arrays.choose_array(container, name, role, [rows], labelled.get(file.path))
            yield container, with_rows(entry, rows, role.noun)


def matched_entries(
    source: str, given: Given | int, role: arrays.Role, loader: SourceLoader
) -> Iterator[tuple[Container, Entry]]:
    """The same, or all the lines of files that carry the data's identifiers. Then `loader.join` is set."""
    if isinstance(given, int):
        yield from _entries(source, given, role)
        return
    labels, address = _stored(given), parse_address(source)
    addresses = address.matches() if address.file else [Address(o.file.name, address.name) for o in labels.origins]
    files = {open_file(each.file).path for each in addresses} if address.file else {o.file.path for o in labels.origins}
    labelled = {origin.file.path: origin.name for origin in labels.label_origins}
    # After a join, the file of labels is no longer in the order of the rows.
    moved = labels.partners is not None and files <= labelled.keys()
    ours = ids_of(labels) if moved or not files <= {*labelled, *(o.file.path for o in labels.origins)} else []
    if ours and (theirs := ids_beside(addresses, role, ours, labelled)):
        loader.join = find_join(ours, theirs, loader.warnings)
    if not loader.join:
        yield from _entries(source, given, role)
        return
    for each in addresses:
        with open_container(file := open_file(each.file), each.name) as container:
            yield container, arrays.choose_array(container, each.name, role, (), labelled.get(file.path))


def read_truth(source: str, given: Given, *, unlabelled: Sequence[str] | None = None) -> Truth:
    """True labels for every stored row, matched to the given classes by name or by stored value."""
    loader, labels = SourceLoader(), _stored(given)
    judged = {(origin.file.path, origin.name) for origin in labels.label_origins}
    features = {o.file.path: () if o.cells else o.columns for o in labels.origins}
    if isinstance(given, Dataset) and (encoding := encoding_of(given.rows)):
        features = dict.fromkeys(features, tuple(column.name for column in encoding.used))
    for container, entry in matched_entries(source, given, arrays.TRUTH, loader):
        if entry.name in features.get(container.file.path, ()):
            raise InputError(
                f"{entry.where} was also taken as a feature; rename it true_label, "
                f"or name the feature columns, as in '{container.file.name}:emb_*'."
            )
        if (container.file.path, entry.name) in judged:
            text = "{option.truth} names the very labels that are being judged, so all count as right."
            loader.warnings.append(Message("truth_is_labels", text))
        with wanting_like(labels.target):
            loader.add_labels(container, entry)
        (loader.track if container.file.path in features else loader.track_separate)(container)
    return match_truth(loader, labels, unlabelled)


def match_truth(loader: SourceLoader, given: StoredLabels, unlabelled: Sequence[str] | None) -> Truth:
    if unlabelled is None and -1 in map(key_of, given.values):
        unlabelled = ["-100"]
    truth = loader.labels(unlabelled, (), "true labels")
    if (truth.codes == UNLABELLED).all():
        text = "{where} holds no true label: every row is unlabelled. Check {option.truth} and {option.unlabelled}."
        raise InputError.of("no_true_labels", text, where=truth.taken)
    warnings = list(truth.warnings)
    if isinstance(given.target, OpenTarget):
        codes = np.append(given.target.codes_for(truth.target), UNLABELLED)[truth.codes]
        return Truth(codes, given.names, truth.taken, truth.warnings, inputs=truth.inputs)
    table, names = given.codes_for(truth)
    if table.min() >= len(given.names):
        text = "The true labels in {where} ({truth}) share no class with the labels ({labels}), so all count as wrong."
        true, ours = (each.labels.mention(range(min(3, len(each.names)))) for each in (truth, given))
        warnings.append(Message("truth_shares_no_class", text, where=truth.taken, truth=true, labels=ours))
    elif len(names) > len(given.names) and (never := sorted(set(range(len(given.names))) - set(table))):
        text = (
            "No true label in {where} is {missing}, and no label is {extra!r}; "
            "check that both number or spell their classes alike."
        )
        missing, extra = given.labels.mention(never), names[len(given.names)]
        warnings.append(Message("truth_classes_differ", text, where=truth.taken, missing=missing, extra=extra))
    codes = np.array([*table, UNLABELLED], np.int32)[truth.codes]
    return Truth(codes, names, truth.taken, tuple(warnings), inputs=truth.inputs)


def _read_texts(source: str, rows: Given | int, role: arrays.Role, warn: Warn | None) -> NDArray[Any]:
    blocks: list[NDArray[Any]] = []
    loader, own = SourceLoader(), () if isinstance(rows, int) else _stored(rows).files
    for container, entry in matched_entries(source, rows, role, loader):
        blocks += texts(entry)
        container.file.check_unchanged()
        (loader.track if container.file.path in own else loader.track_separate)(container)
    values = np.concatenate(blocks)
    if loader.join:
        values = np.append(values, np.array([""], values.dtype))[loader.join.partners(values, values != "", role.noun)]
        loader.warnings += [] if _is_label_file(source, rows) else loader.join.warnings(role.noun)
    if warn:
        warn(*loader.capped_warnings())
    return values


def _is_label_file(source: str, given: Given | int) -> bool:
    """Its lines without a partner have been counted already."""
    files = () if isinstance(given, int) else {origin.file.path for origin in _stored(given).label_origins}
    return all(open_file(address.file).path in files for address in parse_address(source).matches())


def with_ids(given: StoredLabels, source: str | None) -> StoredLabels:
    """The labels with the user's identifiers, by which lists, sheets and further files may then name rows."""
    if source is None:
        return given
    warnings = list(given.warnings)
    ids = read_ids(source, given, lambda *messages: warnings.extend(messages))
    return replace(given, ids=ids, ids_name=parse_address(source).name or "", warnings=tuple(warnings))


def read_ids(source: str, rows: Given | int, warn: Warn | None = None) -> NDArray[Any]:
    """The user's identifier for every stored row, as an array of str.

    `rows` is their number or, so that `:NAME` can be looked up, the data set or the labels that they go with.
    """
    return _read_texts(source, rows, arrays.IDS, warn)


def read_groups(source: str, rows: Given | int, warn: Warn | None = None) -> NDArray[Any]:
    """The same for groups, which unlike identifiers are expected to repeat."""
    return _read_texts(source, rows, arrays.GROUPS, warn)
