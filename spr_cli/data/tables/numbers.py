"""Numbers as text: the decimal mark, lists in one cell, and which columns can become numbers with nothing lost."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from spr_cli.core.messages import Message
from spr_cli.data.labels.classes import MISSING_NUMBERS
from spr_cli.data.tables.values import to_numpy

MISSING = sorted({"", "NaN", "None"} | MISSING_NUMBERS | set(map(str.upper, MISSING_NUMBERS)))
TRUTH = {"false": 0, "true": 1}
DATE = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{2,4}")
# Amounts such as $1,234.50 make a column of numbers too: better refused than dropped unnoticed.
NUMBER_LIKE = re.compile(
    r"[-+−(]?[$€£]?[-+]?[0-9.,][0-9.,'\s]*([eE][-+]?[0-9]+)?\s?[-%€)]?|[-+]?inf(inity)?", re.IGNORECASE
)
EITHER = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # a fraction, or thousands
FRACTION = re.compile(r"[-+−]?[0-9]*([.,])[0-9]+([eE][-+]?[0-9]+)?")
GROUPED = re.compile(r"[-+−]?[1-9][0-9]{0,2}(?:([.,'’\s])[0-9]{3})(?:\1[0-9]{3})*(?:(?!\1)([.,])[0-9]*)?")
OTHER_MARK = {".": ",", ",": "."}
SHORTEST_BARE_LIST = 8  # fewer numbers in a cell with no brackets may be a box, a date or an amount
LIST = re.compile(r"(?:tensor\(|array\()?[\[({]+(.*?)[\])}].*", re.DOTALL)
SCALAR = re.compile(r"(?:np\.\w+|tensor)\(([^()\[\],]*)(?:,[^()]*)?\)")  # np.float32(0.1), as NumPy 2 prints it
INNER_BRACKETS = re.compile(r"\],?\s*\[+|\]+(?=\])")
SPACED = re.compile(r"[0-9][\s;]+[-+]?[0-9]")
# A leading zero, a plus, or more digits than a number holds, marks a code. So may a last zero: 1.10 is not 1.1.
WHOLE = r"0|-?[1-9][0-9]*"
DECIMAL = r"-?(?:(?:(?:0|[1-9][0-9]{0,14})|(?:0|[1-9][0-9]{0,16})\.[0-9]{1,22})(?:e[+-]?[0-9]{1,3})?|inf)"
CODE = r"^[+-]?0[0-9]|^\+[0-9]+$|^-?[0-9]{16,}$"
LAST_ZERO = r"\.[0-9]+0$"


@dataclass
class NotANumber(Exception):
    what: str
    row: int = 0
    kind: str = "bad_input"


def is_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_NUMBERS


def look_numeric(cells: Sequence[str]) -> bool:
    return 2 * sum(map(bool, map(NUMBER_LIKE.fullmatch, cells))) > len(cells) and not DATE.fullmatch(cells[0])


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way, as 0,5 and 1.234,5 can and 1.588 cannot."""
    for cell in cells:
        if (match := FRACTION.fullmatch(cell)) and not EITHER.fullmatch(cell):
            return match[1]
        if (match := GROUPED.fullmatch(cell)) and (match[2] or cell.count(match[1]) > 1):
            return match[2] or OTHER_MARK.get(match[1])
    return None


def parse(cell: str, mark: str | None, stated: bool) -> float:
    """One of the cells that PyArrow does not take: with thousands set apart, a truth value, or a fault."""
    if is_missing(cell) or cell.lower() in TRUTH:
        return TRUTH.get(cell.lower(), np.nan)
    own = decimal_mark([cell])
    if mark := mark or own or (None if EITHER.fullmatch(cell) else "."):
        found = GROUPED.fullmatch(cell) if stated or mark in (",", own) else None
        digits = cell.replace(found[1], "") if found and found[1] != mark and found[2] in (None, mark) else cell
        with suppress(ValueError):
            if OTHER_MARK[mark] not in digits and "_" not in digits:
                return float(digits.replace(",", ".").replace("−", "-"))
    if not stated and re.fullmatch(r"[-+−]?[0-9.,]*[0-9]", cell):
        text = (
            "{cell!r}, whose marks may set apart thousands or decimals; "
            "give the decimal mark, as in {option.decimal:,} or {option.decimal:.}"
        )
        raise NotANumber(Message("cell", text, cell=cell[:40]), kind="decimal_mark_in_doubt")
    raise NotANumber(f"{cell[:40]!r} among the features; write plain numbers, with no unit and one decimal mark")


def column(cells: Any, mark: str | None, stated: bool) -> NDArray[Any]:
    """A column of features. `stated` says that the mark is the user's."""
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return to_numpy(cells.cast(pa.float64()))
    values = dict.fromkeys(texts := cells.to_pylist(), 0.0)
    for cell in values:
        try:
            values[cell] = parse(cell.strip(), mark, stated)
        except NotANumber as error:
            error.row = texts.index(cell)
            raise
    return np.fromiter(map(values.__getitem__, texts), float, len(texts))


