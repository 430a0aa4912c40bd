"""Whether the columns of a wide table are annotators. Only their values can tell."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.data.formats.container import Entry

FULL = 0.9  # of the lines
SHARED = 0.1  # of a column's votes


def looks_counted(lines: Ints, columns: Ints, numbers: Ints, shape: tuple[int, int]) -> Literal["yes", "perhaps", "no"]:
    """Whether cells of whole numbers are how many votes each class got.

    Annotators agree, so a line's total varies more than its columns do together. Classes compete, so it varies less.
    """

    def ratio(values: Ints) -> float:
        sums, squares = (np.bincount(columns, each, shape[1]) / shape[0] for each in (values, values * values))
        apart = float((squares - sums * sums).sum())
        return float(np.bincount(lines, values, shape[0]).var()) / apart if apart > 1e-9 else 1.0

    of_numbers, has_gaps = ratio(numbers), len(lines) < shape[0] * shape[1]
    if shape[0] < 8 or (has_gaps and (of_numbers or numbers.max() < 2)):
        return "no"
    if of_numbers < 0.1 and shape[1] > 2 and numbers.max() > 1:  # two annotators may only have opposite scales
        return "yes"
    least = np.clip(1 - 3 * np.sqrt(2 / shape[0]), 0.05, 0.8)  # three standard errors below unrelated columns
    return "perhaps" if min(of_numbers, ratio(np.sign(numbers))) < least else "no"


def constant_notes(entries: Sequence[Entry], used: Sequence[tuple[Ints, Ints]], lines: int) -> list[int]:
    """The columns that are no annotators, and plainly so. `used` are each column's values and how often it has them.

    Annotators share their values. Any other column would make up classes, and is an error unless it is constant.
    Rules and a crowd's members may each have classes of their own, but they leave most lines empty.
    """
    users = np.bincount(np.concatenate([values for values, _ in used]))
    full = [counts.sum() > FULL * lines for _, counts in used]
    constant = [len(values) == 1 and full[k] for k, (values, _) in enumerate(used)]
    prose = [2 * len(values) > counts.sum() > 10 for values, counts in used]
    sharing = [float(counts @ users[values]) / max(counts.sum(), 1) for values, counts in used]
    first = max(range(len(used)), key=lambda k: (len(used[k][0]) > 0, not constant[k], not prose[k], sharing[k]))
    known, strays, joining = np.zeros(len(users), bool), set(range(len(used))), [first]
    while joining:
        strays -= set(joining)
        known[np.concatenate([used[k][0] for k in joining])] = True
        joining = [k for k in strays if used[k][1] @ known[used[k][0]] >= SHARED * used[k][1].sum()]
    for k in sorted(strays):
        if not constant[k] and (full[k] or full[first] or prose[k]):
            text = (
                "{where} does not look like votes: it hardly shares its values with {other!r}. List the annotators' "
                "columns, as in {file}:a,b,c or '{file}:rater_*'. If each line is one vote, name its parts, as in "
                "{file}:annotator=NAME,label=NAME."
            )
            entry = entries[k]
            raise InputError.of("not_votes", text, where=entry.where, other=entries[first].name, file=entry.file)
    return [k for k in sorted(strays) if constant[k]]
