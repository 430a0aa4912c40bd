"""E_in and the validation error against the number of dimensions."""

from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from spr_cli.publish.outputs import Output
from spr_cli.reports.plots.figures import drawing, literal
from spr_cli.validation.plan import Plan
from spr_cli.validation.result import Candidate, Choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MOST_TICKS = 12


def plot_errors(output: Output, choice: Choice, plan: Plan) -> None:
    """A colour for each embedding and q, at its best ridge. The other ridges are faint."""
    scored = [candidate for candidate in choice.candidates if candidate.e_val is not None]
    with drawing(output, 10, 5.2) as figure:
        axes = figure.subplots()
        legend = []
        for number, (embedding, q) in enumerate(dict.fromkeys((one.features, one.q) for one in scored)):
            series = [one for one in scored if (one.features, one.q) == (embedding, q)]
            line, ridge = _draw_series(axes, series, f"C{number}")
            name = f"{literal(embedding)}\n" if len({one.features for one in scored}) > 1 else ""
            legend.append((line, f"{name}{'all rows' if q is None else f'q = {q:g}'}, ridge {ridge:g}"))
        legend += _draw_key(axes, choice, plan)
        _label_axes(axes, sorted({one.dims for one in scored}), plan)
        figure.legend(*zip(*legend, strict=True), loc="outside right upper", frameon=False)


def _draw_series(axes: "Axes", series: list[Candidate], colour: str) -> tuple["Line2D", float]:
    best = min(series, key=lambda one: (not one.chosen, one.e_val)).ridge
    for ridge, group in groupby(sorted(series, key=lambda one: one.ridge), key=lambda one: one.ridge):
        dims, e_in, e_val, se = np.array([(one.dims, one.e_in, one.e_val, one.se) for one in group]).T
        if ridge == best:
            axes.plot(dims, e_in, "x--", color=colour, linewidth=1, markersize=4)
            line = axes.errorbar(dims, e_val, se, fmt="o-", color=colour, markersize=4, capsize=2).lines[0]
        else:
            axes.plot(dims, e_val, ".-", color=colour, linewidth=0.8, markersize=3, alpha=0.3)
    return line, best


def _draw_key(axes: "Axes", choice: Choice, plan: Plan) -> list[tuple["Line2D", str]]:
    key = [
        (axes.plot([], "o-", color="0.3", markersize=4)[0], "validation error ± s.e."),
        (axes.plot([], "x--", color="0.3", linewidth=1, markersize=4)[0], "training error, E_in"),
    ]
    if len(plan.ridges) > 1:
        key.append((axes.plot([], ".-", color="0.3", linewidth=0.8, alpha=0.3)[0], "validation, other ridges"))
    if choice.baseline <= axes.get_ylim()[1]:
        key.append((axes.axhline(choice.baseline, color="0.5", linestyle=":"), "ignoring the features"))
    if (winner := choice.winner) and winner.e_val is not None:
        (star,) = axes.plot(winner.dims, winner.e_val, "*", color="gold", markeredgecolor="black", markersize=16)
        star.set_zorder(10)
        key.append((star, f"chosen: {winner.dims:,} dimensions, {winner.e_val:.3f}"))
    return key


def _label_axes(axes: "Axes", dims: list[int], plan: Plan) -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    gap = np.log(dims[-1] / dims[0]) / (2 * MOST_TICKS)
    ticks = [dims[-1]]
    for value in reversed(dims[:-1]):
        if np.log(ticks[-1] / value) > gap:
            ticks.append(value)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xlabel("Number of features (dimensions kept by PCA)")
    axes.set_ylabel(f"{'0/1' if plan.loss == 'zero-one' else 'Squared'} error against the given labels")
    axes.set_title(plan.title.capitalize(), loc="left")
    axes.grid(alpha=0.2)
