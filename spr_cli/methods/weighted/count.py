"""The pass that judges every row, and counts the knockoffs that pass at each threshold."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.methods.weighted.noise.calibration import Calibration
from spr_cli.methods.weighted.noise.hard_rows import HardRows
from spr_cli.methods.weighted.scorers.protocol import Scorer
from spr_cli.methods.weighted.weights import KnockoffWeights
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

# The leading bits of 1 − p are the bin of p: 32 bins for each halving, from 2⁻¹⁸ up to 1.
BIN_SHIFT = 18
FIRST_BIN = (127 - 18 << 23 >> BIN_SHIFT) - 1
BINS = 18 * 32 + 1
LOWER_EDGES = 1 - (np.arange(FIRST_BIN + 1, FIRST_BIN + 1 + BINS, dtype=np.int32) << BIN_SHIFT).view(np.float32)


@dataclass(frozen=True)
class Count:
    """Sums over what passes at each of `LOWER_EDGES`. A group is a class, or all the classes together."""

    p_clean: Floats  # for each row
    suggested: Ints  # likewise
    kept: Floats  # groups by bins
    risk: Floats  # likewise: Σ(1 − p_clean) over the kept rows
    wrong: Floats  # scenarios by groups by bins: Σw
    variance: Floats  # likewise Σw², with a set of copies as one draw


@dataclass(frozen=True)
class KnockoffCounter:
    scorer: Scorer
    calibration: Calibration
    hard_rows: HardRows
    scenarios: tuple[KnockoffWeights, ...]
    floor: float
    per_class: bool

    def count(self, rows: Rows, labels: Ints, folds: Ints, copies: Ints, runner: Runner) -> Count:
        classes, total = len(self.calibration.bias), rows.shape[0]
        p_clean, suggested = np.empty(total, np.float32), np.empty(total, np.int32)
        sums = np.zeros((2 + 2 * len(self.scenarios), classes if self.per_class else 1, BINS))
        start = 0
        for chances, guesses, cells, part in runner.scan("Judging", rows, self, labels, folds, copies, width=classes):
            stop = start + len(chances)
            p_clean[start:stop], suggested[start:stop], start = chances, guesses, stop
            sums.reshape(len(sums), -1)[:, cells] += part
        sums = sums.cumsum(axis=2)
        return Count(p_clean, suggested, sums[0], sums[1], sums[2::2], sums[3::2])

    def __call__(self, block: Floats, labels: Ints, folds: Ints, copies: Ints) -> tuple[Floats, Ints, Ints, Floats]:
        noise, labels = self.calibration.noise, labels.astype(np.intp)
        scores = self.scorer.scores(block, folds)
        odds, alphas = self.calibration.odds(scores), self.hard_rows.alphas(scores.max(axis=0))
        del scores
        total, every = odds.sum(axis=0), np.arange(len(labels))
        right = noise.label_chances(odds)  # classes by rows; below, the chance that each label would be right under M
        np.divide(odds, right, out=right)
        right *= noise.diagonal.astype(np.float32)[:, None]

        def p_clean_of(knockoffs: Ints, rows: Ints) -> Floats:
            doubt = 1 - odds[knockoffs, rows] / total[rows]
            p_clean: Floats = np.minimum(right[knockoffs, rows], 1) * (1 - alphas[rows] * doubt)
            return p_clean

        suggested, doubted = labels.astype(np.int32), np.flatnonzero(right[labels, every] < 0.5)
        suggested[doubted] = (odds.take(doubted, axis=1) * noise.columns(labels[doubted])).argmax(axis=0)

        knockoffs, rows = np.divmod(np.flatnonzero(right >= np.float32(self.floor)), len(labels))
        chances = p_clean_of(knockoffs, rows)
        passes = chances >= np.float32(self.floor)
        knockoffs, rows, chances = knockoffs[passes], rows[passes], chances[passes]
        cells = _bins(chances) + (knockoffs * BINS if self.per_class else 0)
        given, repeats = labels[rows], copies[rows]
        sums = [np.bincount(cells, given == knockoffs), np.bincount(cells, (given == knockoffs) * (1 - chances))]
        for weights in self.scenarios:
            weight = weights(given, knockoffs)
            sums += [np.bincount(cells, weight), np.bincount(cells, weight * weight * repeats)]
        used = np.flatnonzero(np.bincount(cells))
        return p_clean_of(labels, every), suggested, used, np.stack([column[used] for column in sums])


def _bins(chances: Floats) -> Ints:
    bits = np.maximum(1 - chances, 0).view(np.int32)
    return np.maximum((bits - 1 >> BIN_SHIFT) - FIRST_BIN, 0).astype(np.intp)
