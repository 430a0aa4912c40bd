"""What to try, and how to judge it."""

from dataclasses import dataclass
from typing import Literal

from spr_cli.core.errors import InputError
from spr_cli.core.messages import option

Scheme = Literal["holdout", "vfold", "loo"]
Loss = Literal["zero-one", "squared"]
Classifier = Literal["ridge", "logistic", "knn"]

NAMES = {"ridge": "ridge regression", "logistic": "logistic regression", "knn": "nearest neighbours"}
DEFAULT_RIDGES = {"ridge": (0.001, 0.1, 1.0), "logistic": (0.001, 0.1), "knn": ()}
DEFAULT_NEIGHBOURS = (1, 5, 25)
DEFAULT_LEVELS = (None, 0.1)
REFIT_LEVELS = (None, 0.05, 0.1, 0.2)  # these classifiers are validated mostly to choose q
DEFAULT_FOLDS = 10
DEFAULT_HOLDOUT = 0.2


@dataclass(frozen=True)
class Plan:
    """The grid of candidates and the scheme that compares them. Build one with `make_plan`."""

    dims: tuple[int | None, ...] | None  # an entry of None is every column; None itself is a ladder up to that
    ridges: tuple[float, ...]
    levels: tuple[float | None, ...]  # q; None trains on all rows
    levels_asked: bool  # false where they are the default
    scheme: Scheme
    folds: int
    holdout: float  # a share of the rows, or from 1 upward their number
    loss: Loss
    delta: float
    nested: bool
    seed: int
    classifier: Classifier = "ridge"
    neighbours: tuple[int, ...] = ()  # for knn, in place of the ridges

    @property
    def settings(self) -> tuple[float, ...]:
        """The values of the classifier's own parameter. A larger one gives a smoother fit."""
        return self.neighbours if self.classifier == "knn" else self.ridges

    @property
    def classifier_name(self) -> str:
        return NAMES[self.classifier]

    @property
    def title(self) -> str:
        names = {"holdout": "holdout", "vfold": f"{self.folds}-fold", "loo": "leave-one-out"}
        return f"{names[self.scheme]} validation"

    def dims_for(self, columns: int) -> tuple[int, ...]:
        """The numbers of dimensions to try on an embedding of this width, ascending."""
        if self.dims is None:
            return (*(2**power for power in range(1, (3 * columns // 4).bit_length())), columns)
        return tuple(sorted({min(dims or columns, columns) for dims in self.dims}))


def make_plan(
    *,
    dims: tuple[int | None, ...] | None = None,
    ridges: tuple[float, ...] | None = None,
    levels: tuple[float | None, ...] | None = None,
    scheme: Scheme | None = None,
    folds: int | None = None,
    holdout: float | None = None,
    loss: Loss = "zero-one",
    delta: float = 0.05,
    nested: bool = False,
    seed: int = 0,
    classifier: Classifier = "ridge",
    neighbours: tuple[int, ...] | None = None,
) -> Plan:
    """Fill in what the user left open, and refuse what cannot be done."""
    scheme = scheme or ("vfold" if holdout is None else "holdout")
    levels_asked = levels is not None
    _check_classifier(classifier, scheme, ridges, neighbours)
    if classifier != "ridge":
        dims, levels = (None,) if dims is None else dims, REFIT_LEVELS if levels is None else levels
    if classifier == "knn" and neighbours is None:
        neighbours = DEFAULT_NEIGHBOURS
    if levels is None:
        # Selection costs a run of the filter in every fold, so it joins only a grid that is wholly ours.
        levels = DEFAULT_LEVELS if dims is None and ridges is None and scheme != "loo" else (None,)
    if folds is not None and scheme != "vfold" and not nested:
        raise _does_not_apply("folds", scheme, "vfold")
    if holdout is not None and scheme != "holdout":
        raise _does_not_apply("holdout", scheme, "holdout")
    plan = Plan(
        dims=dims,
        ridges=DEFAULT_RIDGES[classifier] if ridges is None else tuple(dict.fromkeys(ridges)),
        levels=tuple(dict.fromkeys(levels)),
        levels_asked=levels_asked,
        scheme=scheme,
        folds=DEFAULT_FOLDS if folds is None else folds,
        holdout=DEFAULT_HOLDOUT if holdout is None else holdout,
        loss=loss,
        delta=delta,
        nested=nested,
        seed=seed,
        classifier=classifier,
        neighbours=tuple(dict.fromkeys(neighbours or ())),
    )
    _check_grid(plan)
    _check_scheme(plan)
    return plan


def _check_classifier(
    classifier: Classifier, scheme: Scheme, ridges: tuple[float, ...] | None, neighbours: tuple[int, ...] | None
) -> None:
    foreign, given = ("ridge", ridges) if classifier == "knn" else ("neighbours", neighbours)
    if given is not None:
        text = "{name} does not apply to {option.classifier:{classifier}}; leave it out."
        raise InputError.of("conflicting_options", text, name=option(foreign), classifier=classifier)
    if scheme == "loo" and classifier != "ridge":
        text = "Leave-one-out has a closed form only for {option.classifier:ridge}; use {option.scheme:vfold}."
        raise InputError.of("conflicting_options", text)
    if classifier == "logistic" and 0 in (ridges or ()):
        raise _out_of_range("ridge", "must be above 0 for logistic regression, which may otherwise have no best fit", 0)


def _does_not_apply(name: str, scheme: Scheme, needed: Scheme) -> InputError:
    text = "{name} does not apply to {option.scheme:{scheme}}; leave it out, or use {option.scheme:{needed}}."
    return InputError.of("conflicting_options", text, name=option(name), scheme=scheme, needed=needed)


def _out_of_range(name: str, rule: str, value: float) -> InputError:
    text = "{name} {rule}; got {value:g}."
    return InputError.of("out_of_range", text, name=option(name), rule=rule, value=value)


def _check_grid(plan: Plan) -> None:
    if plan.dims == () or not plan.settings or not plan.levels:
        raise InputError.of("empty_grid", "{option.dims}, {option.ridge} and {option.q} each need at least one value.")


def _check_scheme(plan: Plan) -> None:
    if not (0 < plan.holdout < 1 or (plan.holdout >= 1 and float(plan.holdout).is_integer())):
        raise _out_of_range("holdout", "is a share between 0 and 1, or a whole number of rows", plan.holdout)
    if plan.scheme == "loo" and plan.levels != (None,):
        raise InputError.of(
            "conflicting_options",
            "Leave-one-out cannot leave a row out of the selection, so each label would help to pick the rows "
            "that predict it; use {option.q:None}, or {option.scheme:vfold}.",
        )
