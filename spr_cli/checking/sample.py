"""The checked rows of a uniform sample."""

from dataclasses import dataclass

import numpy as np

from spr_cli.arrays import Ints, Mask


@dataclass(frozen=True)
class Sample:
    """Checked rows, each once. A row that is neither right nor wrong is unanswered, and counts as wrong."""

    rows: Ints
    right: Mask
    wrong: Mask
    truth: Ints | None = None  # the class that each answer names, or NO_CLASS

    @property
    def unanswered(self) -> int:
        return int((~self.right & ~self.wrong).sum())

    def within(self, index: Ints) -> "Sample":
        """The part that lies in an ascending index, numbered by its place there. It is still uniform."""
        inside = np.isin(self.rows, index)
        truth = None if self.truth is None else self.truth[inside]
        return Sample(np.searchsorted(index, self.rows[inside]), self.right[inside], self.wrong[inside], truth)
