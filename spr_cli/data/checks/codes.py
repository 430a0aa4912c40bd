"""Columns of a table whose values each go with one label, as the codes of products do with their department.

With many values or with gaps, no single dummy repeats the label, and numbers that are codes need not rise with it.
Trees learn them all the same.
"""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.rows import Rows, encoding_of, take

SAMPLE_ROWS = 1 << 13
EXCEPTIONS = 0.01  # of those that shuffled labels give
FEWEST_BY_CHANCE = 32
ROWS_PER_NUMBER = 8  # rarer numbers are measurements, which a few rows of one person may share


def fixing_labels(rows: Rows, labels: Ints) -> Ints:
    """Places among the table's used columns."""
    if not (encoding := encoding_of(rows)) or not encoding.mixed:
        return np.empty(0, np.intp)
    rng = np.random.default_rng(0)
    drawn = np.sort(rng.choice(len(labels), min(len(labels), SAMPLE_ROWS), replace=False))
    parts = np.split(take(rows, drawn), np.flatnonzero(np.diff(encoding.sources)) + 1, axis=1)
    cells = [column.contracted(part) for column, part in zip(encoding.used, parts, strict=True)]
    table = np.column_stack([*cells, labels[drawn]]).astype(np.float64)
    table = table[np.unique(table.view(f"V{8 * table.shape[1]}"), return_index=True)[1]]  # copies agree anyway
    shuffled, found = rng.permutation(table[:, -1]), []
    for k, column in enumerate(encoding.used):
        known = np.isfinite(table[:, k])
        values, given = table[known, k], table[known, -1]
        if not len(values) or not (column.levels or (column.whole and ROWS_PER_NUMBER * column.values <= len(values))):
            continue
        by_chance = _exceptions(values, shuffled[known])
        # A measurement may part the classes fairly, but then each has one range of it, with several values.
        ranges = 1 + np.count_nonzero(np.diff(given[np.argsort(values)]))
        fair = not column.levels and ranges <= len(np.unique(given)) < len(np.unique(values))
        if not fair and by_chance >= FEWEST_BY_CHANCE and _exceptions(values, given) <= EXCEPTIONS * by_chance:
            found.append(k)
    return np.array(found, np.intp)


def _exceptions(values: Floats, labels: Floats) -> int:
    """How many rows lack the commonest label of their value."""
    pairs, counts = np.unique(values + 1j * labels, return_counts=True)
    return len(values) - int(np.maximum.reduceat(counts, np.unique(pairs.real, return_index=True)[1]).sum())
