"""The tables and summaries of `spr duplicates` and `spr outliers`."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.neighbours.graph import Links
from spr_cli.neighbours.outliers import Outliers
from spr_cli.neighbours.search import DuplicatesRun, Searched
from spr_cli.reports.summaries import Summary
from spr_cli.reports.summaries.columns import column_facts
from spr_cli.reports.tables import Column, Named

DECIMALS = 4


def duplicates_table(run: DuplicatesRun) -> dict[str, Column]:
    found, searched = run.found, run.searched
    columns: dict[str, Column] = {"group": found.group, "label": _labels(searched, found.rows)}
    columns |= {"distance": _rounded(found.distance), "labels_disagree": run.disagrees[found.group]}
    return _table(searched, found.rows, columns)


def matches_table(searched: Searched, links: Links) -> dict[str, Column]:
    return _table(searched, links.one, {"match": links.other, "distance": _rounded(links.length)})


def outliers_table(searched: Searched, found: Outliers) -> dict[str, Column]:
    return _table(searched, found.rows, {"label": _labels(searched, found.rows), "score": _rounded(found.score)})


def duplicates_summary(run: DuplicatesRun, within: float) -> Summary:
    found, searched, facts = run.found, run.searched, []
    if found.groups:
        facts.append(("Groups", f"{found.groups:,}; the largest has {np.bincount(found.group).max():,} rows"))
    if found.groups and searched.labels.classes:
        facts.append(("Labels", f"disagree in {np.count_nonzero(run.disagrees):,} of the groups"))
    headline = f"{_share(len(found.rows), searched)} have a copy {_how_close(within)}."
    return Summary(headline, [*facts, ("Read", searched.taken), *column_facts(searched.rows)])


def matches_summary(searched: Searched, other: Searched, links: Links, within: float) -> Summary:
    where = f"among the {len(other.index):,} other rows, {_how_close(within)}"
    facts = [("Read", searched.taken), *column_facts(searched.rows), ("Against", other.taken)]
    return Summary(f"{_share(len(links.one), searched)} have a copy {where}.", facts)


def outliers_summary(searched: Searched, found: Outliers) -> Summary:
    codes, facts = searched.labels.codes[found.rows], []
    if len(found.rows):
        facts.append(("Scores", f"{found.score[-1]:.3g} to {found.score[0]:.3g}, where a usual row has 1"))
    if len(counts := np.bincount(codes[codes != UNLABELLED])):
        facts.append(
            ("Labels", f"the commonest is {searched.labels.mention([int(counts.argmax())])}, on {counts.max():,}")
        )
    return Summary(
        f"{_share(len(found.rows), searched)} are unlike the rest.",
        [*facts, ("Read", searched.taken), *column_facts(searched.rows)],
    )


def _how_close(within: float) -> str:
    return f"within a distance of {within:g}" if within else "with the very same features"


def _share(count: int, searched: Searched) -> str:
    return f"{count:,} of {len(searched.index):,} rows ({count / len(searched.index):.1%})"


def _table(searched: Searched, rows: Ints, columns: dict[str, Column]) -> dict[str, Column]:
    return {"row": rows, **columns, **({} if searched.ids is None else {"id": searched.ids[rows]})}


def _labels(searched: Searched, rows: Ints) -> Named:
    return Named.of_few(searched.labels.codes[rows], searched.labels.names)


def _rounded(values: Floats) -> Floats:
    return np.round(values.astype(np.float64), DECIMALS)
