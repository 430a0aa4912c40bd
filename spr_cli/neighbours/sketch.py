"""A few random projections of each row, which keep the distances between rows to within about an eighth."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.linear.scaling import Scaling
from spr_cli.core.linear.thin import thin_affine
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner

DIRECTIONS = 32
FARTHEST = 1e12  # where extreme rows are held, so that their squared lengths are finite in float32
SMALL_OFFSET = 4  # spreads; a centre farther from zero must be taken off before the product, or digits are lost
PAIR_ROWS = 256


@dataclass(frozen=True)
class Sketch:
    scaling: Scaling
    directions: Floats  # features by directions, for scaled rows
    shortcut: tuple[Floats, Floats] | None  # the scaling and the projection as one product, and the centre's image

    @classmethod
    def fit(cls, sample: Floats, rng: np.random.Generator) -> "Sketch":
        scaling, width = Scaling.guess(sample), sample.shape[1]
        axes = np.linalg.qr(rng.standard_normal((width, min(width, DIRECTIONS))))[0]
        directions = (axes * np.sqrt(width / axes.shape[1])).astype(np.float32)
        with np.errstate(over="ignore"):
            offset, both = scaling.centre * scaling.factor, scaling.factor[:, None] * directions
        direct = np.abs(offset).max() <= SMALL_OFFSET and np.isfinite(both).all()
        return cls(scaling, directions, (both, offset @ directions) if direct else None)

    def __call__(self, block: Floats) -> Floats:
        if self.shortcut is None:
            return bounded(self.scaling, block) @ self.directions
        with np.errstate(all="ignore"):
            points: Floats = thin_affine(block, self.shortcut[0], -self.shortcut[1]).astype(np.float32, copy=False)
            if np.vdot(points, points) < FARTHEST**2:  # one sum clears most blocks
                return points
            extreme = ~(np.vecdot(points, points) < FARTHEST**2)
        if extreme.any():
            points[extreme] = bounded(self.scaling, block[extreme]) @ self.directions
        return points

    def along(self, directions: Floats) -> "Sketch":
        """What gives `self(block) @ directions`, in one product."""
        with np.errstate(over="ignore", invalid="ignore"):
            shortcut = self.shortcut and (self.shortcut[0] @ directions, self.shortcut[1] @ directions)
        return Sketch(self.scaling, self.directions @ directions, shortcut)

    def of_all(self, rows: Rows, runner: Runner) -> Floats:
        return kept("Finding near copies", rows, self, self.directions.shape[1], runner)


def kept(stage: str, rows: Rows, work: Callable[[Floats], Floats], width: int, runner: Runner) -> Floats:
    """What `work` makes of every row: in memory if that is small, or else in a temporary file."""
    shape, start = (rows.shape[0], width), 0
    if 4 * shape[0] * width <= runner.memory // 4:
        table = np.empty(shape, np.float32)
        for part in runner.scan(stage, rows, work):
            table[start : start + len(part)] = part
            start += len(part)
        return table
    with tempfile.TemporaryFile() as file:
        for part in runner.scan(stage, rows, work):
            file.write(part.tobytes())  # a full disk is an error here, where in a map it would be a signal
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "r", shape=shape))


def bounded(scaling: Scaling, block: Floats) -> Floats:
    """The scaled rows, finite however large they were."""
    with np.errstate(over="ignore"):
        scaled = scaling(block)
    return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)


def spaced(sample: Floats, most: int = PAIR_ROWS) -> Floats:
    """At most so many rows, from all through the sample."""
    return sample[np.linspace(0, len(sample) - 1, min(most, len(sample))).astype(np.intp)]


def distances_within(sample: Floats) -> Floats:
    """The distance between each two rows of a small sample, and infinity where they are equal."""
    wide = sample.astype(np.float64)
    lengths = np.vecdot(wide, wide)
    sums = lengths[:, None] + lengths
    squares = sums - 2 * wide @ wide.T
    squares[squares <= 1e-10 * sums] = np.inf
    distances: Floats = np.sqrt(squares)
    return distances


def finite_quantile(values: Floats, share: float) -> float:
    """Of distances, and 1 where there are none."""
    finite = values[np.isfinite(values)]
    place = int(share * len(finite))
    return float(np.partition(finite, place)[place]) if len(finite) else 1.0
