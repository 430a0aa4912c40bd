"""A model for each fold, fitted on the other folds alone.

No label may reach its own row's scores. So every choice made here for a fold, down to the weights of its refit
and the number of refits, looks only at labels outside that fold.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.linear.sums import group_sums
from spr_cli.methods.weighted.noise.calibration import Calibration, calibrate
from spr_cli.methods.weighted.sample import Sample
from spr_cli.methods.weighted.scorers.discriminant import Discriminant, Metric
from spr_cli.runtime.passes import Runner

REFITS = 3
REFIT_FLOPS = 4e11  # a few seconds, which any input may spend on refits
SOFTMAX_FLOPS = 400  # what a score costs after the product that makes it
SETTLED = 0.01  # with a smaller share of labels in doubt, a refit has nothing to win
LEAST_WEIGHT = 0.02  # so that no class loses all its rows
TRIAL_ROWS = 10_000
TRIAL_SCORES = 1 << 20


@dataclass(frozen=True)
class Scorer:
    models: tuple[Discriminant, ...]

    def by_fold(self, block: Floats, folds: Ints) -> Floats:
        """Each row's scores, from the model that never saw its fold: c by rows."""
        scores = np.empty((len(block), len(self.models[0].bias)), np.float32)
        for fold, model in enumerate(self.models):
            rows = np.flatnonzero(folds == fold)
            scores[rows] = model.scores(block[rows]).T
        return np.ascontiguousarray(scores.T)


def fit_scorer(sample: Sample, runner: Runner) -> Scorer:
    """Fit, then fit again with each row weighted by the chance that its label is right."""
    metric, sums, sizes = _first_sums(sample, runner)
    others = ~np.eye(sample.fold_count, dtype=bool)
    models = [metric.fit(sums[rest].sum(axis=0), sizes[rest].sum(axis=0)) for rest in others]
    del sums
    trial = sample.first(min(TRIAL_ROWS, TRIAL_SCORES // sample.classes))
    unsettled = list(range(sample.fold_count))
    for _ in range(_affordable_refits(sample)):
        judges = _judges({fold: models[fold] for fold in unsettled}, trial, runner)
        if not judges:
            break
        work, width = partial(_weighted_sums, judges), 3 * sample.classes
        totals = runner.total("Refitting", sample.rows, work, sample.labels, sample.folds, width=width)
        for fold, table in zip(judges, totals, strict=True):
            models[fold] = metric.fit(table[:, :-1], table[:, -1])
        unsettled = list(judges)
    return Scorer(tuple(models))


def _affordable_refits(sample: Sample) -> int:
    rows, width = sample.rows.shape
    one_refit = rows * sample.fold_count * sample.classes * (2 * width + SOFTMAX_FLOPS)
    one_pass = sample.all_rows * width * (width + 2 * sample.classes)
    return min(REFITS, int(max(REFIT_FLOPS, one_pass) // one_refit))


def _first_sums(sample: Sample, runner: Runner) -> tuple[Metric, Floats, Floats]:
    """The covariance of all rows, and the sum and size of each class in each fold."""
    rows, width = sample.rows.shape
    groups = sample.folds.astype(np.int32) * sample.classes + sample.labels
    shape = sample.fold_count, sample.classes
    sizes = np.bincount(groups, minlength=shape[0] * shape[1]).astype(np.float64)
    sums = runner.total("Fitting", sample.rows, partial(_block_sums, len(sizes)), groups)
    sums.widen()
    return Metric.from_sums(sums.gram, sums.total, rows), sums.by_group.reshape(*shape, width), sizes.reshape(shape)


@dataclass
class _Sums:
    """Those of one block are float32, and list only the groups that it has."""

    gram: Floats
    total: Floats
    by_group: Floats
    present: Ints | slice
    groups: int

    def widen(self) -> None:
        if not isinstance(self.present, slice):
            whole = np.zeros((self.groups, len(self.total)))
            whole[self.present] = self.by_group
            self.by_group, self.present = whole, slice(None)
            self.gram, self.total = self.gram.astype(np.float64), self.total.astype(np.float64)

    def __iadd__(self, other: "_Sums") -> "_Sums":
        self.widen()
        self.gram += other.gram
        self.total += other.total
        self.by_group[other.present] += other.by_group
        return self


def _block_sums(count: int, block: Floats, groups: Ints) -> _Sums:
    present, place = np.unique(groups, return_inverse=True)
    total = np.ones(len(block), np.float32) @ block
    return _Sums(block.T @ block, total, group_sums(block, place, len(present)), present, count)


def _judges(
    models: dict[int, Discriminant], trial: Sample, runner: Runner
) -> dict[int, tuple[Discriminant, Calibration]]:
    """Calibrate each model on its own training rows, and keep those that a refit could improve."""
    work = partial(_all_scores, tuple(models.values()))
    scores = runner.gather("Refitting", trial.rows, work, width=len(models) * trial.classes)

    def judge(place: int, fold: int) -> Calibration | None:
        training = trial.folds != fold
        if not training.any():
            return None
        own, labels = np.ascontiguousarray(scores[training, place].T), trial.labels[training]
        calibration = calibrate(own, labels, models[fold].neighbours(), rounds=2)
        p_clean = calibration.p_clean(own, labels)
        return calibration if np.minimum(p_clean, 1 - p_clean).mean() > SETTLED else None

    found = runner.map(lambda item: judge(*item), enumerate(models))
    return {fold: (models[fold], calibration) for fold, calibration in zip(models, found, strict=True) if calibration}


def _all_scores(models: tuple[Discriminant, ...], block: Floats) -> Floats:
    return np.stack([model.scores(block).T for model in models], axis=1)


def _weighted_sums(
    judges: dict[int, tuple[Discriminant, Calibration]], block: Floats, labels: Ints, folds: Ints
) -> Floats:
    """For each judge and class: the weighted sum of the training rows, then the sum of their weights."""
    tables = []
    for fold, (model, calibration) in judges.items():
        weights = np.where(folds == fold, 0, calibration.p_clean(model.scores(block), labels) + LEAST_WEIGHT)
        classes = len(model.bias)
        tables.append(np.c_[group_sums(block, labels, classes, weights), np.bincount(labels, weights, classes)])
    return np.stack(tables)
