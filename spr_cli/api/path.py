"""`path`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spr_cli.api.calls import Array, for_all_rows, given, running
from spr_cli.api.display import DataFrame, as_frame, one_line
from spr_cli.core.arrays import Floats, Ints
from spr_cli.runs.methods import choose_method
from spr_cli.runs.path import run_path


@dataclass(frozen=True, eq=False)
class Ranking:
    """The order in which rows stop fitting. Indices and per-row arrays refer to the input as it was given."""

    order: Ints  # the labelled rows, most suspect first
    entry_lambda: Floats  # 0 for a row that never enters, NaN for one that was left out
    rank: Ints  # from 1; 0 for a row that was left out
    warnings: tuple[str, ...]

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input."""
        return as_frame("row", entry_lambda=self.entry_lambda, rank=self.rank)

    def __repr__(self) -> str:
        first = ", ".join(map(str, self.order[:5].tolist()))
        return one_line(self, f"{len(self.order):,} of {len(self.rank):,} rows ranked", f"most suspect: {first}")


def path(
    features: Array,
    labels: Array,
    *,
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
) -> Ranking:
    """Rank the rows by the γ path of Scalable Penalized Regression (Wang et al. 2022), as `spr path` does.

    Args:
        penalty: "group" penalises each row's error as a whole; "l1" each entry, solved exactly.
        ridge: in mean eigenvalues of the standardised features. None chooses one from the shape.
        dims: keep only this many principal components.
        intercept: fit an intercept.
        pieces: solve the path in parallel, in small class-balanced pieces.
        features, labels, unlabelled, skip_bad_rows, seed, jobs, memory: as for `select`.

    Example:
        >>> worst_twenty = path(features, labels).order[:20]
    """
    method = choose_method("spr", given(penalty=penalty, ridge=ridge, dims=dims, intercept=intercept, pieces=pieces))
    with running(seed, jobs, memory) as call:
        run = run_path(call.open(features, labels, unlabelled, skip_bad_rows), method, call)
    return Ranking(
        order=run.dataset.index[run.path.order].astype(np.int64),
        entry_lambda=for_all_rows(run.dataset, run.path.entry_lambda, np.nan),
        rank=for_all_rows(run.dataset, run.path.rank, 0),
        warnings=call.texts(),
    )
