"""`inspect`: the checks of the reading layer, and the counts of copies and outliers."""

from collections.abc import Iterator, Sequence

import numpy as np

from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.data.checks.survey import Survey
from spr_cli.data.inspection import Inspection, inspect_sources
from spr_cli.runs.context import RunContext
from spr_cli.runs.neighbours import Searched, no_labels, run_duplicates, run_outliers


def run_inspect(
    sources: Sequence[str], labels: str | None, unlabelled: Sequence[str] | None, context: RunContext, *, quick: bool
) -> Inspection:
    found = inspect_sources(sources, labels, unlabelled, context.runner, quick=quick)
    if found.features and found.values and len(found.values.bad) + 1 < found.features.shape[0]:
        found.suspect += _findings(_searched(found, found.features, found.values), context)
    return found


def _searched(found: Inspection, features: Rows, values: Survey) -> Searched:
    total = features.shape[0]
    usable, labels = np.ones(total, bool), no_labels(total)
    if found.labels and len(found.labels.codes) == total:
        labels = found.labels.labels
        usable[values.zero[labels.codes[values.zero] == UNLABELLED]] = False
    usable[values.bad] = False
    index = np.flatnonzero(usable)
    return Searched(subset(features, index), index, labels, found.taken)


def _findings(searched: Searched, context: RunContext) -> Iterator[Message]:
    total, run = len(searched.labels.codes), run_duplicates(searched, context)
    if copies := len(run.found.rows):
        text = "{count:,} of {total:,} rows have a copy or a near copy, in {groups:,} group(s)"
        text += "; labels disagree in {mixed:,}" if (mixed := int(run.disagrees.sum())) else ""
        text += ". spr duplicates lists them."
        yield Message("near_copies", text, count=copies, total=total, groups=run.found.groups, mixed=mixed)
    if outliers := len(run_outliers(searched, context).rows):
        text = "{count:,} of {total:,} rows are unlike the rest. spr outliers lists them."
        yield Message("outliers", text, count=outliers, total=total)
