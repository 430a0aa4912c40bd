"""Finding copies of a row, so that they stay on one side of every split and count once.

Some close rows stay apart on purpose. Rare near copies hardly move a result, and finding them costs a pass. A set as
large as a good part of a class may be the class itself, as a network makes of its own training rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli import compiled
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import slices
from spr_cli.core.linear.scaling import probe
from spr_cli.core.rows import Rows, is_mixed
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.graph import spanning_links
from spr_cli.neighbours.near_copies import Screen, near_sets
from spr_cli.neighbours.sketch import Sketch, distances_within, finite_quantile, kept, spaced

FAR = 20  # times the range of a column's other values

Keys = NDArray[np.uint64]

DIRECTIONS = 12
CELL = 1 / 32  # of the usual distance from a row to its nearest neighbour
FINEST_CELL = 1e-18
FOLD_BITS = np.uint64(16)
FOLD_CYCLE = np.uint64(55440)  # divides evenly by every usual number of folds

SEARCH_ROWS = 1 << 20
SORTED_SHARES = 8
COMMON_VALUE_ROWS = 20
COMMON_VALUE_SHARE = 0.05


@dataclass(frozen=True)
class Fills:
    """Moves fill values, such as -9999, to the nearest ordinary value of their column.

    Beside them, all rows with the same gaps would look like copies.
    """

    columns: Ints
    limits: Floats  # the least and the most for each of them

    @classmethod
    def find(cls, sample: Floats) -> "Fills":
        """A fill is a column's least or greatest value, if that repeats and lies far from most of the rest."""
        ends = np.stack([sample.min(axis=0), sample.max(axis=0)])
        repeats = np.stack([np.count_nonzero(sample == end, axis=0) > 1 for end in ends])
        suspects = np.flatnonzero(repeats.any(axis=0))
        sample, ends = sample[:, suspects], ends[:, suspects]
        inner = (sample > ends[0]) & (sample < ends[1])
        edges = np.stack(
            [sample.min(axis=0, where=inner, initial=np.inf), sample.max(axis=0, where=inner, initial=-np.inf)]
        )
        with np.errstate(over="ignore"):
            filled = (edges[1] > edges[0]) & (np.abs(ends - edges) > FAR * (edges[1] - edges[0]))
        filled &= repeats[:, suspects]
        columns = np.flatnonzero(filled.any(axis=0) & (inner.mean(axis=0) > 0.5))
        limits = np.where(filled, edges, [[-np.inf], [np.inf]])
        return cls(suspects[columns], limits[:, columns].astype(sample.dtype))

    def __call__(self, block: Floats) -> Floats:
        if not len(self.columns):
            return block
        block = block.copy()
        block[:, self.columns] = np.clip(block[:, self.columns], *self.limits)
        return block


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


@dataclass(frozen=True)
class KeyMaker:
    """Gives any rows a key each, equal for copies."""

    fills: Fills
    sketch: Sketch
    fingerprint: Fingerprint
    joined: tuple[Keys, Keys] | None = None  # the fingerprints of near copies, ascending, and the key that each got

    def points(self, block: Floats) -> Floats:
        return self.sketch(self.fills(block))

    def __call__(self, block: Floats) -> Keys:
        return self.of_filled(self.fills(block))

    def of_filled(self, block: Floats) -> Keys:
        keys = self.fingerprint(self._heights(block))
        if self.joined is None:
            return keys
        place = np.searchsorted(self.joined[0][:-1], keys)
        return np.where(self.joined[0][place] == keys, self.joined[1][place], keys)

    @cached_property
    def _heights(self) -> Sketch:
        return self.sketch.along(self.fingerprint.directions)

    def keys(self, rows: Rows, runner: Runner) -> Keys:
        return runner.gather("Finding copies", rows, self)


