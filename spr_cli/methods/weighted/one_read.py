"""A large input in one read: fit to a sample drawn by position, then find the copies and judge in the same pass.

A row's fold follows from its own features, so it needs no earlier pass. What does need one, how many copies the row
has, enters only the count's variance, and is added afterwards.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.errors import NothingSelected
from spr_cli.labels import UNLABELLED, Labels
from spr_cli.methods.decision import Decision
from spr_cli.methods.weighted.count import Count, Counted, KnockoffCounter
from spr_cli.methods.weighted.folds import FoldAssignment, Splitter
from spr_cli.methods.weighted.judging import counter_of, decided, learnt_rows, unjudged, with_small_classes
from spr_cli.methods.weighted.model import Model, fit_model
from spr_cli.methods.weighted.sample import assign_sample
from spr_cli.methods.weighted.scorers.features import MappedRows
from spr_cli.methods.weighted.settings import WeightedSettings
from spr_cli.neighbours.copies import count_copies, with_near_copies
from spr_cli.neighbours.fingerprint import Keys, fold_of
from spr_cli.rows import Rows, subset
from spr_cli.runtime.passes import Runner


def in_one_read(
    rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
) -> Decision | FoldAssignment | None:
    """The decision. Where the fit needs every row's fold instead: those, if they were found on the way, or None."""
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
    keys, screened, count = _read(rows, labels, len(known.codes), model, counter, runner)
    keys, maker = with_near_copies(rows, keys, screened, splitter.key_maker, rng, runner, labels.classes)
    copies, is_representative = count_copies(keys, rng)
    if maker is not splitter.key_maker:
        joined = replace(splitter, key_maker=maker)
        return joined.with_keys(MappedRows(rows, splitter.features), keys, copies, is_representative)

    if index is not None:
        keys, copies, is_representative = keys[index], copies[index], is_representative[index]
    if len(copied := np.flatnonzero(copies > 1)):
        again = MappedRows(subset(rows, copied if index is None else index[copied]), splitter.features)
        folds = fold_of(keys[copied], splitter.fold_count)
        rest = counter.count(again, known.codes[copied], folds, copies[copied] - 1, runner)
        count = replace(count, variance=count.variance + rest.variance)
    del keys, copies
    decision = decided(model, count, known, int(np.count_nonzero(is_representative)), settings)
    return with_small_classes(decision, labels, index, model.classes)


def _read(
    rows: Rows, labels: Labels, judged: int, model: Model, counter: KnockoffCounter, runner: Runner
) -> tuple[Keys, Ints, Count]:
    """Every row's key, the screen's counts, and the count of the `judged` rows whose classes were learnt."""
    keys, screened = np.empty(rows.shape[0], np.uint64), model.splitter.key_maker.screen.no_counts()
    in_model = np.full(labels.classes, UNLABELLED, np.int32)
    in_model[model.classes] = np.arange(len(model.classes))
    work = _KeysAndCount(model.splitter, counter, in_model)

    def parts() -> Iterator[Counted]:
        start = 0
        for some, seen, counted in runner.scan("Judging", rows, work, labels.codes, width=counter.classes):
            keys[start : start + len(some)], start = some, start + len(some)
            screened[:] += seen
            if counted:
                yield counted

    return keys, screened, counter.added(parts(), judged)


@dataclass(frozen=True)
class _KeysAndCount:
    splitter: Splitter
    counter: KnockoffCounter
    in_model: Ints  # each class's code there

    def __call__(self, block: Floats, codes: Ints) -> tuple[Keys, Ints, Counted | None]:
        keys, seen = self.splitter.key_maker.screened(block)
        folds, codes = fold_of(keys, self.splitter.fold_count), self.in_model[codes]
        if not (known := codes != UNLABELLED).all():
            block, codes, folds = block[known], codes[known], folds[known]
        if not len(codes):
            return keys, seen, None
        return keys, seen, self.counter(self.splitter.features(block), codes, folds, np.ones(len(codes), np.int32))
