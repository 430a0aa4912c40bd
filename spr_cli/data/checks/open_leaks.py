"""Columns of the features that repeat labels which are tags or numbers."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.rows import Rows, take
from spr_cli.targets.numbers import Numbers
from spr_cli.targets.tags import Tags
from spr_cli.targets.target import Target

SAMPLE_ROWS = 1024
EXCEPTIONS = 0.05  # labels that were mended after the column was made
FEWEST_ROWS = 8  # that bear a pattern out
COMMON_SETS = 64


def repeating(rows: Rows, codes: Ints, target: Target) -> Ints:
    rng = np.random.default_rng(0)
    drawn = np.sort(rng.choice(len(codes), min(len(codes), SAMPLE_ROWS), replace=False))
    block, codes = np.nan_to_num(take(rows, drawn)), codes[drawn]
    if isinstance(target, Numbers):
        return np.flatnonzero(_monotone(block[np.lexsort((rng.random(len(codes)), target.values[codes]))]))
    assert isinstance(target, Tags)
    sets, counts = np.unique(codes, return_counts=True)
    marks = np.c_[target.sets.table(codes), codes[:, None] == sets[np.argsort(-counts)[:COMMON_SETS]]]
    return np.flatnonzero(_matching(block, marks))


def _monotone(block: Floats) -> Mask:
    """In the order of the labels, a measurement falls about as often as it rises. A logarithm or a band never does."""
    rises, falls = (block[1:] > block[:-1]).sum(axis=0), (block[1:] < block[:-1]).sum(axis=0)
    varies = (block != block[len(block) // 2]).sum(axis=0) >= FEWEST_ROWS
    return np.asarray(varies & (np.minimum(rises, falls) <= EXCEPTIONS * (rises + falls)))


def _matching(block: Floats, marks: Mask) -> Mask:
    """Whether a column has its highest value on just the rows of some tag, or of some set."""
    high, marks = block == block.max(axis=0), marks[:, marks.sum(axis=0) <= len(marks) - FEWEST_ROWS]
    both = high.T.astype(np.float32) @ marks
    differ = high.sum(axis=0)[:, None] + marks.sum(axis=0) - 2 * both
    rarer = np.minimum(both, len(block) - both - differ)
    return np.asarray(((rarer >= FEWEST_ROWS) & (differ <= EXCEPTIONS * rarer)).any(axis=1))
