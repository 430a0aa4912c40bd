"""What the labels leave open about the noise. The count takes the worst case of each."""

import numpy as np

from spr_cli.methods.noise_matrix import NoiseMatrix
from spr_cli.methods.weighted.noise.anchors import ANCHOR_SHARE, Anchors

IMPURITY = 4.0  # a softmax has lighter tails than real features: anchors are 2 to 4 times as impure as it expects

# These are tuned on the crowd workers' labels of CIFAR-10N, whole and in subsets of 2 to 5 classes.
HARD_SHARE = 0.6
HARD_LIMIT = 0.26  # times the cube root of the noise on the anchors: who never errs on easy rows seldom errs on hard
FEW_CLASSES = 4  # with fewer, the anchors show less of the noise, and the limit grows
WORST_CLASS = 2.0  # people's mistakes favour some labels by about this much over the average
UNEVEN = 0.2  # anchors and far rows that differ by this share of the noise rule out evenly spread mistakes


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


def hard_row_rate(anchors: Anchors, per_class: bool) -> float:
    """The chance, beyond M, that a hard row got a wrong but plausible label.

    Labels and predictions agree less on hard rows. Class noise blames the scorer for all of that, yet people
    err more there too. So a share is charged to the labels, unless wrong labels are spread evenly over
    the classes.
    """
    evidence, classes, base = anchors.evidence, len(anchors.sizes), anchors.mean_disagreement
    hard = anchors.hardness >= ANCHOR_SHARE
    rise = np.count_nonzero((evidence.predicted != evidence.labels) & hard) / max(hard.sum(), 1) - base
    share = HARD_SHARE + min(rise / base, 1) / classes
    rate = min(share * rise, HARD_LIMIT * base ** (1 / 3) * max(FEW_CLASSES / classes, 1))

    likely = anchors.noise(1)
    near = float(1 - likely.prior @ likely.diagonal)
    far = (classes - 1) * evidence.far.sum() / (evidence.far_rows.sum() + 1)
    favoured = float(likely.prior[likely.true] @ likely.pair_excess)
    unevenness = (max(min(near - far, favoured), far - near) + anchors.standard_error) / (UNEVEN * near)
    too_few_to_tell = (9 - classes) / 4  # among up to five classes, none is far from the others
    return max(float(rate * min(max(unevenness, too_few_to_tell), 1)), 0) * (WORST_CLASS if per_class else 1)
