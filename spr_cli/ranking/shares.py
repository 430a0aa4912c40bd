"""Whether a batch has other class shares than its reference.

Predicted classes are compared, since wrong labels would move the shares of the given ones.
"""

import math

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message

FALSE_ALARM = 0.001
LEAST_DIVERGENCE = 0.05  # Kullback-Leibler, as from even shares to 66 : 34; a large batch would show any difference
ROWS_PER_CLASS = (0.25, 1, 4, 16)  # how tightly shifted shares may stay around the old, as a Dirichlet's weight
NAMED_CLASSES = 3


def shifted_shares(batch: Ints, earlier: Ints, labels: Labels) -> tuple[Message, ...]:
    """A Bayes factor, which passes 1 / FALSE_ALARM at most that often if nothing changed, however few the rows."""
    counts, known = np.bincount(batch, minlength=labels.classes), np.bincount(earlier, minlength=labels.classes) + 0.5
    now, before = counts / len(batch), known / known.sum()
    seen = counts > 0
    if now[seen] @ np.log(now[seen] / before[seen]) < LEAST_DIVERGENCE:
        return ()
    shifted = [_log_chance(counts, before * labels.classes * weight) for weight in ROWS_PER_CLASS]
    if np.logaddexp.reduce(shifted) - math.log(len(shifted)) - _log_chance(counts, known) < -math.log(FALSE_ALARM):
        return ()
    moved = np.argsort(-np.abs(np.sqrt(now) - np.sqrt(before)), kind="stable")[:NAMED_CLASSES]
    changes = ", ".join(f"{labels.mention([k])} from {before[k]:.1%} to {now[k]:.1%}" for k in moved)
    text = (
        "The class shares have shifted from the reference's, by what the features predict: {changes}. "
        "The selection allows for that; check that the batch is whole."
    )
    return (Message("class_shares_shifted", text, changes=changes),)


def _log_chance(counts: Ints, weights: Floats) -> float:
    """Of a sequence with these counts, if its shares are drawn from a Dirichlet distribution with these weights."""
    each = sum(math.lgamma(weight + count) - math.lgamma(weight) for count, weight in zip(counts, weights, strict=True))
    return each + math.lgamma(weights.sum()) - math.lgamma(weights.sum() + counts.sum())
