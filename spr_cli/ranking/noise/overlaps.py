"""Two names for one class: pairs of labels that the scores tell from the other classes, but not from each other."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.ranking.constants import APART, LUCK, PAIR_STANDS_OUT, SUSPECTED_NAMES
from spr_cli.ranking.noise.evidence import Evidence


def leads(scores: Floats, labels: Ints, neighbours: Ints) -> Floats:
    """Neighbours by rows: how far the label's score is above that of each class most like it."""
    rows = np.arange(len(labels))
    lead: Floats = scores[labels, rows] - scores[neighbours[labels, :SUSPECTED_NAMES].T, rows]
    return lead


def overlapping(evidence: Evidence, lead: Floats, neighbours: Ints) -> list[tuple[int, int]]:
    """Among the rows that have either label and are predicted as either, the scores must order the two by chance."""
    labels, predicted, classes = evidence.labels, evidence.predicted, len(neighbours)
    if classes < 3:
        return []
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=classes).cumsum()[:-1])
    guesses, near, pairs = np.bincount(predicted, minlength=classes), neighbours[:, :SUSPECTED_NAMES].tolist(), []
    for a, b in sorted((k, j) for k in range(classes) for j in near[k] if k < j and k in near[j]):
        one, other = (rows[(predicted[rows] == a) | (predicted[rows] == b)] for rows in (members[a], members[b]))
        labelled, found = len(members[a]) + len(members[b]), len(one) + len(other)
        strays = (guesses[a] + guesses[b] - found) / max(len(labels) - labelled, 1)
        if not len(one) or not len(other) or found / labelled - strays < PAIR_STANDS_OUT:
            continue
        if _ordered_by_chance(lead[near[a].index(b), one], -lead[near[b].index(a), other]):
            pairs.append((a, b))
    return pairs


def _ordered_by_chance(higher: Floats, lower: Floats) -> bool:
    """Whether the area under the ROC curve is near ½, from enough rows to rule out `APART` (Mann and Whitney)."""
    lower, cells = np.sort(lower), len(higher) * len(lower)
    area = (lower.searchsorted(higher, "left") + lower.searchsorted(higher, "right")).sum() / (2 * cells)
    error = np.sqrt((len(higher) + len(lower) + 1) / (12 * cells))
    return bool(area <= 0.5 + LUCK * error and max(area, 0.5) + LUCK * error < APART)
