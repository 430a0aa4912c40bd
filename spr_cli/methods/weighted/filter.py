"""The filter from end to end: fit on other rows, rank, count the knockoffs, and take the widest list that holds q."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.labels import Labels
from spr_cli.linear.scaling import probe
from spr_cli.messages import Message
from spr_cli.methods.decision import Decision
from spr_cli.methods.weighted.count import Judge
from spr_cli.methods.weighted.model import fit_model
from spr_cli.methods.weighted.noise.allowances import hard_row_rate, scenarios
from spr_cli.methods.weighted.noise.anchors import Anchors
from spr_cli.methods.weighted.sample import SAMPLE_ROWS, Sample, draw
from spr_cli.methods.weighted.scorers.features import FeatureMap, MappedRows, mapped_subset, with_products
from spr_cli.methods.weighted.settings import ASSUMPTIONS, WeightedSettings
from spr_cli.methods.weighted.threshold import decide
from spr_cli.methods.weighted.weights import KnockoffWeights
from spr_cli.neighbours.copies import Fingerprint, count_copies, fold_of, lottery
from spr_cli.neighbours.near_copies import join_near_copies
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

MIN_CLASS_ROWS = 4
SIGNIFICANT = 4.5  # standard errors; folds train on each other, which makes chance agreement vary more
TELLING_ROWS = 12  # with fewer outside the largest class, even flawless predictions may not be significant
WEAK = 0.1  # with more strays among the anchors, the count leans on the model more than on the labels
SPOTS_PER_CLASS = 10
FOLDS = 5
SMALL_INPUT_ROWS, SMALL_INPUT_FOLDS = 5000, 10


@dataclass(frozen=True)
class Deal:
    """What the features alone decide about each row."""

    folds: Ints
    fold_count: int
    tickets: Floats
    copies: Ints
    stands: Mask  # one row of each set of copies

    def of(self, index: Ints) -> "Deal":
        return Deal(self.folds[index], self.fold_count, self.tickets[index], self.copies[index], self.stands[index])


def weighted_filter(
    rows: Rows, labels: Labels, settings: WeightedSettings, rng: np.random.Generator, runner: Runner
) -> Decision:
    rows, deal = prepare(rows, labels.classes, rng, runner)
    large = np.bincount(labels.codes[deal.stands], minlength=labels.classes) >= MIN_CLASS_ROWS
    if large.all() and labels.classes > 1:
        return _filter(rows, labels, deal, settings, runner)
    if large.sum() < 2:
        return _unjudged(rows.shape[0], _too_few_rows(deal), settings)

    classes, index = np.flatnonzero(large), np.flatnonzero(large[labels.codes])
    judged = Labels((large.cumsum() - 1).astype(np.int32)[labels.codes[index]], tuple(labels.names[k] for k in classes))
    decision = _filter(mapped_subset(rows, index), judged, deal.of(index), settings, runner)
    return _with_small_classes(decision, labels, index, classes)


def prepare(stored: Rows, classes: int, rng: np.random.Generator, runner: Runner) -> tuple[Rows, Deal]:
    """The rows as the scorer takes them, and their deal, in which no row's label has a say."""
    some = probe(stored)
    features = FeatureMap.fit(some, rng)
    some = features(some)
    rows: Rows = MappedRows(stored, features)
    if stored.shape[0] <= SAMPLE_ROWS:  # all will be in the sample, so one read can serve every pass
        rows = runner.hold(rows)
    keys = runner.gather("Finding copies", rows, Fingerprint.fit(some, rng))
    # Only a few spots for each class are the classes themselves.
    keys = join_near_copies(rows, keys, SPOTS_PER_CLASS * classes, rng.spawn(1)[0], runner)
    copies, stands = count_copies(keys, rng)
    distinct = int(np.count_nonzero(stands))
    fold_count = SMALL_INPUT_FOLDS if distinct <= SMALL_INPUT_ROWS else FOLDS
    deal = Deal(fold_of(keys, fold_count), fold_count, lottery(keys), copies, stands)
    return with_products(rows, some, distinct), deal


def take_sample(rows: Rows, labels: Labels, deal: Deal, runner: Runner) -> Sample:
    sizes = np.bincount(labels.codes[deal.stands], minlength=labels.classes)
    index, share = draw(deal.tickets, labels.codes, deal.stands, sizes, rows.shape[1])
    drawn = mapped_subset(rows, index)
    if isinstance(drawn, MappedRows):  # the others are in memory already
        drawn = runner.hold(drawn)
    codes, folds, tickets = labels.codes[index].astype(np.int32), deal.folds[index], deal.tickets[index]
    return Sample(drawn, codes, folds, tickets, share, labels.classes, deal.fold_count, rows.shape[0])


