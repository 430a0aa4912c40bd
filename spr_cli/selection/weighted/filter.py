"""The filter from end to end: fit on other rows, rank, count the knockoffs, and take the widest list that holds q."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.errors import InputError
from spr_cli.labels import Labels
from spr_cli.linear.copies import Fingerprint, count_copies, fold_of, lottery
from spr_cli.linear.scaling import probe
from spr_cli.passes import Runner
from spr_cli.rows import Rows, subset
from spr_cli.selection.result import Decision, FsrCurve
from spr_cli.selection.weighted.anchors import Anchors, Evidence, far_limits
from spr_cli.selection.weighted.calibration import Calibration, calibrate
from spr_cli.selection.weighted.count import LOWER_EDGES, Judge
from spr_cli.selection.weighted.features import FeatureMap, MappedRows
from spr_cli.selection.weighted.sample import Sample, draw
from spr_cli.selection.weighted.scorer import Scorer, fit_scorer
from spr_cli.selection.weighted.weights import KnockoffWeights

ASSUMPTIONS = {
    "hard-rows": "Wrong labels depend on the true class, and may be commoner on hard rows, "
    "but do not otherwise follow the features.",
    "class-noise": "Wrong labels depend on the true class alone, and do not follow the features.",
}
MIN_CLASS_ROWS = 4
SIGNIFICANT = 4.0
FOLDS, SMALL_INPUT_FOLDS, SMALL_INPUT_ROWS = 5, 10, 5000
CALIBRATION_ROWS, CALIBRATION_SCORES = 30_000, 1 << 21
IMPURITY = 3.0
DEBUG: dict[str, object] = {}


@dataclass(frozen=True)
class WeightedSettings:
    q: float = 0.1
    min_confidence: float = 0.5
    assume: str = "hard-rows"
    per_class: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.q < 1:
            raise InputError(f"--q is a share strictly between 0 and 1, such as 0.1, not {self.q:g}.")
        if not 0 <= self.min_confidence < 1:
            raise InputError(f"--min-confidence is a chance from 0 to just under 1, not {self.min_confidence:g}.")
        if self.assume not in ASSUMPTIONS:
            raise InputError(f"--assume is {' or '.join(ASSUMPTIONS)}, not {self.assume!r}.")


def weighted_filter(
    rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
) -> Decision:
    total = rows.shape[0]
    some = probe(rows)
    features = FeatureMap.fit(some, rng)
    keys = runner.gather("Finding copies", MappedRows(rows, features), Fingerprint.fit(features(some), rng))
    copies, stands = count_copies(keys, rng)
    sizes = np.bincount(labels.codes[stands], minlength=labels.classes)
    judged = sizes >= MIN_CLASS_ROWS
    undecided = ~judged[labels.codes]
    blank = Decision(
        "weighted", np.zeros(total, bool), undecided, np.zeros(total, np.float32), ASSUMPTIONS[settings.assume]
    )
    if judged.sum() < 2:
        return replace(blank, refusal="Too few rows.")
    codes = (judged.cumsum() - 1).astype(np.int32)[labels.codes]
    distinct = int(sizes[judged].sum())
    fold_count = SMALL_INPUT_FOLDS if stands.sum() <= SMALL_INPUT_ROWS else FOLDS
    folds, tickets = fold_of(keys, fold_count), lottery(keys)
    mapped = MappedRows(rows, features.with_products(some, distinct))
    index, share = draw(tickets, codes, stands & ~undecided, sizes[judged], mapped.shape[1])
    held = runner.hold(MappedRows(subset(rows, index), mapped.features))
    sample = Sample(held, codes[index], folds[index], tickets[index], share, int(judged.sum()), fold_count, total)
    scorer = fit_scorer(sample, runner)
    calibration, anchors = _calibrated(scorer, sample, runner)
    if anchors.significance() < SIGNIFICANT:
        return replace(blank, refusal="The features do not predict the labels.")
    scenarios = [anchors.noise(0, 1), anchors.noise(1), anchors.noise(IMPURITY, -1)]
    judge = Judge(scorer, calibration, tuple(map(KnockoffWeights.of, scenarios)), settings.min_confidence, False)
    live = np.flatnonzero(~undecided)
    count = judge.count(subset(mapped, live), codes[live], folds[live], copies[live], runner)
    DEBUG.update(locals())
    wrong = np.maximum(count.wrong, 0)
    if settings.assume == "hard-rows":
        wrong[0] *= np.clip(1 + sum(anchors.trend()), 1, 4)
    estimate = ((total / distinct + (wrong + np.sqrt(count.variance)).max(axis=0)) / np.maximum(count.kept, 1))[0]
    shown = np.diff(count.kept[0], prepend=0) > 0
    edges = np.maximum(LOWER_EDGES, np.float32(settings.min_confidence))
    curve = FsrCurve(edges[shown], count.kept[0, shown].astype(np.int64), np.minimum(estimate[shown], 1))
    p_clean, suggested = np.full(total, np.nan, np.float32), labels.codes.astype(np.int32)
    p_clean[live], suggested[live] = count.p_clean, np.flatnonzero(judged)[count.suggested]
    blank = replace(
        blank,
        p_clean=p_clean,
        suggested=suggested,
        suspicion=-np.nan_to_num(p_clean, nan=0.5),
        curve=curve,
        noise=calibration.noise.renumbered(np.flatnonzero(judged), labels.classes),
        estimated_noise_rate=float(1 - count.p_clean.mean()),
    )
    threshold = curve.threshold_at(settings.q)
    if threshold is None:
        least = math.ceil(1000 * curve.estimated_fsr.min(initial=1)) / 1000
        return replace(blank, refusal=f"The smallest q that would select is {least}.", smallest_q=least)
    estimated = float(curve.estimated_fsr[curve.threshold >= threshold][-1])
    return replace(blank, selected=p_clean >= threshold, threshold=threshold, estimated_fsr=estimated)


def _calibrated(scorer: Scorer, sample: Sample, runner: Runner) -> tuple[Calibration, Anchors]:
    few = sample.first(min(CALIBRATION_ROWS, max(CALIBRATION_SCORES // sample.classes, 2000)))
    scores = np.concatenate(list(runner.scan("Calibrating", few.rows, scorer.by_fold, few.folds)), axis=1)
    neighbours = scorer.models[0].neighbours()
    calibration = calibrate(scores, few.labels, neighbours, rounds=4)
    work = partial(_evidence, scorer, calibration, far_limits(calibration.odds(scores)))
    many = sample.first(len(sample.labels))
    parts = runner.scan("Calibrating", many.rows, work, many.labels, many.folds, width=sample.classes)
    anchors = Anchors.find(Evidence.join(parts), neighbours)
    return replace(calibration, noise=anchors.noise(1)), anchors


def _evidence(
    scorer: Scorer, calibration: Calibration, limits: Floats, block: Floats, labels: Ints, folds: Ints
) -> Evidence:
    return Evidence.of(calibration.odds(scorer.by_fold(block, folds)), labels, limits)
