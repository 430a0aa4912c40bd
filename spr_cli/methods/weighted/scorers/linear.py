"""The linear scorer: a model for each fold, fitted on the other folds alone.

No label may reach its own row's scores. So every choice made here for a fold, down to the weights of its refit
and the number of refits, looks only at labels outside that fold.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.linear.sums import Moments, group_sums
from spr_cli.methods.weighted.constants import LEAST_WEIGHT, REFITS, SETTLED
from spr_cli.methods.weighted.noise.calibration import Calibration, calibrate
from spr_cli.methods.weighted.sample import Sample
from spr_cli.methods.weighted.scorers.discriminant import Discriminant, Whitening
from spr_cli.runtime.passes import Runner

REFIT_FLOPS = 4e11  # a few seconds, which any input may spend on refits
SOFTMAX_FLOPS = 400  # what a score costs after the product that makes it
CALIBRATION_ROWS = 10_000
CALIBRATION_SCORES = 1 << 20

Refits = dict[int, tuple[Discriminant, Calibration]]  # by fold: the model that weights the rows of the next fit


@dataclass(frozen=True)
class LinearScorer:
    models: tuple[Discriminant, ...]

    @property
    def name(self) -> str:
        return "linear"

    def scores(self, block: Floats, folds: Ints) -> Floats:
        scores = np.empty((len(block), len(self.models[0].bias)), np.float32)
        for fold, model in enumerate(self.models):
            rows = np.flatnonzero(folds == fold)
            scores[rows] = model.scores(block[rows]).T
        return np.ascontiguousarray(scores.T)

    def similar_classes(self) -> Ints:
        return self.models[0].similar_classes()


def fit_linear(sample: Sample, runner: Runner) -> LinearScorer:
    """Fit, then fit again with each row weighted by the chance that its label is right."""
    shape = sample.fold_count, sample.classes
    groups = sample.folds.astype(np.int32) * sample.classes + sample.labels
    moments = runner.total("Fitting", sample.rows, partial(Moments.of, size=shape[0] * shape[1]), groups).completed()
    sums, sizes = moments.sums.reshape(*shape, -1), moments.counts.reshape(shape).astype(np.float64)
    whitening, others = Whitening.of(moments), ~np.eye(sample.fold_count, dtype=bool)
    del moments
    models = [whitening.fit(sums[rest].sum(axis=0), sizes[rest].sum(axis=0)) for rest in others]
    del sums
    few = sample.first(min(CALIBRATION_ROWS, CALIBRATION_SCORES // sample.classes))
    unsettled = list(range(sample.fold_count))
    for _ in range(_affordable_refits(sample)):
        refits = _worth_refitting({fold: models[fold] for fold in unsettled}, few, runner)
        if not refits:
            break
        work, width = partial(_weighted_sums, refits), 3 * sample.classes
        totals = runner.total("Refitting", sample.rows, work, sample.labels, sample.folds, width=width)
        for fold, table in zip(refits, totals, strict=True):
            models[fold] = whitening.fit(table[:, :-1], table[:, -1])
        unsettled = list(refits)
    return LinearScorer(tuple(models))


def _affordable_refits(sample: Sample) -> int:
    rows, width = sample.rows.shape
    one_refit = rows * sample.fold_count * sample.classes * (2 * width + SOFTMAX_FLOPS)
    one_pass = sample.all_rows * width * (width + 2 * sample.classes)
    return min(REFITS, int(max(REFIT_FLOPS, one_pass) // one_refit))


def _worth_refitting(models: dict[int, Discriminant], few: Sample, runner: Runner) -> Refits:
    """Calibrate each model on its own training rows, and keep those that a refit could improve."""
    work = partial(_all_scores, tuple(models.values()))
    scores = runner.gather("Refitting", few.rows, work, width=len(models) * few.classes)

    def calibrated(place: int, fold: int) -> Calibration | None:
        training = few.folds != fold
        if not training.any():
            return None
        own, labels = np.ascontiguousarray(scores[training, place].T), few.labels[training]
        calibration = calibrate(own, labels, models[fold].similar_classes(), rounds=2)
        p_clean = calibration.p_clean(own, labels)
        return calibration if np.minimum(p_clean, 1 - p_clean).mean() > SETTLED else None

    found = runner.map(lambda item: calibrated(*item), enumerate(models))
    return {fold: (models[fold], calibration) for fold, calibration in zip(models, found, strict=True) if calibration}


def _all_scores(models: tuple[Discriminant, ...], block: Floats) -> Floats:
    return np.stack([model.scores(block).T for model in models], axis=1)


def _weighted_sums(refits: Refits, block: Floats, labels: Ints, folds: Ints) -> Floats:
    """For each refitted fold and class: the weighted sum of the training rows, then the sum of their weights."""
    tables = []
    for fold, (model, calibration) in refits.items():
        weights = np.where(folds == fold, 0, calibration.p_clean(model.scores(block), labels) + LEAST_WEIGHT)
        classes = len(model.bias)
        tables.append(np.c_[group_sums(block, labels, classes, weights), np.bincount(labels, weights, classes)])
    return np.stack(tables)
