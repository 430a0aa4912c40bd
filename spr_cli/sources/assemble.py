"""From stored rows and labels to the rows that a method can use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spr_cli.arrays import Mask
from spr_cli.errors import InputError
from spr_cli.labels import UNLABELLED, Labels
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner
from spr_cli.sources.checks.finite import FiniteRows, bad_rows, mention_rows
from spr_cli.sources.dataset import Dataset, Shard, StoredLabels
from spr_cli.sources.storage.layouts import join

SKIP = "mend them, or leave them out with --skip-bad-rows"
MOSTLY_SINGLE = 0.9


def unlabelled_warnings(given: StoredLabels) -> list[str]:
    if not (count := np.count_nonzero(given.codes == UNLABELLED)):
        return []
    fact = f"{count:,} of {len(given.codes):,} rows are unlabelled and left out"
    if not given.markers:
        return [f"{fact}."]
    return [f"{fact}; {' or '.join(given.markers)} means no label. If that is a class, say --unlabelled ''."]


def _check_classes(where: str, labels: Labels) -> None:
    rows = len(labels.codes)
    if not rows:
        raise InputError(f"{where} has no rows with both a label and usable features; check --labels and --unlabelled.")
    if labels.classes < 2:
        raise InputError(
            f"{where} has only one class, {labels.names[0]!r}, and at least two are needed; "
            "check --labels and --unlabelled."
        )
    if labels.classes > MOSTLY_SINGLE * rows:
        raise InputError(
            f"{where} has {labels.classes:,} classes in {rows:,} rows, about a class for each row; "
            "if these are identifiers, name the labels with --labels."
        )


def _without(given: StoredLabels, usable: Mask) -> StoredLabels:
    """Drop the classes that have lost all their rows."""
    kept = np.bincount(given.codes[usable], minlength=given.labels.classes) > 0
    if kept.all():
        return given
    codes = np.append(np.where(kept, np.cumsum(kept) - 1, UNLABELLED), UNLABELLED).astype(np.int32)[given.codes]
    classes = np.flatnonzero(kept).tolist()
    labels = Labels(codes, tuple(given.names[k] for k in classes))
    return replace(given, labels=labels, values=tuple(given.values[k] for k in classes))


def assemble(
    parts: Sequence[tuple[str, Rows]],
    given: StoredLabels,
    *,
    taken: str,
    skip_bad_rows: bool,
    runner: Runner,
    unwritten: Sequence[slice] = (),
    way_out: str = SKIP,
) -> Dataset:
    """`parts` are the name and the rows of each shard, and `unwritten` are rows to leave out."""
    whole = join([rows for _, rows in parts])
    warnings = [*given.warnings, *unlabelled_warnings(given)]
    if given.absent:
        named = Labels(given.codes, tuple(given.absent.values()))
        warnings.append(f"Some classes are named but have no row: {named.mention(range(named.classes))}.")
    usable = given.codes != UNLABELLED
    for span in unwritten:
        usable[span] = False
    if skip_bad_rows:
        bad = np.flatnonzero(runner.gather("Checking", whole, bad_rows) & usable)
        usable[bad] = False
        if len(bad):
            warnings.append(f"Left out {len(bad):,} with NaN or infinity in the features: {mention_rows(bad)}.")
        given = _without(given, usable)
    everything = bool(usable.all())
    index = np.arange(len(usable), dtype=np.int32)
    index, labels = (index, given.labels) if everything else (index[usable], Labels(given.codes[usable], given.names))
    _check_classes(given.taken, labels)
    sizes = tuple((name, rows.shape[0]) for name, rows in parts)
    return Dataset(
        FiniteRows(whole, None if everything else index, sizes, way_out),
        labels,
        index,
        given.codes,
        tuple(Shard(*size) for size in sizes),
        given.files,
        taken,
        tuple(warnings),
        inputs=given.inputs,
        given=given,
        stored_features=whole,
    )
