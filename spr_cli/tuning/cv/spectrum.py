"""Every fit to one set of training rows, from one eigendecomposition.

Along the principal axes of the standardised columns, ridge regression splits into one division an axis. A fit
with fewer dimensions drops the later axes, and another ridge changes the divisors, so a whole grid costs one fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.axes import PrincipalAxes
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.linear.sums import Moments, group_sums
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv.model import LinearModel

CONSTANT_COLUMN = 1e-12  # variance over mean square
EMPTY_AXIS = 1e-10  # of the largest eigenvalue


@dataclass(frozen=True)
class Spectrum:
    """With Z = (scaled rows - mean) @ axes: ZᵀZ = diag(energy), and ZᵀY = loadings."""

    scaling: Scaling
    mean: Floats
    spread: Floats  # each column's standard deviation; 1 for a constant one
    axes: Floats  # d by rank, already divided by the spread; the strongest first
    energy: Floats  # the eigenvalues
    loadings: Floats  # rank by classes
    class_counts: Ints

    @property
    def rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def prior(self) -> Floats:
        return self.class_counts / self.rows

    def coefficients(self, ridge: float) -> Floats:
        """Minimise the mean squared error plus `ridge` times the squared coefficients."""
        return self.loadings / (self.energy + ridge * self.rows)[:, None]

    def model(self, dims: int, ridge: float) -> LinearModel:
        return self._linear(self.axes[:, :dims] @ self.coefficients(ridge)[:dims], self.prior)

    def projection(self, dims: int) -> LinearModel:
        """From features to their first principal components."""
        axes = self.axes[:, :dims]
        return self._linear(axes, np.zeros(axes.shape[1]))

    def _linear(self, weights: Floats, intercept: Floats) -> LinearModel:
        factor = self.scaling.factor.astype(np.float64)
        mean = self.scaling.centre + self.mean / factor
        return LinearModel(mean, self.spread / factor, self.spread[:, None] * weights, intercept)


def fit_spectra(
    rows: Rows, labels: Labels, scaling: Scaling, cell: Ints, sets: Sequence[Sequence[int]], runner: Runner
) -> list[Spectrum]:
    """A spectrum for each set of cells, in one pass. Row i lies in `cell[i]`, or in none where that is negative."""
    if rows.shape[0] < rows.shape[1]:
        table = runner.gather("Fitting", rows, np.asarray)
        members = (np.isin(cell, cells) for cells in sets)
        subsets = ((table[member], labels.codes[member]) for member in members)
        return list(runner.map(partial(_from_rows, scaling, labels.classes), subsets))
    sums = _sum_cells(rows, labels, scaling, cell, runner)
    return list(runner.map(partial(_from_sums, scaling), (sums.pooled(cells) for cells in sets)))


def fit_in_batches(
    rows: Rows, labels: Labels, scaling: Scaling, fold: Ints, batches: Sequence[range], runner: Runner
) -> Iterator[list[Spectrum]]:
    """For each batch, the spectra without each of its folds; then that of all rows. For when memory is short."""
    if rows.shape[0] < rows.shape[1]:
        folds = np.unique(fold).tolist()
        for batch in batches:
            yield fit_spectra(rows, labels, scaling, fold, [[v for v in folds if v != held] for held in batch], runner)
        yield fit_spectra(rows, labels, scaling, fold, [folds], runner)
        return
    total = _sum_cells(rows, labels, scaling, np.zeros(len(fold), np.int8), runner).pooled([0])
    for batch in batches:
        index = np.flatnonzero(np.isin(fold, batch))
        held = Labels(labels.codes[index], labels.names)
        sums = _sum_cells(subset(rows, index), held, scaling, fold[index] - batch.start, runner)
        training = (total.without(sums.pooled([cell])) for cell in range(len(batch)))
        yield list(runner.map(partial(_from_sums, scaling), training))
    yield [_from_sums(scaling, total)]


@dataclass
class _CellMoments:
    """The moments of each cell that has rows, with the classes as groups."""

    moments: dict[int, Moments]
    classes: int
    width: int

    def __iadd__(self, other: "_CellMoments") -> "_CellMoments":
        for cell, part in other.moments.items():
            if self.moments.setdefault(cell, part) is not part:
                self.moments[cell] += part
        return self

    def pooled(self, cells: Sequence[int]) -> Moments:
        none = Moments.of(np.empty((0, self.width)), np.empty(0, np.intp), self.classes).completed()
        return reduce(iadd, (self.moments[cell] for cell in cells if cell in self.moments), none)


def _sum_cells(rows: Rows, labels: Labels, scaling: Scaling, cell: Ints, runner: Runner) -> _CellMoments:
    work = partial(_cell_sums, scaling, labels.classes)
    return runner.total("Fitting", rows, work, labels.codes, cell, width=rows.shape[1])


def _cell_sums(scaling: Scaling, classes: int, block: Floats, codes: Ints, cell: Ints) -> _CellMoments:
    members = ((number, cell == number) for number in np.unique(cell[cell >= 0]).tolist())
    # In float64, since a ridge of 0 divides by the smallest eigenvalues.
    moments = {number: Moments.of(scaling.precise(block[rows]), codes[rows], classes) for number, rows in members}
    return _CellMoments(moments, classes, block.shape[1])


def _from_sums(scaling: Scaling, moments: Moments) -> Spectrum:
    found = PrincipalAxes.from_moments(moments, CONSTANT_COLUMN, EMPTY_AXIS)
    return _spectrum(scaling, found, moments.sums - np.outer(moments.counts, found.mean), moments.counts)


def _from_rows(scaling: Scaling, classes: int, training: tuple[Floats, Ints]) -> Spectrum:
    table, codes = scaling.precise(training[0]), training[1]
    found = PrincipalAxes.from_rows(table, CONSTANT_COLUMN, EMPTY_AXIS, svd=False)
    table -= found.mean
    return _spectrum(scaling, found, group_sums(table, codes, classes), np.bincount(codes, minlength=classes))


def _spectrum(scaling: Scaling, found: PrincipalAxes, centred_sums: Floats, class_counts: Ints) -> Spectrum:
    axes, spread = found.vectors * found.weights[:, None], 1 / np.where(found.weights > 0, found.weights, 1)
    return Spectrum(scaling, found.mean, spread, axes, found.values, axes.T @ centred_sums.T, class_counts)
