"""The columns of a CSV file or of JSON Lines, all in one pass."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.data.formats.container import Entry
from spr_cli.data.formats.text.table import NUL, TextTable
from spr_cli.data.labels.classes import MISSING_NUMBERS
from spr_cli.data.tables.table import batch_rows
from spr_cli.data.tables.values import UNKNOWN, Batch, objects

CELL_BYTES = 128
# A leading zero, a phone number's plus, or more digits than the type holds, marks a code and not a quantity.
NO_PHONE = r"(?!\+[0-9]{7,}+(?!\.))"
CELLS = {
    "i": NO_PHONE + r"[+-]?(?:0|[1-9][0-9]{0,17})",
    "f": NO_PHONE + r"[+-]?(?:(?:(?:0|[1-9][0-9]{0,14})|(?:0|[1-9][0-9]*)?\.[0-9]+|[0-9]\.)(?:e[+-]?[0-9]+)?|inf)",
    "b": r"true|false",
}
MISSING = "|".join(["", *map(re.escape, MISSING_NUMBERS)])
WHOLE = {kind: re.compile(rf"(?: *(?:{cell}) *\0)*+", re.IGNORECASE) for kind, cell in CELLS.items()}
WITH_GAPS = {kind: re.compile(rf"(?: *(?:{cell}|{MISSING}) *\0)*+", re.IGNORECASE) for kind, cell in CELLS.items()}
DTYPES = {"i": np.int64, "f": np.float64, "b": np.bool_}
SWAP_MARKS = str.maketrans(",.", ".,")


def _cells(table: TextTable) -> Iterator[NDArray[Any]]:
    lines, step = itertools.chain.from_iterable(table.batches()), batch_rows(CELL_BYTES * table.width)
    while batch := list(itertools.islice(lines, step)):
        yield objects(NUL.join(batch).split(NUL)).reshape(-1, table.width)


class TextColumns:
    """A column is of numbers or of truth values only if every cell in it is, which takes a pass to find."""

    def __init__(self, table: TextTable, entries: Mapping[str, Entry], typed: bool, decimal_comma: bool) -> None:
        self._table, self._decimal_comma = table, decimal_comma
        self._places = {name: place for place, name in enumerate(entries)}
        possible = [name for name, e in entries.items() if typed and e.width == 1 and (e.numeric or e.binary)]
        self._kinds, self._gaps = {name: list(CELLS) for name in possible}, set[str]()
        for cells in _cells(table) if possible else ():
            for name in possible:
                self._narrow(name, self._joined(cells, name))

    def _joined(self, cells: NDArray[Any], name: str) -> str:
        text = NUL.join(cells[:, self._places[name]].tolist()) + NUL
        return text.translate(SWAP_MARKS) if self._decimal_comma else text

    def _narrow(self, name: str, text: str) -> None:
        kinds = self._kinds[name]
        while kinds and not WHOLE[kinds[0]].fullmatch(text):
            if WITH_GAPS[kinds[0]].fullmatch(text):
                self._gaps.add(name)
                break
            kinds.pop(0)
        if kinds and kinds[0] != "b" and "b" in kinds and re.search("[0-9]", text):
            kinds.remove("b")

    def empty(self, name: str) -> NDArray[Any]:
        kinds = self._kinds.get(name)
        return np.empty(0, DTYPES[kinds[0]]) if kinds and name not in self._gaps else UNKNOWN

    def _column(self, cells: NDArray[Any], name: str) -> NDArray[Any]:
        if not (kinds := self._kinds.get(name)):
            return cells[:, self._places[name]]
        texts = self._joined(cells, name).lower().replace(" ", "").split(NUL)[:-1]
        parse: Any = {"i": int, "f": float, "b": "true".__eq__}[kinds[0]]
        if name in self._gaps:
            return objects(parse(text) if text and text not in MISSING_NUMBERS else None for text in texts)
        return np.fromiter(map(parse, texts), DTYPES[kinds[0]], len(texts))

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return ({name: self._column(cells, name) for name in names} for cells in _cells(self._table))


def json_keys(records: Iterator[Any]) -> list[str]:
    """A key may first appear on any line."""
    keys: dict[str, object] = {}
    for record in records:
        keys.update(record if isinstance(record, dict) else {})
    return list(keys)


def json_batches(records: Iterator[Any], names: Sequence[str], width: int) -> Iterator[Batch]:
    while batch := list(itertools.islice(records, batch_rows(CELL_BYTES * width))):
        batch = [record if isinstance(record, dict) else {} for record in batch]
        yield {name: objects(record.get(name) for record in batch) for name in names}
