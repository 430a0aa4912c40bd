"""A large batch in one read: its noise comes from a sample, and one pass then finds its unfamiliar rows and judges.

A copy of an earlier row has that row's key, and so its fold. Near copies need a search that costs more than all the
rest, so the whole batch is searched only if its sample has one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import count_copies
from spr_cli.neighbours.duplicates import find_matches
from spr_cli.neighbours.fingerprint import Keys, fold_of
from spr_cli.neighbours.unfamiliar import WIDTH, Familiarity
from spr_cli.ranking.batch import BatchFit, BatchJudge
from spr_cli.ranking.count import Count, Counted, KnockoffCounter
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.folds import Splitter
from spr_cli.ranking.sample import Sample, assign_sample
from spr_cli.ranking.scorers.features import MappedRows
from spr_cli.ranking.settings import WeightedSettings

SEARCHED_ROWS = 1 << 15  # scattered near copies that are one row in 10,000 show among so many 24 times in 25
BY_KEY = -1  # in place of a fold, for a row with no near copy in the reference


@dataclass(frozen=True)
class JudgedBatch:
    unfamiliar: Mask
    decision: Decision  # for the familiar rows of the classes that were learnt
    copies_of_reference: int  # among those


@dataclass(frozen=True)
class OneRead:
    judge_batch: BatchJudge
    familiarity: Familiarity
    fitted_rows: Rows
    fitted_folds: Ints
    classes: int  # of the reference

    def __call__(
        self,
        rows: Rows,
        given: Labels,
        labels: Labels,
        settings: WeightedSettings,
        rng: np.random.Generator,
        runner: Runner,
    ) -> JudgedBatch | None:
        """`labels` are the `given` ones in the model's codes, and UNLABELLED where it has none.

        None where `assign_sample` gives no sample, or if the reference cannot speak for most of that.
        """
        if not (drawn := assign_sample(rows, given, rng, runner)):
            return None
        is_uniform = drawn.assigned.is_representative & (drawn.assigned.sample_priority < 1)
        index, priority = drawn.index[is_uniform], drawn.assigned.sample_priority[is_uniform]
        del drawn  # its rows are scaled as the batch is, and the model wants them as the reference is
        splitter, held = self.judge_batch.model.splitter, runner.hold(subset(rows, index))
        keys = splitter.key_maker.keys(held, runner)
        usable = ~runner.gather("Comparing", held, self.familiarity.unfamiliar, keys, width=WIDTH)
        usable &= labels.codes[index] != UNLABELLED
        if 2 * np.count_nonzero(usable) <= len(index):
            return None
        fitted_keys = splitter.key_maker.keys(self.fitted_rows, runner)
        by_key = _among(keys, fitted_keys) & (splitter.views == 1)
        near = self._folds_of_near_copies(rows, held, np.flatnonzero(~by_key), rng, runner)
        index, folds = index[usable], _folds(splitter, keys, near[index])[usable]
        mapped = MappedRows(subset(held, np.flatnonzero(usable)), splitter.features)
        columns, units = (labels.codes[index], folds, priority[usable]), splitter.features.units
        sample = Sample(mapped, *columns, 1.0, labels.classes, splitter.fold_count, rows.shape[0], units)
        fit = self.judge_batch.fit(sample, labels, settings, runner)
        del held, mapped, sample
        return self._judged(rows, labels, near, fitted_keys, fit, rng, runner)

    def _folds_of_near_copies(
        self, rows: Rows, sample: Rows, no_copies: Ints, rng: np.random.Generator, runner: Runner
    ) -> Ints:
        """For all the rows. `no_copies` are those of the sample whose keys do not give them an earlier row's fold."""
        folds = np.full(rows.shape[0], BY_KEY, np.int8)
        some = subset(sample, np.sort(rng.permutation(no_copies)[:SEARCHED_ROWS]))
        if len(no_copies) and len(find_matches(some, self.fitted_rows, rng, runner, classes=self.classes).one):
            matches = find_matches(rows, self.fitted_rows, rng, runner, classes=self.classes)
            folds[matches.one] = self.fitted_folds[matches.other]
        return folds

    def _judged(
        self,
        rows: Rows,
        labels: Labels,
        near: Ints,
        fitted_keys: Keys,
        fit: BatchFit,
        rng: np.random.Generator,
        runner: Runner,
    ) -> JudgedBatch:
        splitter = self.judge_batch.model.splitter
        keys, unfamiliar, count = _read(rows, labels, near, _Pass(splitter, self.familiarity, fit.counter), runner)
        index = np.flatnonzero((labels.codes != UNLABELLED) & ~unfamiliar)
        keys, near, codes = keys[index], near[index], labels.codes[index]
        count = replace(count, p_clean=count.p_clean[: len(index)], suggested=count.suggested[: len(index)])
        copies, is_representative = count_copies(keys, rng, runner)
        if len(copied := np.flatnonzero(copies > 1)):
            again = MappedRows(subset(rows, index[copied]), splitter.features)
            folds = _folds(splitter, keys[copied], near[copied])
            count = fit.counter.with_copies(count, again, codes[copied], folds, copies[copied], runner)
        mapped, distinct = MappedRows(subset(rows, index), splitter.features), int(np.count_nonzero(is_representative))
        decision = fit.decided(count, Labels(codes, labels.names), distinct, mapped, _folds(splitter, keys, near))
        return JudgedBatch(unfamiliar, decision, int(np.count_nonzero((near != BY_KEY) | _among(keys, fitted_keys))))


@dataclass(frozen=True)
class _Pass:
    splitter: Splitter
    familiarity: Familiarity
    counter: KnockoffCounter

    def __call__(self, block: Floats, codes: Ints, near: Ints) -> tuple[Keys, Mask, Counted | None]:
        keys = self.splitter.key_maker(block)
        unfamiliar, folds = self.familiarity.unfamiliar(block, keys), _folds(self.splitter, keys, near)
        if not (judged := (codes != UNLABELLED) & ~unfamiliar).all():
            block, codes, folds = block[judged], codes[judged], folds[judged]
        once = np.ones(len(codes), np.int32)
        return keys, unfamiliar, self.counter(self.splitter.features(block), codes, folds, once) if len(codes) else None


def _read(rows: Rows, labels: Labels, near: Ints, work: _Pass, runner: Runner) -> tuple[Keys, Mask, Count]:
    """Every row's key, and whether it is unfamiliar. The count has room for all, and the judged come first."""
    keys, unfamiliar = np.empty(rows.shape[0], np.uint64), np.empty(rows.shape[0], bool)
    width = max(labels.classes, WIDTH)

    def parts() -> Iterator[Counted]:
        start = 0
        for some, unlike, counted in runner.scan("Judging", rows, work, labels.codes, near, width=width):
            stop = start + len(some)
            keys[start:stop], unfamiliar[start:stop], start = some, unlike, stop
            if counted:
                yield counted

    return keys, unfamiliar, work.counter.added(parts(), rows.shape[0])


def _folds(splitter: Splitter, keys: Keys, near: Ints) -> Ints:
    return np.where(near == BY_KEY, fold_of(keys, splitter.fold_count), near).astype(np.uint8)


def _among(keys: Keys, others: Keys) -> Mask:
    """`np.isin`, which would sort the many keys too."""
    others = np.sort(others)
    found: Mask = others[np.searchsorted(others[:-1], keys)] == keys
    return found
