"""The path of one table taken whole: choose the solver, follow it far enough, and keep the record."""

from collections.abc import Iterator

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import SWAMPED, swamped
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Progress, Runner
from spr_cli.published.path.design import INLINE_VALUES, Design, InlineRunner, fit_design
from spr_cli.published.path.group import group_stages
from spr_cli.published.path.huber import HuberProblem
from spr_cli.published.path.result import GammaPath, Stage, Trace
from spr_cli.published.path.settings import PathSettings

TROUBLE = {
    "group": "The group solver reached its iteration cap before the duality gap closed",
    "l1": "The design is so near singular that rounding broke the optimality conditions",
}


def whole_path(
    rows: Rows, labels: Labels, settings: PathSettings, runner: Runner, needed: Ints, traced: Ints | None
) -> GammaPath:
    """Follow the path until `needed[k]` rows of each class k have entered, or to its end."""
    if rows.shape[0] * rows.shape[1] <= INLINE_VALUES:
        runner = InlineRunner(runner.jobs, runner.memory, runner.progress)
    design = fit_design(rows, settings, runner)
    if not design.ridge and design.rank >= rows.shape[0]:
        text = (
            "With {option.ridge:0}, least squares on {rank:,} independent columns fits all {rows:,} labels exactly, "
            "right or wrong, so no row ever enters the path; leave {option.ridge} out, or lower {option.dims}."
        )
        raise InputError.of("exact_fit", text, rank=design.rank, rows=rows.shape[0])
    stages = _stages(rows, labels, design, settings, runner)
    # The passes have their own threads. Between them, BLAS threads would only spin and take their cores.
    with blas_threads(1):
        return _record(stages, labels, design, settings, runner.progress, needed, traced)


def _record(
    stages: Iterator[Stage],
    labels: Labels,
    design: Design,
    settings: PathSettings,
    progress: Progress,
    needed: Ints,
    traced: Ints | None,
) -> GammaPath:
    lambdas, sizes, unconverged = [], [], []
    for stage in stages:
        if traced is not None:
            lambdas.append(stage.lam)
            sizes.append(stage.gamma[traced].astype(np.float32))
        if not stage.converged:
            unconverged.append(stage.lam)
        entered = np.minimum(np.bincount(labels.codes[stage.entry_lambda > 0], minlength=labels.classes), needed)
        progress("Following the path", int(entered.sum()), int(needed.sum()))
        if (entered == needed).all():
            break
    progress("Following the path", int(needed.sum()), int(needed.sum()))
    return GammaPath(
        stage.entry_lambda,
        stage.residual,
        None if traced is None else Trace(traced, np.array(lambdas), np.column_stack(sizes)),
        tuple(_warnings(design, settings, unconverged, bool(needed.any()) and not entered.any())),
        {
            "ridge": design.ridge,
            "design_rank": design.rank,
            "last_lambda": stage.lam,
            "knots" if settings.penalty == "l1" else "iterations": stage.steps,
        },
    )


def _warnings(design: Design, settings: PathSettings, unconverged: list[float], empty: bool) -> Iterator[Message]:
    if not len(design.spreads):
        yield Message("constant_features", "Every feature is constant, so the ranking says nothing about the labels.")
    if swamped(design.spreads):
        yield SWAMPED
    if empty:
        yield Message(
            "exact_fit",
            "The fit reproduces every label, so no row enters the path and the ranking is arbitrary; "
            "check that the labels are not among the features, or raise {option.ridge}.",
        )
    if unconverged:
        text = (
            "{cause}, first at λ = {lam:.3g}, so later entries are approximate; "
            "a larger {option.ridge} or fewer {option.dims} makes the problem easier."
        )
        yield Message("not_converged", text, cause=TROUBLE[settings.penalty], lam=float(unconverged[0]))


def _stages(rows: Rows, labels: Labels, design: Design, settings: PathSettings, runner: Runner) -> Iterator[Stage]:
    if settings.penalty == "group":
        return group_stages(HuberProblem(rows, labels, design, runner))
    # Imported here, since only this solver needs SciPy.
    from spr_cli.published.path.homotopy import l1_stages

    basis = runner.gather("Reading", rows, design, width=3 * rows.shape[1])
    return l1_stages(basis, design.penalty, labels.codes, labels.classes)
