"""The labels that some columns refute, by a model that is small enough to fit before a run begins.

A label is right, with chances softmax(scale · scores), or else drawn at random. The scale and the share drawn at random
are those under which the labels are likeliest, so weak columns refute nothing: they expect their own mistakes.
"""

import numpy as np

from spr_cli.core.arrays import Floats, Ints

SCALES = np.geomspace(0.5, 64, 15)
RANDOM_SHARES = np.array([0.001, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6])
REFUTED = 0.1  # a label's chance of not being a random one
FEWEST_REFUTED, LEAST_SHARE = 10, 0.02  # fewer may be odd rows with right labels
TIMES_MISTAKES = 0.3  # the least ratio of refuted labels to the mistakes that the model expects of itself
THINNING = 0.5  # of the fall in disagreement from the unsure half of the rows to the sure half: what is yet to come
FARTHEST = 3  # standard deviations; a long tail would make the model sure of too much
RIDGE = 0.01
MOST_SCORES = 1 << 19


def refuted(block: Floats, taught: Ints, codes: Ints) -> tuple[Ints, Ints]:
    """The rows whose `codes` are refuted by a model of the labels `taught`, and the class that each seems to have."""
    sizes = np.bincount(taught, minlength=codes.max() + 1)
    rows = np.flatnonzero(sizes[taught] > 1)
    if not block.size or not len(rows):
        return rows[:0], rows[:0]
    rows = rows[:: -(-len(rows) * len(sizes) // MOST_SCORES)]
    scores, shares = _scores(block, taught, sizes, rows), (sizes + 1) / (sizes + 1).sum()
    taught, codes, each = taught[rows], codes[rows], np.arange(len(rows))

    def chances(scale: float) -> Floats:
        odds: Floats = shares * np.exp(scale * scores)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    randoms = RANDOM_SHARES.clip(min(_least_random(scores, taught, shares), RANDOM_SHARES[-1]))[:, None]
    fits = [np.log((1 - randoms) * chances(s)[each, taught] + randoms * shares[taught]).sum(axis=1) for s in SCALES]
    scale, place = divmod(int(np.argmax(fits)), len(randoms))
    fitted, random = chances(SCALES[scale]), randoms[place]
    right = (1 - random) * fitted[each, codes]
    wrong = right < REFUTED * (right + random * shares[codes])
    if wrong.sum() < max(FEWEST_REFUTED, LEAST_SHARE * len(rows), TIMES_MISTAKES * np.sum(1 - fitted.max(axis=1))):
        wrong[:] = False
    return rows[wrong], fitted[wrong].argmax(axis=1)


def _least_random(scores: Floats, labels: Ints, shares: Floats) -> float:
    """A model's own mistakes thin out as it grows surer, and wrong labels do not.

    The likelihood misses this where classes are so tight that all rows are about equally sure.
    """
    order = np.argsort(-np.partition(scores, -2, axis=1)[:, -2])
    unsure, sure = (half.mean() for half in np.array_split((scores.argmax(axis=1) != labels)[order], 2))
    return float((sure - THINNING * (unsure - sure)) / (1 - shares @ shares))


def _scores(block: Floats, codes: Ints, sizes: Ints, rows: Ints) -> Floats:
    """How near some rows are to each class's whitened mean, with 0 for the nearest. No row counts towards its own."""
    points = block / np.abs(block).max(axis=0).astype(np.float64)  # or the squares may overflow
    points = np.clip((points - points.mean(axis=0)) / points.std(axis=0), -FARTHEST, FARTHEST)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    points = points @ (axes / np.sqrt(variances + RIDGE + len(axes) / len(points)))
    means = np.stack([np.bincount(codes, column, len(sizes)) for column in points.T], axis=1) / sizes.clip(1)[:, None]
    points, labels = points[rows], codes[rows]
    squares = np.vecdot(points, points)[:, None] - 2 * points @ means.T + np.vecdot(means, means)
    squares[np.arange(len(rows)), labels] *= (sizes[labels] / (sizes[labels] - 1)) ** 2
    scores: Floats = (squares.min(axis=1, keepdims=True) - squares) / 2
    return scores
