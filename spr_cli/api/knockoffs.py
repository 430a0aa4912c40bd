"""`knockoffs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, for_all_rows, given, running
from spr_cli.api.display import DataFrame, as_frame, one_line
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.data.probabilities import probabilities_from_array
from spr_cli.runs.knockoffs import run_knockoffs
from spr_cli.runs.methods import choose_method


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
        used = "and a threshold that no level holds" if self.level_used is None else f"raised to {self.level_used:g}"
        level = f"level {self.level:.3g}" + f", {used}" * (self.level_used != self.level)
        return one_line(self, f"{len(self.indices):,} of {len(self.selected):,} rows selected", level)


def knockoffs(
    features: Array,
    labels: Array,
    q: float | None = None,
    *,
    recipe: Literal["paper", "authors"] = "paper",
    probs: Array = None,
    knockoff: Literal["random", "confident"] | None = None,
    level: Literal["theorem", "plain"] | None = None,
    per_class: bool | None = None,
    relax: bool | None = None,
    keep: float | None = None,
    penalty: Literal["group", "l1"] | None = None,
    ridge: float | None = None,
    dims: int | None = None,
    intercept: bool | None = None,
    pieces: bool | None = None,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
) -> Knockoffs:
    """Run Knockoffs-SPR (Wang et al. 2023) and return every row's statistics, as `spr knockoffs` does.

    Args:
        recipe: the filter of the paper's text, or of the authors' code, which fixes every option from `knockoff` to
            `intercept`, and has no q.
        probs: your own class probabilities, in the forms that `select` takes. They choose the confident knockoffs.
        knockoff: each row's knockoff label: a random other class (the default), or the one that scores highest.
        level: the threshold's level: q(c - 2)/(2c) for c classes, as in the theorem (the default), or plain q.
        per_class: set a threshold for each class.
        relax: by default the level rises until something is selected. With False, raise NothingSelected instead.
        keep: the share of each class that SPR keeps for the fit on the other half; 0.5 unless given.
        penalty, ridge, dims, intercept, pieces: as for `path`.
        features, labels, q, unlabelled, skip_bad_rows, seed, jobs, memory: as for `select`.

    Example:
        >>> found = knockoffs(features, labels, q=0.2, level="plain")
        >>> kept_w = found.w[found.indices]
    """
    options = given(recipe=recipe, q=q, knockoff=knockoff, level=level, per_class=per_class, relax=relax, keep=keep)
    options |= given(penalty=penalty, ridge=ridge, dims=dims, intercept=intercept, pieces=pieces)
    method = choose_method("knockoffs", options)
    with running(seed, jobs, memory) as call:
        opened = call.open(features, labels, unlabelled, skip_bad_rows)
        chances = None if probs is None else probabilities_from_array(probs, opened)
        call.warn(*chances.warnings if chances else ())
        run = run_knockoffs(opened, method, call, probs=chances)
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
