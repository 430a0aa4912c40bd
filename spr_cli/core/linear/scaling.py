"""A rough centre and scale for each column, so that float32 arithmetic keeps the variance."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, take

PROBE_ROWS = 1024
PROBE_RUNS = 16
FARTHEST = 1e70  # a scaled value is held within this, so that sums of squares stay finite
EXTREME_SPREAD = 10
EXTREME_VALUE = 200  # interquartile ranges from the median
MOST_EXTREME = 0.1  # more rows than this are a part of the data
SWAMPED = Message(
    "extreme_rows",
    "A few rows are far larger than the rest and dominate the least-squares fit, so the result may be poor; "
    "look for fill values or overflow in the features, and drop or normalise those rows.",
)


def probe(rows: Rows) -> Floats:
    """A few runs of rows from all through the table. Runs, since a compressed file gives whole chunks."""
    total = rows.shape[0]
    return rows.read(0, total) if total <= PROBE_ROWS else take(rows, probe_index(total))


def probe_index(total: int) -> Ints:
    """The rows that `probe` reads."""
    if total <= PROBE_ROWS:
        return np.arange(total)
    length = PROBE_ROWS // PROBE_RUNS
    starts = np.arange(PROBE_RUNS) * (total - length) // (PROBE_RUNS - 1)
    return (starts[:, None] + np.arange(length)).ravel()


@dataclass(frozen=True)
class Scaling:
    """x -> (x - centre) * factor. It only conditions the arithmetic: exact moments come from the sums."""

    centre: Floats
    factor: Floats

    @classmethod
    def guess(cls, sample: Floats) -> "Scaling":
        return cls.of_sorted(ordinary_rows(sample)[1])

    @classmethod
    def of_sorted(cls, ordered: Floats) -> "Scaling":
        """From each column's values, in order."""
        centre = ordered[:, ordered.shape[1] // 2].copy()
        # A few extreme rows must not set the scale, unless a column has nothing else to show.
        trim = (ordered.shape[1] + 80) // 100
        least, low, high, most = ordered[:, [0, trim, -1 - trim, -1]].T.astype(np.float64) / 2
        spread = np.where(high > low, high - low, most - least)
        varies = spread > 0
        # A column that is constant here may vary elsewhere, likely on the scale of the others.
        spread = np.where(varies, spread, np.sort(spread[varies])[varies.sum() // 2] if varies.any() else 1.0)
        # Powers of two scale without rounding.
        limit = np.finfo(ordered.dtype).maxexp - 2
        return cls(centre, np.exp2(np.clip(-np.round(np.log2(spread)), -limit, limit)).astype(ordered.dtype))

    def __call__(self, block: Floats) -> Floats:
        """The block, centred in its own precision, as a new float32 array."""
        centred = block - self.centre
        centred *= self.factor
        return centred.astype(np.float32, copy=False)

    def precise(self, block: Floats) -> Floats:
        """The same in float64, and finite however large a row is."""
        with np.errstate(over="ignore"):
            wide: Floats = np.subtract(block, self.centre, dtype=np.float64)
            wide *= self.factor
        return wide if block.dtype == np.float32 else np.clip(wide, -FARTHEST, FARTHEST, out=wide)


def ordinary_rows(sample: Floats) -> tuple[Floats, Floats]:
    """Without the few rows that are far out in most columns, as fill values are. Also each column of those, sorted."""
    ordered = np.sort(sample.T, axis=1)
    low, centre, high = ordered[:, np.arange(1, 4) * len(sample) // 4].T
    with np.errstate(over="ignore"):
        reach = np.where(high > low, EXTREME_VALUE * (high - low), np.inf)
        suspects = np.flatnonzero(np.fmax(ordered[:, -1] - centre, centre - ordered[:, 0]) > reach)
        far = np.abs(sample[:, suspects] - centre[suspects]) > reach[suspects]
    extreme = 2 * np.count_nonzero(far, axis=1) > sample.shape[1]
    if not 0 < np.count_nonzero(extreme) < MOST_EXTREME * len(sample):
        return sample, ordered
    return sample[~extreme], np.sort(sample[~extreme].T, axis=1)


def swamped(spreads: Floats) -> bool:
    """Whether a few extreme rows set most of these standard deviations, which are of scaled columns that vary."""
    return bool(len(spreads) and np.median(spreads) > EXTREME_SPREAD)
