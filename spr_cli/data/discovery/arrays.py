"""Which array is the features and which the labels: the one pair that names and shapes point to."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.core.text import shorten
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery import names
from spr_cli.data.discovery.columns import listed_features, no_features, one_hot_columns, table_features
from spr_cli.data.discovery.names import Match
from spr_cli.data.formats import refusals
from spr_cli.data.formats.container import Container, Entry, Unreadable, listing


@dataclass(frozen=True)
class Role:
    """Something to look for that has one value a row."""

    noun: str
    option: str  # that names its source, if a message should say so
    match: Callable[[str], Match]
    repeats: bool = True  # its values are expected to


LABELS = Role("labels", "labels", names.as_labels)
TRUTH = Role("true labels", "truth", names.as_truth)
IDS = Role("identifiers", "", names.as_ids, repeats=False)
GROUPS = Role("groups", "groups", names.as_groups)
INDICES = Role("row indices", "", names.as_indices, repeats=False)


def _addressed(container: Container, name: str) -> tuple[Entry | None, list[Entry]]:
    """The array of that name, or else those in the group of that name."""
    entries = container.entries
    for spelling in (str, lambda text: text.strip().strip("/"), lambda text: text.strip().strip("/").casefold()):
        wanted = spelling(name)
        exact = [entry for entry in entries if spelling(entry.name) == wanted]
        if len(exact) > 1:
            raise InputError(f"{container.file.name} has {len(exact)} columns named {name!r}; rename all but one.")
        inside = [entry for entry in entries if spelling(entry.name).startswith(f"{wanted}/") or not wanted]
        if exact or inside:
            return exact[0] if exact else None, inside
    if container.gather and name.isdecimal() and 0 < int(name) <= len(entries):
        return entries[int(name) - 1], []
    if short := [entry for entry in entries if entry.name in (f"obs/{name}", f"obsm/{name}")]:  # AnnData
        return short[0], []
    raise InputError(f"{container.file.name} has no {name!r}; it holds {listing(entries)}. Name one of those.")


def _scope(container: Container, name: str | None) -> tuple[Entry | None, list[Entry]]:
    named, entries = _addressed(container, name) if name else (None, container.entries)
    if not name and len(entries) == 1 and not entries[0].name:
        named = entries[0]
    if named and isinstance(named.store, Unreadable):
        raise InputError(named.store.reason)
    return named, entries


def _best(entries: Sequence[Entry], match: Callable[[Entry], Match]) -> list[Entry]:
    matches = [match(entry) for entry in entries]
    best = max(matches, default=Match.NO)
    found = [entry for entry, its in zip(entries, matches, strict=True) if its == best != Match.NO]
    for entry in found:
        if isinstance(entry.store, Unreadable) and not entry.shape:
            raise InputError(entry.store.reason)
    return found


def _feature_match(entry: Entry) -> Match:
    if entry.group.rpartition("/")[2] in ("varm", "varp", "obsp") or entry.name.startswith("uns/"):  # AnnData's own
        return Match.NO
    match = names.as_features(entry.leaf)
    if isinstance(entry.store, Unreadable) and match == Match.USUAL:
        return match
    if not entry.numeric or len(entry.shape) < 2 or (entry.vector and match == Match.SHAPE):
        return Match.NO
    return Match.MAYBE if match == Match.SHAPE and names.as_features(entry.group) == Match.USUAL else match


def _role_match(role: Role, entry: Entry) -> Match:
    match = role.match(entry.leaf)
    if entry.layout == "class names" or entry.name.startswith(("var/", "uns/", "raw/var/", "varm/")):
        return Match.NO
    if match == Match.SHAPE and role.match(entry.group) == Match.USUAL:
        match = Match.MAYBE
    if match == Match.USUAL and (entry.shape or isinstance(entry.store, Unreadable)):
        return match
    measured = entry.layout == "column" and entry.dtype.kind == "f"
    if not entry.vector or (match == Match.SHAPE and (measured or (role.repeats and entry.distinct))):
        return Match.NO
    return match


def _candidates(role: Role, entries: Sequence[Entry]) -> list[Entry]:
    vectors = {entry.name for entry in entries if entry.vector}
    apart = [entry for entry in entries if not names.is_coordinate(entry.name, vectors)]
    found = _best(apart, partial(_role_match, role)) or _best(entries, partial(_role_match, role))
    if len(found) > 1 and _role_match(role, found[0]) == Match.SHAPE:
        found = [entry for entry in found if entry.dtype.kind != "f"] or found
    if len(found) > 1 and role is IDS:
        found = [entry for entry in found if entry.distinct and not entry.numeric] or found
    return [entry.as_column() for entry in found]


def _only_array(container: Container, allowed: Sequence[Entry], role: Role) -> list[Entry]:
    """In a file that holds nothing else, but for row numbers, any name will do."""
    if len(container.entries) == 2 and container.gather and role.repeats:
        allowed = [entry for entry in allowed if not entry.distinct] if len(allowed) == 2 else []
    elif len(container.entries) > 1:
        return []
    return [entry.as_column() for entry in allowed if entry.vector] if len(allowed) == 1 else []


def choose_array(
    container: Container, name: str | None, role: Role, lengths: Sequence[int] = (), labels: str | None = None
) -> Entry:
    """The array asked for, or the only one that suits. `labels` names the labels in use, if this file has them."""
    if role in (LABELS, TRUTH) and (name or labels is None) and (one_hot := one_hot_columns(container, name)):
        return one_hot
    named, entries = _scope(container, name)
    if named:
        return named.as_column()
    allowed = [entry for entry in entries if entry.name != labels]
    found = _candidates(role, allowed)
    if not found:
        found = _only_array(container, allowed, role)
    if labels is not None:
        # Beside the labels, only its name can mark an array as the truth.
        found = [entry for entry in found if role is not TRUTH or role.match(entry.leaf) == Match.USUAL]
        found = [entry for entry in found if entry.group == labels.rpartition("/")[0]] or found
    found = [entry for entry in found if any(map(entry.with_length, lengths))] or found
    if len(found) == 1:
        return found[0]
    file = container.file.name
    if found:
        kind, where = "ambiguous_array", found[0].where
        text = "{file} holds several arrays that could be the {noun}: {arrays}. Name one, as in {example}."
    else:
        kind, where = "array_not_found", f"{file}:NAME"
        text = "{file} holds no {noun} under a usual name, only {arrays}. Name them, as in {example}."
    example = option(role.option, where) if role.option else where
    raise InputError.of(kind, text, file=file, noun=role.noun, arrays=listing(found or entries), example=example)


def _is_embedding(vector: Entry) -> bool:
    """Whether a vector is the features of one item, as the many files of its very size beside it show."""
    if vector.dtype.kind != "f" or not vector.length or not (next(vector.values()) % 1).any():
        return False
    beside = itertools.islice(Path(vector.file).parent.glob("*.npy"), 64)
    sizes = Counter(path.stat().st_size for path in beside if path.is_file())
    return os.path.isfile(vector.file) and sizes[os.path.getsize(vector.file)] > 8


def _may_be_text(entry: Entry) -> bool:
    return entry.type_name == "text" and entry.distinct and names.as_ids(entry.leaf) != Match.USUAL


def _feature_candidates(container: Container, name: str | None, labels: Entry | None) -> list[Entry]:
    if listed := listed_features(container, name):
        return listed
    named, entries = _scope(container, name)
    if named and container.format == "NPY" and len(named.shape) == 1 and _is_embedding(named):
        raise InputError(refusals.single_vector(container.file.name, named.length))
    if named:
        return [container.gather([named]) if container.gather and len(named.shape) == 1 and named.numeric else named]
    found = _best([entry for entry in entries if not (labels and entry.name == labels.name)], _feature_match)
    if container.gather and not any(_feature_match(entry) > Match.SHAPE for entry in found):
        found = found or table_features(container, labels)
    if not found and not container.gather:  # a single feature, saved as a vector
        found = [entry for entry in entries if entry.numeric and entry.vector and entry.leaf.lower() == "features"]
    if not found:
        if container.gather:
            size_limits.check_rows(container.file.name, max((entry.length for entry in entries), default=0))
        texts = [entry for entry in entries if _may_be_text(entry) and not (labels and entry.name == labels.name)]
        texts.sort(key=lambda entry: names.as_ids(entry.leaf))
        texts += [entry for entry in entries if not entry.numeric and names.as_images(entry.leaf)]
        raise no_features(container.file.name, listing(entries), [entry.name for entry in texts])
    return found


def choose_features(container: Container, name: str | None, labels: Entry | None = None) -> Entry:
    """The features, where labels are not needed or come from elsewhere. `labels` is an array of the same file."""
    if labels is None and container.gather and not name:
        usual = [entry for entry in _candidates(LABELS, container.entries) if _role_match(LABELS, entry) > Match.SHAPE]
        labels = usual[0] if len(usual) == 1 else None
    found = _feature_candidates(container, name, labels)
    if labels and len(found) > 1:
        found = [features for features, _ in _pairs(found, [labels])] or found
    if len(found) > 1:
        raise InputError(
            f"{container.file.name} holds several arrays that could be the features: {listing(found)}. "
            f"Name one, as in {found[0].where}."
        )
    return found[0]


def _pairs(features: Sequence[Entry], labels: Sequence[Entry]) -> list[tuple[Entry, Entry]]:
    """Those of one length, and among them those that belong together by group and by name."""
    pairs = [(x, y) for x in features for y in labels if x.name != y.name and aligned(x, y)]
    pairs = [(x, y) for x, y in pairs if not names.in_other_splits(x.name, y.name)]
    pairs = [(x, y) for x, y in pairs if x.length == y.length] or pairs
    pairs = [(x, y) for x, y in pairs if x.group == y.group] or pairs
    if len({x.name for x, _ in pairs}) > 1 and len({y.name for _, y in pairs}) > 1:
        pairs = [(x, y) for x, y in pairs if names.qualifiers(x.leaf) == names.qualifiers(y.leaf)] or pairs
    return pairs


def aligned(features: Entry, labels: Entry) -> tuple[Entry, Entry] | None:
    """The two with the same number of rows, transposing a table that was stored with a row for each column."""
    if features.count is not None and labels.count is None and labels.length == features.full_length:
        labels = replace(labels, count=features.count)  # padded alike, in a group or a file of their own
    for rows in (features, features.transposed()) if len(features.shape) == 2 else (features,):
        if (fitted := labels.with_length(rows.length)) and (fitted.length > 1 or rows is features):
            return rows, fitted
    return None


def choose_pair(container: Container, name: str | None) -> tuple[Entry, Entry]:
    """Features and labels from one file."""
    file = container.file.name
    labels = [] if container.gather is None else _candidates(LABELS, container.entries)
    features = _feature_candidates(container, name, labels[0] if len(labels) == 1 else None)
    if container.gather is None:
        taken = {entry.name for entry in features}
        others = [entry for entry in container.entries if entry.name not in taken]
        others = [y for y in others if not all(names.in_other_splits(x.name, y.name) for x in features)]
        inside = [entry for entry in others if entry.group in {x.group for x in features}] if name else []
        labels = _candidates(LABELS, inside) or _candidates(LABELS, others)
    if name and len(features) == 1 and len(labels) > 1:
        labels = [
            y for y in labels if names.qualifiers(y.leaf) == names.qualifiers(features[0].leaf) != frozenset()
        ] or labels
    if not labels and len(features[0].shape) == 1 and not name:
        text = "{file} has one value a row, as labels do; give the features first, then {option.labels:{file}}."
        raise InputError.of("labels_as_features", text, file=file)
    if not labels:
        truth = [entry for entry in container.entries if names.as_truth(entry.leaf) == Match.USUAL]
        hint = f" The file holds {truth[0].name}, which is never taken unasked." if truth else ""
        hint = hint or (f" The file holds {listing(container.entries)}." if len(container.entries) > 1 else "")
        text = (
            "{where} holds features but no labels.{hint} "
            "Say where they are with {option.labels:FILE} or {option.labels::NAME}."
        )
        raise InputError.of("no_labels", text, where=features[0].where if name else file, hint=hint)
    pairs = _pairs(features, labels)
    if len(pairs) == 1 or (len(features) == len(labels) == 1):
        return pairs[0] if pairs else (features[0], labels[0])
    if not pairs:
        text = (
            "In {file}, no features ({features}) have as many rows as any labels ({labels}); "
            "name them with FILE:NAME and {option.labels:FILE:NAME}."
        )
        raise InputError.of("no_matching_pair", text, file=file, features=listing(features), labels=listing(labels))
    if features[0].cells:
        text = "{file} does not show which column holds the labels. Give {option.labels::NAME}, with one of: {names}."
        raise InputError.of("no_labels", text, file=file, names=shorten(", ".join(y.name for y in labels), 400))
    shown = "; ".join(f"{x.name or 'its columns'} with {y.name}" for x, y in pairs[:8])
    more = f"; and {len(pairs) - 8:,} more" if len(pairs) > 8 else ""
    text = "{file} holds several pairs of features and labels: {pairs}. Name one, as in {x} {option.labels::{y}}."
    raise InputError.of("ambiguous_pair", text, file=file, pairs=shown + more, x=pairs[0][0].where, y=pairs[0][1].name)
