"""Noise matrices, cut down to the classes that are confused most."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.ranking.noise.matrix import NoiseMatrix
from spr_cli.selection.select import SelectionRun

SHOWN_CLASSES = 20


@dataclass(frozen=True)
class Cell:
    given: str
    share: float
    shade: float  # from 0 to 1
    diagonal: bool


@dataclass(frozen=True)
class Matrix:
    kind: str  # estimated, measured or suggested
    names: list[str]
    rows: list[tuple[str, list[Cell]]]
    by_label: bool  # each line is a given label, not a true class


def matrices(run: SelectionRun) -> list[Matrix]:
    """The method's own view, then the measured one. Both show the same classes in the same shades.

    With answers, a line is a label, so that the diagonal can be read against the classes' noise and the sheet.
    """
    labels = run.dataset.labels
    known: dict[str, NoiseMatrix] = {}
    if run.figures:
        known["estimated"] = run.figures.by_label
    elif run.scores.noise is not None:
        known["estimated"] = run.scores.noise
    elif (
        run.scores.suggested is not None and (run.scores.suggested != labels.codes).any()
    ):  # a consensus suggests itself
        judged = ~run.scores.undecided
        known["suggested"] = _counted(run.scores.suggested[judged], labels.codes[judged], labels.classes)
    if run.truth is not None:
        lines, columns = (labels.codes, run.truth) if run.figures else (run.truth, labels.codes)
        known["measured"] = _counted(lines[run.truth != UNLABELLED], columns[run.truth != UNLABELLED], labels.classes)
    if not known:
        return []
    classes = _most_confused(next(iter(known.values())))
    names = [labels.names[code] for code in classes]
    tables = {kind: noise.table(classes) for kind, noise in known.items()}
    if run.vague.any():
        tables["estimated"][run.vague[classes]] = np.nan
    off_diagonal = ~np.eye(len(classes), dtype=bool)
    darkest = max(0.2, *(float(np.nan_to_num(table[off_diagonal]).max(initial=0)) for table in tables.values()))
    return [Matrix(kind, names, _rows(table, names, darkest), bool(run.figures)) for kind, table in tables.items()]


def _rows(table: Floats, names: list[str], darkest: float) -> list[tuple[str, list[Cell]]]:
    shades = np.nan_to_num(table / darkest).clip(0, 1)
    return [
        (
            true,
            [Cell(given, float(table[i, j]), round(float(shades[i, j]), 2), i == j) for j, given in enumerate(names)],
        )
        for i, true in enumerate(names)
    ]


def _counted(true: Ints, given: Ints, classes: int) -> NoiseMatrix:
    """The matrix that these pairs of classes show, with no c-by-c table."""
    known = (true >= 0) & (true < classes)
    true, given = true[known].astype(np.int64), given[known]
    sizes, differ = np.bincount(true, minlength=classes), true != given
    named = differ & (given >= 0) & (given < classes)
    pairs, counts = np.unique(true[named] * classes + given[named], return_counts=True)
    blank = np.where(sizes > 0, 0.0, np.nan)
    diagonal = np.bincount(true[~differ], minlength=classes) / np.maximum(sizes, 1) + blank
    true, given = np.divmod(pairs, classes)
    prior = sizes / max(sizes.sum(), 1)
    return NoiseMatrix(prior, diagonal, blank, true, given, counts / sizes[true], np.ones(classes))


def _most_confused(noise: NoiseMatrix) -> Ints:
    """All classes if they fit. Otherwise the heaviest pairs, side by side, and then the noisiest classes."""
    if len(noise.diagonal) <= SHOWN_CLASSES:
        return np.arange(len(noise.diagonal))
    heaviest = np.argsort(-noise.prior[noise.true] * noise.pair_excess, kind="stable")[: SHOWN_CLASSES**2]
    pairs = np.stack([noise.true[heaviest], noise.given[heaviest]], axis=1).ravel()
    noisiest = np.argsort(-noise.prior * (1 - noise.diagonal), kind="stable")[:SHOWN_CLASSES]
    return np.array(list(dict.fromkeys([*pairs.tolist(), *noisiest.tolist()]))[:SHOWN_CLASSES])
