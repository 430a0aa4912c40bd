"""Fitting: all that is learnt from one set of rows and labels, before any row is judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import NAMED_IN_A_MESSAGE, UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.constants import (
    MIN_CLASS_ROWS,
    MIN_MINORITY_ROWS,
    NOTABLE_DOUBT,
    SIGNIFICANT,
    WEAK_IMPURITY,
)
from spr_cli.ranking.decision import Pairs
from spr_cli.ranking.folds import FoldAssignment, Splitter
from spr_cli.ranking.noise.model import NoiseModel, fit_noise
from spr_cli.ranking.sample import TrainingSample, take_sample
from spr_cli.ranking.scorers.blend import Blend
from spr_cli.ranking.scorers.choice import fit_best
from spr_cli.ranking.scorers.protocol import Scorer

FitScorer = Callable[[TrainingSample, Runner], Scorer]


@dataclass(frozen=True)
class Model:
    splitter: Splitter
    names: Sequence[str]  # of all classes, as they were given
    classes: Ints  # the codes of those large enough to learn; the scorer and the noise number them from 0
    scorer: Scorer
    noise: NoiseModel
    refusal: Message | None  # why it can judge no row
    warnings: tuple[Message, ...]
    views: float = 1  # rows that share one draw of their label, on average, beyond those known as copies
    features_alone: bool = False  # the labels may be random, so they earn no credit, and no knockoffs are counted
    overlaps: Pairs = ()


def fit_model(assigned: FoldAssignment, labels: Labels, runner: Runner, fit_scorer: FitScorer = fit_best) -> Model:
    """Fit a scorer, then the noise. Raises `NothingSelected` where there are not two classes to learn."""
    names, classes = labels.names, learnable_classes(assigned, labels)
    if len(classes) < 2:
        text = "Fewer than two classes have {least} different rows, too few to judge: {advice}."
        advice = _more_rows(assigned, "bring more rows")
        raise NothingSelected.of("too_few_rows", text, least=MIN_CLASS_ROWS, advice=advice)
    if len(classes) < labels.classes:
        index, labels = rows_of_classes(labels, classes)
        assigned = assigned.part(index)
    sample = take_sample(assigned, labels, runner)
    scorer = fit_scorer(sample, runner)
    noise = fit_noise(scorer, sample, runner)
    refusal = _refusal(noise, labels, assigned)
    warnings = () if refusal else tuple(_warnings(noise, labels))
    warnings += scorer.warnings if isinstance(scorer, Blend) else ()
    overlaps = () if refusal else tuple((labels.names[a], labels.names[b]) for a, b in noise.overlaps)
    views = assigned.splitter.views
    return Model(assigned.splitter, names, classes, scorer, noise, refusal, warnings, views, overlaps=overlaps)


def learnable_classes(assigned: FoldAssignment, labels: Labels) -> Ints:
    return np.flatnonzero(labels.count(assigned.is_representative) >= MIN_CLASS_ROWS)


def codes_among(classes: Ints, total: int) -> Ints:
    """For each of `total` class codes, its place in `classes`, or UNLABELLED."""
    codes = np.full(total, UNLABELLED, np.int32)
    codes[classes] = np.arange(len(classes))
    return codes


def rows_of_classes(labels: Labels, classes: Ints) -> tuple[Ints, Labels]:
    """Their index, and their labels with the classes numbered from 0."""
    codes = codes_among(classes, labels.classes)
    index = np.flatnonzero(codes[labels.codes] != UNLABELLED)
    return index, Labels(codes[labels.codes[index]], tuple(labels.names[k] for k in classes))


def _warnings(noise: NoiseModel, labels: Labels) -> Iterator[Message]:
    anchors = noise.anchors
    unconfirmed = anchors.evidence.top_score <= noise.hard_rows.least_score
    # Weighted by doubt, since the rows of a class that is nearly everything cannot agree more often than chance.
    if (anchors.evidence.uncertainty * unconfirmed).mean() > NOTABLE_DOUBT:
        text = (
            "On about {share:.0%} of the rows, the features say little about the label. These rows may be hard, "
            "or belong to none of the classes; look at the rejected rows, or check with spr audit."
        )
        yield Message("unconfirmed_rows", text, share=float(unconfirmed.mean()))
    if anchors.mean_impurity > WEAK_IMPURITY:
        text = (
            "The features are weak: even of the surest rows, about {share:.0%} are put in the wrong class. "
            "The estimates are rough and good rows are lost; try better features, or check with spr audit."
        )
        yield Message("weak_features", text, share=anchors.mean_impurity)
    if noise.overlaps:
        text = (
            "These labels may be two names for one class, since the features tell them from the rest but not from each "
            "other: {pairs}. If so, merge them and select again; as it is, their right labels count as wrong."
        )
        pairs = [" and ".join(labels.mention([k]) for k in pair) for pair in noise.overlaps[:NAMED_IN_A_MESSAGE]]
        hidden = len(noise.overlaps) - len(pairs)
        yield Message("overlapping_classes", text, pairs="; ".join(pairs) + f"; and {hidden:,} more" * (hidden > 0))
    if len(indistinct := np.setdiff1d(np.flatnonzero(anchors.indistinct()), noise.overlaps)):
        text = (
            "Another label is about as common on the most typical rows of {classes}: the features "
            "may not tell these classes from others, and the estimates for them are rough."
        )
        yield Message("indistinct_classes", text, classes=labels.mention(indistinct))


def _refusal(noise: NoiseModel, labels: Labels, assigned: FoldAssignment) -> Message | None:
    sizes = labels.count(assigned.is_representative)
    if (others := int(sizes.sum() - sizes.max())) < MIN_MINORITY_ROWS:
        text = (
            "Only {rows} different rows lie outside the largest class, too few to show that the features predict "
            "the labels: {advice}."
        )
        advice = _more_rows(assigned, "bring more rows of the smaller classes")
        return Message("too_few_minority_rows", text, rows=others, advice=advice)
    if noise.anchors.significance() >= SIGNIFICANT * np.sqrt(assigned.splitter.views):
        return None
    text = (
        "The features do not predict the labels better than chance: check that rows and labels are in the "
        "same order, or {advice}."
    )
    return Message("no_better_than_chance", text, advice=_more_rows(assigned, "bring better features or more rows"))


def _more_rows(assigned: FoldAssignment, advice: str) -> str:
    """More rows do not help where the features can take only a few values."""
    total, distinct = len(assigned.folds), assigned.distinct
    if 2 * distinct > total:
        return advice
    return f"bring features that differ more, since copies count once, and these {total:,} rows count as {distinct:,}"
