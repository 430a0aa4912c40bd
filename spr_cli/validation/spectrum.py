"""Every fit to one set of training rows, from one eigendecomposition.

Along the principal axes of the standardised columns, ridge regression splits into one division an axis. A fit
with fewer dimensions drops the later axes, and another ridge changes the divisors, so a whole grid costs one fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.labels import Labels
from spr_cli.linear.scaling import Scaling
from spr_cli.linear.sums import group_sums
from spr_cli.rows import Rows, subset
from spr_cli.runtime.passes import Runner
from spr_cli.validation.model import LinearModel

CONSTANT_COLUMN = 1e-12  # variance over mean square
CANCELLED = 1e-13  # of a sum of squares: what subtracting all of its terms may leave
EMPTY_AXIS = 1e-10  # of the largest eigenvalue


@dataclass(frozen=True)
class Spectrum:
    """With Z = (scaled rows - mean) @ axes: ZᵀZ = diag(energy), and ZᵀY = loadings."""

    scaling: Scaling
    mean: Floats
    spread: Floats
    axes: Floats  # d by rank, already divided by the spread; the strongest first
    energy: Floats
    loadings: Floats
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
        factor = self.scaling.factor.astype(np.float64)
        weights = self.spread[:, None] * (self.axes[:, :dims] @ self.coefficients(ridge)[:dims])
        return LinearModel(self.scaling.centre + self.mean / factor, self.spread / factor, weights, self.prior)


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
class _Sums:
    """XᵀX, YᵀX and the class counts, with a leading axis over cells until they are pooled."""

    gram: Floats
    class_sums: Floats
    class_counts: Ints

    def __iadd__(self, other: "_Sums") -> "_Sums":
        self.gram += other.gram
        self.class_sums += other.class_sums
        self.class_counts += other.class_counts
        return self

    def pooled(self, cells: Sequence[int]) -> "_Sums":
        total = _Sums(*(np.zeros_like(table[0]) for table in (self.gram, self.class_sums, self.class_counts)))
        for cell in cells:
            total += _Sums(self.gram[cell], self.class_sums[cell], self.class_counts[cell])
        return total

    def without(self, part: "_Sums") -> "_Sums":
        gram = self.gram - part.gram
        # Of a column that varies only within the part, nothing but rounding is left.
        real = gram.diagonal() > CANCELLED * self.gram.diagonal()
        gram *= np.outer(real, real)
        return _Sums(gram, (self.class_sums - part.class_sums) * real, self.class_counts - part.class_counts)


def _sum_cells(rows: Rows, labels: Labels, scaling: Scaling, cell: Ints, runner: Runner) -> _Sums:
    work = partial(_cell_sums, scaling, int(cell.max()) + 1, labels.classes)
    return runner.total("Fitting", rows, work, labels.codes, cell, width=rows.shape[1])


def _cell_sums(scaling: Scaling, cells: int, classes: int, block: Floats, codes: Ints, cell: Ints) -> _Sums:
    width = block.shape[1]
    sums = _Sums(np.zeros((cells, width, width)), np.zeros((cells, classes, width)), np.zeros((cells, classes), int))
    for number in np.unique(cell[cell >= 0]):
        inside = cell == number
        # In float64, since a ridge of 0 divides by the smallest eigenvalues.
        scaled = scaling.precise(block[inside])
        np.matmul(scaled.T, scaled, out=sums.gram[number])
        sums.class_sums[number] = group_sums(scaled, codes[inside], classes)
        sums.class_counts[number] = np.bincount(codes[inside], minlength=classes)
    return sums


def _from_sums(scaling: Scaling, sums: _Sums) -> Spectrum:
    rows = sums.class_counts.sum()
    mean = sums.class_sums.sum(axis=0) / rows
    scatter = sums.gram - rows * np.outer(mean, mean)
    spread, weight = _spread(scatter.diagonal() / rows, mean)
    energy, vectors = _strong_axes(scatter * np.outer(weight, weight))
    axes = vectors * weight[:, None]
    loadings = axes.T @ (sums.class_sums - np.outer(sums.class_counts, mean)).T
    return Spectrum(scaling, mean, spread, axes, energy, loadings, sums.class_counts)


def _from_rows(scaling: Scaling, classes: int, training: tuple[Floats, Ints]) -> Spectrum:
    """With fewer rows than columns, XXᵀ is the smaller table and has the same eigenvalues."""
    block, codes = training
    centred = scaling.precise(block)
    mean = centred.mean(axis=0)
    centred -= mean
    spread, weight = _spread((centred**2).mean(axis=0), mean)
    standard = centred * weight
    energy, vectors = _strong_axes(standard @ standard.T)
    axes = standard.T @ (vectors / np.sqrt(energy)) * weight[:, None]
    loadings = axes.T @ group_sums(centred, codes, classes).T
    return Spectrum(scaling, mean, spread, axes, energy, loadings, np.bincount(codes, minlength=classes))


def _spread(variance: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """Each column's standard deviation and its inverse; 1 and 0 for a constant column."""
    varies = variance > CONSTANT_COLUMN * (variance + mean**2)
    spread = np.sqrt(np.where(varies, variance, 1))
    return spread, varies / spread


def _strong_axes(table: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(table)
    strong = np.flatnonzero(values > EMPTY_AXIS * max(values[-1], 1))[::-1]
    return values[strong], vectors[:, strong]
