"""The figures of each file of an input, and a warning of files that are much worse than the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.messages import Message
from spr_cli.data import Dataset
from spr_cli.ranking.decision import Cut, Scores

LEAST_GAP = 0.15  # between the share that a file keeps and the share that the others keep
FALSE_ALARM = 0.001
NAMED_FILES = 3


@dataclass(frozen=True)
class FileFigures:
    file: str
    rows: int
    labelled_rows: int
    selected: int
    undecided: int
    estimated_noise_rate: float | None

    @property
    def share_kept(self) -> float | None:
        return self.selected / self.labelled_rows if self.labelled_rows else None


def file_figures(dataset: Dataset, scores: Scores, cut: Cut, doubt: Floats | None = None) -> list[FileFigures]:
    """Empty for a single file. `doubt` is what answers put in place of 1 − p_clean."""
    if len(dataset.shards) < 2:
        return []
    edges = np.searchsorted(dataset.index, np.cumsum([0, *(shard.rows for shard in dataset.shards)])).tolist()
    figures, undecided = [], scores.undecided_by_method
    if doubt is None and scores.p_clean is not None:
        doubt = 1 - scores.p_clean
    for shard, (start, stop) in zip(dataset.shards, pairwise(edges), strict=True):
        rows = slice(start, stop)
        own = np.empty(0) if doubt is None else doubt[rows][~scores.undecided[rows]]
        noise = float(own.mean(dtype=np.float64)) if len(own) else None
        counts = int(cut.selected[rows].sum()), int(undecided[rows].sum())
        figures.append(FileFigures(shard.name, shard.rows, stop - start, *counts, noise))
    return figures


def worst_first(files: Sequence[FileFigures]) -> list[FileFigures]:
    return sorted(files, key=lambda each: 2 if each.share_kept is None else each.share_kept)


def worse_files(files: Sequence[FileFigures]) -> Message | None:
    """Those that lose twice the share that the others lose, or keep under half as much, and not by chance."""
    rows, selected = sum(each.labelled_rows for each in files), sum(each.selected for each in files)
    worse = []
    for each in worst_first(files):
        if each.share_kept is None or not (others := rows - each.labelled_rows):
            continue
        own, rest = each.share_kept, (selected - each.selected) / others
        # Hoeffding's bound on the difference of two shares, over all the files.
        chance = np.sqrt(np.log(len(files) / FALSE_ALARM) * (1 / each.labelled_rows + 1 / others) / 2)
        if rest - own > max(LEAST_GAP, chance) and (1 - own > 2 * (1 - rest) or own < rest / 2):
            worse.append(each)
    if not worse:
        return None
    named = ", ".join(f"{each.file} keeps {each.share_kept:.0%} of its rows" for each in worse[:NAMED_FILES])
    more = f", and {len(worse) - NAMED_FILES:,} more keep few" if len(worse) > NAMED_FILES else ""
    rest_rows = rows - sum(each.labelled_rows for each in worse)
    text = (
        "{files}, where the other files keep {rest:.0%}. q holds for the whole list, not for each file: check how "
        "such a file was made, or judge it alone with the others as {option.reference}."
    )
    rest = (selected - sum(each.selected for each in worse)) / rest_rows
    return Message("worse_files", text, files=named + more, rest=rest)
