"""Links between close rows, found in time that grows about linearly with the rows.

Rows are sorted by the sides that they take of random planes, which leaves close rows close in the order, and each run
of rows is compared in full (locality-sensitive hashing: Charikar 2002). An index library would be a compiled
dependency of every selection, for the sake of these few lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.runtime.passes import Runner

ORDERS = 12  # a pair that one order parts half of the time is missed once in 4,000
RUN_ROWS = 160
PLANES = 32
HALVED_ROWS = 15  # each plane halves so many; more would put every plane through one point
THINNING = 4
STEP = 1 << 15


@dataclass(frozen=True)
class Links:
    """Pairs of rows, and the distance between the two."""

    one: Ints
    other: Ints
    length: Floats

    @classmethod
    def joined(cls, parts: Sequence["Links"]) -> "Links":
        columns = zip(*((part.one, part.other, part.length) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def where(self, kept: Mask) -> "Links":
        return Links(self.one[kept], self.other[kept], self.length[kept])


def nearest(
    points: Floats,
    pool: Ints,
    rng: np.random.Generator,
    runner: Runner,
    *,
    asked: Floats | None = None,
    orders: int = ORDERS,
) -> Links:
    """A link from each row of the pool to the nearest other that is found. With `asked`, from each of those points."""
    index = pool if asked is None else np.arange(len(asked))
    best, length = np.zeros(len(index), np.intp), np.full(len(index), np.inf, np.float32)
    orders = 1 if len(pool) <= RUN_ROWS else orders
    planes = rng.standard_normal((orders, points.shape[1], PLANES), np.float32)
    offsets = np.median(points[rng.choice(pool, (orders, HALVED_ROWS))] @ planes, axis=1)
    work = partial(_nearest_in_order, points, pool, asked)
    for done, (found, distance) in enumerate(runner.map(work, zip(planes, offsets, strict=True)), 1):
        closer = distance < length
        best[closer], length[closer] = found[closer], distance[closer]
        if len(index) > STEP:
            runner.progress("Finding near copies", done, orders)
    return Links(index, best, length)


def _codes(points: Floats, index: Ints, planes: Floats, offsets: Floats) -> Ints:
    """A bit for each plane. Rows on the same side of them all are ordered by their height above the last."""
    codes = np.empty(len(index), np.uint64)
    for start in range(0, len(index), STEP):
        heights = np.take(points, index[start : start + STEP], axis=0) @ planes - offsets
        sides = np.packbits((heights > 0).ravel()).view(">u4").astype(np.uint64)
        codes[start : start + STEP] = sides << np.uint64(32) | np.ascontiguousarray(heights[:, -1]).view(np.uint32)
    return codes


def _nearest_in_order(
    points: Floats, pool: Ints, asked: Floats | None, planes: tuple[Floats, Floats]
) -> tuple[Ints, Floats]:
    codes = _codes(points, pool, *planes)
    order = np.argsort(codes)
    runs = -(-len(pool) // RUN_ROWS)
    cuts = np.arange(runs + 1) * len(pool) // runs
    asked_order, asked_cuts = order, cuts
    if asked is not None:
        own = _codes(asked, np.arange(len(asked)), *planes)
        asked_order = np.argsort(own)
        asked_cuts = np.r_[0, np.searchsorted(own[asked_order], codes[order[cuts[1:-1]]]), len(asked)]
    found, distance = np.empty(len(asked_order), pool.dtype), np.empty(len(asked_order), np.float32)
    for run in range(runs):
        members = pool[order[cuts[run] : cuts[run + 1]]]
        theirs = np.take(points, members, axis=0)
        centre = theirs[len(theirs) // 2].copy()  # near it, the products tell the shortest distances apart
        theirs -= centre
        halves, columns = np.vecdot(theirs, theirs) / 2, np.ascontiguousarray(theirs.T)
        for start in range(asked_cuts[run], asked_cuts[run + 1], RUN_ROWS):
            places = asked_order[start : min(start + RUN_ROWS, asked_cuts[run + 1])]
            ours = theirs if asked is None else asked[places] - centre
            nearness = ours @ columns
            nearness -= halves
            if asked is None:
                nearness.ravel()[:: len(members) + 1] = -np.inf
            closest = nearness.argmax(axis=1)
            between = ours - theirs.take(closest, axis=0)  # the products are too coarse for the length itself
            found[places], distance[places] = members[closest], np.sqrt(np.vecdot(between, between))
    return found, distance


def spanning_links(points: Floats, rows: Ints, rng: np.random.Generator, runner: Runner) -> Links:
    """Short links that connect all these rows, so that a set of any size is held together by links of its own.

    Each row is linked to its nearest. Then each connected part sends one end of its shortest link to the next round,
    which has at most half as many rows: Borůvka's spanning tree, with one row standing for each part.
    """
    rounds = [Links(rows[:0], rows[:0], np.empty(0, np.float32))]
    # One row cannot show that its part touches another. A link from each row to a somewhat farther one does.
    for some in np.array_split(rng.permutation(rows), THINNING) if len(rows) >= 2 * THINNING else ():
        rounds.append(nearest(points, some, rng, runner, orders=1))
    while len(rows) > 1:
        links = nearest(points, rows, rng, runner)
        rounds.append(links)
        part = components(len(rows), np.arange(len(rows)), np.searchsorted(rows, links.other))
        shortest_first = np.argsort(links.length, kind="stable")
        rows = np.sort(rows[shortest_first[np.unique(part[shortest_first], return_index=True)[1]]])
    return Links.joined(rounds)


def components(total: int, one: Ints, other: Ints) -> Ints:
    """For each of `total` rows, the first row that these links connect it to. SciPy's is slow to import."""
    first = np.arange(total)
    while len(one):
        np.minimum.at(first, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(first, higher := first[first]):
            first = higher
        one, other = first[one], first[other]
        one, other = one[apart := one != other], other[apart]
    return first
