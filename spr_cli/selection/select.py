"""`select`: the run, and the result that the summary, the reports and the Python function share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.answers.figures import Figures, follow_answers
from spr_cli.answers.proof import Proof
from spr_cli.core.arrays import Answers, Floats, Ids, Ints, Mask
from spr_cli.core.context import RunContext
from spr_cli.core.errors import InputRejected, NothingSelected, SprError
from spr_cli.core.labels import UNLABELLED, slices
from spr_cli.core.messages import Message, joined
from spr_cli.data.dataset import Dataset
from spr_cli.data.probabilities import Probabilities
from spr_cli.ranking.consensus.selection import select_consensus
from spr_cli.ranking.decision import Cut, Scores
from spr_cli.selection.methods import FEWEST_CLEAN_ROWS, Method, lost_classes
from spr_cli.selection.per_file import FileFigures, file_figures, worse_files
from spr_cli.selection.reference import LOSABLE_ROWS, judge_by
from spr_cli.selection.select_rows import row_groups, with_outliers, without_outliers
from spr_cli.selection.settings import SelectSettings
from spr_cli.selection.targets import NumberHints, TagFigures, TagHints, judge_target, lost_tags
from spr_cli.selection.votes import ConsensusDataset
from spr_cli.targets.target import CLASSES
from spr_cli.tuning.measures import Measured, measure

REPORTED_CONFUSIONS = 20
FAR_OVER = 1.5  # times q
VAGUE = 0.6  # the width of an interval that a handful of answers give


@dataclass(frozen=True)
class ClassFigures:
    """The rows that were given one label. What the method cannot give is None."""

    label: str
    rows: int
    selected: int
    undecided: int
    estimated_fsr: float | None
    estimated_noise_rate: float | None
    noise_interval: tuple[float, float] | None
    measured: Measured | None

    @property
    def vague(self) -> bool:
        """Whether its answers say so little that people are shown the interval, and no estimate."""
        return bool(self.noise_interval and self.noise_interval[1] - self.noise_interval[0] > VAGUE)


@dataclass(frozen=True)
class Confusion:
    label: str
    suggested_label: str
    rows: int


@dataclass(frozen=True)
class SelectionRun:
    """All that a report needs. `dataset.index` leads from the usable rows to the stored ones."""

    dataset: Dataset
    settings: SelectSettings
    scores: Scores
    cut: Cut
    proof: Proof | None
    seed: int
    truth: Ints | None  # for the usable rows, in the codes of the stored labels; UNLABELLED where not known
    warnings: tuple[Message, ...]
    figures: Figures | None = None  # with answers
    answered: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # usable rows
    answers: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # theirs, coded as `truth` is
    hints: TagHints | NumberHints | None = None  # for tags and numbers

    @cached_property
    def suggested(self) -> Ints | None:
        """The likeliest label of each usable row, coded as the stored ones are. UNLABELLED where there is none."""
        scores, index = self.scores, self.dataset.index
        if self.hints and scores.p_clean is not None:
            codes, doubted = self.dataset.stored_labels[index], np.flatnonzero(scores.p_clean < 0.5)
            codes[doubted] = self.hints.likeliest(index[doubted])
            codes[self.answered] = self.answers.clip(UNLABELLED)
        elif scores.suggested is not None and self.dataset.target is CLASSES:
            codes = scores.suggested.astype(np.int32)
        else:
            return None
        return np.where(scores.undecided, UNLABELLED, codes)

    def notes(self, rows: Ints) -> dict[str, NDArray[Any]]:
        """What else the method knows of some stored rows, as columns. An answer leaves nothing to guess."""
        return (
            self.hints.columns(np.where(np.isin(rows, self.dataset.index[self.answered]), -1, rows))
            if self.hints
            else {}
        )

    @cached_property
    def selected(self) -> int:
        return int(np.count_nonzero(self.cut.selected))

    @property
    def ids(self) -> Ids | None:
        return self.dataset.given.ids

    @property
    def details(self) -> dict[str, object]:
        """The method's own figures, and the proof."""
        return {**self.scores.details, **self.cut.details, **({"verified": self.proof} if self.proof else {})}

    @property
    def basis(self) -> str:
        """What the result rests on: "estimated", or the guarantee that checked rows give."""
        return self.settings.guarantee.kind if self.settings.guarantee else "estimated"

    @property
    def noise_interval(self) -> tuple[float, float] | None:
        return self.figures.interval if self.figures else None

    @cached_property
    def failure(self) -> SprError | None:
        """Why no list is given, with its exit status."""
        if self.cut.refusal or not self.selected:
            empty = Message("nothing_passes", "No row passes; raise {option.q}, or try other features.")
            refusal = NothingSelected(self.cut.refusal or empty)
            refusal.smallest_q = self.cut.smallest_q
            return refusal
        if not (broken := list(self._broken_limits())):
            return None
        text = "The input is rejected: {reasons}. No list was written; check how the input was made."
        return InputRejected.of(broken[0].kind, text, reasons=joined("limits", *broken, by=", and "))

    def _broken_limits(self) -> Iterator[Message]:
        noise, most = self.scores.noise_rate, self.settings.max_noise
        if most is not None and noise is not None and noise > most:
            text = "an estimated {noise:.2%} of the labels are wrong, above {option.max_noise:{most:g}}"
            yield Message("too_noisy", text, noise=noise, most=most)
        rows, least = len(self.dataset.index), self.settings.min_selected
        if least is not None and (self.selected / rows if least < 1 else self.selected) < least:
            text = "only {selected:,} of {rows:,} rows pass, under {option.min_selected:{least:.12g}}"
            yield Message("too_few_selected", text, selected=self.selected, rows=rows, least=least)

    @property
    def measured(self) -> Measured | None:
        return self._measures[0] if self._measures else None

    @cached_property
    def _measures(self) -> tuple[Measured, list[Measured]] | None:
        if self.truth is None:
            return None
        truth = self.dataset.as_judged(slice(None), self.truth)
        return measure(self.dataset.labels, truth, self.cut.selected)

    @cached_property
    def per_class(self) -> list[ClassFigures]:
        labels, scores, cut = self.dataset.labels, self.scores, self.cut
        if self.dataset.target is not CLASSES:
            return []

        def known(values: Floats | None) -> list[float | None]:
            return [None] * labels.classes if values is None else [None if x != x else x for x in values.tolist()]

        intervals = self.figures.class_intervals if self.figures else None
        columns = (
            labels.names,
            labels.counts.tolist(),
            labels.count(cut.selected).tolist(),
            labels.count(scores.undecided_by_method).tolist(),
            known(cut.class_fsr),
            known(scores.class_noise_rates),
            known(None) if intervals is None else [tuple(ends) for ends in intervals.tolist()],
            self._measures[1] if self._measures else known(None),
        )
        return [ClassFigures(*figures) for figures in zip(*columns, strict=True) if figures[1]]

    @cached_property
    def per_tag(self) -> list[TagFigures] | None:
        if not isinstance(self.hints, TagHints):
            return None
        return self.hints.figures(self.dataset.index, self.dataset.index[self.cut.selected])

    @cached_property
    def vague(self) -> Mask:
        """By class code: whether people are shown no estimate for it."""
        vague = {each.label for each in self.per_class if each.vague}
        return np.array([name in vague for name in self.dataset.labels.names])

    @cached_property
    def far_over_q(self) -> list[ClassFigures]:
        """The classes whose part of the list is likely far worse than q, worst first.

        One or two answers can raise an estimate that far, so the sample must also show that the class is noisy.
        """
        q = self.settings.q or 1
        found = [
            each
            for each in self.per_class
            if (each.estimated_fsr or 0) >= FAR_OVER * q
            and each.noise_interval
            and each.noise_interval[0] > q / FAR_OVER
        ]
        return sorted(found, key=lambda each: -(each.estimated_fsr or 0))

    @cached_property
    def per_file(self) -> list[FileFigures]:
        return file_figures(self.dataset, self.scores, self.cut, self.figures.doubt if self.figures else None)

    @cached_property
    def confusions(self) -> list[Confusion] | None:
        """The commonest pairs of a label and another that is suggested for it, among the rejected rows.

        With a sample, they are the heaviest cells of the noise matrix, in the lines that have an estimate.
        """
        labels = self.dataset.labels
        if self.dataset.target is not CLASSES:
            return None
        if self.figures and self.proof:
            matrix = self.figures.by_label
            given, other = matrix.true, matrix.given  # it is turned round
            shares = matrix.pair_excess + matrix.diffuse_rate[given] * matrix.label_share[other]
            counts = np.rint(shares * np.where(self.vague, 0, labels.counts)[given])
        elif self.scores.suggested is not None:
            given, other, counts = self._suggested_pairs(self.scores.suggested)
        else:
            return None
        top = np.argsort(-counts, kind="stable")[:REPORTED_CONFUSIONS]
        return [Confusion(labels.names[given[k]], labels.names[other[k]], int(counts[k])) for k in top if counts[k]]

    def _suggested_pairs(self, suggested: Ints) -> tuple[Ints, Ints, Floats]:
        labels, found = self.dataset.labels, []
        for part in slices(len(suggested)):
            given, other = labels.codes[part], suggested[part]
            differs = (other != given) & (other != UNLABELLED)
            differs &= ~(self.cut.selected[part] | self.scores.undecided[part])
            found.append(
                np.unique((given.astype(np.int64) * labels.classes + other).compress(differs), return_counts=True)
            )
        pairs, counts = map(np.concatenate, zip(*found, strict=True))
        pairs, place = np.unique(pairs, return_inverse=True)
        return pairs // labels.classes, pairs % labels.classes, np.bincount(place, counts).astype(np.float64)

    def rejected(self) -> Ints:
        """The usable rows that were not selected: the most suspect first, and the undecided ones last."""
        scores, cut = self.scores, self.cut
        judged = np.flatnonzero(~(cut.selected | scores.undecided))
        order = np.argsort(-scores.suspicion[judged], kind="stable")
        return np.concatenate([judged[order], np.flatnonzero(scores.undecided)])


