"""Sources, as the user typed them, opened as features and labels."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import encoding_of
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import shards
from spr_cli.data.address import Address, all_matches, is_pattern, one_for_each, parse_address
from spr_cli.data.checks.finite import FiniteRows
from spr_cli.data.checks.leaks import without_leaks
from spr_cli.data.checks.measurements import not_measurements
from spr_cli.data.columns import read_labels, with_ids
from spr_cli.data.dataset import Dataset, FromFiles, Origin, StoredLabels
from spr_cli.data.discovery.arrays import LABELS
from spr_cli.data.discovery.names import natural
from spr_cli.data.formats.image_folder import refuse_by_position
from spr_cli.data.id_sources import check_same_order, ids_beside, own_ids, same_files, stated_ids
from spr_cli.data.join import find_join
from spr_cli.data.loader import SourceLoader, and_others, mismatch
from spr_cli.data.shards import OpenShard, Reading, open_shards
from spr_cli.data.storage.files import open_file
from spr_cli.data.storage.layouts import join


def _addresses(sources: Sequence[str]) -> list[Address]:
    if not sources:
        raise InputError("No features are given; name a file, or '-' for standard input.")
    return all_matches(sources)


def origins_of(sources: Sequence[str]) -> list[Origin]:
    """A pipe among them can be opened again while they are held."""
    return [shard.origin for shard in shards.without_labels(_addresses(sources), SourceLoader())]


def _order_warnings(files: Sequence[str], labels: str) -> list[Message]:
    """A shell puts part-10 before part-2, and one file of labels is unlikely to. Partitions regroup the rows."""
    if len(folders := {Path(file).parent for file in files}) > 1 and all("=" in folder.name for folder in folders):
        text = "The rows are read a partition at a time, from {first} on; check that {labels} is in that order too."
        return [Message("partition_order", text, first=files[0], labels=labels)]
    for one, other in itertools.pairwise(files):
        if one < other and natural(one) > natural(other) and re.sub(r"\d+", "", one) == re.sub(r"\d+", "", other):
            text = "{first} is read before {second}; check that {labels} is in that order too."
            return [Message("shard_order", text, first=one, second=other, labels=labels)]
    return []


def _joined_shards(
    addresses: Sequence[Address], source: Address, ids: str | None, loader: SourceLoader
) -> list[OpenShard] | None:
    """The shards, if their labels can be found by identifier. Otherwise `loader` gains at most a warning."""
    label_files, named = source.matches(), parse_address(ids) if ids else None
    if named and named.file and same_files(named.matches(), label_files):
        named = None
    first = shards.first_origin(addresses)
    ours = [*([stated_ids(named, first)] if named and first else ()), *own_ids(first)]
    if not ours or not (theirs := ids_beside(label_files, LABELS, ours)):
        return None
    opened = shards.without_labels(addresses, trial := SourceLoader(), len(theirs[0].ids))
    origins = [shard.origin for shard in opened]
    ours = own_ids(origins)
    # Nothing but position ties a third file to the features, so it yields to their own identifiers.
    if named and (all(column.guessed for column in ours) or not named.file or same_files(named.matches(), addresses)):
        ours = [stated_ids(named, origins), *(column for column in ours if column.name != named.name)]
    loader.join = find_join(ours, theirs, loader.warnings)
    if not loader.join:
        return None
    loader.inputs += trial.inputs
    loader.warnings += trial.warnings
    for address in label_files:
        loader.add_label_file(address, None)
    # A column that was guessed is known by now to identify the rows.
    key = tuple(name for name in origins[0].other_columns if name.rpartition("/")[2] == loader.join.ours.name)
    return [replace(each, origin=replace(each.origin, id_columns=(*each.origin.id_columns, *key))) for each in opened]


def _labelled_shards(
    addresses: Sequence[Address], source: Address, ids: str | None, loader: SourceLoader
) -> list[OpenShard]:
    files = [address.file for address in addresses]
    # A pipe gives its bytes once, and its copy lasts only while it is held.
    _held = [open_file(address.file) for address in (*addresses, *source.matches())] if source.file else []
    if not source.file or same_files(source.matches(), addresses):
        return open_shards(addresses, lambda k: shards.with_own_labels(addresses[k], source, loader), loader)
    if opened := _joined_shards(addresses, source, ids, loader):
        return opened
    refuse_by_position(files, source.file)
    if len(files) == 1 or is_pattern(source.file):
        each = one_for_each(source, files)
        return open_shards(addresses, lambda k: shards.with_labels_from(addresses[k], each[k], loader), loader)
    opened = shards.without_labels(addresses, loader)
    loader.add_label_file(source, sum(shard.rows.shape[0] for shard in opened))
    loader.warnings += _order_warnings(files, source.file)
    return opened


def _given(
    loader: SourceLoader, opened: Sequence[OpenShard], unlabelled: Sequence[str] | None, ids: str | None
) -> StoredLabels:
    given = loader.labels(unlabelled, [shard.origin for shard in opened])
    if loader.join and loader.join.ours.stated:  # read already
        return replace(given, ids=loader.join.ours.stored, ids_name=loader.join.ours.name)
    return with_ids(given, ids)


def open_labels(
    sources: Sequence[str], *, labels: str | None, unlabelled: Sequence[str] | None, ids: str | None
) -> StoredLabels:
    """The labels that `open_dataset` would take, with no look at the features' values. Data with none will do too."""
    loader = SourceLoader()
    try:
        opened = _labelled_shards(_addresses(sources), parse_address(labels or ":"), ids, loader)
    except InputError:
        if sources and (labels is None or labels.startswith(":")):
            with suppress(InputError):
                return read_labels([source + (labels or "") for source in sources], unlabelled=unlabelled, ids=ids)
        raise
    return _given(loader, opened, unlabelled, ids)


