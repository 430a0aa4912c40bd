"""Fitting and scoring the grid of dimensions and ridges, for one embedding and one way of choosing rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.labels import Labels
from spr_cli.linear.scaling import Scaling
from spr_cli.passes import Runner
from spr_cli.rows import Rows, subset
from spr_cli.selection.result import Decision
from spr_cli.validation.loo import score_left_out
from spr_cli.validation.plan import Plan
from spr_cli.validation.scoring import score_grid
from spr_cli.validation.spectrum import Spectrum, fit_spectra
from spr_cli.validation.splits import Split

FOLDS_IN_A_PASS = 32


@dataclass(frozen=True)
class Trial:
    spectrum: Spectrum  # of the fit on all rows, or on all that were selected
    in_sample: Floats  # its tally on all rows
    folds: Floats  # a tally for each fold; leave-one-out has one for all its rows
    warnings: tuple[str, ...] = ()  # from the selection on all rows


@dataclass(frozen=True)
class Bench:
    """One embedding, ready for trials."""

    rows: Rows
    labels: Labels
    truth: Ints | None
    scaling: Scaling
    plan: Plan
    runner: Runner

    @property
    def grid(self) -> tuple[Sequence[int], Sequence[float]]:
        return self.plan.dims_for(self.rows.shape[1]), self.plan.ridges

    def leave_one_out(self) -> Trial:
        cell = np.zeros(self.rows.shape[0], np.int8)
        (spectrum,) = self._fit(cell, [[0]])
        codes, loss = self.labels.codes, self.plan.loss
        left_out = score_left_out(self.rows, codes, self.truth, spectrum, self.grid, loss, self.runner)
        return Trial(spectrum, self._score(cell, [(spectrum, None)])[0], left_out[None])

    def all_rows(self, split: Split) -> Trial:
        """Two passes serve every fold and the final fit, unless memory is too short for a d-by-d table a fold."""
        step = self._folds_in_a_pass()
        tallies: list[Floats] = []
        for first in range(0, split.parts, step):
            count = min(step, split.parts - first)
            cell = np.where((first <= split.fold) & (split.fold < first + count), split.fold - first, count)
            held_out: list[int | None] = [*range(count), *([None] if first + count == split.parts else [])]
            spectra = self._fit(cell, [[other for other in range(count + 1) if other != held] for held in held_out])
            tallies.extend(self._score(cell, list(zip(spectra, held_out, strict=True))))
        return Trial(spectra[-1], tallies[-1], np.array(tallies[:-1]))

    def selected_rows(self, split: Split, levels: Sequence[float]) -> dict[float, Trial | str]:
        """A trial for each q, or the reason why there is none. One run of the filter a part serves every q."""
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
            q: refused.get(q) or Trial(spectra[q], in_sample[q], np.array(folds[q]), decision.warnings) for q in levels
        }

    def _select_and_fit(
        self, training: Ints, levels: Sequence[float], where: str
    ) -> tuple[Decision, dict[float, Spectrum], dict[float, str]]:
        decision = self._select(training, max(levels))
        cell = np.full(self.rows.shape[0], -1, np.int16)
        kept: list[float] = []
        refused = {}
        # The lists are nested, so a row's cell is the strictest level that keeps it.
        for q in sorted(levels, reverse=True):
            threshold = None if decision.curve is None else decision.curve.threshold_at(q)
            if threshold is None or decision.p_clean is None:
                reason = decision.refusal if decision.curve is None else "a larger q may select some."
                refused[q] = f"Nothing can be selected from {where}: {reason}"
            else:
                cell[training[decision.p_clean >= threshold]] = len(kept)
                kept.append(q)
        spectra = self._fit(cell, [range(first, len(kept)) for first in range(len(kept))]) if kept else []
        return decision, dict(zip(kept, spectra, strict=True)), refused

    def _select(self, training: Ints, q: float) -> Decision:
        from spr_cli.selection.weighted import WeightedSettings, weighted_filter

        present, codes = np.unique(self.labels.codes[training], return_inverse=True)
        labels = Labels(codes, tuple(self.labels.names[k] for k in present))
        rng = np.random.default_rng(self.plan.seed)
        return weighted_filter(subset(self.rows, training), labels, WeightedSettings(q=q), rng, self.runner)

    def _fit(self, cell: Ints, sets: Sequence[Sequence[int]]) -> list[Spectrum]:
        return fit_spectra(self.rows, self.labels, self.scaling, cell, sets, self.runner)

    def _score(self, fold: Ints, tests: Sequence[tuple[Spectrum, int | None]]) -> Floats:
        codes, loss = self.labels.codes, self.plan.loss
        return score_grid(self.rows, codes, self.truth, fold, tests, self.grid, loss, self.runner)

    def _score_each(self, spectra: dict[float, Spectrum], index: Ints | None) -> dict[float, Floats]:
        """The tallies of several spectra on the same rows: a fold, or (None) all."""
        if not spectra:
            return {}
        index = np.arange(self.rows.shape[0]) if index is None else index
        truth = None if self.truth is None else self.truth[index]
        rows, codes, fold = subset(self.rows, index), self.labels.codes[index], np.zeros(len(index), np.int8)
        tests = [(spectrum, 0) for spectrum in spectra.values()]
        tallies = score_grid(rows, codes, truth, fold, tests, self.grid, self.plan.loss, self.runner)
        return dict(zip(spectra, tallies, strict=True))

    def _folds_in_a_pass(self) -> int:
        count, width = self.rows.shape
        # The running total, and a result for each block that is under way or waiting.
        fold_bytes = 8 * width * (min(count, width) + self.labels.classes) * (self.runner.jobs + 2)
        return min(max(self.runner.memory // fold_bytes - 1, 1), FOLDS_IN_A_PASS)
