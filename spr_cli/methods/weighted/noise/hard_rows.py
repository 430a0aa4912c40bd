"""The errors that labels cannot show: those that follow the scorer's own doubt.

With chance α, a row's true class is a fresh draw from the scorer's chances p, whatever its label says.
"""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats
from spr_cli.methods.weighted.constants import ALPHA, NO_CLASS, TELLING_CLASSES, UNEVEN
from spr_cli.methods.weighted.noise.anchors import Anchors


@dataclass(frozen=True)
class HardRows:
    alpha: float = 0.0
    no_class_alpha: float = 0.0  # for the rows on which no class has a chance of NO_CLASS

    @classmethod
    def of(cls, anchors: Anchors, alpha: float = ALPHA) -> "HardRows":
        """Evenly spread errors say nothing about rows that may be of no class, so those keep all of α."""
        return cls(alpha * unevenness(anchors), alpha)

    def confirmed(self, chance: Floats, likeliest: Floats) -> Floats:
        """1 − α(1 − p), for a class with this chance on a row whose likeliest class has that one."""
        alpha = np.where(likeliest < NO_CLASS, np.float32(self.no_class_alpha), np.float32(self.alpha))
        return 1 - alpha * (1 - chance)


def unevenness(anchors: Anchors) -> float:
    """From 0, where wrong labels are seen to be spread evenly over the classes, to 1, where that is not shown.

    Even errors are as common on the rows far from a class as on the anchors. People's errors favour near classes.
    """
    evidence, classes, noise = anchors.evidence, len(anchors.sizes), anchors.noise(1)
    near = float(1 - noise.prior @ noise.diagonal)
    far = (classes - 1) * evidence.far.sum() / (evidence.far_rows.sum() + 1)
    # Impure anchors also put `near` above `far`, so the gap counts only as far as pairs of classes bear it out.
    favoured = float(noise.prior[noise.true] @ noise.pair_excess)
    gap = max(min(near - far, favoured), far - near) + anchors.standard_error
    return float(np.clip(gap / (UNEVEN * near), np.interp(classes, TELLING_CLASSES, (1, 0)), 1))
