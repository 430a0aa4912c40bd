"""Features and votes, from files or from arrays, as a data set whose labels are still to be settled."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import shards
from spr_cli.data.address import all_matches, parse_address
from spr_cli.data.assemble import assemble
from spr_cli.data.columns import with_ids
from spr_cli.data.dataset import Dataset, Origin, StoredLabels
from spr_cli.data.formats.container import TEXT, Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.from_arrays import array_entry, as_markers, rows_from_array
from spr_cli.data.id_index import NOT_FOUND, IdIndex
from spr_cli.data.id_sources import own_ids
from spr_cli.data.join import IdColumn, Join, guess_join, texts
from spr_cli.data.loader import SourceLoader, and_others, in_group
from spr_cli.data.storage.files import InputFile, open_file
from spr_cli.data.storage.in_memory import ArrayStore
from spr_cli.data.votes.ballots import Votes
from spr_cli.data.votes.layout import Layout, find_layout, is_id, is_row, key_name
from spr_cli.data.votes.nesting import SEQUENCES, is_listed, unnested
from spr_cli.data.votes.table import VoteReader, VoteTable


@dataclass(frozen=True)
class VotedRows:
    """The rows that have a vote and usable features."""

    dataset: Dataset  # labelled with each row's first vote
    votes: Votes  # for its usable rows
    annotators: tuple[str, ...]
    classes: StoredLabels  # all that have a vote, numbered as in `votes`

    def labelled(self, codes: Ints) -> Dataset:
        """The data set with these labels, less the classes that no row has."""
        dataset, classes = self.dataset, self.classes
        present = np.bincount(codes, minlength=len(classes.names)) > 0
        stored = np.full(dataset.stored_rows, UNLABELLED, np.int32)
        stored[dataset.index] = codes
        lost = {classes.values[k]: classes.names[k] for k in np.flatnonzero(~present).tolist()}
        given = replace(classes, taken=f"the consensus of {classes.taken}", absent=classes.absent | lost)
        given = given.keeping(stored, stored != UNLABELLED)
        return replace(dataset, labels=Labels(given.codes[dataset.index], given.names), given=given)


def open_votes(
    sources: Sequence[str],
    votes: str,
    *,
    unlabelled: Sequence[str] | None = None,
    skip_bad_rows: bool = False,
    is_batch: bool = False,
    ids: str | None = None,
    runner: Runner,
    reading: shards.Reading | None = None,
) -> VotedRows:
    """The rows of one or more files in order, with the votes that a source names."""
    if not sources:
        raise InputError.of("votes_need_features", "{option.votes} needs the features too; name their file first.")
    loader = SourceLoader()
    opened = shards.without_labels(all_matches(sources), loader)
    origins, rows = tuple(shard.origin for shard in opened), sum(shard.origin.rows for shard in opened)
    blank = with_ids(StoredLabels(Labels(np.full(rows, UNLABELLED, np.int32), ()), (), origins=origins), ids)

    usual = [column for column in own_ids(origins) if not column.guessed]
    id_names = [blank.ids_name.rpartition("/")[2]] if ids else [column.name for column in usual]
    shared = _shared_key(votes, origins, id_names, bool(ids))

    @cache
    def identifiers(column: str) -> IdIndex | None:
        if column in shared:
            return IdIndex(shared[column].ids)
        if blank.id_index:
            return blank.id_index
        own = [each for each in usual if each.name == column] or usual
        return IdIndex(own[0].ids) if len(own) == 1 else None

    reader, places = VoteReader(rows, unlabelled, identifiers), []
    reading = reading or shards.Reading()
    for container, layout, owner in _tables(votes, origins, list(filter(None, (*shared, *id_names)))):
        places.append(
            layout.labels[0].where if len(layout.labels) == 1 and not layout.annotator else container.file.name
        )
        reader.add(places[-1], layout, owner)
        loader.track(container)
        if any(container.file.path == origin.file.path for origin in origins):
            reading = replace(reading, aside=(*reading.aside, *(entry.name for entry in layout.labels)))
    where = and_others(places[0], len(places))
    table = reader.finish(where)
    warnings = (*loader.capped_warnings(), *blank.warnings)
    given = _first_votes(
        table, replace(blank, taken=where, warnings=warnings, inputs=tuple(dict.fromkeys(loader.inputs)))
    )
    return _voted(shards.dataset_of(opened, given, "votes", skip_bad_rows, runner, is_batch, reading), table, given)


def _shared_key(source: str, origins: Sequence[Origin], id_names: Sequence[str], stated: bool) -> dict[str, IdColumn]:
    """The data's column of any name that the votes name the rows by, under their name for it.

    It gives way to the usual identifiers if they agree with it. A tool's `id` may only count the tool's own tasks.
    """
    address, own = parse_address(source), own_ids(origins)
    ours = [column for column in own if column.guessed]
    if not (address.file and ours) or (file := open_file(address.matches()[0].file)) in [o.file for o in origins]:
        return {}
    with open_container(file) as container:
        entries = [entry.as_column() for entry in unnested(container.entries) if not is_listed(entry)]
        if any(map(is_row, entries)):
            return {}
        theirs = [_as_ids(entry) for entry in entries if entry.dtype.kind != "f"]
        usual = [_as_ids(e) for e in entries if key_name(e) in id_names] or list(map(_as_ids, filter(is_id, entries)))
        pairs = [(one, other) for one in own for other in usual if one.name in id_names]
        if usual and id_names and stated:
            return {}
        if not (join := guess_join(ours, theirs, insist=not usual)):
            # In the data's own order it is still no annotator.
            same = [(x, y) for x in ours for y in theirs if x.name == y.name and np.array_equal(x.ids, y.ids)]
            lines = np.arange(sum(origin.rows for origin in origins))
            join = next((Join(x, y, lines, lines) for x, y in same if IdIndex(x.ids).distinct == len(lines)), None)
        if not join or (pairs and join.ours.serial is not None):
            return {}
        found = join.lines != NOT_FOUND
        if any(np.mean(one.ids[found] == other.ids[join.lines[found]]) > 0.5 for one, other in pairs):
            return {}
        return {join.theirs.name: join.ours}


def _as_ids(entry: Entry) -> IdColumn:
    return IdColumn(key_name(entry), entry.where, lambda: np.concatenate(list(texts(entry))), guessed=True)


def _tables(
    source: str, origins: Sequence[Origin], id_names: Sequence[str]
) -> Iterator[tuple[Container, Layout, str | None]]:
    """In the files that the source names, or for `:NAME` in each file of features. Each of several files has a name."""
    address, own = parse_address(source), {origin.file.path: origin for origin in origins}
    files = [open_file(each.file) for each in address.matches()] if address.file else [o.file for o in origins]
    top = os.path.commonpath([os.path.abspath(file.name) for file in files]) if len(files) > 1 else None
    for file in files:
        origin = own.get(file.path)
        with _open_table(file, origin, address.name, sum(o.rows for o in origins), id_names) as container:
            name = in_group(container, address.name, origin.group) if origin else address.name
            layout = find_layout(file.name, container.entries, name, origin is not None, id_names)
            taken = (
                {*origin.columns, origin.name} if origin and not (origin.cells and not origin.cells.named) else set()
            )
            if both := [entry for entry in layout.labels if entry.name in taken]:
                text = "{where} was also taken as a feature; name the features, as in '{file}:emb_*'."
                raise InputError.of("votes_are_features", text, where=both[0].where, file=file.name)
            owner = os.path.splitext(os.path.relpath(file.name, top))[0] if top and not origin else None
            yield container, layout, owner


def _open_table(
    file: InputFile, origin: Origin | None, name: str | None, rows: int, id_names: Sequence[str]
) -> Container:
    """Annotators have no usual names, so a text's header is settled first, and only then fitted to the rows."""

    def opened(titles: str | None, lengths: Sequence[int]) -> Container:
        container, flat = open_container(file, titles, lengths), list[Entry]()
        for entry in container.entries:  # beside the features, other columns may be large
            wanted = not origin or (entry.name != origin.name and entry.name in (name or ""))
            flat += unnested([entry]) if wanted else [entry]
        return replace(container, entries=flat)

    container = opened(name, [origin.rows] if origin else [])
    if origin or not all(entry.from_text for entry in container.entries):
        return container
    layout = find_layout(file.name, container.entries, name, beside_features=False, id_names=id_names)
    if (keyed := layout.row or layout.id) and not container.warnings:
        return container
    container.close()
    titles = ",".join(entry.name for entry in container.entries if not entry.name.isdigit())
    return opened(titles or None, [] if keyed else [rows])


