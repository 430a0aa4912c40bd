"""From votes and the features' chances to each row's consensus: learn from a sample, then apply that to every row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset, take
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking.consensus.annotators import Annotators, of_votes
from spr_cli.ranking.consensus.shortlist import LISTED, Shortlist, Shortlister
from spr_cli.ranking.decision import Decision, Pairs
from spr_cli.ranking.model import codes_among

ROUNDS = 10
SETTLED = 1e-4  # the share of the posterior that may still move in a last round
SAMPLE_CELLS = 1 << 21  # votes times listed classes
POWER_STEPS = (1.0, 0.85, 1.18, 0.7, 1.4)
BLOCK_ROWS = 1 << 16
CELL_VALUES = 8  # that a pass holds for each vote and listed class


@dataclass(frozen=True)
class Verdicts:
    labels: Ints  # for each row
    posterior: Floats  # the chance of the label, if annotators err independently
    prior: Floats  # its chance from the features alone
    right: Floats  # for each vote, its chance of being right

    @classmethod
    def unknown(cls, votes: Votes, labels: Ints) -> "Verdicts":
        chances = (np.full(size, np.nan, np.float32) for size in (len(votes), len(votes), len(votes.labels)))
        return cls(labels.copy(), *chances)

    def put(self, part: "Verdicts", rows: Ints | slice, votes: Ints | slice) -> None:
        for name, values in vars(part).items():
            getattr(self, name)[votes if name == "right" else rows] = values


@dataclass(frozen=True)
class Weigher:
    """All that was learnt about the annotators and the features."""

    shortlister: Shortlister
    annotators: Annotators
    power: float

    def __call__(self, chances: Floats, votes: Votes) -> Verdicts:
        return self.verdicts(votes, *self.weighed(chances, votes))

    def weighed(self, chances: Floats, votes: Votes) -> tuple[Shortlist, Floats]:
        """The listed classes and their posterior, for rows that the annotators were not learnt from."""
        listed = self.shortlister(chances, votes)
        likelihood = _likelihood(votes, self.annotators.log_ratios(self.annotators.cells(votes, listed)))
        return listed, _posterior(listed.prior(self.power), likelihood)

    def verdicts(self, votes: Votes, listed: Shortlist, posterior: Floats) -> Verdicts:
        each, rows = np.arange(len(votes)), votes.rows
        is_vote = of_votes(listed.classes, rows) == votes.labels[:, None]
        best = each, posterior[:, :LISTED].argmax(axis=1)
        prior, right = listed.prior(self.power), (of_votes(posterior, rows) * is_vote).sum(axis=1)
        return Verdicts(listed.classes[best], posterior[best], prior[best], right)


@dataclass(frozen=True)
class Posterior:
    """Rows by classes, given the features' chances and the votes. It is worked out only where it is read."""

    chances: Rows
    votes: Votes
    weigher: Weigher
    # The rows that the annotators were learnt from keep the posterior that was found without their own votes' say.
    sampled: Ints
    listed: Ints
    posterior: Floats
    columns: Ints
    grain: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.votes), len(self.columns)

    def read(self, start: int, stop: int) -> Floats:
        return self.take(np.arange(start, min(stop, len(self.votes))))

    def take(self, index: Ints) -> Floats:
        places = np.searchsorted(self.sampled[:-1], index)
        listed, posterior = self.listed[places], self.posterior[places]
        if len(others := index[unseen := self.sampled[places] != index]):
            found, posterior[unseen] = self.weigher.weighed(take(self.chances, others), self.votes.take(others))
            listed[unseen] = found.classes
        return self.weigher.shortlister.spread(listed, posterior, self.columns)


@dataclass(frozen=True)
class Consensus(Verdicts):
    majority: Ints
    undecided: Mask  # rows that keep their majority, since the features cannot speak for it or for the consensus
    refusal: Message | None = None  # why that is so for all rows
    chances: Posterior | None = None
    details: Mapping[str, object] = field(default_factory=dict)
    overlaps: Pairs = ()

    def in_classes(self, classes: Ints, total: int) -> "Consensus":
        """With these classes numbered from 0. They must include every consensus label."""
        codes = codes_among(classes, total)
        return replace(
            self,
            labels=codes[self.labels],
            majority=codes[self.majority],
            chances=self.chances and replace(self.chances, columns=classes),
        )


