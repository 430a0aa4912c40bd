"""`evaluate`: any tool's list, measured against true labels."""

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels, Truth
from spr_cli.runs.context import RunContext
from spr_cli.tuning.measures import Measured, measure


def run_evaluate(
    listed: Ints, given: StoredLabels, truth: Truth, context: RunContext
) -> tuple[Measured, dict[str, object]]:
    """The overall measures, and every figure of the report."""
    labels, selected = given.labels, np.zeros(len(given.codes), bool)
    selected[listed] = True
    overall, by_class = measure(labels, truth.codes, selected)
    if not overall.rows:
        raise InputError(f"No row has both a label in {given.taken} and a true label in {truth.taken}; check both.")
    if unknown := len(listed) - overall.selected:
        text = "{rows:,} listed rows lack a label or a true label, and are not measured."
        context.warn(Message("truth_missing", text, rows=unknown))
    counts = np.bincount(given.codes[selected & (given.codes != UNLABELLED)], minlength=labels.classes)
    return overall, {
        "rows": len(selected),
        "labelled_rows": labels.counts.sum(),
        "classes": labels.classes,
        "selected": len(listed),
        **overall.figures(),
        "per_class": [
            {"label": name, "rows": labels.counts[k], "selected": counts[k], **by_class[k].figures()}
            for k, name in enumerate(given.names)
        ],
    }
