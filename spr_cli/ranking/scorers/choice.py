"""The default scorer: linear, or with further features where a trial shows that they predict the labels better.

Each fold has its own trial, among the other folds, so no label has a say in the choice for its own row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.linear.sums import Moments
from spr_cli.core.rows import is_mixed
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.sketch import spaced
from spr_cli.ranking.constants import CENTRES, CENTRES_PER_CLASS, CLEAR_GAIN, ROWS_PER_CENTRE, WORTH_A_TRIAL
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.centres import Centres
from spr_cli.ranking.scorers.discriminant import Whitening
from spr_cli.ranking.scorers.features import ColumnMap, MappedRows
from spr_cli.ranking.scorers.linear import FirstFit, LinearScorer, fit_linear
from spr_cli.ranking.scorers.products import Products
from spr_cli.ranking.scorers.protocol import Scorer
from spr_cli.ranking.scorers.trees import with_trees

TRIAL_VALUES = 1 << 20  # or a share of the input, so that the trial costs little beside a pass
TRIAL_SHARE = 1 / 64
TRIAL_ROWS = 4096, 32_768
TRIAL_WORK = 1 << 26  # columns² × classes; wider rows seldom need more than planes
MOST_CLASSES = 128
FEW_COLUMNS = 128
TREE_CLASSES = 32  # each has trees of its own
TREE_ROWS = 50_000


@dataclass(frozen=True)
class Widened:
    """A linear scorer of more features."""

    name: str
    features: ColumnMap
    linear: LinearScorer

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return self.linear.models[fold].scores(self.features(block.take(rows, axis=0)))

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

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return self.scorers[int(self.chosen[fold])].scores(block, rows, fold)

    def similar_classes(self) -> Ints:
        return self.scorers[0].similar_classes()


def fit_best(sample: TrainingSample, runner: Runner) -> Scorer:
    if not is_mixed(sample.rows) or sample.classes > TREE_CLASSES:
        return _best_linear(sample, runner)
    some = sample.first(TREE_ROWS, topped_up=True)
    return with_trees(_best_linear(some, runner), some, runner)


def _best_linear(sample: TrainingSample, runner: Runner) -> Scorer:
    width, first = sample.rows.shape[1], FirstFit.of(sample, runner)
    if sample.classes > MOST_CLASSES or width**2 * sample.classes > TRIAL_WORK:
        return first.refitted()
    is_open = np.ones(sample.fold_count, bool)
    # Among fewer columns, a plane can be sure and wrong, as where a class lies on both sides of another.
    if width > FEW_COLUMNS:
        is_open[[fold for fold, review in first.reviews.items() if review.doubt <= WORTH_A_TRIAL]] = False
    if not is_open.any():
        return first.refitted()
    rivals, gains = _trial(sample, runner)
    winners = np.argmax([np.full(sample.fold_count, CLEAR_GAIN), *gains], axis=0)
    used, chosen = np.unique(winners * is_open, return_inverse=True)

    def fitted(rival: Products | Centres) -> Widened:
        return Widened(rival.name, rival, fit_linear(replace(sample, rows=MappedRows(sample.rows, rival)), runner))

    scorers: list[Scorer] = [fitted(rivals[place - 1]) if place else first.refitted() for place in used]
    return scorers[0] if len(scorers) == 1 else ByFold(tuple(scorers), chosen)


def _trial(sample: TrainingSample, runner: Runner) -> tuple[list[Products | Centres], list[Floats]]:
    """The rivals, and each one's gain over the linear scorer in each fold."""
    size = np.clip(max(TRIAL_VALUES / sample.rows.shape[1], TRIAL_SHARE * sample.all_rows), *TRIAL_ROWS)
    few = sample.first(int(size))
    block = runner.gather("Choosing a scorer", few.rows, np.asarray)
    rivals = list(_rivals(block, sample))
    linear, *others = runner.map(lambda rival: _agreement(rival(block) if rival else block, few), [None, *rivals])
    return rivals, [_gain(other, linear) for other in others]


def _rivals(block: Floats, sample: TrainingSample) -> Iterator[Products | Centres]:
    if block.shape[1] <= FEW_COLUMNS:
        yield Products.fit(block, len(sample.labels))
    count = min(max(CENTRES, CENTRES_PER_CLASS * sample.classes), len(block) // ROWS_PER_CENTRE)
    if count > sample.classes:
        yield Centres.fit(spaced(block, max(TRIAL_ROWS[0], ROWS_PER_CENTRE * count)), count, sample.units)


def _agreement(block: Floats, few: TrainingSample) -> Mask:
    """Folds by rows: whether a fit without that fold and the row's own predicts its label. False within the fold."""
    shape = few.fold_count, few.classes
    moments = Moments.of(block, few.folds.astype(np.int32) * few.classes + few.labels, shape[0] * shape[1]).completed()
    sums, sizes = moments.sums.reshape(*shape, -1), moments.counts.reshape(shape).astype(np.float64)
    whitening, agrees = Whitening.of(moments), np.zeros((few.fold_count, len(block)), bool)
    pairs = list(combinations(range(few.fold_count), 2))
    rests = [[fold for fold in range(few.fold_count) if fold not in pair] for pair in pairs]
    models = [whitening.fit(sums[rest].sum(axis=0), sizes[rest].sum(axis=0)) for rest in rests]
    for own in range(few.fold_count):
        members = np.flatnonzero(few.folds == own)
        rows = block.take(members, axis=0)
        for pair, rest, model in zip(pairs, rests, models, strict=True):
            if own in pair:
                predicted = (model.scores(rows) + np.log(sizes[rest].sum(axis=0) + 1)[:, None]).argmax(axis=0)
                agrees[sum(pair) - own, members] = predicted == few.labels[members]
    return agrees


def _gain(challenger: Mask, holder: Mask) -> Floats:
    """For each fold, by how many standard errors the challenger agrees more often (McNemar's test)."""
    gain: Floats = (challenger.sum(axis=1) - holder.sum(axis=1)) / np.sqrt((challenger != holder).sum(axis=1) + 1)
    return gain