def find_consensus(
    votes: Votes, majority: Labels, judged: Decision, features: int, rng: np.random.Generator, runner: Runner
) -> Consensus:
    """Every row must have a vote. `judged` is of the majority, by so many `features`."""
    (scores, cut), codes, classes = judged, majority.codes, majority.classes
    verdicts = Verdicts.unknown(votes, codes)
    if (chances := scores.chances) is None or (cut.refusal and cut.refusal.kind == "no_better_than_chance"):
        return Consensus(**vars(verdicts), majority=codes, undecided=np.ones(len(votes), bool), refusal=cut.refusal)
    is_learnt = take(chances, scores.undecided.argmin(0, keepdims=True))[0] > 0
    shortlister = Shortlister(is_learnt, ((majority.counts + 1) / (len(codes) + classes)).astype(np.float32))

    index, width = _sample(votes, classes, rng), features + 4 * classes
    some, sampled = votes.take(index), subset(chances, index)
    listed = Shortlist.join(list(runner.scan("Scoring", sampled, shortlister, cast(Any, some), width=width)))
    annotators, power, posterior = _learn(some, listed, classes, runner)
    weigher = Weigher(shortlister, annotators, power)
    if len(index) < len(votes):
        width += CELL_VALUES * min(classes, LISTED + 1) * -(-len(votes.labels) // len(votes))
        row = vote = 0
        for part in runner.scan("Weighing votes", chances, weigher, cast(Any, votes), width=width):
            verdicts.put(part, slice(row, row := row + len(part.labels)), slice(vote, vote := vote + len(part.right)))
    verdicts.put(weigher.verdicts(some, listed, posterior), index, votes.places(index))
    undecided = scores.undecided | ~is_learnt[verdicts.labels]
    verdicts.labels[undecided] = codes[undecided]
    verdicts.right[np.repeat(undecided, votes.counts)] = np.nan
    table = Posterior(chances, votes, weigher, index, listed.classes, posterior, np.arange(classes))
    details = {name: value for name, value in scores.details.items() if name not in ("alpha", "features_alone")}
    return Consensus(
        **vars(verdicts), majority=codes, undecided=undecided, chances=table, details=details, overlaps=scores.overlaps
    )


def majority_vote(votes: Votes, classes: int, rng: np.random.Generator) -> Ints:
    """Ties are broken at random."""
    winners = []
    for start in range(0, len(votes), BLOCK_ROWS):
        block = votes[start : start + BLOCK_ROWS]
        pairs, counts = np.unique(block.rows.astype(np.int64) * classes + block.labels, return_counts=True)
        rows, labels = np.divmod(pairs, classes)
        order = np.lexsort((counts + rng.random(len(counts)), rows))
        winners.append(labels[order[np.r_[rows[1:] != rows[:-1], True]]].astype(np.int32))
    return np.concatenate(winners)


def _sample(votes: Votes, classes: int, rng: np.random.Generator) -> Ints:
    """Its size does not follow the memory budget, so that neither does the consensus."""
    share = SAMPLE_CELLS / (len(votes.labels) * min(classes, LISTED + 1))
    if share >= 1:
        return np.arange(len(votes))
    return np.sort(rng.choice(len(votes), max(int(share * len(votes)), 1), replace=False))


def _learn(votes: Votes, listed: Shortlist, classes: int, runner: Runner) -> tuple[Annotators, float, Floats]:
    """Take turns: the annotators from the posterior, then the features' power and the posterior from them."""
    annotators, power = Annotators.empty(votes, listed, classes), 1.0
    cells, prior_at = annotators.cells(votes, listed), lru_cache(len(POWER_STEPS))(listed.prior)
    posterior = _by_row(votes, cells.voted)
    posterior /= votes.counts[:, None]
    posterior += prior_at(power)
    posterior /= posterior.sum(axis=1, keepdims=True)
    for done in range(ROUNDS):
        runner.progress("Learning the annotators", done, ROUNDS)
        annotators = annotators.counted(cells, posterior)
        likelihood = _likelihood(votes, annotators.log_ratios(cells, posterior))
        fits = [np.log((prior_at(power * step) * likelihood).sum(axis=1)).sum(dtype=float) for step in POWER_STEPS]
        power *= POWER_STEPS[best := int(np.argmax(fits))]
        earlier, posterior = posterior, _posterior(prior_at(power), likelihood)
        is_still = not best and np.abs(posterior - earlier).sum() < 2 * SETTLED * len(votes)
        if is_still and np.array_equal(posterior.argmax(axis=1), earlier.argmax(axis=1)):
            break
    return annotators, power, posterior


def _by_row(votes: Votes, table: Floats) -> Floats:
    """The sums over each row's votes."""
    rows = votes.rows.astype(np.intp)
    return np.array([np.bincount(rows, column, len(votes)) for column in table.T], np.float32).T


def _likelihood(votes: Votes, log_ratios: Floats) -> Floats:
    sums = _by_row(votes, log_ratios)
    likelihood: Floats = np.exp(np.maximum(sums - sums.max(axis=1, keepdims=True), -40))
    return likelihood


def _posterior(prior: Floats, likelihood: Floats) -> Floats:
    joint = prior * likelihood
    joint /= joint.sum(axis=1, keepdims=True)
    return joint
