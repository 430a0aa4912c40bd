"""Which columns of a table go together: as its features, or as one-hot labels."""

from dataclasses import replace
from fnmatch import fnmatchcase

from spr_cli.core.errors import InputError
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Container, Entry, listing

SAMPLE_ROWS = 256


def table_features(container: Container, labels: Entry | None) -> list[Entry]:
    """A table's columns of numbers, less those that are about a row: its labels, identifier and the like."""
    assert container.gather
    taken = set(labels.columns or [labels.name]) if labels else set()
    taken |= {entry.name for entry in container.entries if entry.index}
    columns = [
        entry for entry in container.entries if entry.numeric and len(entry.shape) == 1 and entry.name not in taken
    ]
    families: dict[str, list[Entry]] = {}
    for entry in columns:
        if entry.name[-1:].isdigit() and not names.is_beside_features(entry.name):
            families.setdefault(entry.name.rstrip("0123456789"), []).append(entry)
    numbered = [entry for family in families.values() if len(family) > 2 for entry in family]
    titles = {entry.name for entry in columns}
    measured = [
        entry
        for entry in columns
        if not entry.distinct and (not names.is_beside_features(entry.name) or names.is_coordinate(entry.name, titles))
    ]
    # Beside emb_0 to emb_383, a column named age is a note and not a feature.
    chosen = numbered if len(numbered) >= max(8, 0.8 * len(measured)) else measured
    chosen = [entry for entry in chosen if not (entry.distinct and entry.name.isdigit())]
    # Where columns have only numbers for names, whole numbers at either end of fractions are labels or identifiers.
    fractions = [k for k, entry in enumerate(chosen) if entry.dtype.kind == "f"]
    if len(fractions) >= max(8, len(chosen) - 3) and all(entry.name.isdigit() for entry in chosen):
        chosen = chosen[fractions[0] : fractions[-1] + 1]
    return [container.gather(chosen)] if chosen else []


def matching_columns(container: Container, name: str | None) -> list[Entry]:
    """The columns that a pattern such as emb_* or a list such as height,width stands for. Empty for a plain name."""
    if not container.gather or not name or not set(name) & set("*,") or any(e.name == name for e in container.entries):
        return []
    chosen: list[Entry] = []
    for pattern in name.split(","):
        matched = [entry for entry in container.entries if fnmatchcase(entry.name, pattern.replace("[", "[[]"))]
        if not matched or not all((entry.numeric or entry.binary) and len(entry.shape) == 1 for entry in matched):
            raise InputError(
                f"{pattern!r} does not name columns of numbers in {container.file.name}, "
                f"which holds {listing(container.entries)}."
            )
        chosen += matched
    return chosen


def one_hot_columns(container: Container, name: str | None) -> Entry | None:
    """The columns that a pattern or a list names, or else all of a table that has only identifiers beside them."""
    columns = matching_columns(container, name) if name else _flags(container)
    if not container.gather or not columns:
        return None
    if len(columns) == 1:
        return columns[0] if name else None
    titles = [entry.name for entry in columns]
    entry = replace(container.gather(columns), class_names=None if all(map(str.isdigit, titles)) else titles)
    return entry if name or _starts_one_hot(entry) else None


def _flags(container: Container) -> list[Entry]:
    columns = [entry for entry in container.entries if not entry.distinct]
    labelled = [names.as_labels(entry.name) for entry in columns].count(names.Match.USUAL) == 1
    return columns if all(entry.binary for entry in columns) and not labelled else []


def _starts_one_hot(entry: Entry) -> bool:
    ones = (entry.rows().read(0, SAMPLE_ROWS) == 1).sum(axis=1)
    return bool(ones.max() == 1 and ones.mean() > 0.75)
