"""What the given labels say about the noise.

Two kinds of row tell. *Anchors*, the surest rows predicted for a class, show how that class gets labelled, but their
*impurity*, the share that belongs to other classes, looks like noise. *Far* rows, on which a class is least likely,
show how often its label is given at random, and are nearly pure. The noise lies between what the two kinds show.
"""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.ranking.constants import (
    ANCHOR_SHARE,
    INDISTINCT_RATIO,
    LEAST_NOISE,
    LUCK,
    MAX_RATIO,
    MOST_IMPURITY,
    SMALL_CLASS,
    TELLING_ANCHORS,
)
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.matrix import NoiseMatrix
from spr_cli.ranking.noise.pooling import Confusions, confusions, diffuse_hits, pooled_rates


@dataclass(frozen=True)
class Anchors:
    evidence: Evidence
    hardness: Floats  # for each row of the evidence
    sizes: Floats  # each class's number of anchors
    disagreement: Floats  # the share of them that carry another label
    impurity: Floats  # the share of them that the model expects to belong elsewhere
    random_rate: Floats  # for each label, how often it is given at random
    pairs: Confusions

    @classmethod
    def find(cls, evidence: Evidence, neighbours: Ints) -> "Anchors":
        classes, hardness = len(neighbours), evidence.hardness()
        surest = hardness < ANCHOR_SHARE
        predicted, labels, unsure = evidence.predicted[surest], evidence.labels[surest], evidence.uncertainty[surest]
        sizes = np.bincount(predicted, minlength=classes).astype(np.float64)
        wrong = np.bincount(predicted[predicted != labels], minlength=classes).astype(np.float64)
        disagreement = pooled_rates(wrong, sizes, np.full(classes, (wrong.sum() + 0.5) / (sizes.sum() + 1)))
        impurity = (np.bincount(predicted, unsure, classes) + SMALL_CLASS * unsure.mean()) / (sizes + SMALL_CLASS)
        random_rate = _random_rate(evidence, *diffuse_hits(predicted, labels, sizes))
        pairs = confusions(predicted, labels, sizes, random_rate, neighbours)
        return cls(evidence, hardness, sizes, disagreement, impurity, random_rate, pairs)

    @property
    def mean_disagreement(self) -> float:
        """The share of all anchors whose label disagrees."""
        return float(np.average(self.disagreement, weights=self.sizes))

    @property
    def mean_impurity(self) -> float:
        return float(np.average(self.impurity, weights=self.sizes))

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.mean_disagreement * (1 - self.mean_disagreement) / (self.sizes.sum() + 1)))

    def noise(self, factor: float, errors: float = 0, reset: bool = True) -> NoiseMatrix:
        """M, given `factor` times the expected impurity and `errors` standard errors more noise."""
        return self._capped(self._uncapped(factor, errors), reset)

    def indistinct(self) -> Mask:
        """The classes whose own label does not clearly lead on their anchors, though they have enough to tell."""
        return (_max_noise_scale(self._uncapped(0, 0), INDISTINCT_RATIO) < 1) & (self.sizes >= TELLING_ANCHORS)

    def significance(self) -> float:
        """By how many standard errors prediction and label agree more often than chance has it."""
        scores = []
        for rows in (self.hardness < ANCHOR_SHARE, self.hardness < np.inf):
            both = self.evidence.predicted[rows], self.evidence.labels[rows]
            count, agreed = len(both[0]), np.count_nonzero(both[0] == both[1])
            one, other = (np.bincount(codes, minlength=len(self.sizes)) / max(count, 1) for codes in both)
            # The variance of Cohen's kappa under chance. A binomial one would drown a rare class in the large ones.
            chance = one @ other
            variance = count * (chance + chance**2 - (one * other) @ (one + other))
            scores.append((agreed - count * chance - 0.5) / np.sqrt(variance + 1))
        return float(max(scores))

    def _uncapped(self, factor: float, errors: float) -> NoiseMatrix:
        classes, evidence, pairs = len(self.sizes), self.evidence, self.pairs
        others_rate = self.random_rate.sum() - self.random_rate
        far_impurity = factor * evidence.far_impurity.sum() * (1 - self.mean_disagreement) / (evidence.far.sum() + 1)
        far_error = (classes - 1) * np.sqrt(self.random_rate.mean() / (evidence.far_rows.sum() + 1))
        proven = np.maximum(others_rate * (1 - far_impurity) + min(errors, 0) * far_error, 0)

        observed = np.clip(self.disagreement + errors * self.standard_error, 1e-6, 1)
        impurity = np.minimum(factor * self.impurity, MOST_IMPURITY)
        purified = (observed - impurity * (1 - self.random_rate)) / (1 - impurity)
        rate = np.maximum(purified, np.clip(proven, LEAST_NOISE * observed, observed))

        # What the far rows prove stays diffuse. The rest is shared out as the anchors show it.
        diffuse = np.minimum(proven, rate)
        unproven = others_rate - diffuse + 1e-9
        part = (rate - diffuse) / (unproven + np.bincount(pairs.true, pairs.excess, classes))
        share = self.random_rate / self.random_rate.sum()
        diffuse = np.maximum(diffuse + part * unproven, 1e-3 * rate) / (1 - share)
        prior = np.bincount(evidence.predicted, minlength=classes) / len(evidence.predicted)
        excess = pairs.excess * part[pairs.true]
        diagonal = 1 - diffuse * (1 - share) - np.bincount(pairs.true, excess, classes)
        return NoiseMatrix(prior, diagonal, diffuse, pairs.true, pairs.given, excess, share)

    def _capped(self, noise: NoiseMatrix, reset: bool) -> NoiseMatrix:
        """Scale down the noise of each class whose own label does not clearly lead.

        Such a class has mostly taken over rows of a larger one. With `reset` it gets no more than the usual
        noise, so that the likelihood hands those rows back.
        """
        rate, shrink = 1 - noise.diagonal, _max_noise_scale(noise, MAX_RATIO)
        if reset:
            shrink = np.where(shrink < 1, np.minimum(shrink, np.sort(rate)[(len(rate) - 1) // 2] / rate), 1)
        excess = shrink[noise.true] * noise.pair_excess
        return replace(noise, diagonal=1 - shrink * rate, diffuse_rate=shrink * noise.diffuse_rate, pair_excess=excess)


def _max_noise_scale(noise: NoiseMatrix, ratio: float) -> Floats:
    """The share of each class's noise, at most all, that keeps each other label under `ratio` times its own."""
    rate, share = noise.diffuse_rate, noise.label_share
    likeliest = rate * share
    np.maximum.at(likeliest, noise.true, rate[noise.true] * share[noise.given] + noise.pair_excess)
    return np.minimum(1, ratio / (likeliest + ratio * (1 - noise.diagonal)))


def _random_rate(evidence: Evidence, anchor_hits: Floats, anchor_trials: Floats) -> Floats:
    """Random labels are even over the classes, or follow their sizes: pool toward whichever fits better."""
    classes, exposure = len(evidence.far_rows), evidence.far_rows
    hits = np.bincount(evidence.labels, evidence.far, classes).astype(np.float64)
    # A label that one distant class keeps getting is common on far rows too, yet it is not given at random.
    hits = np.minimum(hits, exposure * (anchor_hits + LUCK * np.sqrt(anchor_hits) + 2) / (anchor_trials + 1))
    most = (anchor_hits.sum() + LUCK * np.sqrt(anchor_hits.sum()) + 2) / (anchor_trials.sum() + 1) * exposure.sum()
    hits *= min(1, most / (hits.sum() + 1e-9))
    shapes = np.ones(classes), np.bincount(evidence.labels, minlength=classes) + 1.0
    rates = [shape * (hits.sum() + 0.5) / (shape @ (exposure + 1)) for shape in shapes]
    return pooled_rates(hits, exposure, max(rates, key=lambda rate: float(hits @ np.log(rate))))
