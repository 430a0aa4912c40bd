"""The weight of each knockoff: w[j, k] = [j = k] − M[k, k] · M⁻¹[j, k]."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.ranking.noise.matrix import NoiseMatrix

GROUP_CLASSES = 1024  # the most classes whose confusions are inverted together


@dataclass(frozen=True)
class KnockoffWeights:
    """M is a sparse matrix S plus one of rank one, so M⁻¹ follows from S⁻¹ (Sherman and Morrison)."""

    group: Ints  # S is inverted within groups of classes
    place: Ints  # each class's place in its group
    within: Floats  # w[j, k] at [j, place[k]], for j and k of one group
    left: Floats  # otherwise w[j, k] = left[j] · right[k]
    right: Floats

    @classmethod
    def of(cls, noise: NoiseMatrix) -> "KnockoffWeights":
        classes, group = len(noise.diagonal), _groups(noise)
        members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
        place, within = np.empty(classes, np.intp), np.zeros((classes, max(map(len, members))), np.float32)
        left, right = np.empty(classes), np.empty(classes)
        for these in members:
            rate, share = noise.diffuse_rate[these], noise.label_share[these]
            inverse = np.linalg.inv(noise.table(these) - np.outer(rate, share))
            left[these], right[these] = inverse @ rate, share @ inverse
            place[these] = np.arange(len(these))
            within[these, : len(these)] = np.eye(len(these)) - inverse * noise.diagonal[these]
        right *= noise.diagonal / (1 + noise.label_share @ left)
        for these in members:
            within[these, : len(these)] += np.outer(left[these], right[these])
        return cls(group, place, within, left, right)

    def __call__(self, labels: Ints, knockoffs: Ints) -> Floats:
        weights: Floats = self.within.take(labels * self.within.shape[1] + self.place[knockoffs])
        if len(self.group) <= GROUP_CLASSES:
            return weights
        return np.where(self.group[labels] == self.group[knockoffs], weights, self.left[labels] * self.right[knockoffs])


def _groups(noise: NoiseMatrix) -> Ints:
    """Join classes along their confusions, strongest first. Only those that would overfill a group are ignored."""
    classes = len(noise.diagonal)
    if classes <= GROUP_CLASSES:
        return np.zeros(classes, np.intp)
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(range(classes))
    order = np.argsort(-noise.pair_excess)
    for true, given in zip(noise.true[order].tolist(), noise.given[order].tolist(), strict=True):
        if joined.subset_size(true) + joined.subset_size(given) <= GROUP_CLASSES:
            joined.merge(true, given)
    return np.unique([joined[k] for k in range(classes)], return_inverse=True)[1]
