"""New rows that are unlike those of a reference: far from them all, or of a length that none of them has."""

from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.linear.scaling import probe
from spr_cli.neighbours.copies import KeyMaker
from spr_cli.neighbours.outliers import (
    FENCE,
    FENCE_ROWS,
    LEAST_SCORE,
    LONGEST_STEP,
    NEIGHBOURS,
    SAMPLE_ROWS,
    NeighbourSample,
    Space,
)
from spr_cli.rows import Rows, subset
from spr_cli.runtime.passes import Runner

RARE = 0.01  # at most this share of the reference's own rows would be called unfamiliar, by either test
LENGTH_MARGIN = 1.5


def find_unfamiliar(
    rows: Rows, reference: Rows, classes: Ints, maker: KeyMaker, rng: np.random.Generator, runner: Runner
) -> Mask:
    """`classes` has a code for each row of the reference, and `maker` is the reference's."""
    total = reference.shape[0]
    # Small classes are drawn first, or a sample of a large reference would leave their rows without neighbours.
    race = rng.exponential(size=total) * np.sqrt(np.bincount(classes))[classes]
    pool = subset(reference, np.sort(np.argpartition(race, min(SAMPLE_ROWS, total) - 1)[:SAMPLE_ROWS]))
    space = Space.of(probe(pool), maker.sketch)
    sample = NeighbourSample.draw(pool, maker.keys(pool, runner), np.arange(pool.shape[0]), space, rng, runner)

    some = subset(reference, np.sort(rng.choice(total, min(FENCE_ROWS, total), replace=False)))
    own = runner.gather("Comparing", some, partial(_reach_and_length, sample, maker, -np.inf), width=LONGEST_STEP)
    if not np.isfinite(own).all():  # too few different rows
        return np.zeros(rows.shape[0], bool)
    lower, usual, upper, rare = np.quantile(own[:, 0], [0.25, 0.5, 0.75, 1 - RARE])
    fence = float(max(upper + FENCE * (upper - lower), LEAST_SCORE * usual, rare))
    shortest, longest = np.quantile(own[:, 1], [RARE / 2, 1 - RARE / 2])
    work = partial(_reach_and_length, sample, maker, fence**2)
    reach, length = runner.gather("Comparing", rows, work, width=LONGEST_STEP).T
    unfamiliar: Mask = (reach > fence) | (length < shortest / LENGTH_MARGIN) | (length > longest * LENGTH_MARGIN)
    return unfamiliar


def _reach_and_length(sample: NeighbourSample, maker: KeyMaker, enough: float, block: Floats) -> Floats:
    """The length is of the stored row: rows that were shrunk, as by normalising, are near everything once scaled."""
    unknown = np.full((len(block), NEIGHBOURS), np.inf, np.float32)
    reach = np.sqrt(sample.closest(sample.space(block), maker(block), unknown, enough).mean(axis=1))
    with np.errstate(over="ignore"):
        return np.column_stack([reach, np.sqrt(np.einsum("nd,nd->n", block, block, dtype=np.float64))])
