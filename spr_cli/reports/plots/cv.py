"""The errors of the candidates: against the number of dimensions, and against q."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from spr_cli.reports.files.outputs import Output
from spr_cli.reports.plots.figures import drawing, literal
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.result import Candidate, Choice
from spr_cli.tuning.cv.warnings import best_by_answers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 12
MOST_SERIES = 4  # past this, each embedding is drawn only at its best q
MOST_LINES = 6


def plot_errors(output: Output, choice: Choice, plan: Plan) -> None:
    """A panel for each of the dimensions and q that varies, and one for the answers if there are any."""
    scored = [candidate for candidate in choice.candidates if candidate.e_val is not None]
    by_q = len({one.q for one in scored}) > 1
    by_dims = len({(one.features, one.dims) for one in scored}) > len({one.features for one in scored}) or not by_q
    by_answers = any(one.e_verified is not None for one in scored)
    count, error = by_dims + by_q + by_answers, f"{'0/1' if plan.loss == 'zero-one' else 'Squared'} error"
    with drawing(output, 2 + 5 * count, 6) as figure:
        figure.suptitle(f"{plan.title.capitalize()} of {plan.classifier_name}")
        panels = iter(figure.subplots(1, count, squeeze=False)[0])
        if by_dims:
            _draw_dims(axes := next(panels), scored, choice)
            _finish(axes, f"{error} against the given labels")
        if by_q:
            _draw_levels(axes := next(panels), scored, lambda one: (one.e_val, one.se))
            _finish(axes, f"{error} against the given labels")
        if by_answers:
            _draw_levels(axes := next(panels), scored, lambda one: (one.e_verified, one.se_verified))
            _mark_best_by_answers(axes, scored)
            _finish(axes, f"{error} against the answers")


def _best(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda one: (not one.chosen, one.e_val))


def _level(q: float | None) -> str:
    return "all rows" if q is None else f"q = {q:g}"


def _levels(scored: list[Candidate]) -> list[float | None]:
    return sorted({one.q for one in scored}, key=lambda q: q or 1)


def _draw_dims(axes: "Axes", scored: list[Candidate], choice: Choice) -> None:
    """A colour for each embedding and q, at its best setting. The other settings are faint, where they are few."""
    names = list(dict.fromkeys(one.features for one in scored))
    pairs = list(dict.fromkeys((one.features, one.q) for one in scored))
    if len(pairs) > MOST_SERIES:
        pairs = [(name, _best([one for one in scored if one.features == name]).q) for name in names]
    settings = list(dict.fromkeys(one.setting for one in scored))
    faint = 0 < len(pairs) * (len(settings) - 1) <= MOST_LINES
    for number, (name, q) in enumerate(pairs):
        series, colour = [one for one in scored if (one.features, one.q) == (name, q)], f"C{number}"
        for setting in dict.fromkeys(one.setting for one in series):
            figures = [(one.dims, one.e_in, one.e_val, one.se) for one in series if one.setting == setting]
            dims, e_in, e_val, se = np.array(figures).T
            if setting == _best(series).setting:
                label = f"{literal(name)}: " * (len(names) > 1) + f"{_level(q)}, {setting}"
                axes.plot(dims, e_in, "x--", color=colour, linewidth=1, markersize=4)
                axes.errorbar(dims, e_val, se, fmt="o-", color=colour, markersize=4, capsize=2, label=label)
            elif faint:
                axes.plot(dims, e_val, ".-", color=colour, linewidth=0.8, markersize=3, alpha=0.3)
    axes.plot([], "x--", color="0.3", linewidth=1, markersize=4, label="training error, E_in")
    if faint:
        axes.plot([], ".-", color="0.3", linewidth=0.8, alpha=0.3, label="validation, other settings")
    if choice.baseline <= axes.get_ylim()[1]:
        axes.axhline(choice.baseline, color="0.5", linestyle=":", label="ignoring the features")
    if (winner := choice.winner) and winner.e_val is not None:
        _mark(axes, winner.dims, winner.e_val, f"chosen: {winner.dims:,} dimensions, {winner.e_val:.3f}")
    _label_dims(axes, sorted({one.dims for one in scored}))


def _draw_levels(
    axes: "Axes", scored: list[Candidate], error: Callable[[Candidate], tuple[float | None, float | None]]
) -> None:
    """A line for each embedding, or with only one for each setting, through its lowest validation error at each q."""
    several, settings = len({one.features for one in scored}) > 1, len({one.setting for one in scored})
    lines: dict[str, list[Candidate]] = {}
    for one in scored:
        name = one.features if several else one.setting if settings <= MOST_LINES else "the best at each q"
        lines.setdefault(name, []).append(one)
    levels = _levels(scored)
    for number, (name, members) in enumerate(lines.items()):
        groups = ([one for one in members if one.q == q] for q in levels)
        best = [_best(group) for group in groups if group]
        places = np.array([levels.index(one.q) for one in best]) + 0.2 * (number - (len(lines) - 1) / 2) / len(lines)
        errors, se = np.array([error(one) for one in best], float).T
        colour = f"C{number if several else 9 - number}"  # the first colours mean levels in the other panel
        axes.errorbar(places, errors, se, fmt="o-", color=colour, markersize=4, capsize=2, label=literal(name))
        for one, place, value in zip(best, places, errors, strict=True):
            if one.chosen:
                _mark(axes, place, value, f"chosen: {_level(one.q)}, {value:.3f}")
    ticks = ["all rows" if q is None else f"{q:g}" for q in levels]
    axes.set_xticks(range(len(levels)), ticks, rotation=90 * (len(levels) > MOST_TICKS // 2 + 2))
    axes.set_xlabel("q, the level at which training rows are selected")


def _mark_best_by_answers(axes: "Axes", scored: list[Candidate]) -> None:
    """The lines go through the best by the given labels, so it need not lie on one."""
    best = best_by_answers(scored)
    if best and best.e_verified is not None and not best.chosen:
        name = f"{literal(best.features)}, " * (len({one.features for one in scored}) > 1)
        label = f"best by answers: {name}{best.dims:,} dimensions, {best.setting}, {best.e_verified:.3f}"
        place = _levels(scored).index(best.q)
        axes.plot(place, best.e_verified, "D", color="none", markeredgecolor="black", markersize=10, label=label)


def _mark(axes: "Axes", x: float, y: float, label: str) -> None:
    axes.plot(x, y, "*", color="gold", markeredgecolor="black", markersize=16, zorder=10, label=label)


def _finish(axes: "Axes", error: str) -> None:
    axes.set_ylabel(f"{error}, ± s.e.")
    axes.grid(alpha=0.2)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), frameon=False, fontsize="small")


def _label_dims(axes: "Axes", dims: list[int]) -> None:
    axes.set_xscale("log")
    axes.minorticks_off()
    gap = np.log(dims[-1] / dims[0]) / MOST_TICKS
    ticks = [dims[-1]]
    for value in reversed(dims[:-1]):
        if np.log(ticks[-1] / value) > gap:
            ticks.append(value)
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xlabel("Number of features (dimensions kept by PCA)")
