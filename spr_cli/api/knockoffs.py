"""`knockoffs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, for_all_rows, given, running
from spr_cli.api.display import DataFrame, as_frame, one_line
from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.labels import UNLABELLED
from spr_cli.methods.registry import choose_method
from spr_cli.runs.knockoffs import run_knockoffs


@dataclass(frozen=True, eq=False)
class Knockoffs:
    """What the published filter saw and decided. A row that was left out has NaN, and -1 for its half."""

    indices: Ints
    selected: Mask
    knockoff_label: NDArray[Any]
    half: Ints
    z: Floats
    z_knockoff: Floats
    w: Floats
    level: float  # the one that q asks for
    level_used: float | None  # None where no level selected anything, and the likelier half was kept
    warnings: tuple[str, ...]

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input."""
        names = ("knockoff_label", "half", "z", "z_knockoff", "w", "selected")
        return as_frame("row", **{name: getattr(self, name) for name in names})

    def __repr__(self) -> str:
        used = "no level held" if self.level_used is None else f"raised to {self.level_used:g}"
        level = f"level {self.level:.3g}" + f", {used}" * (self.level_used != self.level)
        return one_line(self, f"{len(self.indices):,} of {len(self.selected):,} rows selected", level)


def knockoffs(
    features: Array,
    labels: Array,
    q: float = 0.1,
    *,
    knockoff: Literal["random", "confident"] = "random",
    level: Literal["theorem", "plain"] = "theorem",
    per_class: bool = False,
    relax: bool = True,
    keep: float = 0.5,
    penalty: Literal["group", "l1"] = "group",
    ridge: float | None = None,
    dims: int | None = None,
    intercept: bool = True,
    pieces: bool = False,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
) -> Knockoffs:
    """Run Knockoffs-SPR (Wang et al. 2023) and return every row's statistics, as `spr knockoffs` does.

    Args:
        knockoff: each row's knockoff label: a random other class, or the one that scores highest.
        level: the threshold's level: q(c - 2)/(2c) for c classes, as in the theorem, or plain q.
        per_class: set a threshold for each class.
        relax: raise the level until something is selected. With False, raise NothingSelected instead.
        keep: the share of each class that SPR keeps for the fit on the other half.
        penalty, ridge, dims, intercept, pieces: as for `path`.
        features, labels, q, unlabelled, skip_bad_rows, seed, jobs, memory: as for `select`.

    Example:
        >>> found = knockoffs(features, labels, q=0.2, level="plain")
        >>> kept_w = found.w[found.indices]
    """
    options = given(q=q, knockoff=knockoff, level=level, per_class=per_class, relax=relax, keep=keep)
    options |= given(penalty=penalty, ridge=ridge, dims=dims, intercept=intercept, pieces=pieces)
    method = choose_method("knockoffs", options)
    with running(seed, jobs, memory) as call:
        run = run_knockoffs(call.open(features, labels, unlabelled, skip_bad_rows), method, call)
    if run.failure:
        raise run.failure
    dataset, statistics = run.dataset, run.statistics
    return Knockoffs(
        indices=dataset.index[run.decision.selected].astype(np.int64),
        selected=for_all_rows(dataset, run.decision.selected, False),
        knockoff_label=dataset.given.as_stored(for_all_rows(dataset, statistics.knockoff_label, UNLABELLED)),
        half=for_all_rows(dataset, statistics.half, -1),
        **{name: for_all_rows(dataset, getattr(statistics, name), np.nan) for name in ("z", "z_knockoff", "w")},
        level=run.level,
        level_used=run.level_used,
        warnings=call.texts(),
    )
