"""The user's own probabilities as a second opinion, blended with the scores from the features."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import (
    CLEARLY_BETTER,
    FEWEST_REFUTED,
    FLAWLESS,
    LEAST_PROBABILITY,
    REFUTED,
    SIGNIFICANT,
    VOUCHED,
)
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.calibration import Calibration, calibrate
from spr_cli.ranking.noise.evidence import Evidence, far_limits
from spr_cli.ranking.noise.model import CALIBRATION_ROUNDS, calibration_sample
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.choice import fit_best
from spr_cli.ranking.scorers.features import MappedRows, mapped_subset
from spr_cli.ranking.scorers.opinions import blended, likeliest_share
from spr_cli.ranking.scorers.protocol import Scorer, out_of_fold


@dataclass(frozen=True)
class WithProbabilities:
    """Each row's features, and then its probabilities of these classes."""

    features: Rows
    probabilities: Rows
    classes: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.features.shape[1] + len(self.classes)

    @property
    def grain(self) -> int:
        return self.features.grain

    def read(self, start: int, stop: int) -> Floats:
        parts = self.features.read(start, stop), self.probabilities.read(start, stop).take(self.classes, axis=1)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def take(self, index: Ints) -> Floats:
        some = WithProbabilities(mapped_subset(self.features, index), subset(self.probabilities, index), self.classes)
        return some.read(0, len(index))


@dataclass(frozen=True)
class _FirstColumns:
    width: int

    def __call__(self, block: Floats) -> Floats:
        return np.ascontiguousarray(block[:, : self.width])


@dataclass(frozen=True)
class Blend:
    """A scorer of `WithProbabilities`."""

    scorer: Scorer  # of the features
    width: int  # likewise
    floor: float  # under every probability, so that a 0 has a logarithm
    share: float = 0.5  # the probabilities' part in the blend
    scales: tuple[float, float] = (1, 1)  # which calibrate each opinion alone
    warnings: tuple[Message, ...] = ()

    @property
    def name(self) -> str:
        return {0.0: self.scorer.name, 1.0: "probs"}.get(self.share, f"{self.scorer.name} and probs ({self.share:.0%})")

    def opinions(self, block: Floats, rows: Ints, fold: int) -> Floats:
        logs = np.log(np.maximum(block[rows, self.width :].T, np.float32(self.floor)))
        return np.stack([self.scorer.scores(block[rows, : self.width], np.arange(len(rows)), fold), logs])

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return blended(self.opinions(block, rows, fold), self.scales, self.share)

    def similar_classes(self) -> Ints:
        return self.scorer.similar_classes()


def fit_blend(sample: TrainingSample, runner: Runner) -> Blend:
    """The share under which the given labels are likeliest."""
    width, few = sample.rows.shape[1] - sample.classes, calibration_sample(sample)
    scorer = fit_best(replace(sample, rows=MappedRows(sample.rows, _FirstColumns(width))), runner)
    blend = Blend(scorer, width, LEAST_PROBABILITY)
    parts = runner.scan("Blending", few.rows, partial(out_of_fold, blend.opinions), few.folds, width=3 * sample.classes)
    opinions, labels, neighbours = np.concatenate(list(parts), axis=2), few.labels, scorer.similar_classes()
    # A forest's or a rounded 0 means "less than the least that it can say", not "impossible".
    least = opinions[1].min(where=opinions[1] > np.log(2 * LEAST_PROBABILITY), initial=0) - np.log(np.float32(2))
    opinions[1] = np.maximum(opinions[1], least)
    alone = [calibrate(scores, labels, neighbours, CALIBRATION_ROUNDS) for scores in opinions]
    blend = replace(blend, floor=float(np.exp(least)), scales=(alone[0].scale, alone[1].scale))

    if not _predicts(opinions[1], labels, alone[1], neighbours):
        return replace(blend, share=0.0, warnings=(_unused(),))
    if fitted := _fitted(opinions, labels, alone, neighbours):
        return replace(blend, share=0.0, warnings=(fitted,))
    share = likeliest_share(opinions, blend.scales, labels, neighbours, runner)
    return replace(blend, share=share, warnings=() if share else (_unused(),))


def _predicts(scores: Floats, labels: Ints, calibration: Calibration, neighbours: Ints) -> bool:
    odds = calibration.odds(scores)
    evidence = Evidence.of(odds, scores.max(axis=0), labels, far_limits(odds))
    return Anchors.find(evidence, neighbours).significance() >= SIGNIFICANT


def _fitted(opinions: Floats, labels: Ints, alone: list[Calibration], neighbours: Ints) -> Message | None:
    """No model foresees a random error, so one that vouches for the labels which the features refute has seen them.

    It need not rank such a label first. A better model rightly vouches for the features' own mistakes, so the refuted
    labels must be more than those explain.
    """
    refuted = alone[0].p_clean(opinions[0], labels) < REFUTED
    odds = alone[0].odds(opinions[0])
    mistakes = np.sum(1 - odds.max(axis=0) / odds.sum(axis=0))
    telling = np.count_nonzero(refuted) >= max(FEWEST_REFUTED, REFUTED * mistakes)
    vouched = alone[1].p_clean(opinions[1], labels)[refuted].mean() if telling else 0
    own, theirs = (opinions.argmax(axis=1) == labels).mean(axis=1)
    if vouched > VOUCHED and _predicts(opinions[0], labels, alone[0], neighbours):
        share, which = vouched, "the labels that the features refute"
    elif theirs > max(FLAWLESS, own + CLEARLY_BETTER):
        share, which = theirs, "all labels"
    else:
        return None
    text = (
        "{option.probs} vouches for {share:.0%} of {which}, as if its model was fitted to these labels, and is not "
        "used; give each row's probabilities from a model that never saw it, as in cross-validation."
    )
    return Message("probs_look_fitted", text, share=float(share), which=which)


def _unused() -> Message:
    text = (
        "{option.probs} adds nothing to the features, and is not used; "
        "check that its rows are in the order of the features, and its columns in that of the classes."
    )
    return Message("probs_unused", text)
