"""The rows that the model learns from: one of each set of copies, and of a large input only as many as help."""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels, slices
from spr_cli.core.rows import ArrayRows, Rows, Subset, is_mixed, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking.folds import FoldAssignment, assign_folds
from spr_cli.ranking.scorers.features import mapped_subset

SAMPLE_ROWS = 1 << 17
ROWS_PER_CLASS = 200
ROWS_PER_FEATURE = 32
RUN_ROWS = 32  # rows that are drawn together; single ones would touch nearly every page of the file
MOST_DESIGN_EFFECT = 2.0  # of drawing runs: beyond this, they are worth under half as many single rows
COMPARED_ROWS = 1024


@dataclass(frozen=True)
class TrainingSample:
    rows: Rows
    labels: Ints
    folds: Ints
    priority: Floats  # the rows with a priority under any limit up to `uniform_share` are a uniform sample
    uniform_share: float
    classes: int
    fold_count: int
    all_rows: int
    units: Floats  # what 1 in each column stands for in the user's own numbers

    def first(self, size: int, *, topped_up: bool = False) -> "TrainingSample":
        """A uniform sample of at most this size, in which no label had a say; or that and the rows of small classes."""
        limit = self.uniform_share
        if size < len(self.priority):
            limit = min(limit, float(np.partition(self.priority, size)[size]))
        is_small = (np.bincount(self.labels) <= ROWS_PER_CLASS)[self.labels] if topped_up else False
        index = np.flatnonzero((self.priority < limit) | is_small)
        labels, folds, priority = self.labels[index], self.folds[index], self.priority[index]
        rows = mapped_subset(self.rows, index)
        return replace(self, rows=rows, labels=labels, folds=folds, priority=priority, uniform_share=limit)


def sample_size(width: int, classes: int) -> int:
    return max(SAMPLE_ROWS, ROWS_PER_CLASS * classes, ROWS_PER_FEATURE * width)


@dataclass(frozen=True)
class Drawn:
    """The rows that were read to learn from: all, or a sample of a large input."""

    index: Ints | None
    assigned: FoldAssignment
    labels: Labels

    @property
    def is_whole(self) -> bool:
        return self.index is None

    def uniform(self) -> tuple[Ints, Floats]:
        """The input's index of a uniform sample of different rows, and their priorities."""
        assigned = self.assigned
        share = sample_size(assigned.rows.shape[1], self.labels.classes) / assigned.distinct if self.is_whole else 1
        places = np.flatnonzero(assigned.is_representative & (assigned.sample_priority < share))
        return places if self.index is None else self.index[places], assigned.sample_priority[places]


def draw(
    rows: Rows,
    labels: Labels,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    *,
    whole: bool = False,
) -> Drawn:
    """A sample by position where one speaks for all the rows, and otherwise all of them, with their folds.

    Equal rows of a mixed table may lie in different folds, so a later pass could not tell a row's fold from its key.
    """
    if not (whole or groups or is_mixed(rows)) and rows.shape[0] > (size := sample_size(rows.shape[1], labels.classes)):
        index, is_top_up = draw_by_position(labels, size, rng)
        some = Labels(labels.codes[index], labels.names)
        assigned = assign_folds(subset(rows, index), some, rng, runner, hold=True)
        stretches = np.searchsorted(_stretch_edges(rows.shape[0], size), index, "right")
        if _speaks_for_all(assigned, some, labels, stretches, rng, runner):
            priority = np.where(is_top_up, np.float32(1), assigned.sample_priority)
            return Drawn(index, replace(assigned, sample_priority=priority, drawn_from=rows.shape[0]), some)
        del assigned  # its memory is needed
    return Drawn(None, assign_folds(rows, labels, rng, runner, groups), labels)


def _speaks_for_all(
    assigned: FoldAssignment, some: Labels, labels: Labels, stretches: Ints, rng: np.random.Generator, runner: Runner
) -> bool:
    """Not if it has near or loose copies, or mostly copies in a class that has more rows, or runs of alike rows.

    A row can be vouched for only by a copy in the sample, and the sample's own rows have one about as often as any.
    """
    mostly_copies, splitter = 2 * some.count(assigned.is_representative) < some.counts, assigned.splitter
    if splitter.key_maker.joined or splitter.views > 1 or (mostly_copies & (some.counts < labels.counts)).any():
        return False
    return design_effect(assigned.rows, some.codes, stretches, rng.spawn(1)[0], runner) <= MOST_DESIGN_EFFECT


