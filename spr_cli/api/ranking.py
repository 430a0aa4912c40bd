"""`path`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spr_cli.api.calls import Array, announce, as_given, before_the_work, checked, running
from spr_cli.arrays import Floats, Ints
from spr_cli.methods.published.path.settings import PathSettings
from spr_cli.methods.published.path.solve import gamma_path
from spr_cli.sources import dataset_from_arrays


@dataclass(frozen=True, eq=False)
class Ranking:
    """The order in which rows stop fitting. Indices and per-row arrays refer to the input as it was given."""

    order: Ints  # the labelled rows, most suspect first
    entry_lambda: Floats  # 0 for a row that never enters, NaN for one that was left out
    rank: Ints  # from 1; 0 for a row that was left out
    warnings: tuple[str, ...]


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
    """Follow the γ path of Scalable Penalized Regression, as `spr path` does."""
    with running(seed, jobs, memory) as runner:
        settings = PathSettings(**checked(penalty=penalty, ridge=ridge, dims=dims, intercept=intercept, pieces=pieces))
        dataset = dataset_from_arrays(
            features, labels, unlabelled=unlabelled, skip_bad_rows=skip_bad_rows, runner=runner
        )
        early = announce(before_the_work(dataset, settings))
        found = gamma_path(dataset.rows, dataset.labels, settings, np.random.default_rng(seed), runner)
    return Ranking(
        order=dataset.index[found.order].astype(np.int64),
        entry_lambda=as_given(dataset, found.entry_lambda, np.nan),
        rank=as_given(dataset, found.rank, 0),
        warnings=early + announce(found.warnings),
    )
