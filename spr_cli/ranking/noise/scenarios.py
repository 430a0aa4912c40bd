"""The noise matrices that the labels leave open. The count takes the worst of them."""

import numpy as np

from spr_cli.ranking.constants import IMPURITY, LUCK, SUREST_SHARE
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.matrix import NoiseMatrix


def scenarios(anchors: Anchors, per_class: bool) -> tuple[NoiseMatrix, ...]:
    """M with anchors as pure as can be, and far less pure than the model expects."""
    errors = len(anchors.sizes) ** 0.5 if per_class else 1  # one class has only its own share of the anchors
    ends = anchors.noise(_least_impurity(anchors), errors, reset=False), anchors.noise(IMPURITY, -max(errors, LUCK))
    # One class's count can be largest between the two.
    return (*ends, anchors.noise(1), anchors.noise(IMPURITY / 2, -max(errors, LUCK))) if per_class else ends


def _least_impurity(anchors: Anchors) -> float:
    """Class noise is no commoner than disagreement on the very surest rows. The anchors' surplus must be impurity."""
    evidence, surest = anchors.evidence, anchors.hardness < SUREST_SHARE
    rows, wrong = np.count_nonzero(surest), np.count_nonzero((evidence.predicted != evidence.labels) & surest)
    most = min((wrong + LUCK * np.sqrt(wrong * (1 - wrong / (rows + 1))) + 2) / (rows + 1), anchors.mean_disagreement)
    impurity = (anchors.mean_disagreement - most) / (1 - most)
    return min(float(impurity) / (anchors.mean_impurity + 1e-9), 1)
