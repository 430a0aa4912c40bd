"""Boosted trees for a mixed table, blended with the best linear scorer as the labels are likeliest.

As in `blend`, the share is one more number of the calibration. Each fold's trees see only the other folds.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import BLEND_SHARES, LEAST_PROBABILITY
from spr_cli.ranking.noise.calibration import calibrate
from spr_cli.ranking.noise.model import CALIBRATION_ROUNDS, calibration_sample
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.protocol import Scorer, out_of_fold

MOST_CLASSES = 32
TREE_ROWS = 1 << 15
PARAMS = {"max_depth": 4, "learning_rate": 0.1, "max_iter": 60, "l2_regularization": 1.0, "early_stopping": False}


@dataclass(frozen=True)
class WithTrees:
    scorer: Scorer
    trees: tuple[Any, ...]  # by fold
    share: float = 0.5
    scales: tuple[float, float] = (1, 1)  # which calibrate each opinion alone

    @property
    def name(self) -> str:
        return "boosted trees" if self.share == 1 else f"{self.scorer.name} and boosted trees ({self.share:.0%})"

    def opinions(self, block: Floats, rows: Ints, fold: int) -> Floats:
        opinions = np.stack([own := self.scorer.scores(block, rows, fold), np.full_like(own, -20)])
        with ThreadpoolController().limit(limits=1, user_api="openmp"):
            chances = self.trees[fold].predict_proba(block[rows]).T
        opinions[1, self.trees[fold].classes_] = np.log(np.maximum(chances, LEAST_PROBABILITY))
        return opinions

    def blended(self, opinions: Floats) -> Floats:
        weights = np.multiply(self.scales, (1 - self.share, self.share), dtype=np.float32)
        return np.ascontiguousarray(weights[0] * opinions[0] + weights[1] * opinions[1])

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return self.blended(self.opinions(block, rows, fold))

    def similar_classes(self) -> Ints:
        return self.scorer.similar_classes()


def with_trees(scorer: Scorer, sample: TrainingSample, runner: Runner) -> Scorer:
    from sklearn.ensemble import HistGradientBoostingClassifier

    some, few = sample.first(TREE_ROWS), calibration_sample(sample)
    if sample.classes > MOST_CLASSES or any(len(set(some.labels[some.folds != k])) < 2 for k in range(some.fold_count)):
        return scorer
    block = runner.gather("Growing trees", some.rows, np.asarray)

    def grown(fold: int) -> Any:
        with ThreadpoolController().limit(limits=1, user_api="openmp"):
            rest = some.folds != fold
            return HistGradientBoostingClassifier(**PARAMS, random_state=0).fit(block[rest], some.labels[rest])

    blend = WithTrees(scorer, tuple(runner.map(grown, range(sample.fold_count))))
    parts = runner.scan("Blending", few.rows, partial(out_of_fold, blend.opinions), few.folds, width=3 * sample.classes)
    opinions, labels, neighbours = np.concatenate(list(parts), axis=2), few.labels, scorer.similar_classes()
    alone = [calibrate(scores, labels, neighbours, CALIBRATION_ROUNDS) for scores in opinions]
    blend = replace(blend, scales=(alone[0].scale, alone[1].scale))

    def likelihood(share: float) -> float:
        scores = replace(blend, share=share).blended(opinions)
        return calibrate(scores, labels, neighbours, CALIBRATION_ROUNDS).log_likelihood(scores, labels)

    share = BLEND_SHARES[int(np.argmax(list(runner.map(likelihood, BLEND_SHARES))))]
    return replace(blend, share=share) if share else scorer
