"""What to try, and how to judge it."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from spr_cli.errors import InputError

Scheme = Literal["holdout", "vfold", "loo"]
Loss = Literal["zero-one", "squared"]

DEFAULT_RIDGES = (0.001, 0.1, 1.0)
DEFAULT_LEVELS = (None, 0.1)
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
) -> Plan:
    """Fill in what the user left open, and refuse what cannot be done."""
    scheme = scheme or ("vfold" if holdout is None else "holdout")
    levels_asked = levels is not None
    if levels is None:
        # Selection costs a run of the filter in every fold, so it joins only a grid that is wholly ours.
        levels = DEFAULT_LEVELS if dims is None and ridges is None and scheme != "loo" else (None,)
    if folds is not None and scheme != "vfold" and not nested:
        raise InputError(f"--folds does not apply to --scheme {scheme}; leave it out, or use --scheme vfold.")
    if holdout is not None and scheme != "holdout":
        raise InputError(f"--holdout does not apply to --scheme {scheme}; leave it out, or use --scheme holdout.")
    plan = Plan(
        dims=dims,
        ridges=DEFAULT_RIDGES if ridges is None else tuple(dict.fromkeys(ridges)),
        levels=tuple(dict.fromkeys(levels)),
        levels_asked=levels_asked,
        scheme=scheme,
        folds=DEFAULT_FOLDS if folds is None else folds,
        holdout=DEFAULT_HOLDOUT if holdout is None else holdout,
        loss=loss,
        delta=delta,
        nested=nested,
        seed=seed,
    )
    _check_grid(plan)
    _check_scheme(plan)
    return plan


def _check_grid(plan: Plan) -> None:
    if plan.dims == () or not plan.ridges or not plan.levels:
        raise InputError("--dims, --ridge and --q each need at least one value.")
    for dims in plan.dims or ():
        if dims is not None and dims < 1:
            raise InputError(f"--dims takes whole numbers from 1 upward, or all; got {dims}.")
    for ridge in plan.ridges:
        if not 0 <= ridge < math.inf:
            raise InputError(f"--ridge takes finite numbers from 0 upward; got {ridge:g}.")
    for q in plan.levels:
        if q is not None and not 0 < q < 1:
            raise InputError(f"--q takes numbers strictly between 0 and 1, or none to train on all rows; got {q:g}.")


def _check_scheme(plan: Plan) -> None:
    for option, value, choices in (("--scheme", plan.scheme, Scheme), ("--loss", plan.loss, Loss)):
        if value not in get_args(choices):
            raise InputError(f"{option} is one of {', '.join(get_args(choices))}; got {value!r}.")
    if plan.folds < 2:
        raise InputError(f"--folds must be at least 2; got {plan.folds}.")
    if not (0 < plan.holdout < 1 or (plan.holdout >= 1 and float(plan.holdout).is_integer())):
        raise InputError(f"--holdout is a share between 0 and 1, or a whole number of rows; got {plan.holdout:g}.")
    if not 0 < plan.delta < 1:
        raise InputError(f"--delta must lie strictly between 0 and 1; got {plan.delta:g}.")
    if plan.scheme == "loo" and plan.levels != (None,):
        raise InputError(
            "Leave-one-out cannot leave a row out of the selection, so each label would help to pick the rows "
            "that predict it; use --q none, or --scheme vfold."
        )
