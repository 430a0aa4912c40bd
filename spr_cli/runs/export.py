"""`export`: the listed rows, and those that trusted answers correct."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.answers.trusted import read_trusted
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels
from spr_cli.data.index_lists import read_list
from spr_cli.runs.context import RunContext


@dataclass(frozen=True)
class Export:
    rows: Ints
    codes: Ints  # the label to write for each of them
    corrected: int  # rows that are written with another label
    of_no_class: int  # rows that an answer keeps out


def run_export(given: StoredLabels, listed: str, trusted: Sequence[str], context: RunContext) -> Export:
    answers = read_trusted(trusted, given, context.warn)
    kept = np.zeros(len(given.codes), bool)
    kept[read_list(listed, given, context.warn)] = True
    if not kept.any():
        raise InputError(f"The list in {listed} is empty; check the command that wrote it.")
    answers.check_aligned(given.codes, kept)
    barred = answers.codes == NO_CLASS
    changed = ~barred & (answers.codes != given.codes[answers.rows])
    kept[answers.rows[barred]] = False
    if blank := np.count_nonzero(np.delete(kept & (given.codes == UNLABELLED), answers.rows)):
        text = "{rows:,} of the listed rows have no label; check that the list was made from this data."
        context.warn(Message("listed_unlabelled", text, rows=blank))
    kept[answers.rows[changed]] = True
    if not kept.any():
        raise InputError("Every listed row is answered as being of no class, so there is nothing to write.")
    rows, codes = np.flatnonzero(kept), given.codes.copy()
    codes[answers.rows[changed]] = answers.codes[changed]
    return Export(rows, codes[rows], int(changed.sum()), int(barred.sum()))
