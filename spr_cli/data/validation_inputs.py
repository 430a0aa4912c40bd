"""What validation reads beside a data set: other embeddings of its rows, their groups, and a test set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.finite import FiniteRows, bad_rows, left_out
from spr_cli.data.dataset import Dataset


def with_embeddings(
    dataset: Dataset, others: Sequence[tuple[str, Rows]], skip_bad_rows: bool, runner: Runner
) -> tuple[Dataset, list[Rows]]:
    """The usable rows of each embedding, the data set's own first. A row skipped in one is skipped in all."""
    for name, rows in others:
        if rows.shape[0] != dataset.stored_rows:
            raise InputError(
                f"{name} has {rows.shape[0]:,} rows, but the features have {dataset.stored_rows:,}; "
                "embeddings to compare must be of the same rows, in the same order."
            )
        if skip_bad_rows:
            dataset = _without_bad_rows(dataset, name, rows, runner)
    index = None if len(dataset.index) == dataset.stored_rows else dataset.index
    return dataset, [dataset.rows, *(FiniteRows(rows, index, ((name, rows.shape[0]),)) for name, rows in others)]


def _without_bad_rows(dataset: Dataset, name: str, rows: Rows, runner: Runner) -> Dataset:
    bad = runner.gather("Checking", rows, bad_rows)[dataset.index]
    if not bad.any():
        return dataset
    if bad.all():
        raise InputError(f"{name} has NaN or infinity in every labelled row; mend it, or leave it out.")
    return replace(
        dataset,
        rows=subset(dataset.rows, np.flatnonzero(~bad)),
        labels=Labels(dataset.labels.codes[~bad], dataset.labels.names),
        index=dataset.index[~bad],
        warnings=(*dataset.warnings, left_out(dataset.index[bad], name)),
    )


def group_codes(texts: NDArray[Any]) -> Ints:
    """A number for each row's group; UNLABELLED for a row that has none."""
    codes: dict[str, int] = {"": UNLABELLED}
    return np.fromiter((codes.setdefault(text.strip(), len(codes)) for text in texts), np.int64, len(texts))


def in_classes_of(training: Dataset, test: Dataset) -> Labels:
    """The test labels in the training set's codes. Classes that only the test set has come after those."""
    table, names = training.given.codes_for(test.given)
    if table.min() >= len(training.given.names):
        raise InputError(
            f"The test labels ({test.labels.mention(range(2))}, ...) share no class with the training labels "
            f"({training.labels.mention(range(2))}, ...); spell the classes the same way in both."
        )
    return Labels(table[test.labels.codes], names)
