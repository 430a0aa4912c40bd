"""Columns of the features that give the label away. With one, every label looks right, so they are left out.

No measurement foresees a wrong label, so a column that sides with the labels which the other columns refute was made
from them. One that matches the labels exactly needs no such witness. A real property can do that too, but it then shows
its labels to be right already: leaving it out may lose good rows, where keeping a leak would pass every wrong one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels, slices
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, encoding_of, subset, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.codes import fixing_labels
from spr_cli.data.checks.open_leaks import repeating
from spr_cli.data.checks.refuted import MOST_SCORES, refuted
from spr_cli.data.dataset import Dataset
from spr_cli.targets.target import CLASSES

if TYPE_CHECKING:
    from spr_cli.data.encoders.columns import Column

LEAK = "gives the label away"
FEWEST_ROWS = 32
FEWEST_REPEATS = 8  # rows that bear a pattern out, beyond the first of each class
EXCEPTIONS = 0.01  # of those rows: labels that were mended after the column was made
WOBBLE = 0.02  # of the step between two classes' values, as the folds of a target encoding leave
SPARSEST_SERIAL = 10  # numbers for each row; whole numbers that lie farther apart differ by chance
END_ROWS = 512
GLANCE_ROWS, GLANCE_EXCEPTIONS = 8, 0.3  # of each class, to rule out most columns
SAMPLE_ROWS, CLASS_ROWS = 1 << 13, 32
NEAR = 0.5  # the scatter of a column that nearly fixes the label, as a code does with a quarter of the labels changed
CIRCLES = NEAR / 2 ** np.arange(5)
WITNESSES = 256  # columns
VOUCHED = 0.5  # on a scale from -1 to 1: three refuted labels in four
PRIOR_ROWS = 4
NAMED_COLUMNS = 4

FAIR, REPEATS, NUMBERS, VOUCHES = range(4)
FAULTS = {
    REPEATS: "repeat{s} the label. Every label",
    NUMBERS: "give{s} each class its own range of numbers, as a row number does in a file sorted by label. Every label",
    VOUCHES: "nearly repeat{s} the label, even where the other columns refute it. Wrong labels",
}


@dataclass(frozen=True)
class Blanked:
    """Rows with some columns set to 0. The others keep their places, so a model of them fits the user's own rows."""

    whole: Rows
    columns: Ints
    named: str  # for a message

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape

    @property
    def grain(self) -> int:
        return self.whole.grain

    def read(self, start: int, stop: int) -> Floats:
        return self._blanked(self.whole.read(start, stop))

    def take(self, index: Ints) -> Floats:
        return self._blanked(take(self.whole, index))

    def _blanked(self, block: Floats) -> Floats:
        if len(self.columns) == self.shape[1]:
            text = "Every feature column ({column}) gives the label away; bring features that were not made from it."
            raise InputError.of("label_leak", text, column=self.named)
        block = block.copy()
        block[:, self.columns] = 0
        return block


def without_leaks(dataset: Dataset, runner: Runner, names: Sequence[str] = ()) -> Dataset:
    """The data set without the columns that give its labels away, and with a warning that names them."""
    rows, labels = subset(dataset.stored_features, dataset.index), dataset.labels  # a NaN is for others to refuse
    if rows.shape[0] < FEWEST_ROWS or len(dataset.given.names) < 2:
        return dataset
    sources, names = np.arange(rows.shape[1]), names or dataset.columns
    names = names if len(names) == rows.shape[1] else ()
    if encoding := encoding_of(rows):
        sources, names = encoding.sources, [column.name for column in encoding.used]
    coded = fixing_labels(rows, dataset.stored_labels[dataset.index]) if encoding else sources[:0]
    if dataset.target is CLASSES:
        rows, made_of = _with_implied(rows, labels, sources, runner)
        columns, faults = _faults(rows, labels, runner)
    else:
        made_of, columns = sources, repeating(rows, dataset.stored_labels[dataset.index], dataset.target)
        faults = np.full(len(columns), REPEATS)
    # A table's column goes whole: the rest of its dummies would give away the one that was left out.
    columns, first = np.unique(np.r_[made_of[columns[faults != FAIR]], coded], return_index=True)
    if not len(faults := np.r_[faults[faults != FAIR], np.full(len(coded), REPEATS)][first]):
        return dataset
    warnings = [_warning(columns[faults == fault], names, fault) for fault in FAULTS if fault in faults]
    blanked = Blanked(dataset.rows, np.flatnonzero(np.isin(sources, columns)), _mention(columns, names))
    return replace(dataset, rows=blanked, warnings=(*dataset.warnings, *warnings))


