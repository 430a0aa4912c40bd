"""What a vote says about the true class, given who cast it.

The confusion matrices are kept in reverse, as the chance of each true class given an annotator and a label. So a rule
that only ever names one class is informative, and only the cells that some vote touches exist.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints
from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking.consensus.shortlist import Shortlist

# Each estimate is pulled toward a broader one, as if by this many votes.
MATRIX_PULL = 30.0
ACCURACY_PULL = 5.0
LEAST_CHANCE = 1e-6
EVERY_KEY = 1 << 20  # below this, a tally has a place for each key, and none is searched for


@dataclass(frozen=True)
class Tally:
    """A sum for each of some keys."""

    keys: Ints  # ascending, and ending with one that nothing has
    sums: Floats

    @classmethod
    def empty(cls, keys: Ints) -> "Tally":
        held = np.arange(keys.max() + 1) if keys.max() < min(EVERY_KEY, keys.size) else np.unique(keys)
        return cls(np.append(held, np.iinfo(np.int64).max), np.zeros(len(held) + 1, np.float32))

    def places(self, keys: Ints) -> Ints:
        if self.keys[-2] == len(self.keys) - 2:
            return np.minimum(keys, len(self.keys) - 1)
        places = self.keys.searchsorted(keys)
        return np.where(self.keys[places] == keys, places, len(self.keys) - 1)


@dataclass(frozen=True)
class Cells:
    """Each vote beside each listed class of its row, and its place in each tally. The tables are stored by columns."""

    rows: Ints
    voted: Floats  # 1 where the class is the one voted for
    classes: Ints
    places: tuple[Ints, ...]
    has_rest: bool


def of_votes(table: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """A table's line for each vote, stored by columns: NumPy is several times slower along a dozen classes."""
    return np.take(table.T, rows, axis=1).T


def _sums(table: Floats) -> Floats:
    sums: Floats = table.sum(axis=1, keepdims=True)
    return sums


def _keys(votes: Votes, true: Ints, classes: int) -> list[Ints]:
    """By annotator, label and true class; by label and true class; and the same two, and the annotator, by vote."""
    label = votes.labels.astype(np.int64)[:, None]
    who = votes.annotators.astype(np.int64)[:, None]
    pair = who * classes + label
    return [pair * (classes + 1) + true, label * (classes + 1) + true, pair, label, who, who]


@dataclass(frozen=True)
class Annotators:
    classes: int
    tallies: tuple[Tally, ...]  # as `_keys` orders them; the last is of right votes
    shares: Floats  # of the votes' true classes, and a 0 for the rest
    accuracy: float = 0.5  # of all votes

    @classmethod
    def empty(cls, votes: Votes, listed: Shortlist, classes: int) -> "Annotators":
        keys = _keys(votes, of_votes(listed.classes, votes.rows), classes)
        return cls(classes, tuple(map(Tally.empty, keys)), np.zeros(classes + 1))

    def cells(self, votes: Votes, listed: Shortlist) -> Cells:
        true = of_votes(listed.classes, rows := votes.rows)
        keys = _keys(votes, true, self.classes)
        places = tuple(tally.places(each) for tally, each in zip(self.tallies, keys, strict=True))
        voted = (true == votes.labels[:, None]).astype(np.float32)
        return Cells(rows, voted, true, places, bool(listed.classes[0, -1] == self.classes))

    def counted(self, cells: Cells, posterior: Floats) -> "Annotators":
        """With the tallies of these votes, whose rows have these chances of their listed classes."""
        parts = _contributions(cells, posterior)
        tallies = tuple(
            Tally(tally.keys, np.bincount(places.ravel("F"), part.ravel("F"), len(tally.keys)).astype(np.float32))
            for tally, places, part in zip(self.tallies, cells.places, parts, strict=True)
        )
        # From the same posterior as the tallies. Against any other shares, a class that gains would gain for ever.
        sizes = np.bincount(cells.classes.ravel("F"), parts[0].ravel("F"), self.classes + 1)[:-1] + 1
        shares = np.append(sizes / sizes.sum(), 0).astype(np.float32)
        return Annotators(self.classes, tallies, shares, (float(parts[-1].sum()) + 1) / (len(cells.rows) + 2))

    def log_ratios(self, cells: Cells, counted: Floats | None = None) -> Floats:
        """For each vote and listed class: the log of the factor by which the vote raises the class's chance.

        `counted` is the posterior with which these very votes were tallied. Each is then taken out again, or an
        annotator with few votes would vouch for them.
        """
        sums = [tally.sums.take(places.T).T for tally, places in zip(self.tallies, cells.places, strict=True)]
        if counted is not None:
            for total, part in zip(sums, _contributions(cells, counted), strict=True):
                np.maximum(total - part, 0, out=total)
        own, pooled, own_votes, pooled_votes, cast, right = sums
        mean, shares, voted = self.accuracy, self.shares.take(cells.classes.T).T, cells.voted
        if cells.has_rest:  # which of the unlisted classes a row had is not known
            shares[:, -1] = np.maximum(1 - shares.sum(axis=1), LEAST_CHANCE)
            own += own[:, -1:] * shares
            pooled += pooled[:, -1:] * shares
        hits = _sums(pooled * voted)
        right_label = (hits + ACCURACY_PULL * mean) / (pooled_votes + ACCURACY_PULL)
        # A label's mistakes are pulled toward the class sizes, as if by one mistake for each class.
        unvoted = 1 - voted
        pooled += shares * (self.classes / _sums(unvoted * shares))
        mistakes = unvoted * pooled * ((1 - right_label) / (np.maximum(pooled_votes - hits, 0) + self.classes))
        # The annotator's odds of being right, over everyone's, tilt the pooled chances toward the label or away.
        odds = (right + ACCURACY_PULL * mean) / (np.maximum(cast - right, 0) + ACCURACY_PULL * (1 - mean))
        extra = (odds * (1 - mean) / mean - 1) * right_label * _sums(voted)
        expected = mistakes + voted * (right_label + extra)
        chances = (own + expected * (MATRIX_PULL / (1 + extra))) / (own_votes + MATRIX_PULL)
        if cells.has_rest:
            chances[:, -1] = 1 - chances[:, :-1].sum(axis=1)
        ratios: Floats = np.log(np.maximum(chances / shares, LEAST_CHANCE))
        return ratios


def _contributions(cells: Cells, posterior: Floats) -> list[Floats]:
    chances, one = of_votes(posterior, cells.rows), np.ones((len(cells.rows), 1), np.float32)
    return [chances, chances, one, one, one, _sums(chances * cells.voted)]
