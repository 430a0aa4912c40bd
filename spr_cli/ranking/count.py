"""The pass that judges every row, and counts the knockoffs that pass at each threshold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from spr_cli import compiled
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels, slices
from spr_cli.core.linear.orders import first_class
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.noise.calibration import Calibration
from spr_cli.ranking.noise.hard_rows import HardRows, allowance
from spr_cli.ranking.noise.matrix import NoiseMatrix
from spr_cli.ranking.scorers.protocol import Scorer, by_fold

GROUP_CLASSES = 1024  # the most classes whose confusions are inverted together

# The leading bits of 1 − p are the bin of p: 32 bins for each halving, from 2⁻¹⁸ up to 1.
BIN_SHIFT = 18
FIRST_BIN = (127 - 18 << 23 >> BIN_SHIFT) - 1
BINS = 18 * 32 + 1
LOWER_EDGES = 1 - (np.arange(FIRST_BIN + 1, FIRST_BIN + 1 + BINS, dtype=np.int32) << BIN_SHIFT).view(np.float32)


@dataclass(frozen=True)
class KnockoffWeights:
    """The weight of each knockoff: w[j, k] = [j = k] − M[k, k] · M⁻¹[j, k].

    M is a sparse matrix S plus one of rank one, so M⁻¹ follows from S⁻¹ (Sherman and Morrison).
    """

    group: Ints  # S is inverted within groups of classes
    place: Ints  # each class's place in its group
    within: Floats  # w[j, k] at [j, place[k]], for j and k of one group
    left: Floats  # otherwise w[j, k] = left[j] · right[k]
    right: Floats

    @classmethod
    def of(cls, noise: NoiseMatrix) -> "KnockoffWeights":
        classes, group = len(noise.diagonal), _groups(noise)
        members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
        place, within = np.empty(classes, np.intp), np.zeros((classes, max(map(len, members))), np.float32)
        left, right = np.empty(classes), np.empty(classes)
        for these in members:
            rate, share = noise.diffuse_rate[these], noise.label_share[these]
            inverse = np.linalg.inv(noise.table(these) - np.outer(rate, share))
            left[these], right[these] = inverse @ rate, share @ inverse
            place[these] = np.arange(len(these))
            within[these, : len(these)] = np.eye(len(these)) - inverse * noise.diagonal[these]
        right *= noise.diagonal / (1 + noise.label_share @ left)
        for these in members:
            within[these, : len(these)] += np.outer(left[these], right[these])
        return cls(group, place, within, left, right)

    def __call__(self, labels: Ints, knockoffs: Ints) -> Floats:
        weights: Floats = self.within.take(labels * self.within.shape[1] + self.place[knockoffs])
        if len(self.group) <= GROUP_CLASSES:
            return weights
        return np.where(self.group[labels] == self.group[knockoffs], weights, self.left[labels] * self.right[knockoffs])


def _groups(noise: NoiseMatrix) -> Ints:
    """Join classes along their confusions, strongest first. Only those that would overfill a group are ignored."""
    classes = len(noise.diagonal)
    if classes <= GROUP_CLASSES:
        return np.zeros(classes, np.intp)
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(range(classes))
    order = np.argsort(-noise.pair_excess)
    for true, given in zip(noise.true[order].tolist(), noise.given[order].tolist(), strict=True):
        if joined.subset_size(true) + joined.subset_size(given) <= GROUP_CLASSES:
            joined.merge(true, given)
    return np.unique([joined[k] for k in range(classes)], return_inverse=True)[1]


@dataclass(frozen=True)
class Count:
    """Sums over what passes at each of `LOWER_EDGES`. A group is a class, or all the classes together."""

    p_clean: Floats  # for each row
    suggested: Ints  # likewise
    kept: Floats  # groups by bins
    risk: Floats  # likewise: Σ(1 − p_clean) over the kept rows
    wrong: Floats  # scenarios by groups by bins: Σw
    variance: Floats  # likewise Σw², with a set of copies as one draw

    @classmethod
    def of_chances(cls, p_clean: Floats, suggested: Ints, labels: Labels, floor: float, per_class: bool) -> "Count":
        """Where there are no knockoffs, the chances' own sum stands for their count."""
        sums = np.zeros((2, (labels.classes if per_class else 1) * BINS))
        for part in slices(len(p_clean)):
            passes = p_clean[part] >= floor
            chances, codes = p_clean[part][passes], labels.codes[part][passes]
            cells = _bins(chances) + (codes.astype(np.intp) * BINS if per_class else 0)
            sums += [np.bincount(cells, weights, sums.shape[1]) for weights in (None, 1 - chances)]
        kept, risk = sums.reshape(2, -1, BINS).cumsum(axis=2)
        return cls(p_clean, suggested, kept, risk, risk[None], 0 * risk[None])


Counted = tuple[Floats, Ints, Ints, Floats]  # of a block: p_clean, suggestions, the cells in use and their sums


