"""From stored rows and labels to the rows that a method can use."""

from collections.abc import Sequence

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import FiniteRows, left_out
from spr_cli.data.checks.unwritten import failed_embeddings, faulty_rows, zeros_warning
from spr_cli.data.dataset import Dataset, Shard, StoredLabels
from spr_cli.data.storage.layouts import join
from spr_cli.targets.target import CLASSES

MOSTLY_SINGLE = 0.9


def unlabelled_warnings(given: StoredLabels) -> list[Message]:
    if not (count := int(np.count_nonzero(given.codes == UNLABELLED))):
        return []
    text = "{count:,} of {rows:,} rows are unlabelled and left out"
    text += "; {markers} means no label. If that is a class, set {option.unlabelled} to ''." if given.markers else "."
    return [Message("unlabelled_rows", text, count=count, rows=len(given.codes), markers=" or ".join(given.markers))]


def _check_classes(where: str, labels: Labels, is_batch: bool) -> None:
    rows, check = len(labels.codes), "check {option.labels} and {option.unlabelled}."
    if not rows:
        text = "{where} has no rows with both a label and usable features; " + check
        raise InputError.of("no_usable_rows", text, where=where)
    if is_batch:
        return
    if labels.classes < 2:
        text = "{where} has only one class, {name!r}, and at least two are needed; " + check
        raise InputError.of("one_class", text, where=where, name=labels.names[0])
    if labels.classes > MOSTLY_SINGLE * rows:
        text = (
            "{where} has {classes:,} classes in {rows:,} rows, about a class for each row; "
            "if these are identifiers, name the labels with {option.labels}, and if measurements, give "
            "{option.tolerance}."
        )
        raise InputError.of("class_for_each_row", text, where=where, classes=labels.classes, rows=rows)


def assemble(
    parts: Sequence[tuple[str, Rows]],
    given: StoredLabels,
    *,
    taken: str,
    skip_bad_rows: bool,
    runner: Runner,
    unwritten: Sequence[slice] = (),
    is_batch: bool = False,
) -> Dataset:
    """`parts` are the name and the rows of each shard, and `unwritten` are rows to leave out.

    A batch is judged by other rows, so it may have any number of classes.
    """
    whole = join([rows for _, rows in parts])
    warnings = [*given.warnings, *unlabelled_warnings(given)]
    if given.absent and not is_batch:
        named = Labels(given.codes, tuple(given.absent.values()))
        text = "Some classes are named but have no row: {classes}."
        warnings.append(Message("empty_classes", text, classes=named.mention(range(named.classes))))
    usable = given.codes != UNLABELLED
    for span in unwritten:
        usable[span] = False
    if skip_bad_rows:
        bad, zero = (np.flatnonzero(faulty & usable) for faulty in faulty_rows(whole, runner))
        usable[bad] = usable[zero] = False
        if len(bad):
            warnings.append(left_out(bad, "the features"))
        if len(zero):
            warnings.append(zeros_warning(zero, len(usable), skipped=True))
        given = given.keeping(given.codes, usable)
    elif not any(warning.kind == "unwritten_rows" for warning in warnings):
        failed = failed_embeddings(whole, runner)
        if len(failed := failed[usable[failed]]):
            warnings.append(zeros_warning(failed, len(usable), skipped=False))
    everything = bool(usable.all())
    index = np.arange(len(usable), dtype=np.int32)
    labels = given.judged
    index, labels = (index, labels) if everything else (index[usable], Labels(labels.codes[usable], labels.names))
    _check_classes(given.taken, labels, is_batch or given.target is not CLASSES)
    sizes = tuple((name, rows.shape[0]) for name, rows in parts)
    return Dataset(
        FiniteRows(whole, None if everything else index, sizes),
        labels,
        index,
        tuple(Shard(*size) for size in sizes),
        taken,
        tuple(warnings),
        inputs=given.inputs,
        given=given,
        stored_features=whole,
    )
