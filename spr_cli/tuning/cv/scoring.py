"""The losses of a whole grid of fits, from one look at each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv.plan import Loss
from spr_cli.tuning.cv.spectrum import Spectrum

# A tally is a dims-by-ridges table of these sums over rows.
ROWS, LOSS, SQUARED_LOSS, TRUE_ROWS, TRUE_LOSS, ANSWERED_ROWS, ANSWERED_LOSS, ANSWERED_SQUARES = range(8)
FIGURES = 8
SINGLE_RANGE = 1e9  # with rows and spreads within this factor of 1, scores cannot overflow float32


def losses(scores: Floats, codes: Ints, loss: Loss) -> Floats:
    """From rows-by-fits-by-classes scores. A code past the last class is one that no fit can predict."""
    if loss == "zero-one":
        wrong: Floats = (scores.argmax(axis=2) != codes[:, None]).astype(np.float64)
        return wrong
    known = codes < scores.shape[2]
    own = scores[np.arange(len(codes)), :, np.where(known, codes, 0)] * known[:, None]
    squares: Floats = np.einsum("ifk,ifk->if", scores, scores, dtype=np.float64) - 2 * own + 1
    return np.maximum(squares, 0)


def tally(scores: Floats, codes: Ints, truth: Ints | None, loss: Loss) -> Floats:
    """The sums for each fit. `truth` may have a second column, of a person's answers."""
    sums = np.zeros((scores.shape[1], FIGURES))
    given = losses(scores, codes, loss)
    sums[:, ROWS], sums[:, LOSS], sums[:, SQUARED_LOSS] = len(codes), given.sum(axis=0), (given**2).sum(axis=0)
    for column, true in enumerate(() if truth is None else np.atleast_2d(truth.T)):
        known = true != UNLABELLED
        each = losses(scores[known], true[known], loss)
        if column:
            sums[:, ANSWERED_ROWS], sums[:, ANSWERED_LOSS] = len(each), each.sum(axis=0)
            sums[:, ANSWERED_SQUARES] = (each**2).sum(axis=0)
        else:
            sums[:, TRUE_ROWS], sums[:, TRUE_LOSS] = len(each), each.sum(axis=0)
    return sums


@dataclass(frozen=True)
class GridScorer:
    """Scores for each number of dimensions are those of the one before, plus a step for the added axes."""

    steps: tuple[tuple[Floats, ...], ...]  # each a chain of matrices, from scaled rows to ridges × classes
    offsets: tuple[Floats, ...]
    ridges: int

    @classmethod
    def of(cls, spectrum: Spectrum, dims: Sequence[int], ridges: Sequence[float]) -> "GridScorer":
        coefficients = np.hstack([spectrum.coefficients(ridge) for ridge in ridges])
        in_range = np.abs(np.log(spectrum.spread)).max() < np.log(SINGLE_RANGE)
        precision = spectrum.scaling.centre.dtype if in_range else np.dtype(np.float64)
        steps, offsets = [], []
        for start, stop in pairwise((0, *dims)):
            axes, added = spectrum.axes[:, start:stop], coefficients[start:stop]
            multiplied_is_smaller = len(axes) * added.shape[1] <= axes.size + added.size
            chain = (axes @ added,) if multiplied_is_smaller else (axes, added)
            steps.append(tuple(np.array(matrix, precision, order="C") for matrix in chain))
            offsets.append(-(spectrum.mean @ axes) @ added)
        offsets[0] += np.tile(spectrum.prior, len(ridges))
        return cls(tuple(steps), tuple(offsets), len(ridges))

    def scores(self, scaled: Floats) -> Iterator[Floats]:
        """A rows-by-ridges-by-classes table for each number of dimensions; each overwrites the last."""
        total = np.zeros((len(scaled), len(self.offsets[0])), np.result_type(scaled, *self.steps[0]))
        for chain, offset in zip(self.steps, self.offsets, strict=True):
            total += reduce(np.matmul, chain, scaled)
            total += offset.astype(total.dtype)
            yield total.reshape(len(scaled), self.ridges, len(offset) // self.ridges)


def score_grid(
    rows: Rows,
    codes: Ints,
    truth: Ints | None,
    fold: Ints,
    tests: Sequence[tuple[Spectrum, int | None]],
    grid: tuple[Sequence[int], Sequence[float]],
    loss: Loss,
    runner: Runner,
) -> Floats:
    """A tally for each test: the grid of one spectrum, on the rows of one fold or (None) on all rows."""
    scorers = tuple((GridScorer.of(spectrum, *grid), number) for spectrum, number in tests)
    work = partial(_score_block, tests[0][0].scaling, scorers, loss)
    columns = (codes, fold) if truth is None else (codes, fold, truth)
    width = 2 * len(grid[1]) * len(tests[0][0].class_counts)
    return runner.total("Validating", rows, work, *columns, width=width)


def _scaled(scaling: Scaling, block: Floats) -> Floats:
    """In float32, which is quicker, where the rows are stored so and none is extreme."""
    if block.dtype == np.float32:
        with np.errstate(over="ignore"):
            scaled = scaling(block)
        if max(scaled.max(), -scaled.min()) < SINGLE_RANGE:
            return scaled
    return scaling.precise(block)


def _score_block(
    scaling: Scaling,
    scorers: Sequence[tuple[GridScorer, int | None]],
    loss: Loss,
    block: Floats,
    codes: Ints,
    fold: Ints,
    truth: Ints | None = None,
) -> Floats:
    scaled = _scaled(scaling, block)
    tallies = []
    for scorer, number in scorers:
        inside = slice(None) if number is None else np.flatnonzero(fold == number)
        true = None if truth is None or number is None else truth[inside]
        tallies.append([tally(scores, codes[inside], true, loss) for scores in scorer.scores(scaled[inside])])
    return np.array(tallies)
