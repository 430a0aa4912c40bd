"""The losses of many fits from one look at each row, and the errors that their sums give."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv.model import Predictor
from spr_cli.tuning.cv.plan import Loss
from spr_cli.tuning.cv.spectrum import Spectrum

# A fit is measured against up to three columns of targets. For each, its tally has three sums over the known rows.
GIVEN, TRUE, ANSWERED = range(3)
ROWS, LOSS, SQUARED_LOSS = range(3)
SINGLE_RANGE = 1e9  # with rows and spreads within this factor of 1, scores cannot overflow float32
Grid = tuple[Sequence[int], Sequence[float]]  # dimensions and ridges


def losses(scores: Floats, codes: Ints, loss: Loss) -> Floats:
    """From rows-by-fits-by-classes scores. A code past the last class is one that no fit can predict."""
    if loss == "zero-one":
        wrong: Floats = (scores.argmax(axis=2) != codes[:, None]).astype(np.float64)
        return wrong
    known = codes < scores.shape[2]
    own = scores[np.arange(len(codes)), :, np.where(known, codes, 0)] * known[:, None]
    squares: Floats = np.einsum("ifk,ifk->if", scores, scores, dtype=np.float64) - 2 * own + 1
    return np.maximum(squares, 0)


def tally(scores: Floats, targets: Ints, loss: Loss) -> Floats:
    """Fits by targets by sums."""
    sums = np.zeros((scores.shape[1], 3, 3))
    for column, codes in enumerate(targets.T):
        known = slice(None) if column == GIVEN else codes != UNLABELLED
        each = losses(scores[known], codes[known], loss)
        sums[:, column] = np.column_stack([np.full(len(sums), len(each)), each.sum(axis=0), (each**2).sum(axis=0)])
    return sums


def mean_error(folds: Floats, independent: float) -> tuple[float, float]:
    """From each fold's sums: the mean, and its standard error by the spread of the folds, or of the only one's rows."""
    errors = folds[:, LOSS] / folds[:, ROWS]
    if len(folds) > 1:
        return float(errors.mean()), float(errors.std(ddof=1) / math.sqrt(len(folds)))
    variance = max(folds[0, SQUARED_LOSS] / folds[0, ROWS] - errors[0] ** 2, 0)
    return float(errors[0]), math.sqrt(variance / independent)


def true_error(folds: Floats) -> float | None:
    """From each fold's tally: the mean against the true labels, over the folds that have some."""
    known = folds[folds[:, TRUE, ROWS] > 0, TRUE]
    return mean_error(known, 1)[0] if len(known) else None


def answered_error(folds: Floats) -> tuple[float | None, float | None]:
    """From each fold's tally: the mean over all answered rows, and its standard error."""
    pooled = folds[:, ANSWERED].sum(axis=0)
    return mean_error(pooled[None], pooled[ROWS]) if pooled[ROWS] else (None, None)


def score_fits(
    stage: str, rows: Rows, targets: Ints, scorer: Callable[[Floats], Floats], loss: Loss, runner: Runner, width: int
) -> Floats:
    """The tally of any function from a block to its rows-by-fits-by-classes scores, of `width` fits times classes."""
    return runner.total(stage, rows, partial(_tally_block, scorer, loss), targets, width=3 * rows.shape[1] + 4 * width)


def stacked(models: Sequence[Predictor], block: Floats) -> Floats:
    return np.stack([model(block) for model in models], axis=1)


def _tally_block(scorer: Callable[[Floats], Floats], loss: Loss, block: Floats, targets: Ints) -> Floats:
    return tally(scorer(block), targets, loss)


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
    targets: Ints,
    fold: Ints,
    tests: Sequence[tuple[Spectrum, int | None]],
    grid: Grid,
    loss: Loss,
    runner: Runner,
) -> Floats:
    """A tally for each test: the grid of one spectrum, on the rows of one fold or (None) on all rows."""
    scorers = tuple((GridScorer.of(spectrum, *grid), number) for spectrum, number in tests)
    work = partial(_score_block, tests[0][0].scaling, scorers, loss)
    width = 2 * len(grid[1]) * len(tests[0][0].class_counts)
    return runner.total("Validating", rows, work, targets, fold, width=width)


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
    targets: Ints,
    fold: Ints,
) -> Floats:
    scaled = _scaled(scaling, block)
    tallies = []
    for scorer, number in scorers:
        inside = slice(None) if number is None else np.flatnonzero(fold == number)
        wanted = targets[:, :1] if number is None else targets[inside]
        tallies.append([tally(scores, wanted, loss) for scores in scorer.scores(scaled[inside])])
    return np.array(tallies)
