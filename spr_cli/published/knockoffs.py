"""Knockoffs-SPR as the paper has it (Wang et al., TPAMI 2023).

Each row's label meets a knockoff label under a fit to the other half. That gives a statistic W, and a threshold on
W selects the rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import common_values
from spr_cli.neighbours.groups import Groups, balanced_folds
from spr_cli.published.path.design import Design, best_other, least_squares, residuals_of, row_norms
from spr_cli.published.path.settings import PathSettings, Penalty, check_choice, check_share
from spr_cli.published.spr import SprSettings, keep_share
from spr_cli.ranking.decision import Cut, Decision, Scores
from spr_cli.ranking.folds import sets_of_copies

KnockoffKind = Literal["random", "confident"]

SMALLEST_SIZE = 1e-12  # a perfect fit still needs a sign
LEVEL_STEP = 0.02
HIGHEST_LEVEL = 0.5
LevelRule = Literal["theorem", "plain"]

FEWEST_IN_A_HALF = 2
CHANCE_ERRORS = 4
ASSUMPTION = (
    "Knockoffs-SPR takes a wrong label and its knockoff to be interchangeable. On frozen embeddings they often "
    "are not, and the share of wrong labels can then exceed q; spr audit measures it from rows that you check."
)
LEVEL_ZERO = Message(
    "level_zero",
    "With two classes the theorem's level q(c - 2)/(2c) is 0 for every q; {option.level:plain} uses q itself.",
)


@dataclass(frozen=True)
class Statistics:
    """A value for each row."""

    half: Ints  # 0 or 1
    knockoff_label: Ints  # class codes
    predicted: Ints  # the class with the highest score
    z: Floats
    z_knockoff: Floats
    warnings: tuple[Message, ...] = ()

    @property
    def w(self) -> Floats:
        w: Floats = self.z * np.sign(self.z - self.z_knockoff)
        return w


def split_halves(
    rows: Rows, labels: Labels, rng: np.random.Generator, runner: Runner, groups: Groups | None = None
) -> Ints:
    """Two random halves. Copies of a row stay together, or one would vouch for the other."""
    keys = sets_of_copies(rows, labels, rng, runner)
    values, repeats = np.unique(keys, return_counts=True)
    cell, common = keys.astype(np.uint16), np.isin(keys, values[common_values(repeats)])
    if groups:
        keys[common] = np.flatnonzero(common)  # a key of its own for each
        return balanced_folds(groups.with_copies(keys), 2, rng).astype(np.int8)
    cell[common] = rng.integers(1 << 16, size=np.count_nonzero(common))
    sizes = np.bincount(cell)
    order = rng.permutation(len(sizes))
    half = np.empty(len(sizes), np.int8)
    half[order] = np.cumsum(sizes[order]) - sizes[order] / 2 > len(cell) / 2
    return half[cell]


def knockoff_statistics(
    rows: Rows,
    labels: Labels,
    half: Ints,
    kind: KnockoffKind,
    spr: SprSettings,
    rng: np.random.Generator,
    runner: Runner,
    probs: Rows | None = None,
) -> Statistics:
    """With `probs`, they choose the confident knockoffs, in place of the fit."""
    knockoff = (labels.codes + rng.integers(1, labels.classes, len(half))) % labels.classes
    if probs is not None:
        knockoff = runner.gather("Choosing the knockoffs", probs, best_other, labels.codes, width=labels.classes)
    predicted, (z, z_knockoff) = np.empty_like(knockoff), np.empty((2, len(half)))
    warnings: tuple[Message, ...] = ()
    for side in (0, 1):
        own, other = np.flatnonzero(half == side), np.flatnonzero(half != side)
        kept, path = keep_share(subset(rows, other), _part(labels, other), spr, rng, runner)
        warnings += path.warnings
        fit = least_squares(subset(rows, other[kept]), _part(labels, other[kept]), spr.path, runner)
        work = partial(_compare, fit, kind == "confident" and probs is None, spr.path.penalty)
        width = 2 * rows.shape[1] + 6 * labels.classes
        table = runner.gather("Scoring", subset(rows, own), work, labels.codes[own], knockoff[own], width=width)
        knockoff[own], predicted[own], z[own], z_knockoff[own] = table.T
    return Statistics(half, knockoff, predicted, z, z_knockoff, warnings[:1])


def _part(labels: Labels, index: Ints) -> Labels:
    return replace(labels, codes=labels.codes[index])


def _compare(fit: Design, by_fit: bool, penalty: Penalty, block: Floats, codes: Ints, drawn: Ints) -> Floats:
    scores = fit(block)
    knockoff = best_other(scores, codes) if by_fit else drawn
    sizes = [_entry(residuals_of(scores, label), penalty) for label in (codes, knockoff)]
    return np.column_stack([knockoff, scores.argmax(axis=1), *sizes])


def _entry(residuals: Floats, penalty: Penalty) -> Floats:
    """With β fixed, a row enters the path at the size of its residual."""
    sizes: Floats = row_norms(residuals) if penalty == "group" else np.abs(residuals).max(axis=1)
    return np.maximum(sizes, SMALLEST_SIZE)


@dataclass(frozen=True)
class KnockoffCut:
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


def cut(w: Floats, level: float, relax: bool) -> KnockoffCut:
    """Select {-T ≤ W < 0}. With `relax`, raise the level until T > 0, and at the last keep the likelier half."""
    sizes, ratios = knockoff_ratios(w)
    lowest = float(ratios.min(initial=np.inf))
    for tried in _levels(level) if relax else [level]:
        # A level such as 1/30 may round to just under the ratio that equals it.
        passing = sizes[ratios <= tried * (1 + 1e-12)]
        if len(passing):
            return KnockoffCut(float(passing[-1]), tried, lowest, (-passing[-1] <= w) & (w < 0))
    selected = np.zeros(len(w), bool)
    if relax:
        selected[np.argsort(suspicion(w), kind="stable")[: (len(w) + 1) // 2]] = True
    return KnockoffCut(0.0, None, lowest, selected)


def suspicion(w: Floats) -> Floats:
    """Rises through the negative W, the small ones first, then through 0 and the positive W."""
    order: Floats = np.where(w < 0, -1 / (1 + np.abs(w)), w)
    return order


def _levels(level: float) -> list[float]:
    levels = [level]
    while levels[-1] < HIGHEST_LEVEL:
        levels.append(min(round(levels[-1] + LEVEL_STEP, 12), HIGHEST_LEVEL))
    return levels


@dataclass(frozen=True)
class KnockoffSettings:
    q: float = 0.1
    knockoff: KnockoffKind = "random"
    level: LevelRule = "theorem"
    per_class: bool = False
    relax: bool = True
    keep: float = 0.5  # the share that SPR keeps for the fit on the other half
    path: PathSettings = field(default_factory=PathSettings)
    recipe: str = "paper"

    def __post_init__(self) -> None:
        check_share("q", self.q)
        check_choice("knockoff", self.knockoff, get_args(KnockoffKind))
        check_choice("level", self.level, get_args(LevelRule))
        SprSettings(self.keep, self.path)

    def level_factor(self, classes: int) -> float:
        """The level, as a multiple of q."""
        return (classes - 2) / (2 * classes) if self.level == "theorem" else 1.0

    def level_for(self, classes: int) -> float:
        return float(f"{self.q * self.level_factor(classes):.14g}")  # 0.04, not 0.04000000000000001


@dataclass(frozen=True)
class Threshold:
    """The cut in one half, or in one class of it."""

    half: int
    code: int | None
    cut: KnockoffCut
    piece: int | None = None


@dataclass(frozen=True)
class KnockoffRun:
    decision: Decision
    statistics: Statistics
    thresholds: tuple[Threshold, ...]


def knockoff_filter(
    rows: Rows,
    labels: Labels,
    settings: KnockoffSettings,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> Decision:
    return run_knockoffs(rows, labels, settings, rng, runner, groups, probs).decision


def run_knockoffs(
    rows: Rows,
    labels: Labels,
    settings: KnockoffSettings,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> KnockoffRun:
    """The decision, with every row's statistics and the thresholds behind it."""
    half = split_halves(rows, labels, rng, runner, groups)
    small = small_in_a_half(labels, half)
    spr = SprSettings(settings.keep, settings.path)
    statistics = knockoff_statistics(rows, labels, half, settings.knockoff, spr, rng, runner, probs)

    undecided, level = small[labels.codes], settings.level_for(labels.classes)
    thresholds, selected = find_thresholds(statistics, labels, undecided, settings)
    refusal, smallest_q = (None, None) if settings.relax else _refusal(thresholds, labels, level, settings)
    levels = [threshold.cut.level for threshold in thresholds]
    warnings = (*statistics.warnings, *input_warnings(labels, small, statistics.predicted))
    scores = Scores("knockoffs", suspicion(statistics.w), undecided, suggested=statistics.predicted, warnings=warnings)
    cut = Cut(
        selected & (refusal is None),
        ASSUMPTION,
        refusal=refusal,
        smallest_q=smallest_q,
        warnings=tuple(_level_warnings(levels, level)) if settings.relax else (),
        details={
            "level": level,
            "level_used": None if None in levels else max(used or 0.0 for used in levels),
            "level_raised": settings.relax and any(used != level for used in levels),
            "thresholds": [describe_threshold(threshold, labels) for threshold in thresholds],
        },
    )
    return KnockoffRun(Decision(scores, cut), statistics, thresholds)


