"""The noise model: from any scorer's scores and the given labels, the calibration and the noise matrix."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import IMPURITY, LUCK, SUREST_SHARE
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.calibration import Calibration, calibrate
from spr_cli.ranking.noise.evidence import Evidence, far_limits
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.matrix import NoiseMatrix
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.protocol import Scorer, by_fold, in_order, out_of_fold

CALIBRATION_SCORES = 1 << 21
CALIBRATION_ROWS = 2000, 20_000
CALIBRATION_ROUNDS = 4


@dataclass(frozen=True)
class NoiseModel:
    calibration: Calibration  # with the best estimate of M
    anchors: Anchors  # which give the other plausible ones
    hard_rows: HardRows


def fit_noise(scorer: Scorer, sample: TrainingSample, runner: Runner) -> NoiseModel:
    """The scale and biases need a table of scores, so they use few rows. The noise matrix then uses many."""
    few, scores = some_scores(scorer, sample, runner)
    neighbours = scorer.similar_classes()
    calibration = calibrate(scores, few.labels, neighbours, CALIBRATION_ROUNDS, runner)

    many = sample.first(len(sample.labels))
    work = partial(block_evidence, scorer, calibration, far_limits(calibration.odds(scores)))
    parts = runner.scan("Estimating the noise", many.rows, work, many.labels, many.folds, width=sample.classes)
    anchors = Anchors.find(Evidence.join(parts), neighbours)
    return NoiseModel(replace(calibration, noise=anchors.noise(1)), anchors, HardRows.of(anchors))


def calibration_sample(sample: TrainingSample) -> TrainingSample:
    return sample.first(int(np.clip(CALIBRATION_SCORES // sample.classes, *CALIBRATION_ROWS)))


def some_scores(scorer: Scorer, sample: TrainingSample, runner: Runner) -> tuple[TrainingSample, Floats]:
    """As many rows as a table of scores may have, and that table."""
    few, work = calibration_sample(sample), partial(out_of_fold, scorer.scores)
    return few, np.concatenate(list(runner.scan("Calibrating", few.rows, work, few.folds, width=few.classes)), axis=1)


def block_evidence(
    scorer: Scorer, calibration: Calibration, limits: Floats, block: Floats, labels: Ints, folds: Ints
) -> Evidence:
    places, parts = [], []
    for rows, scores in by_fold(scorer.scores, block, folds):
        places.append(rows)
        parts.append(calibration.evidence(scores, labels[rows], limits))
    return Evidence.join(parts, partial(in_order, places))


def scenarios(anchors: Anchors, per_class: bool) -> tuple[NoiseMatrix, ...]:
    """M with anchors as pure as can be, and far less pure than the model expects."""
    errors = len(anchors.sizes) ** 0.5 if per_class else 1  # one class has only its own share of the anchors
    ends = anchors.noise(_least_impurity(anchors), errors, reset=False), anchors.noise(IMPURITY, -max(errors, LUCK))
    # One class's count can be largest between the two.
    return (*ends, anchors.noise(1), anchors.noise(IMPURITY / 2, -max(errors, LUCK))) if per_class else ends


def _least_impurity(anchors: Anchors) -> float:
    """Class noise is no commoner than disagreement on the very surest rows. The anchors' surplus must be impurity."""
    evidence, surest = anchors.evidence, anchors.hardness < SUREST_SHARE
    rows, wrong = np.count_nonzero(surest), np.count_nonzero((evidence.predicted != evidence.labels) & surest)
    most = min((wrong + LUCK * np.sqrt(wrong * (1 - wrong / (rows + 1))) + 2) / (rows + 1), anchors.mean_disagreement)
    impurity = (anchors.mean_disagreement - most) / (1 - most)
    return min(float(impurity) / (anchors.mean_impurity + 1e-9), 1)
