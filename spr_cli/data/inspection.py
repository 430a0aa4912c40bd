"""What some files hold, what would be read from them, and what looks wrong."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.address import all_matches, parse_address
from spr_cli.data.checks.finite import bad_rows, mention_rows
from spr_cli.data.checks.unwritten import NARROWEST_ZERO_ROW, zero_rows
from spr_cli.data.columns import read_labels
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.formats.container import Entry
from spr_cli.data.formats.detect import open_container
from spr_cli.data.from_files import open_dataset, open_features
from spr_cli.data.storage.files import InputFile, open_file

FEW_ROWS = 5


@dataclass(frozen=True)
class Listed:
    file: InputFile
    format: str
    entries: list[Entry]


@dataclass(frozen=True)
class Survey:
    """What one pass over the features shows."""

    bad: Ints  # rows with a NaN or an infinity
    zero: Ints  # rows that are all zeros
    copies: int  # rows that repeat an earlier one exactly
    low: Floats  # of each column, over the finite rows
    high: Floats


@dataclass
class Inspection:
    listed: list[Listed]  # the first file of features, and the file of labels if that is another
    taken: str = ""
    features: Rows | None = None
    judged: Rows | None = None  # the same as a selection would use them
    labels: StoredLabels | None = None
    values: Survey | None = None
    refusals: list[Message] = field(default_factory=list)  # why a selection would stop
    suspect: list[Message] = field(default_factory=list)


def _list(file: InputFile, name: str | None, lengths: Sequence[int]) -> Listed:
    with open_container(file, name, lengths) as container:
        return Listed(container.file, container.format, container.entries)


def _open(
    found: Inspection, sources: Sequence[str], labels: str | None, unlabelled: Sequence[str] | None, runner: Runner
) -> None:
    try:
        dataset = open_dataset(sources, labels=labels, unlabelled=unlabelled, runner=runner)
    except InputError as error:
        found.refusals.append(error.message)
    else:
        found.taken, found.features, found.labels = dataset.taken, dataset.stored_features, dataset.given
        found.suspect, found.judged = [*dataset.warnings], dataset.rows
        return
    # One half may still be there to describe.
    taken = []
    with suppress(InputError):
        features = open_features(sources)
        found.features = features.whole
        taken.append(f"features from {features.taken}")
    with suppress(InputError):
        if len(sources) == 1 and labels is None:
            found.labels = read_labels(sources[0], unlabelled=unlabelled)
            found.suspect += found.labels.warnings
            taken.append(f"labels from {found.labels.taken}")
            if found.labels.taken == parse_address(sources[0]).file or (
                found.features and found.features.shape[1] == 1
            ):
                found.features, taken = None, taken[-1:]
    found.taken = ", ".join(taken)


def _label_findings(labels: Labels) -> Iterator[Message]:
    if len(small := np.flatnonzero(labels.counts < FEW_ROWS)):
        text = "Classes with fewer than {rows} rows are hard to judge: {classes}."
        yield Message("small_classes", text, rows=FEW_ROWS, classes=labels.mention(small.tolist()))


def _survey_block(block: Floats) -> tuple[Any, ...]:
    bad = bad_rows(block)
    good = block[~bad] if bad.any() else block
    bits = (good + 0.0).view(np.uint32)  # adding zero makes -0.0 equal 0.0
    weights = np.random.default_rng(0).integers(1 << 64, size=bits.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = np.einsum("ij,j->i", bits, weights, dtype=np.uint64)
    return good.min(axis=0, initial=np.inf), good.max(axis=0, initial=-np.inf), bad, zero_rows(block), hashes


def survey(rows: Rows, runner: Runner) -> Survey:
    low, high, by_row = np.full(rows.shape[1], np.inf), np.full(rows.shape[1], -np.inf), []
    for least, most, *found in runner.scan("Inspecting", rows, _survey_block):
        low, high = np.minimum(low, least), np.maximum(high, most)
        by_row.append(found)
    bad, zero, hashes = map(np.concatenate, zip(*by_row, strict=True))
    hashes.sort()
    return Survey(np.flatnonzero(bad), np.flatnonzero(zero), int(np.sum(hashes[1:] == hashes[:-1])), low, high)


def _feature_findings(values: Survey, rows: int) -> Iterator[Message]:
    columns = len(values.low)
    if len(values.zero) and columns >= NARROWEST_ZERO_ROW:
        text = "The features are all zeros in {count:,} of {total:,} rows: {rows}."
        yield Message("zero_rows", text, count=len(values.zero), total=rows, rows=mention_rows(values.zero))
    if values.copies:
        text = "{count:,} of {total:,} rows are exact copies of another row."
        yield Message("exact_copies", text, count=values.copies, total=rows)
    if constant := int(np.count_nonzero(values.low == values.high)):
        yield Message("constant_columns", "{count:,} of {total:,} columns are constant.", count=constant, total=columns)
    if columns > rows:
        text = "There are more columns ({columns:,}) than rows ({rows:,}); check that each row is one example."
        yield Message("more_columns_than_rows", text, columns=columns, rows=rows)


def _survey(found: Inspection, features: Rows, runner: Runner) -> None:
    total = features.shape[0]
    given = found.labels if found.labels and len(found.labels.codes) == total else None
    try:
        values = found.values = survey(features, runner)
    except InputError as error:
        found.refusals.append(error.message)
        return
    findings = list(_feature_findings(values, total))
    told = any(warning.kind == "zero_rows" for warning in found.suspect)
    found.suspect = list(
        dict.fromkeys([*found.suspect, *(f for f in findings if not (told and f.kind == "zero_rows"))])
    )
    bad = values.bad if given is None else values.bad[given.codes[values.bad] != UNLABELLED]
    if len(bad):
        text = (
            "The features hold NaN or infinity in {count:,} of {total:,} rows: {rows}; "
            "{option.skip_bad_rows:True} leaves them out."
        )
        found.refusals.append(Message("bad_rows", text, count=len(bad), total=total, rows=mention_rows(bad)))


def inspect_sources(
    sources: Sequence[str], labels: str | None, unlabelled: Sequence[str] | None, runner: Runner, *, quick: bool
) -> Inspection:
    """Raises InputError only if the first file cannot be listed. With `quick`, the features are not read."""
    first = all_matches(sources)[0]
    found = Inspection([_list(open_file(first.file), first.name, ())])
    other, apart = parse_address(labels or ":"), None
    if other.file not in ("", first.file):
        with suppress(InputError):  # it will be among the refusals
            apart = open_file(other.matches()[0].file)  # now, since a pipe can be opened only once
    _open(found, sources, labels, unlabelled, runner)
    if apart:
        with suppress(InputError):
            found.listed.append(_list(apart, other.name, found.features.shape[:1] if found.features else ()))
    if found.labels:
        found.suspect += _label_findings(found.labels.judged)
    if found.features and not quick:
        _survey(found, found.features, runner)
    return found
