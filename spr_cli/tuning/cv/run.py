"""`cv`: every candidate's errors, and the winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Answers, Ids, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.rows import Rows
from spr_cli.data import Dataset
from spr_cli.data.validation_inputs import group_codes
from spr_cli.tuning.cv.choice import HeldOut, validate
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.problem import Problem
from spr_cli.tuning.cv.result import Choice


@dataclass(frozen=True)
class CvRun:
    dataset: Dataset
    problem: Problem
    plan: Plan
    choice: Choice


def run_cv(
    dataset: Dataset,
    embeddings: Mapping[str, Rows],
    plan: Plan,
    context: RunContext,
    *,
    groups: Ids | None = None,
    truth: Ints | None = None,
    test: HeldOut | None = None,
    verified: Sequence[Answers] = (),
) -> CvRun:
    """`embeddings` hold the data set's usable rows, by name. `groups` has a name for each stored row."""
    codes = None if groups is None else group_codes(groups)[dataset.index]
    known = truth
    if verified:
        answers = _answer_codes(verified, dataset, context)
        known = np.column_stack([np.full_like(answers, UNLABELLED) if known is None else known, answers])
    problem = Problem.of(embeddings, dataset.labels, codes, known, context.runner)
    choice = validate(problem, plan, test, context.runner)
    context.warn(*choice.warnings)
    return CvRun(dataset, problem, plan, choice)


def _answer_codes(verified: Sequence[Answers], dataset: Dataset, context: RunContext) -> Ints:
    """For each usable row; UNLABELLED without an answer. An answer of no class gets a code that no fit predicts."""
    from spr_cli.answers.sheets.drawn import not_of_all_rows  # these load SciPy
    from spr_cli.answers.verified import CheckedRows

    checked = CheckedRows.read(verified, dataset, context.warn)
    if (sample := checked.sample).per_class:
        raise not_of_all_rows(checked.name)
    answered, codes = sample.right | sample.wrong, np.full(len(dataset.index), UNLABELLED, np.int64)
    codes[sample.rows[answered]] = np.where(sample.truth < 0, dataset.labels.classes, sample.truth)[answered]
    return codes
