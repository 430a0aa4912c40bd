"""How like each answered row a row is: k = exp(2 (cos - 1)), on standardised columns."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats
from spr_cli.linear.scaling import Scaling

SHARPNESS = 2.0
WILD = 8.0  # scaled values are held within this while their mean and spread are taken


@dataclass(frozen=True)
class Kernel:
    scaling: Scaling
    centres: Floats  # m by d + 1: the answered rows as unit vectors

    @classmethod
    def fit(cls, reference: Floats, answered: Floats) -> "Kernel":
        """The scale comes from `reference` alone, so that it says nothing of which rows were answered."""
        rough = Scaling.guess(reference)
        with np.errstate(over="ignore"):
            scaled = np.clip(rough(reference), -WILD, WILD)
            spread = scaled.std(axis=0)
            factor = np.nan_to_num(rough.factor / np.where(spread > 1e-3, spread, 1))
            scaling = Scaling(rough.centre + scaled.mean(axis=0) / rough.factor, factor)
        points, inverse_length = _points(scaling, answered)
        return cls(scaling, np.c_[points, np.ones(len(points), np.float32)] * inverse_length[:, None])

    def __call__(self, block: Floats) -> Floats:
        """Rows by answered rows."""
        points, inverse_length = _points(self.scaling, block)
        table: Floats = points @ self.centres[:, :-1].T
        table += self.centres[:, -1]
        table *= SHARPNESS * inverse_length[:, None]
        table -= SHARPNESS
        return np.exp(table, out=table)


def _points(scaling: Scaling, block: Floats) -> tuple[Floats, Floats]:
    """Each row has a further coordinate of 1, without which a cosine in few columns would lose the distance."""
    with np.errstate(over="ignore", invalid="ignore"):
        points = scaling(block)
        squares = np.vecdot(points, points)
    overflowed = ~np.isfinite(squares)
    points[overflowed], squares[overflowed] = 0, 0
    return points, 1 / np.sqrt(squares + 1)