def small_in_a_half(labels: Labels, half: Ints) -> Mask:
    """The classes that cannot be judged."""
    fewest = np.minimum(*(np.bincount(labels.codes[half == side], minlength=labels.classes) for side in (0, 1)))
    small: Mask = fewest < FEWEST_IN_A_HALF
    if np.count_nonzero(~small) < 2:
        raise InputError.of(
            "too_few_rows",
            "The knockoff filter needs two classes with {least} rows in each half of the input, "
            "where copies of a row share a half; give it more rows that differ.",
            least=FEWEST_IN_A_HALF,
        )
    return small


def find_thresholds(
    statistics: Statistics, labels: Labels, undecided: Mask, settings: KnockoffSettings
) -> tuple[tuple[Threshold, ...], Mask]:
    w, half, codes, level = statistics.w, statistics.half, labels.codes, settings.level_for(labels.classes)
    group = np.where(undecided, -1, half + 2 * codes.astype(np.int64) * settings.per_class)
    order = np.argsort(group, kind="stable")[np.count_nonzero(undecided) :]
    thresholds, selected = [], np.zeros(len(w), bool)
    for index in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        found = cut(w[index], level, settings.relax)
        selected[index] = found.selected
        thresholds.append(Threshold(int(half[index[0]]), int(codes[index[0]]) if settings.per_class else None, found))
    return tuple(thresholds), selected


