"""The two signs of W in each half, with the threshold."""

from typing import TYPE_CHECKING

import numpy as np

from spr_cli.core.arrays import Floats, Mask
from spr_cli.published.knockoffs import KnockoffCut, knockoff_ratios
from spr_cli.reports.files.outputs import Output
from spr_cli.reports.plots.figures import drawing
from spr_cli.reports.plots.path import BLUE, ORANGE
from spr_cli.selection.knockoffs import KnockoffsRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BINS = 70
CURVE_POINTS = 400


def plot_knockoffs(output: Output, run: KnockoffsRun) -> None:
    """A column for each half: the histograms, and under them the ratio that T must keep under the level."""
    w, level = run.statistics.w, run.level
    wrong = None if run.truth is None else (run.truth >= 0) & (run.truth != run.dataset.labels.codes)
    edges = np.linspace(0, max(float(np.abs(w).max()), 1e-3), BINS + 1)
    in_pieces = run.thresholds[0].piece is not None
    with drawing(output, 11, 6.5) as figure:
        grid = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=(2, 1))
        for half, (counts, ratios) in enumerate(grid.T):
            rows = (run.statistics.half == half) & ~run.scores.undecided
            cuts = [threshold.cut for threshold in run.thresholds if threshold.half == half]
            _draw_signs(counts, w[rows], None if wrong is None else wrong[rows], edges)
            _draw_ratio(ratios, w[rows], level)
            for axes in (counts, ratios):
                for found in (found for found in cuts if found.threshold):
                    axes.axvline(found.threshold, color="black", linewidth=1, alpha=max(len(cuts) ** -0.5, 0.1))
            kept = f"{np.count_nonzero(run.cut.selected[rows]):,} of {np.count_nonzero(rows):,} selected"
            counts.set_title(f"Half {half}: {kept}\n{_describe(cuts, in_pieces)}", loc="left")
        grid[0, 0].set_ylabel("Rows")
        grid[1, 0].set_ylabel("(1 + positives) / negatives")
        grid[1, 0].legend(loc="upper right", framealpha=1, edgecolor="none")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)


def _draw_signs(axes: "Axes", w: Floats, wrong: Mask | None, edges: Floats) -> None:
    negative, positive = np.histogram(-w[w < 0], edges)[0], np.histogram(w[w > 0], edges)[0]
    axes.stairs(negative, edges, fill=True, color=BLUE, alpha=0.55, label="W < 0: the label fits better")
    axes.stairs(-positive, edges, fill=True, color=ORANGE, alpha=0.55, label="W > 0: the knockoff fits better")
    if wrong is not None:
        axes.stairs(np.histogram(-w[wrong & (w < 0)], edges)[0], edges, color="#222222", label="truly wrong labels")
        axes.stairs(-np.histogram(w[wrong & (w > 0)], edges)[0], edges, color="#222222")
    axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,g}")


def _draw_ratio(axes: "Axes", w: Floats, level: float) -> None:
    sizes, ratios = knockoff_ratios(w)
    step = max(len(sizes) // CURVE_POINTS, 1)
    axes.plot(sizes[::step], ratios[::step], color="#555555", label="all classes, up to |W|")
    axes.axhline(level, color=ORANGE, linestyle="--", linewidth=1, label=f"first level tried, {level:.3g}")
    axes.set(xlabel="|W|", ylim=(0, max(0.6, 1.2 * level)))


def _describe(cuts: list[KnockoffCut], in_pieces: bool) -> str:
    found = [one for one in cuts if one.threshold]
    if len(cuts) > 1:
        return f"a threshold for {len(found):,} of {len(cuts):,} classes" + " in pieces" * in_pieces
    return f"T = {found[0].threshold:.3g}, at level {found[0].level:.3g}" if found else "no threshold holds"
