"""From votes to a data set whose labels are their consensus. Any command can then use it like another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.opening import VotedRows, open_votes, votes_from_arrays
from spr_cli.ranking.consensus.fit import Consensus, find_consensus
from spr_cli.ranking.consensus.quality import AnnotatorQuality, annotator_quality, share_of_rules
from spr_cli.selection.consensus_dataset import ConsensusDataset

MOSTLY_RULES = 0.5
FEW_OVERLAPS = 0.05  # of the rows have several votes


def open_consensus(sources: Sequence[str], votes: str, runner: Runner, **options: Any) -> ConsensusDataset:
    """`options` are those of `open_votes`."""
    return _with_consensus(open_votes(sources, votes, runner=runner, **options), runner)


def consensus_from_arrays(features: Any, votes: Any, *, runner: Runner, **options: Any) -> ConsensusDataset:
    return _with_consensus(votes_from_arrays(features, votes, runner=runner, **options), runner)


def _with_consensus(voted: VotedRows, runner: Runner) -> ConsensusDataset:
    votes, names = voted.votes, voted.classes.names
    consensus = find_consensus(voted.dataset.rows, votes, names, runner)
    dataset = voted.labelled(consensus.labels)
    annotators = annotator_quality(votes, consensus, voted.annotators, names)
    backing = [
        np.add.reduceat(votes.labels == np.repeat(labels, votes.counts), votes.starts[:-1], dtype=np.int32)
        for labels in (consensus.labels, consensus.majority)
    ]
    outvoted = int(np.count_nonzero(backing[0] < backing[1]))
    warnings = (*dataset.warnings, *_warnings(consensus, Labels(consensus.labels, names), annotators))
    if outvoted and np.mean(votes.counts > 1) < FEW_OVERLAPS:
        text = (
            "Hardly any row has two votes, so the annotators' errors cannot be told from the features' own. The "
            "features overrule the vote on {rows:,} rows, perhaps wrongly; {option.labels} would change no label."
        )
        warnings += (Message("single_votes", text, rows=outvoted),)
    return ConsensusDataset(
        **vars(replace(dataset, warnings=warnings)),
        consensus=consensus,
        annotators=annotators,
        outvoted=outvoted,
    )


def _warnings(consensus: Consensus, labels: Labels, annotators: tuple[AnnotatorQuality, ...]) -> Iterator[Message]:
    if consensus.refusal:
        text = "The features were of no use, so the consensus is the plain majority of the votes."
        yield Message("majority_only", text)
    elif rows := int(np.count_nonzero(consensus.undecided)):
        text = (
            "Too few different rows have a majority for {classes} to learn from. {rows:,} row(s) that may belong "
            "there keep their majority, and are undecided."
        )
        yield Message("small_classes", text, rows=rows, classes=labels.mention(consensus.unlearnt))
    if len(lost := np.flatnonzero(labels.counts == 0)):
        text = "Some classes have votes, but are the consensus of no row: {classes}."
        yield Message("outvoted_classes", text, classes=labels.mention(lost))
    if (share := share_of_rules(annotators)) >= MOSTLY_RULES:
        text = (
            "{share:.0%} of the votes come from annotators that only ever name one class, as rules do. A rule's errors "
            "follow the features, so the estimates may be far too hopeful; only {option.verified} can show them."
        )
        yield Message("votes_from_rules", text, share=share)
