"""The default scorer: linear, or with further features where a trial shows that they predict the labels better.

Each fold has its own trial, among the other folds, so no label has a say in the choice for its own row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.linear.sums import Moments
from spr_cli.methods.weighted.constants import CENTRES, CENTRES_PER_CLASS, CLEAR_GAIN, ROWS_PER_CENTRE
from spr_cli.methods.weighted.sample import Sample
from spr_cli.methods.weighted.scorers.centres import Centres
from spr_cli.methods.weighted.scorers.discriminant import Whitening
from spr_cli.methods.weighted.scorers.features import ColumnMap, MappedRows
from spr_cli.methods.weighted.scorers.linear import LinearScorer, fit_linear
from spr_cli.methods.weighted.scorers.products import Products
from spr_cli.methods.weighted.scorers.protocol import Scorer
from spr_cli.runtime.passes import Runner

TRIAL_VALUES = 1 << 20  # or a share of the input, so that the trial costs little beside a pass
TRIAL_SHARE = 1 / 64
TRIAL_ROWS = 4096, 32_768
TRIAL_WORK = 1 << 26  # columns² × classes; wider rows seldom need more than planes
MOST_CLASSES = 128
MOST_SQUARED_COLUMNS = 128


@dataclass(frozen=True)
class Widened:
    """A linear scorer of more features."""

    name: str
    features: ColumnMap
    linear: LinearScorer

    def scores(self, block: Floats, folds: Ints) -> Floats:
        return self.linear.scores(self.features(block), folds)

    def similar_classes(self) -> Ints:
        return self.linear.similar_classes()


@dataclass(frozen=True)
class ByFold:
    """Where the trials were close, and the folds chose differently."""

    scorers: tuple[Scorer, ...]
    chosen: Ints  # by fold

    @property
    def name(self) -> str:
        return " or ".join(scorer.name for scorer in self.scorers)

    def scores(self, block: Floats, folds: Ints) -> Floats:
        members = [np.flatnonzero(self.chosen[folds] == place) for place in range(len(self.scorers))]
        parts = [scorer.scores(block[rows], folds[rows]) for scorer, rows in zip(self.scorers, members, strict=True)]
        return np.concatenate(parts, axis=1).take(np.argsort(np.concatenate(members)), axis=1)

    def similar_classes(self) -> Ints:
        return self.scorers[0].similar_classes()


def fit_best(sample: Sample, runner: Runner) -> Scorer:
    width = sample.rows.shape[1]
    if sample.classes > MOST_CLASSES or width**2 * sample.classes > TRIAL_WORK:
        return fit_linear(sample, runner)
    few = sample.first(int(np.clip(max(TRIAL_VALUES / width, TRIAL_SHARE * sample.all_rows), *TRIAL_ROWS)))
    block = runner.gather("Choosing a scorer", few.rows, np.asarray)
    rivals, linear = list(_rivals(block, sample)), _agreement(block, few)
    gains = [_gain(_agreement(rival(block), few), linear) for rival in rivals]
    used, chosen = np.unique(np.argmax([np.full(few.fold_count, CLEAR_GAIN), *gains], axis=0), return_inverse=True)
    del block, few

    def fitted(rival: Products | Centres) -> Widened:
        return Widened(rival.name, rival, fit_linear(replace(sample, rows=MappedRows(sample.rows, rival)), runner))

    scorers: list[Scorer] = [fitted(rivals[place - 1]) if place else fit_linear(sample, runner) for place in used]
    return scorers[0] if len(scorers) == 1 else ByFold(tuple(scorers), chosen)


def _rivals(block: Floats, sample: Sample) -> Iterator[Products | Centres]:
    if block.shape[1] <= MOST_SQUARED_COLUMNS:
        yield Products.fit(block, len(sample.labels))
    count = min(max(CENTRES, CENTRES_PER_CLASS * sample.classes), len(block) // ROWS_PER_CENTRE)
    if count > sample.classes:
        yield Centres.fit(block, count, sample.units)


def _agreement(block: Floats, few: Sample) -> Mask:
    """Folds by rows: whether a fit without that fold and the row's own predicts its label. False within the fold."""
    shape = few.fold_count, few.classes
    moments = Moments.of(block, few.folds.astype(np.int32) * few.classes + few.labels, shape[0] * shape[1]).completed()
    sums, sizes = moments.sums.reshape(*shape, -1), moments.counts.reshape(shape).astype(np.float64)
    whitening, agrees = Whitening.of(moments), np.zeros((few.fold_count, len(block)), bool)
    members = [np.flatnonzero(few.folds == fold) for fold in range(few.fold_count)]
    for pair in combinations(range(few.fold_count), 2):
        rest = [fold for fold in range(few.fold_count) if fold not in pair]
        model = whitening.fit(sums[rest].sum(axis=0), counts := sizes[rest].sum(axis=0))
        for fold, other in (pair, pair[::-1]):
            predicted = (model.scores(block[members[other]]) + np.log(counts + 1)[:, None]).argmax(axis=0)
            agrees[fold, members[other]] = predicted == few.labels[members[other]]
    return agrees


def _gain(challenger: Mask, holder: Mask) -> Floats:
    """For each fold, by how many standard errors the challenger agrees more often (McNemar's test)."""
    gain: Floats = (challenger.sum(axis=1) - holder.sum(axis=1)) / np.sqrt((challenger != holder).sum(axis=1) + 1)
    return gain
