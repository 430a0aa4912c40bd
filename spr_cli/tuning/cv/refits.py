"""The grid for classifiers that have no closed form, and so are fitted anew to the rows of each training part."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.tuning.cv.grid import GridEvaluator, GridFit
from spr_cli.tuning.cv.knn import NeighbourModel
from spr_cli.tuning.cv.logistic import LogisticModel, fit_logistic
from spr_cli.tuning.cv.model import LinearModel, Model
from spr_cli.tuning.cv.plan import Loss, Plan
from spr_cli.tuning.cv.scoring import tally
from spr_cli.tuning.cv.spectrum import Spectrum
from spr_cli.tuning.cv.splits import Split

NOT_CONVERGED = Message(
    "not_converged",
    "Logistic regression stopped before it converged, so some errors are approximate; raise the least {option.ridge}.",
)
# Nearest neighbours compare each row that they predict with every training row.
MOST_PAIRS = 10**10
ENOUGH_ROWS = 10_000  # to measure an error to within about 0.005


@dataclass(frozen=True)
class TrainingPart(Spectrum):
    member: Mask  # the rows that the spectrum is of


def check_memory(name: str, rows: Rows, plan: Plan, memory: int) -> None:
    """Half the budget is for the projected training rows."""
    dims = plan.dims_for(rows.shape[1])[-1]
    if (size := 8 * rows.shape[0] * min(dims, rows.shape[0])) > memory // 2:
        text = (
            "{option.classifier:{classifier}} holds the training rows in memory. For {dims:,} dimensions of "
            "{features}, raise {option.memory} to {mib:,} MiB; or lower {option.dims}, "
            "or use {option.classifier:ridge}, which streams."
        )
        mib = -(-size // 2**19)
        raise InputError.of("over_budget", text, classifier=plan.classifier, dims=dims, features=name, mib=mib)


def check_pairs(rows: int, validated: int, plan: Plan) -> None:
    """Refuse a search that would take hours, where a smaller one measures as well."""
    predicted = rows if plan.nested else validated
    if plan.classifier == "knn" and predicted * rows > MOST_PAIRS and predicted > 2 * ENOUGH_ROWS:
        text = (
            "{option.classifier:knn} would compare {predicted:,} rows with {rows:,} for each q. "
            "Validate on fewer, with {option.holdout:{enough}}"
        )
        text += " and without {option.nested}." if plan.nested else "."
        raise InputError.of("too_many_pairs", text, predicted=predicted, rows=rows, enough=ENOUGH_ROWS)


@dataclass(frozen=True)
class RefitEvaluator(GridEvaluator):
    """The spectrum of a training part gives its scaling and PCA. Only one part's rows are held at a time."""

    def all_rows(self, split: Split) -> GridFit:
        folds: list[Floats] = []
        for part in range(split.parts):
            held = split.fold == part
            folds += self._score_each({0: self._fit(held.astype(np.int8), [[0]])[0]}, np.flatnonzero(held)).values()
        (whole,) = self._fit(np.zeros(len(split.fold), np.int8), [[0]])
        return GridFit(whole, self._score(None, [(whole, None)])[0], np.array(folds))

    def model(self, spectrum: Spectrum, dims: int, setting: float) -> Model:
        projection, table, codes = self._project(spectrum, dims)
        if self.plan.classifier == "knn":
            return NeighbourModel(projection, table, codes, self.labels.classes, int(setting))
        return self._logistic(projection, table, codes, setting)

    def _fit(self, cell: Ints, sets: Sequence[Sequence[int]]) -> list[Spectrum]:
        spectra = zip(super()._fit(cell, sets), sets, strict=True)
        return [TrainingPart(**vars(spectrum), member=np.isin(cell, cells)) for spectrum, cells in spectra]

    def _score(
        self, index: Ints | None, tests: Sequence[tuple[Spectrum, int | None]], fold: Ints | None = None
    ) -> Floats:
        """Every test is on all the rows at the index. None asks for the training error, which a sample may give."""
        truth, count = None if index is None else self.truth, self.rows.shape[0]
        if index is None and self.plan.classifier == "knn" and count > ENOUGH_ROWS:
            index = np.sort(np.random.default_rng(self.plan.seed).choice(count, ENOUGH_ROWS, replace=False))
        some = slice(None) if index is None else index
        rows = self.rows if index is None else subset(self.rows, index)
        columns = [self.labels.codes[some]] + ([] if truth is None else [truth[some]])
        width = 3 * rows.shape[1] + 4 * len(self.plan.settings) * self.labels.classes

        def tallies(scorer: Callable[[Floats], Floats]) -> Floats:
            work = partial(_tally_block, scorer, self.plan.loss)
            return self.runner.total("Validating", rows, work, *columns, width=width)

        return np.array([list(map(tallies, self._scorers(spectrum))) for spectrum, _ in tests])

    def _scorers(self, spectrum: Spectrum) -> Iterator[Callable[[Floats], Floats]]:
        """For each number of dimensions, a function from a block to its rows-by-settings-by-classes scores."""
        all_dims = self.plan.dims_for(self.rows.shape[1])
        widest, whole, codes = self._project(spectrum, all_dims[-1])
        for dims in all_dims:
            projection = replace(widest, weights=widest.weights[:, :dims], intercept=widest.intercept[:dims])
            table = whole[:, :dims]
            if self.plan.classifier == "knn":
                model = NeighbourModel(projection, table, codes, self.labels.classes, max(self.plan.neighbours))
                yield partial(model.votes, counts=self.plan.neighbours)
            else:
                yield partial(_stacked, [self._logistic(projection, table, codes, one) for one in self.plan.ridges])

    def _project(self, spectrum: Spectrum, dims: int) -> tuple[LinearModel, Floats, Ints]:
        assert isinstance(spectrum, TrainingPart)
        projection, index = spectrum.projection(dims), np.flatnonzero(spectrum.member)
        table = self.runner.gather("Projecting", subset(self.rows, index), projection, width=4 * self.rows.shape[1])
        return projection, table, self.labels.codes[index]

    def _logistic(self, projection: LinearModel, table: Floats, codes: Ints, ridge: float) -> LogisticModel:
        # NumPy and SciPy each have a pool of BLAS threads, which would spin against each other.
        with blas_threads(1):
            weights, intercept, converged = fit_logistic(table, codes, self.labels.classes, ridge)
        if not converged:
            self.warnings.add(NOT_CONVERGED)
        return LogisticModel(projection.mean, projection.scale, projection.weights @ weights, intercept)


def _stacked(models: Sequence[Model], block: Floats) -> Floats:
    return np.stack([model(block) for model in models], axis=1)


def _tally_block(
    scorer: Callable[[Floats], Floats], loss: Loss, block: Floats, codes: Ints, truth: Ints | None = None
) -> Floats:
    return tally(scorer(block), codes, truth, loss)
