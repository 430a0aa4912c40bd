"""‖γ_i‖ against λ, over a histogram of where the rows enter."""

from typing import TYPE_CHECKING

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.published.path.result import GammaPath, Trace
from spr_cli.reports.files.outputs import Output
from spr_cli.reports.plots.figures import drawing
from spr_cli.selection.path import PathRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRACED_ROWS = 100_000
DRAWN_ROWS = 3000  # shared between the colours
FIRST_ROWS = 20  # always drawn, since a sample would miss the few that stand out
BINS = 80
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"

Group = tuple[str, str, Mask]  # name, colour, rows


def rows_to_trace(total: int) -> Ints:
    """Its own generator, so that asking for a plot does not change the result."""
    return np.sort(np.random.default_rng(0).choice(total, min(total, TRACED_ROWS), replace=False))


def _groups(run: PathRun) -> list[Group]:
    if run.truth is None:
        return [("kept by SPR", BLUE, ~run.flagged), ("flagged by SPR", ORANGE, run.flagged)]
    clean, unknown = run.truth == run.dataset.labels.codes, run.truth == UNLABELLED
    return [("clean", BLUE, clean), ("wrong label", ORANGE, ~clean & ~unknown), ("truth unknown", GREY, unknown)]


def plot_path(output: Output, run: PathRun) -> None:
    path, groups = run.path, [group for group in _groups(run) if group[2].any()]
    assert path.trace is not None
    title = f"The {run.settings.penalty} path{', in pieces' * run.settings.pieces}"
    top = max(float(path.trace.lambdas[0]), float(path.entry_lambda.max()), 1e-3)
    with drawing(output, 9, 6.5) as figure:
        curves, entries = figure.subplots(2, sharex=True, height_ratios=(2.2, 1))
        drawn = _draw_curves(curves, path, path.trace, groups)
        for name, colour, rows in groups:
            counts, edges = np.histogram(path.entry_lambda[rows], BINS, (0, top))
            entries.stairs(counts, edges, fill=True, color=colour, alpha=0.55, label=f"{name} ({rows.sum():,})")
        total = len(path.entry_lambda)
        sample = f"{drawn:,} of {total:,} rows drawn" if drawn < total else f"{total:,} rows"
        curves.set_title(f"{title}: {sample}", loc="left")
        curves.set_ylabel("‖γᵢ‖, the row's own error")
        curves.legend(*entries.get_legend_handles_labels(), loc="upper left", frameon=False)
        entries.set(xlim=(1.02 * top, 0), ylabel="Rows entering (all)")
        entries.set_xlabel("λ, falling: the most suspect rows enter first")


def _draw_curves(axes: "Axes", path: GammaPath, trace: Trace, groups: list[Group]) -> int:
    from matplotlib.collections import LineCollection
    from matplotlib.colors import to_rgba

    rng = np.random.default_rng(0)
    first = path.rank[trace.rows] <= FIRST_ROWS
    each = DRAWN_ROWS if len(trace.rows) <= DRAWN_ROWS else DRAWN_ROWS // len(groups)
    lines, colours = [], []
    for _, colour, rows in groups:
        members = np.flatnonzero(rows[trace.rows])
        shown = np.union1d(rng.permutation(members)[:each], members[first[members]])
        faint = float(np.clip(4 / np.sqrt(len(shown) + 1), 0.08, 0.8))
        lines += [_line(trace.lambdas, trace.sizes[place], path.entry_lambda[trace.rows[place]]) for place in shown]
        colours += [to_rgba(colour, max(faint, 0.6 * first[place])) for place in shown]
    order = rng.permutation(len(lines))  # so that no colour lies on top
    collection = LineCollection([lines[k] for k in order], colors=[colours[k] for k in order], linewidths=0.6)
    collection.set_rasterized(True)
    axes.add_collection(collection)
    axes.set_ylim(0, 1.05 * max(float(np.nanmax(trace.sizes)), 1e-3))
    return len(lines)


def _line(lambdas: Floats, sizes: Floats, entry: float) -> Floats:
    """From the row's own entry, which lies between two grid points."""
    later = lambdas < entry
    return np.vstack([(entry, 0), np.column_stack([lambdas[later], sizes[later]])])
