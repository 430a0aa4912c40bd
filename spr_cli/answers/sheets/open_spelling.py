"""Tags and numbers as people write them in a sheet. An answer may name a label that no row has."""

import math
import re
from collections.abc import Iterable

import numpy as np

from spr_cli.answers.sheets.spelling import Classes, as_text, bare, key
from spr_cli.core.labels import NO_CLASS_ANSWER
from spr_cli.core.text import unguard_cell
from spr_cli.data.labels.classes import number
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import JOINERS, Tags, split_tags
from spr_cli.targets.target import OpenTarget

FLAGS = {"0": False, "1": True, "false": False, "true": True}
EITHER = re.compile(r"[-+−]?[1-9][0-9]{0,2}([.,])[0-9]{3}")  # a fraction, or thousands
FRACTION = re.compile(r"[-+−]?[0-9]*([.,])[0-9]+")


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
        cells = {cell: bare(cell).lstrip("'") for cell in column}
        marks = {
            match[1] for text in cells.values() if (match := FRACTION.fullmatch(text)) and not EITHER.fullmatch(text)
        }
        found = (self._number(text, marks) for text in cells.values())
        values = np.array([math.nan if value is None or abs(value) > 1e38 else value for value in found], float)
        return {
            cell: [code] * (code >= 0) for cell, code in zip(cells, self.names.codes_of(values).tolist(), strict=True)
        }

    def _number(self, text: str, marks: set[str]) -> float | None:
        """`marks` are the decimal marks of the cells that leave no doubt."""
        if not (either := EITHER.fullmatch(text)):
            return number(text)
        value = number(text.replace(",", ".")) or 0
        if either[1] == ",":
            return value if marks == {","} else None
        is_usual = self.names.has_thousandths or abs(value) >= self.names.doubt_below
        return value if "." in marks or (is_usual and not marks) else None

    def cell(self, code: int) -> str:
        text = super().cell(code)
        return text if not EITHER.fullmatch(text) or self._number(text, set()) else f"{text}0"

    @property
    def choices(self) -> list[str]:
        return []

    def fault(self, answer: str) -> str:
        if either := EITHER.fullmatch(text := bare(answer)):
            return f"can be read in two ways, as {text.replace(either[1], '')} or as {text}0"
        return "is no plain number"


class TagSpelling(_OpenSpelling):
    names: Tags

    def __init__(self, target: Tags) -> None:
        super().__init__(target)
        self.tags = Classes(target.sets.names, list(map(str, target.values)))

    def read(self, column: Iterable[str]) -> dict[str, list[int]]:
        found = {cell: self._tags_in(cell) if cell.strip() else None for cell in column}
        sets = {cell: tags for cell, tags in found.items() if tags is not None}
        places = np.repeat(np.arange(len(sets)), list(map(len, sets.values())))
        codes = self.names.codes_of(len(sets), places, np.array([tag for tags in sets.values() for tag in tags], int))
        return {cell: [] for cell in found} | {cell: [code] for cell, code in zip(sets, codes.tolist(), strict=True)}

    def _tags_in(self, cell: str) -> list[int] | None:
        text = NO_CLASS_ANSWER if key(cell) == NO_CLASS_ANSWER else unguard_cell(cell.strip())
        if text != NO_CLASS_ANSWER and (tags := self._named(text.split("|"))):  # first, as a name may look like a list
            return tags
        for joiner in (*JOINERS, " "):
            parts = split_tags(text, joiner)
            flags = [FLAGS.get(key(part)) for part in parts]
            # Of two tags, [0, 1] may name both. It is a line of a table only where the data is one.
            is_line = self.names.form == "table" or len(set(flags)) < len(flags) or not self._named(parts)
            if len(flags) == len(self.choices) > 1 and None not in flags and is_line:
                return [tag for tag, flag in enumerate(flags) if flag]
            if (tags := self._named(parts)) is not None:
                return tags
        return None

    def _named(self, parts: list[str]) -> list[int] | None:
        if any("," in part and FRACTION.fullmatch(part) and part not in self.tags.names for part in parts):
            return None  # 2,0 is two tags, and not a way to write 2
        meanings = self.tags.read(parts).values()
        return [meant[0] for meant in meanings] if all(len(meant) == 1 for meant in meanings) else None

    @property
    def choices(self) -> list[str]:
        return list(self.tags.names)

    def fault(self, answer: str) -> str:
        parts = split_tags(bare(answer), "|")
        part = next((part for part, meant in self.tags.read(parts).items() if len(meant) != 1), answer)
        return f"names the unknown tag {part[:32]!r}; the nearest is {self.tags.nearest(part)!r}"