def find_copies(
    rows: Rows,
    rng: np.random.Generator,
    runner: Runner,
    *,
    classes: int = 2,
    sample: Floats | None = None,
    rare: float | None = None,
) -> tuple[Keys, KeyMaker]:
    """A key for each row, equal for copies and near copies, and what gives other rows the keys of their copies.

    The number of `classes` tells tight classes from sets of copies. `sample` is the rows' `probe`, if it is at hand.
    One pass finds the exact copies, and shows whether near ones are common enough to be worth a second: `rare` is
    the share of the rows below which they are not, if not the usual one.
    """
    sample = probe(rows) if sample is None else sample
    fills = Fills.find(sample)
    sketch = Sketch.fit(sample := fills(sample), rng)
    some = sketch(sample)
    maker, screen, search_rng = KeyMaker(fills, sketch, Fingerprint.fit(some, rng)), Screen.of(some), rng.spawn(1)[0]
    if is_mixed(rows):  # rows that share their categories lie close together, and far from the rest, yet are no copies
        return maker.keys(rows, runner), maker
    keys, counts, start = np.empty(rows.shape[0], np.uint64), screen(some[:0]), 0
    for part, seen in runner.scan("Finding copies", rows, partial(_keys_and_counts, maker, screen)):
        keys[start : start + len(part)] = part
        counts += seen
        start += len(part)
    if not screen.finds_copies(counts, rare):
        return keys, maker
    fingerprints, distinct, inverse = np.unique(keys, return_index=True, return_inverse=True)
    points = kept("Finding near copies", rows, maker.points, some.shape[1], runner)
    links = spanning_links(points, np.sort(distinct), search_rng, runner)
    joined = keys[near_sets(links, distinct[inverse], screen.scale, classes)]
    moved = joined[distinct] != fingerprints
    if np.count_nonzero(moved) < 2:  # as in the screen, one close pair may be chance
        return keys, maker
    return joined, replace(maker, joined=(fingerprints[moved], joined[distinct[moved]]))


def _keys_and_counts(maker: KeyMaker, screen: Screen, block: Floats) -> tuple[Keys, Ints]:
    block = maker.fills(block)
    return maker.of_filled(block), screen(maker.sketch(block))


def count_copies(keys: Keys, rng: np.random.Generator, runner: Runner) -> tuple[Ints, Mask]:
    """How often each row occurs, and one row drawn to represent each set of copies."""
    copies: Ints = np.broadcast_to(np.int32(1), len(keys))
    repeated = _repeats(keys, runner)
    is_representative = np.ones(len(keys), bool)
    if len(repeated):
        copies = copies.copy()
        repeated, extra = np.unique(repeated, return_counts=True)
        drawn = np.empty(len(repeated), np.int64)
        highest = np.full(len(repeated), -1.0)
        for start in range(0, len(keys), SEARCH_ROWS):
            part = keys[start : start + SEARCH_ROWS]
            place = np.searchsorted(repeated[:-1], part)
            rows = np.flatnonzero(repeated[place] == part)
            sets, rows, priority = place[rows], rows + start, rng.random(len(rows))
            copies[rows], is_representative[rows] = extra[sets] + 1, False
            np.maximum.at(highest, sets, priority)
            leads = highest[sets] == priority
            drawn[sets[leads]] = rows[leads]
        is_representative[drawn] = True
    return copies, is_representative


def _repeats(keys: Keys, runner: Runner) -> Keys:
    """Each key once for each time that it comes again. Many are sorted in shares, which bounds the memory."""
    shares = keys.astype(np.uint8)
    shares &= SORTED_SHARES - 1 if len(keys) > SEARCH_ROWS else 0

    def within(share: int) -> Keys:
        sizes = [np.count_nonzero(shares[part] == share) for part in slices(len(keys))]
        ordered = np.empty(sum(sizes), keys.dtype)
        for part, place in zip(slices(len(keys)), np.split(ordered, np.cumsum(sizes, dtype=int)), strict=False):
            place[:] = keys[part].compress(shares[part] == share)
        ordered.sort()
        repeats: Keys = ordered[1:][ordered[1:] == ordered[:-1]]
        return repeats

    few_at_once = Runner(min(runner.jobs, SORTED_SHARES // 4))
    return np.concatenate(list(few_at_once.map(within, range(shares.max(initial=0) + 1))))


def common_values(sizes: Ints) -> Mask:
    """Which sets of equal rows are too large to be copies.

    A value that a large share of the rows have, as with a few yes-or-no columns, is one that new rows will have too.
    """
    return sizes > max(COMMON_VALUE_ROWS, COMMON_VALUE_SHARE * int(sizes.sum()))
