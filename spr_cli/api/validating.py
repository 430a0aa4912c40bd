"""`cv`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, announce, checked, running, whole_number
from spr_cli.errors import InputError
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner
from spr_cli.sources import dataset_from_arrays, groups_from_array, rows_from_array, truth_from_array
from spr_cli.sources.checks.finite import FiniteRows
from spr_cli.sources.validation_inputs import group_codes, with_embeddings
from spr_cli.validation.model import LinearModel
from spr_cli.validation.nested import validate
from spr_cli.validation.plan import Loss, Scheme, make_plan
from spr_cli.validation.problem import Problem
from spr_cli.validation.result import Candidate

__all__ = ["Candidate", "Validation", "cv"]


@dataclass(frozen=True, eq=False)
class Validation:
    """Every candidate's errors, and the winner refitted on all rows."""

    candidates: tuple[Candidate, ...]
    chosen: Candidate
    e_nested: float | None  # with nested=True: a fair error for the choice
    se_nested: float | None
    warnings: tuple[str, ...]
    _model: LinearModel = field(repr=False)
    _classes: NDArray[Any] = field(repr=False)

    def predict(self, features: Array) -> NDArray[Any]:
        """A label for each row of the chosen embedding, in the given labels' own values."""
        rows = rows_from_array(features)
        if rows.shape[1] != len(self._model.mean):
            raise InputError(
                f"features has {rows.shape[1]:,} columns, but the chosen embedding has {len(self._model.mean):,}."
            )
        finite = FiniteRows(rows, None, (("features", rows.shape[0]),), "mend them")
        width = 4 * rows.shape[1] + 2 * len(self._classes)
        return self._classes.take(Runner().gather("Predicting", finite, self._model.predict, width=width))


def cv(
    features: Array,
    labels: Array,
    *,
    dims: Iterable[int | None] | int | None = None,
    ridge: Iterable[float] | float | None = None,
    q: Iterable[float | None] | float | None = None,
    versus: Sequence[Array] = (),
    scheme: Scheme | None = None,
    folds: int | None = None,
    holdout: float | None = None,
    groups: Array | None = None,
    truth: Array | None = None,
    loss: Loss = "zero-one",
    delta: float = 0.05,
    nested: bool = False,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
) -> Validation:
    """Choose an embedding, a number of dimensions, a ridge and a q by validation, as `spr cv` does.

    In the list `dims`, None is every column. In the list `q`, None trains on all rows. `versus` is a list of other
    embeddings of the same rows.
    """
    with running(seed, jobs, memory) as runner:
        sizes = _listed(dims)
        plan = make_plan(
            dims=sizes and tuple(None if size is None else whole_number("dims", size, 1) for size in sizes),
            ridges=_numbers("ridge", ridge, none=False),
            levels=_numbers("q", q, none=True),
            scheme=scheme,
            folds=None if folds is None else whole_number("folds", folds, 2),
            loss=loss,
            seed=seed,
            **checked(holdout=holdout, delta=delta, nested=nested),
        )
        given = dataset_from_arrays(features, labels, unlabelled=unlabelled, skip_bad_rows=skip_bad_rows, runner=runner)
        others = _named(versus)
        dataset, embeddings = with_embeddings(given, others, skip_bad_rows, runner)
        true = None if truth is None else truth_from_array(truth, given, unlabelled=unlabelled)
        problem = Problem.of(
            dict(zip(["features", *dict(others)], embeddings, strict=True)),
            dataset.labels,
            None if groups is None else group_codes(groups_from_array(groups, given.stored_rows))[dataset.index],
            None if true is None else true.codes[dataset.index],
            runner,
        )
        choice = validate(problem, plan, None, runner)
        warnings = announce((*dataset.warnings, *(true.warnings if true else ()), *choice.warnings))
        winner, model = choice.require_winner()
    classes = dataset.given.as_stored(np.arange(dataset.labels.classes))
    error, se = (choice.nested.error, choice.nested.se) if choice.nested else (None, None)
    return Validation(choice.candidates, winner, error, se, warnings, model, classes)


def _listed(values: object) -> tuple[Any, ...] | None:
    if values is None:
        return None
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def _numbers(name: str, values: object, none: bool) -> tuple[Any, ...] | None:
    listed = _listed(values)
    for value in listed or ():
        if not (isinstance(value, int | float | np.number) or (none and value is None)):
            raise InputError(f"{name} takes a list of numbers{' and None' * none}, not {value!r}.")
    return listed and tuple(None if value is None else float(value) for value in listed)


def _named(versus: Sequence[Array]) -> list[tuple[str, Rows]]:
    arrays = [versus] if hasattr(versus, "shape") else versus
    return [(f"versus[{number}]", rows_from_array(array)) for number, array in enumerate(arrays)]
