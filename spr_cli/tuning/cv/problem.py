"""The rows that candidates are compared on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import UNLABELLED, Labels
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import find_copies
from spr_cli.tuning.cv.splits import copy_units, join_units, renumber


def shows_copies(rows: Rows) -> bool:
    """In one or two columns, unrelated rows often come as close as copies do."""
    return rows.shape[1] > 2


@dataclass(frozen=True)
class Problem:
    embeddings: Mapping[str, Rows]  # of the same rows, by name
    labels: Labels
    units: Ints  # rows with the same number stay on one side of every split
    copies: int  # rows that repeat an earlier one
    grouped: bool  # whether the user named groups
    truth: Ints | None  # UNLABELLED where unknown; for the report alone. A second column holds a person's answers

    @classmethod
    def of(
        cls, embeddings: Mapping[str, Rows], labels: Labels, groups: Ints | None, truth: Ints | None, runner: Runner
    ) -> "Problem":
        """Find the copies, and tie them to the user's groups. A row whose group is UNLABELLED stands alone."""
        alone: Ints = np.arange(len(labels.codes))
        # What counts as a copy should not change with the user's seed.
        searched = filter(shows_copies, embeddings.values())
        keys = (find_copies(rows, np.random.default_rng(0), runner, classes=labels.classes)[0] for rows in searched)
        units = reduce(join_units, map(copy_units, keys), alone)
        copies = len(units) - int(units.max()) - 1
        if groups is not None:
            units = join_units(units, renumber(np.where(groups == UNLABELLED, -1 - np.arange(len(groups)), groups)))
        return cls(embeddings, labels, units, copies, groups is not None, truth)

    def part(self, index: Ints) -> "Problem":
        """The rows at an ascending index."""
        units = renumber(self.units[index])
        return Problem(
            {name: subset(rows, index) for name, rows in self.embeddings.items()},
            Labels(self.labels.codes[index], self.labels.names),
            units,
            min(self.copies, len(units) - int(units.max()) - 1),
            self.grouped,
            None if self.truth is None else self.truth[index],
        )
