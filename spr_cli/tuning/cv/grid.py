"""Fitting and scoring the grid of dimensions and ridges, for one embedding and one way of choosing rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.decision import Decision
from spr_cli.tuning.cv.loo import score_left_out
from spr_cli.tuning.cv.model import Model
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.scoring import score_grid
from spr_cli.tuning.cv.spectrum import Spectrum, fit_in_batches, fit_spectra
from spr_cli.tuning.cv.splits import Split

FOLDS_IN_A_PASS = 32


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
    truth: Ints | None
    scaling: Scaling
    plan: Plan
    runner: Runner
    warnings: set[Message] = field(default_factory=set)  # of its fits so far

    @property
    def grid(self) -> tuple[Sequence[int], Sequence[float]]:
        return self.plan.dims_for(self.rows.shape[1]), self.plan.ridges

    def model(self, spectrum: Spectrum, dims: int, setting: float) -> Model:
        return spectrum.model(dims, setting)

    def leave_one_out(self) -> GridFit:
        cell = np.zeros(self.rows.shape[0], np.int8)
        (spectrum,) = self._fit(cell, [[0]])
        codes, loss = self.labels.codes, self.plan.loss
        left_out = score_left_out(self.rows, codes, self.truth, spectrum, self.grid, loss, self.runner)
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
            q: refused.get(q) or GridFit(spectra[q], in_sample[q], np.array(folds[q]), decision.warnings)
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
            threshold = None if decision.curve is None else decision.curve.threshold_at(q)
            if threshold is None or decision.p_clean is None:
                refused[q] = _refusal(decision, where)
                continue
            kept = training[decision.p_clean >= threshold]
            if len(kept) not in sizes:  # the looser levels often give one list, which needs one fit
                cell[kept] = len(sizes)
                sizes.append(len(kept))
            lists[q] = len(sizes) - 1
        spectra = self._fit(cell, [range(first, len(sizes)) for first in range(len(sizes))]) if sizes else []
        return decision, {q: spectra[number] for q, number in lists.items()}, refused

    def _select(self, training: Ints, q: float, runner: Runner) -> Decision:
        from spr_cli.ranking import WeightedSettings, weighted_filter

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
        some = slice(None) if index is None else index
        rows, codes = self.rows if index is None else subset(self.rows, index), self.labels.codes[some]
        truth = None if self.truth is None else self.truth[some]
        fold = np.zeros(len(codes), np.int8) if fold is None else fold[some]
        return score_grid(rows, codes, truth, fold, tests, self.grid, self.plan.loss, self.runner)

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
    if decision.refusal or decision.curve is None:
        return Message("nothing_selected", text + "{reason}", where=where, reason=decision.refusal)
    text += "The smallest q that would select there is {smallest_q:g}."
    smallest_q = math.ceil(1000 * decision.curve.estimated_fsr.min()) / 1000
    return Message("nothing_selected", text, where=where, smallest_q=smallest_q)
