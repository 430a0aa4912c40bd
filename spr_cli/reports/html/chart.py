"""The share of wrong labels against the rows kept, laid out for an SVG of fixed size."""

import math
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.reports.html.words import count, share
from spr_cli.selection.select import SelectionRun

POINTS = 240
HINTS = 60
FEWEST_ROWS = 20  # a share of fewer rows jumps about too much to draw


@dataclass(frozen=True)
class Curve:
    kind: str  # estimated, measured or checked
    kept: Ints
    share: Floats

    def at(self, kept: float) -> float:
        return float(np.interp(kept, self.kept, self.share, left=math.nan, right=math.nan))


@dataclass(frozen=True)
class Chart:
    curves: list[Curve]
    rows: int
    top: float  # the largest share on the axis
    width = 900
    height = 380
    left = 56
    right = 830
    upper = 28
    lower = 330

    def x(self, kept: float) -> float:
        return round(self.left + (self.right - self.left) * kept / self.rows, 1)

    def y(self, value: float) -> float:
        return round(self.lower - (self.lower - self.upper) * min(value / self.top, 2), 1)

    def points(self, curve: Curve) -> str:
        pairs = zip(curve.kept.tolist(), curve.share.tolist(), strict=True)
        return " ".join(f"{self.x(kept)},{self.y(value)}" for kept, value in pairs)

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self.x(kept), count(kept)) for kept in range(0, self.rows + 1, max(int(tick_step(self.rows)), 1))]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        step = tick_step(self.top)
        return [(self.y(k * step), f"{100 * k * step:g}%") for k in range(int(self.top / step + 1e-9) + 1)]

    @property
    def hints(self) -> list[tuple[float, float, str]]:
        """Strips that give the figures under the pointer: where each starts, its width and its text."""
        width, hints = (self.right - self.left) / HINTS, []
        for strip in range(HINTS):
            kept = round((strip + 0.5) * self.rows / HINTS)
            figures = ", ".join(f"{curve.kind} {share(curve.at(kept))}" for curve in self.curves)
            hints.append((round(self.left + strip * width, 1), round(width, 1), f"{count(kept)} rows: {figures}"))
        return hints


def fsr_chart(run: SelectionRun) -> Chart | None:
    """None when the method gives no estimate and no true label is known."""
    curves = [curve for curve in (_estimated(run), _measured(run), _checked(run)) if curve and len(curve.kept) > 1]
    if not curves:
        return None
    # The axis is for the part near q, so a curve may leave by the top. Each must still come into view.
    q, rows = run.settings.q or 0, len(run.dataset.index)
    reach = max(float(curve.share[curve.kept >= curve.kept[-1] / 10].max()) for curve in curves)
    needed = max(q, run.measured.fsr if run.measured else 0, *(float(curve.share.min()) for curve in curves))
    top = min(max(min(reach, 4 * needed if q else 1), 1.25 * needed, 0.01), 1)
    return Chart(curves, rows, min(math.ceil(top / tick_step(top) - 1e-9) * tick_step(top), 1))


def tick_step(span: float) -> float:
    """A round distance between ticks, for at most six of them."""
    unit = 10.0 ** math.floor(math.log10(span / 6))
    return next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6 + 1e-9)


def _thinned(kind: str, kept: Ints, shares: Floats) -> Curve:
    usable = np.isfinite(shares) & (kept >= min(FEWEST_ROWS, kept.max(initial=0) // 4 + 1))
    kept, shares = kept[usable], shares[usable].clip(0, 1)
    if len(kept) > POINTS:
        places = np.unique(np.searchsorted(kept, np.linspace(kept[0], kept[-1], POINTS)))
        kept, shares = kept[places], shares[places]
    return Curve(kind, kept, shares)


def _ranked(run: SelectionRun) -> Ints:
    judged = np.flatnonzero(~run.scores.undecided)
    return judged[np.argsort(run.scores.suspicion[judged], kind="stable")]


def _estimated(run: SelectionRun) -> Curve | None:
    """The method's own, as the answers leave it. It gives way to the lists that a sample tested."""
    curve = run.cut.curve
    if run.proof and len(run.proof.ladder) > 1:
        return None
    if run.figures and (curve or run.proof):
        order = _ranked(run)
        kept = np.arange(1, len(order) + 1)
        return _thinned("checked" if run.proof else "estimated", kept, np.cumsum(run.figures.doubt[order]) / kept)
    return None if curve is None else _thinned("estimated", curve.kept, curve.estimated_fsr)


def _measured(run: SelectionRun) -> Curve | None:
    if run.truth is None:
        return None
    order = _ranked(run)
    truth = run.dataset.as_judged(order, run.truth[order])
    known = truth != UNLABELLED
    seen, wrong = np.cumsum(known), np.cumsum(known & (truth != run.dataset.labels.codes[order]))
    return _thinned("measured", np.flatnonzero(seen) + 1, wrong[seen > 0] / seen[seen > 0])


def _checked(run: SelectionRun) -> Curve | None:
    proof = run.proof
    if proof is None:
        return None
    rungs = [rung for rung in proof.ladder if rung.size]
    return Curve("checked", np.array([rung.size for rung in rungs]), np.array([rung.estimated_fsr for rung in rungs]))