def open_dataset(
    sources: Sequence[str],
    *,
    labels: str | None = None,
    unlabelled: Sequence[str] | None = None,
    skip_bad_rows: bool = False,
    ids: str | None = None,
    runner: Runner | None = None,
    is_batch: bool = False,
    reading: Reading | None = None,
) -> Dataset:
    """The rows of one or more files in order, with labels from beside them or from `labels`."""
    loader = SourceLoader()
    opened = _labelled_shards(_addresses(sources), parse_address(":" if labels is None else labels), ids, loader)
    given, runner = _given(loader, opened, unlabelled, ids), runner or Runner()
    dataset = shards.dataset_of(opened, given, "labels", skip_bad_rows, runner, is_batch, reading or Reading())
    return dataset if is_batch else without_leaks(not_measurements(dataset), runner)


@dataclass(frozen=True)
class Features(FiniteRows, FromFiles):
    """Rows that know their files."""

    taken: str = ""
    warnings: tuple[Message, ...] = ()
    columns: tuple[str, ...] = ()  # their names, if they are a table's


def open_features(
    source: str | Sequence[str],
    *,
    rows: int | None = None,
    beside: StoredLabels | None = None,
    reading: Reading | None = None,
) -> Features:
    """Every stored row of one or more files, with no labels. With `rows`, any other number of them is an error.

    `beside` is the data that they go with by position. Identifiers that show another order are an error too.
    """
    addresses, loader = _addresses([source] if isinstance(source, str) else source), SourceLoader()
    opened, _, skipped = shards.embedded(shards.without_labels(addresses, loader, rows))
    opened, notes = shards.encoded(opened, reading or Reading())
    loader.warnings += skipped
    whole, taken = join([shard.rows for shard in opened]), and_others(opened[0].phrase, len(opened))
    if rows is not None and whole.shape[0] != rows:
        raise mismatch(taken, whole.shape[0], "rows", rows)
    if beside:
        check_same_order(beside, [shard.origin for shard in opened], loader.warnings)
    sizes = tuple((shard.origin.file.name, shard.rows.shape[0]) for shard in opened)
    remedy = "mend them, or mark them as unlabelled"
    columns = encoding.features if (encoding := encoding_of(whole)) else opened[0].origin.columns
    warnings = *loader.capped_warnings(), *notes
    return Features(whole, None, sizes, remedy, taken, warnings, columns, inputs=tuple(loader.inputs))
