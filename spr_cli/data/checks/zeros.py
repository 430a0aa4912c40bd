"""Rows of zeros among dense rows, as a job leaves them for the examples that it failed to embed."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.linear.scaling import probe
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import bad_rows, mention_rows
from spr_cli.data.checks.unwritten import NARROWEST_ZERO_ROW

DENSE_SHARE = 0.25  # of the columns; a ReLU leaves about half at zero
SPARSEST = 0.05  # of the rows may be sparser
CHEAP_VALUES = 1 << 25  # a larger table is read for this alone only if its probe has a row of zeros


def zero_rows(block: Floats) -> Mask:
    suspect: Mask = block[:, 0] == 0
    suspect[suspect] = ~block[suspect].any(axis=1)
    return suspect


def is_dense(sample: Floats) -> bool:
    """Whether a row of zeros would be a surprise. Among sparse counts it is not."""
    filled, width = np.count_nonzero(sample, axis=1), sample.shape[1]
    filled = np.sort(filled[filled > 0])
    if width < NARROWEST_ZERO_ROW or not len(filled):
        return False
    return bool(filled[int(SPARSEST * len(filled))] >= max(DENSE_SHARE * width, NARROWEST_ZERO_ROW / 2))


def faulty_rows(rows: Rows, runner: Runner) -> tuple[Mask, Mask]:
    """The rows with a NaN or an infinity, and the failed embeddings."""
    bad, zero = runner.gather("Checking", rows, _faults).T
    return bad, _if_surprising(zero, rows)


def failed_embeddings(rows: Rows, runner: Runner) -> Ints:
    """The same, where a pass of its own is cheap or promising."""
    if rows.shape[1] < NARROWEST_ZERO_ROW:
        return np.empty(0, np.intp)
    if rows.shape[0] * rows.shape[1] > CHEAP_VALUES and not (zero_rows(some := probe(rows)).any() and is_dense(some)):
        return np.empty(0, np.intp)
    return np.flatnonzero(_if_surprising(runner.gather("Checking", rows, zero_rows), rows))


def _if_surprising(zero: Mask, rows: Rows) -> Mask:
    return zero & bool(zero.any() and is_dense(probe(rows)))


def zeros_warning(rows: Ints, total: int, *, skipped: bool) -> Message:
    text = "The features are all zeros in {count:,} of {total:,} rows, as if their embedding failed: {rows}; "
    text += "they are left out." if skipped else "{option.skip_bad_rows:True} would leave them out."
    kind = "zero_rows_skipped" if skipped else "zero_rows"
    return Message(kind, text, count=len(rows), total=total, rows=mention_rows(rows))


def _faults(block: Floats) -> Mask:
    return np.column_stack([bad_rows(block), zero_rows(block)])
