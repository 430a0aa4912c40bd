"""The kinds of value that options take, as Python gives them and as they are typed."""

import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *([KMGT])(?:i?B)?", re.IGNORECASE)
LEAST_MEMORY = 16 << 20
MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "point": "."}


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Kind:
    """`check` gives the plain value, and `parse` reads typed text. Both raise ValueError for what is not `wanted`."""

    metavar: str
    wanted: str = ""
    check: Callable[[Any], Any] = _same
    parse: Callable[[str], Any] = _same
    choices: tuple[str, ...] = ()
    is_grid: bool = False


def _such(accepts: Callable[[Any], object], plain: Callable[[Any], Any] = _same) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not accepts(value):
            raise ValueError
        return plain(value)

    return check


def _is(kind: type, value: object) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def number(metavar: str, wanted: str, accepts: Callable[[float], bool]) -> Kind:
    return Kind(metavar, wanted, _such(lambda x: _is(Real, x) and math.isfinite(x) and accepts(x), float), float)


def whole(least: int, most: float = math.inf) -> Kind:
    wanted = f"a whole number from {least} {'upward' if most == math.inf else f'to {most:,}'}"
    return Kind("N", wanted, _such(lambda n: _is(Integral, n) and least <= n <= most, int), int)


def choice(*words: str) -> Kind:
    wanted = f"{', '.join(words[:-1])} or {words[-1]}"
    return Kind("|".join(words), wanted, _such(lambda word: isinstance(word, str) and word in words), choices=words)


def grid(item: Kind, none: str | None = None) -> Kind:
    """Several values to try. They are typed with commas between them, and `none` for None."""

    def check(values: Any) -> tuple[Any, ...]:
        each = values if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
        return tuple(None if value is None and none else item.check(value) for value in each)

    def parse(text: str) -> list[Any]:
        return [None if word.strip().lower() == none else item.parse(word) for word in text.split(",")]

    return Kind(
        "LIST", f"a list in which each is {item.wanted}" + f", or {none}" * bool(none), check, parse, is_grid=True
    )


def _bytes(size: Any) -> int:
    if isinstance(size, str) and (match := SIZE.fullmatch(size.strip())):
        size = float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1)
    if not (_is(Real, size) and LEAST_MEMORY <= size < math.inf):
        raise ValueError
    return int(size)


def _names_file(path: Any) -> bool:
    """`Path` alone would drop a final slash, and read "" as the current folder."""
    return isinstance(path, str | os.PathLike) and os.fspath(path)[-1:] not in ("", "/", os.sep)


def _is_encoding(name: Any) -> bool:
    with suppress(LookupError, ValueError, TypeError):
        return isinstance("a".encode(name).decode(name, "ignore"), str)
    return False


def _mark(wanted: str, accepts: Callable[[str], bool]) -> Kind:
    check = _such(lambda mark: len(mark) == 1 and accepts(mark))
    return Kind("MARK", wanted, lambda text: check(MARKS.get(str(text), str(text))))


SOURCE = Kind("SOURCE")
SHEET = Kind("SHEET")
FILE = Kind("FILE", "the name of a file", _such(_names_file, Path))
MODEL = Kind(
    "NAME",
    "the name of a model, or a folder",
    _such(lambda name: isinstance(name, str | os.PathLike) and name, os.fspath),
)
SWITCH = Kind("", "True or False", _such(lambda on: not hasattr(on, "__len__") and on in (0, 1), bool))
SHARE = number("SHARE", "a share above 0 and below 1, as 0.1 is for 10%", lambda x: 0 < x < 1)
CLOSED_SHARE = number("SHARE", "a share from 0 to 1, as 0.1 is for 10%", lambda x: 0 <= x <= 1)
AMOUNT = number("X", "a number of 0 or more", lambda x: x >= 0)
ROWS = number("N", "a whole number of rows, or a share below 1", lambda n: n >= 0 and (n < 1 or n == int(n)))
MEMORY = Kind("SIZE", "a size of at least 16M, such as 512M or 4G", _bytes)
ENCODING = Kind("NAME", "a known encoding, such as utf-8, cp1251 or shift_jis", _such(_is_encoding))
DELIMITER = _mark("one mark, such as ';', or tab or space", lambda mark: not mark.isalnum() and mark not in '"\r\n')
DECIMAL = _mark("'.' or ','", lambda mark: mark in ".,")
