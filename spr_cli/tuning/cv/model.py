"""The fitted classifiers."""

from dataclasses import dataclass
from typing import Protocol

from spr_cli.core.arrays import Floats, Ints


class Model(Protocol):
    @property
    def columns(self) -> int: ...

    @property
    def classes(self) -> int: ...

    def __call__(self, block: Floats) -> Floats:
        """A score for each row and class, which the squared loss compares with the one-hot labels."""

    def predict(self, block: Floats) -> Ints: ...


@dataclass(frozen=True)
class LinearModel:
    """scores = (x - mean) / scale @ weights + intercept. The projection of PCA is folded into the weights."""

    mean: Floats
    scale: Floats
    weights: Floats
    intercept: Floats

    @property
    def columns(self) -> int:
        return len(self.mean)

    @property
    def classes(self) -> int:
        return len(self.intercept)

    def __call__(self, block: Floats) -> Floats:
        scores: Floats = (block - self.mean) / self.scale @ self.weights + self.intercept
        return scores

    def predict(self, block: Floats) -> Ints:
        codes: Ints = self(block).argmax(axis=1)
        return codes
