"""The way in to the path solvers."""

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.pieces import piecewise_path
from spr_cli.published.path.result import GammaPath
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.whole import whole_path

SLOW_SECONDS = 60


def gamma_path(
    rows: Rows,
    labels: Labels,
    settings: PathSettings,
    rng: np.random.Generator,
    runner: Runner,
    *,
    needed: Ints | None = None,
    traced: Ints | None = None,
) -> GammaPath:
    """The λ at which each row enters the path.

    With `needed`, the path may stop once that many rows of each class have entered; the rest then get 0.
    `traced` lists the rows whose ‖γ_i‖ is recorded along the way.
    """
    if settings.pieces:
        return piecewise_path(rows, labels, settings, rng, runner, traced)
    if settings.penalty == "l1":
        _check_memory(rows.shape, labels.classes, settings, runner.memory)
    return whole_path(rows, labels, settings, runner, labels.counts if needed is None else needed, traced)


def slow_warning(shape: tuple[int, int], classes: int, settings: PathSettings) -> Message | None:
    """What to tell the user before an exact path that will take long. The costs are those of a laptop core."""
    if settings.penalty != "l1" or settings.pieces:
        return None
    rows, rank = shape[0], _rank(shape, settings)
    knot_seconds = 3e-5 + 1e-9 * rank**2 + 2e-9 * rank**1.25 * rows**0.5
    seconds = 0.25 * rows * classes * knot_seconds
    if seconds < SLOW_SECONDS:
        return None
    wait = f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
    text = (
        "The exact l1 path of {rows:,} rows and {classes:,} classes has up to {knots:,} knots, "
        "and may take around {wait}; {option.pieces} or {option.penalty:group} is far quicker."
    )
    return Message("slow_path", text, rows=rows, classes=classes, knots=rows * classes, wait=wait)


def _rank(shape: tuple[int, int], settings: PathSettings) -> int:
    return min(*shape, settings.dims or shape[1]) + 1


def _check_memory(shape: tuple[int, int], classes: int, settings: PathSettings, memory: int) -> None:
    rank = _rank(shape, settings)
    size = 8 * shape[0] * (rank + 3 * classes) + 16 * classes * rank**2
    if size > memory:
        text = (
            "The exact l1 path of {rows:,} rows and {classes:,} classes needs {mib:,.0f} MiB, past the budget of "
            "{budget:,.0f} MiB; use {option.pieces} or {option.penalty:group}, or raise {option.memory}."
        )
        raise InputError.of(
            "over_budget", text, rows=shape[0], classes=classes, mib=size / 2**20, budget=memory / 2**20
        )
