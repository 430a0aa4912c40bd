"""Selecting among the consensus labels."""

from dataclasses import replace

import numpy as np

from spr_cli.core.arrays import Floats, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import subset
from spr_cli.ranking.consensus.fit import Consensus
from spr_cli.ranking.constants import ALPHA
from spr_cli.ranking.count import Count
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.judge import NO_CLASS_LEARNT
from spr_cli.ranking.noise.hard_rows import allowance, lifts_of
from spr_cli.ranking.threshold import WeightedSettings, cut_at_q, unjudged

ASSUMPTIONS = {
    "hard-rows": "Annotators may err together on rows whose class the features leave in doubt. "
    "Their errors are otherwise independent, and do not follow the features.",
    "class-noise": "Annotators err independently of each other, and of the features.",
}
COSTLY_ALLOWANCE = 0.2  # of all rows


def select_consensus(
    consensus: Consensus, labels: Labels, settings: WeightedSettings, left_out: Mask | None = None
) -> Decision:
    """The widest list whose mean risk is at most q. `labels` are the consensus of the rows that are not left out."""
    rows = np.arange(len(consensus.labels)) if left_out is None else np.flatnonzero(~left_out)
    judged, assumption = np.flatnonzero(~consensus.undecided[rows]), ASSUMPTIONS[settings.assume]
    if consensus.chances is None or not len(judged):
        scores, cut = unjudged(len(rows), consensus.refusal or NO_CLASS_LEARNT, settings)
        return Decision(scores, replace(cut, assumption=assumption))
    posterior, prior = consensus.posterior[rows[judged]], consensus.prior[rows[judged]]
    alpha = ALPHA if settings.assume == "hard-rows" else 0.0
    known = Labels(labels.codes[judged], labels.names)
    p_clean = (posterior * (1 - allowance(prior, 1 - prior, lifts_of(known.counts)[known.codes], alpha))).clip(0, 1)
    count = Count.of_chances(p_clean, known.codes, known, settings.min_confidence, settings.per_class)
    scores, cut = cut_at_q(count, known, 1, settings).among(judged, len(rows))
    scores = replace(
        scores,
        suggested=labels.codes,
        chances=subset(consensus.chances, rows),
        warnings=_weak_features(posterior - p_clean, prior),
        overlaps=consensus.overlaps,
        details=consensus.details,
    )
    return Decision(scores, replace(cut, assumption=assumption, details={}))


def _weak_features(lost: Floats, prior: Floats) -> tuple[Message, ...]:
    if lost.mean() < COSTLY_ALLOWANCE:
        return ()
    text = (
        "The features are weak: they give the consensus a chance of only {chance:.0%} on average, so they cannot "
        "rule out that annotators err together, and good rows are lost. Try better features, or {option.verified}."
    )
    return (Message("weak_features", text, chance=float(prior.mean())),)
