"""Boosted trees for a mixed table, blended with the best linear scorer. Each fold's trees see only the other folds."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.rows import encoding_of
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import (
    CATEGORY_AXES,
    CATEGORY_PRIOR,
    LEAF_PRIOR,
    LEARNING_RATE,
    LEAST_PROBABILITY,
    TREE_DEPTH,
    TREE_ROUNDS,
)
from spr_cli.ranking.noise.calibration import calibrate
from spr_cli.ranking.noise.model import CALIBRATION_ROUNDS, calibration_sample
from spr_cli.ranking.sample import TrainingSample
from spr_cli.ranking.scorers.opinions import blended, likeliest_share
from spr_cli.ranking.scorers.protocol import Scorer, out_of_fold


@cache
def _pools() -> Any:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """The runner's threads share the cores, so scikit-learn must start none. Import it first."""
    limit: AbstractContextManager[object] = _pools().limit(limits=1, user_api="openmp")
    return limit


@dataclass(frozen=True)
class Ordering:
    """Each column of categories as a few numbers, which put those with like labels side by side.

    One split can then part any number of them, where a dummy parts one. The trees grow three times as fast.
    """

    plain: Ints
    middles: Floats  # of each column: for a dummy, between its two values as they were scaled
    values: Floats  # columns by new columns, and 0 for the plain ones

    @classmethod
    def fit(cls, block: Floats, targets: Floats, encoding: Any) -> "Ordering":
        """`targets` has a line for each row, such as its one-hot label."""
        wide = [k for k, column in enumerate(encoding.used) if len(column.levels) > 2]
        middles = (block.min(axis=0) + block.max(axis=0)) / 2
        sizes = (marked := (block > middles).astype(np.float32)).sum(axis=0)[:, None]
        effects = marked.T @ (targets - targets.mean(axis=0)) / (sizes + CATEGORY_PRIOR)
        values, count = [np.empty((len(middles), 0))], np.clip(targets.shape[1] - 1, 1, CATEGORY_AXES)
        for own in (effects * (encoding.sources == k)[:, None] for k in wide):
            values.append(own @ np.linalg.svd(own * np.sqrt(sizes), full_matrices=False)[2][:count].T)
        return cls(np.flatnonzero(~np.isin(encoding.sources, wide)), middles, np.hstack(values, dtype="f4"))

    def __call__(self, block: Floats) -> Floats:
        ordered = (block > self.middles).astype(np.float32) @ self.values
        return np.hstack([block.take(self.plain, axis=1), ordered], dtype=float)


@dataclass(frozen=True)
class Trees:
    ordering: Ordering
    model: Any

    @classmethod
    def fit(cls, block: Floats, labels: Ints, classes: int, encoding: Any) -> "Trees":
        from sklearn.ensemble import HistGradientBoostingClassifier

        ordering = Ordering.fit(block, np.eye(classes, dtype=np.float32)[labels], encoding)
        model = HistGradientBoostingClassifier(
            learning_rate=LEARNING_RATE,
            max_iter=int(np.clip(np.sqrt(len(block)) / 3, *TREE_ROUNDS)),
            max_depth=TREE_DEPTH,
            l2_regularization=LEAF_PRIOR,
            early_stopping=False,
            random_state=0,
        )
        with one_thread():
            return cls(ordering, model.fit(ordering(block), labels))

    def scores(self, block: Floats) -> Floats:
        with one_thread():
            chances = self.model.predict_proba(self.ordering(block)).T
        scores: Floats = np.log(np.maximum(chances, LEAST_PROBABILITY), dtype=np.float32)
        return scores


@dataclass(frozen=True)
class WithTrees:
    scorer: Scorer
    trees: tuple[Trees, ...]  # by fold
    share: float = 0.5
    scales: tuple[float, float] = (1, 1)

    @property
    def name(self) -> str:
        return "boosted trees" if self.share == 1 else f"{self.scorer.name} and boosted trees ({self.share:.0%})"

    def opinions(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return np.stack([self.scorer.scores(block, rows, fold), self.trees[fold].scores(block[rows])])

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        return blended(self.opinions(block, rows, fold), self.scales, self.share)

    def similar_classes(self) -> Ints:
        return self.scorer.similar_classes()


def with_trees(scorer: Scorer, sample: TrainingSample, runner: Runner) -> Scorer:
    """The scorer as it is, unless the labels are likelier with a share for trees."""
    few, encoding = calibration_sample(sample), encoding_of(sample.rows)
    rests = [sample.folds != fold for fold in range(sample.fold_count)]
    # A class that some fold's trees never saw would have no chance there.
    seen = all(len(np.unique(sample.labels[rest])) == sample.classes for rest in rests)
    if not seen or len(encoding.sources) != sample.rows.shape[1]:
        return scorer
    block = runner.gather("Growing trees", sample.rows, np.asarray)
    grown = runner.map(lambda rest: Trees.fit(block[rest], sample.labels[rest], sample.classes, encoding), rests)
    both = WithTrees(scorer, tuple(grown))
    parts = runner.scan("Blending", few.rows, partial(out_of_fold, both.opinions), few.folds, width=3 * sample.classes)
    opinions, neighbours = np.concatenate(list(parts), axis=2), scorer.similar_classes()
    own, theirs = (calibrate(scores, few.labels, neighbours, CALIBRATION_ROUNDS).scale for scores in opinions)
    share = likeliest_share(opinions, (own, theirs), few.labels, neighbours, runner)
    return replace(both, share=share, scales=(own, theirs)) if share else scorer
