"""The features as the scorer sees them: scaled, of bounded width, and with products where they are few."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spr_cli.arrays import Floats
from spr_cli.linear.scaling import Scaling
from spr_cli.rows import Rows

MAX_WIDTH = 4096  # wider rows are folded onto this many columns, since the fit is d by d
MAX_CURVED_WIDTH = 32
ROWS_PER_PRODUCT = 30
WILD = 8.0  # rows this many times longer than most are shortened, so that one cannot spoil the covariance


@dataclass(frozen=True)
class FeatureMap:
    """Looks at no label, so one map serves every fold."""

    scaling: Scaling
    longest: float
    signs: Floats | None = None
    whitening: Floats | None = None

    @classmethod
    def fit(cls, sample: Floats, rng: np.random.Generator) -> "FeatureMap":
        scaling = Scaling.guess(sample)
        with np.errstate(over="ignore"):
            lengths = np.sort(np.linalg.norm(scaling(sample), axis=1))
        usual = max(float(lengths[9 * len(lengths) // 10]), 1.0)
        width = sample.shape[1]
        signs = rng.choice(np.array([-1, 1], np.float32), width) if width > MAX_WIDTH else None
        return cls(scaling, WILD * usual, signs)

    def with_products(self, sample: Floats, rows: int) -> "FeatureMap":
        """Classes in few dimensions are seldom parted by planes, so add the products of pairs of features."""
        width = sample.shape[1]
        if width > MAX_CURVED_WIDTH or rows < ROWS_PER_PRODUCT * width * (width + 3) // 2:
            return self
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self(sample), rowvar=False)))
        whitening = axes / np.sqrt(np.abs(variances) + 1e-3 * variances.mean() + 1e-12)
        return replace(self, whitening=whitening.astype(np.float32))

    @property
    def width(self) -> int:
        width = len(self.scaling.centre)
        return min(width, MAX_WIDTH) if self.whitening is None else width * (width + 3) // 2

    def __call__(self, block: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = self.scaling(block)
            wild = np.flatnonzero(np.vecdot(scaled, scaled) > self.longest**2)
        if len(wild):
            rows = np.nan_to_num(scaled[wild]).astype(np.float64)
            scaled[wild] = rows * (self.longest / np.linalg.norm(rows, axis=1, keepdims=True))
        if self.signs is not None:
            padded = np.pad(scaled * self.signs, ((0, 0), (0, -len(self.signs) % MAX_WIDTH)))
            scaled = padded.reshape(len(block), -1, MAX_WIDTH).sum(axis=1)
        return scaled if self.whitening is None else _with_products(scaled @ self.whitening)


@dataclass(frozen=True)
class MappedRows:
    rows: Rows
    features: FeatureMap

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.features.width

    @property
    def grain(self) -> int:
        return self.rows.grain

    def read(self, start: int, stop: int) -> Floats:
        # Blocks are sized for the folded width, so wider rows are read a part at a time.
        parts = -(-self.rows.shape[1] // MAX_WIDTH)
        if parts == 1 or min(stop, self.shape[0]) - start < parts:
            return self.features(self.rows.read(start, stop))
        cuts = np.linspace(start, min(stop, self.shape[0]), parts + 1).astype(int).tolist()
        return np.concatenate([self.features(self.rows.read(*span)) for span in pairwise(cuts)])


def _with_products(white: Floats) -> Floats:
    width = white.shape[1]
    # Dividing by the length keeps the products from growing faster than the features do.
    damped = white / np.sqrt(1 + np.vecdot(white, white) / width)[:, None]
    return np.concatenate([white, *(white[:, k : k + 1] * damped[:, k:] for k in range(width))], axis=1)
