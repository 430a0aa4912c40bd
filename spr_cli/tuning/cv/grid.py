"""Fitting and scoring the grid of dimensions and settings, for one embedding and one way of choosing rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.decision import Decision
from spr_cli.tuning.cv.loo import score_left_out
from spr_cli.tuning.cv.model import LinearModel, LogisticModel, NeighbourModel, Predictor, fit_logistic
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.problem import Split
from spr_cli.tuning.cv.scoring import Grid, score_fits, score_grid, stacked
from spr_cli.tuning.cv.spectrum import Spectrum, fit_in_batches, fit_spectra

FOLDS_IN_A_PASS = 32
NOT_CONVERGED = Message(
    "not_converged",
    "Logistic regression stopped before it converged, so some errors are approximate; raise the least {option.ridge}.",
)
# Nearest neighbours compare each row that they predict with every training row.
MOST_PAIRS = 10**10
ENOUGH_ROWS = 10_000  # to measure an error to within about 0.005


def with_stage_prefix(runner: Runner, where: str) -> Runner:
    """The same runner, with a progress line that says which of many like steps this is."""
    return replace(runner, progress=lambda stage, done, total: runner.progress(f"{where}: {stage}", done, total))


@dataclass(frozen=True)
class GridFit:
    spectrum: Spectrum  # of the fit on all rows, or on all that were selected
    in_sample: Floats  # its tally on all rows
    folds: Floats  # a tally for each fold; leave-one-out has one for all its rows
    warnings: tuple[Message, ...] = ()  # from the selection on all rows


@dataclass(frozen=True)
class GridEvaluator:
    """One embedding, ready to be fitted."""

    rows: Rows
    labels: Labels
    targets: Ints
    scaling: Scaling
    plan: Plan
    runner: Runner
    warnings: set[Message] = field(default_factory=set)  # of its fits so far

    @property
    def grid(self) -> Grid:
        return self.plan.dims_for(self.rows.shape[1]), self.plan.ridges

    def model(self, spectrum: Spectrum, dims: int, setting: float) -> Predictor:
        return spectrum.model(dims, setting)

    def leave_one_out(self) -> GridFit:
        cell = np.zeros(self.rows.shape[0], np.int8)
        (spectrum,) = self._fit(cell, [[0]])
        left_out = score_left_out(self.rows, self.targets, spectrum, self.grid, self.plan.loss, self.runner)
        return GridFit(spectrum, self._score(None, [(spectrum, None)])[0], left_out[None])

    def all_rows(self, split: Split) -> GridFit:
        """Two passes serve every fold and the final fit, if memory allows a d-by-d table for each."""
        step = self._folds_in_a_pass()
        if split.parts > step:
            return self._in_batches(split, step)
        held_out = [*range(split.parts), None]
        cells = range(int(split.fold.max()) + 1)
        spectra = self._fit(split.fold, [[cell for cell in cells if cell != held] for held in held_out])
        tallies = self._score(None, list(zip(spectra, held_out, strict=True)), split.fold)
        return GridFit(spectra[-1], tallies[-1], tallies[:-1])

    def _in_batches(self, split: Split, step: int) -> GridFit:
        batches = [range(first, min(first + step, split.parts)) for first in range(0, split.parts, step)]
        fits = fit_in_batches(self.rows, self.labels, self.scaling, split.fold, batches, self.runner)
        tallies = []
        for batch in batches:
            index = np.flatnonzero(np.isin(split.fold, batch))
            tallies.append(self._score(index, list(zip(next(fits), batch, strict=True)), split.fold))
        (whole,) = next(fits)
        return GridFit(whole, self._score(None, [(whole, None)])[0], np.concatenate(tallies))

    def selected_rows(self, split: Split, levels: Sequence[float]) -> dict[float, GridFit | Message]:
        """A fit for each q, or the reason why there is none. One run of the filter a part serves every q."""
        decision, spectra, refused = self._select_and_fit(np.arange(self.rows.shape[0]), levels, "all rows")
        in_sample = self._score_each(spectra, None)
        folds: dict[float, list[Floats]] = {q: [] for q in spectra}
        for part in range(split.parts):
            if not (alive := [q for q in levels if q not in refused]):
                break
            training = np.flatnonzero(split.fold != part)
            _, fitted, failed = self._select_and_fit(training, alive, f"training part {part + 1} of {split.parts}")
            refused |= failed
            for q, tally in self._score_each(fitted, np.flatnonzero(split.fold == part)).items():
                folds[q].append(tally)
        return {
            q: refused.get(q) or GridFit(spectra[q], in_sample[q], np.array(folds[q]), decision.scores.warnings)
            for q in levels
        }

    def _select_and_fit(
        self, training: Ints, levels: Sequence[float], where: str
    ) -> tuple[Decision, dict[float, Spectrum], dict[float, Message]]:
        decision = self._select(training, max(levels), with_stage_prefix(self.runner, where.capitalize()))
        cell = np.full(self.rows.shape[0], -1, np.int16)
        sizes: list[int] = []
        lists, refused = {}, {}
        # The lists are nested, so a row's cell is the strictest level that keeps it.
        for q in sorted(levels, reverse=True):
            threshold = None if decision.cut.curve is None else decision.cut.curve.threshold_at(q)
            if threshold is None or decision.scores.p_clean is None:
                refused[q] = _refusal(decision, where)
                continue
            kept = training[decision.scores.p_clean >= threshold]
            if len(kept) not in sizes:  # the looser levels often give one list, which needs one fit
                cell[kept] = len(sizes)
                sizes.append(len(kept))
            lists[q] = len(sizes) - 1
        spectra = self._fit(cell, [range(first, len(sizes)) for first in range(len(sizes))]) if sizes else []
        return decision, {q: spectra[number] for q, number in lists.items()}, refused

    def _select(self, training: Ints, q: float, runner: Runner) -> Decision:
        present, codes = np.unique(self.labels.codes[training], return_inverse=True)
        labels = Labels(codes, tuple(self.labels.names[k] for k in present))
        rng = np.random.default_rng(self.plan.seed)
        return weighted_filter(subset(self.rows, training), labels, WeightedSettings(q=q), rng, runner)

    def _fit(self, cell: Ints, sets: Sequence[Sequence[int]]) -> list[Spectrum]:
        return fit_spectra(self.rows, self.labels, self.scaling, cell, sets, self.runner)

    def _score(
        self, index: Ints | None, tests: Sequence[tuple[Spectrum, int | None]], fold: Ints | None = None
    ) -> Floats:
        """`score_grid` on the rows at an index, or (None) on all."""
        rows, targets = self._at(index)
        fold = np.zeros(len(targets), np.int8) if fold is None else fold if index is None else fold[index]
        return score_grid(rows, targets, fold, tests, self.grid, self.plan.loss, self.runner)

    def _at(self, index: Ints | None) -> tuple[Rows, Ints]:
        return (self.rows, self.targets) if index is None else (subset(self.rows, index), self.targets[index])

    def _score_each(self, spectra: dict[float, Spectrum], index: Ints | None) -> dict[float, Floats]:
        tests = {id(spectrum): (spectrum, None if index is None else 0) for spectrum in spectra.values()}
        tallies = dict(zip(tests, self._score(index, list(tests.values())), strict=True)) if tests else {}
        return {q: tallies[id(spectrum)] for q, spectrum in spectra.items()}

    def _folds_in_a_pass(self) -> int:
        count, width = self.rows.shape
        # The running total, and a result for each block that is under way or waiting.
        fold_bytes = 8 * width * (min(count, width) + self.labels.classes) * (self.runner.jobs + 2)
        # Never fewer than two, which the eigendecompositions' own workspace outweighs.
        return min(max(self.runner.memory // fold_bytes, 2), FOLDS_IN_A_PASS)


def _refusal(decision: Decision, where: str) -> Message:
    """Why a level has no list. The run was for the loosest level, so it need not have refused."""
    text = "Nothing can be selected from {where}. "
    if decision.cut.refusal or decision.cut.curve is None:
        return Message("nothing_selected", text + "{reason}", where=where, reason=decision.cut.refusal)
    text += "The smallest q that would select there is {smallest_q:g}."
    smallest_q = math.ceil(1000 * decision.cut.curve.estimated_fsr.min()) / 1000
    return Message("nothing_selected", text, where=where, smallest_q=smallest_q)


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
    """For classifiers that have no closed form, and so are fitted anew to the rows of each training part.

    The part's spectrum gives its scaling and PCA. Only one part's rows are held at a time.
    """

    def all_rows(self, split: Split) -> GridFit:
        folds: list[Floats] = []
        for part in range(split.parts):
            held = split.fold == part
            folds += self._score_each({0: self._fit(held.astype(np.int8), [[0]])[0]}, np.flatnonzero(held)).values()
        (whole,) = self._fit(np.zeros(len(split.fold), np.int8), [[0]])
        return GridFit(whole, self._score(None, [(whole, None)])[0], np.array(folds))

    def model(self, spectrum: Spectrum, dims: int, setting: float) -> Predictor:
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
        count, width = self.rows.shape[0], len(self.plan.settings) * self.labels.classes
        if index is None and self.plan.classifier == "knn" and count > ENOUGH_ROWS:
            index = np.sort(np.random.default_rng(self.plan.seed).choice(count, ENOUGH_ROWS, replace=False))
        score = partial(
            score_fits, "Validating", *self._at(index), loss=self.plan.loss, runner=self.runner, width=width
        )
        return np.array([list(map(score, self._scorers(spectrum))) for spectrum, _ in tests])

    def _scorers(self, spectrum: Spectrum) -> Iterator[Callable[[Floats], Floats]]:
        """For each number of dimensions, a function from a block to its rows-by-settings-by-classes scores."""
        all_dims = self.plan.dims_for(self.rows.shape[1])
        _, whole, codes = self._project(spectrum, all_dims[-1])
        for dims in all_dims:
            projection, table = spectrum.projection(dims), whole[:, :dims]
            if self.plan.classifier == "knn":
                model = NeighbourModel(projection, table, codes, self.labels.classes, max(self.plan.neighbours))
                yield partial(model.votes, counts=self.plan.neighbours)
            else:
                yield partial(stacked, [self._logistic(projection, table, codes, one) for one in self.plan.ridges])

    def _project(self, spectrum: Spectrum, dims: int) -> tuple[LinearModel, Floats, Ints]:
        assert isinstance(spectrum, TrainingPart)
        projection, index = spectrum.projection(dims), np.flatnonzero(spectrum.member)
        table = self.runner.gather("Projecting", subset(self.rows, index), projection, width=4 * self.rows.shape[1])
        return projection, table, self.labels.codes[index]

    def _logistic(self, projection: LinearModel, table: Floats, codes: Ints, ridge: float) -> LogisticModel:
        weights, intercept, converged = fit_logistic(table, codes, self.labels.classes, ridge)
        if not converged:
            self.warnings.add(NOT_CONVERGED)
        return LogisticModel(projection.mean, projection.scale, projection.weights @ weights, intercept)
