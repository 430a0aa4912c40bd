"""From votes and features to each row's consensus: learn from a sample, then apply that to every row."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import NothingSelected
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking.consensus.annotators import Annotators
from spr_cli.ranking.consensus.shortlist import LISTED, Shortlist, Shortlister
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.model import fit_model
from spr_cli.ranking.scorers.features import MappedRows, mapped_subset

SEED = 0  # never the user's: every command must arrive at the same labels
ROUNDS = 10
SAMPLE_CELLS = 1 << 21  # votes times listed classes
POWER_STEPS = (1.0, 0.85, 1.18, 0.7, 1.4)
BLOCK_ROWS = 1 << 16
CELL_VALUES = 8  # that a pass holds for each vote and listed class


@dataclass(frozen=True)
class Verdicts:
    labels: Ints  # for each row
    posterior: Floats  # the chance of that label, if annotators err independently
    prior: Floats  # its chance from the features alone
    right: Floats  # for each vote, its chance of being right

    @classmethod
    def of(cls, votes: Votes, listed: Shortlist, prior: Floats, posterior: Floats) -> "Verdicts":
        best, rows = (np.arange(len(votes)), posterior[:, :LISTED].argmax(axis=1)), votes.rows
        right = np.vecdot(posterior[rows], listed.classes[rows] == votes.labels[:, None])
        return cls(listed.classes[best], posterior[best], prior[best], right)


@dataclass(frozen=True)
class Consensus(Verdicts):
    majority: Ints
    undecided: Mask  # rows that keep their majority, since it or the consensus is a class too small to learn
    unlearnt: Ints  # those classes
    refusal: Message | None = None  # why that is so for all rows
    chances: Rows | None = None


@dataclass(frozen=True)
class Posterior:
    """Rows by classes, given the features and the votes."""

    rows: Rows
    folds: Ints
    votes: Votes
    shortlister: Shortlister
    annotators: Annotators
    power: float
    # The rows that the annotators were learnt from keep the posterior that was found without their own votes' say.
    sampled: Ints
    listed: Ints
    posterior: Floats
    grain: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.folds), self.annotators.classes

    def read(self, start: int, stop: int) -> Floats:
        return self.take(np.arange(start, min(stop, len(self.folds))))

    def take(self, index: Ints) -> Floats:
        places = np.searchsorted(self.sampled[:-1], index)
        listed, posterior = self.listed[places], self.posterior[places]
        if len(others := index[unseen := self.sampled[places] != index]):
            block, votes = mapped_subset(self.rows, others).read(0, len(others)), self.votes.take(others)
            found = self.shortlister(block, self.folds[others], votes)
            listed[unseen], posterior[unseen] = found.classes, _weighed(found, votes, self.annotators, self.power)[1]
        return self.shortlister.spread(listed, posterior)


def find_consensus(rows: Rows, votes: Votes, names: tuple[str, ...], runner: Runner) -> Consensus:
    """Every row must have a vote."""
    rng, classes = np.random.default_rng(SEED), len(names)
    majority = majority_vote(votes, classes, rng)
    labels = Labels(majority, names)
    assigned = assign_folds(rows, labels, rng, runner)
    try:
        model = fit_model(assigned, labels, runner)
    except NothingSelected as error:
        return _majority_alone(votes, majority, error.message)
    if model.refusal:
        return _majority_alone(votes, majority, model.refusal)
    shares = ((labels.counts + 1) / (len(majority) + classes)).astype(np.float32)
    shortlister = Shortlister(model.scorer, model.noise.calibration, model.classes, shares)

    index = _sample(votes, classes, rng)
    some, sampled = votes.take(index), mapped_subset(assigned.rows, index)
    parts = runner.scan("Scoring", sampled, shortlister, assigned.folds[index], cast(Any, some), width=4 * classes)
    listed = Shortlist.join(list(parts))
    annotators, power, posterior = _learn(some, listed, classes, runner)
    verdicts, lazy = (
        Verdicts.of(some, listed, listed.prior(power), posterior),
        MappedRows(rows, model.splitter.features),
    )
    chances = Posterior(lazy, assigned.folds, votes, shortlister, annotators, power, index, listed.classes, posterior)
    if len(index) < len(votes):
        learnt, verdicts = verdicts, Verdicts(*_room(votes))
        work, row, vote = partial(_apply, shortlister, annotators, power), 0, 0
        width = 4 * classes + CELL_VALUES * min(classes, LISTED + 1) * -(-len(votes.labels) // len(votes))
        for part in runner.scan("Weighing votes", assigned.rows, work, assigned.folds, cast(Any, votes), width=width):
            _put(verdicts, part, slice(row, row := row + len(part.labels)), slice(vote, vote := vote + len(part.right)))
        _put(verdicts, learnt, index, votes.places(index))
    unlearnt = np.setdiff1d(np.arange(classes), model.classes)
    undecided = np.isin(majority, unlearnt) | np.isin(verdicts.labels, unlearnt)
    verdicts.labels[undecided] = majority[undecided]
    unjudged = np.repeat(undecided, votes.counts)
    verdicts.right[unjudged] = np.nan
    return Consensus(**vars(verdicts), majority=majority, undecided=undecided, unlearnt=unlearnt, chances=chances)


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
    cells, prior = annotators.cells(votes, listed), listed.prior(power)
    posterior: Floats = prior + np.add.reduceat(cells.voted, votes.starts[:-1]) / votes.counts[:, None].astype(
        np.float32
    )
    posterior /= posterior.sum(axis=1, keepdims=True)
    for done in range(ROUNDS):
        runner.progress("Learning the annotators", done, ROUNDS)
        annotators = annotators.counted(cells, posterior)
        likelihood = _likelihood(votes, annotators.log_ratios(cells, posterior))
        fits = [np.log(np.vecdot(listed.prior(power * step), likelihood)).sum(dtype=float) for step in POWER_STEPS]
        power *= POWER_STEPS[int(np.argmax(fits))]
        prior = listed.prior(power)
        posterior = _posterior(prior, likelihood)
    return annotators, power, posterior


def _apply(
    shortlister: Shortlister, annotators: Annotators, power: float, block: Floats, folds: Ints, votes: Votes
) -> Verdicts:
    listed = shortlister(block, folds, votes)
    return Verdicts.of(votes, listed, *_weighed(listed, votes, annotators, power))


def _weighed(listed: Shortlist, votes: Votes, annotators: Annotators, power: float) -> tuple[Floats, Floats]:
    """The prior and the posterior of rows that the annotators were not learnt from."""
    prior, likelihood = listed.prior(power), _likelihood(votes, annotators.log_ratios(annotators.cells(votes, listed)))
    return prior, _posterior(prior, likelihood)


def _likelihood(votes: Votes, log_ratios: Floats) -> Floats:
    sums = np.add.reduceat(log_ratios, votes.starts[:-1])
    likelihood: Floats = np.exp(np.maximum(sums - sums.max(axis=1, keepdims=True), -40))
    return likelihood


def _posterior(prior: Floats, likelihood: Floats) -> Floats:
    joint = prior * likelihood
    joint /= joint.sum(axis=1, keepdims=True)
    return joint


def _room(votes: Votes) -> tuple[Ints, Floats, Floats, Floats]:
    unknown = (np.full(size, np.nan, np.float32) for size in (len(votes), len(votes), len(votes.labels)))
    return np.zeros(len(votes), np.int32), next(unknown), next(unknown), next(unknown)


def _put(whole: Verdicts, part: Verdicts, rows: Ints | slice, votes: Ints | slice) -> None:
    whole.labels[rows], whole.posterior[rows], whole.prior[rows] = part.labels, part.posterior, part.prior
    whole.right[votes] = part.right


def _majority_alone(votes: Votes, majority: Ints, reason: Message) -> Consensus:
    return Consensus(majority, *_room(votes)[1:], majority, np.ones(len(votes), bool), np.unique(majority), reason)
