"""The features as the scorer sees them: scaled, of bounded width, and with products where they are few."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from spr_cli.arrays import Floats, Ints
from spr_cli.linear.scaling import Scaling
from spr_cli.rows import Rows, subset

MAX_WIDTH = 4096  # wider rows are hashed onto this many columns, since the fit is d by d
MAX_PRODUCT_WIDTH = 32
ROWS_PER_PRODUCT = 30
EXTREME = 8.0  # rows this many times longer than most are shortened, so that one cannot spoil the covariance


@dataclass(frozen=True)
class FeatureMap:
    """Looks at no label, so one map serves every fold."""

    scaling: Scaling
    longest: float
    signs: Floats | None = None

    @classmethod
    def fit(cls, sample: Floats, rng: np.random.Generator) -> "FeatureMap":
        scaling = Scaling.guess(sample)
        with np.errstate(over="ignore"):
            lengths = np.sort(np.linalg.norm(scaling(sample), axis=1))
        usual = max(float(lengths[9 * len(lengths) // 10]), 1.0)
        width = sample.shape[1]
        signs = rng.choice(np.array([-1, 1], np.float32), width) if width > MAX_WIDTH else None
        return cls(scaling, EXTREME * usual, signs)

    @property
    def width(self) -> int:
        return min(len(self.scaling.centre), MAX_WIDTH)

    def __call__(self, block: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = self.scaling(block)
            extreme = np.flatnonzero(np.vecdot(scaled, scaled) > self.longest**2)
        if len(extreme):
            rows = np.nan_to_num(scaled[extreme]).astype(np.float64)
            scaled[extreme] = rows * (self.longest / np.linalg.norm(rows, axis=1, keepdims=True))
        if self.signs is not None:
            padded = np.pad(scaled * self.signs, ((0, 0), (0, -len(self.signs) % MAX_WIDTH)))
            scaled = padded.reshape(len(block), -1, MAX_WIDTH).sum(axis=1)
        return scaled


@dataclass(frozen=True)
class Products:
    """The whitened features, and the products of each pair of them."""

    whitening: Floats

    @property
    def width(self) -> int:
        return len(self.whitening) * (len(self.whitening) + 3) // 2

    def __call__(self, block: Floats) -> Floats:
        white, width = block @ self.whitening, len(self.whitening)
        # Dividing by the length keeps the products from growing faster than the features do.
        damped = white / np.sqrt(1 + np.vecdot(white, white) / width)[:, None]
        return np.concatenate([white, *(white[:, k : k + 1] * damped[:, k:] for k in range(width))], axis=1)


@dataclass(frozen=True)
class MappedRows:
    rows: Rows
    features: FeatureMap | Products

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], self.features.width

    @property
    def grain(self) -> int:
        return self.rows.grain

    def read(self, start: int, stop: int) -> Floats:
        # Blocks are sized for the hashed width, so wider rows are read a part at a time.
        parts = -(-self.rows.shape[1] // MAX_WIDTH)
        if parts == 1 or min(stop, self.shape[0]) - start < parts:
            return self.features(self.rows.read(start, stop))
        cuts = np.linspace(start, min(stop, self.shape[0]), parts + 1).astype(int).tolist()
        return np.concatenate([self.features(self.rows.read(*span)) for span in pairwise(cuts)])


def fit_products(sample: Floats, distinct: int) -> Products | None:
    """Classes in few dimensions are seldom parted by planes, so add products where there are rows enough."""
    width = sample.shape[1]
    if width > MAX_PRODUCT_WIDTH or distinct < ROWS_PER_PRODUCT * width * (width + 3) // 2:
        return None
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample, rowvar=False)))
    whitening = axes / np.sqrt(np.abs(variances) + 1e-3 * variances.mean() + 1e-12)
    return Products(whitening.astype(np.float32))


def mapped_subset(rows: Rows, index: Ints) -> Rows:
    """Choose first and map after, so that the rows in between are not mapped for nothing."""
    return replace(rows, rows=mapped_subset(rows.rows, index)) if isinstance(rows, MappedRows) else subset(rows, index)
