"""Signs that checked rows are not a uniform sample. The answers play no part."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.orders import stable_order
from spr_cli.ranking.decision import Decision, Scores

RUNGS = 400
FALSE_ALARM = 1e-5  # how often each test may doubt a sample that is truly uniform


@dataclass(frozen=True)
class Ladder:
    """Nested lists of the least suspect rows."""

    order: Ints  # the rows that could be judged, least suspect first
    sizes: Ints  # ascending; the last is all of them

    @classmethod
    def of(cls, scores: Scores) -> "Ladder":
        judged = np.flatnonzero(~scores.undecided)
        order = judged[stable_order(scores.suspicion[judged])]
        if not len(order):
            return cls(order, order)
        suspicion = scores.suspicion[order]
        last = -(-np.arange(1, RUNGS + 1) * len(order) // RUNGS) - 1
        return cls(order, np.unique(np.searchsorted(suspicion, suspicion[last], "right")))  # ties stay together

    def count(self, rows: Ints) -> Ints:
        """How many of these rows each list holds."""
        return np.searchsorted(np.flatnonzero(np.isin(self.order, rows)), self.sizes)


def lopsided(decision: Decision, labels: Labels, rows: Ints) -> str | None:
    """How the rows lean toward a part of the ranking or toward some classes, if they plainly do."""
    return _by_rank(decision, rows) or _by_class(labels, rows)


def _by_rank(decision: Decision, rows: Ints) -> str | None:
    kept = decision.cut.selected
    if kept[rows].all() and kept.mean() ** len(rows) < FALSE_ALARM:
        return f"all {len(rows):,} lie in the method's own list, which holds {kept.mean():.0%} of the rows"
    ladder = Ladder.of(decision.scores)
    counts, shares = ladder.count(rows), ladder.sizes / max(len(ladder.order), 1)
    if not len(counts) or (place := _unlikely(counts, shares, int(counts[-1]))) is None:
        return None
    return f"{counts[place]:,} of {counts[-1]:,} lie among the least suspect {shares[place]:.0%} of the rows"


def _by_class(labels: Labels, rows: Ints) -> str | None:
    size = len(rows)
    counts, shares = np.bincount(labels.codes[rows], minlength=labels.classes), labels.counts / len(labels.codes)
    if (code := _unlikely(counts, shares, size)) is not None:
        return f"{counts[code]:,} of {size:,} are {labels.mention([code])}, which has {shares[code]:.1%} of the rows"
    by_size = np.argsort(shares, kind="stable")
    counts, shares = counts[by_size].cumsum(), shares[by_size].cumsum()
    if (place := _unlikely(counts, shares, size)) is not None:
        return f"{counts[place]:,} of {size:,} are in the smallest classes, which have {shares[place]:.1%} of the rows"
    return None


def bunched(rows: Ints, total: int) -> bool:
    """Whether the rows crowd into a part of the input, as its first thousand would."""
    cuts = np.unique(np.arange(1, RUNGS + 1) * total // RUNGS)
    return _unlikely(np.searchsorted(np.sort(rows), cuts), cuts / total, len(rows)) is not None


def _unlikely(counts: Ints, shares: Floats, size: int) -> int | None:
    """The count that strays furthest from its share of the sample, if chance cannot explain it."""
    shares = shares.clip(0, 1)
    tail = np.minimum(bdtr(counts, size, shares), bdtr(size - counts, size, 1 - shares))
    return int(tail.argmin()) if 2 * len(tail) * tail.min() < FALSE_ALARM else None
