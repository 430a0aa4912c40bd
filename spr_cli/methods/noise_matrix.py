"""The noise matrix: M[l, j] is the chance that true class l is labelled j."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.arrays import Floats, Ints

DENSE_CLASSES = 400  # up to here, a plain matrix product beats the structured one


@dataclass(frozen=True)
class NoiseMatrix:
    """Kept as diagonal, diffuse and sparse parts, since c² entries are too many to estimate or to store.

    Off the diagonal M[l, j] = spread[l] * share[j], plus `extra` for the pairs listed in `true` and `given`.
    """

    prior: Floats  # the share of rows in each true class
    keep: Floats  # M[l, l]
    spread: Floats
    true: Ints
    given: Ints
    extra: Floats
    share: Floats

    def table(self, classes: Ints) -> Floats:
        """The rows and columns of M for these classes, in this order."""
        table = np.outer(self.spread[classes], self.share[classes])
        np.fill_diagonal(table, self.keep[classes])
        place = np.full(len(self.keep), -1)
        place[classes] = np.arange(len(classes))
        shown = (place[self.true] >= 0) & (place[self.given] >= 0)
        table[place[self.true[shown]], place[self.given[shown]]] += self.extra[shown]
        return table

    def label_chances(self, chances: Floats) -> Floats:
        """Mᵀp: from a column of chances of each true class, the chances of each label."""
        if len(self.keep) <= DENSE_CLASSES:
            return self._dense.T @ chances
        from scipy.sparse import csr_array

        every = np.arange(len(self.keep))
        values = np.r_[self.keep - self.spread * self.share, self.extra].astype(np.float32)
        mixed: Floats = csr_array((values, (np.r_[every, self.given], np.r_[every, self.true]))) @ chances
        mixed += np.outer(self.share.astype(np.float32), self.spread.astype(np.float32) @ chances)
        return mixed

    def columns(self, labels: Ints) -> Floats:
        """M[:, labels], in float32."""
        if len(self.keep) <= DENSE_CLASSES:
            return self._dense.take(labels, axis=1)
        distinct, place = np.unique(labels, return_inverse=True)
        columns = np.outer(self.spread.astype(np.float32), self.share[distinct].astype(np.float32))
        columns[distinct, np.arange(len(distinct))] = self.keep[distinct]
        shown = np.isin(self.given, distinct)
        columns[self.true[shown], np.searchsorted(distinct, self.given[shown])] += self.extra[shown]
        return columns.take(place, axis=1)

    def renumbered(self, codes: Ints, classes: int) -> "NoiseMatrix":
        """The same matrix among more classes, where class k is now `codes[k]`. The others have no rows."""
        prior, keep, spread, share = np.zeros((4, classes))
        keep += 1
        prior[codes], keep[codes], spread[codes], share[codes] = self.prior, self.keep, self.spread, self.share
        return NoiseMatrix(prior, keep, spread, codes[self.true], codes[self.given], self.extra, share)

    @cached_property
    def _dense(self) -> Floats:
        return self.table(np.arange(len(self.keep))).astype(np.float32)
