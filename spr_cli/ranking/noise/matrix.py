"""The noise matrix: M[l, j] is the chance that true class l is labelled j."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spr_cli.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DENSE_CLASSES = 400  # up to here, a plain matrix product beats the structured one
TABLE_CLASSES = 1024  # and up to here, looking its entries up beats working them out


@dataclass(frozen=True)
class NoiseMatrix:
    """Kept as diagonal, diffuse and sparse parts, since c² entries are too many to estimate or to store.

    Off the diagonal M[l, j] = diffuse_rate[l] * label_share[j], plus `pair_excess` where the pair (l, j) is listed.
    """

    prior: Floats  # the share of rows in each true class
    diagonal: Floats  # M[l, l]
    diffuse_rate: Floats  # by true class
    true: Ints  # l, for each listed pair
    given: Ints  # j, likewise
    pair_excess: Floats
    label_share: Floats  # by label: its share of the diffuse noise

    def table(self, classes: Ints) -> Floats:
        """The rows and columns of M for these classes, in this order."""
        table = np.outer(self.diffuse_rate[classes], self.label_share[classes])
        np.fill_diagonal(table, self.diagonal[classes])
        place = np.full(len(self.diagonal), -1)
        place[classes] = np.arange(len(classes))
        shown = (place[self.true] >= 0) & (place[self.given] >= 0)
        table[place[self.true[shown]], place[self.given[shown]]] += self.pair_excess[shown]
        return table

    def label_chances(self, chances: Floats) -> Floats:
        """Mᵀp: from the chances of each true class, those of each label. Both are classes by rows."""
        if len(self.diagonal) <= DENSE_CLASSES:
            return self._dense.T @ chances
        diffuse = self.diffuse_rate.astype(np.float32) @ chances
        mixed: Floats = self._sparse @ np.concatenate([chances, diffuse[None]])
        return mixed

    def columns(self, labels: Ints) -> Floats:
        """M[:, labels], classes by rows, in float32."""
        if len(self.diagonal) <= TABLE_CLASSES:
            return self._dense.take(labels, axis=1)
        distinct, place = np.unique(labels, return_inverse=True)
        columns = np.outer(self.diffuse_rate.astype(np.float32), self.label_share[distinct].astype(np.float32))
        columns[distinct, np.arange(len(distinct))] = self.diagonal[distinct]
        shown = np.isin(self.given, distinct)
        columns[self.true[shown], np.searchsorted(distinct, self.given[shown])] += self.pair_excess[shown]
        return columns.take(place, axis=1)

    def renumbered(self, codes: Ints, classes: int) -> "NoiseMatrix":
        """The same matrix among more classes, where class k is now `codes[k]`. The others have no rows."""
        prior, diagonal, rate, share = np.zeros((4, classes))
        diagonal += 1
        prior[codes], diagonal[codes] = self.prior, self.diagonal
        rate[codes], share[codes] = self.diffuse_rate, self.label_share
        return NoiseMatrix(prior, diagonal, rate, codes[self.true], codes[self.given], self.pair_excess, share)

    @cached_property
    def by_label(self) -> tuple[Floats, Floats, Floats, Ints, Ints, Floats]:
        """In 32 bits: the diagonal, rates and shares; where each label's pairs start; their classes and excesses."""
        order = np.argsort(self.given, kind="stable")
        starts = np.searchsorted(self.given[order], np.arange(len(self.diagonal) + 1)).astype(np.int32)
        diagonal, rate, share = np.array([self.diagonal, self.diffuse_rate, self.label_share], np.float32)
        true, excess = self.true[order].astype(np.int32), self.pair_excess[order].astype(np.float32)
        return diagonal, rate, share, starts, true, excess

    @cached_property
    def _dense(self) -> Floats:
        return self.table(np.arange(len(self.diagonal))).astype(np.float32)

    @cached_property
    def _sparse(self) -> "csr_array[np.float32]":
        """Mᵀ without its diffuse part, and a last column that shares that part out."""
        from scipy.sparse import csr_array

        every = np.arange(len(self.diagonal))
        values = np.r_[self.diagonal - self.diffuse_rate * self.label_share, self.pair_excess, self.label_share]
        places = np.r_[every, self.given, every], np.r_[every, self.true, np.full_like(every, len(every))]
        return csr_array((values.astype(np.float32), places))
