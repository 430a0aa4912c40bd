"""The features of each file in turn, with the labels that go with them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import ArrayRows, Rows, encoding_of
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.address import Address
from spr_cli.data.assemble import assemble
from spr_cli.data.checks import size_limits
from spr_cli.data.checks.unwritten import count_warnings, unwritten_rows
from spr_cli.data.dataset import Dataset, Origin, StoredLabels
from spr_cli.data.discovery import arrays
from spr_cli.data.encoders.embedding import EMBEDDING, embed, open_for_features
from spr_cli.data.formats.container import Cells, Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.loader import SourceLoader, and_others, in_group, mismatch, origin_of
from spr_cli.data.storage.files import open_file


@dataclass(frozen=True)
class OpenShard:
    origin: Origin
    where: str
    phrase: str
    rows: Rows
    transposed: bool


def _shard(container: Container, entry: Entry) -> OpenShard:
    if entry.cells and not entry.flipped:  # its rows come once all the shards are open
        rows = entry.rows() if entry.columns else ArrayRows(np.empty((entry.length, 0)))
        size_limits.check_rows(entry.where, entry.length)
        return OpenShard(origin_of(container, entry), entry.where, entry.where, rows, False)
    fractions = [other.name for other in container.entries if other.dtype.kind == "f" and len(other.shape) == 1]
    unused = sorted(set(fractions).difference(entry.columns)) if entry.columns else []
    rows, inner, padded = entry.rows(), entry.shape[1:], entry.length < entry.full_length
    transposed = entry.flipped != entry.layout.startswith("column order")
    notes = [
        f"{len(entry.columns):,} columns, {entry.columns[0]} to {entry.columns[-1]}" if len(entry.columns) > 1 else "",
        "stored transposed" if transposed else "",
        f"flattened from {' x '.join(map(str, inner))}" if max(inner, default=1) < entry.width else "",
        f"without {', '.join(unused[:4])}{' and more' * (len(unused) > 4)}" if unused else "",
        f"the first {entry.length:,} rows, by its count; padding has no index" if padded else "",
    ]
    container.warnings += count_warnings(entry) if padded else []
    phrase = entry.where + (f" ({', '.join(filter(None, notes))})" if any(notes) else "")
    return OpenShard(origin_of(container, entry), entry.where, phrase, rows, transposed)


def _aligned(features: Entry, labels: Entry) -> tuple[Entry, Entry]:
    features.check_numeric()
    if EMBEDDING.get() and labels.store is features.store:
        raise InputError(f"{labels.where} is to be embedded, so it cannot be the labels too; name another column.")
    if pair := arrays.aligned(features, labels):
        return pair
    size_limits.check_shape(features.where, features.length, min(features.width, 1))
    if len(features.shape) > 2 and math.prod(features.shape[:2]) == labels.length:
        raise InputError(f"{features.where} is stored in batches; join its first two axes, so each row is an example.")
    raise mismatch(labels.where, labels.length, "labels", features.length, features.where)


def with_own_labels(address: Address, source: Address, loader: SourceLoader) -> OpenShard:
    with open_for_features(open_file(address.file), address.name) as (container, name):
        if source.name is None:
            features, labels = arrays.choose_pair(container, name)
        else:
            wanted = (name or "").strip("/")
            groups = () if source.file else (wanted, wanted.rpartition("/")[0])
            labels = arrays.choose_array(container, in_group(container, source.name, *groups), arrays.LABELS)
            features = arrays.choose_features(container, name, labels)
        features, labels = _aligned(features, labels)
        shard = _shard(container, features)
        loader.add_labels(container, labels)
        loader.track(container)
    return shard


def with_labels_from(address: Address, source: Address, loader: SourceLoader) -> OpenShard:
    with open_for_features(open_file(address.file), address.name) as (container, name):
        features = arrays.choose_features(container, name)
        lengths = [features.length, *([features.transposed().length] if len(features.shape) == 2 else [])]
        size_limits.check_rows(features.where, features.length)
        with open_container(open_file(source.file), source.name, lengths) as other:
            features, labels = _aligned(features, arrays.choose_array(other, source.name, arrays.LABELS, lengths))
            shard = _shard(container, features)
            loader.add_labels(other, labels)
            loader.track(container)
            loader.track_separate(other)
    return shard


def without_labels(addresses: Sequence[Address], loader: SourceLoader, rows: int | None = None) -> list[OpenShard]:
    """A single file is transposed if that gives it so many `rows`."""

    def open_one(place: int) -> OpenShard:
        file, named = addresses[place]
        with open_for_features(open_file(file), named) as (container, name):
            features = arrays.choose_features(container, name)
            shard = _shard(container, (features.with_length(rows) if rows and not addresses[1:] else None) or features)
            loader.track(container)
        return shard

    return open_shards(addresses, open_one, loader)


def first_origin(addresses: Sequence[Address]) -> list[Origin]:
    """That of the first shard with rows, if there is one."""
    for file, named in addresses:
        with suppress(size_limits.NoRows), open_for_features(open_file(file), named) as (container, name):
            if (features := arrays.choose_features(container, name)).length:
                return [origin_of(container, features)]
    return []


def open_shards(
    addresses: Sequence[Address], open_one: Callable[[int], OpenShard], loader: SourceLoader
) -> list[OpenShard]:
    """The shards that have rows. `open_one` takes a shard's place among the addresses."""
    opened: list[OpenShard] = []
    empty: list[str] = []
    for place, address in enumerate(addresses):
        try:
            opened.append(open_one(place))
        except size_limits.NoRows as error:
            if not f"{error.fields['where']}:".startswith(f"{address.file}:") or len(empty) + 1 == len(addresses):
                raise
            empty.append(address.file)
            loader.inputs.append(open_file(address.file))
    if empty:
        files = and_others(empty[0], len(empty))
        loader.warnings.append(Message("empty_shards", "There are no rows in {files}.", files=files))
    _check_agreement(opened)
    return opened


