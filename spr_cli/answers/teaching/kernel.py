"""How like each answered row a row is: k = exp(2 (cos - 1)), on standardised columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.linear.scaling import Scaling

SHARPNESS = 2.0
WILD = 8.0  # scaled values are held within this while their mean and spread are taken
MOST_CANCELLING = 50.0  # the mean may be taken off last if its squared length is at most this many times a row's
MILD_FACTOR = 1e9  # its square is far from float32's limits


@dataclass(frozen=True)
class Kernel:
    scaling: Scaling
    centres: Floats  # m by d + 1: the answered rows as unit vectors

    @classmethod
    def fit(cls, reference: Floats, answered: Floats) -> "Kernel":
        """The scale comes from `reference` alone, so that it says nothing of which rows were answered."""
        return cls.around(standardising(reference), answered)

    @classmethod
    def around(cls, scaling: Scaling, answered: Floats) -> "Kernel":
        points, inverse_length = _points(scaling, answered)
        return cls(scaling, np.c_[points, np.ones(len(points), np.float32)] * inverse_length[:, None])

    def __call__(self, block: Floats) -> Floats:
        """Rows by answered rows."""
        table, inverse_length = self._from_unscaled(block) or self._from_scaled(block)
        table *= SHARPNESS * inverse_length[:, None]
        table -= SHARPNESS
        return np.exp(table, out=table)

    def _from_scaled(self, block: Floats) -> tuple[Floats, Floats]:
        """The rows' products with the centres, and one over their lengths."""
        points, inverse_length = _points(self.scaling, block)
        table = points @ self.centres[:, :-1].T
        table += self.centres[:, -1]
        return table, inverse_length

    def _from_unscaled(self, block: Floats) -> tuple[Floats, Floats] | None:
        """The same without a scaled copy of the block, or None where float32 does not allow that."""
        if self._folded is None or block.dtype != np.float32:
            return None
        (matrix, offsets), factor = self._folded, self.scaling.factor
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.square(block) @ factor**2 + block @ matrix[:, -1] + offsets[-1]
        if not ((offsets[-1] / MOST_CANCELLING < squares) & (squares < np.inf)).all():
            return None
        table = block @ matrix[:, :-1]
        table += offsets[:-1]
        return table, 1 / np.sqrt(squares)

    @cached_property
    def _folded(self) -> tuple[Floats, Floats] | None:
        """The scaling, folded into the centres. A last column gives the cross terms of a row's squared length."""
        factor = self.scaling.factor
        with np.errstate(over="ignore", invalid="ignore"):
            shift = self.scaling.centre * factor
            near_zero = np.mean(shift**2) < MOST_CANCELLING / 2
        mild = factor.dtype == np.float32 and 1 / MILD_FACTOR < factor.min() <= factor.max() < MILD_FACTOR
        if not (near_zero and mild):
            return None
        matrix = np.c_[self.centres[:, :-1].T, -2 * shift] * factor[:, None]
        offsets = np.append(self.centres[:, -1] - self.centres[:, :-1] @ shift, shift @ shift + 1)
        return np.ascontiguousarray(matrix), offsets


def standardising(reference: Floats) -> Scaling:
    rough = Scaling.guess(reference)
    with np.errstate(over="ignore"):
        scaled = np.clip(rough(reference), -WILD, WILD)
        spread = scaled.std(axis=0)
        factor = np.nan_to_num(rough.factor / np.where(spread > 1e-3, spread, 1))
        return Scaling(rough.centre + scaled.mean(axis=0) / rough.factor, factor)


def _points(scaling: Scaling, block: Floats) -> tuple[Floats, Floats]:
    """Each row has a further coordinate of 1, without which a cosine in few columns would lose the distance."""
    with np.errstate(over="ignore", invalid="ignore"):
        points = scaling(block)
        squares = np.vecdot(points, points)
    overflowed = ~np.isfinite(squares)
    points[overflowed], squares[overflowed] = 0, 0
    return points, 1 / np.sqrt(squares + 1)
