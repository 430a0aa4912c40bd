"""Which columns of a table go together: as its features, or as one-hot labels."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from spr_cli.core.errors import InputError
from spr_cli.data.discovery import names
from spr_cli.data.formats.container import Cells, Container, Entry, listing

SAMPLE_ROWS = 256
FEW_ROWS = 32
WIDE = 128  # columns of numbers; half as many if they are numbered
MOSTLY = 0.8


def table_features(container: Container, labels: Entry | None) -> list[Entry]:
    """A table's columns, less those that are about a row: its labels, identifier and the like."""
    assert container.gather
    taken = set(labels.columns or [labels.name]) if labels else set()
    others = [entry for entry in container.entries if entry.name not in taken]
    titles = {entry.name for entry in others if entry.numeric}
    reasons = [_why_not(entry, titles) for entry in others]
    # In a few rows, even categories may all differ.
    usable = [
        entry
        for entry, reason in zip(others, reasons, strict=True)
        if not reason and not (entry.distinct and (entry.numeric or entry.length >= FEW_ROWS))
    ]
    if embedding := _embedding([e for e, reason in zip(others, reasons, strict=True) if not reason], usable):
        return [container.gather(embedding)]
    return [_ordinary(container, others, reasons, usable, named=False)] if usable else []


def listed_features(container: Container, name: str | None) -> list[Entry]:
    """The same for the columns that the user lists."""
    if not container.gather or not (listed := matching_columns(container, name, numbers=False)):
        return []
    if all(entry.numeric or entry.binary for entry in listed) and _embedding(listed, listed):
        return [container.gather(listed)]
    return [_ordinary(container, listed, [None] * len(listed), listed, named=True)]


def _why_not(entry: Entry, numbers: set[str]) -> str | None:
    if entry.index or len(entry.shape) > 1 or entry.layout == "lists":
        return "the index" if entry.index else "lists"
    return None if names.is_coordinate(entry.name, numbers) else names.why_no_feature(entry.name, entry.numeric)


def _embedding(columns: list[Entry], usable: list[Entry]) -> list[Entry]:
    """The columns of numbers, if they are a matrix. A gap in one is a fault, and what stands beside it is a note."""
    families: dict[str, list[Entry]] = {}
    for entry in columns:
        if entry.numeric and entry.name[-1:].isdigit() and not (entry.distinct and entry.name.isdigit()):
            families.setdefault(entry.name.rstrip("0123456789"), []).append(entry)
    numbered = [entry for family in families.values() if len(family) > 2 for entry in family]
    fractions = [k for k, entry in enumerate(numbered) if entry.dtype.kind == "f"]
    measured = [entry for entry in usable if entry.numeric]
    # Beside emb_0 to emb_383, a column named age is a note and not a feature.
    if len(numbered) >= MOSTLY * len(measured) and (
        len(numbered) >= WIDE // 2 or len(fractions) >= max(8, len(numbered) / 2, len(usable) - len(numbered))
    ):
        # Where columns have only numbers for names, whole numbers at either end of fractions are labels or identifiers.
        bare = len(fractions) >= len(numbered) - 3 and all(entry.name.isdigit() for entry in numbered)
        if len(fractions) >= WIDE // 2 or not bare or len(usable) - len(measured) <= 1:
            return numbered[fractions[0] : fractions[-1] + 1] if bare else numbered
    return measured if len(measured) > max(WIDE, MOSTLY * len(usable)) else []


def _ordinary(
    container: Container, columns: list[Entry], reasons: Sequence[str | None], usable: list[Entry], *, named: bool
) -> Entry:
    assert container.gather
    assert container.table
    numbers = container.gather([entry for entry in usable if entry.numeric])
    titles = [getattr(entry.store, "names", [entry.name])[0] for entry in columns]  # a CSV's may repeat
    decimal = getattr(numbers.store, "decimal", ".")
    cells = Cells(
        container.table,
        tuple(titles),
        tuple((title, reason) for title, reason in zip(titles, reasons, strict=True) if reason),
        frozenset(entry.name for entry in columns if entry.numeric and entry.distinct),
        frozenset(entry.name for entry in columns if _is_code(entry, container.table.schema)),
        tuple((entry.name, str(next(entry.values())[0])) for entry in columns if entry.layout == "folder name"),
        decimal,
        container.table.states(decimal),
        named,
    )
    return replace(numbers, stored_shape=(numbers.length, max(numbers.width, 1)), cells=cells)


def _is_code(entry: Entry, schema: Any) -> bool:
    stated = entry.name in schema.names and hasattr(schema.field(entry.name).type, "index_type")  # as categories
    return stated or bool(names.words(entry.name) & names.CODES)


def no_features(file: str, held: str, texts: Sequence[str]) -> InputError:
    """`texts` are the columns that may be worth embedding."""
    text = "{file} holds no table of features, only {held}. "
    if texts:
        images = names.as_images(texts[0])
        hint = "images, give {option.images::{name}}" if images else "text, give {option.text::{name}}"
        text += f"To judge the rows by their {hint}. Otherwise give the file of features first."
    else:
        text += "Give the file of features first, or name them as {file}:NAME."
    return InputError.of("no_features", text, file=file, held=held, name=texts[0] if texts else "")


def matching_columns(container: Container, name: str | None, *, numbers: bool = True) -> list[Entry]:
    """The columns that a pattern such as emb_* or a list such as height,width stands for. Empty for a plain name."""
    if not container.gather or not name or not set(name) & set("*,") or any(e.name == name for e in container.entries):
        return []
    chosen: list[Entry] = []
    for pattern in name.split(","):
        matched = [entry for entry in container.entries if fnmatchcase(entry.name, pattern.replace("[", "[[]"))]
        if not matched or not all((e.numeric or e.binary or not numbers) and len(e.shape) == 1 for e in matched):
            raise InputError(
                f"{pattern!r} does not name columns{' of numbers' * numbers} in {container.file.name}, "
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
