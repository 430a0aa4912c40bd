"""Judging new rows with a model of earlier ones. docs/method.md explains each step."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.chances import Chances
from spr_cli.ranking.constants import SIGNIFICANT
from spr_cli.ranking.count import Count, KnockoffCounter
from spr_cli.ranking.decision import Cut, Decision
from spr_cli.ranking.folds import FoldAssignment
from spr_cli.ranking.model import Model
from spr_cli.ranking.noise.batch import fit_batch_noise, with_own_shares
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.model import some_scores
from spr_cli.ranking.noise.scenarios import scenarios
from spr_cli.ranking.sample import Sample, take_sample
from spr_cli.ranking.settings import WeightedSettings
from spr_cli.ranking.shares import shifted_shares
from spr_cli.ranking.threshold import decide
from spr_cli.ranking.weights import KnockoffWeights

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
        def judged(fit: BatchFit) -> Decision:
            count = fit.counter.count(assigned.rows, labels.codes, assigned.folds, assigned.copies, runner)
            return fit.decided(count, labels, assigned.distinct, assigned.rows, assigned.folds)

        decision = judged(fit := self.fit(_uniform_sample(assigned, labels, runner), labels, settings, runner))
        if decision.cut.refusal and fit.counted and assigned.distinct <= SMALL_BATCH:
            return judged(replace(fit, counter=replace(fit.counter, hard_rows=FEATURES_ALONE), counted=False))
        return decision

    def fit(self, sample: Sample, labels: Labels, settings: WeightedSettings, runner: Runner) -> "BatchFit":
        """`sample` is uniform. `labels` only name the classes."""
        scorer, earlier = self.model.scorer, self.model.noise
        few, scores = some_scores(scorer, sample, runner)
        start = with_own_shares(earlier.calibration, self.shares, scores)
        calibration, anchors = fit_batch_noise(scorer, start, earlier.anchors.evidence, sample, few, scores, runner)
        hard, refusal = HardRows(), None
        if not (counted := bool(anchors.significance() >= SIGNIFICANT)):  # the labels may be random, and earn no credit
            hard, refusal = FEATURES_ALONE, _unrelated(anchors.evidence, earlier.anchors.evidence, labels.classes)
        elif settings.assume == "hard-rows":
            hard = HardRows.of(anchors)
            hard = replace(hard, least_score=max(hard.least_score, earlier.hard_rows.least_score))
        weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(anchors, settings.per_class))
        counter = KnockoffCounter(scorer, calibration, hard, weights, settings.min_confidence, settings.per_class)
        warnings = shifted_shares(earlier.calibration.odds(scores).argmax(axis=0), self.predicted, labels)
        return BatchFit(counter, counted, settings, refusal, warnings)


@dataclass(frozen=True)
class BatchFit:
    """All that is learnt from a batch, before any row of it is judged."""

    counter: KnockoffCounter
    counted: bool  # whether the knockoffs count, or only the features
    settings: WeightedSettings
    refusal: Message | None
    warnings: tuple[Message, ...]

    def decided(self, count: Count, labels: Labels, distinct: int, rows: Rows, folds: Ints) -> Decision:
        if not self.counted:
            count = replace(count, wrong=0 * count.wrong, variance=0 * count.variance)
        decision = decide(count, labels, self.counted * len(labels.codes) / distinct, self.settings)
        details = {"distinct_rows": distinct, "alpha": self.counter.hard_rows.alpha, "features_alone": not self.counted}
        calibration = self.counter.calibration
        chances = Chances(rows, folds, self.counter.scorer, calibration, np.arange(labels.classes), labels.classes)
        scores, cut = decision.with_scores(chances=chances, noise=calibration.noise, details=details)
        if self.refusal:
            return Decision(
                scores, Cut(np.zeros_like(cut.selected), cut.assumption, refusal=self.refusal, details=cut.details)
            )
        return Decision(replace(scores, warnings=self.warnings), cut)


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
