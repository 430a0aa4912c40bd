"""Validate every candidate, choose one, and refit it on all rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.linear.scaling import SWAMPED, Scaling, probe, swamped
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv import splits
from spr_cli.tuning.cv.estimates import (
    answered_error,
    baseline_error,
    hoeffding_margin,
    independent_rows,
    mean_error,
    true_error,
)
from spr_cli.tuning.cv.grid import GridEvaluator, GridFit
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.problem import Problem
from spr_cli.tuning.cv.refits import RefitEvaluator, check_memory, check_pairs
from spr_cli.tuning.cv.result import Candidate, Choice
from spr_cli.tuning.cv.scoring import ANSWERED_ROWS, LOSS, ROWS
from spr_cli.tuning.cv.splits import Split
from spr_cli.tuning.cv.warnings import answer_warnings, validation_warnings

GridFits = dict[tuple[str, float | None], GridFit | Message]  # by embedding and q; a message says why there is none

NO_CLOSED_FORM = Message(
    "exact_fit",
    "Some rows are fitted exactly whatever their label, so leave-one-out has no closed form; "
    "use a ridge above 0, fewer dimensions or {option.scheme:vfold}.",
)


def make_split(problem: Problem, plan: Plan) -> Split | None:
    """The split that `choose` uses. Leave-one-out has none."""
    rng = np.random.default_rng(plan.seed)
    if plan.scheme == "holdout":
        return splits.holdout(problem.labels, problem.units, plan.holdout, rng)
    if plan.scheme == "vfold":
        return splits.vfold(problem.labels, problem.units, plan.folds, rng)
    if problem.grouped:
        text = "Leave-one-out takes one row at a time, so it cannot honour {option.groups}; use {option.scheme:vfold}."
        raise InputError.of("conflicting_options", text)
    return None


def choose(problem: Problem, plan: Plan, runner: Runner) -> Choice:
    split = make_split(problem, plan)
    validated = problem.units if split is None else problem.units[split.fold < split.parts]
    for name, rows in problem.embeddings.items() if plan.classifier != "ridge" else ():
        check_memory(name, rows, plan, runner.memory)
    check_pairs(len(problem.units), len(validated), plan)
    fits, troubles = _fit_grids(problem, split, plan, runner)
    candidates = list(_candidates(problem, fits, plan, independent_rows(validated)))
    baseline = baseline_error(problem.labels, plan.loss)
    warnings = (*_swamped(fits), *troubles, *validation_warnings(problem, plan, candidates, baseline, len(validated)))
    if not plan.levels_asked:  # a selection that nobody asked for needs only its warning
        candidates = [candidate for candidate in candidates if candidate.q is None or not candidate.note]

    scored = [number for number, candidate in enumerate(candidates) if candidate.e_val is not None]
    if not scored:
        return Choice(tuple(candidates), None, None, len(validated), baseline, warnings)
    best = min(scored, key=lambda number: _ranking_key(candidates[number]))
    winner = candidates[best] = replace(candidates[best], chosen=True)
    fit = fits[winner.features, winner.q]
    assert isinstance(fit, GridFit)
    warnings += tuple(
        Message("winner_selection", "In the winner's selection: {warning}", warning=one) for one in fit.warnings
    )
    evaluator = _evaluator(problem.embeddings[winner.features], problem, plan, runner)
    model = evaluator.model(fit.spectrum, winner.dims, _smoothness(winner))
    choice = Choice(tuple(candidates), winner, model, len(validated), baseline, warnings)
    if problem.truth is None or problem.truth.ndim == 1:
        return choice
    answered = int(fit.folds[..., ANSWERED_ROWS].sum(axis=0).max())
    return replace(choice, verified_rows=answered, warnings=(*warnings, *answer_warnings(candidates, winner, answered)))


def _evaluator(rows: Rows, problem: Problem, plan: Plan, runner: Runner) -> GridEvaluator:
    kind = GridEvaluator if plan.classifier == "ridge" else RefitEvaluator
    return kind(rows, problem.labels, problem.truth, Scaling.guess(probe(rows)), plan, runner)


def _smoothness(candidate: Candidate) -> float:
    return candidate.neighbours or candidate.ridge or 0.0


def _swamped(fits: GridFits) -> list[Message]:
    spectra = [(name, fit.spectrum) for (name, _), fit in fits.items() if isinstance(fit, GridFit)]
    names = dict.fromkeys(name for name, spectrum in spectra if swamped(spectrum.spread[spectrum.axes.any(axis=1)]))
    return [Message("extreme_rows", "In {features}: {warning}", features=name, warning=SWAMPED) for name in names]


def _ranking_key(candidate: Candidate) -> tuple[float, int, float]:
    """The lowest error wins, and a tie goes to the simpler fit."""
    return round(candidate.e_val or 0.0, 12), candidate.dims, -_smoothness(candidate)


def _fit_grids(problem: Problem, split: Split | None, plan: Plan, runner: Runner) -> tuple[GridFits, set[Message]]:
    fits: GridFits = {}
    troubles: set[Message] = set()
    levels = [q for q in plan.levels if q is not None]
    for name, stored in problem.embeddings.items():
        # A refit has half the budget for its own copy of the rows.
        holder = runner if plan.classifier == "ridge" else replace(runner, memory=runner.memory // 2)
        rows = holder.hold(stored) if levels else stored
        evaluator = _evaluator(rows, problem, plan, runner)
        if None in plan.levels:
            fits[name, None] = evaluator.leave_one_out() if split is None else evaluator.all_rows(split)
        if levels and split is not None:
            fits |= {(name, q): fit for q, fit in evaluator.selected_rows(split, levels).items()}
        troubles |= evaluator.warnings
    return fits, troubles


def _candidates(problem: Problem, fits: GridFits, plan: Plan, independent: float) -> Iterator[Candidate]:
    all_dims = {name: plan.dims_for(rows.shape[1]) for name, rows in problem.embeddings.items()}
    count = sum(map(len, all_dims.values())) * len(plan.settings) * len(plan.levels)
    margin = hoeffding_margin(count, plan.delta, independent)
    for name, dims_tried in all_dims.items():
        for (line, dims), (column, value), q in product(enumerate(dims_tried), enumerate(plan.settings), plan.levels):
            ridge, neighbours = (None, int(value)) if plan.classifier == "knn" else (value, None)
            candidate, fit = Candidate(name, dims, ridge, q, neighbours=neighbours), fits[name, q]
            if isinstance(fit, Message):
                yield replace(candidate, note=fit)
                continue
            in_sample, folds = fit.in_sample[line, column], fit.folds[:, line, column]
            candidate = replace(candidate, e_in=float(in_sample[LOSS] / in_sample[ROWS]), trained_on=fit.spectrum.rows)
            if plan.scheme == "loo" and folds[0, ROWS] < in_sample[ROWS]:
                yield replace(candidate, note=NO_CLOSED_FORM)
                continue
            e_val, se = mean_error(folds, independent)
            bound = min(e_val + margin, 1.0) if plan.loss == "zero-one" else None
            e_verified, se_verified = answered_error(folds)
            candidate = replace(candidate, e_verified=e_verified, se_verified=se_verified)
            yield replace(candidate, e_val=e_val, se=se, bound=bound, e_true=true_error(folds))
