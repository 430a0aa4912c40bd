"""Labels as the numerical code sees them: a class number for each row, and the user's name for each class."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_cli.core.arrays import Ints, Mask

UNLABELLED = -1
NO_CLASS = -2  # an answer: the row belongs to none of the classes
NO_CLASS_ANSWER = "(no class)"  # as it is written
NAMED_IN_A_MESSAGE = 8
ROWS_AT_ONCE = 1 << 17


def slices(rows: int) -> Iterator[slice]:
    """For work on a value of each row: NumPy's temporaries for all rows at once would outweigh all that is kept."""
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, rows, ROWS_AT_ONCE))


@dataclass(frozen=True)
class Labels:
    """`codes[i]` indexes `names`. The methods are only ever given labelled rows, and classes that have some."""

    codes: Ints
    names: Sequence[str]

    @property
    def classes(self) -> int:
        return len(self.names)

    @cached_property
    def counts(self) -> Ints:
        return self.count(self.codes != UNLABELLED)

    def count(self, rows: Mask) -> Ints:
        """How many of these rows each class has."""
        parts = (
            np.bincount(self.codes[part].compress(rows[part]), minlength=self.classes) for part in slices(len(rows))
        )
        return sum(parts, np.zeros(self.classes, np.intp))

    def mention(self, classes: Iterable[int]) -> str:
        """A short list of class names for a message."""
        names = [repr(self.names[k]) for k in classes]
        hidden = len(names) - NAMED_IN_A_MESSAGE
        return ", ".join(names[:NAMED_IN_A_MESSAGE]) + (f" and {hidden:,} more" if hidden > 0 else "")