def draw_by_position(labels: Labels, size: int, rng: np.random.Generator) -> tuple[Ints, Mask]:
    """A sample that needs no read: its ascending index, and which of its rows are top-ups for short classes.

    The rows are cut into equal stretches, and each gives one run from a random place. So a sorted file is covered
    evenly, and every row has the same chance. A rare class may lie between two runs, so its rows are drawn singly.
    """
    total = len(labels.codes)
    edges = _stretch_edges(total, size)
    lengths = np.diff(edges)[:, None]
    steps = np.arange(RUN_ROWS)
    in_runs = np.sort((edges[:-1, None] + (rng.integers(lengths) + steps) % lengths)[steps < lengths])
    share = len(in_runs) / total
    is_rare = share * labels.counts < ROWS_PER_CLASS / 2
    in_runs = in_runs[~is_rare[labels.codes[in_runs]]]
    is_short = np.bincount(labels.codes[in_runs], minlength=labels.classes) < ROWS_PER_CLASS / 2
    uniform, top_ups, chance = [in_runs], [], _class_shares(np.maximum(labels.counts, 1))
    for part in slices(total if is_short.any() else 0):
        rows = part.start + np.flatnonzero(is_short[labels.codes[part]])
        codes, priority = labels.codes[rows], rng.random(len(rows))
        uniform.append(rows[is_rare[codes] & (priority < share)])
        top_ups.append(rows[priority < share + chance[codes]])
    index = np.unique(np.concatenate(uniform + top_ups)) if top_ups else in_runs
    is_top_up = np.ones(len(index), bool)
    is_top_up[np.searchsorted(index, np.concatenate(uniform))] = False
    return index, is_top_up


def _stretch_edges(total: int, size: int) -> Ints:
    return np.linspace(0, total, -(-size // RUN_ROWS) + 1).astype(np.int64)


def design_effect(rows: Rows, labels: Ints, stretches: Ints, rng: np.random.Generator, runner: Runner) -> float:
    """How many times as much a class's mean varies for being drawn in runs: 1 + (m − 1)ρ, with m of its rows a run.

    The correlation ρ is by how much a row is nearer to another of its class in its own run than to one in the next.
    What changes slowly along the file does not count, since the stretches cover it evenly.
    """
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    labels, stretches = labels[order], stretches[order]
    edges = np.r_[0, np.flatnonzero(np.diff(labels) | np.diff(stretches)) + 1, len(order)]
    own = rng.integers(len(order), size=COMPARED_ROWS)
    run = np.minimum(np.searchsorted(edges, own, "right"), len(edges) - 2)
    start, stop, next_stop = edges[run - 1], edges[run], edges[run + 1]
    usable = (stop - start > 1) & (labels[start] == labels[stop]) & (own < stop)
    if not usable.any():
        return 1.0
    own, start, stop, next_stop = own[usable], start[usable], stop[usable], next_stop[usable]
    beside = start + (own - start + rng.integers(1, stop - start)) % (stop - start)
    index, places = np.unique(order[np.r_[own, beside, rng.integers(stop, next_stop)]], return_inverse=True)
    points = runner.gather("Reading", mapped_subset(rows, index), np.asarray)
    first, *others = (points.take(part, axis=0) for part in np.split(places, 3))
    near, far = (np.vecdot(step, step) for step in (other - first for other in others))
    correlations = (far - near) / np.maximum(np.maximum(near, far), np.finfo(np.float32).tiny)
    return 1 + float((stop - start - 1) @ correlations) / COMPARED_ROWS


def _class_shares(sizes: Ints) -> Floats:
    """Rounded, so that one label more or less in a class draws the same rows."""
    shares: Floats = np.exp2(np.floor(np.log2(ROWS_PER_CLASS / sizes))).astype(np.float32)
    return shares


def take_sample(assigned: FoldAssignment, labels: Labels, runner: Runner) -> TrainingSample:
    """A uniform share of the representative rows, topped up for the classes that it leaves short."""
    (total, width), priority, classes = assigned.rows.shape, assigned.sample_priority, labels.classes
    if assigned.drawn_from is None:
        sizes = labels.count(assigned.is_representative)
        share = min(1.0, sample_size(width, classes) / sizes.sum())
        is_drawn = (priority < share) | (priority < _class_shares(sizes)[labels.codes])
        index = np.flatnonzero(assigned.is_representative & is_drawn)
    else:
        total, share, index = assigned.drawn_from, 1.0, np.flatnonzero(assigned.is_representative)
    rows = mapped_subset(assigned.rows, index)
    if not isinstance(assigned.rows.whole if isinstance(assigned.rows, Subset) else assigned.rows, ArrayRows):
        rows = runner.hold(rows)
    columns = labels.codes[index].astype(np.int32), assigned.folds[index], priority[index]
    return TrainingSample(
        rows, *columns, share, classes, assigned.splitter.fold_count, total, assigned.splitter.features.units
    )
