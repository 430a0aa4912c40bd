"""`select` and `knockoffs`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli.api.calls import Array, announce, as_given, before_the_work, checked, running
from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.errors import NothingSelected
from spr_cli.labels import UNLABELLED
from spr_cli.methods.decision import Decision
from spr_cli.methods.registry import choose_method, lost_classes
from spr_cli.sources import dataset_from_arrays


class KnockoffOptions(TypedDict, total=False):
    knockoff: Literal["random", "confident"]
    level: Literal["theorem", "plain"]
    per_class: bool
    relax: bool
    keep: float
    penalty: Literal["group", "l1"]
    ridge: float
    dims: int
    intercept: bool
    pieces: bool


class MethodOptions(KnockoffOptions, total=False):
    min_confidence: float
    assume: Literal["hard-rows", "class-noise"]


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows to train on. Indices and per-row arrays refer to the input as it was given."""

    indices: Ints  # ascending
    selected: Mask
    undecided: Mask  # labelled, but in a class too small to judge
    suspects: Ints  # the labelled rows that were not selected, most suspect first
    p_clean: Floats | None  # NaN for a row that was not judged
    suggested_label: NDArray[Any] | None  # in the labels' own values
    estimated_fsr: float | None
    estimated_noise_rate: float | None
    assumption: str
    warnings: tuple[str, ...]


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


def select(
    features: Array,
    labels: Array,
    q: float | None = None,
    *,
    method: Literal["weighted", "knockoffs", "spr"] = "weighted",
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
    **options: Unpack[MethodOptions],
) -> Selection:
    """Select the rows whose labels you can train on, as `spr select` does.

    `q` is the ceiling on the share of wrong labels among them, 0.1 unless given. An option that the method does
    not have raises InputError. If no list holds q, this raises NothingSelected; it never returns an empty list.
    """
    with running(seed, jobs, memory) as runner:
        chosen = choose_method(method, checked(q=q, **options))
        dataset = dataset_from_arrays(
            features, labels, unlabelled=unlabelled, skip_bad_rows=skip_bad_rows, runner=runner
        )
        warnings = announce(before_the_work(dataset, getattr(chosen.settings, "path", None)))
        decision = chosen.decide(dataset.rows, dataset.labels, seed, runner)
        warnings += announce(decision.warnings)
        _require_rows(decision)
    suggested = None
    if decision.suggested is not None:
        codes = np.where(decision.undecided, UNLABELLED, decision.suggested.astype(np.int32))
        suggested = dataset.given.as_stored(as_given(dataset, codes, UNLABELLED))
    rejected = np.flatnonzero(~decision.selected)
    order = np.argsort(np.where(decision.undecided, np.inf, -decision.suspicion)[rejected], kind="stable")
    return Selection(
        indices=dataset.index[decision.selected].astype(np.int64),
        selected=as_given(dataset, decision.selected, False),
        undecided=as_given(dataset, decision.undecided, False),
        suspects=dataset.index[rejected[order]].astype(np.int64),
        p_clean=None if decision.p_clean is None else as_given(dataset, decision.p_clean, np.nan),
        suggested_label=suggested,
        estimated_fsr=decision.estimated_fsr,
        estimated_noise_rate=decision.estimated_noise_rate,
        assumption=decision.assumption,
        warnings=warnings,
    )


def knockoffs(
    features: Array,
    labels: Array,
    q: float = 0.1,
    *,
    unlabelled: Sequence[object] | None = None,
    skip_bad_rows: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    memory: int | None = None,
    **options: Unpack[KnockoffOptions],
) -> Knockoffs:
    """Run Knockoffs-SPR as published and return every row's statistics, as `spr knockoffs` does.

    With `relax=False`, this raises NothingSelected where the level would have been raised.
    """
    from spr_cli.methods.published.knockoffs import run_knockoffs

    with running(seed, jobs, memory) as runner:
        settings = choose_method("knockoffs", checked(q=q, **options)).settings
        dataset = dataset_from_arrays(
            features, labels, unlabelled=unlabelled, skip_bad_rows=skip_bad_rows, runner=runner
        )
        warnings = announce(before_the_work(dataset, settings.path))
        run = run_knockoffs(dataset.rows, dataset.labels, settings, np.random.default_rng(seed), runner)
        decision, statistics = run.decision, run.statistics
        warnings += announce((*decision.warnings, *lost_classes(decision, dataset.labels)))
        _require_rows(decision)
    level_used = decision.details["level_used"]
    return Knockoffs(
        indices=dataset.index[decision.selected].astype(np.int64),
        selected=as_given(dataset, decision.selected, False),
        knockoff_label=dataset.given.as_stored(as_given(dataset, statistics.knockoff_label, UNLABELLED)),
        half=as_given(dataset, statistics.half, -1),
        z=as_given(dataset, statistics.z, np.nan),
        z_knockoff=as_given(dataset, statistics.z_knockoff, np.nan),
        w=as_given(dataset, statistics.w, np.nan),
        level=settings.level_for(dataset.labels.classes),
        level_used=level_used if isinstance(level_used, float) else None,
        warnings=warnings,
    )


def _require_rows(decision: Decision) -> None:
    if decision.refusal or not decision.selected.any():
        error = NothingSelected(decision.refusal or "No row passes; raise q, or try other features.")
        error.smallest_q = decision.smallest_q
        raise error
