"""The linear scorer: a model for each fold, fitted on the other folds alone.

No label may reach its own row's scores. So every choice made here for a fold, down to the weights of its refit
and the number of refits, looks only at labels outside that fold.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.sums import Moments, group_sums
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import LEAST_WEIGHT, REFITS, SETTLED
from spr_cli.ranking.noise.calibration import Calibration, calibrate
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.discriminant import Discriminant, Whitening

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

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return self.models[fold].scores(block, rows)

    def similar_classes(self) -> Ints:
        return self.models[0].similar_classes()


class Review(NamedTuple):
    """Of a model, on its own training rows."""

    calibration: Calibration
    doubt: float  # the share of labels that it expects to misjudge


@dataclass(frozen=True)
class FirstFit:
    """Each fold's model from the labels as they are, and what more there is to win."""

    sample: TrainingSample
    whitening: Whitening
    models: tuple[Discriminant, ...]
    runner: Runner

    @classmethod
    def of(cls, sample: TrainingSample, runner: Runner) -> "FirstFit":
        shape = sample.fold_count, sample.classes
        groups = sample.folds.astype(np.int32) * sample.classes + sample.labels
        work = partial(Moments.of, size=shape[0] * shape[1])
        moments = runner.total("Fitting", sample.rows, work, groups).completed()
        sums, sizes = moments.sums.reshape(*shape, -1), moments.counts.reshape(shape).astype(np.float64)
        whitening, others = Whitening.of(moments), ~np.eye(sample.fold_count, dtype=bool)
        models = runner.map(lambda rest: whitening.fit(sums[rest].sum(axis=0), sizes[rest].sum(axis=0)), others)
        return cls(sample, whitening, tuple(models), runner)

    @cached_property
    def reviews(self) -> dict[int, Review]:
        return _review(dict(enumerate(self.models)), self._few, self.runner)

    @cached_property
    def _few(self) -> TrainingSample:
        return self.sample.first(min(CALIBRATION_ROWS, CALIBRATION_SCORES // self.sample.classes))

    def refitted(self) -> LinearScorer:
        """Fit again, with each row weighted by the chance that its label is right."""
        sample, runner, models = self.sample, self.runner, list(self.models)
        refits: Refits = {}
        for done in range(_affordable_refits(sample)):
            reviews = _review({fold: models[fold] for fold in refits}, self._few, runner) if done else self.reviews
            refits = {fold: (models[fold], each.calibration) for fold, each in reviews.items() if each.doubt > SETTLED}
            if not refits:
                break
            work, width = partial(_weighted_sums, refits), 3 * sample.classes
            totals = runner.total("Refitting", sample.rows, work, sample.labels, sample.folds, width=width)
            for fold, table in zip(refits, totals, strict=True):
                models[fold] = self.whitening.fit(table[:, :-1], table[:, -1])
        return LinearScorer(tuple(models))


def fit_linear(sample: TrainingSample, runner: Runner) -> LinearScorer:
    return FirstFit.of(sample, runner).refitted()


def _affordable_refits(sample: TrainingSample) -> int:
    rows, width = sample.rows.shape
    one_refit = rows * sample.fold_count * sample.classes * (2 * width + SOFTMAX_FLOPS)
    one_pass = sample.all_rows * width * (width + 2 * sample.classes)
    return min(REFITS, int(max(REFIT_FLOPS, one_pass) // one_refit))


def _review(models: dict[int, Discriminant], few: TrainingSample, runner: Runner) -> dict[int, Review]:
    """By fold, but for one that has no training rows."""
    work = partial(_all_scores, tuple(models.values()))
    scores = np.concatenate(list(runner.scan("Refitting", few.rows, work, width=len(models) * few.classes)), axis=2)

    def calibrated(place: int, fold: int) -> Review | None:
        training = few.folds != fold
        if not training.any():
            return None
        own, labels = scores[place].compress(training, axis=1), few.labels[training]
        calibration = calibrate(own, labels, models[fold].similar_classes(), rounds=2)
        p_clean = calibration.p_clean(own, labels)
        return Review(calibration, float(np.minimum(p_clean, 1 - p_clean).mean()))

    found = runner.map(lambda item: calibrated(*item), enumerate(models))
    return {fold: review for fold, review in zip(models, found, strict=True) if review}


def _all_scores(models: tuple[Discriminant, ...], block: Floats) -> Floats:
    """Models by classes by rows. With few classes, one product for all takes little longer than one for each."""
    scores = np.concatenate([model.weights for model in models]) @ block.T
    scores += np.concatenate([model.bias for model in models])[:, None]
    return scores.reshape(len(models), -1, len(block))


def _weighted_sums(refits: Refits, block: Floats, labels: Ints, folds: Ints) -> Floats:
    """For each refitted fold and class: the weighted sum of the training rows, then the sum of their weights."""
    tables = []
    for fold, (model, calibration) in refits.items():
        weights = np.where(folds == fold, 0, calibration.p_clean(model.scores(block), labels) + LEAST_WEIGHT)
        classes = len(model.bias)
        tables.append(np.c_[group_sums(block, labels, classes, weights), np.bincount(labels, weights, classes)])
    return np.stack(tables)
