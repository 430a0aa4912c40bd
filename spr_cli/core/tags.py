"""Sets of tags as the numerical code sees them. A row holds the number of its set, so equal sets are stored once."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Ints, Mask


@dataclass(frozen=True)
class TagSets:
    """Compressed sparse rows: set k has `tags[starts[k]:starts[k + 1]]`, which ascend and index `names`."""

    starts: Ints
    tags: Ints
    names: tuple[str, ...]

    @classmethod
    def of_table(cls, table: Mask, names: tuple[str, ...]) -> "TagSets":
        """A set for each line, in order."""
        return cls(np.r_[0, np.count_nonzero(table, axis=1).cumsum()], np.nonzero(table)[1], names)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def entries(self, sets: Ints) -> tuple[Ints, Ints]:
        """For each tag of each of these sets: the set's place in `sets`, and the tag."""
        first = self.starts[:-1][sets].astype(np.intp)
        sizes = self.starts[1:][sets].astype(np.intp) - first
        places = np.repeat(np.arange(len(sets)), sizes)
        return places, self.tags[np.arange(len(places)) + (first - sizes.cumsum() + sizes)[places]]

    def table(self, sets: Ints) -> Mask:
        """These sets by all tags. It is dense, so ask for a block at a time."""
        table = np.zeros((len(sets), len(self.names)), bool)
        table[self.entries(sets)] = True
        return table