@dataclass(frozen=True)
class KnockoffCounter:
    scorer: Scorer
    calibration: Calibration
    hard_rows: HardRows
    scenarios: tuple[KnockoffWeights, ...]
    floor: float
    per_class: bool

    @property
    def classes(self) -> int:
        return len(self.calibration.bias)

    @property
    def _narrow(self) -> np.dtype[np.signedinteger]:
        """For suggestions, which the client holds for every row."""
        return np.min_scalar_type(-self.classes)

    def count(self, rows: Rows, labels: Ints, folds: Ints, copies: Ints, runner: Runner) -> Count:
        parts = runner.scan("Judging", rows, self, labels, folds, copies, width=self.classes)
        return self.added(parts, rows.shape[0])

    def added(self, parts: Iterable[Counted], rows: int) -> Count:
        """The parts have at most so many rows."""
        p_clean, suggested, start = np.empty(rows, np.float32), np.empty(rows, self._narrow), 0
        sums = np.zeros((2 + 2 * len(self.scenarios), self.classes if self.per_class else 1, BINS))
        for chances, guesses, cells, part in parts:
            stop = start + len(chances)
            p_clean[start:stop], suggested[start:stop], start = chances, guesses, stop
            sums.reshape(len(sums), -1)[:, cells] += part
        sums = sums.cumsum(axis=2)
        return Count(p_clean[:start], suggested[:start], sums[0], sums[1], sums[2::2], sums[3::2])

    def __call__(self, block: Floats, labels: Ints, folds: Ints, copies: Ints) -> Counted:
        labels, passes = labels.astype(np.intp), []
        p_clean, suggested = np.empty(len(block), np.float32), np.empty(len(block), self._narrow)
        for rows, scores in by_fold(self.scorer.scores, block, folds):
            p_clean[rows], suggested[rows], knockoffs, places, chances = self._judged(scores, labels[rows])
            passes.append((knockoffs, rows[places], chances))
        knockoffs, rows, chances = map(np.concatenate, zip(*passes, strict=True))
        cells = _bins(chances) + (knockoffs * BINS if self.per_class else 0)
        given = labels[rows]
        weights = np.array([weigh(given, knockoffs) for weigh in self.scenarios])
        sums = _tally(cells, copies[rows], given == knockoffs, chances, weights)
        used = np.flatnonzero(np.bincount(cells))
        return p_clean, suggested, used, sums[:, used]

    def _judged(self, scores: Floats, labels: Ints) -> tuple[Floats, Ints, Ints, Ints, Floats]:
        """Each row's p_clean and suggestion. Then, for each label that passes on a row: the label, row and chance."""
        hard = self.hard_rows
        lifts = np.ones(len(scores), np.float32) if hard.lifts is None else hard.lifts
        if compiled.BUILT:
            fit, rule = self.calibration, (hard.alpha, hard.least_score, self.floor)
            return compiled.judged(scores, fit.scale, fit.bias, labels, fit.noise.by_label, lifts, rule)
        noise, size, floor = self.calibration.noise, len(labels), np.float32(self.floor)
        odds, alphas = self.calibration.odds(scores), hard.alphas(scores.max(axis=0))
        total = odds.sum(axis=0)
        right = noise.label_chances(odds)  # classes by rows; below, the chance that each label would be right under M
        np.divide(odds, right, out=right)
        right *= noise.diagonal.astype(np.float32)[:, None]

        def p_clean_of(cells: Ints, rows: Ints | slice) -> Floats:
            own = odds.take(cells)
            missed = allowance(own, total[rows] - own, lifts[cells // size], alphas[rows])
            p_clean: Floats = np.minimum(right.take(cells), 1) * (1 - missed)
            return p_clean

        own = labels * size + np.arange(size)
        suggested, doubted = labels.copy(), np.flatnonzero(right.take(own) < 0.5)
        joint = odds.take(doubted, axis=1)
        joint *= noise.columns(labels[doubted])
        suggested[doubted] = first_class(joint == joint.max(axis=0))

        cells = np.flatnonzero(right >= floor)
        knockoffs = cells // size
        chances = p_clean_of(cells, rows := cells - knockoffs * size)
        passes = np.flatnonzero(chances >= floor)
        return p_clean_of(own, slice(None)), suggested, knockoffs[passes], rows[passes], chances[passes]


def _tally(cells: Ints, copies: Ints, is_given: Mask, chances: Floats, weights: Floats) -> Floats:
    """By cell: the kept rows, their risk, and each scenario's Σw and Σw²."""
    if compiled.BUILT:
        return compiled.tally(cells, copies, is_given, chances, weights)
    terms = [is_given, is_given * (1 - chances), *(term for w in weights for term in (w, w * w * copies))]
    cells = cells.astype(np.intp)
    return np.stack([np.bincount(cells, term, 1) for term in terms], dtype=np.float64)


def _bins(chances: Floats) -> Ints:
    bits = np.maximum(1 - chances, 0).view(np.int32)
    bins: Ints = np.maximum((bits - 1 >> BIN_SHIFT) - FIRST_BIN, 0)
    return bins
