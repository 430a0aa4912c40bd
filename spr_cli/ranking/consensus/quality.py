"""How good each annotator is, and how well they agree."""

from dataclasses import dataclass

import numpy as np

from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking.consensus.fit import BLOCK_ROWS, Consensus

RULE_VOTES = 10  # with fewer, a person too may happen to name only one class


@dataclass(frozen=True)
class AnnotatorQuality:
    """One annotator or rule."""

    annotator: str
    votes: int
    agreement: float  # the share of the votes that name the consensus
    estimated_accuracy: float | None  # the share that is estimated to be right; None if none could be judged
    only_label: str | None  # the class, if every vote names the same one


def annotator_quality(
    votes: Votes, consensus: Consensus, annotators: tuple[str, ...], classes: tuple[str, ...]
) -> tuple[AnnotatorQuality, ...]:
    """Those with a vote on these rows, in the order of their names."""
    who, size, judged = votes.annotators, len(annotators), ~np.isnan(consensus.right)
    cast, known = np.bincount(who, minlength=size), np.bincount(who[judged], minlength=size)
    agreed = np.bincount(who[votes.labels == np.repeat(consensus.labels, votes.counts)], minlength=size)
    right = np.bincount(who[judged], consensus.right[judged], size)
    some_label = np.zeros(size, np.int32)
    some_label[who] = votes.labels
    varied = np.bincount(who[votes.labels != some_label[who]], minlength=size) > 0
    return tuple(
        AnnotatorQuality(
            annotators[k],
            int(cast[k]),
            float(agreed[k] / cast[k]),
            min(float(right[k] / known[k]), 1.0) if known[k] else None,
            None if varied[k] else classes[some_label[k]],
        )
        for k in np.flatnonzero(cast)
    )


def krippendorff_alpha(votes: Votes, classes: int) -> float | None:
    """For nominal data: 1 − the disagreement within rows over that between any two votes. A lone vote has no say.

    None if no row has two votes, or if all those name one class.
    """
    within, sizes = 0.0, np.zeros(classes)
    for start in range(0, len(votes), BLOCK_ROWS):
        block = votes[start : start + BLOCK_ROWS]
        cells, alike = np.unique(block.rows.astype(np.int64) * classes + block.labels, return_counts=True)
        cast = block.counts[cells // classes]
        within += float(alike @ ((cast - alike) / np.maximum(cast - 1, 1)))
        sizes += np.bincount(cells % classes, alike * (cast > 1), classes)
    between = float(sizes @ (sizes.sum() - sizes))
    return 1 - float(sizes.sum() - 1) * within / between if between else None


def share_of_rules(annotators: tuple[AnnotatorQuality, ...]) -> float:
    """The share of all votes that come from annotators who name one class or none, as rules do."""
    ruled = sum(each.votes for each in annotators if each.only_label is not None and each.votes >= RULE_VOTES)
    return ruled / sum(each.votes for each in annotators)
