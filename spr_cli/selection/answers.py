"""The step of `select` that reads the user's answers, and applies them to a method's decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.answers.alignment import check_aligned
from spr_cli.answers.answers import gather_answers, with_guarantee, with_trusted
from spr_cli.answers.proof import Proof
from spr_cli.answers.sample import Answered
from spr_cli.answers.sheets.read import Sheet, mention_rows
from spr_cli.answers.trusted import Trusted, read_trusted
from spr_cli.answers.verified import CheckedRows
from spr_cli.core.arrays import Answers, Ints
from spr_cli.core.context import RunContext
from spr_cli.core.messages import Message
from spr_cli.data import Dataset
from spr_cli.ranking.decision import Decision
from spr_cli.selection.settings import SelectSettings


@dataclass(frozen=True)
class UserAnswers:
    checked: CheckedRows | None
    answered: Answered
    fixes: Trusted
    truth: Ints  # for the answered rows, in the codes of the stored labels

    @classmethod
    def read(
        cls,
        verified: Sequence[Answers | Sheet],
        trusted: Sequence[Answers | Sheet],
        dataset: Dataset,
        context: RunContext,
        hidden: Ints | None = None,
        per_class: bool = False,
    ) -> "UserAnswers":
        checked = CheckedRows.read(verified, dataset, context.warn, per_class) if verified else None
        fixes = read_trusted(trusted, dataset.given, context.warn)
        confirmed = fixes.rows[dataset.target.confirms(dataset.stored_labels[fixes.rows], fixes.codes)]
        if len(lost := confirmed[~np.isin(confirmed, dataset.index)]):
            text = "{option.trusted} confirms rows that are left out all the same, as outliers or bad rows: {rows}."
            context.warn(Message("trusted_left_out", text, rows=mention_rows(lost.tolist())))
        answered = gather_answers(checked.sample if checked else None, fixes, dataset)
        if hidden is not None:
            answered = answered.part(np.flatnonzero(~np.isin(dataset.index[answered.rows], hidden)))
        judged = replace(answered, truth=dataset.as_judged(answered.rows, answered.truth))
        return cls(checked, judged, fixes, answered.truth)

    def applied_to(
        self, ranked: Decision, dataset: Dataset, settings: SelectSettings, context: RunContext
    ) -> tuple[Decision, Proof | None]:
        rows, labels, runner = dataset.rows, dataset.labels, context.runner
        given, kept = dataset.given, np.zeros(dataset.stored_rows, bool)
        kept[dataset.index] = ranked.cut.selected
        self.fixes.check_aligned(given, kept)
        if self.checked and not self.checked.anchored:
            sample = self.checked.sample
            check_aligned(self.checked.name, dataset.index[sample.rows], sample.truth, given, kept, may_be_wrong=True)
        # A stream of its own, since the user may have drawn the sample with the same seed.
        rng = np.random.default_rng([context.seed, *b"teach"])
        if self.checked and settings.guarantee:
            ranked = ranked.with_scores(warnings=(*ranked.scores.warnings, *self.checked.doubts(ranked, labels)))
            late = np.flatnonzero(np.isin(dataset.index, self.fixes.late)).tolist()
            return with_guarantee(
                rows, labels, ranked, self.answered, self.checked.sample, settings.guarantee, rng, runner, late
            )
        per_class = settings.method.name == "spr" or bool(settings.method.options.get("per_class"))
        return with_trusted(rows, labels, ranked, self.answered, per_class, rng, runner), None
