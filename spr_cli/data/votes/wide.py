"""Whether the columns of a wide table are annotators. Only their values can tell."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.data.formats.container import Entry

FULL = 0.9  # of the lines
MOST_ROUNDING = 30  # a total that is further from 100 is one of votes, however many classes there are
SHARED = 0.1  # of a column's votes
OWN, OFTEN = 0.4, 5  # no annotator fills so many lines with classes that they name so often, and nobody else does
Counted = Literal["yes", "perhaps", "no", "percentages"]


def looks_counted(lines: Ints, columns: Ints, numbers: Ints, shape: tuple[int, int]) -> Counted:
    """Whether cells of whole numbers are how many votes each class got.

    Annotators agree, so a line's total varies more than its columns do together. Classes compete, so it varies less.
    """

    def ratio(values: Ints) -> float:
        sums, squares = (np.bincount(columns, each, shape[1]) / shape[0] for each in (values, values * values))
        apart = float((squares - sums * sums).sum())
        return float(np.bincount(lines, values, shape[0]).var()) / apart if apart > 1e-9 else 1.0

    of_numbers, has_gaps = ratio(numbers), len(lines) < shape[0] * shape[1]
    totals, rounding = np.bincount(lines, numbers), np.minimum(np.bincount(lines), MOST_ROUNDING)  # up to 1 a cell
    if of_numbers < 1 and (abs(totals - 100) < rounding).sum() > FULL * np.count_nonzero(totals):
        return "percentages"
    if shape[0] < 8 or (has_gaps and (of_numbers or numbers.max() < 2)):
        return "no"
    if of_numbers < 0.1 and shape[1] > 2 and numbers.max() > 1:  # two annotators may only have opposite scales
        return "yes"
    least = np.clip(1 - 3 * np.sqrt(2 / shape[0]), 0.05, 0.8)  # three standard errors below unrelated columns
    return "perhaps" if min(of_numbers, ratio(np.sign(numbers))) < least else "no"


def constant_columns(columns: Sequence[Ints], lines: int) -> list[int]:
    """Those that say the same on every line, and so are notes, unless all do. `columns` are the values of each."""
    found = [k for k, values in enumerate(columns) if len(values) > FULL * lines and values.min() == values.max()]
    return found if len(found) < sum(len(values) > 0 for values in columns) else []


def check_shared(entries: Sequence[Entry], columns: Sequence[Ints], lines: int) -> None:
    """Annotators share their values, and any other column would make up classes.

    Rules and a crowd's members may each have classes of their own, but they leave most lines empty.
    """
    used = [np.unique(values, return_counts=True) for values in columns]
    users = np.bincount(np.concatenate([values for values, _ in used]))
    full = [len(values) > FULL * lines for values in columns]
    prose = [2 * len(values) > counts.sum() > 10 for values, counts in used]
    sharing = [float(counts @ users[values]) / max(counts.sum(), 1) for values, counts in used]
    first = max(range(len(used)), key=lambda k: (len(columns[k]) > 0, not prose[k], sharing[k]))
    known, strays, joining = np.zeros(len(users), bool), set(range(len(used))), [first]
    while joining:
        strays -= set(joining)
        known[np.concatenate([used[k][0] for k in joining])] = True
        joining = [k for k in strays if used[k][1] @ known[used[k][0]] >= SHARED * len(columns[k])]
    for k, (values, counts) in enumerate(used):
        # Numbers, such as those of workers, overlap with the classes by chance.
        own = full[k] and full[first] and counts[(users[values] == 1) & (counts >= OFTEN)].sum() > OWN * lines
        if own or (k in strays and (full[k] or full[first] or prose[k])):
            text = (
                "{where} does not look like votes: the other columns hardly share its values. List the annotators' "
                "columns, as in {file}:a,b,c or '{file}:rater_*'. If each line is one vote, name its parts, as in "
                "{file}:annotator=NAME,label=NAME."
            )
            raise InputError.of("not_votes", text, where=entries[k].where, file=entries[k].file)
