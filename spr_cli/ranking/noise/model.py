"""The noise model: from any scorer's scores and the given labels, the calibration and the noise matrix."""

from collections.abc import Iterator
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
from spr_cli.ranking.noise.overlaps import leads, overlapping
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
    overlaps: tuple[tuple[int, int], ...] = ()  # pairs of labels that seem to name one class


def fit_noise(scorer: Scorer, sample: TrainingSample, runner: Runner) -> NoiseModel:
    """The scale and biases need a table of scores, so they use few rows. The noise matrix then uses many."""
    few, scores = some_scores(scorer, sample, runner)
    neighbours = scorer.similar_classes()
    calibration = calibrate(scores, few.labels, neighbours, CALIBRATION_ROUNDS, runner)

    many = sample.first(len(sample.labels))
    evidence, lead = survey(scorer, calibration, scores, many, neighbours, runner)
    anchors, overlaps = Anchors.find(evidence, neighbours), tuple(overlapping(evidence, lead, neighbours))
    return NoiseModel(replace(calibration, noise=anchors.noise(1)), anchors, HardRows.of(anchors), overlaps)


def calibration_sample(sample: TrainingSample) -> TrainingSample:
    return sample.first(int(np.clip(CALIBRATION_SCORES // sample.classes, *CALIBRATION_ROWS)))


def some_scores(scorer: Scorer, sample: TrainingSample, runner: Runner) -> tuple[TrainingSample, Floats]:
    """As many rows as a table of scores may have, and that table."""
    few, work = calibration_sample(sample), partial(out_of_fold, scorer.scores)
    return few, np.concatenate(list(runner.scan("Calibrating", few.rows, work, few.folds, width=few.classes)), axis=1)


def survey(
    scorer: Scorer, calibration: Calibration, scores: Floats, sample: TrainingSample, neighbours: Ints, runner: Runner
) -> tuple[Evidence, Floats]:
    """The sample's evidence and its `leads`, in one pass. `scores` are `some_scores` of it."""
    work = partial(_survey_block, scorer, calibration, far_limits(calibration.odds(scores)), neighbours)
    parts = runner.scan("Estimating the noise", sample.rows, work, sample.labels, sample.folds, width=sample.classes)
    found: list[Floats] = []

    def evidence() -> Iterator[Evidence]:
        for part, lead in parts:
            found.append(lead)
            yield part

    return Evidence.join(evidence()), np.concatenate(found, axis=1)


def _survey_block(
    scorer: Scorer, calibration: Calibration, limits: Floats, neighbours: Ints, block: Floats, labels: Ints, folds: Ints
) -> tuple[Evidence, Floats]:
    places, parts, found = [], [], []
    for rows, scores in by_fold(scorer.scores, block, folds):
        places.append(rows)
        found.append(leads(scores, labels[rows], neighbours))
        parts.append(calibration.evidence(scores, labels[rows], limits))
    return Evidence.join(parts, partial(in_order, places)), in_order(places, found)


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
