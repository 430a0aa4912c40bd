"""Listing the rows that lie within some distance of another, in one table or across two.

Distances are between scaled rows, in units of the usual distance from a row to the nearest that is no copy of it.
The sketches propose the pairs, and the rows themselves measure them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.rows import READ_VALUES, Rows, is_mixed, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import find_copies
from spr_cli.neighbours.graph import STEP, Links, components, nearest, spanning_links
from spr_cli.neighbours.near_copies import Scale, near_sets
from spr_cli.neighbours.sketch import Sketch, bounded, finite_quantile, kept

WITHIN = 0.33
SLACK = 1.5  # a sketch seldom stretches a distance more
UNIT_ROWS = 256
CANDIDATES = 16  # for a row's nearest neighbour


@dataclass(frozen=True)
class Duplicates:
    """The rows that have a copy, by group."""

    rows: Ints
    group: Ints  # counted from 0, in the order of the groups' first rows
    distance: Floats  # to the nearest other row of the group

    @property
    def groups(self) -> int:
        return int(self.group.max(initial=-1)) + 1


def usual_within(rows: Rows) -> float:
    """Rows that share their categories lie close together, and far from the rest, without being copies."""
    return 0 if is_mixed(rows) else WITHIN


def find_duplicates(
    rows: Rows, rng: np.random.Generator, runner: Runner, *, within: float = WITHIN, classes: int = 2
) -> Duplicates:
    """A group is the rows that steps of at most `within` connect."""
    total, sample = rows.shape[0], probe(rows)
    sketch, every = Sketch.fit(sample, rng), np.arange(total)
    points = sketch.of_all(rows, runner)
    links = spanning_links(points, every, rng, runner)
    distinct = np.flatnonzero(near_sets(links, every, Scale.of(sketch(sample)), classes) == every)
    unit = _unit(rows, sketch.scaling, points, distinct, rng, runner)
    links = _close(links, rows, rows, sketch.scaling, unit, within, runner)
    distance = np.full(total, np.inf, np.float32)
    for ends in (links.one, links.other):
        np.minimum.at(distance, ends, links.length)
    listed = np.flatnonzero(np.isfinite(distance))
    group = np.unique(components(total, links.one, links.other)[listed], return_inverse=True)[1]
    order = np.argsort(group, kind="stable")
    return Duplicates(listed[order], group[order], distance[listed[order]])


def find_matches(
    rows: Rows, other: Rows, rng: np.random.Generator, runner: Runner, *, within: float | None = None, classes: int = 2
) -> Links:
    """A link from each row that has a copy in `other` to the nearest one. `other` sets the scaling and the unit."""
    keys, maker = find_copies(other, rng, runner, classes=classes)
    sketch, distinct = maker.sketch, np.sort(np.unique(keys, return_index=True)[1])
    theirs = sketch.of_all(other, runner)
    unit = _unit(other, sketch.scaling, theirs, distinct, rng, runner)
    ours = sketch.of_all(rows, runner)
    links = nearest(theirs, np.arange(len(theirs)), rng, runner, asked=ours)
    return _close(links, rows, other, sketch.scaling, unit, usual_within(other) if within is None else within, runner)


def _close(
    links: Links, rows: Rows, other: Rows, scaling: Scaling, unit: float, within: float, runner: Runner
) -> Links:
    """The links that are at most `within` units long, by their true lengths."""
    links = links.where(links.length <= (SLACK * within + 1e-3) * unit)  # even equal rows' sketches differ by rounding
    links = replace(links, length=_lengths(rows, links.one, other, links.other, scaling, runner) / np.float32(unit))
    return links.where(links.length <= within)


def _unit(
    rows: Rows, scaling: Scaling, points: Floats, distinct: Ints, rng: np.random.Generator, runner: Runner
) -> float:
    """The median distance from one of the distinct rows to the nearest of the others."""
    asked = rng.choice(distinct, min(UNIT_ROWS, len(distinct)), replace=False)
    parts = [distinct[start::CANDIDATES] for start in range(min(CANDIDATES, len(distinct)))]
    found = np.concatenate(list(runner.map(partial(_nearest_of, points, asked), parts)))
    lengths = _lengths(rows, np.tile(asked, len(parts)), rows, found, scaling, runner).reshape(len(parts), -1)
    return finite_quantile(np.where(lengths > 0, lengths, np.inf).min(axis=0), 0.5)


def _nearest_of(points: Floats, asked: Ints, pool: Ints) -> Ints:
    """By comparing every pair of sketches. `pool` ascends."""
    ours, each = points[asked], np.arange(len(asked))
    best, highest = np.full(len(asked), pool[0]), np.full(len(asked), -np.inf)
    for part in np.array_split(pool, -(-len(pool) // (STEP // 8))):
        theirs = points[part]
        nearness = ours @ theirs.T
        nearness -= np.vecdot(theirs, theirs) / 2
        place = np.searchsorted(part[:-1], asked)
        nearness[each, place] -= np.where(part[place] == asked, np.inf, 0)
        closest = nearness.argmax(axis=1)
        closer = nearness[each, closest] > highest
        best[closer], highest[closer] = part[closest[closer]], nearness[each, closest][closer]
    return best


def _lengths(rows: Rows, one: Ints, other: Rows, two: Ints, scaling: Scaling, runner: Runner) -> Floats:
    """The distance from each row `one` of `rows` to the row `two` of `other`."""

    def scaled(table: Rows, index: Ints) -> tuple[Floats, Ints]:
        wanted, places = np.unique(index, return_inverse=True)
        return kept("Measuring", subset(table, wanted), partial(bounded, scaling), table.shape[1], runner), places

    lengths, step = np.empty(len(one), np.float32), max(READ_VALUES // rows.shape[1], 1)
    if not len(one):
        return lengths
    if rows is other:
        ours, places = scaled(rows, np.r_[one, two])
        theirs, (one, two) = ours, np.split(places, 2)
    else:
        (ours, one), (theirs, two) = scaled(rows, one), scaled(other, two)
    for start in range(0, len(one), step):
        between = ours[one[start : start + step]] - theirs[two[start : start + step]]
        lengths[start : start + step] = np.sqrt(np.vecdot(between, between))
    return lengths