def run_select(
    dataset: Dataset,
    settings: SelectSettings,
    context: RunContext,
    *,
    verified: Sequence[Answers] = (),
    trusted: Sequence[Answers] = (),
    truth: Ints | None = None,
    groups: Ids | None = None,
    reference: Dataset | None = None,
    probs: Probabilities | None = None,
    hidden: Ints | None = None,
    listing: bool = True,
) -> SelectionRun:
    """The method ranks the rows. Answers teach that ranking, and those of `verified` also say where to cut it.

    No answer for the `hidden` stored rows is used. Without `listing`, only the ranking is wanted.
    """
    whole, outliers = dataset, None
    if settings.drop_outliers:
        dataset, outliers = without_outliers(dataset, context)
    grouped = row_groups(groups, dataset)
    method = settings.method
    if probs:  # the data set may have lost rows since they were matched to it
        method = replace(method, filter=partial(method.filter, probs=replace(probs.rows, index=dataset.index)))
    answers = proof = figures = hints = None
    if verified or trusted:
        # Imported here, since teaching and the guarantees need SciPy, which is slow to load.
        from spr_cli.selection.answers import UserAnswers

        # First, so that a bad sheet costs no time.
        per_class = bool(settings.guarantee and settings.guarantee.per_class)
        answers = UserAnswers.read(verified, trusted, dataset, context, hidden, per_class)
    warn_if_slow(dataset, settings.method, context)
    if isinstance(dataset, ConsensusDataset):  # any groups, probabilities or reference have had their say in it
        decision = select_consensus(dataset.consensus, dataset.labels, method.settings, outliers)
    elif dataset.target is not CLASSES:
        decision, hints = judge_target(dataset, method.settings, context, grouped)
    elif reference:
        decision = judge_by(reference, dataset, method.settings, context.rng(), context.runner)
    else:
        decision = method.decide(dataset.rows, dataset.labels, context.seed, context.runner, groups=grouped)
    if answers:
        taught, proof = answers.applied_to(decision, dataset, settings, context)
        sample, confidence = (answers.checked.sample, proof.confidence) if answers.checked and proof else (None, 0)
        decision, figures = follow_answers(
            decision.scores, taught, dataset.labels, answers.answered, sample, confidence
        )
    if outliers is not None:
        decision = with_outliers(decision, outliers)
        if figures:
            doubt = np.full(len(outliers), np.nan)
            doubt[~outliers] = figures.doubt
            figures = replace(figures, doubt=doubt)
    run = SelectionRun(whole, settings, *decision, proof, context.seed, truth, (), figures, hints=hints)
    if answers:
        answered = np.searchsorted(whole.index, dataset.index[answers.answered.rows])
        run = replace(run, answered=answered, answers=answers.truth)
    context.warn(*run.scores.warnings, *run.cut.warnings)
    return with_warnings(run, context, LOSABLE_ROWS if reference else FEWEST_CLEAN_ROWS) if listing else run


def with_warnings(run: SelectionRun, context: RunContext, losable_rows: int = FEWEST_CLEAN_ROWS) -> SelectionRun:
    """Of the classes, tags and files that the list serves badly."""
    if run.dataset.target is CLASSES:
        intervals = run.figures.class_intervals if run.figures else None
        context.warn(*lost_classes(run.scores, run.cut, run.dataset.labels, losable_rows, intervals))
    context.warn(lost_tags(run.per_tag or [], run.selected / len(run.dataset.index)), worse_files(run.per_file))
    return replace(run, warnings=tuple(context.warnings))


def warn_if_slow(dataset: Dataset, method: Method, context: RunContext) -> None:
    if method.name != "weighted":
        from spr_cli.published.path.solve import slow_warning

        context.warn(slow_warning(dataset.rows.shape, dataset.labels.classes, method.settings.path))
