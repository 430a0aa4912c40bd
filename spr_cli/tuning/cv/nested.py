"""Test and nested errors. The winner's own validation error is the least of many, so it is optimistic."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.duplicates import find_matches
from spr_cli.tuning.cv import splits
from spr_cli.tuning.cv.choice import choose
from spr_cli.tuning.cv.estimates import independent_rows, mean_error, true_error
from spr_cli.tuning.cv.grid import with_stage_prefix
from spr_cli.tuning.cv.model import Model
from spr_cli.tuning.cv.plan import Loss, Plan
from spr_cli.tuning.cv.problem import Problem, shows_copies
from spr_cli.tuning.cv.result import Choice, HeldOutError
from spr_cli.tuning.cv.scoring import tally
from spr_cli.tuning.cv.warnings import NOTABLE_COPIES


@dataclass(frozen=True)
class HeldOut:
    """A test set: the same embeddings, in the same order, of other rows."""

    embeddings: Mapping[str, Rows]
    labels: Labels  # the training classes first


def validate(problem: Problem, plan: Plan, test: HeldOut | None, runner: Runner) -> Choice:
    """Choose, and add the test and nested errors if they were asked for."""
    pairs = {} if test is None else _paired(problem, test)
    choice = choose(problem, plan, runner)
    if choice.winner is None or choice.model is None:
        return choice
    if test is not None:
        name, codes = choice.winner.features, test.labels.codes
        sums = _tally_model(choice.model, pairs[name], codes, None, plan.loss, runner)
        warnings = (*choice.warnings, *_test_warnings(problem, name, pairs[name], test.labels, runner))
        choice = replace(choice, test=HeldOutError(len(codes), *mean_error(sums, len(codes))), warnings=warnings)
    if plan.nested:
        nested = nested_error(problem, plan, runner)
        text = "There is no nested error, since no candidate could be validated in one of the outer parts."
        missing = () if nested else (Message("no_nested_error", text),)
        choice = replace(choice, nested=nested, warnings=(*choice.warnings, *missing))
    return choice


def nested_error(problem: Problem, plan: Plan, runner: Runner) -> HeldOutError | None:
    """Make the whole choice inside each outer training part. None if some part has no winner."""
    outer = splits.vfold(problem.labels, problem.units, plan.folds, np.random.default_rng(plan.seed))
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
        tallies.append(_tally_model(choice.model, rows, held.labels.codes, held.truth, plan.loss, runner))
    folds = np.concatenate(tallies)
    return HeldOutError(len(outer.fold), *mean_error(folds, independent_rows(problem.units)), true_error(folds))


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


def _tally_model(model: Model, rows: Rows, codes: Ints, truth: Ints | None, loss: Loss, runner: Runner) -> Floats:
    columns = (codes,) if truth is None else (codes, truth)
    width = 3 * rows.shape[1] + 4 * model.classes
    return runner.total("Testing", rows, partial(_tally_block, model, loss), *columns, width=width)


def _tally_block(model: Model, loss: Loss, block: Floats, codes: Ints, truth: Ints | None = None) -> Floats:
    return tally(model(block)[:, None], codes, truth, loss)
