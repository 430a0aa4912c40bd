"""`review`: the rows that a person should look at first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import Dataset, StoredLabels
from spr_cli.neighbours.copies import common_values, find_copies
from spr_cli.runs.context import RunContext
from spr_cli.runs.select import SelectionRun, run_select
from spr_cli.runs.select_settings import select_settings


@dataclass(frozen=True)
class Queue:
    """An item of each array for each row, the likeliest error first."""

    given: StoredLabels
    rows: Ints  # numbered as they are stored
    suggested: Ints  # UNLABELLED where the row could not be judged
    p_clean: Floats  # NaN there
    copies: Ints  # the size of the row's set of copies
    answered: int  # rows that have an answer already, or are of the sample

    @property
    def estimated_wrong(self) -> float:
        return float(np.nansum(1 - self.p_clean))


def run_review(
    dataset: Dataset, size: int, context: RunContext, *, trusted: Sequence[str] = (), verified: Sequence[str] = ()
) -> Queue:
    """Only the ranking is used, so it does not matter whether any list would hold q."""
    run, answered = _taught_run(dataset, trusted, verified, context)
    decision = run.decision
    if decision.p_clean is None or decision.suggested is None or decision.undecided.all():
        text = (
            "The rows cannot be ranked, so there is no queue. {reason} spr audit draw gives a random sample to check."
        )
        raise NothingSelected(Message("no_ranking", text, reason=decision.refusal))
    sets, sizes = _sets_of_copies(dataset, context)
    order = _most_suspect_first(run)
    order = order[~np.isin(sets[order], sets[answered])]
    rows = order[np.sort(np.unique(sets[order], return_index=True)[1])[:size]]
    if not len(rows):
        raise NothingSelected(Message("all_answered", "Every row, or a copy of it, is answered; there is no queue."))
    suggested = np.where(decision.undecided[rows], UNLABELLED, decision.suggested[rows])
    return Queue(dataset.given, dataset.index[rows], suggested, decision.p_clean[rows], sizes[rows], len(answered))


def _taught_run(
    dataset: Dataset, trusted: Sequence[str], verified: Sequence[str], context: RunContext
) -> tuple[SelectionRun, Ints]:
    """The run that trusted answers teach, and the rows to skip.

    The sample teaches nothing. A queue that followed its answers would bring fixes that give them away, and the proof
    of a later `select` needs them hidden.
    """
    if not verified and not trusted:
        return run_select(dataset, select_settings(), context), np.empty(0, np.int64)
    from spr_cli.runs.answers import UserAnswers  # loads SciPy

    answers = UserAnswers.read(verified, trusted, dataset, context)
    run, answered = run_select(dataset, select_settings(), context), answers.answered
    if answered.trusted.any():
        fixes = UserAnswers(None, answered.part(np.flatnonzero(answered.trusted)), answers.fixes)
        run = replace(run, decision=fixes.applied_to(run.decision, dataset, run.settings, context))
        context.warn(*run.decision.warnings)
    return run, np.union1d(answered.rows, answers.checked.sample.rows) if answers.checked else answered.rows


def _most_suspect_first(run: SelectionRun) -> Ints:
    """As `rejected`, and then on into the list."""
    listed = np.flatnonzero(run.decision.selected)
    return np.concatenate([run.rejected(), listed[np.argsort(-run.decision.suspicion[listed], kind="stable")]])


def _sets_of_copies(dataset: Dataset, context: RunContext) -> tuple[Ints, Ints]:
    """For each row, the first row of its set, and the size of that set."""
    keys, _ = find_copies(dataset.rows, context.rng(), context.runner, classes=dataset.labels.classes)
    _, first, place, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    alone = common_values(sizes)[place]
    return np.where(alone, np.arange(len(keys)), first[place]), np.where(alone, 1, sizes[place])
