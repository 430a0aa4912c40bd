"""Which of many nested lists a uniform sample proves to hold at most a share q of wrong labels.

Number the wrong rows in the order of the ranking. A list of n rows that breaks q holds at least the first
floor(qn) + 1 of them, so the sample finds at least as many wrong rows in it as it has hits among those. The hits
follow the hypergeometric law wherever the wrong rows lie, so the chance that *any* bad list looks good can be worked
out exactly. Neighbouring lists share most of their rows, which makes that far kinder than Bonferroni's bound.
Lists that pass leave the family and the rest are tested again: the step-down of Romano and Wolf (2005).
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from spr_cli.arrays import Floats, Ints, Mask

REACH = 10  # standard deviations, past which a count's chance is below rounding
NEGLIGIBLE = 1e-25


def fewest_wrong(sizes: Ints, q: float) -> Ints:
    """The fewest wrong labels with which each list breaks q. The nudge keeps 0.29 × 100 from rounding down."""
    fewest: Ints = np.minimum(np.floor(q * sizes + 1e-9).astype(np.int64) + 1, sizes)
    return fewest


@dataclass(frozen=True)
class Tails:
    """Lower tails of hypergeometric laws: `table[k, j]` is the chance of at most `first[k] + j` hits."""

    first: Ints
    table: Floats

    @classmethod
    def of(cls, rows: Ints | int, marked: Ints, drawn: Ints | int) -> "Tails":
        """Hits among `marked` of `rows` rows when `drawn` are drawn, up to just past the median."""
        total, good, size = (np.reshape(part, (-1, 1)) for part in (rows, marked, drawn))
        mean = size * (good / total)
        first = np.maximum(mean - REACH * (np.sqrt(mean) + 1), 0).astype(np.int64)
        hits = first + np.arange(int((mean - first).max()) + 3)
        log_chance = _log_choose(good, hits) + _log_choose(total - good, size - hits) - _log_choose(total, size)
        return cls(first[:, 0], np.exp(log_chance).cumsum(axis=1))

    def at(self, hits: Ints) -> Floats:
        place, width = hits - self.first, self.table.shape[1]
        return np.where(place < width, self.table[np.arange(len(hits)), place.clip(0, width - 1)], 1.0)

    def allowed(self, level: float) -> Ints:
        """The most hits whose tail is at most `level`."""
        allowed: Ints = self.first + (self.table <= level).sum(axis=1) - 1
        return allowed


def proved_lists(sizes: Ints, checked: Ints, wrong: Ints, q: float, risk: float) -> Mask:
    """The lists that pass. The chance that any list over q is among them is at most `risk`.

    `sizes` ascend and end with all rows. `checked` and `wrong` count the sampled rows within each list.
    """
    rows, sample = int(sizes[-1]), int(checked[-1])
    fewest = fewest_wrong(sizes, q)
    tails = Tails.of(rows, fewest, sample)
    p_value = tails.at(wrong)
    passed = p_value <= risk / len(sizes)

    def too_lax(level: float) -> bool:
        return false_pass_chance(rows, sample, fewest[~passed], tails.allowed(level)[~passed]) > risk

    while True:
        levels = np.unique(p_value[~passed & (p_value <= risk)])
        usable = bisect_left(levels, True, key=too_lax)
        if not usable:
            break
        passed |= p_value <= levels[usable - 1]
    # Validity does not need this. It stops a list from passing only because few of its rows happened to be drawn.
    return passed & (Tails.of(sizes, fewest, checked).at(wrong) <= risk)


def false_pass_chance(rows: int, sample: int, marked: Ints, allowed: Ints) -> float:
    """The chance that for some k, the sample has at most `allowed[k]` hits among the first `marked[k]` rows.

    Drawing each row on its own makes every step a convolution. Bayes' rule then fixes the size of the sample.
    """
    rate = sample / rows
    mass, first = np.ones(1), 0  # the chances of first, first + 1, ... hits, on walks that have not passed yet
    chance, seen, most = 0.0, 0, -1
    for count, limit in zip(marked.tolist(), allowed.tolist(), strict=True):
        if limit <= most:  # hits never fall, so a shorter list has caught these walks
            continue
        mean, most = (count - seen) * rate, limit
        steps = np.arange(int(max(mean - REACH * (mean**0.5 + 1), 0)), int(mean + REACH * (mean**0.5 + 2)))
        mass = np.convolve(mass, _binomial(steps, count - seen, rate))
        first, seen = first + int(steps[0]), count
        caught = mass[: max(limit + 1 - first, 0)]
        chance += float(caught @ _binomial(sample - first - np.arange(len(caught)), rows - count, rate))
        caught[:] = 0
        alive = np.flatnonzero(mass > NEGLIGIBLE)
        if not len(alive):
            break
        mass, first = mass[alive[0] : alive[-1] + 1], first + int(alive[0])
    return chance / float(_binomial(np.array(sample), rows, rate))


def _binomial(hits: Ints, trials: int, rate: float) -> Floats:
    possible = hits.clip(0, trials)
    chance: Floats = np.exp(_log_choose(trials, hits) + xlogy(possible, rate) + xlog1py(trials - possible, -rate))
    return chance


def _log_choose(total: Ints | int, part: Ints | int) -> Floats:
    """Minus infinity where there is no way to choose, since the gamma function has its poles there."""
    return np.asarray(gammaln(total + 1) - gammaln(part + 1) - gammaln(total - part + 1))
