"""What the features decide: the scaling, the copies and the folds."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import probe
from spr_cli.core.rows import ArrayRows, Rows, encoding_of, is_mixed
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import KeyMaker, Keys, count_copies, find_copies, fold_of, priority_of
from spr_cli.neighbours.groups import Groups, balanced_folds
from spr_cli.neighbours.loose_copies import ONE_LABEL, loose_sets
from spr_cli.ranking.constants import FOLDS, SMALL_INPUT_FOLDS, SMALL_INPUT_ROWS
from spr_cli.ranking.scorers.features import FeatureMap, MappedRows, mapped_subset

HELD_ROWS = 1 << 17  # so few will all be in the sample, so one read can serve every pass


@dataclass(frozen=True)
class FoldAssignment:
    """The rows as the scorer takes them, and a value for each."""

    splitter: "Splitter"
    rows: Rows
    folds: Ints
    sample_priority: Floats  # uniform in [0, 1); the lowest are sampled first
    copies: Ints  # how often the row occurs
    is_representative: Mask  # one row of each set of copies
    drawn_from: int | None = None  # if these rows are a sample already: of how many. Its top-ups have a priority of 1

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.is_representative))

    def part(self, index: Ints) -> "FoldAssignment":
        columns = self.folds[index], self.sample_priority[index], self.copies[index], self.is_representative[index]
        return FoldAssignment(self.splitter, mapped_subset(self.rows, index), *columns, self.drawn_from)


@dataclass(frozen=True)
class Splitter:
    features: FeatureMap
    key_maker: KeyMaker
    fold_count: int
    views: float = 1  # the mean size of a row's set of loose copies. Above 1, the folds do not follow from the keys


def assign_folds(
    stored: Rows,
    labels: Labels,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    *,
    hold: bool = False,
) -> FoldAssignment:
    """Fit a splitter to these rows, and assign them. Few rows, or any with `hold`, stay in memory if they fit."""
    some, hold = probe(stored), hold or stored.shape[0] <= HELD_ROWS
    features, held = FeatureMap.fit(some, rng), stored
    in_place = some.dtype == np.float32 and features.width == some.shape[1]
    if hold and (in_place or 16 * stored.shape[0] * stored.shape[1] <= runner.memory // 2):
        held = runner.hold(stored)
    keys, key_maker = find_copies(held, rng, runner, classes=labels.classes, sample=some)
    keys = unless_coincidences(keys, stored, labels, rng)
    rows: Rows = MappedRows(held, features)
    if in_place and held is not stored and isinstance(held, ArrayRows):
        runner.fill("Scaling", held.array, rows)
        rows = held
    elif hold:
        rows = runner.hold(rows)
    copies, is_representative = count_copies(keys, rng, runner)
    sets, views = _with_loose_copies(keys, rows, labels, is_representative, rng.spawn(1)[0], runner)
    if sets is not keys:  # all are learnt from, since each view adds something, but their label is one draw
        copies = count_copies(sets, rng, runner)[0]
    tied = groups.with_copies(sets) if groups else None
    if groups and groups.labelled_once and tied is not None:
        copies, is_representative = count_copies(tied.astype(np.uint64), rng, runner)
        views = 1.0
    distinct = int(np.count_nonzero(is_representative))
    fold_count = SMALL_INPUT_FOLDS if distinct / views <= SMALL_INPUT_ROWS else FOLDS
    folds = None if tied is None else balanced_folds(tied, fold_count, rng)
    fold_count = fold_count if folds is None else int(folds.max()) + 1
    splitter = Splitter(features, key_maker, fold_count, views)
    folds = fold_of(sets, fold_count) if folds is None else folds
    return FoldAssignment(splitter, rows, folds, priority_of(keys), copies, is_representative)


def sets_of_copies(rows: Rows, labels: Labels, rng: np.random.Generator, runner: Runner) -> Keys:
    """A key for each row, equal for the copies that `assign_folds` would keep together, for any other split."""
    keys, own = (
        find_copies(rows, rng, runner, classes=labels.classes, sample=(some := probe(rows)))[0],
        np.random.default_rng(0),
    )
    keys, scaled = unless_coincidences(keys, rows, labels, own), MappedRows(rows, FeatureMap.fit(some, own))
    return _with_loose_copies(keys, scaled, labels, count_copies(keys, own, runner)[1], own, runner)[0]


def unless_coincidences(keys: Keys, rows: Rows, labels: Labels, rng: np.random.Generator) -> Keys:
    """A key of its own for each row of a mixed table, unless its equal rows are copies of one example.

    They are not if the columns allow fewer different rows than there are, or if they were labelled one by one.
    """
    if not is_mixed(rows):
        return keys
    _, first, sets, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    disputed = len(np.unique(sets[labels.codes != labels.codes[first][sets]]))
    if encoding_of(rows).combinations > len(keys) and disputed <= (1 - ONE_LABEL) * np.count_nonzero(sizes > 1):
        return keys
    return rng.integers(1 << 64, size=len(keys), dtype=np.uint64)


def _with_loose_copies(
    keys: Keys, scaled: Rows, labels: Labels, is_representative: Mask, rng: np.random.Generator, runner: Runner
) -> tuple[Keys, float]:
    """The keys with one for each set of loose copies, and the mean size of a row's set."""
    if (loose := loose_sets(scaled, labels, is_representative, rng, runner)) is None:
        return keys, 1.0
    order = np.argsort(own := keys[is_representative])
    return own[loose[order[np.searchsorted(own, keys, sorter=order)]]], float(np.bincount(loose)[loose].mean())
