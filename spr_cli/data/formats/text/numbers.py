"""Numbers as text: which mark is the decimal one, and lists of numbers in one cell."""

import re
from collections.abc import Iterable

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


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way, as 0,5 and 1.234,5 can and 1.588 cannot."""
    for cell in cells:
        if (match := FRACTION.fullmatch(cell)) and not EITHER.fullmatch(cell):
            return match[1]
        if (match := GROUPED.fullmatch(cell)) and (match[2] or cell.count(match[1]) > 1):
            return match[2] or OTHER_MARK.get(match[1])
    return None


def parse(cell: str, decimal: str, *, grouped: bool) -> float:
    """With `grouped`, thousands may be set apart. Raises ValueError."""
    if grouped and (match := GROUPED.fullmatch(cell)) and match[1] != decimal and match[2] in (None, decimal):
        cell = cell.replace(match[1], "")
    if OTHER_MARK[decimal] in cell or "_" in cell:
        raise ValueError(cell)
    return float(cell.replace(",", ".").replace("−", "-"))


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
