"""How many wrong labels a list can hold, given how many of them a uniform sample found.

Number the wrong rows in the order of the ranking, and let X(w) be how many of the first w the sample hits. X is a
hypergeometric walk wherever the wrong rows lie, so the chance that it ever falls under a boundary can be worked out
exactly. A bound from that boundary holds for all nested lists at once, also for one that the sample chose.
"""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, gammaln, xlog1py, xlogy

from spr_cli.core.arrays import Floats, Ints

REACH = 10  # standard deviations, past which a count's chance is below rounding
NEGLIGIBLE = 1e-25
MOST_STEPS = 300  # of the boundary; larger counts are rounded up to the next
LEVELS = 255


def upper_bound(wrong: int, checked: int, confidence: float) -> float:
    """The one-sided Clopper-Pearson bound on a share, for one list that was fixed before the sample."""
    return 1.0 if wrong == checked else float(betaincinv(wrong + 1, checked - wrong, confidence))


def most_in_pool(rows: int, checked: int, found: int, risk: float) -> int:
    """The exact upper bound on the wrong rows of a pool, sample included, that fails with a chance of `risk`."""
    counts = np.arange(found + 1)

    def ruled_out(wrong: int) -> bool:
        ways = _log_choose(wrong, counts) + _log_choose(rows - wrong, checked - counts) - _log_choose(rows, checked)
        return bool(np.exp(ways).sum() <= risk)

    return bisect_left(range(rows + 1), True, lo=found, key=ruled_out) - 1


def expected_wrong(rows: int, checked: int) -> Floats:
    """By the number found, from 0 to `checked`: the conformal estimate of a list's unchecked wrong rows."""
    return (1.0 + np.arange(checked + 1)) * (rows - checked) / (checked + 1)


@lru_cache(maxsize=128)
def most_wrong(rows: int, checked: int, confidence: float, q: float, found: int = 0) -> Floats:
    """By the number found: an upper bound on a list's unchecked wrong rows, for all lists at once. Do not write to it.

    No risk is spent on bounds over q times all rows, which could prove nothing, unless they are for at most `found`.
    """
    counts = np.arange(checked + 1)
    bounds = np.full(checked + 1, float(rows - checked))
    if not 0 < checked < rows:
        return bounds
    # With more hits than this, even the plain estimate is over q.
    last = min(max(int(q * rows * checked / (rows - checked)), found), checked - 1)
    steps = np.unique(np.linspace(0, last, MOST_STEPS).astype(np.int64))

    def boundary(level: float) -> tuple[Ints, Ints]:
        """Any boundary would be valid. This one, from binomial tails, spends the risk about evenly."""
        marked = np.maximum(
            np.ceil(rows * betaincinv(steps + 1, checked - steps, 1 - level)).astype(np.int64), steps + 1
        )
        useful = (marked - 1 - steps <= q * rows) | (np.append(-1, steps[:-1]) < found)
        return marked[useful], steps[useful]

    levels = np.geomspace((1 - confidence) / MOST_STEPS / 10, 0.5, LEVELS).tolist()
    usable = bisect_left(
        levels, True, key=lambda level: crossing_chance(rows, checked, *boundary(level)) > 1 - confidence
    )
    if usable:
        marked, allowed = boundary(levels[usable - 1])
        covered = counts[: allowed[-1] + 1]
        bounds[covered] = marked[np.searchsorted(allowed, covered)] - 1 - covered
    return np.minimum(np.maximum.accumulate(bounds), rows - checked)


def crossing_chance(rows: int, sample: int, marked: Ints, allowed: Ints) -> float:
    """The chance that for some k, the sample has at most `allowed[k]` hits among the first `marked[k]` rows.

    Drawing each row on its own makes every step a convolution. Bayes' rule then fixes the size of the sample.
    """
    rate = sample / rows
    mass, first = np.ones(1), 0  # the chances of first, first + 1, ... hits, on walks that have not crossed yet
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
