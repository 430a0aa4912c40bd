"""Finding copies of a row, so that they share a fold and count once.

The same image embedded twice differs in its last digits, so rows are compared on a grid, not bit by bit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.linear.scaling import Scaling, probe
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

Keys = NDArray[np.uint64]

DIRECTIONS = 12
CELL = 1 / 32  # of the usual distance from a row to its nearest neighbour
NEIGHBOUR_ROWS = 256
SEARCH_ROWS = 1 << 20
FINEST_CELL = 1e-18
FARTHEST = 1e12  # where wild rows are held, so that their place in the grid is finite in float32
COMMON_VALUE_ROWS = 20
COMMON_VALUE_SHARE = 0.05
FOLD_BITS = np.uint64(16)
FOLD_CYCLE = np.uint64(55440)  # divides evenly by every usual number of folds


@dataclass(frozen=True)
class Fingerprint:
    """Gives each scaled row a key: its cell in a grid over a few random directions.

    The low bits come from the first direction alone, so near copies that straddle a wall in
    another direction still share a fold.
    """

    directions: Floats
    salt: Keys

    @classmethod
    def fit(cls, scaled: Floats, rng: np.random.Generator) -> "Fingerprint":
        directions = rng.standard_normal((scaled.shape[1], DIRECTIONS))
        cell = max(CELL * _neighbour_distance(scaled[rng.permutation(len(scaled))[:NEIGHBOUR_ROWS]]), FINEST_CELL)
        salt = rng.integers(1 << 63, size=DIRECTIONS, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
        return cls((directions / cell).astype(np.float32), salt)

    def __call__(self, scaled: Floats) -> Keys:
        cells = np.floor(np.clip(scaled @ self.directions, -1e18, 1e18)).astype(np.int64).view(np.uint64)
        first = (cells[:, 0] + self.salt[0]) % FOLD_CYCLE
        keys: Keys = _mix(cells @ self.salt) << FOLD_BITS | first
        return keys


def fold_of(keys: Keys, folds: int) -> NDArray[np.uint8]:
    """A fold for each row, which depends on its features alone."""
    return (keys.astype(np.uint16) % np.uint16(folds)).astype(np.uint8)


def lottery(keys: Keys) -> Floats:
    """A number in [0, 1) for each row, as good as random, for drawing samples."""
    return (keys >> np.uint64(40)).astype(np.float32) / np.float32(1 << 24)


def count_copies(keys: Keys, rng: np.random.Generator) -> tuple[Ints, Mask]:
    """How often each row occurs, and one row drawn to stand for each set of copies."""
    copies: Ints = np.broadcast_to(np.int32(1), len(keys))
    stands = np.ones(len(keys), bool)
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    if len(repeated):
        copies = copies.copy()
        repeated, extra = np.unique(repeated, return_counts=True)
        drawn = np.empty(len(repeated), np.int64)
        luck = np.full(len(repeated), -1.0)
        for start in range(0, len(keys), SEARCH_ROWS):
            part = keys[start : start + SEARCH_ROWS]
            place = np.searchsorted(repeated[:-1], part)
            rows = np.flatnonzero(repeated[place] == part)
            sets, rows, tickets = place[rows], rows + start, rng.random(len(rows))
            copies[rows], stands[rows] = extra[sets] + 1, False
            np.maximum.at(luck, sets, tickets)
            won = luck[sets] == tickets
            drawn[sets[won]] = rows[won]
        stands[drawn] = True
    return copies, stands


def common_values(sizes: Ints) -> Mask:
    """Which sets of equal rows are too large to be copies.

    A value that a large share of the rows have, as with a few yes-or-no columns, is one that new rows will have too.
    """
    return sizes > max(COMMON_VALUE_ROWS, COMMON_VALUE_SHARE * int(sizes.sum()))


@dataclass(frozen=True)
class KeyMaker:
    """Gives rows as they are stored a key each, equal for copies."""

    scaling: Scaling
    fingerprint: Fingerprint

    @classmethod
    def fit(cls, rows: Rows, rng: np.random.Generator) -> "KeyMaker":
        sample = probe(rows)
        scaling = Scaling.guess(sample)
        return cls(scaling, Fingerprint.fit(_bounded(scaling, sample), rng))

    def __call__(self, block: Floats) -> Keys:
        return self.fingerprint(_bounded(self.scaling, block))

    def keys(self, rows: Rows, runner: Runner) -> Keys:
        return runner.gather("Finding copies", rows, self)


def row_keys(rows: Rows, rng: np.random.Generator, runner: Runner) -> Keys:
    return KeyMaker.fit(rows, rng).keys(rows, runner)


def _bounded(scaling: Scaling, block: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scaled = scaling(block)
    return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)


def _neighbour_distance(sample: Floats) -> float:
    wide = sample.astype(np.float64)
    lengths = (wide**2).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * wide @ wide.T
    squares[squares <= 1e-8 * (lengths[:, None] + lengths)] = np.inf
    nearest = squares.min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.sqrt(np.sort(nearest)[3 * len(nearest) // 4])) if len(nearest) else 1.0


def _mix(keys: Keys) -> Keys:
    """Spread every input bit over the output, with the constants of SplitMix64."""
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)
