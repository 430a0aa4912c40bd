"""A column of the features that gives the label away. With it, every label looks right."""

from collections.abc import Sequence

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.linear.scaling import probe, probe_index
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.data.checks.unwritten import ends_are_cheap
from spr_cli.data.dataset import StoredLabels

FEWEST_ROWS = 32
FEWEST_REPEATS = 8  # rows that bear a pattern out, beyond those of the largest group and the first of each class
NAMED_COLUMNS = 4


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


def leak_warning(columns: Sequence[int], names: Sequence[str] = ()) -> Message:
    text = "Feature column {column} repeats the label, so every label will look right; leave it out."
    if len(columns) > 1:
        text = "Feature columns {column} repeat the label, so every label will look right; leave them out."
    return Message("label_leak", text, column=_mention(columns, names))


def leak_warnings(first_shard: Rows, given: StoredLabels, *, alone: bool, names: Sequence[str] = ()) -> list[Message]:
    """Judged by runs of rows from all through the shard, since it may be sorted by class. `names` are its columns'."""
    total, width = first_shard.shape
    if total < FEWEST_ROWS or not ends_are_cheap(first_shard, alone=alone):
        return []
    block, codes = probe(first_shard), given.codes[probe_index(total)]
    usable = (codes != UNLABELLED) & np.isfinite(block).all(axis=1)
    block, codes, names = block[usable], codes[usable], names if len(names) == width else ()
    sizes = np.unique(codes, return_counts=True)[1]
    if len(codes) < FEWEST_ROWS or len(sizes) < 2:
        return []
    by_class, starts = block[np.argsort(codes, kind="stable")], sizes.cumsum() - sizes
    low, high = np.minimum.reduceat(by_class, starts), np.maximum.reduceat(by_class, starts)

    numbers = label_numbers(codes, given.values)
    repeating = _fixed_by_class(low, high, sizes) | (equal_columns(block, numbers) & ~np.isnan(numbers).any())
    if repeating.any():
        return [leak_warning(np.flatnonzero(repeating).tolist(), names)]
    if not (numbering := _numbering(block, low, high, sizes)):
        return []
    text = (
        "Feature column {column} gives each class its own range of numbers, as a row number does in a file sorted "
        "by label. If so, every label will look right; leave it out."
    )
    return [Message("label_leak", text, column=_mention(numbering[:1], names))]


def _fixed_by_class(low: Floats, high: Floats, sizes: Ints) -> Mask:
    """The columns with one value for each class, as a code or a dummy has. `low` and `high` are classes by columns."""
    fixed: Mask = (low == high).all(axis=0)
    fixed &= (sizes - 1) @ (low != low[sizes.argmax()]) >= FEWEST_REPEATS
    return fixed


def _numbering(block: Floats, low: Floats, high: Floats, sizes: Ints) -> list[int]:
    """The columns that count the rows, and in which no two classes overlap. A measurement may part classes fairly."""
    if sizes.sum() - sizes.max() - (len(sizes) - 1) < FEWEST_REPEATS:
        return []
    apart = np.flatnonzero((np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:]).all(axis=0))

    def counts_rows(values: Floats) -> bool:
        in_order = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
        return bool(in_order or ((values == np.round(values)).all() and len(np.unique(values)) == len(values)))

    return [int(column) for column in apart if counts_rows(block[:, column])]


def _mention(columns: Sequence[int], names: Sequence[str]) -> str:
    hidden = len(columns) - NAMED_COLUMNS
    shown = ", ".join(repr(names[column]) if names else str(column) for column in columns[:NAMED_COLUMNS])
    return shown + (f" and {hidden:,} more" if hidden > 0 else "")
