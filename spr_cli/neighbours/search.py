"""`duplicates` and `outliers`, which need no labels and so also look at the rows that have none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats, Ids, Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.data import Dataset, Features
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.checks.finite import FiniteRows, left_out
from spr_cli.data.checks.unwritten import failed_embeddings, faulty_rows, zeros_warning
from spr_cli.neighbours.duplicates import WITHIN, Duplicates, find_duplicates, find_matches
from spr_cli.neighbours.graph import Links
from spr_cli.neighbours.outliers import FEWEST_ROWS, NEIGHBOURS, Outliers, find_outliers
from spr_cli.targets.target import CLASSES, Target

CLASS_ROWS = 20  # sets of this many rows, on average, may be classes
MAY_BE_CLASSES = Message("may_be_classes", "With no labels, very tight classes look like copies; give {option.labels}.")


@dataclass(frozen=True)
class Searched:
    """The rows that are compared."""

    rows: Rows
    index: Ints  # where each stands in the input
    labels: Labels  # for the stored rows; UNLABELLED where there is none
    taken: str
    ids: Ids | None = None  # likewise
    columns: tuple[str, ...] = ()  # their names, if they have any
    target: Target = CLASSES

    @property
    def classes(self) -> int:
        return max(self.labels.classes, 2) if self.target is CLASSES else 2

    @classmethod
    def of_dataset(cls, dataset: Dataset, context: RunContext) -> "Searched":
        """The usable rows, and the unlabelled ones whose features are sound."""
        whole, given = dataset.stored_features, dataset.given
        index, shards = dataset.index, tuple((shard.name, shard.rows) for shard in dataset.shards)
        if len(unlabelled := np.flatnonzero(dataset.stored_labels == UNLABELLED)):
            bad, zero = faulty_rows(whole, context.runner)
            index = np.union1d(index, unlabelled[~(bad | zero)[unlabelled]])
        rows = FiniteRows(whole, None if len(index) == dataset.stored_rows else index, shards)
        return cls(rows, index, given.labels, dataset.taken, given.ids, dataset.columns, given.target)

    @classmethod
    def of_features(cls, features: Features, skip_bad_rows: bool, context: RunContext) -> "Searched":
        total = features.shape[0]
        index = np.arange(total)
        if skip_bad_rows:
            bad, zero = faulty_rows(features.whole, context.runner)
            context.warn(left_out(index[bad], features.taken) if bad.any() else None)
            context.warn(_zeros_in(features, index[zero], skipped=True) if zero.any() else None)
            index = index[~(bad | zero)]
        elif len(failed := failed_embeddings(features.whole, context.runner)):
            context.warn(_zeros_in(features, failed, skipped=False))
        if not len(index):
            text = "{where} has no rows with usable features; check how it was made."
            raise InputError.of("no_usable_rows", text, where=features.taken)
        rows = FiniteRows(features.whole, index if len(index) < total else None, features.shards)
        return cls(rows, index, no_labels(total), f"features from {features.taken}", columns=features.columns)


def _zeros_in(features: Features, rows: Ints, *, skipped: bool) -> Message:
    """It names the input, since there may be two."""
    warning = zeros_warning(rows, features.shape[0], skipped=skipped)
    return Message(warning.kind, "In {where}: {warning}", where=features.taken, warning=warning)


def no_labels(rows: int) -> Labels:
    return Labels(np.full(rows, UNLABELLED, np.int32), ())


@dataclass(frozen=True)
class DuplicatesRun:
    searched: Searched
    found: Duplicates  # with the rows as stored

    @cached_property
    def disagrees(self) -> Mask:
        """For each group, whether its rows have more than one label."""
        codes, group = self.searched.labels.codes[self.found.rows], self.found.group
        codes, group = codes[codes != UNLABELLED], group[codes != UNLABELLED]
        differs = (group[1:] == group[:-1]) & ~self.searched.target.confirms(codes[1:], codes[:-1])
        return np.bincount(group[1:][differs], minlength=self.found.groups) > 0


def run_duplicates(searched: Searched, context: RunContext, within: float = WITHIN) -> DuplicatesRun:
    found = find_duplicates(searched.rows, context.rng(), context.runner, within=within, classes=searched.classes)
    return DuplicatesRun(searched, replace(found, rows=searched.index[found.rows]))


def run_matches(searched: Searched, other: Searched, context: RunContext, within: float = WITHIN) -> Links:
    """From stored rows of the one input to stored rows of the other."""
    ours, theirs = searched.rows.shape[1], other.rows.shape[1]
    if ours != theirs:
        text = "{option.against} has {found:,} columns, but the rows have {expected:,}; embed both with the same model."
        raise InputError.of("width_mismatch", text, found=theirs, expected=ours)
    check_column_order(searched.columns, other.columns, "against")
    links = find_matches(
        searched.rows, other.rows, context.rng(), context.runner, within=within, classes=searched.classes
    )
    return Links(searched.index[links.one], other.index[links.other], links.length)


def run_outliers(searched: Searched, context: RunContext) -> Outliers:
    """With the rows as stored."""
    found = find_outliers(searched.rows, context.rng(), context.runner, classes=searched.classes)
    return replace(found, rows=searched.index[found.rows])


def doubt_about_copies(searched: Searched, distances: Floats) -> Message | None:
    """`distances` are those of the listed rows."""
    if searched.labels.classes > 1 or 2 * np.count_nonzero(distances) <= len(searched.index):
        return None
    return Message("mostly_near_copies", "Most rows are listed as near copies. {advice}", advice=MAY_BE_CLASSES)


def doubt_about_outliers(searched: Searched, found: Outliers) -> Message | None:
    rows, distinct = len(searched.index), found.compared
    text = "Copies count once, which leaves {distinct:,} of {rows:,} row(s), so outliers can be missed."
    if searched.labels.classes < 2 and distinct < min(rows / CLASS_ROWS, FEWEST_ROWS):
        return Message("few_different_rows", text + " {advice}", distinct=distinct, rows=rows, advice=MAY_BE_CLASSES)
    if distinct <= NEIGHBOURS:
        text = "With only {distinct:,} different row(s), none can be called an outlier; that takes {least}."
        return Message("few_different_rows", text, distinct=distinct, least=NEIGHBOURS + 1)
    return None
