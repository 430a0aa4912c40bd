"""Validate every candidate, choose one, refit it on all rows, and measure it on rows that had no part in that."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import SWAMPED, Scaling, probe, swamped
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.duplicates import find_matches
from spr_cli.tuning.cv.grid import GridEvaluator, GridFit, RefitEvaluator, check_memory, check_pairs, with_stage_prefix
from spr_cli.tuning.cv.model import Predictor
from spr_cli.tuning.cv.plan import Loss, Plan
from spr_cli.tuning.cv.problem import Problem, Split, holdout, independent_rows, shows_copies, vfold
from spr_cli.tuning.cv.result import Candidate, Choice, HeldOutError
from spr_cli.tuning.cv.scoring import (
    ANSWERED,
    GIVEN,
    LOSS,
    ROWS,
    answered_error,
    mean_error,
    score_fits,
    stacked,
    true_error,
)
from spr_cli.tuning.cv.warnings import NOTABLE_COPIES, answer_warnings, validation_warnings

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
        return holdout(problem.labels, problem.units, plan.holdout, rng)
    if plan.scheme == "vfold":
        return vfold(problem.labels, problem.units, plan.folds, rng)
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
    shares = problem.labels.counts / len(problem.units)
    baseline = float(1 - shares.max() if plan.loss == "zero-one" else 1 - shares @ shares)  # of ignoring the features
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
    answered = int(fit.folds[..., ANSWERED, ROWS].sum(axis=0).max())
    return replace(choice, verified_rows=answered, warnings=(*warnings, *answer_warnings(candidates, winner, answered)))


def _evaluator(rows: Rows, problem: Problem, plan: Plan, runner: Runner) -> GridEvaluator:
    kind = GridEvaluator if plan.classifier == "ridge" else RefitEvaluator
    return kind(rows, problem.labels, problem.targets, Scaling.guess(probe(rows)), plan, runner)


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
    margin = math.sqrt(math.log(count / plan.delta) / (2 * independent))  # Hoeffding's
    for name, dims_tried in all_dims.items():
        for (line, dims), (column, value), q in product(enumerate(dims_tried), enumerate(plan.settings), plan.levels):
            ridge, neighbours = (None, int(value)) if plan.classifier == "knn" else (value, None)
            candidate, fit = Candidate(name, dims, ridge, q, neighbours=neighbours), fits[name, q]
            if isinstance(fit, Message):
                yield replace(candidate, note=fit)
                continue
            in_sample, folds = fit.in_sample[line, column, GIVEN], fit.folds[:, line, column]
            candidate = replace(candidate, e_in=float(in_sample[LOSS] / in_sample[ROWS]), trained_on=fit.spectrum.rows)
            if plan.scheme == "loo" and folds[0, GIVEN, ROWS] < in_sample[ROWS]:
                yield replace(candidate, note=NO_CLOSED_FORM)
                continue
            e_val, se = mean_error(folds[:, GIVEN], independent)
            bound = min(e_val + margin, 1.0) if plan.loss == "zero-one" else None
            e_verified, se_verified = answered_error(folds)
            candidate = replace(candidate, e_verified=e_verified, se_verified=se_verified)
            yield replace(candidate, e_val=e_val, se=se, bound=bound, e_true=true_error(folds))


@dataclass(frozen=True)
class HeldOut:
    """A test set: the same embeddings, in the same order, of other rows."""

    embeddings: Mapping[str, Rows]
    labels: Labels  # the training classes first


def validate(problem: Problem, plan: Plan, test: HeldOut | None, runner: Runner) -> Choice:
    """Choose, and add the test and nested errors if they were asked for. The winner's own error flatters."""
    pairs = {} if test is None else _paired(problem, test)
    choice = choose(problem, plan, runner)
    if choice.winner is None or choice.model is None:
        return choice
    if test is not None:
        name, codes = choice.winner.features, test.labels.codes
        sums = _tally_model(choice.model, pairs[name], codes[:, None], plan.loss, runner)
        warnings = (*choice.warnings, *_test_warnings(problem, name, pairs[name], test.labels, runner))
        choice = replace(
            choice, test=HeldOutError(len(codes), *mean_error(sums[:, GIVEN], len(codes))), warnings=warnings
        )
    if plan.nested:
        nested = nested_error(problem, plan, runner)
        text = "There is no nested error, since no candidate could be validated in one of the outer parts."
        missing = () if nested else (Message("no_nested_error", text),)
        choice = replace(choice, nested=nested, warnings=(*choice.warnings, *missing))
    return choice


def nested_error(problem: Problem, plan: Plan, runner: Runner) -> HeldOutError | None:
    """Make the whole choice inside each outer training part. None if some part has no winner."""
    outer = vfold(problem.labels, problem.units, plan.folds, np.random.default_rng(plan.seed))
    tallies = []
    for part in range(outer.parts):
        training = problem.part(np.flatnonzero(outer.fold != part))
        # With a fold for each group, an outer training part has one group fewer.
        inner = replace(plan, folds=min(plan.folds, max(int(training.units.max()) + 1, 2)))
        choice = choose(training, inner, with_stage_prefix(runner, f"Outer part {part + 1} of {outer.parts}"))
        if choice.winner is None or choice.model is None:
            return None
        held = problem.part(np.flatnonzero(outer.fold == part))
        rows = held.embeddings[choice.winner.features]
        tallies.append(_tally_model(choice.model, rows, held.targets, plan.loss, runner))
    folds = np.concatenate(tallies)
    return HeldOutError(
        len(outer.fold), *mean_error(folds[:, GIVEN], independent_rows(problem.units)), true_error(folds)
    )


def _paired(problem: Problem, test: HeldOut) -> dict[str, Rows]:
    for (name, rows), (test_name, test_rows) in zip(problem.embeddings.items(), test.embeddings.items(), strict=True):
        if rows.shape[1] != test_rows.shape[1]:
            text = (
                "{test} has {found:,} columns, but {features} has {expected:,}; "
                "a test set must come from the same model as the rows that it tests."
            )
            found, expected = test_rows.shape[1], rows.shape[1]
            raise InputError.of("width_mismatch", text, test=test_name, found=found, features=name, expected=expected)
    return dict(zip(problem.embeddings, test.embeddings.values(), strict=True))


def _test_warnings(problem: Problem, name: str, rows: Rows, labels: Labels, runner: Runner) -> Iterator[Message]:
    if unseen := range(problem.labels.classes, labels.classes):
        text = "Only the test set has these classes, so their rows count as errors: {classes}."
        yield Message("unseen_classes", text, classes=labels.mention(unseen))
    if not shows_copies(rows):
        return
    matches = find_matches(rows, problem.embeddings[name], np.random.default_rng(0), runner, classes=labels.classes)
    if len(matches.one) > NOTABLE_COPIES * rows.shape[0]:
        text = "{count:,} of {total:,} test rows are copies of training rows, so the test error may flatter."
        yield Message("test_copies", text, count=len(matches.one), total=rows.shape[0])


def _tally_model(model: Predictor, rows: Rows, targets: Ints, loss: Loss, runner: Runner) -> Floats:
    return score_fits("Testing", rows, targets, partial(stacked, [model]), loss, runner, model.classes)
