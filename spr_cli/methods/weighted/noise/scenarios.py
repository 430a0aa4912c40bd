"""The noise matrices that the labels leave open. The count takes the worst of them."""

import numpy as np

from spr_cli.methods.noise_matrix import NoiseMatrix
from spr_cli.methods.weighted.noise.anchors import ANCHOR_SHARE, Anchors

IMPURITY = 4.0  # a softmax has lighter tails than real features: anchors are 2 to 4 times as impure as it expects


def scenarios(anchors: Anchors, per_class: bool) -> tuple[NoiseMatrix, ...]:
    """M with anchors as pure as can be, as impure as the model expects, and far more so.

    The count is largest somewhere between: with pure anchors no row is misplaced, and with impure ones none is noisy.
    """
    errors = len(anchors.sizes) ** 0.5 if per_class else 1  # one class has only its own share of the anchors
    purest = anchors.noise(_least_impurity(anchors), errors, reset=False)
    impure = (anchors.noise(factor, -max(errors, 2)) for factor in (IMPURITY / 2, IMPURITY))
    return purest, anchors.noise(1), *impure


def _least_impurity(anchors: Anchors) -> float:
    """Class noise is no commoner than disagreement on the very surest rows. The anchors' surplus must be impurity."""
    evidence, surest = anchors.evidence, anchors.hardness < ANCHOR_SHARE / 3
    rows, wrong = np.count_nonzero(surest), np.count_nonzero((evidence.predicted != evidence.labels) & surest)
    most = min((wrong + 2 * np.sqrt(wrong * (1 - wrong / (rows + 1))) + 2) / (rows + 1), anchors.mean_disagreement)
    impurity = (anchors.mean_disagreement - most) / (1 - most)
    return min(float(impurity) / (anchors.mean_impurity + 1e-9), 1)
