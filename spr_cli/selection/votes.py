"""From votes to a data set whose labels are their consensus. Any command can then use it like another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from spr_cli.core.arrays import Ids
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.checks.leaks import without_leaks
from spr_cli.data.dataset import Dataset
from spr_cli.data.probabilities import Probabilities
from spr_cli.data.votes.opening import VotedRows
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.consensus.fit import Consensus, find_consensus, majority_vote
from spr_cli.ranking.consensus.quality import AnnotatorQuality, annotator_quality, krippendorff_alpha, share_of_rules
from spr_cli.selection.reference import judge_by, with_classes_of
from spr_cli.selection.select_rows import row_groups

SEED = 0  # never the user's: every command must arrive at the same labels
MOSTLY_RULES = 0.5
FEW_OVERLAPS = 0.05  # of the rows have several votes
ABOUT_THE_NOISE = ("weak_features", "unconfirmed_rows", "indistinct_classes")  # of the majority, which is not selected


@dataclass(frozen=True)
class ConsensusDataset(Dataset):
    _: KW_ONLY
    consensus: Consensus = field(repr=False)
    annotators: tuple[AnnotatorQuality, ...]
    outvoted: int  # rows whose consensus has fewer votes than another class
    krippendorff_alpha: float | None

    @property
    def vote_count(self) -> int:
        return sum(each.votes for each in self.annotators)

    def worst_first(self) -> list[AnnotatorQuality]:
        """By a hopeful bound on their accuracy, so that one unlucky vote does not lead the list."""

        def hopeful(each: AnnotatorQuality) -> float:
            accuracy = each.agreement if each.estimated_accuracy is None else each.estimated_accuracy
            return accuracy + math.sqrt(1 / each.votes)  # at least two standard errors

        return sorted(self.annotators, key=hopeful)

    def figures(self) -> dict[str, object]:
        return {
            "votes": self.vote_count,
            "outvoted_rows": self.outvoted,
            "krippendorff_alpha": self.krippendorff_alpha,
            "annotators": self.annotators,
        }


def by_majority(voted: VotedRows, rng: np.random.Generator) -> Dataset:
    """Labelled by the plain majority, with every class that has a vote."""
    dataset, names = voted.dataset, voted.classes.names
    labels = Labels(majority_vote(voted.votes, len(names), rng), names)
    stored = np.full(dataset.stored_rows, UNLABELLED, np.int32)
    stored[dataset.index] = labels.codes
    return replace(dataset, labels=labels, given=replace(voted.classes, labels=Labels(stored, names)))


def with_consensus(
    voted: VotedRows,
    majority: Dataset,
    rng: np.random.Generator,
    runner: Runner,
    *,
    groups: Ids | None = None,
    probs: Probabilities | None = None,
    reference: Dataset | None = None,
    columns: Sequence[str] = (),
) -> ConsensusDataset:
    """The rows are judged `by_majority`, as any labels are, and the votes are weighed against the resulting chances."""
    votes, settings = voted.votes, WeightedSettings()
    if reference:
        majority = with_classes_of(reference, majority)
        judged = judge_by(reference, majority, settings, rng, runner)
    else:
        majority = _without_leaks(voted, majority, columns, runner)
        grouped, chances = row_groups(groups, majority), probs.rows if probs else None
        judged = weighted_filter(majority.rows, majority.labels, settings, rng, runner, grouped, chances)
    names = majority.labels.names
    consensus = find_consensus(votes, majority.labels, judged, majority.rows.shape[1], rng, runner)
    dataset = replace(voted, dataset=majority, classes=majority.given).labelled(consensus.labels)
    annotators = annotator_quality(votes, consensus, voted.annotators, tuple(names))
    backing = [
        np.add.reduceat(votes.labels == np.repeat(labels, votes.counts), votes.starts[:-1], dtype=np.int32)
        for labels in (consensus.labels, consensus.majority)
    ]
    outvoted = int(np.count_nonzero(backing[0] < backing[1]))
    warnings = (
        *dataset.warnings,
        *(warning for warning in judged.scores.warnings if warning.kind not in ABOUT_THE_NOISE),
        *_warnings(consensus, Labels(consensus.labels, names), len(voted.classes.names), annotators),
    )
    if outvoted and np.mean(votes.counts > 1) < FEW_OVERLAPS:
        text = (
            "Hardly any row has two votes, so the annotators' errors cannot be told from the features' own. The "
            "features overrule the vote on {rows:,} rows, perhaps wrongly; {option.labels} would change no label."
        )
        warnings += (Message("single_votes", text, rows=outvoted),)
    dataset = with_classes_of(reference, dataset) if reference else dataset
    code_of = {name: code for code, name in enumerate(names)}
    return ConsensusDataset(
        **vars(replace(dataset, warnings=warnings)),
        consensus=consensus.in_classes(np.array([code_of[name] for name in dataset.labels.names]), len(names)),
        annotators=annotators,
        outvoted=outvoted,
        krippendorff_alpha=krippendorff_alpha(votes, len(names)),
    )


def _without_leaks(voted: VotedRows, majority: Dataset, columns: Sequence[str], runner: Runner) -> Dataset:
    """Where the votes agree, a column that was made from them repeats the label, however it settled the others."""
    votes = voted.votes
    lowest, highest = (each.reduceat(votes.labels, votes.starts[:-1]) for each in (np.minimum, np.maximum))
    agreed = np.flatnonzero(lowest == highest)
    labels = Labels(majority.labels.codes[agreed], majority.labels.names)
    checked = without_leaks(replace(majority, index=majority.index[agreed], labels=labels), runner, columns)
    return replace(majority, rows=checked.rows, warnings=checked.warnings)


def _warnings(
    consensus: Consensus, labels: Labels, voted_classes: int, annotators: tuple[AnnotatorQuality, ...]
) -> Iterator[Message]:
    if consensus.refusal:
        text = "The features were of no use, so the consensus is the plain majority of the votes."
        yield Message("majority_only", text)
    if len(lost := np.flatnonzero(labels.counts[:voted_classes] == 0)):
        text = "Some classes have votes, but are the consensus of no row: {classes}."
        yield Message("outvoted_classes", text, classes=labels.mention(lost))
    if (share := share_of_rules(annotators)) >= MOSTLY_RULES:
        text = (
            "{share:.0%} of the votes come from annotators that only ever name one class, as rules do. A rule's errors "
            "follow the features, so the estimates may be far too hopeful; only {option.verified} can show them."
        )
        yield Message("votes_from_rules", text, share=share)