def _faults(rows: Rows, labels: Labels, runner: Runner) -> tuple[Ints, Ints]:
    """The columns that were worth a close look, and what that showed."""
    columns, near, witnesses = _suspects(rows, labels)
    if len(columns):
        block, codes = _sample(rows, labels, GLANCE_ROWS, columns, runner)
        exact = _exact_faults(block, codes, labels.counts, GLANCE_EXCEPTIONS) != FAIR
        columns = columns[exact | near[columns] | (_scatter(block, codes) <= NEAR)]
    if not len(columns):
        return columns, columns
    columns = np.union1d(columns, witnesses)
    block, codes = _sample(rows, labels, max(SAMPLE_ROWS // labels.classes, CLASS_ROWS), columns, runner)
    faults = _exact_faults(block, codes, labels.counts, EXCEPTIONS)
    faults[faults == FAIR] = VOUCHES * _vouching(block[:, faults == FAIR], codes)
    return columns, faults


@dataclass(frozen=True)
class _WithSums:
    """Rows, and after their own columns some sums of those."""

    whole: Rows
    sums: Floats
    grain: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape[0], sum(self.sums.shape)

    def read(self, start: int, stop: int) -> Floats:
        return self.take(np.arange(start, min(stop, self.shape[0])))

    def take(self, index: Ints) -> Floats:
        return np.hstack([block := take(self.whole, index), (block == 1) @ self.sums])


def _with_implied(rows: Rows, labels: Labels, sources: Ints, runner: Runner) -> tuple[Rows, Ints]:
    """With a dummy of each class that a table's categories imply, and the table's column behind every feature.

    Where several categories go with one label, as breeds do with a species, no dummy of theirs repeats it alone.
    """
    used = encoding.used if (encoding := encoding_of(rows)) else ()
    if not (wide := [k for k, column in enumerate(used) if len(column.levels) > 2]):
        return rows, sources
    each = max(SAMPLE_ROWS // labels.classes, CLASS_ROWS)
    block, codes = _sample(rows, labels, each, np.arange(rows.shape[1]), runner)
    classes, sizes = np.unique(codes, return_counts=True)
    shares = np.stack([(block[codes == k] == 1).sum(axis=0) for k in classes]) / sizes[:, None]
    implied, sums, made_of = (shares * labels.counts[classes, None]).argmax(axis=0), [], list(sources)
    for k in wide:
        own = sources == k
        if len(found := np.unique(implied[own])) > 1:
            sums += [own & (implied == place) for place in found]
            made_of += [k] * len(found)
    return (_WithSums(rows, np.array(sums, np.float32).T) if sums else rows), np.array(made_of)


def table_columns(rows: Rows) -> list["Column"]:
    """Every column of an ordinary table but its labels. Those that give them away are marked as left out."""
    if not (encoding := encoding_of(rows)):
        return []
    leaks = [encoding.used[k] for k in encoding.sources[rows.columns]] if isinstance(rows, Blanked) else []
    return [replace(each, kind=LEAK) if each in leaks else each for each in encoding.columns]


def blanked_like(other: Rows, rows: Rows) -> Rows:
    """`rows` without the columns that were left out of `other`."""
    return replace(other, whole=rows) if isinstance(other, Blanked) else rows


def from_each_class(labels: Labels, size: int) -> Ints:
    """About so many rows of each class, or all that it has. They are the same every time."""
    rng, chances = np.random.default_rng(0), size / np.maximum(labels.counts, 1)
    parts = ((part.start, chances[labels.codes[part]]) for part in slices(len(labels.codes)))
    return np.concatenate([start + np.flatnonzero(rng.random(len(chance)) < chance) for start, chance in parts])


@dataclass(frozen=True)
class _Columns:
    columns: Ints

    def __call__(self, block: Floats) -> Floats:
        return block[:, self.columns]


def _finite(block: Floats, codes: Ints) -> tuple[Floats, Ints]:
    finite = np.isfinite(block).all(axis=1)
    return block[finite], codes[finite]


def _sample(rows: Rows, labels: Labels, each: int, columns: Ints, runner: Runner) -> tuple[Floats, Ints]:
    index = from_each_class(labels, each)
    return _finite(runner.gather("Checking", subset(rows, index), _Columns(columns)), labels.codes[index])


def _suspects(rows: Rows, labels: Labels) -> tuple[Ints, Mask, Ints]:
    """The columns worth a closer look, which of all nearly fix the label, and those that say most about it.

    The first are whole numbers, in order, or steady within a class. So an embedding costs two short reads.
    """
    total = rows.shape[0]
    index = np.unique(np.r_[: min(END_ROWS, total), max(total - END_ROWS, 0) : total])
    block, codes = _finite(take(rows, index), labels.codes[index])
    if not len(block):
        return index[:0], np.zeros(rows.shape[1], bool), index[:0]
    steps = _steps(block, codes)
    with np.errstate(over="ignore"):
        steady = 2 * (steps <= WOBBLE * np.ptp(block, axis=0)).sum(axis=0) >= len(steps)
    scatter = _scatter(block, codes, steps)
    # The ends of a sorted file show few classes, which a fair column may well part.
    near = scatter <= NEAR * labels.counts[np.unique(codes)].sum() / total
    return np.flatnonzero(near | steady | _whole(block) | _in_order(block)), near, np.argsort(scatter)[:WITNESSES]


def _steps(block: Floats, codes: Ints) -> Floats:
    """How far each row lies from the next of its class, in a shuffled order, since neighbours in a file are alike."""
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    pairs = np.flatnonzero(np.diff(codes[order]) == 0)
    with np.errstate(over="ignore"):
        return np.abs(block[order[pairs]] - block[order[pairs + 1]])


def _scatter(block: Floats, codes: Ints, steps: Floats | None = None) -> Floats:
    """How far two rows of one class differ, against any two rows: 0 if the label fixes a column, NaN if constant."""
    paired = np.bincount(codes)[codes] > 1  # a far row that is alone in its class, as a total is, would dwarf the rest
    within, overall = _steps(block, codes) if steps is None else steps, _steps(block[paired], 0 * codes[paired])
    with np.errstate(all="ignore"):
        return np.asarray(within.sum(axis=0) / len(within) / (overall.sum(axis=0) / len(overall)))


def _by_class(block: Floats, codes: Ints) -> list[Floats]:
    """The rows of each class that occurs, with every column sorted."""
    sizes = np.unique(codes, return_counts=True)[1]
    return [np.sort(part, axis=0) for part in np.split(block[np.argsort(codes)], sizes.cumsum()[:-1])]


def _medians(classes: Sequence[Floats]) -> Floats:
    return np.stack([part[len(part) // 2] for part in classes])


def _vouching(block: Floats, codes: Ints) -> Mask:
    """The columns that nearly fix the label, and side with it where the others refute it.

    Leaks would cover for each other, so they are tried together. Fair columns may be among them, and be the only good
    witnesses, so ever closer circles are tried.
    """
    scatter, codes = _scatter(block, codes), np.unique(codes, return_inverse=True)[1]
    order, found = np.argsort(scatter)[: np.isfinite(scatter).sum()], np.zeros(block.shape[1], bool)
    for count in {np.count_nonzero(scatter <= limit) for limit in CIRCLES} - {0}:
        tried = order[:count]
        medians = _medians(_by_class(block[:, tried], codes))
        span = np.where(np.ptp(medians, axis=0) > 0, np.ptp(medians, axis=0), np.inf)
        values, medians = (block[:, tried] - medians[0]) / span, (medians - medians[0]) / span
        rows, others = refuted(block[:, order[count : count + WITNESSES]], _implied(values, medians, codes), codes)
        values, given, seeming = values[rows], medians[codes[rows]], medians[others]
        # A row counts as far as the column tells its two classes apart.
        votes = (np.abs(values - seeming) - np.abs(values - given)).sum(axis=0)
        cast = np.abs(given - seeming).sum(axis=0)
        # The dummy of a rare class meets few of these rows, and goes with its fellows.
        together = votes.sum() / (cast.sum() + PRIOR_ROWS)
        found[tried] |= votes + PRIOR_ROWS * together > VOUCHED * (cast + PRIOR_ROWS)
    return found


def _implied(values: Floats, medians: Floats, codes: Ints) -> Ints:
    """The labels as the columns have them: a row keeps its own unless it lies twice as near another class.

    The witnesses learn from these. Mending takes the most glaring wrong labels, and the rest look like hard rows.
    """
    parts = np.array_split(values, 1 + len(values) * len(medians) // MOST_SCORES)
    nearest = np.concatenate([(np.vecdot(medians, medians) - 2 * part @ medians.T).argmin(axis=1) for part in parts])
    own, other = (np.linalg.norm(values - medians[classes], axis=1) for classes in (codes, nearest))
    return np.where(2 * other < own, nearest, codes)


def _exact_faults(block: Floats, codes: Ints, counts: Ints, exceptions: float) -> Ints:
    """Which columns repeat the label, and which number the rows class by class. `counts` are of all the rows."""
    if len(counts := counts[np.unique(codes)]) < 2:
        return np.full(block.shape[1], FAIR)
    classes = _by_class(block, codes)
    with np.errstate(over="ignore", invalid="ignore"):
        repeats, numbers = _fixed_by_class(classes, counts, exceptions), _numbering(block, classes, counts)
    return np.select([repeats, numbers], [REPEATS, NUMBERS], FAIR)


def _fixed_by_class(classes: Sequence[Floats], counts: Ints, exceptions: float) -> Mask:
    """The columns with one value for each class, as a code, a dummy or a target encoding has."""
    values = _medians(classes)
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    steps = np.diff(ordered, axis=0)
    wobble = WOBBLE * steps.min(axis=0, where=steps > 0, initial=np.inf)
    astray = counts @ [
        (np.abs(part - value) > wobble).mean(axis=0) for part, value in zip(classes, values, strict=True)
    ]
    # A dummy speaks of its own class alone, so the many rows that share the middle value are no evidence.
    middle = ordered[(2 * counts[order].cumsum(axis=0) >= counts.sum()).argmax(axis=0), np.arange(values.shape[1])]
    marked = values != middle
    fixed: Mask = marked.any(axis=0) & (astray <= exceptions * (counts @ marked))
    # One rare word may mark a tiny class by chance. Beside other dummies it is one of them.
    fixed &= ((counts - 1) @ marked[:, fixed] >= FEWEST_REPEATS).any()
    return fixed


def _numbering(block: Floats, classes: Sequence[Floats], counts: Ints) -> Mask:
    """The columns that count the rows, and in which no two classes overlap. A measurement may part classes fairly."""
    low, high = (np.stack([part[end] for part in classes]) for end in (0, -1))
    apart = (np.sort(high, axis=0)[:-1] < np.sort(low, axis=0)[1:]).all(axis=0)
    apart &= counts.sum() - counts.max() - (len(counts) - 1) >= FEWEST_REPEATS
    serial = _whole(block) & ((high - low).sum(axis=0) <= SPARSEST_SERIAL * counts.sum())
    serial &= np.all([np.diff(part, axis=0).all(axis=0) for part in classes], axis=0)
    return np.asarray(apart & (serial | _in_order(block)))


def _whole(block: Floats) -> Mask:
    return np.asarray((block == np.round(block)).all(axis=0))


def _in_order(block: Floats) -> Mask:
    return np.asarray((block[1:] >= block[:-1]).all(axis=0) | (block[1:] <= block[:-1]).all(axis=0))


def _warning(columns: Ints, names: Sequence[str], fault: int) -> Message:
    s, verb, it = ("s", "", "they are") if len(columns) > 1 else ("", "s", "it is")
    text = (
        f"Feature column{s} {{column}} {FAULTS[fault].format(s=verb)} would look right, so {it} not used to judge them."
    )
    return Message("label_leak", text, column=_mention(columns, names))


def _mention(columns: Ints, names: Sequence[str]) -> str:
    hidden = len(columns) - NAMED_COLUMNS
    shown = ", ".join(repr(names[column]) if names else str(column) for column in columns[:NAMED_COLUMNS])
    return shown + (f" and {hidden:,} more" if hidden > 0 else "")
