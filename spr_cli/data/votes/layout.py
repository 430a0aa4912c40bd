"""Which arrays of a file are the votes, who cast them, and which rows they are for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from spr_cli.core.errors import InputError
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Entry, listing

WHO = frozenset(
    ["annotator", "worker", "rater", "labeller", "labeler", "coder", "judge", "voter", "user", "rule", "lf"]
)
WHAT = frozenset(["label", "vote", "answer", "class", "annotation", "response", "rating", "choice", "category"])
ROW = frozenset(["row", "index", "idx"])
ITEM = frozenset(["task", "item", "example", "sample"])
SUFFIXES = frozenset(["id", "name"])


@dataclass(frozen=True)
class Layout:
    """Long, with an `annotator` column and one of `labels`; or wide, with an annotator for each column of `labels`."""

    labels: list[Entry]
    annotator: Entry | None = None
    row: Entry | None = None
    id: Entry | None = None
    guessed: bool = False  # every other column was taken for an annotator


def find_layout(
    file: str, entries: Sequence[Entry], name: str | None, beside_features: bool, id_names: Collection[str] = ()
) -> Layout:
    """`name` is an array, a group, or columns such as `ann_*` or `a,b,c`. Votes beside the features need no key.

    `id_names` are what the data calls its identifiers.
    """
    entries = [entry for entry in entries if entry.shape and entry.layout != "class names"]
    chosen = _named(file, entries, name) if name else entries
    if not name and (tables := [entry for entry in entries if entry.leaf.lower() == "votes" and not entry.vector]):
        chosen, name = tables, "votes"
    who, what = ([entry for entry in chosen if _is_called(entry, words)] for words in (WHO, WHAT))
    if who and what:
        others = [entry for entry in chosen if entry not in (*who, *what)]
        row, id_ = _keys(file, others, id_names)
        if not row and not id_ and not beside_features:
            row, id_ = _keys(file, [entry for entry in entries if entry not in chosen], id_names)
        if not row and not id_ and not beside_features:
            text = "{file} has annotators and labels, but no column named row or id to say which row each line is for."
            raise InputError.of("votes_without_rows", text, file=file)
        return Layout([_one(file, what, "labels")], _one(file, who, "annotators"), row, id_)
    if beside_features:
        if not name:
            text = "Say where the votes are in {file}, as in {option.votes::NAME}; it holds {arrays}."
            raise InputError.of("votes_not_named", text, file=file, arrays=listing(entries))
        return Layout(chosen)
    groups = {entry.group for entry in chosen}
    keys = [e for e in entries if e.group in groups and (_is_row(e) or _is_id(e) or e.leaf in id_names)]
    labels = [entry for entry in chosen if entry not in keys and (name or not _is_truth(entry))]
    if not labels or (len(labels) > 1 and not all(entry.vector for entry in labels)):
        text = "It is not clear which arrays of {file} are the votes; it holds {arrays}. Name them, as in {file}:NAME."
        raise InputError.of("votes_not_named", text, file=file, arrays=listing(entries))
    row, id_ = _keys(file, [key for key in keys if key in chosen] or keys, id_names)
    return Layout(labels, None, row, id_, guessed=not name)


def has_ids(entries: Sequence[Entry], id_names: Collection[str]) -> bool:
    """Whether a column says by its name which row each line is for."""
    return any(_is_id(e) or (e.leaf and e.leaf in id_names) or (_is_row(e) and not _is_unnamed(e)) for e in entries)


def _named(file: str, entries: Sequence[Entry], name: str) -> list[Entry]:
    path = name.strip("/")
    if found := [e for e in entries if e.name == path] or [e for e in entries if e.group == path]:
        return found
    for pattern in path.split(","):
        matched = [entry for entry in entries if fnmatchcase(entry.name, pattern.strip().replace("[", "[[]"))]
        if not matched:
            text = "{file} has no {name!r}; it holds {arrays}. Name some of those."
            raise InputError.of("array_not_found", text, file=file, name=pattern, arrays=listing(entries))
        found += [entry for entry in matched if entry not in found]
    return found


def _is_called(entry: Entry, words: frozenset[str]) -> bool:
    """`worker` and `worker_id` name a role. `worker_1` is one annotator of a wide table."""
    found = names.words(entry.leaf)
    return entry.vector and bool(found & words) and found <= words | SUFFIXES and not re.search(r"\d", entry.leaf)


def _is_unnamed(entry: Entry) -> bool:
    """The index of a data frame, as pandas writes it."""
    unnamed = re.fullmatch(r"Unnamed: 0|__index_level_0__", entry.name) or (not entry.name and entry.from_text)
    return bool(unnamed) and entry.vector


def _is_row(entry: Entry) -> bool:
    return _is_unnamed(entry) or (_is_called(entry, ROW) and "id" not in names.words(entry.leaf))


def _is_id(entry: Entry) -> bool:
    usual = entry.vector and names.as_ids(entry.leaf) == names.Match.USUAL and not names.words(entry.leaf) & WHO
    return usual or _is_called(entry, ITEM)


def _is_truth(entry: Entry) -> bool:
    return names.as_truth(entry.leaf) == names.Match.USUAL


def _keys(file: str, entries: Sequence[Entry], id_names: Collection[str]) -> tuple[Entry | None, Entry | None]:
    """The column of row indices and that of identifiers. In a long table, an unnamed index only counts the lines."""
    rows = [entry for entry in entries if _is_row(entry) and not _is_unnamed(entry)]
    rows = [entry for entry in rows if "row" in names.words(entry.leaf)] or rows
    ids = [entry for entry in entries if _is_id(entry) or entry.leaf in id_names]
    if not rows and not ids and all(map(_is_row, entries)):
        rows = list(entries)
    return _one(file, rows, "rows") if rows else None, _one(file, ids, "identifiers") if ids else None


def _one(file: str, found: Sequence[Entry], noun: str) -> Entry:
    if len(found) > 1:
        text = (
            "{file} has several columns that could be the {noun}: {columns}. "
            "List the columns to read, as in {file}:id,annotator,label."
        )
        raise InputError.of("ambiguous_array", text, file=file, noun=noun, columns=listing(found))
    return found[0]
