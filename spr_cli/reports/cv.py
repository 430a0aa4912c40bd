"""The table, the residuals and the JSON report of `spr cv`."""

from typing import IO

import numpy as np

from spr_cli.core.messages import with_flags
from spr_cli.data.dataset import Dataset
from spr_cli.reports.json_report import outcome
from spr_cli.reports.tables import Column, Named, write_csv
from spr_cli.tuning.cv.loo import Residuals
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.result import Candidate, Choice
from spr_cli.tuning.cv.run import CvRun


def bound_kind(plan: Plan) -> str | None:
    """Hoeffding's inequality needs fits that saw none of the validation rows, which only a holdout gives."""
    if plan.loss != "zero-one":
        return None
    return "proved" if plan.scheme == "holdout" else "guide"


def write_candidates(file: IO[bytes], choice: Choice, plan: Plan, with_truth: bool) -> None:
    lines = [_line(candidate, choice, plan, with_truth) for candidate in choice.candidates]
    write_csv(file, {name: [line[name] for line in lines] for name in lines[0]})


def _line(candidate: Candidate, choice: Choice, plan: Plan, with_truth: bool) -> dict[str, object]:
    fair = {"e_test": choice.test, "e_nested": choice.nested}
    answers = {"e_verified": _rounded(candidate.e_verified), "se_verified": _rounded(candidate.se_verified)}
    return {
        "features": candidate.features,
        "dims": candidate.dims,
        "ridge": None if candidate.ridge is None else _as_typed(candidate.ridge),
        "q": "none" if candidate.q is None else _as_typed(candidate.q),
        "e_in": _rounded(candidate.e_in),
        "e_val": _rounded(candidate.e_val),
        "se": _rounded(candidate.se),
        "bound": _rounded(candidate.bound),
        "bound_kind": None if candidate.bound is None else bound_kind(plan),
        "chosen": candidate.chosen,
        "trained_on": candidate.trained_on,
        **({"e_true": _rounded(candidate.e_true)} if with_truth else {}),
        **{name: _rounded(figure.error) if candidate.chosen else None for name, figure in fair.items() if figure},
        "note": with_flags(candidate.note),
        **({"neighbours": candidate.neighbours} if plan.classifier == "knn" else {}),
        **({} if choice.verified_rows is None else answers),
    }


def _as_typed(value: float) -> str:
    return repr(value).removesuffix(".0")


def _rounded(error: float | None) -> float | None:
    return None if error is None else round(error, 10)


def write_residuals(file: IO[bytes], dataset: Dataset, residuals: Residuals) -> None:
    columns: dict[str, Column] = {"row": dataset.index, "label": Named(dataset.labels.codes, dataset.labels.names)}
    write_csv(file, columns | {name: values.astype(np.float32) for name, values in vars(residuals).items()})


def report(run: CvRun) -> dict[str, object]:
    choice, plan, problem, dataset = run.choice, run.plan, run.problem, run.dataset
    return {
        **outcome(choice.failure),
        "rows": dataset.stored_rows,
        "labelled_rows": len(dataset.index),
        "classes": dataset.labels.classes,
        "copies": problem.copies,
        "seed": plan.seed,
        "scheme": plan.scheme,
        "folds": plan.folds if plan.scheme == "vfold" or plan.nested else None,
        "validation_rows": choice.validation_rows,
        "loss": plan.loss,
        "delta": plan.delta,
        "bound_kind": bound_kind(plan),
        "e_baseline": choice.baseline,
        "chosen": choice.winner,
        "test": choice.test,
        "nested": choice.nested,
        "candidates": choice.candidates,
        "classifier": plan.classifier,
        "verified_rows": choice.verified_rows,
    }
