"""What the given labels say about the noise.

Two kinds of row tell. *Anchors*, the surest rows predicted for a class, show how that class gets labelled, but
any stray among them looks like noise. *Far* rows, on which a class is least likely, show how often its label
falls at random, and strays hardly touch them. The noise lies between what the two kinds show.
"""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.methods.noise_matrix import NoiseMatrix
from spr_cli.methods.weighted.noise.evidence import SMALL_CLASS, Evidence
from spr_cli.methods.weighted.noise.pooling import Confusions, confusions, diffuse_hits, pooled_rates

ANCHOR_SHARE = 0.3
RIVAL = 0.85  # no wrong label is given a larger chance than this times the right one's, so that M has an inverse
BLURRED = 0.75


@dataclass(frozen=True)
class Anchors:
    evidence: Evidence
    hardness: Floats
    sizes: Floats  # each class's number of anchors
    disagreement: Floats  # the share of them that carry another label
    strays: Floats  # the share of them that the model expects to belong elsewhere
    scatter: Floats  # for each label, how often it falls at random
    pairs: Confusions

    @classmethod
    def find(cls, evidence: Evidence, neighbours: Ints) -> "Anchors":
        classes, hardness = len(neighbours), evidence.hardness()
        surest = hardness < ANCHOR_SHARE
        predicted, labels, doubt = evidence.predicted[surest], evidence.labels[surest], evidence.doubt[surest]
        sizes = np.bincount(predicted, minlength=classes).astype(np.float64)
        wrong = np.bincount(predicted[predicted != labels], minlength=classes).astype(np.float64)
        disagreement = pooled_rates(wrong, sizes, np.full(classes, (wrong.sum() + 0.5) / (sizes.sum() + 1)))
        strays = (np.bincount(predicted, doubt, classes) + SMALL_CLASS * doubt.mean()) / (sizes + SMALL_CLASS)
        scatter = _scatter(evidence, *diffuse_hits(predicted, labels, sizes))
        pairs = confusions(predicted, labels, sizes, scatter, neighbours)
        return cls(evidence, hardness, sizes, disagreement, strays, scatter, pairs)

    @property
    def shown_rate(self) -> float:
        """The share of all anchors whose label disagrees."""
        return float(np.average(self.disagreement, weights=self.sizes))

    @property
    def stray_rate(self) -> float:
        return float(np.average(self.strays, weights=self.sizes))

    @property
    def shown_error(self) -> float:
        return float(np.sqrt(self.shown_rate * (1 - self.shown_rate) / (self.sizes.sum() + 1)))

    def noise(self, impurity: float, errors: float = 0, reset: bool = True) -> NoiseMatrix:
        """M, given `impurity` times the strays that the model expects and `errors` standard errors more noise."""
        return self._tamed(self._untamed(impurity, errors), reset)

    def blurred(self) -> Mask:
        """The classes whose own label does not clearly lead on their anchors, though they have enough to tell."""
        return (_room(self._untamed(0, 0), BLURRED) < 1) & (self.sizes >= 10 * SMALL_CLASS)

    def significance(self) -> float:
        """By how many standard errors prediction and label agree more often than chance has it."""
        evidence = self.evidence
        frequency = np.bincount(evidence.labels, minlength=len(self.sizes)) / len(evidence.labels)
        scores = []
        for rows in (self.hardness < ANCHOR_SHARE, self.hardness < np.inf):
            predicted = evidence.predicted[rows]
            chance, agreed = frequency[predicted], np.count_nonzero(predicted == evidence.labels[rows])
            scores.append((agreed - chance.sum() - 0.5) / np.sqrt(chance @ (1 - chance) + 1))
        return float(max(scores))

    def _untamed(self, impurity: float, errors: float) -> NoiseMatrix:
        classes, evidence, pairs = len(self.sizes), self.evidence, self.pairs
        scattered = self.scatter.sum() - self.scatter
        far_strays = impurity * evidence.far_strays.sum() * (1 - self.shown_rate) / (evidence.far.sum() + 1)
        far_error = (classes - 1) * np.sqrt(self.scatter.mean() / (evidence.far_rows.sum() + 1))
        proven = np.maximum(scattered * (1 - far_strays) + min(errors, 0) * far_error, 0)

        shown = np.clip(self.disagreement + errors * self.shown_error, 1e-6, 1)
        strays = np.minimum(impurity * self.strays, 0.9)
        purified = (shown - strays * (1 - self.scatter)) / (1 - strays)
        rate = np.maximum(purified, np.clip(proven, 0.05 * shown, shown))

        # What the far rows prove stays diffuse. The rest is shared out as the anchors show it.
        diffuse = np.minimum(proven, rate)
        unproven = scattered - diffuse + (classes - 1) * pairs.unlisted + 1e-9
        part = (rate - diffuse) / (unproven + np.bincount(pairs.true, pairs.excess, classes))
        share = self.scatter / self.scatter.sum()
        spread = np.maximum(diffuse + part * unproven, 1e-3 * rate) / (1 - share)
        prior = np.bincount(evidence.predicted, minlength=classes) / len(evidence.predicted)
        extra = pairs.excess * part[pairs.true]
        keep = 1 - spread * (1 - share) - np.bincount(pairs.true, extra, classes)
        return NoiseMatrix(prior, keep, spread, pairs.true, pairs.given, extra, share)

    def _tamed(self, noise: NoiseMatrix, reset: bool) -> NoiseMatrix:
        """Scale down the noise of each class whose own label does not clearly lead.

        Such a class has mostly taken over rows of a larger one. With `reset` it gets no more than the usual
        noise, so that the likelihood hands those rows back.
        """
        rate, shrink = 1 - noise.keep, _room(noise, RIVAL)
        if reset:
            shrink = np.where(shrink < 1, np.minimum(shrink, np.sort(rate)[(len(rate) - 1) // 2] / rate), 1)
        extra = shrink[noise.true] * noise.extra
        return replace(noise, keep=1 - shrink * rate, spread=shrink * noise.spread, extra=extra)


def _room(noise: NoiseMatrix, ratio: float) -> Floats:
    """The share of each class's noise, at most all, that keeps each other label under `ratio` times its own."""
    rival = noise.spread * noise.share
    np.maximum.at(rival, noise.true, noise.spread[noise.true] * noise.share[noise.given] + noise.extra)
    return np.minimum(1, ratio / (rival + ratio * (1 - noise.keep)))


def _scatter(evidence: Evidence, anchor_hits: Floats, anchor_trials: Floats) -> Floats:
    """Random labels fall evenly on the classes, or in proportion to their sizes: pool toward whichever fits better."""
    classes, exposure = len(evidence.far_rows), evidence.far_rows
    hits = np.bincount(evidence.labels, evidence.far, classes)
    # A label that one distant class keeps getting is common on far rows too, yet it does not fall at random.
    hits = np.minimum(hits, exposure * (anchor_hits + 2 * np.sqrt(anchor_hits) + 2) / (anchor_trials + 1))
    most = (anchor_hits.sum() + 2 * np.sqrt(anchor_hits.sum()) + 2) / (anchor_trials.sum() + 1) * exposure.sum()
    hits *= min(1, most / (hits.sum() + 1e-9))
    shapes = np.ones(classes), np.bincount(evidence.labels, minlength=classes) + 1.0
    rates = [shape * (hits.sum() + 0.5) / (shape @ (exposure + 1)) for shape in shapes]
    return pooled_rates(hits, exposure, max(rates, key=lambda rate: float(hits @ np.log(rate))))
