"""From the risks and the knockoff count to a list: the widest one whose estimated FSR is at most q."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels, slices
from spr_cli.core.messages import Message
from spr_cli.ranking.count import LOWER_EDGES, Count
from spr_cli.ranking.decision import Cut, Decision, FsrCurve, Scores

ASSUMPTIONS = {
    "hard-rows": "Wrong labels depend on the true class, and are commoner on rows whose class the features "
    "leave in doubt, but do not otherwise follow the features.",
    "class-noise": "Wrong labels depend on the true class alone, and do not follow the features.",
}
UNFOLLOWING = "Wrong labels are commoner on rows that the features leave in doubt, but do not otherwise follow them."
CURVE_POINTS = 500


@dataclass(frozen=True)
class WeightedSettings:
    """The options of the weighted filter."""

    q: float = 0.1
    min_confidence: float = 0.5
    assume: str = "hard-rows"
    per_class: bool = False


def unjudged(rows: int, reason: Message, settings: WeightedSettings) -> Decision:
    scores = Scores("weighted", np.zeros(rows, np.float32), np.ones(rows, bool))
    return Decision(scores, Cut(np.zeros(rows, bool), ASSUMPTIONS[settings.assume], refusal=reason))


def cut_at_q(count: Count, labels: Labels, copies: float, settings: WeightedSettings) -> Decision:
    """`copies` is how often a row occurs on average, and so what one more wrong row would add."""
    edges = np.maximum(LOWER_EDGES, np.float32(settings.min_confidence))
    class_wrong = _expected_wrong(count.p_clean, labels)
    counted = _knockoff_count(count, copies)
    # Labels that all look right may still hide one wrong row, so a short list never holds a tiny q.
    in_all_rows = np.maximum(class_wrong if settings.per_class else class_wrong.sum()[None], copies)
    estimates = _estimated_wrong(count.risk, counted, in_all_rows)
    curves = [_curve(edges, kept, wrong) for kept, wrong in zip(count.kept, estimates, strict=True)]
    found = [curve.threshold_at(settings.q) for curve in curves]
    thresholds = np.array([np.inf if threshold is None else threshold for threshold in found], np.float32)
    levels = np.array([_level_at(curve, threshold) for curve, threshold in zip(curves, found, strict=True)])
    selected = count.p_clean >= (thresholds[labels.codes] if settings.per_class else thresholds[0])

    scores = Scores(
        method="weighted",
        suspicion=-count.p_clean,
        undecided=np.zeros(len(selected), bool),
        p_clean=count.p_clean,
        suggested=count.suggested,
        noise_rate=float(class_wrong.sum() / len(selected)),
        class_noise_rates=class_wrong / np.where(labels.counts, labels.counts, np.nan),
    )
    cut = Cut(selected, ASSUMPTIONS[settings.assume], curve=None if settings.per_class else curves[0])
    if not selected.any():
        return Decision(scores, _refused(cut, curves, settings))

    kept = labels.count(selected)
    if not settings.per_class:
        cut = replace(cut, details={"knockoff_count": float(counted[0][edges <= thresholds[0]][0])})
        shares = _shared_out(levels[0], kept, _expected_wrong(count.p_clean, labels, selected))
        return Decision(scores, replace(cut, threshold=found[0], estimated_fsr=float(levels[0]), class_fsr=shares))
    level = float(np.nan_to_num(levels) @ kept / kept.sum())
    return Decision(scores, replace(cut, estimated_fsr=level, class_fsr=levels))


def cut_by_chances(p_clean: Floats, q: float, min_confidence: float) -> Cut:
    """For labels with no knockoffs, such as tags and numbers: the sum of 1 − p_clean, and one row more."""
    ordered = np.sort(p_clean[p_clean >= min_confidence])[::-1]
    wrong = 1 + np.cumsum(1 - ordered, dtype=np.float64)
    ends = np.flatnonzero(np.diff(ordered, append=-1))  # rows of equal chance go together
    holding = ends[wrong[ends] <= q * (ends + 1)]
    shown = np.unique(np.r_[ends[:: len(ends) // CURVE_POINTS + 1], ends[-1:], holding[-1:]])
    curve = _curve(ordered[shown], shown + 1.0, wrong[shown])
    cut = Cut(np.zeros(len(p_clean), bool), UNFOLLOWING, curve=curve)
    if not len(holding):
        return _refused(cut, [curve], WeightedSettings(q, min_confidence))
    threshold, level = float(ordered[last := holding[-1]]), float(wrong[last] / (last + 1))
    return replace(cut, selected=p_clean >= threshold, threshold=threshold, estimated_fsr=level)


def _expected_wrong(p_clean: Floats, labels: Labels, rows: Mask | None = None) -> Floats:
    """Each class's sum of 1 − p_clean, over these rows or all."""
    sums = np.zeros(labels.classes)
    for part in slices(len(p_clean)):
        p_wrong = 1 - p_clean[part]
        sums += np.bincount(labels.codes[part], p_wrong if rows is None else p_wrong * rows[part], labels.classes)
    return sums


def _knockoff_count(count: Count, copies: float) -> Floats:
    """The worst scenario's count, plus its standard error, plus one row.

    That margin is the whole list's, and classes share it. A small class could never afford a whole one of its own.
    """
    error = count.variance / np.sqrt(count.variance.sum(axis=1, keepdims=True) + 1e-30)
    share = (count.kept + 1e-9) / (count.kept + 1e-9).sum(axis=0)
    worst: Floats = copies * share + (np.maximum(count.wrong, 0) + error).max(axis=0)
    return worst


def _estimated_wrong(risk: Floats, counted: Floats, in_all_rows: Floats) -> Floats:
    """The model's own sum, or the count if that finds more. No list has more wrong labels than all rows have."""
    return np.maximum(risk, np.minimum(counted, in_all_rows[:, None]))


def _curve(edges: Floats, kept: Floats, wrong: Floats) -> FsrCurve:
    grows = np.diff(kept, prepend=0) > 0
    return FsrCurve(edges[grows], kept[grows].astype(np.int64), np.minimum(wrong[grows] / kept[grows], 1))


def _level_at(curve: FsrCurve, threshold: float | None) -> float:
    return math.nan if threshold is None else float(curve.estimated_fsr[curve.threshold >= threshold][-1])


def _shared_out(level: float, kept: Ints, p_wrong: Floats) -> Floats:
    """The whole list's estimate, divided among the classes by their sums of 1 − p_clean."""
    p_wrong = p_wrong + 1e-9 * kept
    shares: Floats = np.minimum(level * kept.sum() * p_wrong / p_wrong.sum() / np.where(kept, kept, np.nan), 1)
    return shares


def _refused(cut: Cut, curves: list[FsrCurve], settings: WeightedSettings) -> Cut:
    least = min(float(curve.estimated_fsr.min(initial=np.inf)) for curve in curves)
    if least == np.inf:
        text = (
            "No label is right with a chance of {floor:g} or more: "
            "lower {option.min_confidence}, or use better features."
        )
        return replace(cut, refusal=Message("none_confident", text, floor=settings.min_confidence))
    digits = 10 ** (1 - math.floor(math.log10(least)))  # it is rounded up to two
    smallest = math.ceil(least * digits) / digits
    if smallest >= 1:
        text = "No q would select any row: bring more rows or better features."
        return replace(cut, refusal=Message("no_q_selects", text))
    text = "Nothing can be selected at q = {q:g}; the smallest q that would select is {smallest_q:g}."
    return replace(cut, refusal=Message("q_too_low", text, q=settings.q, smallest_q=smallest), smallest_q=smallest)
