"""What is learnt from a reference, and which rows of a batch it can speak for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.errors import InputError, NothingSelected
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import count_copies, find_copies
from spr_cli.neighbours.duplicates import find_matches
from spr_cli.neighbours.unfamiliar import RARE, Familiarity
from spr_cli.ranking.batch import BatchJudge
from spr_cli.ranking.chances import Chances
from spr_cli.ranking.constants import MIN_CLASS_ROWS
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.folds import FoldAssignment, assign_folds
from spr_cli.ranking.judging import unjudged
from spr_cli.ranking.large_batch import OneRead
from spr_cli.ranking.model import Model, codes_among, fit_model, rows_of_classes
from spr_cli.ranking.sample import assign_sample
from spr_cli.ranking.settings import WeightedSettings

ASSUMPTION = "A class looks the same in the batch as in the reference."
NOTABLE_UNFAMILIAR = 0.05  # a share of the batch, beyond what chance gives


@dataclass(frozen=True)
class Reference:
    rows: Rows
    labels: Labels
    fitted_rows: Rows  # those that the model may have seen
    folds: Ints  # of those
    model: Model
    judge_batch: BatchJudge

    @classmethod
    def learn(cls, rows: Rows, labels: Labels, rng: np.random.Generator, runner: Runner) -> "Reference":
        if drawn := assign_sample(rows, labels, rng, runner):
            fitted, assigned, some = subset(rows, drawn.index), drawn.assigned, drawn.labels
        else:
            fitted, assigned, some = rows, assign_folds(rows, labels, rng, runner), labels
        try:
            model = fit_model(assigned, some, runner)
        except NothingSelected as error:
            raise _useless(error.message) from error
        if model.refusal:
            raise _useless(model.refusal)
        index, learnt = rows_of_classes(some, model.classes)
        judge_batch = BatchJudge.of(model, assigned.part(index), learnt, runner)
        return cls(rows, labels, fitted, assigned.folds, model, judge_batch)

    def judge(
        self, rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
    ) -> Decision:
        """`labels` must name every class of the reference, in any order, and may name others."""
        code_of = {name: code for code, name in enumerate(labels.names)}
        names = tuple(self.labels.names[k] for k in self.model.classes)
        learnt = np.array([code_of[name] for name in names])
        codes = codes_among(learnt, labels.classes)[labels.codes]
        known = codes != UNLABELLED
        familiarity = Familiarity.of(self.rows, self.labels.codes, self.model.splitter.key_maker, rng, runner)
        one_read = OneRead(self.judge_batch, familiarity, self.fitted_rows, self.folds, self.labels.classes)
        read = one_read(rows, labels, Labels(codes, names), settings, rng, runner)
        unfamiliar = read.unfamiliar if read else familiarity.find_unfamiliar(rows, runner)
        warnings = [*map(about_reference, self.model.warnings), *self._unknown_classes(labels, known)]
        index = np.flatnonzero(known & ~unfamiliar)
        details: dict[str, object] = {
            "reference_rows": self.rows.shape[0],
            "scorer": self.model.scorer.name,
            "unfamiliar_rows": int(unfamiliar.sum()),
        }
        if not known.any():
            text = "The reference has learnt none of these classes; it has {classes}. Classes are matched by name."
            reason = Message("no_known_class", text, classes=self.labels.mention(self.model.classes))
            decision = unjudged(len(known), reason, settings)
        elif 2 * np.count_nonzero(unfamiliar[known]) > np.count_nonzero(known):
            warnings.append(_other_model(unfamiliar[known]))
            text = "The reference cannot speak for these rows: embed both alike, or leave out {option.reference}."
            decision = unjudged(len(known), Message("unlike_reference", text), settings)
        else:
            if read:
                judged, details["copies_of_reference"] = read.decision, read.copies_of_reference
            else:
                assigned, details["copies_of_reference"] = self._assign(subset(rows, index), rng, runner)
                judged = self.judge_batch(assigned, Labels(codes[index], names), settings, runner)
            warnings += [*_many_unfamiliar(unfamiliar[known]), *judged.scores.warnings]
            chances = judged.scores.chances
            assert isinstance(chances, Chances)
            judged = judged.with_scores(chances=replace(chances, learnt=learnt, classes=labels.classes))
            decision = judged.renumbered(learnt, labels.classes).among(index, len(known))
        scores, cut = decision.with_scores(warnings=tuple(warnings), details={**details, **decision.scores.details})
        return Decision(scores, replace(cut, assumption=f"{ASSUMPTION} {cut.assumption}"))

    def _assign(self, rows: Rows, rng: np.random.Generator, runner: Runner) -> tuple[FoldAssignment, int]:
        """A near copy of an earlier row takes its fold, and so is scored without it. Also how many there are."""
        assigned, classes = self.model.splitter.assign(rows, rng, runner), self.labels.classes
        matches, folds = find_matches(rows, self.fitted_rows, rng, runner, classes=classes), assigned.folds.copy()
        folds[matches.one] = self.folds[matches.other]
        copies, is_representative = count_copies(find_copies(rows, rng, runner, classes=classes)[0], rng, runner)
        return replace(assigned, folds=folds, copies=copies, is_representative=is_representative), len(matches.one)

    def _unknown_classes(self, labels: Labels, known: Mask) -> Iterator[Message]:
        unknown, earlier = np.unique(labels.codes[~known]), set(self.labels.names)
        is_new = np.array([labels.names[k] not in earlier for k in unknown], bool)
        if len(new := unknown[is_new]):
            text = (
                "New classes, which the reference lacks: {classes}. Their {rows:,} row(s) are undecided and not "
                "selected; check the spelling, or add rows of these classes to the reference."
            )
            yield Message("new_classes", text, classes=labels.mention(new), rows=int(labels.counts[new].sum()))
        if len(small := unknown[~is_new]):
            text = (
                "The reference has fewer than {least} different rows of {classes}, so their "
                "{rows:,} row(s) are undecided and not selected."
            )
            rows = int(labels.counts[small].sum())
            yield Message("small_classes", text, least=MIN_CLASS_ROWS, classes=labels.mention(small), rows=rows)


def about_reference(warning: Message) -> Message:
    return Message(warning.kind, "In the reference: {warning}", warning=warning)


def _useless(reason: Message) -> InputError:
    return InputError.of("useless_reference", "Nothing can be learnt from {option.reference}. {reason}", reason=reason)


def _other_model(unfamiliar: Mask) -> Message:
    text = (
        "{rows:,} of {total:,} rows are unlike any in the reference. They may come from another embedding model, "
        "be scaled in another way, or be of another subject, so all rows are undecided."
    )
    return Message("other_model", text, rows=int(unfamiliar.sum()), total=len(unfamiliar))


def _many_unfamiliar(unfamiliar: Mask) -> Iterator[Message]:
    rows, usual = int(unfamiliar.sum()), 2 * RARE * len(unfamiliar)
    if rows > usual + max(4 * np.sqrt(usual) + 2, NOTABLE_UNFAMILIAR * len(unfamiliar)):
        text = (
            "{rows:,} of {total:,} rows are unlike any in the reference, so they are undecided and not selected. "
            "They may be of a new class, or come from another embedding model."
        )
        yield Message("unfamiliar_rows", text, rows=rows, total=len(unfamiliar))
