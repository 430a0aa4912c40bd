"""Labels of any kind as a page's script has them: each is its cell of a sheet."""

from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.open_spelling import TagSpelling
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER
from spr_cli.core.text import FORMULA_START, guard_cell, printable
from spr_cli.data import StoredLabels
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.target import CLASSES


class PageLabels:
    """The script gets the classes or the single tags, and never a list of the sets or the numbers."""

    def __init__(self, given: StoredLabels) -> None:
        self._target, self._spelling = given.target, classes_of(given)
        parts = self._spelling.tags if isinstance(self._spelling, TagSpelling) else self._spelling
        self._cells = [_safe(parts.cell(code)) for code in range(len(self._spelling.choices))]
        if parts is not self._spelling:  # -1 is harmless alone, but would start a formula with others after it
            self._cells = [f"'{cell}" if cell.startswith(FORMULA_START) else cell for cell in self._cells]

    @property
    def fields(self) -> dict[str, object]:
        named = zip(self._spelling.choices, self._cells, strict=True)
        return {
            "kind": self._target.kind,
            "choices": [{"name": printable(name), "cell": cell} for name, cell in named],
            "noClass": NO_CLASS_ANSWER,
            "tolerance": self._target.tolerance,
            "doubtBelow": self._target.doubt_below if isinstance(self._target, Numbers) else None,
        }

    def cell(self, code: int) -> str:
        if code < 0:
            return NO_CLASS_ANSWER if code == NO_CLASS else ""
        if isinstance(self._spelling, TagSpelling):
            return "|".join(self._cells[tag] for tag in self._spelling.names.tags_of(code)) or NO_CLASS_ANSWER
        return self._cells[code] if self._target is CLASSES else self._spelling.cell(code)

    def code(self, cell: str) -> int:
        """ValueError for a cell that the script would not make."""
        if cell == NO_CLASS_ANSWER and self._target.kind != "tags":
            return NO_CLASS
        (code,) = [self._cells.index(cell)] if self._target is CLASSES else self._spelling.read([cell])[cell]
        return code

    def respelt(self, answers: list[str]) -> list[str]:
        """An earlier sheet's answers as the script would have made them, where they are plain."""
        meanings = self._spelling.read(filter(None, answers))
        return [self.cell(meant[0]) if len(meant := meanings.get(each, [])) == 1 else _safe(each) for each in answers]


def _safe(text: str) -> str:
    return guard_cell(text.replace("\0", "\\x00")).encode("utf-8", "backslashreplace").decode()
