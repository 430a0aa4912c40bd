"""A column of the features that repeats the label. With it, every label looks right."""

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.messages import Message
from spr_cli.rows import Rows
from spr_cli.sources.checks.unwritten import ends_are_cheap
from spr_cli.sources.dataset import StoredLabels

END_ROWS = 128
FEWEST_ROWS = 32


def label_numbers(codes: Ints, values: tuple[object, ...]) -> Floats:
    """Each row's stored label, where the labels are numbers that a feature could repeat, and otherwise NaN."""
    numbers = [float(value) if isinstance(value, int) and abs(value) < 1 << 24 else np.nan for value in values]
    return np.array([*numbers, np.nan], np.float32)[codes]


def equal_columns(block: Floats, numbers: Floats) -> Mask:
    """The columns that equal `numbers` wherever those are known."""
    known, equal = ~np.isnan(numbers), np.ones(block.shape[1], bool)
    for row in np.flatnonzero(known)[:8]:  # a few rows rule out nearly every column
        equal &= block[row] == numbers[row]
    equal[equal] = (block[:, equal][known] == numbers[known, None]).all(axis=0)
    return equal


def leak_warning(column: int) -> Message:
    text = "Feature column {column} repeats the label, so every label will look right; leave it out."
    return Message("label_leak", text, column=int(column))


def leak_warnings(first_shard: Rows, given: StoredLabels, *, alone: bool) -> list[Message]:
    """Judged by both ends of the shard, since its rows may be sorted by class."""
    if not ends_are_cheap(first_shard, alone=alone):
        return []
    total = first_shard.shape[0]
    size = min(END_ROWS, total // 2)
    numbers = label_numbers(np.r_[given.codes[:size], given.codes[total - size : total]], given.values)
    known = numbers[~np.isnan(numbers)]
    if len(known) < FEWEST_ROWS or known.min() == known.max():
        return []
    ends = np.concatenate([first_shard.read(0, size), first_shard.read(total - size, total)])
    return [leak_warning(column) for column in np.flatnonzero(equal_columns(ends, numbers))[:1]]
