"""Labels that a table keeps one-hot, in a column for each class, as pandas.get_dummies writes them."""

from dataclasses import replace

from spr_cli.data.discovery import names
from spr_cli.data.discovery.feature_columns import matching_columns
from spr_cli.data.formats.container import Container, Entry

SAMPLE_ROWS = 256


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
