"""A key for each row, from its features alone.

The same image embedded twice differs in its last digits, so rows are compared on a grid, not bit by bit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli import compiled
from spr_cli.core.arrays import Floats
from spr_cli.neighbours.sketch import distances_within, finite_quantile, spaced

Keys = NDArray[np.uint64]

DIRECTIONS = 12
CELL = 1 / 32  # of the usual distance from a row to its nearest neighbour
FINEST_CELL = 1e-18
FOLD_BITS = np.uint64(16)
FOLD_CYCLE = np.uint64(55440)  # divides evenly by every usual number of folds


@dataclass(frozen=True)
class Fingerprint:
    """Gives each row's sketch a key: its cell in a grid over a few random directions.

    The low bits come from the first direction alone, so near copies that straddle a wall in
    another direction still share a fold.
    """

    directions: Floats
    salt: Keys

    @classmethod
    def fit(cls, points: Floats, rng: np.random.Generator) -> "Fingerprint":
        directions = rng.standard_normal((points.shape[1], DIRECTIONS))
        neighbour = finite_quantile(distances_within(spaced(points)).min(axis=1), 0.75)
        cell = max(CELL * neighbour, FINEST_CELL)
        salt = rng.integers(1 << 63, size=DIRECTIONS, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
        return cls((directions / cell).astype(np.float32), salt)

    def __call__(self, heights: Floats) -> Keys:
        """From each sketch's product with `directions`, which it may overwrite."""
        if compiled.BUILT:
            return compiled.keys(heights, self.salt)
        cells = np.floor(heights.clip(-1e18, 1e18, out=heights), out=heights).astype(np.int64).view(np.uint64)
        first = _remainder(cells[:, 0] + self.salt[0], FOLD_CYCLE)
        keys: Keys = _mix(cells @ self.salt) << FOLD_BITS | first
        return keys


def fold_of(keys: Keys, folds: int) -> NDArray[np.uint8]:
    """A fold for each row, which depends on its features alone."""
    return _remainder(keys.astype(np.uint16), np.uint16(folds)).astype(np.uint8)


def priority_of(keys: Keys) -> Floats:
    """A number in [0, 1) for each row, as good as random, for drawing samples."""
    return (keys >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)


def _remainder(values: NDArray[Any], divisor: np.unsignedinteger[Any]) -> NDArray[Any]:
    """NumPy has vector code for `//`, and none for `%`."""
    rest: NDArray[Any] = values - values // divisor * divisor
    return rest


def _mix(keys: Keys) -> Keys:
    """Spread every input bit over the output, with the constants of SplitMix64."""
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)
