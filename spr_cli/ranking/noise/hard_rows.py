"""The errors that labels cannot show: those that follow the scorer's own doubt.

With chance α, a row's true class is a fresh draw from the scorer's chances p, whatever its label says.
The draw is made as if the label's class had at least `FAIR_SHARE` of the rows. So a label is doubted for how little
the features raise it above chance, and not for naming a rare class, or one among thousands.
"""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.orders import stable_order
from spr_cli.ranking.constants import (
    ALPHA,
    CONFIRMING,
    FAIR_SHARE,
    FAR_ABOVE_CHANCE,
    KEPT_PROMISE,
    LUCK,
    TELLING_CLASSES,
    UNEVEN,
)
from spr_cli.ranking.noise.anchors import Anchors


@dataclass(frozen=True)
class HardRows:
    """The defaults allow for no such errors."""

    alpha: float = 0.0
    least_score: float = -np.inf  # a row whose highest score is no higher is unconfirmed, and has an α of 1
    lifts: Floats | None = None  # from `lifts_of`; without them, the draw is from p as it is

    @classmethod
    def of(cls, anchors: Anchors) -> "HardRows":
        sizes = np.bincount(anchors.evidence.labels, minlength=len(anchors.sizes))
        return cls(ALPHA * unevenness(anchors), _least_score(anchors), lifts_of(sizes))

    def alphas(self, top_scores: Floats) -> Floats:
        return np.where(top_scores <= self.least_score, np.float32(1), np.float32(self.alpha))


def lifts_of(sizes: Ints) -> Floats:
    """For each class, the factor on its odds that brings its share of the labels up to `FAIR_SHARE`."""
    lifts: Floats = FAIR_SHARE / (1 - FAIR_SHARE) * (sizes.sum() - sizes) / np.maximum(sizes, 1)
    return np.maximum(lifts, 1).astype(np.float32)


def allowance(own: Floats, rest: Floats, lifts: Floats, alpha: Floats | float) -> Floats:
    """The chance that a row is hard and its draw misses the label, from the odds of the label and of all others.

    A row with an α of 1 may be of no class, and so gets no lift.
    """
    missed: Floats = alpha * (rest / (rest + np.where(alpha < 1, lifts, 1) * own))
    return missed


def unevenness(anchors: Anchors) -> float:
    """From 0, where wrong labels are seen to be spread evenly over the classes, to 1, where that is not shown.

    Even errors are as common on the rows far from a class as on the anchors. People's errors favour near classes.
    """
    evidence, classes, noise = anchors.evidence, len(anchors.sizes), anchors.noise(1)
    near = float(1 - noise.prior @ noise.diagonal)
    far = (classes - 1) * evidence.far.sum() / (evidence.far_rows.sum() + 1)
    # Impure anchors also put `near` above `far`, so the gap counts only as far as pairs of classes bear it out.
    favoured = float(noise.prior[noise.true] @ noise.pair_excess)
    gap = max(min(near - far, favoured), far - near) + anchors.standard_error
    return float(np.clip(gap / (UNEVEN * near), np.interp(classes, TELLING_CLASSES, (1, 0)), 1))


def _least_score(anchors: Anchors) -> float:
    """The score up to which predictions agree with the labels hardly more often than chance, as on rows of no class.

    Going up from the lowest score, it is where agreement has fallen furthest behind the bar, less a margin for luck.
    """
    evidence, order = anchors.evidence, stable_order(anchors.evidence.top_score)
    classes, predicted = len(anchors.sizes), evidence.predicted[order]
    chance = (np.bincount(evidence.labels, minlength=classes) / len(order))[predicted]
    surest = anchors.noise(1).diagonal[predicted]
    # Rows between two real classes agree half the time, so the bar must be the lower the higher chance is.
    bar = chance + CONFIRMING * (1 - chance) * (surest - chance)
    # Among many classes, real rows too can agree seldom, so they need only keep a part of the scorer's promise.
    promised = KEPT_PROMISE * surest * (1 - evidence.uncertainty[order])
    bar = np.minimum(bar, np.maximum(promised, FAR_ABOVE_CHANCE * np.maximum(chance, 1 / classes)))
    behind = np.cumsum(bar - (predicted == evidence.labels[order]))
    behind -= LUCK * np.sqrt(np.cumsum(bar * (1 - bar)) + 1)
    return float(evidence.top_score[order[behind.argmax()]]) if behind.max() > 0 else -np.inf
