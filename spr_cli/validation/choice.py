"""Validate every candidate, choose one, and refit it on all rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from spr_cli.errors import InputError
from spr_cli.linear.scaling import SWAMPED, Scaling, probe, swamped
from spr_cli.messages import Message
from spr_cli.runtime.passes import Runner
from spr_cli.validation import splits
from spr_cli.validation.estimates import baseline_error, hoeffding_margin, independent_rows, mean_error, true_error
from spr_cli.validation.grid import GridEvaluator, Trial
from spr_cli.validation.plan import Plan
from spr_cli.validation.problem import Problem
from spr_cli.validation.result import Candidate, Choice
from spr_cli.validation.scoring import LOSS, ROWS
from spr_cli.validation.splits import Split
from spr_cli.validation.warnings import cautions

Trials = dict[tuple[str, float | None], Trial | Message]  # by embedding and q; a message says why there is none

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
    trials = _run_trials(problem, split, plan, runner)
    candidates = list(_candidates(problem, trials, plan, independent_rows(validated)))
    baseline = baseline_error(problem.labels, plan.loss)
    warnings = (*_swamped(trials), *cautions(problem, plan, candidates, baseline, len(validated)))
    if not plan.levels_asked:  # a selection that nobody asked for needs only its warning
        candidates = [candidate for candidate in candidates if candidate.q is None or not candidate.note]

    scored = [number for number, candidate in enumerate(candidates) if candidate.e_val is not None]
    if not scored:
        return Choice(tuple(candidates), None, None, len(validated), baseline, warnings)
    best = min(scored, key=lambda number: _merit(candidates[number]))
    winner = candidates[best] = replace(candidates[best], chosen=True)
    trial = trials[winner.features, winner.q]
    assert isinstance(trial, Trial)
    warnings += tuple(
        Message("winner_selection", "In the winner's selection: {warning}", warning=one) for one in trial.warnings
    )
    model = trial.spectrum.model(winner.dims, winner.ridge)
    return Choice(tuple(candidates), winner, model, len(validated), baseline, warnings)


def _swamped(trials: Trials) -> list[Message]:
    spectra = [(name, trial.spectrum) for (name, _), trial in trials.items() if isinstance(trial, Trial)]
    names = dict.fromkeys(name for name, spectrum in spectra if swamped(spectrum.spread[spectrum.axes.any(axis=1)]))
    return [Message("extreme_rows", "In {features}: {warning}", features=name, warning=SWAMPED) for name in names]


def _merit(candidate: Candidate) -> tuple[float, int, float]:
    """The lowest error wins, and a tie goes to the simpler fit."""
    return round(candidate.e_val or 0.0, 12), candidate.dims, -candidate.ridge


def _run_trials(problem: Problem, split: Split | None, plan: Plan, runner: Runner) -> Trials:
    trials: Trials = {}
    levels = [q for q in plan.levels if q is not None]
    for name, stored in problem.embeddings.items():
        rows = runner.hold(stored) if levels else stored
        evaluator = GridEvaluator(rows, problem.labels, problem.truth, Scaling.guess(probe(rows)), plan, runner)
        if None in plan.levels:
            trials[name, None] = evaluator.leave_one_out() if split is None else evaluator.all_rows(split)
        if levels and split is not None:
            trials |= {(name, q): trial for q, trial in evaluator.selected_rows(split, levels).items()}
    return trials


def _candidates(problem: Problem, trials: Trials, plan: Plan, independent: float) -> Iterator[Candidate]:
    all_dims = {name: plan.dims_for(rows.shape[1]) for name, rows in problem.embeddings.items()}
    count = sum(map(len, all_dims.values())) * len(plan.ridges) * len(plan.levels)
    margin = hoeffding_margin(count, plan.delta, independent)
    for name, dims_tried in all_dims.items():
        for (line, dims), (column, ridge), q in product(enumerate(dims_tried), enumerate(plan.ridges), plan.levels):
            candidate, trial = Candidate(name, dims, ridge, q), trials[name, q]
            if isinstance(trial, Message):
                yield replace(candidate, note=trial)
                continue
            in_sample, folds = trial.in_sample[line, column], trial.folds[:, line, column]
            candidate = replace(
                candidate, e_in=float(in_sample[LOSS] / in_sample[ROWS]), trained_on=trial.spectrum.rows
            )
            if plan.scheme == "loo" and folds[0, ROWS] < in_sample[ROWS]:
                yield replace(candidate, note=NO_CLOSED_FORM)
                continue
            e_val, se = mean_error(folds, independent)
            bound = min(e_val + margin, 1.0) if plan.loss == "zero-one" else None
            yield replace(candidate, e_val=e_val, se=se, bound=bound, e_true=true_error(folds))
