"""What the given labels say about the noise.

Two kinds of row tell. *Anchors*, the surest rows predicted for a class, show how that class gets labelled, but
any stray among them looks like noise. *Far* rows, on which a class is least likely, show how often its label
falls at random, and strays hardly touch them. The noise lies between what the two kinds show.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.selection.noise import NoiseMatrix
from spr_cli.selection.weighted.pooling import confusions, pooled_rates

ANCHOR_SHARE = 0.3
TREND_SHARE = 0.5
FAR_SHARE = 0.25
FAR_LIMIT_ROWS = 1024
SMALL_CLASS = 4  # among fewer predicted rows than this, a rank says less than the rank among all rows
RIVAL = 0.85  # no wrong label is given a larger chance than this times the right one's, so that M has an inverse


@dataclass(frozen=True)
class Evidence:
    """What the noise estimates need of a table of odds: a few values a row, and a few a class."""

    labels: Ints
    predicted: Ints
    doubt: Floats  # the chance that the predicted class is not the true one
    far: Mask  # whether the row is far from the class of its label
    far_rows: Floats  # for each class, how many rows are far from it
    far_strays: Floats  # and how many of those belong to it all the same

    @classmethod
    def of(cls, odds: Floats, labels: Ints, limits: Floats) -> "Evidence":
        predicted, rows = odds.argmax(axis=0), np.arange(len(labels))
        far = odds <= limits[:, None]
        # Left out of the sum, since the 1 would swallow the small odds that order the surest rows.
        odds[predicted, rows] = 0
        against = odds.sum(axis=0)
        odds[predicted, rows] = 1
        far_rows = np.count_nonzero(far, axis=1).astype(np.float64)
        strays = ((odds * far) @ (1 / (1 + against))).astype(np.float64)
        return cls(labels, predicted, against / (1 + against), far[labels, rows], far_rows, strays)

    @classmethod
    def join(cls, parts: Iterable["Evidence"]) -> "Evidence":
        by_row, far_rows, far_strays = [], np.zeros(()), np.zeros(())
        for part in parts:
            by_row.append((part.labels, part.predicted, part.doubt, part.far))
            far_rows, far_strays = far_rows + part.far_rows, far_strays + part.far_strays
        labels, predicted, doubt, far = (np.concatenate(column) for column in zip(*by_row, strict=True))
        return cls(labels, predicted, doubt, far, far_rows, far_strays)

    def hardness(self) -> Floats:
        """Each row's rank by doubt among the rows predicted for the same class, from 0 (surest) to 1."""
        rows = len(self.doubt)
        order = np.argsort(self.doubt, kind="stable")
        by_class = np.argsort(self.predicted[order].astype(np.uint16), kind="stable")
        order = order[by_class]
        sizes = np.bincount(self.predicted)
        within = np.arange(rows) - np.repeat(sizes.cumsum() - sizes, sizes)
        hardness = np.empty(rows)
        hardness[order] = (within + SMALL_CLASS * by_class / rows) / (np.repeat(sizes, sizes) + SMALL_CLASS - 1)
        return hardness


