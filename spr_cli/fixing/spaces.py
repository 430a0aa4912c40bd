"""Tags and numbers as vectors, for the model that corrects them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.fixing.open_model import Notes, records
from spr_cli.ranking.numbers import NumberScores
from spr_cli.ranking.tags import TagScores
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags

EDITS = 4  # the most tags that the model changes in a row
FARTHEST = 6  # spreads; a value beyond them says no more of the true one


def notes_of(scores: TagScores | NumberScores) -> Notes:
    """With no codes yet. Where the method refused to judge, they say nothing."""
    chance = np.nan_to_num(scores.p_clean, nan=0.5).astype(np.float32)
    both = {"code": np.empty(len(chance), np.int32), "p_clean": chance}
    if isinstance(scores, TagScores):
        return records(**both, tags=scores.fault_tags, chances=np.nan_to_num(scores.fault_chances))
    return records(**both, expected=scores.expected, spread=scores.spread)


@dataclass(frozen=True)
class TagSpace:
    """A coordinate for each tag, in which 1 adds it and -1 takes it away."""

    target: Tags

    def _table(self, codes: Ints) -> Floats:
        return self.target.sets.table(codes).astype(np.float32)

    def terms(self, notes: Notes) -> tuple[Floats, Floats]:
        has = self._table(notes["code"])
        np.put_along_axis(faults := np.zeros_like(has), notes["tags"], notes["chances"], axis=1)
        expected, roots = faults * (1 - 2 * has), np.sqrt(faults)
        return np.stack([expected, has, faults * has, roots * has, roots * (1 - has)]), has + expected / 2

    def changes(self, notes: Notes, answers: Ints) -> Floats:
        return self._table(answers) - self._table(notes["code"])

    def propose(self, notes: Notes, changes: Floats) -> tuple[NDArray[Any], Floats, Floats]:
        faults = (changes * (1 - 2 * self._table(notes["code"]))).clip(0, 1)
        tags = np.argpartition(-faults, count := min(EDITS, faults.shape[1]) - 1, axis=1)[:, : count + 1]
        edits = np.where(np.take_along_axis(faults, tags, axis=1) > 0.5, tags, -1).astype(np.int32)
        return edits, 2 * np.linalg.norm(faults, axis=1), 2 * np.linalg.norm(np.minimum(faults, 1 - faults), axis=1)

    def edited(self, notes: Notes, edits: NDArray[Any]) -> Ints:
        return self.target.toggled(notes["code"], np.nonzero(edits >= 0)[0], edits[edits >= 0])


@dataclass(frozen=True)
class NumberSpace:
    """One coordinate, whose unit is the row's spread and the tolerance together."""

    target: Numbers
    centre: float
    spread: float  # of all the values

    @classmethod
    def of(cls, target: Numbers, codes: Ints) -> "NumberSpace":
        low, centre, high = np.percentile(target.values[codes], [16, 50, 84]).tolist()
        return cls(target, centre, max((high - low) / 2, target.tolerance))

    def _frame(self, notes: Notes) -> tuple[Floats, Floats, Floats, Floats]:
        """The given value, the expected one, the unit, and how many of those the two lie apart."""
        given, unknown = self.target.values[notes["code"]].astype(np.float64), np.isnan(notes["expected"])
        expected = np.where(unknown, self.centre, notes["expected"])
        unit = np.hypot(np.where(unknown, self.spread, notes["spread"]), self.target.tolerance)
        return given, expected, unit, ((given - expected) / unit).clip(-FARTHEST, FARTHEST)

    def terms(self, notes: Notes) -> tuple[Floats, Floats]:
        _, expected, _, off = self._frame(notes)
        level = ((expected - self.centre) / self.spread).clip(-FARTHEST, FARTHEST)
        terms = np.stack([(notes["p_clean"] - 1) * off, off, level, np.ones(len(off))], dtype=np.float32)
        return terms[:, :, None], terms[[0, 2]].T

    def changes(self, notes: Notes, answers: Ints) -> Floats:
        _, expected, unit, off = self._frame(notes)
        changes = (self.target.values[answers] - expected) / unit - off
        most = max(3 * np.quantile(abs(changes), 0.9), 2 * FARTHEST)  # an answer may be mistyped
        return np.asarray(changes.clip(-most, most)[:, None])

    def propose(self, notes: Notes, changes: Floats) -> tuple[NDArray[Any], Floats, Floats]:
        given, expected, unit, off = self._frame(notes)
        values, p, tolerance = expected + unit * (off + changes[:, 0]), notes["p_clean"], self.target.tolerance
        doubt = np.log(unit / tolerance * np.sqrt(1 + p * (1 - p) * off**2))
        return values, abs(values - given) / tolerance, doubt

    def edited(self, notes: Notes, edits: NDArray[Any]) -> Ints:
        return self.target.codes_of(self.target.rounded(edits))
