"""The noise of a batch, from its own labels. The reference lends its scorer and a first calibration, and no more."""

import math
from dataclasses import replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.calibration import Calibration
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.model import survey
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.protocol import Scorer

SHARE_ROUNDS = 5
SHARE_PRIOR_ROWS = 2.0  # added to a class's count and to what the reference expects, so that few rows move little
LOG_SOFTENING = np.linspace(-3, 0, 13)
SOFTENING_SD, CLEANED_SD = 0.5, 1.5  # of the prior on that
CLEANED = 0.05  # a reference whose labels disagree with its predictions less often may have been selected for that
SOFTENING_ROUNDS = 2

FALSE_ALARM = 0.001
LEAST_DIVERGENCE = 0.05  # Kullback-Leibler, as from even shares to 66 : 34; a large batch would show any difference
ROWS_PER_CLASS = (0.25, 1, 4, 16)  # how tightly shifted shares may stay around the old, as a Dirichlet's weight
NAMED_CLASSES = 3


def fit_batch_noise(
    scorer: Scorer,
    start: Calibration,
    earlier: Evidence,
    sample: TrainingSample,
    few: TrainingSample,
    scores: Floats,
    runner: Runner,
) -> tuple[Calibration, Anchors]:
    """`earlier` is of the reference. `few` and `scores` are `some_scores` of the sample."""
    neighbours = scorer.similar_classes()

    def with_anchors(calibration: Calibration, some: TrainingSample) -> tuple[Calibration, Anchors]:
        anchors = Anchors.find(survey(scorer, calibration, scores, some, neighbours, runner)[0], neighbours)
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


def shifted_shares(batch: Ints, earlier: Ints, labels: Labels) -> tuple[Message, ...]:
    """From predicted classes, since wrong labels would move the shares of the given ones.

    The test is a Bayes factor, which passes 1 / FALSE_ALARM at most that often if nothing changed.
    """
    counts, known = np.bincount(batch, minlength=labels.classes), np.bincount(earlier, minlength=labels.classes) + 0.5
    now, before = counts / len(batch), known / known.sum()
    seen = counts > 0
    if now[seen] @ np.log(now[seen] / before[seen]) < LEAST_DIVERGENCE:
        return ()
    shifted = [_log_chance(counts, before * labels.classes * weight) for weight in ROWS_PER_CLASS]
    if np.logaddexp.reduce(shifted) - math.log(len(shifted)) - _log_chance(counts, known) < -math.log(FALSE_ALARM):
        return ()
    moved = np.argsort(-np.abs(np.sqrt(now) - np.sqrt(before)), kind="stable")[:NAMED_CLASSES]
    changes = ", ".join(f"{labels.mention([k])} from {before[k]:.1%} to {now[k]:.1%}" for k in moved)
    text = (
        "The class shares have shifted from the reference's, by what the features predict: {changes}. "
        "The selection allows for that; check that the batch is whole."
    )
    return (Message("class_shares_shifted", text, changes=changes),)


def _log_chance(counts: Ints, weights: Floats) -> float:
    """Of a sequence with these counts, if its shares are drawn from a Dirichlet distribution with these weights."""
    each = sum(math.lgamma(weight + count) - math.lgamma(weight) for count, weight in zip(counts, weights, strict=True))
    return each + math.lgamma(weights.sum()) - math.lgamma(weights.sum() + counts.sum())
