"""Selecting among the consensus labels: the widest list whose mean risk is at most q."""

import math
from dataclasses import replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.ranking import WeightedSettings
from spr_cli.ranking.consensus.fit import Consensus
from spr_cli.ranking.decision import Cut, Decision, FsrCurve, Scores
from spr_cli.ranking.judging import unjudged
from spr_cli.ranking.threshold import q_too_low

ALPHA = 0.5  # the chance that all the votes on a row miss together, and its class is a fresh draw from the features
ASSUMPTIONS = {
    "hard-rows": "Annotators may err together on rows whose class the features leave in doubt. "
    "Their errors are otherwise independent, and do not follow the features.",
    "class-noise": "Annotators err independently of each other, and of the features.",
}
CURVE_POINTS = 500
COSTLY_ALLOWANCE = 0.2  # of all rows


def select_consensus(consensus: Consensus, labels: Labels, settings: WeightedSettings) -> Decision:
    """`labels` are the consensus labels."""
    undecided, codes = consensus.undecided, labels.codes
    if consensus.refusal:
        scores, cut = unjudged(len(codes), consensus.refusal, settings)
        return Decision(scores, replace(cut, assumption=ASSUMPTIONS[settings.assume]))
    alpha = ALPHA if settings.assume == "hard-rows" else 0.0
    p_clean = np.where(undecided, np.nan, consensus.posterior * (1 - alpha * (1 - consensus.prior))).clip(0, 1)
    groups = [np.flatnonzero(p_clean >= settings.min_confidence)]
    if settings.per_class:
        ordered = groups[0][np.argsort(codes[groups[0]], kind="stable")]
        groups = np.split(ordered, np.bincount(codes[ordered], minlength=labels.classes).cumsum()[:-1])
    selected, least, wrong = np.zeros(len(codes), bool), math.inf, 0.0
    for rows in groups:
        curve = _curve(p_clean[rows])
        least = min(least, float(curve.estimated_fsr.min(initial=math.inf)))
        if (threshold := curve.threshold_at(settings.q)) is not None:
            selected[rows] = p_clean[rows] >= threshold
            wrong += float((curve.estimated_fsr * curve.kept)[curve.threshold >= threshold][-1])
    risk = np.nan_to_num(1 - p_clean)
    scores = Scores(
        method="weighted",
        suspicion=np.where(undecided, np.float32(-0.5), -p_clean),
        undecided=undecided,
        p_clean=p_clean,
        suggested=codes,
        chances=consensus.chances,
        noise_rate=float(risk[~undecided].mean(dtype=float)),
        class_noise_rates=_class_means(risk[~undecided], codes[~undecided], labels.classes),
        warnings=_weak_features(consensus, p_clean),
    )
    shown = None if settings.per_class else _thinned(curve, int(np.count_nonzero(selected)))
    cut = Cut(selected, ASSUMPTIONS[settings.assume], curve=shown)
    if not selected.any():
        return Decision(scores, _refused(cut, least, settings))
    cut = replace(
        cut,
        threshold=None if settings.per_class else threshold,
        estimated_fsr=wrong / int(np.count_nonzero(selected)),
        class_fsr=_class_means(risk[selected], codes[selected], labels.classes),
    )
    return Decision(scores, cut)


def _curve(p_clean: Floats) -> FsrCurve:
    """One more wrong row is counted, so that a short list cannot pass on luck."""
    values, counts = np.unique(p_clean, return_counts=True)
    values, kept = values[::-1], counts[::-1].cumsum()
    return FsrCurve(values, kept, np.minimum((1 + ((1 - values) * counts[::-1]).cumsum()) / kept, 1))


def _thinned(curve: FsrCurve, selected: int) -> FsrCurve:
    shown = curve.kept == selected
    shown[:: len(shown) // CURVE_POINTS + 1] = shown[-1:] = True
    return FsrCurve(curve.threshold[shown], curve.kept[shown], curve.estimated_fsr[shown])


def _class_means(risk: Floats, codes: Ints, classes: int) -> Floats:
    sizes = np.bincount(codes, minlength=classes)
    means: Floats = np.bincount(codes, risk, classes) / np.where(sizes, sizes, np.nan)
    return means


def _weak_features(consensus: Consensus, p_clean: Floats) -> tuple[Message, ...]:
    if np.nanmean(consensus.posterior - p_clean) < COSTLY_ALLOWANCE:
        return ()
    text = (
        "The features are weak: they give the consensus a chance of only {chance:.0%} on average, so they cannot "
        "rule out that annotators err together, and good rows are lost. Try better features, or {option.verified}."
    )
    return (Message("weak_features", text, chance=float(consensus.prior[~consensus.undecided].mean())),)


def _refused(cut: Cut, least: float, settings: WeightedSettings) -> Cut:
    if least >= 0.99:
        text = (
            "Too few consensus labels are right with a chance of {floor:g} or more: "
            "lower {option.min_confidence}, or bring more votes or better features."
        )
        return replace(cut, refusal=Message("none_confident", text, floor=settings.min_confidence))
    return q_too_low(cut, least, settings.q)
