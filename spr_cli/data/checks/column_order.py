"""Columns that are matched by position, to other columns or to classes, may be in the wrong order."""

from collections.abc import Sequence

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import option
from spr_cli.core.rows import Rows, take
from spr_cli.data.checks.leaks import from_each_class

SAMPLE_ROWS, CLASS_ROWS = 2048, 32
MOST_VALUES = 1 << 22  # in one read
FEWEST_ROWS = 8  # under this, the normal approximation fails
TIMES = 2  # a model that cannot tell two classes apart favours one about as often on both
SIGNIFICANT = 4.5  # standard errors, since every pair of classes is tried


def check_column_order(ours: Sequence[str], theirs: Sequence[str], other: str) -> None:
    """`other` is the option that gave the second table. An array has no names, and passes."""
    if list(ours) != list(theirs) and sorted(ours) == sorted(theirs):
        own, their = next(pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
        text = (
            "{other} has the same columns in another order, with {their!r} in the place of {own!r}; "
            "save both in one order."
        )
        raise InputError.of("column_order_differs", text, other=option(other), own=own, their=their)


def check_not_swapped(probabilities: Rows, labels: Labels) -> None:
    """Refuse a class that is another label's favourite, and far less often its own.

    Either the columns or the labels are swapped, so leaving the probabilities out would be no safer than using them.
    """
    index = from_each_class(labels, max(SAMPLE_ROWS // labels.classes, CLASS_ROWS))
    parts = np.array_split(index, len(index) * labels.classes // MOST_VALUES + 1)
    favoured = np.concatenate([take(probabilities, part).argmax(axis=1) for part in parts])
    codes = labels.codes[index].astype(np.int64)
    pairs, hits = np.unique(codes * labels.classes + favoured, return_counts=True)
    other, column = np.divmod(pairs, labels.classes)
    sizes = np.bincount(codes, minlength=labels.classes)
    own_hits, own_rows = np.bincount(codes, codes == favoured, labels.classes)[column], np.maximum(sizes[column], 1)
    rate, own_rate = hits / sizes[other], own_hits / own_rows
    pooled = (hits + own_hits) / (sizes[other] + own_rows)
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes[other] + 1 / own_rows))
    swapped = (hits >= FEWEST_ROWS) & (sizes[column] >= FEWEST_ROWS) & (rate > TIMES * own_rate)
    swapped &= rate - own_rate > SIGNIFICANT * error
    np.maximum.at(most := np.zeros_like(sizes), other, hits)
    if (swapped := swapped & (hits == most[other])).any():
        text = (
            "In {option.probs}, the columns for {classes} fit other labels far better than their own. Name each column "
            "for its class, or put them in the order of the sorted labels. If they are so, check those labels, or "
            "leave out {option.probs}."
        )
        raise InputError.of("probs_swapped", text, classes=labels.mention(np.unique(column[swapped])))
