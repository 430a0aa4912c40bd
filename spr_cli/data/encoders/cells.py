"""The cells of an ordinary table's column, read as numbers, as dates or as the names of categories."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.data.tables import numbers
from spr_cli.data.tables.values import convert, from_numpy, is_number, plain, to_numpy, valid

LONGEST = 200  # characters; the rest of a cell changes nothing
SIGNS = re.compile(r"[$€£¥%]")
DAY = r"^(?P<day>(?:[0-9]{1,4}|[A-Za-z]{3,9})[-./ ](?:[0-9]{1,2}|[A-Za-z]{3,9}),?[-./ ][0-9]{2,4})(?:$|[T ,])"
UNIT = r"^[-+−]?[0-9][0-9.,]*\s?(?P<unit>[\pL°][\pL°/²³ ]{0,11})$"
SPAN = r"^(?:(?P<days>-?[0-9]+) days?,? \+?)?(?P<h>[0-9]+):(?P<min>[0-5][0-9])(?::(?P<s>[0-9]+\.?[0-9]*))?$"
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{2})[0-9:.]*\s*([ap]m)?", re.IGNORECASE)
# %Y also takes two digits, so it comes later.
DATE_FORMATS = tuple(
    form.replace("Y", year) for year in "yY" for form in ("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y", "%Y-%m-%d")
)


def as_text(column: Any) -> Any:
    """Any column as trimmed text, or null."""
    column = plain(column)
    if pa.types.is_duration(column.type):
        column = compute.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), TICKS[column.type.unit])
    if is_number(column.type) or pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    return compute.utf8_slice_codeunits(compute.utf8_trim_whitespace(convert(column, pa.string())), 0, LONGEST)


def distinct(texts: Any) -> tuple[list[str], Ints]:
    """The different cells, and each row's place among them. Every spelling of a missing cell is empty."""
    coded = texts.dictionary_encode(null_encoding="encode")
    cells = coded.dictionary.to_pylist()
    return ["" if cell is None or numbers.is_missing(cell) else cell for cell in cells], to_numpy(coded.indices)


def level(cell: str) -> str:
    """A category, whatever its case, and whether or not a program took it for a number."""
    digits = cell.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else unicodedata.normalize("NFKC", cell).casefold()


def unit_of(texts: Any, least: float) -> str:
    """What follows the number in at least so many cells, as in 39.1 mm."""
    units, places = distinct(compute.extract_regex(texts, UNIT).flatten()[0])
    sizes = np.bincount(places) * np.array(list(map(bool, units)))
    return units[sizes.argmax()] if sizes.max() >= least else ""


def as_numbers(column: Any, mark: str | None, stated: bool, unit: str = "") -> tuple[Floats, numbers.NotANumber | None]:
    """NaN where a cell is no number. The second result is the first one whose decimal mark is in doubt; those are 0.

    A stated mark, or a leading $ or £, settles a cell that can be read in two ways. Times and spans are in seconds.
    """
    if is_number(column.type):
        return to_numpy(column).astype(np.float64), None
    texts = compute.replace_substring_regex(as_text(column), rf"\s?{unit}$", "") if unit else as_text(column)
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            values = np.full(len(texts), np.nan)
            filled = to_numpy(compute.binary_length(texts), 0) > 0
            values[filled] = to_numpy(texts.filter(from_numpy(filled)).cast(pa.float64()))
            return values, None
    fraction = f"([{mark}][0-9]+)?" if mark else ""
    simple, values = _matching(texts, f"^-?[0-9]+{fraction}$"), np.full(len(texts), np.nan)
    values[simple] = to_numpy(compute.replace_substring(texts.filter(from_numpy(simple)), ",", ".").cast(pa.float64()))
    if (timed := _matching(texts, SPAN)).any():
        parts = compute.extract_regex(texts.filter(from_numpy(timed)), SPAN).flatten()
        counts = [to_numpy(compute.utf8_lpad(part, 1, "0").cast(pa.float64())) for part in parts]
        values[timed], simple = np.dot([86_400, 3600, 60, 1], counts), simple | timed
    cells, places = distinct(texts.filter(from_numpy(~simple)))
    parsed, doubt = np.full(len(cells), np.nan), None
    for k, written in enumerate(cells):
        cell, english = SIGNS.sub("", written).strip(), mark != "," and written.lstrip("-")[:1] in ("$", "£")
        own = numbers.decimal_mark([cell]) if stated else None
        try:
            parsed[k] = numbers.parse(cell, own or ("." if english else mark), stated or english)
        except numbers.NotANumber as error:
            if not stated and (numbers.GROUPED.fullmatch(cell) or numbers.FRACTION.fullmatch(cell)):
                parsed[k] = 0
                if not doubt:
                    doubt, error.row = error, int(np.flatnonzero(~simple)[np.argmax(places == k)])
    values[~simple] = parsed[places]
    return values, doubt


def _matching(texts: Any, pattern: str) -> Mask:
    return to_numpy(compute.match_substring_regex(texts, pattern), False).astype(bool)


def as_days(texts: Any, form: str) -> Floats:
    """Days since 1970 by the clock as it is written, or NaN where a cell is no date of this form."""
    day = compute.replace_substring_regex(compute.extract_regex(texts, DAY).flatten()[0], ",?[./ ]", "-")
    seconds = compute.strptime(day, form, "s", error_is_null=True).cast(pa.int64())
    days = np.where(valid(seconds), to_numpy(seconds, 0) / 86_400, np.nan)
    clocks, places = distinct(compute.replace_substring_regex(texts, DAY + r"|:[0-9]{2}\.[0-9]+", ""))
    return np.asarray(days + np.array([_time_of_day(clock) for clock in clocks])[places])


def _time_of_day(clock: str) -> float:
    if not (found := CLOCK.search(clock)):
        return 0
    hour = int(found[1]) % 12 + 12 * (found[3].lower() == "pm") if found[3] else int(found[1])
    return (hour + int(found[2]) / 60) / 24


def date_format(texts: Any, least: float) -> str | None:
    """The form that reads the most cells, if that is at least so many."""
    if _matching(texts, DAY).sum() < least:
        return None
    counts = [np.isfinite(as_days(texts, form)).sum() for form in DATE_FORMATS]
    return DATE_FORMATS[np.argmax(counts)] if max(counts) >= least else None