def _check_agreement(opened: Sequence[OpenShard]) -> None:
    first, seen, any_transposed = opened[0], set(), any(shard.transposed for shard in opened)
    by_name = all(shard.origin.cells for shard in opened)
    for shard in opened:
        if not by_name and shard.rows.shape[1] != first.rows.shape[1]:
            text = (
                "{where} has {columns:,} columns, but {first} has {expected:,}; shards must come from one model. "
                "If one of them holds the labels, give it with {option.labels}, and several as a quoted pattern."
            )
            widths = {"columns": shard.rows.shape[1], "expected": first.rows.shape[1]}
            raise InputError.of("shard_widths_differ", text, where=shard.where, first=first.where, **widths)
        if (
            not by_name
            and shard.origin.columns != first.origin.columns
            and shard.origin.columns
            and first.origin.columns
        ):
            raise InputError(
                f"{shard.where} and {first.where} differ in the names or the order of their columns; make them agree."
            )
        if any_transposed and not shard.transposed and shard.rows.shape[0] == shard.rows.shape[1]:
            raise InputError(
                f"{shard.where} is square, and other shards are stored transposed, so its rows cannot be told from "
                "its columns; save the shards with a row for each example."
            )
        key = shard.origin.file.path, shard.where.removeprefix(shard.origin.file.name)
        if key in seen:
            raise InputError(f"{shard.where} is given twice; give each shard once.")
        seen.add(key)
    size_limits.check_rows(and_others(first.where, len(opened)), sum(shard.rows.shape[0] for shard in opened))


def embedded(
    opened: Sequence[OpenShard], needed: Mask | None = None
) -> tuple[Sequence[OpenShard], list[slice], list[Message]]:
    """The shards with embeddings for their texts or images, the rows that have none, and warnings."""
    if (asked := EMBEDDING.get()) is None:
        return opened, [], []
    parts, faulty, warnings = embed(asked, [shard.rows for shard in opened], needed)
    shards = [
        replace(shard, rows=rows, phrase=f"{shard.phrase} (embedded by {asked.model})")
        for shard, rows in zip(opened, parts, strict=True)
    ]
    return shards, [slice(row, row + 1) for row in faulty], warnings


@dataclass(frozen=True)
class Reading:
    """What a call knows of a table's columns beyond their names and cells."""

    like: Rows | None = None  # other rows, whose features these must match
    aside: tuple[str, ...] = ()  # the names, or patterns, of columns that have another use
    against: Sequence[Cells] = ()  # a table that these rows will be compared with


def encoded(opened: Sequence[OpenShard], reading: Reading) -> tuple[Sequence[OpenShard], list[Message]]:
    """Ordinary tables with one encoding for all. Beside an array, only their columns of numbers can match it."""
    tables, encoding = [shard.origin.cells for shard in opened if shard.origin.cells], encoding_of(reading.like)
    if len(tables) < len(opened) or (reading.like and not encoding and opened[0].origin.columns):
        return opened, []
    from spr_cli.data.encoders.columns import carried_over, learn  # loads PyArrow

    # In a few rows, categories look like identifiers, so the larger table decides what the shared columns are.
    others = [replace(c, names=tuple(name for name in c.names if name in tables[0].names)) for c in reading.against]
    if sum(cells.table.rows for cells in others if cells.names) > sum(cells.table.rows for cells in tables):
        encoding = learn(others, reading.aside)[0]
    encoding, warnings = carried_over(encoding, tables) if encoding else learn(tables, reading.aside)
    return [replace(shard, rows=encoding.rows(cells)) for shard, cells in zip(opened, tables, strict=True)], warnings


def dataset_of(
    opened: Sequence[OpenShard],
    given: StoredLabels,
    noun: str,
    skip_bad_rows: bool,
    runner: Runner,
    is_batch: bool,
    reading: Reading,
) -> Dataset:
    """The usable rows of the shards. `noun` says what `given` was read from: labels, or votes."""
    opened, faulty, skipped = embedded(opened, given.codes != UNLABELLED) if EMBEDDING.get() else (opened, [], [])
    opened, notes = encoded(opened, reading)
    unwritten, warnings = unwritten_rows([(shard.where, shard.rows) for shard in opened], given.codes, skip_bad_rows)
    dataset = assemble(
        [(shard.origin.file.name, shard.rows) for shard in opened],
        replace(given, warnings=(*given.warnings, *skipped, *notes, *warnings)),
        taken=f"features from {and_others(opened[0].phrase, len(opened))}, {noun} from {given.taken}",
        skip_bad_rows=skip_bad_rows,
        runner=runner,
        unwritten=[*faulty, *unwritten],
        is_batch=is_batch,
    )
    dataset.check_unchanged()
    return dataset
