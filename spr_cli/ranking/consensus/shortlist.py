"""Each row's few likeliest classes, so that nothing has a value for every row and class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.data.votes.ballots import Votes

LISTED = 12
UNFORESEEN = 0.01  # the share of rows of which the features know nothing, so that enough votes overrule any features
TINY = 1e-30


@dataclass(frozen=True)
class Shortlist:
    """Rows by listed classes. Where not all are listed, a last column stands for the rest, as class number c."""

    classes: Ints
    chances: Floats  # from the features alone
    shares: Floats  # of all rows

    @classmethod
    def join(cls, parts: "list[Shortlist]") -> "Shortlist":
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in ("classes", "chances", "shares"))
        )

    @cached_property
    def _by_columns(self) -> tuple[Floats, Floats]:
        """The shares, and the log of the features' evidence."""
        shares = np.asfortranarray(self.shares)
        evidence = np.log(np.asfortranarray(self.chances) / shares)
        return shares, evidence - evidence.max(axis=1, keepdims=True)

    def prior(self, power: float) -> Floats:
        """The chances, with the features' evidence raised to a power."""
        shares, evidence = self._by_columns
        prior = shares * np.exp(evidence * np.float32(power))
        mixed: Floats = prior * ((1 - UNFORESEEN) / prior.sum(axis=1, keepdims=True)) + UNFORESEEN * shares
        return mixed


@dataclass(frozen=True)
class Shortlister:
    """Lists the classes with most votes, then those that the features favour."""

    is_learnt: Mask  # a class that is too rare to learn may be a slip of the pen, so it gets only the unforeseen share
    shares: Floats  # for every class

    def __call__(self, chances: Floats, votes: Votes) -> Shortlist:
        total = len(self.shares)
        if total <= LISTED:
            classes = np.tile(np.arange(total, dtype=np.int32), (len(chances), 1))
            return Shortlist(classes, chances + np.float32(TINY), self.shares[classes])
        merit = chances.copy()
        np.add.at(merit, (votes.rows, votes.labels), np.float32(1))
        listed = np.sort(np.argpartition(merit, -LISTED, axis=1)[:, -LISTED:], axis=1).astype(np.int32)
        picked, shares = np.take_along_axis(chances, listed, 1), self.shares[listed]
        np.put_along_axis(chances := chances.copy(), listed, 0, 1)
        return Shortlist(
            np.c_[listed, np.full(len(chances), total, np.int32)],
            np.c_[picked, chances.sum(axis=1)] + np.float32(TINY),
            np.c_[shares, np.maximum(1 - shares.sum(axis=1), self.shares.min())],
        )

    def spread(self, listed: Ints, chances: Floats, columns: Ints) -> Floats:
        """Rows by these classes, with 0 for those not learnt. The rest is shared out by the sizes of its classes."""
        total, table = len(self.shares), chances
        if total > LISTED:
            table = np.tile(self.shares, (len(listed), 1))
            np.put_along_axis(table, listed[:, :-1], 0, 1)
            table *= chances[:, -1:] / table.sum(axis=1, keepdims=True)
            np.put_along_axis(table, listed[:, :-1], chances[:, :-1], 1)
        table = ((table + TINY) * self.is_learnt)[:, columns]
        spread: Floats = (table / table.sum(axis=1, keepdims=True)).astype(np.float32)
        return spread
