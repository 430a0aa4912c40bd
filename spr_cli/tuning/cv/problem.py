"""The rows that candidates are compared on, and their stratified, seeded splits.

A unit is a set of rows that must stay on one side: one of the user's groups, or copies of a row.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import common_values
from spr_cli.ranking.folds import sets_of_copies

PLACED_ONE_BY_ONE = 2000


def shows_copies(rows: Rows) -> bool:
    """In one or two columns, unrelated rows often come as close as copies do."""
    return rows.shape[1] > 2


@dataclass(frozen=True)
class Problem:
    embeddings: Mapping[str, Rows]  # of the same rows, by name
    labels: Labels
    units: Ints  # rows with the same number stay on one side of every split
    copies: int  # rows that repeat an earlier one
    grouped: bool  # whether the user named groups
    truth: Ints | None  # UNLABELLED where unknown; for the report alone. A second column holds a person's answers

    @classmethod
    def of(
        cls, embeddings: Mapping[str, Rows], labels: Labels, groups: Ints | None, truth: Ints | None, runner: Runner
    ) -> "Problem":
        """Find the copies, and tie them to the user's groups. A row whose group is UNLABELLED stands alone."""
        alone: Ints = np.arange(len(labels.codes))
        # What counts as a copy should not change with the user's seed.
        searched = filter(shows_copies, embeddings.values())
        keys = (sets_of_copies(rows, labels, np.random.default_rng(0), runner) for rows in searched)
        units = reduce(join_units, map(copy_units, keys), alone)
        copies = len(units) - int(units.max()) - 1
        if groups is not None:
            units = join_units(units, renumber(np.where(groups == UNLABELLED, -1 - np.arange(len(groups)), groups)))
        return cls(embeddings, labels, units, copies, groups is not None, truth)

    @cached_property
    def targets(self) -> Ints:
        """The labels, and beside them the columns of `truth`."""
        return self.labels.codes[:, None] if self.truth is None else np.column_stack([self.labels.codes, self.truth])

    def part(self, index: Ints) -> "Problem":
        """The rows at an ascending index."""
        units = renumber(self.units[index])
        return Problem(
            {name: subset(rows, index) for name, rows in self.embeddings.items()},
            Labels(self.labels.codes[index], self.labels.names),
            units,
            min(self.copies, len(units) - int(units.max()) - 1),
            self.grouped,
            None if self.truth is None else self.truth[index],
        )


@dataclass(frozen=True)
class Split:
    """Training part v is every row whose fold is not v. A holdout's training rows have the fold `parts`."""

    fold: Ints
    parts: int

    @property
    def sizes(self) -> Ints:
        """Validation rows in each fold."""
        return np.bincount(self.fold, minlength=self.parts)[: self.parts]


def copy_units(keys: NDArray[Any]) -> Ints:
    """A unit for each row, shared by copies. The rows of a common value count as separate."""
    if np.diff(np.sort(keys)).all():
        return np.arange(len(keys))
    _, units, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    common = common_values(sizes)[units]
    return renumber(np.where(common, len(sizes) + np.arange(len(keys)), units))


def join_units(first: Ints, second: Ints) -> Ints:
    """The smallest units that split neither a unit of `first` nor one of `second`."""
    rows = len(first)
    if first.max() == rows - 1 or second.max() == rows - 1:
        return second if first.max() == rows - 1 else first
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(rows, bool), (first, second + rows)), shape=(2 * rows, 2 * rows))
    return renumber(connected_components(links, directed=False)[1][first])


def renumber(units: NDArray[Any]) -> Ints:
    """The same units, numbered from 0 in order of first appearance, so that a split ignores what they were called."""
    _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def independent_rows(units: Ints) -> float:
    """How many independent rows these are worth, if the rows of a unit may all err together: (Σm)² / Σm²."""
    return float(len(units) ** 2 / (np.bincount(units).astype(np.float64) ** 2).sum())


def vfold(labels: Labels, units: Ints, folds: int, rng: np.random.Generator) -> Split:
    count = int(units.max()) + 1
    if count < folds:
        kind = "rows" if count == len(units) else "separate groups of rows"
        way_out = "use {option.folds:{count}}." if count > 1 else "validation needs at least two."
        text = "{folds:,} folds cannot be made from {count:,} {units}; " + way_out
        raise InputError.of("too_many_folds", text, folds=folds, count=count, units=kind)
    return Split(_assign_sides(labels, units, np.full(folds, 1 / folds), rng), folds)


def holdout(labels: Labels, units: Ints, size: float, rng: np.random.Generator) -> Split:
    rows = len(units)
    held = int(size) if size >= 1 else max(round(size * rows), 1)
    if held > rows - 2:
        text = "{option.holdout:{size:g}} leaves too few of the {rows:,} rows to train on; use a smaller one."
        raise InputError.of("holdout_too_large", text, size=size, rows=rows)
    if units.max() == 0:
        text = "All rows are in one group, so none can be held out; validation needs at least two groups."
        raise InputError.of("one_group", text)
    return Split(_assign_sides(labels, units, np.array([held, rows - held]) / rows, rng), 1)


def _assign_sides(labels: Labels, units: Ints, shares: Floats, rng: np.random.Generator) -> Ints:
    """A side for each row, so that each side gets about its share of every class and none is empty."""
    sizes = np.bincount(units)
    # The jitter lets the seed matter even when no two units are the same size.
    order = np.argsort(-sizes * rng.uniform(0.6, 1, len(sizes)))
    large, small = np.split(order, [min(int((sizes > 1).sum()), PLACED_ONE_BY_ONE)])
    side = np.empty(len(sizes), np.int32)
    side[large] = _place_large(_class_counts(labels, units, large), labels, shares)

    class_of = np.empty(len(sizes), np.intp)
    class_of[units] = labels.codes
    small = small[np.argsort(rng.permutation(labels.classes)[class_of[small]], kind="stable")]
    turns = np.arange(len(small))
    if len(shares) == 2:
        side[small] = np.floor((turns + 1) * shares[0] + 0.5) == np.floor(turns * shares[0] + 0.5)
    else:
        emptiest_first = np.argsort(np.bincount(side[large], sizes[large], len(shares)), kind="stable")
        side[small] = emptiest_first[turns % len(shares)]

    for empty in np.setdiff1d(np.arange(len(shares)), side):
        spare = np.flatnonzero(np.bincount(side)[side] > 1)
        side[spare[sizes[spare].argmin()]] = empty
    return side[units]


def _class_counts(labels: Labels, units: Ints, wanted: Ints) -> Ints:
    """The rows of each class in each wanted unit."""
    place = np.full(units.max() + 1, -1)
    place[wanted] = np.arange(len(wanted))
    inside = place[units] >= 0
    cells = place[units[inside]] * labels.classes + labels.codes[inside]
    return np.bincount(cells, minlength=len(wanted) * labels.classes).reshape(len(wanted), labels.classes)


def _place_large(counts: Ints, labels: Labels, shares: Floats) -> Ints:
    """Put each unit where it adds least to the chi-squared distance from a perfect split."""
    filled = np.zeros((len(shares), labels.classes))
    sides = np.empty(len(counts), np.int32)
    for unit, count in enumerate(counts):
        cost = (filled + count / 2) @ (count / np.maximum(labels.counts, 1)) / shares
        sides[unit] = np.lexsort((filled.sum(axis=1) / shares, cost.round(9)))[0]
        filled[sides[unit]] += count
    return sides
