"""Recognising class names and row numbers after a person and a spreadsheet have had them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from difflib import get_close_matches

from spr_cli.core.text import guard_cell, unguard_cell

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"(0|-?[1-9]\d{0,10})([.,]\d*[1-9])?|-0[.,]\d*[1-9]", re.ASCII)
GROUPED = re.compile(r"\d{1,3}([,' ]\d{3})+", re.ASCII)
MONTH = r"(jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)"
DATE_OR_AMOUNT = re.compile(
    rf"\d+([-/:]\d+){{1,2}}|\d+(\.\d+){{2}}|[\d.]+ ?(%|[ap]m)|\$[\d.]+|\(\d+\)|{MONTH}[- ]?\d+|\d+[- ]?{MONTH}", re.I
)
SHOWN_DIGITS = 11  # a spreadsheet saves a longer number in the form 1.23457E+11
SHORTENINGS = (Context(6, ROUND_HALF_UP), Context(15, ROUND_HALF_UP), Context(15, ROUND_DOWN), Context(16), Context(17))
EXACT = Context(1000)


def bare(cell: str) -> str:
    """A cell without stray spaces, or the apostrophe that kept it as text."""
    text = unguard_cell(cell.strip())
    return text[1:] if text.startswith("'") and (_number(text[1:]) is not None or _fragile(text[1:])) else text


def key(text: str) -> str:
    """One spelling for all that differ only in case, spacing, encoding or the way a number is written."""
    with suppress(UnicodeError):  # UTF-8 that was opened as Windows-1252
        text = text.encode("cp1252").decode()
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split()).lstrip("'")
    digits = text.removesuffix("%")
    number = _number(digits.strip())
    return text if number is None else _written(number, EXACT) + text[len(digits) :]


def whole_number(cell: str) -> int | None:
    text = " ".join(cell.split()).lstrip("'")
    number = _number(re.sub(r"\D", "", text) if GROUPED.fullmatch(text) else text)
    return int(number) if number is not None and 0 <= number < 1 << 62 and number == int(number) else None


def as_text(text: str) -> str:
    """Put an apostrophe before a long number or a look-alike of a date, which a spreadsheet would alter for good."""
    return f"'{text}" if _fragile(text) else text


def _fragile(text: str) -> bool:
    number = _number(text)
    if number is None:
        return bool(DATE_OR_AMOUNT.fullmatch(text))
    return (
        max(number.adjusted() + 1, len(number.normalize(EXACT).as_tuple().digits)) > SHOWN_DIGITS or "e" in text.lower()
    )


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def _written(number: Decimal, context: Context) -> str:
    return str(number.normalize(context)) if number else "0"


def _keys(name: str) -> set[str]:
    """The keys of whatever a spreadsheet may make of a name."""
    number = _number(name.strip())
    if number is None or not _fragile(name.strip()):
        return {key(name)}
    return {_written(number, context) for context in (EXACT, *SHORTENINGS)}


class Classes:
    """Finds the classes that a cell may stand for."""

    def __init__(self, names: Sequence[str], values: Sequence[str] = ()) -> None:
        """`values` are what a file stores for the names, such as 3 for "dress". A name goes before a value."""
        self.names, self._values = names, values
        self._by_value = {key(value): [code] for code, value in enumerate(values)}
        self._exact = {name: code for code, name in enumerate(names)}
        self._alike: dict[str, list[int]] = defaultdict(list)
        for code, name in enumerate(names):
            for spelling in _keys(name):
                self._alike[spelling].append(code)

    def alike(self, cell: str) -> list[int]:
        return self._alike.get(key(cell)) or self._by_value.get(key(cell), [])

    def has_twin(self, code: int) -> bool:
        """Whether another class differs from this one only in case, spacing or encoding."""
        return _number(self.names[code]) is None and len(self._alike[key(self.names[code])]) > 1

    def spellings(self, code: int) -> list[str]:
        return [self.names[code], *self._values[code : code + 1]]

    def cell(self, code: int) -> str:
        """How a class is written in a sheet. Where both 7 and 007 are classes, each is marked as text."""
        name = self.names[code]
        clashes = _number(name) is not None and len(self.alike(name)) > 1
        return f"'{name}" if clashes and guard_cell(name) == name else as_text(name)

    def read(self, column: Iterable[str]) -> dict[str, list[int]]:
        """The classes that each cell of a column may mean: none for an unknown name, several for an unclear one."""
        cells = set(column)
        # One 007 shows that the column was kept as text. Without one, any 7 may have been typed as 007.
        intact = {key(cell) for cell in cells if cell.strip() in self._exact and _unusual_number(cell.strip())}
        return {cell: self._meanings(cell, key(cell) in intact) for cell in cells}

    @property
    def choices(self) -> list[str]:
        """What an answer is made of."""
        return list(self.names)

    def nearest(self, cell: str) -> str:
        names = {key(name): name for name in self.names}
        return names[get_close_matches(key(cell)[:100], names, n=1, cutoff=0)[0]]

    def fault(self, answer: str) -> str:
        """Of an answer that means nothing."""
        return f"is no class; the nearest is {self.nearest(answer)!r}"

    def _meanings(self, cell: str, intact: bool) -> list[int]:
        exact = self._exact.get(bare(cell), self._exact.get(cell))
        may_be_respelt = _number(cell.strip()) is not None and not intact
        return self.alike(cell) if exact is None or may_be_respelt else [exact]


def _unusual_number(text: str) -> bool:
    """A number in a form that no spreadsheet would save. `3.0` is no proof, since data frames write that."""
    return _number(text) is not None and not PLAIN_NUMBER.fullmatch(text.removesuffix(".0"))
