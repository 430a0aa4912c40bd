"""The tables of `spr duplicates` and `spr outliers`."""

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.neighbours.graph import Links
from spr_cli.neighbours.outliers import Outliers
from spr_cli.reports.tables import Column, Named
from spr_cli.runs.neighbours import DuplicatesRun, Searched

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


def _table(searched: Searched, rows: Ints, columns: dict[str, Column]) -> dict[str, Column]:
    return {"row": rows, **columns, **({} if searched.ids is None else {"id": searched.ids[rows]})}


def _labels(searched: Searched, rows: Ints) -> Named:
    return Named(searched.labels.codes[rows], searched.labels.names)


def _rounded(values: Floats) -> Floats:
    return np.round(values.astype(np.float64), DECIMALS)
