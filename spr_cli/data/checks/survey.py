"""One pass over the features that looks for signs of a faulty dump."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import bad_rows


@dataclass(frozen=True)
class Survey:
    bad: Ints  # rows with a NaN or an infinity
    zero: Ints  # rows that are all zeros
    copies: int  # rows that repeat an earlier one exactly
    low: Floats  # of each column, over the finite rows
    high: Floats


@dataclass(frozen=True)
class _BlockSurvey:
    bad: Mask
    zero: Mask
    hashes: NDArray[np.uint64]
    low: Floats
    high: Floats


def _survey_block(block: Floats) -> _BlockSurvey:
    bad = bad_rows(block)
    good = block[~bad] if bad.any() else block
    bits = (good + 0.0).view(np.uint32)  # adding zero makes -0.0 equal 0.0
    weights = np.random.default_rng(0).integers(1 << 64, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    low, high = good.min(axis=0, initial=np.inf), good.max(axis=0, initial=-np.inf)
    return _BlockSurvey(
        bad, np.logical_not(block.any(axis=1)), np.einsum("ij,j->i", bits, weights, dtype=np.uint64), low, high
    )


def survey(rows: Rows, runner: Runner) -> Survey:
    columns = rows.shape[1]
    bad, zero, hashes = [], [], []
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    found: Iterator[_BlockSurvey] = runner.scan("Inspecting", rows, _survey_block)
    for block in found:
        bad.append(block.bad)
        zero.append(block.zero)
        hashes.append(block.hashes)
        low, high = np.minimum(low, block.low), np.maximum(high, block.high)
    ordered = np.sort(np.concatenate(hashes))
    copies = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    rows_of = [np.flatnonzero(np.concatenate(masks)) for masks in (bad, zero)]
    return Survey(rows_of[0], rows_of[1], copies, low, high)
