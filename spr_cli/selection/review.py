"""`review`: the rows that a person should look at first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Answers, Floats, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.errors import NothingSelected
from spr_cli.core.messages import Message
from spr_cli.data import Dataset, StoredLabels
from spr_cli.neighbours.copies import common_values, find_copies
from spr_cli.ranking.folds import unless_coincidences
from spr_cli.selection.select import SelectionRun, run_select
from spr_cli.selection.settings import SelectSettings


@dataclass(frozen=True)
class Queue:
    """An item of each array for each row, the likeliest error first."""

    given: StoredLabels
    rows: Ints  # numbered as they are stored
    suggested: Ints  # UNLABELLED where the row could not be judged
    p_clean: Floats  # NaN there
    copies: Ints  # the size of the row's set of copies
    notes: dict[str, NDArray[Any]]  # further columns, for tags and numbers
    answered: int  # rows that have an answer already, or are of the sample

    @property
    def estimated_wrong(self) -> float:
        return float(np.nansum(1 - self.p_clean))


def run_review(
    dataset: Dataset,
    settings: SelectSettings,
    size: int,
    context: RunContext,
    *,
    trusted: Sequence[Answers] = (),
    verified: Sequence[Answers] = (),
    **more: Any,
) -> Queue:
    """Only the ranking is used, so it does not matter whether any list would hold q. `more` is as for `run_select`.

    The sample teaches nothing. A queue that followed its answers would bring fixes that give them away, and the proof
    of a later `select` needs them hidden.
    """
    hidden: Ints = np.empty(0, np.int64)
    answered = hidden
    if verified or trusted:
        from spr_cli.selection.answers import UserAnswers  # loads SciPy

        answers = UserAnswers.read(verified, trusted, dataset, context)
        hidden = answers.checked.sample.rows if answers.checked else hidden
        answered = np.union1d(answers.answered.rows, hidden)
    run = run_select(dataset, settings, context, trusted=trusted, hidden=dataset.index[hidden], listing=False, **more)
    if run.scores.p_clean is None or run.suggested is None or run.scores.undecided.all():
        text = (
            "The rows cannot be ranked, so there is no queue. {reason} spr audit draw gives a random sample to check."
        )
        raise NothingSelected(Message("no_ranking", text, reason=run.cut.refusal))
    sets, sizes = _sets_of_copies(dataset, context)
    order = _most_suspect_first(run)
    order = order if run.scores.outliers is None else order[~run.scores.outliers[order]]
    order = order[~np.isin(sets[order], sets[answered])]
    rows = order[np.sort(np.unique(sets[order], return_index=True)[1])[:size]]
    if not len(rows):
        raise NothingSelected(Message("all_answered", "Every row, or a copy of it, is answered; there is no queue."))
    stored, chances = dataset.index[rows], run.scores.p_clean[rows]
    return Queue(dataset.given, stored, run.suggested[rows], chances, sizes[rows], run.notes(stored), len(answered))


def _most_suspect_first(run: SelectionRun) -> Ints:
    """As `rejected`, and then on into the list."""
    listed = np.flatnonzero(run.cut.selected)
    return np.concatenate([run.rejected(), listed[np.argsort(-run.scores.suspicion[listed], kind="stable")]])


def _sets_of_copies(dataset: Dataset, context: RunContext) -> tuple[Ints, Ints]:
    """For each row, the first row of its set, and the size of that set."""
    keys, _ = find_copies(dataset.rows, context.rng(), context.runner, classes=dataset.labels.classes)
    keys = unless_coincidences(keys, dataset.rows, dataset.labels, context.rng())
    _, first, place, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    alone = common_values(sizes)[place]
    return np.where(alone, np.arange(len(keys)), first[place]), np.where(alone, 1, sizes[place])
