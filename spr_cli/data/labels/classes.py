"""The rules that turn stored labels into classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import READ_VALUES
from spr_cli.data.checks import size_limits
from spr_cli.data.discovery.names import natural
from spr_cli.data.formats.container import Entry
from spr_cli.data.labels.values import (
    Value,
    as_value,
    check_length,
    continuous,
    encode,
    recoded,
    several_labels,
    structured,
    too_many_classes,
)
from spr_cli.targets.target import CLASSES, WANTED, Target

MARKERS = ("-1", "-100", "nan", "NaN", "<NA>")
MISSING_NUMBERS = frozenset({"na", "n/a", "#n/a", "nan", "none", "null", "<na>", "?", "-", ".", "\\n"})
NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
WHOLE = re.compile(r"[+-]?[0-9]{1,40}")
THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
PADDED = re.compile(r"[+-]?0[0-9]+")
PLAIN_MARKS = str.maketrans("‘’“”‐–", "''\"\"--", "\u200b")
LIST = re.compile(r"\[[^,]+,.+\]")
QUOTED_ITEMS = re.compile(r"""["']\s*[,\s]\s*["']""")  # ['a', 'b']
OBJECT = re.compile(r"""\[?\s*\{\s*["'].*["']\s*:""")
JOINS = re.compile(r"\s*[|;,#]\s*|(?<=[0-9])\s+(?=[0-9])")
WRAPPED = (2**8 - 1, 2**16 - 1, 2**32 - 1, 2**64 - 1)  # what -1 becomes in an unsigned type


@dataclass(frozen=True)
class LabelColumn:
    """One file's labels, before any rule is applied."""

    where: str
    values: list[Value]
    places: Ints  # for each row, into `values`
    from_text: bool = False
    class_names: Sequence[str] | None = None
    first_class: int = 0


@dataclass(frozen=True)
class Classes:
    labels: Labels  # a code for every stored row
    values: tuple[Value, ...] = ()  # what is stored for each class
    absent: dict[Value, str] = field(default_factory=dict)  # classes that are named and have no row
    warnings: tuple[Message, ...] = ()
    markers: tuple[str, ...] = ()  # the values that were found, and taken unasked to mean "no label"
    target: Target = CLASSES


def read_column(entry: Entry) -> LabelColumn:
    if not entry.shape:
        raise InputError(f"{entry.where} is a single value, not a label for each row; name other labels.")
    values, places = encode(entry.where, entry.values() if entry.width == 1 else _one_hot(entry))
    if fractions := [value for value in values if isinstance(value, float)]:
        raise continuous(entry.where, fractions[0], np.array(fractions))
    if entry.categories is not None:
        return LabelColumn(entry.where, [category(entry, code) for code in values], places)
    first = entry.first_class if entry.width == 1 else 0
    return LabelColumn(entry.where, values, places, entry.from_text, entry.class_names, first)


def category(entry: Entry, code: Value) -> Value:
    categories = entry.categories or ()
    if code is None or code == -1:
        return None
    if not isinstance(code, int) or not 0 <= code < len(categories):
        raise InputError(f"{entry.where} has the code {code}, and only {len(categories):,} categories; write it again.")
    return as_value(categories[code])


def _one_hot(entry: Entry) -> Iterator[NDArray[Any]]:
    """The place of each row's 1, or NaN for a row that has none."""
    if not entry.numeric:
        raise several_labels(entry.where, f"{entry.width:,} columns of text")
    if entry.width > size_limits.MAX_CLASSES:
        raise too_many_classes(entry.where)
    size_limits.check_shape(entry.where, entry.length, min(entry.width, 1))
    rows, step = entry.store.rows(entry), max(READ_VALUES // entry.width, 1)
    for start in range(0, entry.length, step):
        block = np.nan_to_num(rows.read(start, start + step))
        if (odd := block != np.rint(block)).any():
            raise InputError(
                f"{entry.where} holds continuous values, such as {block[odd][0]:.4g}, in {entry.width:,} columns; "
                "if they are soft labels, save their argmax."
            )
        ones = (block == 1).sum(axis=1)
        if (faulty := (ones > 1) | ((block != 0) & (block != 1)).any(axis=1)).any():
            raise several_labels(entry.where, f"row {start + int(faulty.argmax())} is not one-hot")
        yield np.where(ones, block.argmax(axis=1), np.nan)


def number(text: str) -> int | float | None:
    """The number that some text spells, with a decimal point or a decimal comma."""
    text = text.replace("−", "-")
    if WHOLE.fullmatch(text):
        return int(text)
    if not NUMBER.fullmatch(text) or re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", text):  # 1,000 could be either
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() else value


def _numbers(where: str, texts: set[str], keep_missing: bool) -> dict[str, Value] | None:
    """What each text stands for, if a column is one of numbers. In such a column, NA is a missing value."""
    missing = {text for text in texts if text.lower() in MISSING_NUMBERS}
    found: dict[str, Value] = {text: number(text) for text in sorted(texts - missing)}
    if not found or None in found.values() or any(map(PADDED.fullmatch, found)):
        return None
    if (thousands := [text for text in found if THOUSANDS.fullmatch(text)]) and any(map(WHOLE.fullmatch, found)):
        raise InputError(f"{where} has {thousands[0]} beside whole numbers; write labels with no thousands separator.")
    if fractions := [text for text, value in found.items() if isinstance(value, float)]:
        raise continuous(where, fractions[0], np.array(list(found.values()), float))
    return found | {text: text if keep_missing and text.lower() != "nan" else None for text in missing}


def _parse_numbers(columns: list[LabelColumn], overridden: bool) -> tuple[list[LabelColumn], dict[Value, str]]:
    """Numbers in text as numbers, and the spelling of those that carry a plus sign."""
    texts = {value for column in columns if column.from_text for value in column.values if isinstance(value, str)}
    numbers = _numbers(columns[0].where, texts, overridden)
    if numbers is None:
        return columns, {}
    settled = [
        replace(column, values=[numbers[v] if isinstance(v, str) else v for v in column.values])
        if column.from_text
        else column
        for column in columns
    ]
    return settled, {value: text for text, value in numbers.items() if text[0] == "+" and WHOLE.fullmatch(text)}


def key_of(value: Value) -> Value:
    """What 3, 3.0 and "3" have in common."""
    if isinstance(value, str) and not PADDED.fullmatch(value) and (found := number(value)) is not None:
        return found
    return value


def _markers(columns: list[LabelColumn], unlabelled: Sequence[str] | None) -> set[Value]:
    if unlabelled is not None:
        return {None, *(key_of(str(marker).strip()) for marker in unlabelled)}
    markers = {None, *map(key_of, MARKERS)}
    if {key_of(value) for column in columns for value in column.values} - (markers - {-1}) == {-1, 1}:
        markers.remove(-1)
    return markers


def _naming(column: LabelColumn, markers: set[Value], warnings: list[Message]) -> dict[Value, str]:
    """The stored name of each class number, if the stored names fit the labels."""
    labelled = [value for value in column.values if key_of(value) not in markers]
    numbers = [value for value in labelled if isinstance(value, int)]
    if not column.class_names or not numbers or len(numbers) < len(labelled):
        return {}
    names = [name.strip() for name in column.class_names]
    repeated = Counter(names)
    for first in (column.first_class, 0, 1):
        if first <= min(numbers) and max(numbers) < first + len(names):
            # ImageNet has two classes named crane.
            return {
                k: name if name and repeated[name] == 1 else f"{name} ({k})".strip()
                for k, name in enumerate(names, first)
                if name or k in numbers  # an empty name holds the place of a number that is not in use
            }
    text = (
        "The {count:,} stored class names do not fit the labels in {where}, which run from {low} to {high}, "
        "so classes go by their numbers."
    )
    low, high = min(numbers), max(numbers)
    warnings.append(Message("class_names_unused", text, count=len(names), where=column.where, low=low, high=high))
    return {}


def _check_names(where: str, names: Sequence[str], stated: bool) -> list[Message]:
    """`stated` says that the kind of label is known, so that no name is taken for a set."""
    if len(names) > size_limits.MAX_CLASSES:
        raise too_many_classes(where)
    check_length(where, names)
    if objects := list(filter(OBJECT.match, names)):
        raise structured(where, objects[0])
    if stated:
        return []
    if names and all(name[0] == "[" for name in names) and (lists := list(filter(LIST.fullmatch, names))):
        raise several_labels(where, f"such as {lists[0][:40]}")
    known = set(names)
    for name in (name for name in names if name[0] in "[{(" and name[-1] in "]})"):
        items = re.split(r"[,\s]+", name[1:-1].strip())
        if QUOTED_ITEMS.search(name) or (len(items) > 1 and known.issuperset(items)):
            raise several_labels(where, f"such as {name[:40]}")
    # One name made of others may be a class for mixed cases. Several are sets of labels, as cat|dog is.
    joined = [name for name in names if _is_joined(JOINS.split(name), known)]
    if len(joined) > 1:
        raise several_labels(where, f"such as {joined[0][:40]!r}")
    parts = {part for name in names for part in JOINS.split(name)}
    if example := joined or (len(parts) < len(names) and list(filter(JOINS.search, names))):
        text = (
            "{name!r} is taken as one class. If it joins several tags, say {option.target:tags}, "
            "and otherwise {option.target:classes}."
        )
        return [Message("labels_may_be_tags", text, name=example[0][:40])]
    return []


def _is_joined(parts: list[str], known: set[str]) -> bool:
    numbers = all(part.isdigit() and not PADDED.fullmatch(part) for part in parts)
    return len(parts) > 1 and known.issuperset(parts[:1] if numbers else parts)


def _wrapped_warnings(values: Sequence[Value]) -> list[Message]:
    numbers = sorted(value for value in values if isinstance(value, int))
    if len(numbers) > 2 and numbers[-1] in WRAPPED and numbers[-2] < min(numbers[-1] // 2, 2 * len(numbers)):
        text = "The label {label} is taken as a class; if it means no label, say {option.unlabelled:{label}}."
        return [Message("label_may_mean_unlabelled", text, label=numbers[-1])]
    return []


def _look_alike_warnings(labels: Labels) -> list[Message]:
    alike = defaultdict(list)
    for k, name in enumerate(labels.names):
        looks = name if name.isascii() else unicodedata.normalize("NFKC", name).translate(PLAIN_MARKS)
        alike[key_of(" ".join(looks.casefold().split()))].append(k)
    if twins := [k for group in alike.values() if len(group) > 1 for k in group]:
        text = "Some class names differ only in case, spacing or typography, and are kept apart: {classes}."
        return [Message("similar_class_names", text, classes=labels.mention(twins))]
    return []


def _as_one_type(columns: list[LabelColumn]) -> list[LabelColumn]:
    """True and False as 1 and 0, where another file has its labels as numbers."""
    if not any(type(value) is int for column in columns for value in column.values):
        return columns
    return [replace(each, values=[int(v) if isinstance(v, bool) else v for v in each.values]) for each in columns]


def _mixture_warnings(columns: list[LabelColumn], names_by_column: list[list[str | None]]) -> list[Message]:
    """Files may hold different classes, but hardly numbers in one and words in another."""
    if len(columns) == 1:
        return []
    kinds = {
        frozenset(number(name) is None for name in names if name): column.where
        for column, names in zip(columns, names_by_column, strict=True)
    }
    if (words := kinds.get(frozenset([True]))) and (numbers := kinds.get(frozenset([False]))):
        text = "The labels are numbers in {numbers} and words in {words}, so the two share no class."
        return [Message("mixed_label_types", text, numbers=numbers, words=words)]
    return []


def build_classes(columns: list[LabelColumn], unlabelled: Sequence[str] | None, of_tags: bool = False) -> Classes:
    """Classes for the labels of one or more files, matched across files by name."""
    warnings: list[Message] = []
    columns, spelling = _parse_numbers(_as_one_type(columns), unlabelled is not None)
    markers = _markers(columns, unlabelled)
    stated = {tuple(column.class_names) for column in columns if column.class_names}
    if len(stated) == 1:  # one file's names serve the files that have none
        columns = [replace(column, class_names=next(iter(stated))) for column in columns]
    stored: dict[str, Value] = {}
    named: dict[Value, str] = {}
    names_by_column: list[list[str | None]] = []
    renumbered = False
    for column in columns:
        naming = _naming(column, markers, warnings)
        renumbered = renumbered or any(named.get(value, name) != name for value, name in naming.items())
        named |= naming
        found: list[str | None] = []
        for value in column.values:
            name = naming.get(value) or spelling.get(value) or str(value)
            left_out = key_of(value) in markers or (unlabelled is not None and name in markers)
            found.append(None if left_out else name)
            if not left_out:
                stored.setdefault(name, value)
        names_by_column.append(found)
    doubts = _check_names(columns[0].where, list(stored), of_tags or WANTED.get().kind == "classes")
    if renumbered:  # the files number their classes differently
        stored = {name: name for name in stored}
    if all(isinstance(value, int) for value in stored.values()):
        order = sorted(stored, key=lambda name: int(stored[name] or 0))
    else:
        order = sorted(stored, key=natural)
    labels = Labels(_codes(columns, names_by_column, order), tuple(order))
    absent = {value: name for value, name in named.items() if name not in stored and not {value, name} & markers}
    values = tuple(stored[name] for name in order)
    warnings = [*warnings[:1], *doubts, *_look_alike_warnings(labels), *_mixture_warnings(columns, names_by_column)]
    if unlabelled is not None:
        return Classes(labels, values, absent, tuple(warnings), ())
    met = {str(v) for column in columns for v in column.values if v is not None and key_of(v) in markers}
    return Classes(labels, values, absent, (*warnings, *_wrapped_warnings(values)), tuple(sorted(met)))


def _codes(columns: list[LabelColumn], names_by_column: list[list[str | None]], order: list[str]) -> Ints:
    code_of: dict[str | None, int] = {None: UNLABELLED} | {name: k for k, name in enumerate(order)}
    parts = [
        recoded(column.places, np.array([code_of[name] for name in names], np.int32))
        for column, names in zip(columns, names_by_column, strict=True)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
