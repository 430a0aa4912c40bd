"""Two scorers' out-of-fold opinions as one.

The second's share is one more number of the calibration: like the scale and the biases, it is fitted to all labels.
"""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import BLEND_SHARES
from spr_cli.ranking.noise.calibration import calibrate
from spr_cli.ranking.noise.model import CALIBRATION_ROUNDS


def blended(opinions: Floats, scales: tuple[float, float], share: float) -> Floats:
    """`scales` calibrate each opinion alone."""
    weights = np.multiply(scales, (1 - share, share), dtype=np.float32)
    scores: Floats = np.ascontiguousarray(weights[0] * opinions[0] + weights[1] * opinions[1])
    return scores


def likeliest_share(
    opinions: Floats, scales: tuple[float, float], labels: Ints, neighbours: Ints, runner: Runner
) -> float:
    def likelihood(share: float) -> float:
        scores = blended(opinions, scales, share)
        return calibrate(scores, labels, neighbours, CALIBRATION_ROUNDS).log_likelihood(scores, labels)

    return BLEND_SHARES[int(np.argmax(list(runner.map(likelihood, BLEND_SHARES))))]
