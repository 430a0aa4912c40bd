"""Finding copies of a row, so that they stay on one side of every split and count once."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.linear.scaling import Scaling, probe
from spr_cli.neighbours.fingerprint import Fingerprint, Keys
from spr_cli.neighbours.near_copies import first_near_copies
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

SEARCH_ROWS = 1 << 20
FARTHEST = 1e12  # where extreme rows are held, so that their place in the grid is finite in float32
COMMON_VALUE_ROWS = 20
COMMON_VALUE_SHARE = 0.05


@dataclass(frozen=True)
class KeyMaker:
    """Gives any rows a key each, equal for copies."""

    scaling: Scaling | None  # None for rows that come scaled
    fingerprint: Fingerprint
    joined: tuple[Keys, Keys] | None = None  # the fingerprints of near copies, ascending, and the key that each got

    @classmethod
    def fit(cls, rows: Rows, rng: np.random.Generator) -> "KeyMaker":
        sample = probe(rows)
        scaling = Scaling.guess(sample)
        return cls(scaling, Fingerprint.fit(_bounded(scaling, sample), rng))

    def __call__(self, block: Floats) -> Keys:
        keys = self.fingerprint(block if self.scaling is None else _bounded(self.scaling, block))
        if self.joined is None:
            return keys
        place = np.searchsorted(self.joined[0][:-1], keys)
        return np.where(self.joined[0][place] == keys, self.joined[1][place], keys)

    def keys(self, rows: Rows, runner: Runner) -> Keys:
        return runner.gather("Finding copies", rows, self)


def find_copies(
    rows: Rows, rng: np.random.Generator, runner: Runner, *, scaled: Floats | None = None, near: int | None = None
) -> tuple[Keys, KeyMaker]:
    """A key for each row, equal for copies, and what gives other rows the keys of their copies among these.

    `scaled` says that the rows are scaled already, and is their `probe`. With `near`, near copies share a key too,
    unless that would leave fewer than so many different rows.
    """
    maker = KeyMaker.fit(rows, rng) if scaled is None else KeyMaker(None, Fingerprint.fit(scaled, rng))
    keys = maker.keys(rows, runner)
    if near is None or (first := first_near_copies(rows, near, rng.spawn(1)[0], runner)) is None:
        return keys, maker
    fingerprints, index = np.unique(keys, return_index=True)
    return keys[first], replace(maker, joined=(fingerprints, keys[first[index]]))


def row_keys(rows: Rows, rng: np.random.Generator, runner: Runner) -> Keys:
    return find_copies(rows, rng, runner)[0]


def count_copies(keys: Keys, rng: np.random.Generator) -> tuple[Ints, Mask]:
    """How often each row occurs, and one row drawn to represent each set of copies."""
    copies: Ints = np.broadcast_to(np.int32(1), len(keys))
    is_representative = np.ones(len(keys), bool)
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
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


def common_values(sizes: Ints) -> Mask:
    """Which sets of equal rows are too large to be copies.

    A value that a large share of the rows have, as with a few yes-or-no columns, is one that new rows will have too.
    """
    return sizes > max(COMMON_VALUE_ROWS, COMMON_VALUE_SHARE * int(sizes.sum()))


def _bounded(scaling: Scaling, block: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scaled = scaling(block)
    return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)
