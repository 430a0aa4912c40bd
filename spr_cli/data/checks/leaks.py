"""Columns of the features that give the label away. With one, every label looks right, so they are left out.

A real property can fix the class too, and the data cannot tell the two apart. But it then shows its labels to be right
already: leaving it out may lose good rows, where keeping a leak would pass every wrong one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels, slices
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.dataset import Dataset

FEWEST_ROWS = 32
FEWEST_REPEATS = 8  # rows that bear a pattern out, beyond the first of each class
EXCEPTIONS = 0.01  # of those rows: labels that were mended after the column was made
WOBBLE = 0.02  # of the step between two classes' values, as the folds of a target encoding leave
SPARSEST_SERIAL = 10  # numbers for each row; whole numbers that lie farther apart differ by chance
END_ROWS = 512
GLANCE_ROWS, GLANCE_EXCEPTIONS = 8, 0.3  # of each class, to rule out most columns
SAMPLE_ROWS, CLASS_ROWS = 1 << 13, 32
NAMED_COLUMNS = 4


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
    if rows.shape[0] < FEWEST_ROWS or labels.classes < 2:
        return dataset
    columns, repeats = _suspects(rows, labels), np.zeros(0, bool)
    for each, exceptions in (
        (GLANCE_ROWS, GLANCE_EXCEPTIONS),
        (max(SAMPLE_ROWS // labels.classes, CLASS_ROWS), EXCEPTIONS),
    ):
        if len(columns):
            index = from_each_class(labels, each)
            block = runner.gather("Checking", subset(rows, index), _Columns(columns))
            repeats, counts = _leaking(block, labels.codes[index], labels.counts, exceptions)
            columns, repeats = columns[repeats | counts], repeats[repeats | counts]
    if not len(columns):
        return dataset
    names = names or dataset.columns
    names = names if len(names) == rows.shape[1] else ()
    warnings = [_warning(some, names, kind) for kind in (True, False) if len(some := columns[repeats == kind])]
    blanked = Blanked(dataset.rows, columns, _mention(columns, names))
    return replace(dataset, rows=blanked, warnings=(*dataset.warnings, *warnings))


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


def _suspects(rows: Rows, labels: Labels) -> Ints:
    """The columns that are whole numbers, in order, or steady within a class. So an embedding costs two short reads."""
    total = rows.shape[0]
    index = np.unique(np.r_[: min(END_ROWS, total), max(total - END_ROWS, 0) : total])
    block = take(rows, index)
    finite = np.isfinite(block).all(axis=1)
    block, codes = block[finite], labels.codes[index[finite]]
    if not len(block):
        return index[:0]
    order = np.argsort(codes, kind="stable")
    pairs = np.flatnonzero(np.diff(codes[order]) == 0)
    with np.errstate(over="ignore"):
        steady = np.abs(block[order[pairs]] - block[order[pairs + 1]]) <= WOBBLE * np.ptp(block, axis=0)
    return np.flatnonzero((2 * steady.sum(axis=0) >= len(pairs)) | _whole(block) | _in_order(block))


def _leaking(block: Floats, codes: Ints, counts: Ints, exceptions: float) -> tuple[Mask, Mask]:
    """Which columns repeat the label, and which number the rows class by class. `counts` are of all the rows."""
    finite = np.isfinite(block).all(axis=1)
    block, codes = block[finite], codes[finite]
    present, sizes = np.unique(codes, return_counts=True)
    if len(present) < 2:
        return np.zeros(block.shape[1], bool), np.zeros(block.shape[1], bool)
    classes = [np.sort(part, axis=0) for part in np.split(block[np.argsort(codes)], sizes.cumsum()[:-1])]
    with np.errstate(over="ignore", invalid="ignore"):
        repeats = _fixed_by_class(classes, counts[present], exceptions)
        return repeats, ~repeats & _numbering(block, classes, counts[present])


def _fixed_by_class(classes: Sequence[Floats], counts: Ints, exceptions: float) -> Mask:
    """The columns with one value for each class, as a code, a dummy or a target encoding has."""
    values = np.stack([part[len(part) // 2] for part in classes])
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


def _warning(columns: Ints, names: Sequence[str], repeats: bool) -> Message:
    s, verb, it = ("s", "", "they are") if len(columns) > 1 else ("", "s", "it is")
    fault = f"repeat{verb} the label"
    if not repeats:
        fault = f"give{verb} each class its own range of numbers, as a row number does in a file sorted by label"
    text = f"Feature column{s} {{column}} {fault}. Every label would look right, so {it} not used to judge them."
    return Message("label_leak", text, column=_mention(columns, names))


def _mention(columns: Ints, names: Sequence[str]) -> str:
    hidden = len(columns) - NAMED_COLUMNS
    shown = ", ".join(repr(names[column]) if names else str(column) for column in columns[:NAMED_COLUMNS])
    return shown + (f" and {hidden:,} more" if hidden > 0 else "")
