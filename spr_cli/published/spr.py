"""Scalable Penalized Regression (Wang et al., CVPR 2022): keep the rows that enter the γ path last."""

from dataclasses import dataclass, field

import numpy as np

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.result import GammaPath
from spr_cli.published.path.settings import PathSettings, check_share
from spr_cli.published.path.solve import gamma_path
from spr_cli.ranking.decision import Cut, Decision, Scores

SMALLEST_CLASS = 3
ASSUMPTION = (
    "SPR keeps a fixed share of each class, the rows that a linear fit explains best; "
    "it neither estimates nor bounds the share of wrong labels among them."
)


@dataclass(frozen=True)
class SprSettings:
    keep: float = 0.5
    path: PathSettings = field(default_factory=PathSettings)

    def __post_init__(self) -> None:
        check_share("keep", self.keep)


def spr_filter(rows: Rows, labels: Labels, settings: SprSettings, rng: np.random.Generator, runner: Runner) -> Decision:
    """Keep the same share of each class."""
    kept, path = keep_share(rows, labels, settings, rng, runner)
    small = small_classes(labels)
    undecided = small[labels.codes]
    warnings = path.warnings
    if small.any():
        text = "Classes with fewer than {least} rows are too small to rank, so their rows are undecided: {classes}."
        classes = labels.mention(np.flatnonzero(small))
        warnings += (Message("small_classes", text, least=SMALLEST_CLASS, classes=classes),)
    text = "No class has the {least} rows that a ranking needs; label more rows."
    details = {"keep": settings.keep, "penalty": settings.path.penalty, **path.details}
    refusal = Message("too_few_rows", text, least=SMALLEST_CLASS) if undecided.all() else None
    scores = Scores("spr", -path.rank.astype(np.float64), undecided, warnings=warnings, details=details)
    return Decision(scores, Cut(kept & ~undecided, ASSUMPTION, refusal=refusal))


def keep_share(
    rows: Rows, labels: Labels, settings: SprSettings, rng: np.random.Generator, runner: Runner
) -> tuple[Mask, GammaPath]:
    """The rows that SPR keeps, and the path, followed only as far as that takes."""
    dropped = dropped_counts(labels, settings.keep)
    path = gamma_path(rows, labels, settings.path, rng, runner, needed=dropped)
    return ~first_of_each_class(path.order, labels, dropped), path


def small_classes(labels: Labels) -> Mask:
    return (labels.counts > 0) & (labels.counts < SMALLEST_CLASS)


def dropped_counts(labels: Labels, keep: float) -> Ints:
    """An odd row is kept. The nudge stops 0.7 × 10 from rounding up to 8."""
    dropped: Ints = labels.counts - np.ceil(keep * labels.counts * (1 - 1e-12)).astype(np.int64)
    return dropped


def first_of_each_class(order: Ints, labels: Labels, counts: Ints) -> Mask:
    by_class = order[np.argsort(labels.codes[order], kind="stable")]
    ends = np.cumsum(labels.counts) - labels.counts + counts
    first = np.zeros(len(order), bool)
    first[by_class] = np.arange(len(order)) < ends[labels.codes[by_class]]
    return first
