"""`cv`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, column_names, given, running, sheets, whole_number
from spr_cli.api.display import DataFrame, as_frame, one_line
from spr_cli.core.arrays import Answers
from spr_cli.core.errors import InputError
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import groups_from_array, rows_from_array, truth_from_array
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.checks.finite import FiniteRows
from spr_cli.data.validation_inputs import with_embeddings
from spr_cli.runs.cv import run_cv
from spr_cli.tuning.cv.model import Predictor
from spr_cli.tuning.cv.plan import Classifier, Loss, Scheme, make_plan
from spr_cli.tuning.cv.result import Candidate
from spr_cli.tuning.cv.warnings import best_by_answers

__all__ = ["Candidate", "Validation", "cv"]


@dataclass(frozen=True, eq=False)
class Validation:
    """Every candidate's errors, and the winner refitted on all rows."""

    candidates: tuple[Candidate, ...]
    chosen: Candidate
    e_nested: float | None  # with nested=True: a fair error for the choice
    se_nested: float | None
    warnings: tuple[str, ...]
    _model: Predictor = field(repr=False)
    _classes: NDArray[Any] = field(repr=False)
    _columns: Sequence[str] = field(default=(), repr=False)

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each candidate. What a candidate lacks is NaN."""
        columns = {column.name: [getattr(one, column.name) for one in self.candidates] for column in fields(Candidate)}
        filled = {name: [np.nan if value is None else value for value in values] for name, values in columns.items()}
        return as_frame("candidate", **filled)

    def __repr__(self) -> str:
        best, rival = self.chosen, best_by_answers(self.candidates)
        answers = f"against the answers {best.e_verified:.4f}" if rival else None
        if rival and rival.e_verified != best.e_verified:
            answers = f"{answers}, where candidate {self.candidates.index(rival)} has {rival.e_verified:.4f}"
        return one_line(
            self,
            f"{len(self.candidates):,} candidate{'s' * (len(self.candidates) > 1)}",
            f"chose {best.features}, {best.dims:,} dimensions, {best.setting}, q = {best.q}",
            f"validation error {best.e_val:.4f} (s.e. {best.se:.4f})",
            answers,
        )

    def predict(self, features: Array) -> NDArray[Any]:
        """A label for each row of the chosen embedding, in the given labels' own values."""
        rows = rows_from_array(features)
        if rows.shape[1] != self._model.columns:
            raise InputError(
                f"features has {rows.shape[1]:,} columns, but the chosen embedding has {self._model.columns:,}."
            )
        check_column_order(self._columns, column_names(features), "features")
        finite = FiniteRows(rows, None, (("features", rows.shape[0]),), "mend them")
        width = 4 * rows.shape[1] + 2 * len(self._classes)
        return self._classes.take(Runner().gather("Predicting", finite, self._model.predict, width=width))


def cv(
    features: Array,
    labels: Array,
    *,
    classifier: Classifier = "ridge",
    dims: Iterable[int | None] | int | None = None,
    ridge: Iterable[float] | float | None = None,
    neighbours: Iterable[int] | int | None = None,
    q: Iterable[float | None] | float | None = None,
    versus: Sequence[Array] = (),
    scheme: Scheme | None = None,
    folds: int | None = None,
    holdout: float | None = None,
    groups: Array | None = None,
    truth: Array | None = None,
    verified: Answers | Sequence[Answers] | None = None,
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

    Args:
        classifier: the model to validate. "logistic" and "knn" hold the training rows in memory.
        dims: the numbers of principal components to try; None among them is every column.
        ridge: the ridges to try, in units of the mean eigenvalue.
        neighbours: the numbers of neighbours to try, in place of `ridge` for "knn".
        q: the levels at which to select training rows; None among them trains on all rows.
        versus: other embeddings of the same rows.
        scheme, folds, holdout: "vfold" with 10 folds unless given; "holdout" of a share or a number of rows; or "loo".
        groups: a group for each row. No split divides a group.
        truth: the true labels, used only to measure.
        verified: the true labels of a uniform random sample, as for `select`. Also used only to measure.
        loss, delta: the error to measure, and the chance that its bound fails.
        nested: repeat the choice inside outer folds, for an error that the choice has not flattered.
        features, labels, unlabelled, skip_bad_rows, seed, jobs, memory: as for `select`.

    Example:
        >>> found = cv(features, labels, dims=[4, None], q=[None, 0.1], holdout=0.2)
        >>> predicted = found.predict(features)
    """
    sizes, counts = _listed(dims), _listed(neighbours)
    plan = make_plan(
        classifier=classifier,
        neighbours=counts and tuple(whole_number("neighbours", count, 1) for count in counts),
        dims=sizes and tuple(None if size is None else whole_number("dims", size, 1) for size in sizes),
        ridges=_numbers("ridge", ridge, none=False),
        levels=_numbers("q", q, none=True),
        folds=None if folds is None else whole_number("folds", folds, 2),
        **given(scheme=scheme, loss=loss, holdout=holdout, delta=delta, nested=nested, seed=seed),
    )
    with running(seed, jobs, memory) as call:
        dataset, arrays = call.open(features, labels, unlabelled, skip_bad_rows), _named(versus)
        others = [(name, rows_from_array(array)) for name, array in arrays.items()]
        dataset, embeddings = with_embeddings(dataset, others, skip_bad_rows, call.runner)
        call.warn(*dataset.warnings)
        true = None if truth is None else truth_from_array(truth, dataset, unlabelled=unlabelled)
        names = None if groups is None else groups_from_array(groups, dataset.stored_rows)
        named = dict(zip(["features", *arrays], embeddings, strict=True))
        choice = run_cv(dataset, named, plan, call, groups=names, truth=true, verified=sheets(verified)).choice
    winner, model = choice.require_winner()
    classes = dataset.given.as_stored(np.arange(dataset.labels.classes))
    error, se = (choice.nested.error, choice.nested.se) if choice.nested else (None, None)
    candidates = tuple(replace(one, note=str(one.note)) if one.note else one for one in choice.candidates)
    columns = column_names(arrays.get(winner.features, features))
    return Validation(candidates, winner, error, se, call.texts(), model, classes, columns)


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


def _named(versus: Sequence[Array]) -> dict[str, Array]:
    arrays = [versus] if hasattr(versus, "shape") else versus
    return {f"versus[{number}]": array for number, array in enumerate(arrays)}
