"""Given against expected values. Rows are counted in the cells of a grid, so the picture's size has a bound."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import slices
from spr_cli.reports.html.chart import tick_step
from spr_cli.selection.select import SelectionRun
from spr_cli.selection.targets import NumberHints

CELLS, CELL = 125, 4  # along an axis, and the side of one
SAMPLE_ROWS = 100_000  # for the axes
MARGIN = 0.12
SKEWED = 10  # the largest value over the median, for logarithmic axes
OPACITIES = (0.55, 0.7, 0.85, 1.0)
DOT, CROSS = "M{} {}h0", "M{} {}m-2-2 4 4m0-4-4 4"


@dataclass(frozen=True)
class Scatter:
    low: float
    high: float
    logarithmic: bool
    tolerance: float
    counts: Ints  # by whether they are kept, and the cells of the expected and the given value
    beyond: int = 0
    left = 90
    upper = 32
    right = left + CELLS * CELL
    lower = upper + CELLS * CELL

    def place(self, values: Floats) -> Floats:
        """From 0 to 1 along an axis."""
        scale = np.log if self.logarithmic else np.positive
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values.astype(np.float64).clip(self.low, self.high)) - low) / (high - low))

    def _points(self, expected: Floats, given: Floats) -> list[tuple[float, float]]:
        x, y = self.left + CELLS * CELL * self.place(expected), self.lower - CELLS * CELL * self.place(given)
        return list(zip(x.round(1).tolist(), y.round(1).tolist(), strict=True))

    @property
    def band(self) -> str:
        along = (np.geomspace if self.logarithmic else np.linspace)(self.low, self.high, CELLS)
        edge = self._points(along, along + self.tolerance) + self._points(along, along - self.tolerance)[::-1]
        return " ".join(f"{x},{y}" for x, y in edge)

    @property
    def ticks(self) -> list[tuple[float, float, str]]:
        if self.logarithmic:
            powers = 10.0 ** np.arange(math.floor(math.log10(self.low)), math.log10(self.high))
            values = np.outer(powers, [1, 3]).ravel() if len(powers) < 4 else powers[:: len(powers) // 8 + 1]
        else:
            step = tick_step(self.high - self.low)
            values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = values[(values >= self.low) & (values <= self.high)]
        return [(*at, _short(value)) for at, value in zip(self._points(values, values), values.tolist(), strict=True)]

    @property
    def layers(self) -> list[tuple[bool, float, str]]:
        """Whether the rows are kept, how strongly they are drawn, and their marks as an SVG path."""
        strengths = np.log(self.counts.clip(1)) / np.log(self.counts.max() + 1)
        levels = np.where(self.counts, (strengths * len(OPACITIES)).astype(int), -1)
        return [
            (kept, opacity, "".join(map((DOT if kept else CROSS).format, self.left + x, self.lower - y)))
            for level, opacity in enumerate(OPACITIES)
            for kept in (True, False)
            for x, y in [np.argwhere(levels[int(kept)] == level).T * CELL + CELL // 2]
            if len(x)
        ]


def _short(value: float) -> str:
    size, mark = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= 10 * each[0]), (1, ""))
    return f"{value / size:,.10g}{mark}"


def given_against_expected(run: SelectionRun) -> Scatter | None:
    hints = run.hints
    if not isinstance(hints, NumberHints) or np.isnan(hints.scores.expected).all():
        return None
    index, expected, kept = hints.dataset.index, hints.scores.expected, np.zeros(run.dataset.stored_rows, bool)
    kept[run.dataset.index] = run.cut.selected

    def given(rows: Ints) -> Floats:
        return hints.target.values[run.dataset.stored_labels[rows]]

    # The axes are for the likely values, or one wild label would squeeze all the others into a corner.
    some = slice(None, None, len(index) // SAMPLE_ROWS + 1)
    likely = np.r_[expected[some], given(index[some][kept[index[some]]])].astype(np.float64)
    low, median, high = np.nanpercentile(likely, [0.05, 50, 99.95]).tolist()
    least = float(np.percentile(given(index[some]), 0.05))
    tolerance, logarithmic = hints.target.tolerance, least > 0 and high > SKEWED * max(median, least)
    if logarithmic:
        low = max(low, least)  # an expected value may be under 0
        low, high = low / (high / low) ** MARGIN, high * (high / low) ** MARGIN
    else:
        low, high = low - (margin := max(MARGIN * (high - low), tolerance)), high + margin
    plot, beyond = Scatter(low, high, logarithmic, tolerance, np.zeros((2, CELLS, CELLS), np.int64)), 0
    for part in slices(len(index)):
        known = ~np.isnan(expected[part])
        rows = index[part][known]
        both = np.stack([expected[part][known], given(rows)])
        beyond += int(((both < low) | (both > high)).any(axis=0).sum())
        x, y = (plot.place(both) * CELLS).astype(int).clip(max=CELLS - 1)
        plot.counts.reshape(-1)[:] += np.bincount((kept[rows] * CELLS + x) * CELLS + y, minlength=plot.counts.size)
    return replace(plot, beyond=beyond)
