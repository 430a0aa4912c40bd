"""The fitted classifier."""

from dataclasses import dataclass

from spr_cli.arrays import Floats, Ints


@dataclass(frozen=True)
class LinearModel:
    """scores = (x - mean) / scale @ weights + intercept. The projection of PCA is folded into the weights."""

    mean: Floats
    scale: Floats
    weights: Floats
    intercept: Floats

    def __call__(self, block: Floats) -> Floats:
        scores: Floats = (block - self.mean) / self.scale @ self.weights + self.intercept
        return scores

    def predict(self, block: Floats) -> Ints:
        codes: Ints = self(block).argmax(axis=1)
        return codes