def votes_from_arrays(
    features: Any,
    votes: Any,
    *,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    is_batch: bool = False,
    runner: Runner,
) -> VotedRows:
    """`votes` is an array of rows by annotators, or a data frame or a dictionary of columns, wide or long."""
    rows = rows_from_array(features)
    reader = VoteReader(rows.shape[0], as_markers(unlabelled), lambda column: None)
    layout = find_layout("votes", list(unnested(_columns(votes))), None, beside_features=False)
    if layout.id and not layout.row:
        text = "Arrays have no identifiers, so {column!r} of the votes cannot be matched; give a column row instead."
        raise InputError.of("votes_need_ids", text, column=layout.id.name)
    reader.add("votes", layout)
    table = reader.finish("votes")
    given = _first_votes(table, StoredLabels(table.classes.labels, (), "votes"))
    dataset = assemble(
        [("features", rows)],
        given,
        taken="arrays in memory",
        skip_bad_rows=skip_bad_rows,
        runner=runner,
        is_batch=is_batch,
    )
    return _voted(dataset, table, given)


def _columns(votes: Any) -> list[Entry]:
    if isinstance(votes, Mapping) or (hasattr(votes, "iloc") and hasattr(votes, "columns")):
        return [replace(_entry(column), name=str(name)) for name, column in votes.items()]
    if hasattr(votes, "tocsr"):
        text = "The votes are a sparse matrix, whose zeros would count as votes; give columns row, annotator and label."
        raise InputError.of("votes_not_readable", text)
    listed = isinstance(votes, list | tuple) and np.array(votes, object).ndim == 2
    entry = array_entry("votes", np.array(votes, object)) if listed else _entry(votes)
    if len(entry.shape) == 1 and isinstance(next(iter(votes), None), SEQUENCES):
        return [entry]
    if len(entry.shape) != 2:
        text = "{option.votes} must be a table, with a column for each annotator; for one label a row, use labels."
        raise InputError.of("votes_not_readable", text)
    if entry.numeric:
        return [entry]
    return _columns(dict(enumerate(np.array(votes, object).T)))


