"""The threshold on the statistics W of Knockoffs-SPR, and the rows that it selects."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Mask

LEVEL_STEP = 0.02
HIGHEST_LEVEL = 0.5


@dataclass(frozen=True)
class Cut:
    threshold: float  # T; 0 when no t passes
    level: float | None  # the level really used; None when no level selected anything
    lowest_level: float  # the lowest at which T > 0; infinite when there is no W but 0
    selected: Mask


def knockoff_ratios(w: Floats) -> tuple[Floats, Floats]:
    """Each distinct t > 0 among the |W|, ascending, and (1 + #{0 < W ≤ t}) / max(#{-t ≤ W < 0}, 1)."""
    sizes = np.unique(np.abs(w[w != 0]))
    positive = np.searchsorted(np.sort(w[w > 0]), sizes, side="right")
    negative = np.searchsorted(np.sort(-w[w < 0]), sizes, side="right")
    return sizes, (1 + positive) / np.maximum(negative, 1)


def cut(w: Floats, level: float, relax: bool) -> Cut:
    """Select {-T ≤ W < 0}. With `relax`, raise the level until T > 0, and at the last keep the likelier half."""
    sizes, ratios = knockoff_ratios(w)
    lowest = float(ratios.min(initial=np.inf))
    for tried in _levels(level) if relax else [level]:
        # A level such as 1/30 may round to just under the ratio that equals it.
        passing = sizes[ratios <= tried * (1 + 1e-12)]
        if len(passing):
            return Cut(float(passing[-1]), tried, lowest, (-passing[-1] <= w) & (w < 0))
    selected = np.zeros(len(w), bool)
    if relax:
        selected[np.argsort(suspicion(w), kind="stable")[: (len(w) + 1) // 2]] = True
    return Cut(0.0, None, lowest, selected)


def suspicion(w: Floats) -> Floats:
    """Rises through the negative W, the small ones first, then through 0 and the positive W."""
    order: Floats = np.where(w < 0, -1 / (1 + np.abs(w)), w)
    return order


def _levels(level: float) -> list[float]:
    levels = [level]
    while levels[-1] < HIGHEST_LEVEL:
        levels.append(min(round(levels[-1] + LEVEL_STEP, 12), HIGHEST_LEVEL))
    return levels
