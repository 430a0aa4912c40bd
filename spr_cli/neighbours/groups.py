"""Rows that the user says belong together, such as the frames of a clip or the scans of a patient.

A group whose rows nearly all share a label counts as one row, as copies do, since they are right or wrong together.
With mixed labels, the groups only decide the folds. Groups that share a copy are joined, unless many have it, as they
might a black frame.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.neighbours.copies import Keys
from spr_cli.neighbours.graph import components

AGREEMENT = 0.9
MOST_TIED = 5  # groups that one set of copies may tie together


@dataclass(frozen=True)
class Groups:
    first: Ints  # for each row, the first row of its group
    labelled_once: bool  # a group's rows share their label, right or wrong, and so count as one row, as copies do

    @classmethod
    def of(cls, codes: Ints, labels: Ints) -> "Groups":
        """A row whose code is UNLABELLED stands alone."""
        every = np.arange(len(codes))
        _, firsts, group = np.unique(codes, return_index=True, return_inverse=True)
        first = np.where(codes == UNLABELLED, every, firsts[group])
        followers = np.flatnonzero(first != every)
        agree = np.count_nonzero(labels[followers] == labels[first[followers]])
        return cls(first, bool(agree >= AGREEMENT * len(followers)))

    def with_copies(self, keys: Keys) -> Ints:
        """For each row, the first that its group or a copy ties it to.

        What many groups share, such as a black frame, would tie them all, so it is parted from their other rows.
        """
        total, every = len(keys), np.arange(len(keys))
        _, first_copy, sets = np.unique(keys, return_index=True, return_inverse=True)
        is_shared = np.bincount(np.unique(sets * total + self.first) // total)[sets] > MOST_TIED
        _, first_of_part, part = np.unique(2 * self.first + is_shared, return_index=True, return_inverse=True)
        return components(total, np.r_[every, every], np.r_[first_of_part[part], first_copy[sets]])


def balanced_folds(first: Ints, most: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Up to `most` folds of about equal size, each of whole sets. Folds by chance would leave some empty."""
    _, sets, sizes = np.unique(first, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        text = "All rows are in one group, or tied by copies, so none can be judged by others; check {option.groups}."
        raise InputError.of("one_group", text)
    count, fold = min(most, len(sizes)), np.empty(len(sizes), np.uint8)
    turn = np.arange(len(sizes)) % (2 * count)  # dealt there and back, the largest first
    fold[np.lexsort((rng.random(len(sizes)), -sizes))] = np.minimum(turn, 2 * count - 1 - turn)
    return fold[sets]
