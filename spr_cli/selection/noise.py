"""The noise matrix: M[l, j] is the chance that true class l is labelled j."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Floats, Ints


@dataclass(frozen=True)
class NoiseMatrix:
    """Kept as diagonal, uniform and sparse parts, since c² entries are too many to estimate or to store."""

    prior: Floats  # the share of rows in each true class
    keep: Floats  # M[l, l]
    spread: Floats  # what each other label of true class l gets
    true: Ints  # these three list the pairs that get more than that: M[true, given] = spread[true] + extra
    given: Ints
    extra: Floats

    def table(self, classes: Ints) -> Floats:
        """The rows and columns of M for these classes, in this order."""
        table = np.repeat(self.spread[classes, None], len(classes), axis=1)
        np.fill_diagonal(table, self.keep[classes])
        place = np.full(len(self.keep), -1)
        place[classes] = np.arange(len(classes))
        shown = (place[self.true] >= 0) & (place[self.given] >= 0)
        table[place[self.true[shown]], place[self.given[shown]]] += self.extra[shown]
        return table
