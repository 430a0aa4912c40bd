"""`cv`: every candidate's errors, and the winner."""

from collections.abc import Mapping
from dataclasses import dataclass

from spr_cli.arrays import Ids
from spr_cli.rows import Rows
from spr_cli.runs.context import RunContext, true_codes
from spr_cli.sources import Dataset, Truth
from spr_cli.sources.validation_inputs import group_codes
from spr_cli.validation.nested import HeldOut, validate
from spr_cli.validation.plan import Plan
from spr_cli.validation.problem import Problem
from spr_cli.validation.result import Choice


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
    truth: Truth | None = None,
    test: HeldOut | None = None,
) -> CvRun:
    """`embeddings` hold the data set's usable rows, by name. `groups` has a name for each stored row."""
    codes = None if groups is None else group_codes(groups)[dataset.index]
    problem = Problem.of(embeddings, dataset.labels, codes, true_codes(truth, dataset, context), context.runner)
    choice = validate(problem, plan, test, context.runner)
    context.warn(*choice.warnings)
    return CvRun(dataset, problem, plan, choice)
