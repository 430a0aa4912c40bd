"""The user's own class probabilities: a row for each stored row, and a column for each class."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, take
from spr_cli.data.address import Address, parse_address
from spr_cli.data.checks.column_order import check_not_swapped
from spr_cli.data.dataset import Dataset, FromFiles, StoredLabels
from spr_cli.data.discovery.arrays import choose_features
from spr_cli.data.discovery.columns import matching_columns
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.from_arrays import rows_from_array
from spr_cli.data.id_sources import check_same_order
from spr_cli.data.labels.classes import number
from spr_cli.data.loader import SourceLoader, and_others, origin_of
from spr_cli.data.storage.files import open_file
from spr_cli.data.storage.layouts import join

ROUNDING = 0.05  # how far past 1 a row's sum may lie


@dataclass(frozen=True)
class ClassColumns:
    """The usable rows, with the columns in the order of the classes. Any read refuses what is no probability."""

    whole: Rows
    index: Ints
    columns: Ints
    where: str

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.columns)

    @property
    def grain(self) -> int:
        return self.whole.grain

    def read(self, start: int, stop: int) -> Floats:
        block = take(self.whole, index := self.index[start:stop])
        with np.errstate(all="ignore"):
            bad = ~((block >= 0).all(axis=1) & (block.sum(axis=1) <= 1 + ROUNDING))
        if bad.any():
            text = (
                "Row {row} of {where} holds no class probabilities, which are at least 0 and add up to at most 1. "
                "Fill in any gaps, and put logits through a softmax."
            )
            raise InputError.of("bad_probabilities", text, row=int(index[bad.argmax()]), where=self.where)
        return block.take(self.columns, axis=1)


@dataclass(frozen=True)
class Probabilities(FromFiles):
    rows: ClassColumns  # the data set's rows by its classes
    warnings: tuple[Message, ...] = ()


def read_probabilities(source: str, dataset: Dataset) -> Probabilities:
    address, loader, entries, parts, origins = parse_address(source), SourceLoader(), [], [], []
    own = [Address(origin.file.name, address.name) for origin in dataset.given.origins]
    for file, name in address.matches() if address.file else own:
        with open_container(open_file(file), name) as container:
            entries.append(_entry(container, name, dataset))
            parts.append(entries[-1].rows())
            origins.append(origin_of(container, entries[-1]))
            (loader.track_separate if address.file else loader.track)(container)
        if (entries[-1].columns, entries[-1].width) != (entries[0].columns, entries[0].width):
            text = "{other} has other columns than {first}; give every file the same, in the same order."
            raise InputError.of("probability_columns", text, first=entries[0].where, other=entries[-1].where)
    rows = _matched(join(parts), entries[0].columns, and_others(entries[0].where, len(entries)), dataset)
    check_same_order(dataset.given, origins, loader.warnings)
    check_not_swapped(rows, dataset.labels)
    return Probabilities(rows, tuple(loader.capped_warnings()), inputs=tuple(loader.inputs))


def probabilities_from_array(array: Any, dataset: Dataset) -> Probabilities:
    names = [str(name) for name in getattr(array, "columns", ())]
    rows = _matched(rows_from_array(array, "probs"), names, "probs", dataset)
    check_not_swapped(rows, dataset.labels)
    return Probabilities(rows)


def _entry(container: Container, name: str | None, dataset: Dataset) -> Entry:
    """Of a table, the columns that are named for the classes, whatever else it holds."""
    if container.gather and (chosen := matching_columns(container, name)):
        return container.gather(chosen)
    if container.gather and not name:
        numbers = [entry for entry in container.entries if entry.numeric and len(entry.shape) == 1]
        if len(places := _by_name([entry.name for entry in numbers], dataset.given)) == dataset.labels.classes:
            return container.gather([numbers[place] for place in sorted(places.values())])
    entry = choose_features(container, name)
    return entry.with_length(dataset.stored_rows) or entry


def _matched(whole: Rows, names: Sequence[str], where: str, dataset: Dataset) -> ClassColumns:
    (rows, width), given, classes = whole.shape, dataset.given, dataset.labels.classes
    if rows != dataset.stored_rows:
        text = "{where} has {rows:,} rows, and the features have {due:,}; give one for each, in the same order."
        raise InputError.of("probability_rows", text, where=where, rows=rows, due=dataset.stored_rows)
    places = _by_name(names, given) if len(names) == width else {}
    if len(places) == classes:
        return ClassColumns(whole, dataset.index, np.array([places[k] for k in range(classes)]), where)
    # Numbers in a header are often mere positions, but a class's own name is no accident.
    if any(
        number(name := given.names[k]) is None and name.casefold() in names[at].casefold() for k, at in places.items()
    ):
        missing = given.labels.mention(k for k in range(classes) if k not in places)
        text = "{where} has columns named for some classes, but none for {classes}; add or rename them."
        raise InputError.of("probability_columns", text, where=where, classes=missing)
    values: Any = given.values
    if width == classes:
        columns = np.argsort(np.argsort(np.array(values)))
    elif all(isinstance(value, int) and 0 <= value < width for value in values):
        columns = np.array(values, np.intp)
    else:
        text = (
            "{where} has {width:,} column(s) for {classes:,} classes; give a column for each class, "
            "named for it or in the order of the sorted labels."
        )
        raise InputError.of("probability_columns", text, where=where, width=width, classes=classes)
    return ClassColumns(whole, dataset.index, columns, where)


def _by_name(names: Sequence[str], given: StoredLabels) -> dict[int, int]:
    """Each class's column. The names may share a start, an end or both, as with p_cat, cat_prob and P(cat)."""
    best: dict[int, int] = {}
    affixes = Counter(pair for name in names for pair in _affixes(name))
    for start, end in (pair for pair, count in affixes.most_common() if count > 1):
        fitting = ((k, name) for k, name in enumerate(names) if name.startswith(start) and name.endswith(end))
        found = {given.code_of(name.removeprefix(start).removesuffix(end)): k for k, name in fitting}
        best = max(best, {code: place for code, place in found.items() if code is not None}, key=len)
        if len(best) == len(given.names):
            break
    return best


def _affixes(name: str) -> Iterator[tuple[str, str]]:
    """What may stand before and after a class's name in it."""
    marks = [mark.start() for mark in re.finditer(r"[_.:=()\[\]\s]", name)]
    for before, after in combinations([-1, *marks, len(name)], 2):
        yield name[: before + 1], name[after:]
