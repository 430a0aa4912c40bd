"""Stored values as a short list of distinct ones, and a small number for each row."""

import json
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.data.checks import size_limits
from spr_cli.targets.numbers import sensible_tolerance

Value = bool | int | float | str | None
COUNTED_RANGE = 1 << 20
LISTS = (list, tuple, set, frozenset, np.ndarray)


def decode(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def as_value(stored: object) -> Value:
    """Whole numbers as int, bytes as text, and every kind of missing as None."""
    if isinstance(stored, np.generic):
        stored = float(stored) if isinstance(stored, np.floating) else stored.item()
    if isinstance(stored, bytes):
        stored = decode(stored)
    if isinstance(stored, str):
        return stored.strip() or None
    if isinstance(stored, float):
        return None if stored != stored else int(stored) if stored.is_integer() else stored
    if stored is None or isinstance(stored, int):
        return stored
    return None if type(stored).__name__ in ("NAType", "NaTType") else str(stored)


def as_text(stored: object) -> str:
    """Text exactly as it is stored, and a number in its plainest spelling."""
    if isinstance(stored, bytes | str):
        return decode(stored) if isinstance(stored, bytes) else stored
    if isinstance(stored, LISTS) and getattr(stored, "shape", None) != ():  # an answer's tags
        return json.dumps(list(map(as_value, stored)))
    value = as_value(stored)
    return "" if value is None else str(value)


def needs_tolerance(where: str, what: str, values: Floats, may_be_classes: bool = False) -> InputError:
    text = (
        "{where} {what}. Say how far a value may lie from the true one and still be right; for this data, try "
        "{option.tolerance:{tolerance:.15g}}."
    )
    text += " If they are classes, say {option.target:classes}." * may_be_classes
    return InputError.of("continuous_labels", text, where=where, what=what, tolerance=sensible_tolerance(values))


def continuous(where: str, example: object, values: Floats) -> InputError:
    return needs_tolerance(where, f"holds continuous values, such as {example}, not classes", values)


def several_labels(where: str, detail: str) -> InputError:
    text = (
        "{where} has several labels a row ({detail}). For multi-label data, say {option.target:tags}. "
        "If they are several people's answers, give them as {option.votes}."
    )
    return InputError.of("several_labels", text, where=where, detail=detail)


def structured(where: str, example: object) -> InputError:
    return InputError(
        f"{where} holds objects, such as {str(example)[:40]}, which may hold several labels; "
        "write one plain label a row, or a list of tags."
    )


def _distinct_numbers(where: str, block: NDArray[Any]) -> tuple[list[Any], Ints]:
    if block.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            odd = (block != np.rint(block)) & ~np.isnan(block) | np.isinf(block)
        if odd.any():
            raise continuous(where, block[odd][0], block)
    low, high = block.min().item(), block.max().item()
    if block.dtype.kind != "b" and high - low < COUNTED_RANGE and abs(low) < 2**53:  # false for NaN
        offsets = block.astype(np.intp) - int(low)
        present = np.bincount(offsets) > 0
        return (np.flatnonzero(present) + int(low)).tolist(), (np.cumsum(present, dtype=np.int32) - 1).take(offsets)
    values, inverse = np.unique(block, return_inverse=True)
    return values.tolist(), inverse


def _distinct_objects(where: str, block: NDArray[Any]) -> tuple[list[Any], Ints]:
    items = block.tolist()
    try:
        places = {value: k for k, value in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        odd = next(item for item in items if not isinstance(item, Hashable) or isinstance(item, tuple))
        raise (structured(where, odd) if isinstance(odd, dict) else several_labels(where, "each is a list")) from error
    return list(places), np.fromiter(map(places.__getitem__, items), np.int32, len(items))


def encode(where: str, blocks: Iterable[NDArray[Any]], free: bool = False) -> tuple[list[Value], Ints]:
    """The distinct values, and for each row its place among them. `free` lifts the limits that classes have."""
    places: dict[Value, int] = {}
    parts = []
    for block in blocks:
        if block.dtype.kind not in "biufOSUT":
            raise InputError(f"{where} holds {block.dtype.name} values, which cannot be classes; name other labels.")
        try:
            values, inverse = (_distinct_numbers if block.dtype.kind in "biuf" else _distinct_objects)(where, block)
        except (UnicodeError, SystemError) as error:
            raise InputError(f"{where} holds damaged text; copy or write it again.") from error
        values = [as_value(value) for value in values]
        check_length(where, (value for value in values if isinstance(value, str) and not free))
        table = np.array([places.setdefault(value, len(places)) for value in values], np.int32)
        if len(places) > size_limits.MAX_CLASSES + 16 and not free:  # some values stand for "unlabelled"
            raise too_many_classes(where)
        parts.append(recoded(inverse, table))
    return list(places), parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts])


def flattened(cells: Iterable[object]) -> tuple[Ints, NDArray[Any]]:
    """The length of each list, or -1 for a missing one, and the items of all. Anything else is a list of one."""
    lists = [cell if isinstance(cell, LISTS) else None if as_value(cell) is None else [cell] for cell in cells]
    items = np.fromiter((item for each in lists if each is not None for item in each), object)
    return np.array([-1 if each is None else len(each) for each in lists], np.int64), items


def recoded(codes: Ints, table: Ints) -> Ints:
    """`table[codes]`. Labels are often numbered from 0 already, and a hundred million are worth not copying."""
    return codes if codes.dtype == table.dtype and np.array_equal(table, np.arange(len(table))) else table[codes]


def too_many_classes(where: str) -> InputError:
    text = (
        "{where} has more different values than the limit of {limit:,} classes; "
        "if they are identifiers, name the labels with {option.labels}, and if measurements, give {option.tolerance}."
    )
    return InputError.of("too_many_classes", text, where=where, limit=size_limits.MAX_CLASSES)


def check_length(where: str, names: Iterable[str]) -> None:
    if len(longest := max(names, key=len, default="")) > (limit := size_limits.MAX_LABEL_LENGTH):
        text = (
            "{where} has a label of {length:,} characters ({start!r}...), past the limit of {limit:,}; "
            "name the labels with {option.labels}, or shorten them."
        )
        raise InputError.of("label_too_long", text, where=where, length=len(longest), start=longest[:30], limit=limit)
