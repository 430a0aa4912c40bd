"""The steps of `select` for a batch that is judged by earlier rows."""

from dataclasses import replace

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.checks.leaks import blanked_like
from spr_cli.data.labels.values import Value
from spr_cli.ranking import WeightedSettings
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.reference import Reference, about_reference

LOSABLE_ROWS = 12  # a batch has many classes of a few rows, and every night some lose most of them by chance


def as_reference(reference: Dataset) -> Dataset:
    """The same rows, with warnings that say which input they are about."""
    warnings = (warning for warning in reference.warnings if warning.kind != "empty_classes")
    return replace(reference, warnings=tuple(map(about_reference, warnings)))


def with_classes_of(reference: Dataset, batch: Dataset) -> Dataset:
    """The batch, with the reference's other classes after its own, so that they can be suggested and answered."""
    if (columns := batch.rows.shape[1]) != reference.rows.shape[1]:
        text = (
            "The rows have {columns:,} features, but those of {option.reference} have {expected:,}; "
            "both must come from one embedding model."
        )
        raise InputError.of("reference_width_differs", text, columns=columns, expected=reference.rows.shape[1])
    check_column_order(batch.columns, reference.columns, "reference")
    given, theirs = batch.given, reference.given
    named, own = {name: value for value, name in given.absent.items()}, set(given.names)
    # A stored number means something else in a file with other class names, so it carries over only as its own name.
    free = {value for value in theirs.values if value not in given.absent} - set(given.values)
    added: dict[str, Value] = {
        name: named.get(name, value if str(value) == name and value in free else name)
        for name, value in zip(theirs.names, theirs.values, strict=True)
        if name not in own
    }
    names, absent = (*given.names, *added), {value: name for value, name in given.absent.items() if name not in added}
    given = replace(given, labels=Labels(given.codes, names), values=(*given.values, *added.values()), absent=absent)
    rows = blanked_like(reference.rows, batch.rows)
    return replace(batch, rows=rows, labels=Labels(batch.labels.codes, names), given=given)


def judge_by(
    reference: Dataset, batch: Dataset, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
) -> Decision:
    """The batch must have been given `with_classes_of` the reference."""
    learnt = Reference.learn(reference.rows, reference.labels, rng, runner)
    return learnt.judge(batch.rows, batch.labels, settings, rng, runner)
