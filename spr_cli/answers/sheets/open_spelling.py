"""Tags and numbers as people write them in a sheet. An answer may name a label that no row has."""

import math
from collections.abc import Iterable

import numpy as np

from spr_cli.answers.sheets.spelling import Classes, as_text, bare, key
from spr_cli.core.labels import NO_CLASS_ANSWER
from spr_cli.data.labels.classes import number
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import JOINERS, Tags, split_tags
from spr_cli.targets.target import OpenTarget


class _OpenSpelling(Classes):
    def __init__(self, target: OpenTarget) -> None:
        self.names, self._values = target, ()

    def alike(self, cell: str) -> list[int]:
        return self.read([cell])[cell]

    def has_twin(self, code: int) -> bool:
        return False

    def cell(self, code: int) -> str:
        return as_text(self.names[code])


class NumberSpelling(_OpenSpelling):
    names: Numbers

    def read(self, column: Iterable[str]) -> dict[str, list[int]]:
        cells = list(dict.fromkeys(column))
        found = (number(bare(cell).lstrip("'")) for cell in cells)
        values = np.array([math.nan if value is None or abs(value) > 1e38 else value for value in found], float)
        return {
            cell: [code] * (code >= 0) for cell, code in zip(cells, self.names.codes_of(values).tolist(), strict=True)
        }

    @property
    def choices(self) -> list[str]:
        return []

    def fault(self, answer: str) -> str:
        return "is no plain number"


class TagSpelling(_OpenSpelling):
    names: Tags

    def __init__(self, target: Tags) -> None:
        super().__init__(target)
        self._tags = Classes(target.sets.names, list(map(str, target.values)))

    def read(self, column: Iterable[str]) -> dict[str, list[int]]:
        found = {cell: self._tags_in(cell) if cell.strip() else None for cell in column}
        sets = {cell: tags for cell, tags in found.items() if tags is not None}
        places = np.repeat(np.arange(len(sets)), list(map(len, sets.values())))
        codes = self.names.codes_of(len(sets), places, np.array([tag for tags in sets.values() for tag in tags], int))
        return {cell: [] for cell in found} | {cell: [code] for cell, code in zip(sets, codes.tolist(), strict=True)}

    def _tags_in(self, cell: str) -> list[int] | None:
        text = NO_CLASS_ANSWER if key(cell) == NO_CLASS_ANSWER else bare(cell)
        for joiner in (*JOINERS, " "):
            parts = split_tags(text, joiner)
            if len(parts) == len(self.choices) > 1 and set(map(key, parts)) <= {"0", "1"} and text[0] == "[":
                return [tag for tag, part in enumerate(parts) if key(part) == "1"]
            meanings = self._tags.read(parts)
            if all(len(meant) == 1 for meant in meanings.values()):
                return [meant[0] for meant in meanings.values()]
        return None

    @property
    def choices(self) -> list[str]:
        return list(self._tags.names)

    def fault(self, answer: str) -> str:
        parts = split_tags(bare(answer), "|")
        part = next((part for part, meant in self._tags.read(parts).items() if len(meant) != 1), answer)
        return f"names the unknown tag {part[:32]!r}; the nearest is {self._tags.nearest(part)!r}"
