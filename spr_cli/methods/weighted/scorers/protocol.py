"""What the noise model and the count need of a classifier."""

from typing import Protocol

from spr_cli.arrays import Floats, Ints


class Scorer(Protocol):
    """Anything that gives out-of-fold class scores. It must pickle, and threads share it."""

    @property
    def name(self) -> str:
        """For the report."""

    def scores(self, block: Floats, folds: Ints) -> Floats:
        """From rows by columns and each row's fold, finite float32 logits: classes by rows.

        No label of a row's fold may have a say in its scores. Their scale and class biases are calibrated later.
        A row that is like no class should get low scores for all.
        """

    def similar_classes(self) -> Ints:
        """Classes by k: the k classes most like each, nearest first. k may be 0."""
