"""Judging new rows with a model of earlier ones. docs/reference.md explains each step."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.labels import Labels
from spr_cli.messages import Message
from spr_cli.methods.decision import Decision
from spr_cli.methods.weighted.constants import SIGNIFICANT
from spr_cli.methods.weighted.count import KnockoffCounter
from spr_cli.methods.weighted.folds import FoldAssignment
from spr_cli.methods.weighted.model import Model
from spr_cli.methods.weighted.noise.batch import fit_batch_noise, with_own_shares
from spr_cli.methods.weighted.noise.evidence import Evidence
from spr_cli.methods.weighted.noise.hard_rows import HardRows
from spr_cli.methods.weighted.noise.model import some_scores
from spr_cli.methods.weighted.noise.scenarios import scenarios
from spr_cli.methods.weighted.sample import Sample, take_sample
from spr_cli.methods.weighted.settings import WeightedSettings
from spr_cli.methods.weighted.shares import shifted_shares
from spr_cli.methods.weighted.threshold import decide
from spr_cli.methods.weighted.weights import KnockoffWeights
from spr_cli.runtime.passes import Runner

FEATURES_ALONE = HardRows(alpha=1.0)  # p_clean is then at most the scorer's own chance of the label
SMALL_BATCH = 500  # up to here, the count's margin for chance can alone exceed a usual q


@dataclass(frozen=True)
class BatchJudge:
    """A model, and what it makes of its own rows. All `labels` have the classes that it learnt, in its order."""

    model: Model
    shares: Floats  # the mean chance of each class
    predicted: Ints  # for some rows

    @classmethod
    def of(cls, model: Model, assigned: FoldAssignment, labels: Labels, runner: Runner) -> "BatchJudge":
        odds = model.noise.calibration.odds(
            some_scores(model.scorer, _uniform_sample(assigned, labels, runner), runner)[1]
        )
        return cls(model, (odds / odds.sum(axis=0)).mean(axis=1), odds.argmax(axis=0))

    def __call__(
        self, assigned: FoldAssignment, labels: Labels, settings: WeightedSettings, runner: Runner
    ) -> Decision:
        scorer, earlier, distinct = self.model.scorer, self.model.noise, assigned.distinct
        sample = _uniform_sample(assigned, labels, runner)
        few, scores = some_scores(scorer, sample, runner)
        start = with_own_shares(earlier.calibration, self.shares, scores)
        calibration, anchors = fit_batch_noise(scorer, start, earlier.anchors.evidence, sample, few, scores, runner)

        def judged(hard: HardRows, *, counted: bool) -> Decision:
            weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(anchors, settings.per_class))
            counter = KnockoffCounter(scorer, calibration, hard, weights, settings.min_confidence, settings.per_class)
            count = counter.count(assigned.rows, labels.codes, assigned.folds, assigned.copies, runner)
            if not counted:
                count = replace(count, wrong=0 * count.wrong, variance=0 * count.variance)
            decision = decide(count, labels, counted * len(labels.codes) / distinct, settings)
            details = {"distinct_rows": distinct, "alpha": hard.alpha, "features_alone": not counted}
            return replace(decision, noise=calibration.noise, details={**details, **decision.details})

        if anchors.significance() >= SIGNIFICANT:
            hard = HardRows.of(anchors)
            hard = replace(hard, least_score=max(hard.least_score, earlier.hard_rows.least_score))
            decision = judged(hard if settings.assume == "hard-rows" else HardRows(), counted=True)
            if decision.refusal and distinct <= SMALL_BATCH:
                decision = judged(FEATURES_ALONE, counted=False)
        else:  # the labels may be random, and so earn no credit
            decision = judged(FEATURES_ALONE, counted=False)
            if refusal := _unrelated(anchors.evidence, earlier.anchors.evidence, labels.classes):
                decision = replace(decision, threshold=None, estimated_fsr=None, class_estimated_fsr=None, curve=None)
                return replace(decision, selected=np.zeros_like(decision.selected), refusal=refusal, smallest_q=None)
        predicted = earlier.calibration.odds(scores).argmax(axis=0)
        return replace(decision, warnings=shifted_shares(predicted, self.predicted, labels))


def _uniform_sample(assigned: FoldAssignment, labels: Labels, runner: Runner) -> Sample:
    with np.errstate(divide="ignore"):  # classes with no row
        sample = take_sample(assigned, labels, runner)
    return sample.first(len(sample.labels))


def _unrelated(batch: Evidence, earlier: Evidence, classes: int) -> Message | None:
    """Whether labels and predictions agree clearly nearer to chance than to what right labels would give."""
    rows, agreed = len(batch.labels), float(np.mean(batch.predicted == batch.labels))
    one, other = (np.bincount(codes, minlength=classes) / rows for codes in (batch.predicted, batch.labels))
    chance = min(float(one @ other), 0.5)  # a batch of one class agrees "by chance" however right it is
    if agreed + 1 / np.sqrt(rows) >= (chance + 1 - earlier.uncertainty.mean()) / 2:  # at least two standard errors
        return None
    text = (
        "Only {share:.0%} of the labels agree with what the reference predicts, which is no better than chance. Check "
        "that rows and labels are in the same order, and that the classes and the embedding model are the reference's."
    )
    return Message("no_better_than_chance", text, share=agreed)
