"""A large input in one read: fit to a sample drawn by position, then find the copies and judge in the same pass.

A row's fold follows from its own features, so it needs no earlier pass. How many copies it has enters only the
count's variance, and is added afterwards. Near copies are looked for in the sample alone: a row can be vouched for
only by a copy in the sample, and the sample's own rows have one about as often as any others.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import count_copies
from spr_cli.neighbours.fingerprint import Keys, fold_of
from spr_cli.ranking.count import Count, Counted, KnockoffCounter
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.folds import Splitter
from spr_cli.ranking.judging import counter_of, decided, learnt_rows, unjudged, with_chances, with_small_classes
from spr_cli.ranking.model import Model, codes_among, fit_model
from spr_cli.ranking.sample import assign_sample
from spr_cli.ranking.scorers.features import MappedRows
from spr_cli.ranking.settings import WeightedSettings


def in_one_read(
    rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
) -> Decision | None:
    """None where `assign_sample` gives no sample."""
    if not (drawn := assign_sample(rows, labels, rng, runner)):
        return None
    try:
        model = fit_model(drawn.assigned, drawn.labels, runner)
    except NothingSelected as error:
        return unjudged(rows.shape[0], error.message, settings)
    del drawn
    index, known = learnt_rows(model, labels)
    if model.refusal:
        return with_small_classes(unjudged(len(known.codes), model.refusal, settings), labels, index, model.classes)

    splitter, counter = model.splitter, counter_of(model, settings)
    keys, count = _read(rows, labels, len(known.codes), model, counter, runner)
    all_folds = fold_of(keys, splitter.fold_count)
    copies, is_representative = count_copies(keys, rng, runner)
    if index is not None:
        keys, copies, is_representative = keys[index], copies[index], is_representative[index]
    if len(copied := np.flatnonzero(copies > 1)):
        again = MappedRows(subset(rows, copied if index is None else index[copied]), splitter.features)
        folds = fold_of(keys[copied], splitter.fold_count)
        count = counter.with_copies(count, again, known.codes[copied], folds, copies[copied], runner)
    del keys, copies
    decision = decided(model, count, known, int(np.count_nonzero(is_representative)), settings)
    decision = with_small_classes(decision, labels, index, model.classes)
    return with_chances(decision, model, MappedRows(rows, splitter.features), all_folds)


def _read(
    rows: Rows, labels: Labels, judged: int, model: Model, counter: KnockoffCounter, runner: Runner
) -> tuple[Keys, Count]:
    """Every row's key, and the count of the `judged` rows whose classes were learnt."""
    keys = np.empty(rows.shape[0], np.uint64)
    work = _KeysAndCount(model.splitter, counter, codes_among(model.classes, labels.classes))

    def parts() -> Iterator[Counted]:
        start = 0
        for some, counted in runner.scan("Judging", rows, work, labels.codes, width=counter.classes):
            keys[start : start + len(some)], start = some, start + len(some)
            if counted:
                yield counted

    return keys, counter.added(parts(), judged)


@dataclass(frozen=True)
class _KeysAndCount:
    splitter: Splitter
    counter: KnockoffCounter
    in_model: Ints  # each class's code there

    def __call__(self, block: Floats, codes: Ints) -> tuple[Keys, Counted | None]:
        keys = self.splitter.key_maker(block)
        folds, codes = fold_of(keys, self.splitter.fold_count), self.in_model.take(codes)
        if not (known := codes != UNLABELLED).all():
            block, codes, folds = block[known], codes[known], folds[known]
        if not len(codes):
            return keys, None
        return keys, self.counter(self.splitter.features(block), codes, folds, np.ones(len(codes), np.int32))
