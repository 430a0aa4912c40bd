"""The noise of a batch, from its own labels. The reference lends its scorer and a first calibration, and no more."""

from dataclasses import replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.calibration import Calibration
from spr_cli.ranking.noise.evidence import Evidence, far_limits
from spr_cli.ranking.noise.model import block_evidence
from spr_cli.ranking.sample import Sample
from spr_cli.ranking.scorers.protocol import Scorer

SHARE_ROUNDS = 5
SHARE_PRIOR_ROWS = 2.0  # added to a class's count and to what the reference expects, so that few rows move little
LOG_SOFTENING = np.linspace(-3, 0, 13)
SOFTENING_SD, CLEANED_SD = 0.5, 1.5  # of the prior on that
CLEANED = 0.05  # a reference whose labels disagree with its predictions less often may have been selected for that
SOFTENING_ROUNDS = 2


def fit_batch_noise(
    scorer: Scorer, start: Calibration, earlier: Evidence, sample: Sample, few: Sample, scores: Floats, runner: Runner
) -> tuple[Calibration, Anchors]:
    """`earlier` is of the reference. `few` and `scores` are `some_scores` of the sample."""

    def with_anchors(calibration: Calibration, some: Sample) -> tuple[Calibration, Anchors]:
        work = partial(block_evidence, scorer, calibration, far_limits(calibration.odds(scores)))
        parts = runner.scan("Estimating the noise", some.rows, work, some.labels, some.folds, width=some.classes)
        anchors = Anchors.find(Evidence.join(parts), scorer.similar_classes())
        return replace(calibration, noise=anchors.noise(1)), anchors

    calibration, prior_sd = (
        start,
        CLEANED_SD if np.mean(earlier.predicted != earlier.labels) < CLEANED else SOFTENING_SD,
    )
    for _ in range(SOFTENING_ROUNDS):
        noise = with_anchors(calibration, few)[0].noise
        calibration = softened(replace(start, noise=noise), scores, few.labels, prior_sd)
    return with_anchors(calibration, sample)


def with_own_shares(start: Calibration, before: Floats, scores: Floats) -> Calibration:
    """Move the biases from the class shares `before` to these rows' own, with no label (Saerens et al. 2002)."""
    odds, ratio = start.odds(scores), np.ones(len(scores), np.float32)
    expected = before * scores.shape[1]
    for _ in range(SHARE_ROUNDS):
        counts = ratio * (odds @ (1 / (ratio @ odds)))
        ratio = ((counts + SHARE_PRIOR_ROWS) / (expected + SHARE_PRIOR_ROWS)).astype(np.float32)
    return replace(start, bias=start.bias + np.log(ratio))


def softened(start: Calibration, scores: Floats, labels: Ints, prior_sd: float) -> Calibration:
    """Flatten the chances as far as the labels ask: a cleaned reference has lost its hard rows, and is too sure."""

    def flattened(softening: float) -> Calibration:
        # The biases shrink too. Otherwise a batch's commonest class would take over the rows wrongly given its label.
        factor = float(np.exp(softening))
        return replace(start, scale=start.scale * factor, bias=start.bias * factor)

    fits = np.array([flattened(softening).log_likelihood(scores, labels) for softening in LOG_SOFTENING])
    support = fits - (LOG_SOFTENING / prior_sd) ** 2 / 2
    return flattened(float(np.average(LOG_SOFTENING, weights=np.exp(support - support.max()))))
