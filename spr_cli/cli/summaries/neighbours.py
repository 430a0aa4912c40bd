"""The summaries of `duplicates` and `outliers`."""

import numpy as np

from spr_cli.cli.session import Session
from spr_cli.core.labels import UNLABELLED
from spr_cli.neighbours.graph import Links
from spr_cli.neighbours.outliers import Outliers
from spr_cli.runs.neighbours import DuplicatesRun, Searched


def summarise_duplicates(run: DuplicatesRun, within: float, session: Session) -> None:
    found, searched = run.found, run.searched
    session.say(f"{_share(len(found.rows), searched)} have a copy within a distance of {within:g}.", bold=True)
    if found.groups:
        session.say(f"  Groups   {found.groups:,}; the largest has {np.bincount(found.group).max():,} rows")
    if found.groups and searched.labels.classes:
        session.say(f"  Labels   disagree in {np.count_nonzero(run.disagrees):,} of the groups")
    session.say(f"  Read     {searched.taken}")


def summarise_matches(searched: Searched, other: Searched, links: Links, within: float, session: Session) -> None:
    where = f"among the {len(other.index):,} other rows, within a distance of {within:g}"
    session.say(f"{_share(len(links.one), searched)} have a copy {where}.", bold=True)
    session.say(f"  Read     {searched.taken}", f"  Against  {other.taken}")


def summarise_outliers(searched: Searched, found: Outliers, session: Session) -> None:
    session.say(f"{_share(len(found.rows), searched)} are unlike the rest.", bold=True)
    if len(found.rows):
        session.say(f"  Scores   {found.score[-1]:.3g} to {found.score[0]:.3g}, where a usual row has 1")
    codes = searched.labels.codes[found.rows]
    if len(counts := np.bincount(codes[codes != UNLABELLED])):
        session.say(
            f"  Labels   the commonest is {searched.labels.mention([int(counts.argmax())])}, on {counts.max():,}"
        )
    session.say(f"  Read     {searched.taken}")


def _share(count: int, searched: Searched) -> str:
    return f"{count:,} of {len(searched.index):,} rows ({count / len(searched.index):.1%})"
