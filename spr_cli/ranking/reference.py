"""Judging a batch by earlier rows. They lend their scorer, and the batch's own labels show its noise.

docs/method.md explains each step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError, NothingSelected
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.duplicates import find_matches
from spr_cli.neighbours.unfamiliar import RARE, WIDTH, Familiarity
from spr_cli.ranking.chances import PaddedRows
from spr_cli.ranking.constants import MIN_CLASS_ROWS, SIGNIFICANT
from spr_cli.ranking.decision import Cut, Decision
from spr_cli.ranking.judge import BY_KEY, Earlier, Unread, folds_of, judge
from spr_cli.ranking.model import Model, codes_among, fit_model, rows_of_classes
from spr_cli.ranking.noise.batch import fit_batch_noise, shifted_shares, with_own_shares
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.model import NoiseModel, some_scores
from spr_cli.ranking.sample import TrainingSample, draw, take_sample
from spr_cli.ranking.scorers.features import MappedRows
from spr_cli.ranking.threshold import WeightedSettings, unjudged

ASSUMPTION = "A class looks the same in the batch as in the reference."
NOTABLE_UNFAMILIAR = 0.05  # a share of the batch, beyond what chance gives
SMALL_BATCH = 500  # up to here, the count's margin for chance can alone exceed a usual q
SEARCHED_ROWS = 1 << 15  # scattered near copies that are one row in 10,000 show among so many 24 times in 25


@dataclass(frozen=True)
class Reference:
    rows: Rows
    labels: Labels
    fitted_rows: Rows  # those that the model may have seen
    folds: Ints  # of those
    model: Model
    shares: Floats  # the mean chance of each class that was learnt
    predicted: Ints  # for some rows

    @classmethod
    def learn(cls, rows: Rows, labels: Labels, rng: np.random.Generator, runner: Runner) -> "Reference":
        drawn = draw(rows, labels, rng, runner)
        try:
            model = fit_model(drawn.assigned, drawn.labels, runner)
        except NothingSelected as error:
            raise _useless(error.message) from error
        if model.refusal:
            raise _useless(model.refusal)
        index, learnt = rows_of_classes(drawn.labels, model.classes)
        sample = take_sample(drawn.assigned.part(index), learnt, runner)
        odds = model.noise.calibration.odds(some_scores(model.scorer, sample, runner)[1])
        fitted, shares = rows if drawn.index is None else subset(rows, drawn.index), (odds / odds.sum(0)).mean(axis=1)
        return cls(rows, labels, fitted, drawn.assigned.folds, model, shares, odds.argmax(axis=0))

    def judge(
        self, rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
    ) -> Decision:
        """`labels` must name every class of the reference, in any order, and may name others."""
        code_of = {name: code for code, name in enumerate(labels.names)}
        learnt = np.array([code_of[self.labels.names[k]] for k in self.model.classes])
        known = (codes_among(learnt, labels.classes) != UNLABELLED)[labels.codes]
        if known.all():
            decision = self._judge_known(rows, labels, learnt, settings, rng, runner)
        elif len(index := np.flatnonzero(known)):
            some = subset(rows, index), Labels(labels.codes[index], labels.names)
            decision = self._judge_known(*some, learnt, settings, rng, runner).among(index, len(known))
        else:
            text = "The reference has learnt none of these classes; it has {classes}. Classes are matched by name."
            reason = Message("no_known_class", text, classes=self.labels.mention(self.model.classes))
            decision = unjudged(len(known), reason, settings)
        scores, cut = decision
        warnings = *map(about_reference, self.model.warnings), *self._unknown_classes(labels, known), *scores.warnings
        details = {"reference_rows": self.rows.shape[0], "scorer": self.model.scorer.name, "unfamiliar_rows": 0}
        scores = replace(scores, warnings=warnings, details={**details, **scores.details})
        return Decision(scores, replace(cut, assumption=f"{ASSUMPTION} {cut.assumption}"))

    def _judge_known(
        self,
        rows: Rows,
        labels: Labels,
        learnt: Ints,
        settings: WeightedSettings,
        rng: np.random.Generator,
        runner: Runner,
    ) -> Decision:
        """All these rows are of the `learnt` classes. A sample of them gives the noise, and one pass judges them."""
        total, splitter = rows.shape[0], self.model.splitter
        familiarity = Familiarity.of(self.rows, self.labels.codes, splitter.key_maker, rng, runner)
        earlier = Earlier(familiarity, np.sort(splitter.key_maker.keys(self.fitted_rows, runner)))
        drawn = draw(rows, labels, rng, runner)
        (index, priority), views = drawn.uniform(), drawn.assigned.splitter.views
        copies = (drawn.assigned.copies, drawn.assigned.is_representative) if drawn.is_whole else None
        del drawn  # its rows are scaled as the batch is, and the model wants them as the reference is
        held = runner.hold(subset(rows, index))
        keys = splitter.key_maker.keys(held, runner)
        usable = np.flatnonzero(~runner.gather("Comparing", held, familiarity.unfamiliar, keys, width=WIDTH))
        if 2 * len(usable) < len(index):
            return _of_another_model(runner.gather("Comparing", rows, familiarity.unfamiliar, width=WIDTH), settings)

        # A near copy of an earlier row takes its fold. The search costs more than all the rest, so a large batch is
        # searched only if its sample has one that its key does not place.
        near, unplaced = np.full(total, BY_KEY, np.int8), np.flatnonzero(~earlier.has(keys) | (splitter.views > 1))
        some = subset(held, np.sort(rng.permutation(unplaced)[:SEARCHED_ROWS]))
        search = partial(find_matches, other=self.fitted_rows, rng=rng, runner=runner, classes=self.labels.classes)
        if copies or (len(unplaced) and len(search(some).one)):
            matches = search(rows)
            near[matches.one] = self.folds[matches.other]

        codes, folds = codes_among(learnt, labels.classes)[labels.codes[index]], folds_of(splitter, keys, near[index])
        columns, units = (codes[usable], folds[usable], priority[usable]), splitter.features.units
        mapped = MappedRows(subset(held, usable), splitter.features)
        sample = TrainingSample(mapped, *columns, 1.0, len(learnt), splitter.fold_count, total, units)
        model = self._with_noise_of(
            sample, replace(self.model, names=labels.names, classes=learnt, views=views), runner
        )
        del held, some, mapped, sample
        return self._judge_with(model, Unread(rows, splitter, rng, earlier, near, copies), labels, settings, runner)

    def _with_noise_of(self, sample: TrainingSample, model: Model, runner: Runner) -> Model:
        earlier, (few, scores) = model.noise, some_scores(model.scorer, sample, runner)
        start, evidence = with_own_shares(earlier.calibration, self.shares, scores), earlier.anchors.evidence
        calibration, anchors = fit_batch_noise(model.scorer, start, evidence, sample, few, scores, runner)
        hard, unsure = HardRows(), not anchors.significance() >= SIGNIFICANT * np.sqrt(model.views)
        if not unsure:
            hard = HardRows.of(anchors)
            hard = replace(hard, least_score=max(hard.least_score, earlier.hard_rows.least_score))
        named = Labels(few.labels, tuple(model.names[k] for k in model.classes))
        warnings = shifted_shares(earlier.calibration.odds(scores).argmax(axis=0), self.predicted, named)
        return replace(model, noise=NoiseModel(calibration, anchors, hard), warnings=warnings, features_alone=unsure)

    def _judge_with(
        self, model: Model, rows: Unread, labels: Labels, settings: WeightedSettings, runner: Runner
    ) -> Decision:
        scores, cut = judge(model, rows, labels, settings, runner)
        if model.features_alone:
            evidence = model.noise.anchors.evidence, self.model.noise.anchors.evidence
            if refusal := _unrelated(*evidence, len(model.classes)):
                cut = Cut(np.zeros_like(cut.selected), cut.assumption, refusal=refusal, details=cut.details)
                scores = replace(scores, warnings=())
        elif cut.refusal and cast(int, scores.details["distinct_rows"]) <= SMALL_BATCH:
            scores, cut = judge(model := replace(model, features_alone=True), rows, labels, settings, runner)
        unfamiliar, chances = scores.undecided, scores.chances
        if chances and unfamiliar.any():
            chances = PaddedRows(subset(chances, index := np.flatnonzero(~unfamiliar)), index, len(unfamiliar))
        details = {**scores.details, "unfamiliar_rows": int(unfamiliar.sum()), "features_alone": model.features_alone}
        warnings = (*_many_unfamiliar(unfamiliar), *scores.warnings)
        return Decision(replace(scores, chances=chances, warnings=warnings, details=details), cut)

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


def _of_another_model(unfamiliar: Mask, settings: WeightedSettings) -> Decision:
    text = (
        "{rows:,} of {total:,} rows are unlike any in the reference. They may come from another embedding model, "
        "be scaled in another way, or be of another subject, so all rows are undecided."
    )
    warning = Message("other_model", text, rows=(rows := int(unfamiliar.sum())), total=len(unfamiliar))
    text = "The reference cannot speak for these rows: embed both alike, or leave out {option.reference}."
    refused = unjudged(len(unfamiliar), Message("unlike_reference", text), settings)
    return refused.with_scores(warnings=(warning,), details={"unfamiliar_rows": rows})


def _many_unfamiliar(unfamiliar: Mask) -> Iterator[Message]:
    rows, usual = int(unfamiliar.sum()), 2 * RARE * len(unfamiliar)
    if rows > usual + max(4 * np.sqrt(usual) + 2, NOTABLE_UNFAMILIAR * len(unfamiliar)):
        text = (
            "{rows:,} of {total:,} rows are unlike any in the reference, so they are undecided and not selected. "
            "They may be of a new class, or come from another embedding model."
        )
        yield Message("unfamiliar_rows", text, rows=rows, total=len(unfamiliar))


def _unrelated(batch: Evidence, earlier: Evidence, classes: int) -> Message | None:
    """Whether labels and predictions agree clearly nearer to chance than to what right labels would give."""
    rows, agreed = len(batch.labels), float(np.mean(batch.predicted == batch.labels))
    one, other = (np.bincount(codes, minlength=classes) / rows for codes in (batch.predicted, batch.labels))
    chance = min(float(one @ other), 0.5)  # a batch of one class agrees "by chance" however right it is
    if agreed + 1 / np.sqrt(rows) >= (chance + 1 - earlier.uncertainty.mean()) / 2:  # at least two standard errors
        return None
    text = (
        "Only {share:.0%} of the labels agree with what the reference predicts, which is no better than chance. Check "
        "that rows and labels are in the same order, and that the classes and the embedding model are the reference's."
    )
    return Message("no_better_than_chance", text, share=agreed)
