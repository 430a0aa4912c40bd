"""Rates from few rows, pulled toward what the other classes show by as much as their scatter warrants."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints

TIERS = (1, 2, 4)  # neighbours are pooled by nearness: the first, the second, the next two, and the rest
TRIMS = 4
FAVOURED = 3.0  # standard errors
PLAIN = 5.0  # a rate this many standard errors from its pool is taken nearly as it is
NEGLIGIBLE = 0.1  # an excess under this share of a label's scatter is not worth a place in the matrix


@dataclass(frozen=True)
class Confusions:
    """The pairs of true class and given label that occur more often than at random, and by how much."""

    true: Ints
    given: Ints
    excess: Floats
    unlisted: float  # the mean excess of the other pairs


def pooled_rates(hits: Floats, trials: Floats, pool: Floats) -> Floats:
    """Each rate, between its own hits/trials and its pool's rate. Always strictly between 0 and 1."""
    pool = np.clip(pool, 1e-9, 1 - 1e-9)
    trust = _trust(hits, trials, pool, len(hits), 0, 0)
    return pool + trust * (hits / np.maximum(trials, 1) - pool)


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


def confusions(predicted: Ints, labels: Ints, sizes: Floats, scatter: Floats, neighbours: Ints) -> Confusions:
    """Mistakes favour similar classes. Pooling the neighbours finds that even when each class has only a few rows."""
    classes, width = neighbours.shape
    wrong = predicted != labels
    seen, seen_hits = np.unique(predicted[wrong] * classes + labels[wrong], return_counts=True)
    near = (np.arange(classes)[:, None] * classes + neighbours).ravel()
    pairs, place = np.unique(np.r_[near, seen], return_inverse=True)
    tier, hits = np.full(len(pairs), len(TIERS) + 1), np.zeros(len(pairs))
    tier[place[: len(near)]] = np.tile(np.searchsorted(TIERS, np.arange(width), side="right"), classes)
    hits[place[len(near) :]] = seen_hits
    true, given = np.divmod(pairs, classes)
    trials, base = sizes[true], scatter[given]

    excess = np.zeros(len(pairs))
    for level in range(len(TIERS) + 1):
        these = tier == level
        if these.any():
            lift = _lift(hits[these].sum(), float(trials[these] @ base[these]), trials[these].sum())
            excess[these] = pooled_rates(hits[these], trials[these], base[these] + lift) - base[these]

    # Of the distant pairs only those that were seen are listed, so the sums for the unseen come by subtraction.
    distant = tier > len(TIERS)
    unseen_trials = max(sizes.sum() * (classes - 1) - trials.sum(), 0)
    unseen_hits = max(sizes @ (scatter.sum() - scatter) - trials @ base, 0)
    hits, trials, base = hits[distant], trials[distant], base[distant]
    lift = _lift(hits.sum(), float(trials @ base) + unseen_hits, trials.sum() + unseen_trials)
    unseen = classes * (classes - 1) - len(pairs)
    trust = _trust(hits, trials, base + lift, len(hits) + unseen, unseen_trials, unseen_hits + lift * unseen_trials)
    excess[distant] = trust * (hits / np.maximum(trials, 1) - base - lift)
    listed = excess > NEGLIGIBLE * scatter[given]
    unlisted = lift * (1 - float(trust.sum()) / max(len(trust), 1))
    return Confusions(true[listed], given[listed], excess[listed], unlisted)


def _lift(hits: float, expected: float, trials: float) -> float:
    return max(hits - expected, 0) / max(trials, 1)


def _trust(hits: Floats, trials: Floats, pool: Floats, cells: int, unseen_trials: float, unseen_hits: float) -> Floats:
    """The weight that each cell's own rate deserves, from the spread between cells that chance leaves unexplained.

    `cells` counts cells that are not listed too. They had no hit in `unseen_trials`, where `unseen_hits` were due.
    """
    chance = np.maximum(trials, 1) * pool * (1 - pool) + 1e-12
    squares = (hits - trials * pool) ** 2 / chance
    tried = np.count_nonzero(trials) + cells - len(hits)
    surplus = max(squares.sum() + unseen_hits - tried, 0)
    overlap = min(surplus / (np.maximum(trials - 1, 0).sum() + unseen_trials + 1e-9), 0.5)
    trust = trials * overlap / (trials * overlap + 1 - overlap)
    plain = (squares > PLAIN**2) & (np.maximum(hits, trials * pool) >= PLAIN)
    least: Floats = plain * (1 - 1 / np.maximum(np.minimum(squares, trials), 1))
    return np.asarray(np.maximum(trust, least))