def describe_threshold(threshold: Threshold, labels: Labels) -> dict[str, object]:
    return {
        "half": threshold.half,
        "class": None if threshold.code is None else labels.names[threshold.code],
        "threshold": threshold.cut.threshold,
        "level_used": threshold.cut.level,
        **({} if threshold.piece is None else {"piece": threshold.piece}),
    }


def _refusal(
    thresholds: tuple[Threshold, ...], labels: Labels, level: float, settings: KnockoffSettings
) -> tuple[Message | None, float | None]:
    """Without `relax`, every threshold must exist at the level asked for."""
    failed = [threshold for threshold in thresholds if threshold.cut.level is None]
    if not failed:
        return None, None
    if not level:
        return LEVEL_ZERO, None
    codes = sorted({threshold.code for threshold in failed if threshold.code is not None})
    where = f"for {labels.mention(codes)}" if codes else "in either half" if len(failed) > 1 else "in one half"
    cause = "No knockoff threshold holds at level {level:.3g} (q = {q:g}) {where}"
    fields = {"level": level, "q": settings.q, "where": where}
    q = max(threshold.cut.lowest_level for threshold in failed) / settings.level_factor(labels.classes)
    if q > 0.999:
        text = cause + ", nor at any q: the rows are too few, or the features too weak, for this filter."
        return Message("no_threshold", text, **fields, smallest_q=None), None
    q = math.ceil(q * 1000 - 1e-9) / 1000
    text = cause + "; the smallest q that selects is {smallest_q:g}, or leave out {option.relax:False}."
    return Message("no_threshold", text, **fields, smallest_q=q), q


def _level_warnings(levels: list[float | None], level: float) -> Iterator[Message]:
    if not level:
        yield LEVEL_ZERO
    if raised := [used for used in levels if used is not None and used > level]:
        text = (
            "The level was raised from {level:.3g} to {used:.3g} so that something is selected "
            "({count:,} of {total:,} thresholds); q no longer applies, and {option.relax:False} refuses instead."
        )
        yield Message("level_raised", text, level=level, used=max(raised), count=len(raised), total=len(levels))
    if None in levels:
        text = (
            "No level up to {level:.3g} selects anything ({count:,} of {total:,} thresholds), so the likelier half "
            "of those rows is kept, with no control of wrong labels; {option.relax:False} refuses instead."
        )
        yield Message("no_level", text, level=max(level, HIGHEST_LEVEL), count=levels.count(None), total=len(levels))


def input_warnings(labels: Labels, small: Mask, predicted: Ints) -> Iterator[Message]:
    if len(codes := np.flatnonzero(small & (labels.counts > 0))):
        text = (
            "Classes with fewer than {least} rows in one of the halves are too small to judge, "
            "so their rows are undecided: {classes}."
        )
        yield Message("small_classes", text, least=FEWEST_IN_A_HALF, classes=labels.mention(codes))
    # The published filter selects rows even from features of pure noise.
    total = len(predicted)
    chance = float(labels.counts @ np.bincount(predicted, minlength=labels.classes)) / total**2
    agreement = float(np.mean(predicted == labels.codes))
    if agreement <= chance + CHANCE_ERRORS * math.sqrt(chance * (1 - chance) / total):
        text = (
            "The features do not clearly predict the labels ({agreement:.1%} agree, {chance:.1%} would by chance), "
            "so the selected rows may be no cleaner than the rest."
        )
        yield Message("weak_features", text, agreement=agreement, chance=chance)
