"""From stored values to labels that are numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.data.formats.container import Entry
from spr_cli.data.labels.classes import Classes, category, number
from spr_cli.data.labels.values import as_text, as_value, needs_tolerance
from spr_cli.data.tables.text import STATED
from spr_cli.targets.numbers import Numbers

MARK_CELLS = 10_000


@dataclass(frozen=True)
class NumberColumn:
    where: str
    values: Floats  # NaN where there is none
    mark: str = "."


def read_numbers(entry: Entry) -> NumberColumn:
    if not entry.shape or entry.width != 1:
        text = "{where} has {width:,} values a row; name one column of numbers with {option.labels}."
        raise InputError.of("bad_input", text, where=entry.where, width=entry.width)
    values, mark = np.concatenate(list(entry.values())), "."
    if entry.categories is not None:
        values = np.array([category(entry, as_value(code)) for code in values.tolist()], object)
    if values.dtype.kind not in "biuf":
        values, mark = _parsed(entry.where, values)
    if (endless := np.isinf(values)).any():
        raise InputError(f"Row {endless.argmax()} of {entry.where} is infinite; mend it, or leave it empty.")
    return NumberColumn(entry.where, values.astype(np.float32 if values.dtype == np.float32 else np.float64), mark)


def _parsed(where: str, cells: NDArray[Any]) -> tuple[Floats, str]:
    """By the rules for features in text."""
    import pyarrow as pa

    from spr_cli.data.tables import numbers

    texts, stated = [as_text(cell).strip() for cell in cells.tolist()], STATED.get().decimal
    mark = numbers.decimal_mark(texts[:MARK_CELLS]) or stated
    try:
        return numbers.column(pa.array(texts, pa.string()), mark, mark == stated is not None), mark or "."
    except numbers.NotANumber as error:
        what = error.what if error.kind != "bad_input" else f"{texts[error.row][:40]!r}; write a plain number"
        raise InputError.of(
            error.kind, "Row {row} of {where} has {what}.", row=error.row, where=where, what=what
        ) from None


def build_numbers(
    columns: Sequence[NumberColumn], unlabelled: Sequence[str] | None, tolerance: float | None
) -> Classes:
    """Only a missing value means no label, unless the user names others: -1 is a number like any other."""
    values = np.concatenate([column.values for column in columns])
    markers = [found for marker in unlabelled or () if (found := number(marker.strip())) is not None]
    values[np.isin(values, np.array(markers, values.dtype))] = np.nan
    if tolerance is None:
        raise needs_tolerance(columns[0].where, "is to be read as numbers", values)
    target = Numbers(tolerance, values, columns[0].mark)
    return Classes(Labels(target.codes_of(values), target), target=target)
