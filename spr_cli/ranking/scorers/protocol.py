"""What the noise model and the count need of a classifier."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints


class Scorer(Protocol):
    """Anything that gives out-of-fold class scores. It must pickle, and threads share it."""

    @property
    def name(self) -> str:
        """For the report."""

    def scores(self, block: Floats, rows: Ints, fold: int) -> Floats:
        """From these rows of the block, all of one fold, a new table of finite float32 logits: classes by rows.

        No label of the fold may have a say in them. Their scale and class biases are calibrated later.
        A row that is like no class should get low scores for all.
        """

    def similar_classes(self) -> Ints:
        """Classes by k: the k classes most like each, nearest first. k may be 0."""


Score = Callable[[Floats, Ints, int], Floats]


def by_fold(score: Score, block: Floats, folds: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Each fold's places in the block, and its scores. Those are also few enough to stay in the cache."""
    for fold in np.flatnonzero(np.bincount(folds)).tolist():
        rows = np.flatnonzero(folds == fold)
        yield rows, score(block, rows, fold)


def out_of_fold(score: Score, block: Floats, folds: Ints) -> Floats:
    """The scores of all folds, in the block's order."""
    places, parts = zip(*by_fold(score, block, folds), strict=True)
    return in_order(places, parts)


def in_order(places: Sequence[Ints], parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The parts as one array, whose last axis has each item at its place."""
    source = np.empty(sum(map(len, places)), np.intp)
    source[np.concatenate(places)] = np.arange(len(source))
    return np.concatenate(parts, axis=-1).take(source, axis=-1)
