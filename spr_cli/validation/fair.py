"""The winner's own validation error is the least of many, so it flatters. These figures do not."""

from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.passes import Runner
from spr_cli.rows import Rows
from spr_cli.validation import splits
from spr_cli.validation.choice import choose
from spr_cli.validation.estimates import independent_rows, mean_error, true_error
from spr_cli.validation.model import LinearModel
from spr_cli.validation.plan import Loss, Plan
from spr_cli.validation.problem import Problem
from spr_cli.validation.result import FairError
from spr_cli.validation.scoring import tally


def error_on_test(model: LinearModel, rows: Rows, codes: Ints, loss: Loss, runner: Runner) -> FairError:
    sums = _tally_model(model, rows, codes, None, loss, runner)
    return FairError(len(codes), *mean_error(sums, len(codes)))


def nested_error(problem: Problem, plan: Plan, runner: Runner) -> FairError | None:
    """Make the whole choice inside each outer training part. None if some part has no winner."""
    outer = splits.vfold(problem.labels, problem.units, plan.folds, np.random.default_rng(plan.seed))
    tallies = []
    for part in range(outer.parts):
        choice = choose(problem.part(np.flatnonzero(outer.fold != part)), plan, runner)
        if choice.winner is None or choice.model is None:
            return None
        held = problem.part(np.flatnonzero(outer.fold == part))
        rows = held.embeddings[choice.winner.embedding]
        tallies.append(_tally_model(choice.model, rows, held.labels.codes, held.truth, plan.loss, runner))
    folds = np.concatenate(tallies)
    return FairError(len(outer.fold), *mean_error(folds, independent_rows(problem.units)), true_error(folds))


def _tally_model(model: LinearModel, rows: Rows, codes: Ints, truth: Ints | None, loss: Loss, runner: Runner) -> Floats:
    columns = (codes,) if truth is None else (codes, truth)
    width = 3 * rows.shape[1] + 4 * len(model.intercept)
    return runner.total("Testing", rows, partial(_tally_block, model, loss), *columns, width=width)


def _tally_block(model: LinearModel, loss: Loss, block: Floats, codes: Ints, truth: Ints | None = None) -> Floats:
    return tally(model(block)[:, None], codes, truth, loss)