def far_limits(odds: Floats) -> Floats:
    """For each class, the odds at or under which a row counts as far from it."""
    ordered = np.sort(odds[:, :: -(-odds.shape[1] // FAR_LIMIT_ROWS)], axis=1)
    limits: Floats = ordered[np.arange(len(odds)), (FAR_SHARE * (ordered < 1).sum(axis=1)).astype(int)]
    return np.minimum(limits, 0.5)


@dataclass(frozen=True)
class Anchors:
    evidence: Evidence
    hardness: Floats
    agreement: Floats  # for each class, the share of its anchors that carry its label
    agreement_error: float  # the standard error of that share over all anchors
    strays: Floats  # the share of its anchors that the model expects to belong elsewhere
    scatter: Floats  # for each label, its rate on far rows
    true: Ints  # the pairs that anchors show more often than that, and by how much
    given: Ints
    excess: Floats
    unlisted: float  # the excess that each other pair has on average

    @classmethod
    def find(cls, evidence: Evidence, neighbours: Ints) -> "Anchors":
        classes, hardness = len(neighbours), evidence.hardness()
        surest = hardness < ANCHOR_SHARE
        predicted, labels = evidence.predicted[surest], evidence.labels[surest]
        sizes = np.bincount(predicted, minlength=classes).astype(np.float64)
        wrong = np.bincount(predicted, predicted != labels, classes)
        rate = (wrong.sum() + 0.5) / (sizes.sum() + 1)
        agreement = 1 - pooled_rates(wrong, sizes, np.full(classes, rate))
        error = float(np.sqrt(rate * (1 - rate) / (sizes.sum() + 1)))
        doubt = evidence.doubt[surest]
        strays = (np.bincount(predicted, doubt, classes) + SMALL_CLASS * doubt.mean()) / (sizes + SMALL_CLASS)
        scatter = _scatter(evidence)
        pairs = confusions(predicted, labels, sizes, scatter, neighbours)
        return cls(evidence, hardness, agreement, error, strays, scatter, *pairs)

    def noise(self, impurity: float, errors: float = 0) -> NoiseMatrix:
        """M, if anchors hold `impurity` times the strays that the model expects, with `errors` standard errors more."""
        classes, evidence = len(self.agreement), self.evidence
        far_rows = evidence.far_rows.sum() + 1
        certain = 1 - (impurity * evidence.far_strays.sum() * self.agreement.mean()) / (evidence.far.sum() + 1)
        scattered = (self.scatter.sum() - self.scatter) * max(certain, 0)
        scattered = np.maximum(scattered + min(errors, 0) * (classes - 1) * np.sqrt(self.scatter.mean() / far_rows), 0)

        shown = np.clip(1 - self.agreement + errors * self.agreement_error, 1e-6, 1)
        strays = np.minimum(impurity * self.strays, 0.9)
        purified = (shown - strays * (1 - self.scatter)) / (1 - strays)
        rate = np.maximum(purified, np.minimum(np.maximum(scattered, 0.05 * shown), shown))

        # What the far rows prove stays diffuse. The rest is shared out as the anchors show it.
        diffuse = np.minimum(scattered, rate)
        open_rate = np.maximum(self.scatter.sum() - self.scatter - diffuse, 0) + (classes - 1) * self.unlisted + 1e-9
        part = (rate - diffuse) / (open_rate + np.bincount(self.true, self.excess, classes))
        share = self.scatter / self.scatter.sum()
        spread = np.maximum(diffuse + part * open_rate, 1e-3 * rate) / (1 - share)
        return _invertible(evidence, 1 - rate, spread, share, self.true, self.given, self.excess * part[self.true])

    def significance(self) -> float:
        """By how many standard errors prediction and label agree more often than chance has it."""
        evidence, classes = self.evidence, len(self.agreement)
        frequency = np.bincount(evidence.labels, minlength=classes) / len(evidence.labels)
        scores = []
        for rows in (self.hardness < ANCHOR_SHARE, self.hardness < np.inf):
            predicted = evidence.predicted[rows]
            chance, agreed = frequency[predicted], np.count_nonzero(predicted == evidence.labels[rows])
            scores.append((agreed - chance.sum() - 0.5) / np.sqrt(chance @ (1 - chance) + 1))
        return float(max(scores))

    def trend(self) -> tuple[float, float]:
        """How fast wrong labels grow with hardness beyond what the model explains, and the standard error of that.

        Both are relative to the noise on the anchors. Noise that depends on the class alone gives 0.
        """
        evidence, rows = self.evidence, self.hardness < TREND_SHARE
        predicted, noise = evidence.predicted[rows], self.noise(1)
        doubt, keep = evidence.doubt[rows], noise.keep[predicted]
        surprise = (1 - doubt) * keep + doubt * self.scatter[predicted] - (predicted == evidence.labels[rows])
        hardness = self.hardness[rows] - self.hardness[rows].mean()
        spread = float(hardness @ hardness) + 1e-9
        rate = float(1 - self.agreement[predicted].mean())
        return float(surprise @ hardness) / spread / rate, float(surprise.std()) / spread**0.5 / rate


def _scatter(evidence: Evidence) -> Floats:
    """Random labels fall evenly on the classes, or in proportion to their sizes: pool toward whichever fits better."""
    classes, exposure = len(evidence.far_rows), evidence.far_rows
    hits = np.bincount(evidence.labels, evidence.far, classes)
    shapes = np.ones(classes), np.bincount(evidence.labels, minlength=classes) + 1.0
    rates = [shape * (hits.sum() + 0.5) / (shape @ (exposure + 1)) for shape in shapes]
    return pooled_rates(hits, exposure, max(rates, key=lambda rate: float(hits @ np.log(rate))))


def _invertible(
    evidence: Evidence, keep: Floats, spread: Floats, share: Floats, true: Ints, given: Ints, extra: Floats
) -> NoiseMatrix:
    """Scale down the noise of each class whose own label does not clearly lead."""
    classes = len(keep)
    rival = spread * share  # a label must also be likelier on its own class than elsewhere
    np.maximum.at(rival, true, spread[true] * share[given] + extra)
    rate = spread * (1 - share) + np.bincount(true, extra, classes)
    shrink = np.minimum(1, RIVAL / (rival + RIVAL * rate))
    prior = np.bincount(evidence.predicted, minlength=classes) / len(evidence.predicted)
    return NoiseMatrix(prior, 1 - shrink * rate, shrink * spread, true, given, shrink[true] * extra, share)