def lists(cells: Any, width: int) -> NDArray[Any]:
    """A column with a list of features in each cell."""
    with suppress(pa.ArrowInvalid):
        split = compute.split_pattern(compute.ascii_trim(cells, "[] "), ",")
        if (to_numpy(split.value_lengths()) == width).all():
            return to_numpy(compute.ascii_trim_whitespace(split.flatten()).cast(pa.float64())).reshape(-1, width)
    block = np.full((len(cells), width), np.nan)
    for row, cell in enumerate(cells.to_pylist()):
        if is_missing(cell.strip()):
            continue
        if "..." in (items := list_items(cell) or []):
            raise NotANumber("a list that was cut short with '...' when it was printed; write it with .tolist()", row)
        if len(items) != width:
            raise NotANumber(f"a list of {len(items):,} values, and the first has {width:,}; mend it", row)
        try:
            block[row] = items
        except ValueError:
            try:
                block[row] = [parse(item, ".", False) for item in items]
            except NotANumber as error:
                raise NotANumber(error.what, row, error.kind) from None
    return block


def list_width(cell: str) -> int:
    """How many numbers a cell lists."""
    items = list_items(cell) or []
    return len(items) if NUMBER_LIKE.fullmatch(next(itertools.filterfalse(is_missing, items), "0")) else 0


def list_items(cell: str) -> list[str] | None:
    """The items of a list in one cell, as Python, NumPy and PostgreSQL print it, or as join() does."""
    cell = SCALAR.sub(r"\1", cell) if "(" in cell else cell
    match = LIST.fullmatch((INNER_BRACKETS.sub(" ", cell) if cell.count("[") > 1 else cell).strip())
    inner = match[1] if match else cell
    # Where spaces or semicolons part the numbers, a comma within one is its decimal mark.
    decimal_commas = "," in inner and SPACED.search(inner[:64]) and cell.count("[") < 2 and ", " not in inner
    items = inner.replace(",", "." if decimal_commas else " ").replace(";", " ").split()
    bare = len(items) >= SHORTEST_BARE_LIST and all(map(NUMBER_LIKE.fullmatch, items[:32]))
    return items if match or bare else None


def _plain(cells: Any, mark: str | None) -> Any:
    """With points for decimal marks, in lower case, and null where a number is missing. Any other point spoils it."""
    cells = compute.ascii_lower(compute.ascii_trim_whitespace(cells))
    cells = compute.if_else(compute.is_in(cells, pa.array(MISSING)), None, cells)
    cells = cells if mark == "." else compute.replace_substring(cells, ".", "!")
    return compute.replace_substring(cells, ",", ".") if mark == "," else cells


def as_type(cells: Any, kind: Any, mark: str | None) -> Any:
    try:
        return cells if kind == pa.string() else _plain(cells, mark).cast(kind)
    except pa.ArrowInvalid:  # features with their thousands set apart
        return pa.array(column(cells, mark, stated=bool(mark)), from_pandas=True)


@dataclass
class Spellings:
    """Finds the type that keeps every cell of a column. Features may be spelt in any way that is no code."""

    mark: str | None
    feature: bool
    kinds: list[Any] = field(default_factory=lambda: [pa.int64(), pa.uint64(), pa.bool_(), pa.float64()])
    last_zero: bool = False
    decimals: set[int] = field(default_factory=set)

    def add(self, written: Any) -> None:
        if not self.kinds or not len(cells := _plain(written, self.mark).drop_null()):
            return
        if _all_match(cells, WHOLE):
            self.kinds = [kind for kind in self.kinds if kind != pa.bool_() and _holds(kind, cells)]
        else:
            real = _all_match(cells, DECIMAL) or (self.feature and not _any_match(cells, CODE) and self._reads(written))
            fits = {pa.float64(): real, pa.bool_(): _all_match(cells, "true|false")}
            self.kinds = list(filter(fits.get, self.kinds))
        if pa.float64() in self.kinds:
            self.last_zero |= _any_match(cells, LAST_ZERO)
            point = to_numpy(compute.find_substring(cells, "."))
            self.decimals.update(np.unique((to_numpy(compute.binary_length(cells)) - point)[point > 0]).tolist())

    def _reads(self, cells: Any) -> bool:
        with suppress(NotANumber):
            return bool(len(column(cells, self.mark, stated=bool(self.mark))))
        return False

    @property
    def type(self) -> Any:
        code = self.last_zero and not (self.feature and len(self.decimals) == 1)
        return self.kinds[0] if self.kinds and not code else pa.string()


def _holds(kind: Any, whole: Any) -> bool:
    with suppress(pa.ArrowInvalid):
        return bool(len(whole.cast(pa.int64() if kind == pa.float64() else kind).cast(kind)))
    return False


def _any_match(cells: Any, pattern: str) -> bool:
    return bool(compute.any(compute.match_substring_regex(cells, pattern)).as_py())


def _all_match(cells: Any, pattern: str) -> bool:
    return bool(compute.all(compute.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())
