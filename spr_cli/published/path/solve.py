"""The path of a table, whole or in pieces: choose the solver, follow it far enough, and keep the record."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import SWAMPED, swamped
from spr_cli.core.messages import Message
from spr_cli.core.rows import ArrayRows, Rows
from spr_cli.core.runtime.blas import blas_threads
from spr_cli.core.runtime.passes import Progress, Runner
from spr_cli.core.runtime.worker_process import call_in_worker
from spr_cli.published.path.design import Design, Response, fit_design
from spr_cli.published.path.group import HuberProblem, group_stages
from spr_cli.published.path.pieces import PIECE_RUNNER, each_piece, make_pieces
from spr_cli.published.path.result import GammaPath, Stage, Trace
from spr_cli.published.path.settings import PathSettings

SLOW_SECONDS = 60
TRACE_POINTS = 100
PIECES_FOR_A_PROCESS = 8  # fewer do not repay its start
TROUBLE = {
    "group": "The group solver reached its iteration cap before the duality gap closed",
    "l1": "The design is so near singular that rounding broke the optimality conditions",
}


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
        return _piecewise_path(rows, labels, settings, rng, runner, traced)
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


def whole_path(
    rows: Rows, labels: Labels, settings: PathSettings, runner: Runner, needed: Ints, traced: Ints | None
) -> GammaPath:
    """Follow the path until `needed[k]` rows of each class k have entered, or to its end."""
    design = fit_design(rows, settings, runner)
    if not design.ridge and design.rank >= rows.shape[0]:
        text = (
            "With {option.ridge:0}, least squares on {rank:,} independent columns fits all {rows:,} labels exactly, "
            "right or wrong, so no row ever enters the path; leave {option.ridge} out, or lower {option.dims}."
        )
        raise InputError.of("exact_fit", text, rank=design.rank, rows=rows.shape[0])
    stages = _stages(rows, labels, design, settings, runner)
    # Between the passes, BLAS threads would only spin and take their cores.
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
    if settings.penalty == "group" or isinstance(labels, Response):  # in one column, the two are the same
        return group_stages(HuberProblem(rows, labels, design, runner))
    # Imported here, since only this solver needs SciPy.
    from spr_cli.published.path.homotopy import l1_stages

    basis = runner.gather("Reading", rows, design, width=3 * rows.shape[1])
    return l1_stages(basis, design.penalty, labels.codes, labels.classes)


def _piecewise_path(
    rows: Rows, labels: Labels, settings: PathSettings, rng: np.random.Generator, runner: Runner, traced: Ints | None
) -> GammaPath:
    """A row of a small class may serve in several pieces. It gets its mean over them."""
    groups = list(make_pieces(rows, labels, rng, runner))
    pieces = [piece for _, some in groups for piece in some]
    watched = np.zeros(rows.shape[0], bool)
    watched[[] if traced is None else traced] = True
    entry, residual, visits = np.zeros((3, rows.shape[0]))
    traces, warnings = [], list[Message]()
    runner.progress("Solving the pieces", 0, len(pieces))
    in_workers = runner.jobs > 1 and len(pieces) >= 2 * PIECES_FOR_A_PROCESS and bool(sys.executable)
    work = partial(_piece_path, settings, in_workers and not runner.remote)
    solved = each_piece(work, pieces, (labels.codes, watched), (rows,), runner)
    for done, (index, path) in enumerate(zip(pieces, solved, strict=True), 1):
        entry[index] += path.entry_lambda
        residual[index] += path.residual
        if path.trace is not None:
            fresh = visits[index[path.trace.rows]] == 0
            traces.append(Trace(index[path.trace.rows[fresh]], path.trace.lambdas, path.trace.sizes[fresh]))
        visits[index] += 1
        warnings += path.warnings
        runner.progress("Solving the pieces", done, len(pieces))
    text = "In {count:,} of {total:,} pieces: {first}"
    return GammaPath(
        entry / visits,
        residual / visits,
        _on_one_grid(traces) if traces else None,
        tuple(Message(first.kind, text, count=len(warnings), total=len(pieces), first=first) for first in warnings[:1]),
        {"pieces": len(pieces), "class_groups": [[labels.names[k] for k in group] for group, _ in groups]},
    )


def _piece_path(settings: PathSettings, in_worker: bool, classes: Ints, watched: Mask, features: Floats) -> GammaPath:
    present, codes = np.unique(classes, return_inverse=True)
    labels = Labels(codes, tuple(map(str, present)))
    reduced = replace(settings, dims=settings.dims or len(present))
    traced = np.flatnonzero(watched) if watched.any() else None
    work = partial(whole_path, ArrayRows(features), labels, reduced, PIECE_RUNNER, labels.counts, traced)
    return call_in_worker(work) if in_worker else work()


def _on_one_grid(traces: list[Trace]) -> Trace:
    """Each piece has its own values of λ."""
    lambdas = np.linspace(max(t.lambdas[0] for t in traces), min(t.lambdas[-1] for t in traces), TRACE_POINTS)
    sizes = []
    for trace in traces:
        units = np.eye(len(trace.lambdas))
        weights = [np.interp(lambdas, trace.lambdas[::-1], unit[::-1], left=np.nan) for unit in units]
        sizes.append(trace.sizes @ np.array(weights, np.float32))
    return Trace(np.concatenate([trace.rows for trace in traces]), lambdas, np.concatenate(sizes))
