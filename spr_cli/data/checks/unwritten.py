"""Rows that hold no data: space that a writer set aside and never filled, or examples that it failed to embed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.linear.scaling import probe, probe_index
from spr_cli.core.messages import Message
from spr_cli.core.rows import READ_VALUES, Rows, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import bad_rows, mention_rows
from spr_cli.data.formats.container import Entry
from spr_cli.data.storage.files import InputFile
from spr_cli.data.storage.layouts import FlatRows, GridRows, PrefilledRows

HEAD_ROWS = 256
NARROWEST_ZERO_ROW = 16  # in fewer columns, a row of zeros is no surprise
FEWEST_ROWS = 8  # a shorter run of zeros may be chance
LARGE_SHARE = 0.1
DENSE_SHARE = 0.25  # of the columns; a ReLU leaves about half at zero
SPARSEST = 0.05  # of the rows may be sparser
CHEAP_VALUES = 1 << 25  # a larger table is read for this alone only if its probe has a row of zeros


def _is_direct(rows: Rows) -> bool:
    """Whether a row can be read without unpacking others."""
    rows = rows.stored if isinstance(rows, PrefilledRows) else rows
    return isinstance(rows, FlatRows | GridRows) and isinstance(rows.source, InputFile)


def _zero_tail(rows: Rows) -> int:
    """How many rows of zeros end a table whose first rows have none."""
    total, columns = rows.shape
    if rows.read(total - 1, total).any():
        return 0
    stop, step = total, max(READ_VALUES // columns, 1)
    while stop:
        start = max(stop - step, 0)
        if len(live := np.flatnonzero(rows.read(start, stop).any(axis=1))):
            stop = start + int(live[-1]) + 1
            break
        stop = start
    return total - stop if rows.read(0, min(stop, HEAD_ROWS)).any(axis=1).all() else 0


def _is_unfinished(rows: Rows, tail: Ints) -> bool:
    """`tail` are the labels of the last rows, which are zeros. A few with varied labels may be failed examples."""
    telling = len(tail) >= LARGE_SHARE * rows.shape[0] or tail.min() == tail.max()
    return rows.shape[1] >= NARROWEST_ZERO_ROW and len(tail) >= FEWEST_ROWS and bool(telling)


def _filled_rows(rows: PrefilledRows, codes: Ints) -> Ints:
    """The labelled rows that hold only the fill value. Its writer chose it to mark them, so they are worth a pass."""
    step = max(READ_VALUES // rows.shape[1], rows.grain)
    blank = [(rows.read(start, start + step) == rows.fill).all(axis=1) for start in range(0, len(codes), step)]
    return np.flatnonzero(np.concatenate(blank) & (codes != UNLABELLED))


def _unwritten(fault: str, *, skip: bool, refuse: bool, **fields: Any) -> Message:
    if skip:
        return Message("unwritten_rows_skipped", fault + "they are left out.", **fields)
    if refuse:
        text = fault + "run its writer to the end, or leave them out with {option.skip_bad_rows:True}."
        raise InputError.of("unwritten_rows", text, **fields)
    return Message("unwritten_rows", fault + "{option.skip_bad_rows:True} would leave them out.", **fields)


def unwritten_rows(shards: Sequence[tuple[str, Rows]], codes: Ints, skip: bool) -> tuple[list[slice], list[Message]]:
    """Labelled rows that are to be left out, as a fill value or as zeros at the end of a shard, and warnings."""
    spans: list[slice] = []
    warnings, end = [], 0
    for where, rows in shards:
        start, end = end, end + rows.shape[0]
        if isinstance(rows, PrefilledRows) and len(found := _filled_rows(rows, codes[start:end])):
            fault = "{count:,} labelled rows of {where} were never written: "
            fault += "they hold only its fill value, {fill:g} ({rows}); "
            fields = {"count": len(found), "where": where, "fill": rows.fill, "rows": mention_rows(found)}
            warnings.append(_unwritten(fault, skip=skip, refuse=True, **fields))
            runs = np.split(start + found, np.flatnonzero(np.diff(found) > 1) + 1)
            spans += [slice(run[0], run[-1] + 1) for run in runs]
        # Threads should share the unpacking of many shards, or of chunks that span all the rows.
        size = _zero_tail(rows) if _is_direct(rows) or len(shards) == rows.grain == 1 else 0
        tail = codes[end - size : end]
        tail = tail[tail != UNLABELLED]
        if len(tail) < (2 if rows.shape[1] >= NARROWEST_ZERO_ROW else FEWEST_ROWS):
            continue
        fault = "The last {count:,} rows of {where} are all zeros, as if they were never written; "
        warnings.append(_unwritten(fault, skip=skip, refuse=_is_unfinished(rows, tail), count=size, where=where))
        spans += [slice(end - size, end)] * skip
    return spans, warnings


def count_warnings(features: Entry) -> list[Message]:
    """A `count` may be of something else, such as classes. Then it cuts off most rows, and those hold data."""
    total = features.full_length
    with suppress(InputError):  # padding that was never written cannot be read
        if 2 * features.length < total and _is_direct(whole := replace(features, count=None).rows()):
            last = whole.read(total - 1, total)
            if np.isfinite(last).all() and last.min() < last.max():
                text = (
                    "Only {count:,} of the {rows:,} rows of {where} are read, by its count, "
                    "yet the others hold data too; rename 'count' if it is not the number of rows."
                )
                return [Message("data_past_count", text, count=features.length, rows=total, where=features.where)]
    return []


def zero_rows(block: Floats) -> Mask:
    suspect: Mask = block[:, 0] == 0
    suspect[suspect] = ~block[suspect].any(axis=1)
    return suspect


def is_dense(sample: Floats) -> bool:
    """Whether a row of zeros would be a surprise. Among sparse counts it is not."""
    filled, width = np.count_nonzero(sample, axis=1), sample.shape[1]
    filled = np.sort(filled[filled > 0])
    if width < NARROWEST_ZERO_ROW or not len(filled):
        return False
    return bool(filled[int(SPARSEST * len(filled))] >= max(DENSE_SHARE * width, NARROWEST_ZERO_ROW / 2))


def faulty_rows(rows: Rows, runner: Runner) -> tuple[Mask, Mask]:
    """The rows with a NaN or an infinity, and the failed embeddings."""
    bad, zero = runner.gather("Checking", rows, _faults).T
    return bad, zero & bool(zero.any() and is_dense(probe(rows)))


def failed_embeddings(rows: Rows, runner: Runner) -> Ints:
    """The same, where a pass of its own is cheap or promising."""
    if rows.shape[1] < NARROWEST_ZERO_ROW:
        return np.empty(0, np.intp)
    shares = np.array_split(probe_index(rows.shape[0]), runner.jobs)  # the first read of a text file parses its blocks
    if not is_dense(some := np.concatenate(list(runner.map(partial(take, rows), shares)))):
        return np.empty(0, np.intp)
    worth_a_pass = rows.shape[0] * rows.shape[1] <= CHEAP_VALUES or zero_rows(some).any()
    return np.flatnonzero(worth_a_pass and runner.gather("Checking", rows, zero_rows))


def zeros_warning(rows: Ints, total: int, *, skipped: bool) -> Message:
    text = "The features are all zeros in {count:,} of {total:,} rows, as if their embedding failed: {rows}; "
    text += "they are left out." if skipped else "{option.skip_bad_rows:True} would leave them out."
    kind = "zero_rows_skipped" if skipped else "zero_rows"
    return Message(kind, text, count=len(rows), total=total, rows=mention_rows(rows))


def _faults(block: Floats) -> Mask:
    return np.column_stack([bad_rows(block), zero_rows(block)])
