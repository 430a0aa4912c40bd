"""A rough centre and scale for each column, so that float32 arithmetic keeps the variance."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats
from spr_cli.rows import Rows, take

PROBE_ROWS = 1024
PROBE_RUNS = 16


def probe(rows: Rows) -> Floats:
    """A few runs of rows from all through the table. Runs, since a compressed file gives whole chunks."""
    total = rows.shape[0]
    if total <= PROBE_ROWS:
        return rows.read(0, total)
    length = PROBE_ROWS // PROBE_RUNS
    starts = np.arange(PROBE_RUNS) * (total - length) // (PROBE_RUNS - 1)
    return take(rows, (starts[:, None] + np.arange(length)).ravel())


@dataclass(frozen=True)
class Scaling:
    """x -> (x - centre) * factor. It only conditions the arithmetic: exact moments come from the sums."""

    centre: Floats
    factor: Floats

    @classmethod
    def guess(cls, sample: Floats) -> "Scaling":
        ordered = np.sort(sample.T, axis=1)
        centre = ordered[:, len(sample) // 2].copy()
        # A few wild rows must not set the scale, unless a column has nothing else to show.
        trim = (len(sample) + 80) // 100
        least, low, high, most = ordered[:, [0, trim, -1 - trim, -1]].T.astype(np.float64) / 2
        spread = np.where(high > low, high - low, most - least)
        live = spread > 0
        # A column that is constant here may vary elsewhere, likely on the scale of the others.
        spread = np.where(live, spread, np.sort(spread[live])[live.sum() // 2] if live.any() else 1.0)
        # Powers of two scale without rounding.
        limit = np.finfo(sample.dtype).maxexp - 2
        return cls(centre, np.exp2(np.clip(-np.round(np.log2(spread)), -limit, limit)).astype(sample.dtype))

    def __call__(self, block: Floats) -> Floats:
        """The block, centred in its own precision, as a new float32 array."""
        centred = block - self.centre
        centred *= self.factor
        return centred.astype(np.float32, copy=False)
