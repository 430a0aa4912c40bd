"""Rates from few rows, shrunk toward those of the other classes (empirical Bayes)."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.ranking.constants import CLEAR, FAVOURED, NEGLIGIBLE

TRIMS = 4


@dataclass(frozen=True)
class Confusions:
    """The pairs of true class and given label that occur more often than at random, and by how much."""

    true: Ints
    given: Ints
    excess: Floats


def pooled_rates(hits: Floats, trials: Floats, pool: Floats) -> Floats:
    """Each rate, between its own hits/trials and its pool's rate. Always strictly between 0 and 1."""
    pool = np.clip(pool, 1e-9, 1 - 1e-9)
    weight = _own_weight(hits, trials, pool, len(hits), 0, 0)
    return pool + weight * (hits / np.maximum(trials, 1) - pool)


def diffuse_hits(predicted: Ints, labels: Ints, sizes: Floats) -> tuple[Floats, Floats]:
    """For each label: how often other classes got it, and out of how many rows, less the classes that favour it."""
    classes, wrong = len(sizes), predicted != labels
    pairs, hits = np.unique(predicted[wrong] * classes + labels[wrong], return_counts=True)
    true, given = np.divmod(pairs, classes)
    favoured = np.zeros(len(pairs), bool)
    for _ in range(TRIMS):
        left_hits = np.bincount(given, hits * ~favoured, classes).astype(np.float64)
        left_trials = sizes.sum() - sizes - np.bincount(given, sizes[true] * favoured, classes)
        others = (left_hits[given] - hits * ~favoured + 1) / (left_trials[given] - sizes[true] * ~favoured + 1)
        # The root of a count has a standard error of a half.
        favoured = np.sqrt(hits) - np.sqrt(sizes[true] * others) > FAVOURED / 2
    return left_hits, left_trials


def confusions(predicted: Ints, labels: Ints, sizes: Floats, random_rate: Floats, neighbours: Ints) -> Confusions:
    """Mistakes favour similar classes. Pooling the neighbours finds that even when each class has only a few rows."""
    classes = len(neighbours)
    wrong = predicted != labels
    seen, seen_hits = np.unique(predicted[wrong] * classes + labels[wrong], return_counts=True)
    near = (np.arange(classes)[:, None] * classes + neighbours).ravel()
    pairs, place = np.unique(np.r_[near, seen], return_inverse=True)
    similar, hits = np.zeros(len(pairs), bool), np.zeros(len(pairs))
    similar[place[: len(near)]] = True
    hits[place[len(near) :]] = seen_hits
    true, given = np.divmod(pairs, classes)
    trials, base = sizes[true], random_rate[given]

    excess = np.zeros(len(pairs))
    pooled = _excess_rate(hits[similar].sum(), float(trials[similar] @ base[similar]), trials[similar].sum())
    excess[similar] = pooled_rates(hits[similar], trials[similar], base[similar] + pooled) - base[similar]

    # Of the distant pairs only those that were seen are listed, so the sums for the unseen come by subtraction.
    distant = ~similar
    unseen_trials = max(sizes.sum() * (classes - 1) - trials.sum(), 0)
    unseen_hits = max(sizes @ (random_rate.sum() - random_rate) - trials @ base, 0)
    hits, trials, base = hits[distant], trials[distant], base[distant]
    pooled = _excess_rate(hits.sum(), float(trials @ base) + unseen_hits, trials.sum() + unseen_trials)
    unseen = classes * (classes - 1) - len(pairs)
    unseen_hits += pooled * unseen_trials
    weight = _own_weight(hits, trials, base + pooled, len(hits) + unseen, unseen_trials, unseen_hits)
    excess[distant] = weight * (hits / np.maximum(trials, 1) - base - pooled)
    listed = excess > NEGLIGIBLE * random_rate[given]
    return Confusions(true[listed], given[listed], excess[listed])


def _excess_rate(hits: float, expected: float, trials: float) -> float:
    return max(hits - expected, 0) / max(trials, 1)


def _own_weight(
    hits: Floats, trials: Floats, pool: Floats, cells: int, unseen_trials: float, unseen_hits: float
) -> Floats:
    """The weight that each cell's own rate deserves, from the spread between cells that chance leaves unexplained.

    `cells` counts cells that are not listed too. They had no hit in `unseen_trials`, where `unseen_hits` were due.
    """
    chance = np.maximum(trials, 1) * pool * (1 - pool) + 1e-12
    squares = (hits - trials * pool) ** 2 / chance
    tried = np.count_nonzero(trials) + cells - len(hits)
    surplus = max(squares.sum() + unseen_hits - tried, 0)
    correlation = min(surplus / (np.maximum(trials - 1, 0).sum() + unseen_trials + 1e-9), 0.5)
    weight = trials * correlation / (trials * correlation + 1 - correlation)
    clear = (squares > CLEAR**2) & (np.maximum(hits, trials * pool) >= CLEAR)
    least: Floats = clear * (1 - 1 / np.maximum(np.minimum(squares, trials), 1))
    return np.asarray(np.maximum(weight, least))
