"""Features that let a linear fit follow curved boundaries: the products of pairs of columns, or only their squares."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.ranking.constants import ROWS_PER_PRODUCT

MOST_PAIRED_COLUMNS = 32


@dataclass(frozen=True)
class Products:
    """Appends them to a row. No label has a say in it."""

    mean: Floats
    factor: Floats  # one over each column's standard deviation
    whitening: Floats | None  # for all pairs; without it, each column is only squared
    name = "quadratic"

    @classmethod
    def fit(cls, sample: Floats, rows: int) -> "Products":
        """`rows` is how many the scorer will learn from."""
        width, spread = sample.shape[1], sample.std(axis=0)
        mean, factor = sample.mean(axis=0), (spread > 0) / np.where(spread > 0, spread, 1)
        if width > MOST_PAIRED_COLUMNS or rows < ROWS_PER_PRODUCT * width * (width + 3) // 2:
            return cls(mean, factor, None)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((sample - mean) * factor, rowvar=False)))
        return cls(mean, factor, (axes / np.sqrt(np.abs(variances) + 1e-3)).astype(np.float32))

    @property
    def width(self) -> int:
        columns = len(self.mean)
        return 2 * columns if self.whitening is None else columns * (columns + 3) // 2

    def __call__(self, block: Floats) -> Floats:
        plain, width = (block - self.mean) * self.factor, len(self.mean)
        if self.whitening is None:
            return np.concatenate([plain, plain * plain], axis=1)
        white = plain @ self.whitening
        # Dividing by the length keeps the products from growing faster than the features do.
        damped = white / np.sqrt(1 + np.vecdot(white, white) / width)[:, None]
        return np.concatenate([white, *(white[:, k : k + 1] * damped[:, k:] for k in range(width))], axis=1)