def _filter(rows: Rows, labels: Labels, deal: Deal, settings: WeightedSettings, runner: Runner) -> Decision:
    model = fit_model(take_sample(rows, labels, deal, runner), runner)
    if model.anchors.significance() < SIGNIFICANT:
        return _unjudged(rows.shape[0], _no_better_than_chance(labels, deal), settings)

    weights = tuple(KnockoffWeights.of(noise) for noise in scenarios(model.anchors, settings.per_class))
    judge = Judge(model.scorer, model.calibration, weights, settings.min_confidence, settings.per_class)
    count = judge.count(rows, labels.codes, deal.folds, deal.copies, runner)
    hard_rate = hard_row_rate(model.anchors, settings.per_class) if settings.assume == "hard-rows" else 0.0
    distinct = int(np.count_nonzero(deal.stands))
    decision = decide(count, labels, hard_rate, rows.shape[0] / distinct, settings)

    warnings = tuple(_warnings(model.anchors, labels))
    return replace(decision, noise=model.calibration.noise, warnings=warnings, details={"distinct_rows": distinct})


def _warnings(anchors: Anchors, labels: Labels) -> Iterator[Message]:
    if anchors.stray_rate > WEAK:
        text = (
            "The features are weak: even of the surest rows, about {share:.0%} are put in the wrong class. "
            "The estimates are rough and good rows are lost; try better features, or check with spr audit."
        )
        yield Message("weak_features", text, share=anchors.stray_rate)
    if len(blurred := np.flatnonzero(anchors.blurred())):
        text = (
            "Another label is about as common on the most typical rows of {classes}: the features "
            "may not tell these classes from others, and the estimates for them are rough."
        )
        yield Message("indistinct_classes", text, classes=labels.mention(blurred))


def _too_few_rows(deal: Deal) -> Message:
    text = "Fewer than two classes have {least} different rows, too few to judge: {advice}."
    return Message("too_few_rows", text, least=MIN_CLASS_ROWS, advice=_more_rows(deal, "bring more rows"))


def _no_better_than_chance(labels: Labels, deal: Deal) -> Message:
    sizes = np.bincount(labels.codes[deal.stands])
    if (others := int(sizes.sum() - sizes.max())) < TELLING_ROWS:
        text = (
            "Only {rows} different rows lie outside the largest class, too few to show that the features predict "
            "the labels: {advice}."
        )
        advice = _more_rows(deal, "bring more rows of the smaller classes")
        return Message("too_few_minority_rows", text, rows=others, advice=advice)
    text = (
        "The features do not predict the labels better than chance: check that rows and labels are in the "
        "same order, or {advice}."
    )
    return Message("no_better_than_chance", text, advice=_more_rows(deal, "bring better features or more rows"))


def _more_rows(deal: Deal, advice: str) -> str:
    """More rows do not help where the features can take only a few values."""
    total, distinct = len(deal.stands), int(np.count_nonzero(deal.stands))
    if 2 * distinct > total:
        return advice
    return f"bring features that differ more, since copies count once, and these {total:,} rows count as {distinct:,}"


def _unjudged(rows: int, reason: Message, settings: WeightedSettings) -> Decision:
    selected, undecided, suspicion = np.zeros(rows, bool), np.ones(rows, bool), np.zeros(rows, np.float32)
    return Decision("weighted", selected, undecided, suspicion, ASSUMPTIONS[settings.assume], refusal=reason)


def _with_small_classes(decision: Decision, labels: Labels, index: Ints, classes: Ints) -> Decision:
    """Put back, as undecided, the rows of the classes that were too small to judge."""
    total, small = len(labels.codes), np.setdiff1d(np.arange(labels.classes), classes)

    def spread(values: NDArray[Any], places: Ints, size: int, others: float) -> NDArray[Any]:
        whole = np.full(size, others, values.dtype)
        whole[places] = values
        return whole

    def by_class(values: Floats | None) -> Floats | None:
        return None if values is None else spread(values, classes, labels.classes, np.nan)

    suggested = None
    if decision.suggested is not None:
        suggested = labels.codes.astype(np.int32)
        suggested[index] = classes[decision.suggested]
    text = (
        "Classes with fewer than {least} different rows cannot be judged, so the "
        "{rows:,} row(s) of {classes} are undecided and not selected."
    )
    rows = total - len(index)
    warning = Message("small_classes", text, least=MIN_CLASS_ROWS, rows=rows, classes=labels.mention(small))
    return replace(
        decision,
        selected=spread(decision.selected, index, total, False),
        undecided=spread(decision.undecided, index, total, True),
        suspicion=spread(decision.suspicion, index, total, -0.5),
        p_clean=None if decision.p_clean is None else spread(decision.p_clean, index, total, np.nan),
        suggested=suggested,
        class_estimated_fsr=by_class(decision.class_estimated_fsr),
        class_estimated_noise=by_class(decision.class_estimated_noise),
        noise=decision.noise and decision.noise.renumbered(classes, labels.classes),
        warnings=(warning, *decision.warnings),
    )
