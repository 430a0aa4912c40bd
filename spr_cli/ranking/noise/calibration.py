"""From scores to chances: p = softmax(scale · scores + bias), fitted to the given labels through the noise matrix."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli import compiled
from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import BIAS_PULL
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.evidence import Evidence, far_limit_rows, far_limits
from spr_cli.ranking.noise.matrix import NoiseMatrix

PART_SCORES = 1 << 18  # a part of the table stays in the cache, and is one job
STEPS = 4
LONGEST_STEP = 0.7


@dataclass(frozen=True)
class Calibration:
    scale: float
    bias: Floats
    noise: NoiseMatrix

    def __post_init__(self) -> None:
        # The compiled loops would turn a NaN into a chance that looks sound.
        if not np.isfinite([self.scale, self.bias.max()]).all():
            raise ValueError("The calibration is not finite.")

    def odds(self, scores: Floats) -> Floats:
        """p up to a factor for each row: the likeliest class gets 1. Classes by rows, as the scores are."""
        return _odds(scores, self.scale, self.bias)

    def evidence(self, scores: Floats, labels: Ints, limits: Floats) -> Evidence:
        return _evidence(scores, self.scale, self.bias, labels, limits)

    def p_clean(self, scores: Floats, labels: Ints) -> Floats:
        joint = self.odds(scores)
        joint *= self.noise.columns(labels)
        p_clean: Floats = joint[labels, np.arange(len(labels))] / joint.sum(axis=0)
        return p_clean

    def log_likelihood(self, scores: Floats, labels: Ints) -> float:
        odds = self.odds(scores)
        return float(np.log((odds * self.noise.columns(labels)).sum(axis=0) / odds.sum(axis=0)).sum(dtype=np.float64))


def calibrate(scores: Floats, labels: Ints, neighbours: Ints, rounds: int, runner: Runner | None = None) -> Calibration:
    """Take turns: the noise matrix from the surest rows, then the scale and biases that fit best with it."""
    scores = scores - scores.max(axis=0)
    sizes = np.log(np.bincount(labels, minlength=len(scores)) + 2.0)
    scale = max(0.7, -2 / min(float(scores.mean()), -1e-6))

    count = -(-scores.size // PART_SCORES)
    parts = [np.ascontiguousarray(part) for part in np.array_split(scores, count, axis=1)]

    def noise_at(scale: float, bias: Floats, factor: float) -> NoiseMatrix:
        limits = far_limits(_odds(far_limit_rows(scores), scale, bias))
        return Anchors.find(_evidence(scores, scale, bias, labels, limits), neighbours).noise(factor, reset=factor > 0)

    calibration = Calibration(scale, sizes, noise_at(scale, sizes, 0))
    for remaining in reversed(range(rounds)):
        calibration = _improve(calibration, parts, np.array_split(labels, count), sizes, runner if count > 1 else None)
        if remaining:
            calibration = replace(calibration, noise=noise_at(calibration.scale, calibration.bias, 1))
    return calibration


def _odds(scores: Floats, scale: float, bias: Floats) -> Floats:
    if compiled.BUILT:
        return compiled.odds(scores, scale, bias)
    logits: Floats = scores * np.float32(scale)
    logits += bias.astype(np.float32)[:, None]
    logits -= logits.max(axis=0)
    np.maximum(logits, np.full(logits.shape[1], compiled.LOWEST_LOGIT, logits.dtype), out=logits)  # a scalar is slower
    np.exp(logits, out=logits)
    return logits


def _evidence(scores: Floats, scale: float, bias: Floats, labels: Ints, limits: Floats) -> Evidence:
    if compiled.BUILT:
        return Evidence(labels, *compiled.evidence(scores, scale, bias, labels, limits))
    return Evidence.of(_odds(scores, scale, bias), scores.max(axis=0), labels, limits)


def _improve(
    start: Calibration, scores: list[Floats], labels: list[Ints], sizes: Floats, runner: Runner | None
) -> Calibration:
    """Scoring steps on the labels' likelihood, with squared gradients for curvature. EM crawls at heavy noise."""
    scale, bias, each = start.scale, start.bias, runner.map if runner else map
    parts = list(zip(scores, each(start.noise.columns, labels), strict=True))
    for _ in range(STEPS):
        sums, squares = np.sum(list(each(partial(_slopes, scale, bias), parts)), axis=0)
        scale *= float(np.exp(np.clip(sums[-1] / (squares[-1] + 1), -LONGEST_STEP, LONGEST_STEP)))
        away = bias - sizes
        steps = (sums[:-1] - BIAS_PULL * (away - away.mean())) / (squares[:-1] + BIAS_PULL)
        # Competing classes each take the step that would do for both.
        bias = bias + np.clip(0.6 * steps, -LONGEST_STEP, LONGEST_STEP)
    return replace(start, scale=scale, bias=bias)


def _slopes(scale: float, bias: Floats, part: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Of each row's log-likelihood, by each bias and then by the log of the scale: their sums, and sums of squares."""
    scores, columns = part
    if compiled.BUILT:
        return compiled.slopes(scores, scale, bias, columns)
    before = _odds(scores, scale, bias)
    by_bias = before * columns
    by_bias /= by_bias.sum(axis=0)
    before /= before.sum(axis=0)
    by_bias -= before
    by_scale = scale * np.einsum("kn,kn->n", by_bias, scores)
    return np.append(by_bias.sum(axis=1), by_scale.sum()), np.append(np.vecdot(by_bias, by_bias), by_scale @ by_scale)
