"""Which close rows are near copies: a set that is small across, and stands apart from all other rows.

Rows that merely lie close all over, as features with few dimensions do, have no such gap around them.
"""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.neighbours.graph import Links, components
from spr_cli.neighbours.sketch import FARTHEST, distances_within, finite_quantile, spaced

NEAR = 1 / 4  # the longest link within a set, as a share of the usual distance between two rows
VERY_NEAR = 1 / 32  # the same, for a set as large as a class
FINEST = 2.0**-10  # of the usual distance; float32 products cannot tell shorter ones apart
APART = 2  # the gap around a set, in lengths of its longest link
CHANCE = 0.001  # in few dimensions the gap must be wider, so that unrelated rows have one this seldom
CLASS_SIZED = 1 / 3  # of the rows of an average class
SETS_PER_CLASS = 3  # fewer sets than this are the classes themselves
RARE = 0.01  # a smaller share of rows with near copies is not worth a search
COMMON = 0.1
BINS_PER_DOUBLING = 4
CACHED_ROWS = 512


@dataclass(frozen=True)
class Scale:
    usual: float  # the median distance between two different rows
    apart: float

    @classmethod
    def of(cls, points: Floats) -> "Scale":
        usual = finite_quantile(distances_within(spaced(points)), 0.5)
        return cls(max(usual, 1 / FARTHEST), max(APART, CHANCE ** (-1 / points.shape[1])))


@dataclass(frozen=True)
class Screen:
    """Tells whether near copies are rare, from the distances of a few of the rows to all of them."""

    probes: Floats  # directions by probes
    scale: Scale

    @classmethod
    def of(cls, points: Floats) -> "Screen":
        scale = Scale.of(points)
        return cls(np.ascontiguousarray(spaced(points).T), scale)

    def __call__(self, points: Floats) -> Ints:
        """For each probe, a count of the rows in each band of distance from it, as far out as a gap could lie."""
        usual, probes = self.scale.usual, self.probes.shape[1]
        reach, bins = APART * NEAR * usual, self._bin(APART * NEAR) + 1
        # With two more columns, one product gives half the squared distances.
        halves = (self.probes**2).sum(axis=0) / 2
        ours = np.column_stack([points, np.vecdot(points, points) / 2, np.ones(len(points), np.float32)])
        theirs, counts = np.vstack([-self.probes, np.ones_like(halves), halves]), np.zeros(probes * bins, np.int64)
        for start in range(0, len(points), CACHED_ROWS):
            squares = (ours[start : start + CACHED_ROWS] @ theirs).ravel()
            near = np.flatnonzero(squares < reach**2 / 2)
            shares = np.sqrt(np.maximum(2 * squares[near] / usual**2, FINEST**2))
            bands = np.minimum(BINS_PER_DOUBLING * np.log2(shares / FINEST), bins - 1).astype(np.intp)
            np.add.at(counts, near % probes * bins + bands, 1)
        return counts.reshape(probes, bins)

    def finds_copies(self, counts: Ints, rare: float | None = None) -> bool:
        """Whether enough probes have a row near them beside themselves, and then none for a stretch."""
        gap = int(BINS_PER_DOUBLING * np.log2(self.scale.apart))
        within, inner = counts.cumsum(axis=1), np.arange(self._bin(NEAR) + 1)
        outer = np.minimum(inner + gap, counts.shape[1] - 1)
        copied = ((within[:, inner] > 1) & (within[:, outer] == within[:, inner])).any(axis=1)
        return bool(copied.sum() >= max((rare or RARE) * len(copied), 3))  # one close pair may be chance

    @staticmethod
    def _bin(share: float) -> int:
        return int(BINS_PER_DOUBLING * np.log2(share / FINEST))


def near_sets(links: Links, equal: Ints, scale: Scale, classes: int) -> Ints:
    """For each row, the first row of its set. `equal` is its first exact copy, and `links` span those rows."""
    class_sized = CLASS_SIZED * len(equal) / classes
    first, longest = _sets_apart(links, equal, scale, np.inf, 0)
    sizes = np.bincount(first, minlength=len(first))
    large = np.count_nonzero(sizes >= max(class_sized, 3))
    if np.count_nonzero(sizes) < SETS_PER_CLASS * classes or 2 * large > classes:
        # The classes are tight, so the usual distance is the one within a class.
        within = float(np.median(longest[np.argsort(-sizes)[: min(classes, np.count_nonzero(sizes))]]))
        return _sets_apart(links, equal, Scale(within, scale.apart), class_sized, 0)[0] if within else equal
    if not large:
        return first
    # A set as large as a class may be one, unless it is no looser than the many sets of copies beside it.
    small = (sizes < class_sized) & (longest > 0)
    loosest = VERY_NEAR * scale.usual
    if sizes[small].sum() >= COMMON * len(equal):
        loosest = max(loosest, APART * float(np.median(longest[small])))
    return _sets_apart(links, equal, scale, class_sized, loosest)[0]


def _sets_apart(links: Links, equal: Ints, scale: Scale, class_sized: float, loosest: float) -> tuple[Ints, Floats]:
    """The largest sets that stand apart, and at each set's first row its longest link.

    A set of `class_sized` rows or more may have no link longer than `loosest`.
    Cutting the links at a ladder of lengths, each `apart` times the next, meets every such set on some rung.
    """
    total = len(equal)
    weights = np.bincount(equal, minlength=total)
    first, longest, is_open = np.arange(total), np.zeros(total, np.float32), np.ones(total, bool)
    cut = NEAR * scale.usual
    while cut >= FINEST * scale.usual / scale.apart and (short := links.length <= cut).any():
        inner, outer = links.where(short), links.where(~short)
        part = components(total, inner.one, inner.other)
        widest, gap = np.zeros(total, np.float32), np.full(total, np.inf, np.float32)
        np.maximum.at(widest, part[inner.one], inner.length)
        for ends in (outer.one, outer.other):
            np.minimum.at(gap, part[ends], outer.length)
        plausible = (np.bincount(part, weights, total) < max(class_sized, 3)) | (widest <= loosest)
        settled = is_open & (plausible & (gap >= scale.apart * widest))[part]
        first[settled], longest[settled], is_open[settled] = part[settled], widest[part[settled]], False
        links = links.where(is_open[links.one] | is_open[links.other])
        cut /= scale.apart
    return first[equal], longest
