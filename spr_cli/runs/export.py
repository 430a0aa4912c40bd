"""`export`: the listed rows, and those that trusted answers correct."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.trusted import read_trusted
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels
from spr_cli.data.index_lists import read_list
from spr_cli.data.tables.chosen import ChosenRows
from spr_cli.data.tables.table import Form
from spr_cli.runs.context import RunContext


@dataclass(frozen=True)
class Export:
    chosen: ChosenRows
    corrected: int  # rows that are written with another label
    of_no_class: int  # rows that an answer keeps out


def run_export(
    given: StoredLabels, listed: str, trusted: Sequence[str], form: Form, context: RunContext, *, add_ids: bool
) -> Export:
    """`add_ids` is for identifiers that none of the data's files has."""
    answers = read_trusted(trusted, given, context.warn)
    kept = np.zeros(len(given.codes), bool)
    kept[read_list(listed, given, context.warn)] = True
    if not kept.any():
        raise InputError(f"The list in {listed} is empty; check the command that wrote it.")
    answers.check_aligned(given.codes, kept)
    out = answers.codes == NO_CLASS
    changed = ~out & (answers.codes != given.codes[answers.rows])
    kept[answers.rows[out]] = False
    if blank := np.count_nonzero(np.delete(kept & (given.codes == UNLABELLED), answers.rows)):
        text = "{rows:,} of the listed rows have no label; check that the list was made from this data."
        context.warn(Message("listed_unlabelled", text, rows=blank))
    kept[answers.rows[changed]] = True
    if not kept.any():
        raise InputError("Every listed row is answered as being of no class, so there is nothing to write.")
    corrections = dict(zip(answers.rows[changed].tolist(), answers.codes[changed].tolist(), strict=True))
    chosen = ChosenRows(given, np.flatnonzero(kept), corrections, form, add_ids=add_ids)
    context.warn(*chosen.warnings)
    return Export(chosen, len(corrections), int(out.sum()))