def _entry(column: Any) -> Entry:
    """Cells that are lists or records stay as they are."""
    objects = isinstance(column, list | tuple) or (getattr(column, "ndim", 0) == 1 and column.dtype == TEXT)
    if objects and any(isinstance(cell, (dict, *SEQUENCES)) for cell in column):
        return Entry("votes", "", (len(column),), TEXT, ArrayStore(np.fromiter(column, TEXT, len(column))))
    return array_entry("votes", column)


def _first_votes(table: VoteTable, blank: StoredLabels) -> StoredLabels:
    votes, classes = table.votes, table.classes
    codes, voted = np.full(len(votes), UNLABELLED, np.int32), votes.counts > 0
    codes[voted] = votes.labels[votes.starts[:-1][voted]]
    labels, warnings = Labels(codes, classes.labels.names), (*blank.warnings, *table.warnings)
    return replace(blank, labels=labels, values=classes.values, absent=classes.absent, warnings=warnings)


def _voted(dataset: Dataset, table: VoteTable, given: StoredLabels) -> VotedRows:
    text = "{count:,} of {rows:,} rows have no vote, and are left out."
    warnings = tuple(
        Message("unvoted_rows", text, count=each.fields["count"], rows=dataset.stored_rows)
        if each.kind == "unlabelled_rows"
        else each
        for each in dataset.warnings
    )
    return VotedRows(replace(dataset, warnings=warnings), table.votes.take(dataset.index), table.annotators, given)
