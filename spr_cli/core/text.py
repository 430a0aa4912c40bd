"""Users' text, made safe to show."""

import re

# Control codes, line separators, marks that reorder text, and the bytes of a name that is not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FORMULA_START = tuple("=+-@＝＋－＠")
NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# What lets a formula reach beyond itself: a function, another program, or another sheet.
REACHES_OUT = re.compile(
    r"""[\w.]\(|\w\s+\(\s*(["(]|\$?[A-Z]{1,3}\$?\d)|\|.*!|['\]]!|\w!\$?[A-Za-z]{1,3}\$?\d""", re.DOTALL
)
ARITHMETIC = re.compile(r'(?=.*[\d"])(\$?[A-Za-z]{1,3}\$?\d++|"[^"]*+"|[-+*/^&<>=%():.,\d\s＋－])++', re.DOTALL)
# One number or several, in any country's spelling.
NUMBERS = re.compile(r"([-+]?[\d.,]++(e[-+]?\d+)?(\s+|$)|[-+]?[\d.]++(e[-+]?\d+)?,)++", re.IGNORECASE)


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would act on spelled out, as in `\\x1b`."""
    return text if text.isprintable() else UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, width: int = 32) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _is_formula(text: str) -> bool:
    bare = text.lstrip("'")  # so that text which already starts with an apostrophe reads back as it was
    return (bare.lstrip().startswith(FORMULA_START) or bare.startswith(("\t", "\r"))) and not NUMBER.fullmatch(bare)


def guard_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. `-1` and `+1` are numbers, and stay."""
    return f"'{text}" if _is_formula(text) else text


def unguard_cell(cell: str) -> str:
    """The inverse of `guard_cell`, for a cell that a CSV reader has already unquoted."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def could_evaluate(text: str) -> bool:
    """Whether a spreadsheet could compute something from a cell. Prose such as `@you thanks` only starts so."""
    bare = text.lstrip()
    if not bare.startswith(FORMULA_START) or NUMBERS.fullmatch(bare):
        return False
    return bare[0] in "=＝" or bool(REACHES_OUT.search(bare) or ARITHMETIC.fullmatch(bare))
