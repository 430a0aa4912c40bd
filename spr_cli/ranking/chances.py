"""Each row's chance of each class, as a table that is worked out only where it is read."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.rows import Rows, take
from spr_cli.ranking.noise.calibration import Calibration
from spr_cli.ranking.scorers.features import MappedRows, mapped_subset
from spr_cli.ranking.scorers.protocol import Scorer, out_of_fold


@dataclass(frozen=True)
class Chances:
    rows: Rows  # as the scorer takes them
    folds: Ints
    scorer: Scorer
    calibration: Calibration
    learnt: Ints  # the column of each class that the scorer knows
    classes: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.folds), self.classes

    @property
    def grain(self) -> int:
        return self.rows.grain

    def read(self, start: int, stop: int) -> Floats:
        return self._of(self.rows.read(start, stop), self.folds[start:stop])

    def take(self, index: Ints) -> Floats:
        return self._of(mapped_subset(self.rows, index).read(0, len(index)), self.folds[index])

    def beside(self, rows: Rows, block: Floats, index: Ints) -> Floats:
        """`take`, where `block` has this index of some rows. If they are the scorer's, they are not read again."""
        if isinstance(self.rows, MappedRows) and self.rows.rows is rows:
            return self._of(self.rows.features(block), self.folds[index])
        return self.take(index)

    def _of(self, block: Floats, folds: Ints) -> Floats:
        chances = np.zeros((len(block), self.classes), np.float32)
        if len(block):
            odds = self.calibration.odds(out_of_fold(self.scorer.scores, block, folds))
            chances[:, self.learnt] = (odds / odds.sum(axis=0)).T
        return chances


@dataclass(frozen=True)
class PaddedRows:
    """A table among rows of zeros. Its row k is `index[k]`, which ascends."""

    table: Rows
    index: Ints
    count: int
    grain: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self.table.shape[1]

    def read(self, start: int, stop: int) -> Floats:
        return self.take(np.arange(start, min(stop, self.count)))

    def take(self, index: Ints) -> Floats:
        places = np.searchsorted(self.index[:-1], index)
        found, whole = self.index[places] == index, np.zeros((len(index), self.shape[1]), np.float32)
        whole[found] = take(self.table, places[found])
        return whole
