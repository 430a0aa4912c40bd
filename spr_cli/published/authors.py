"""Knockoffs-SPR as the authors' code runs it: the whole filter inside each small piece.

The steps follow models/kspr.py and configs/cifar10.yaml of github.com/Yikai-Wang/Knockoffs-SPR, at commit 516a074.

The list does not match theirs row for row. Beyond the random draws, these parts are our own:
- The halves are drawn once for all rows, with copies together. A class too small for them is undecided.
- Pieces are made as for `pieces`. Their code takes rows in stored order, fills every piece to 75 a class by repeating
  rows, and groups classes by the dot products of their means.
- The SPR step ranks by exact entries, not on the grid, and equal values of |W| pass a threshold together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import ArrayRows, Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.published.knockoffs import (
    HIGHEST_LEVEL,
    LEVEL_STEP,
    KnockoffCut,
    KnockoffRun,
    Statistics,
    Threshold,
    cut,
    describe_threshold,
    input_warnings,
    small_in_a_half,
    split_halves,
    suspicion,
)
from spr_cli.published.path.design import best_other, residuals_of, row_norms
from spr_cli.published.path.pieces import PIECE_RUNNER, each_piece, make_pieces
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.solve import whole_path
from spr_cli.published.spr import first_of_each_class
from spr_cli.ranking.decision import Cut, Decision, Scores

GRID = np.geomspace(1e-3, 1, 100)  # of λ, over its largest value: scikit-learn's default, on which they read entries
EMPTY_AXIS = 1e-10  # of the largest singular value
ASSUMPTION = (
    "The authors' code has no q: each threshold takes the lowest level, from 0.02 up, that selects something. "
    "Nothing bounds the share of wrong labels; spr audit measures it from rows that you check."
)


@dataclass(frozen=True)
class AuthorsSettings:
    recipe: str = "authors"
    path: ClassVar[PathSettings] = PathSettings(pieces=True)

    def level_for(self, classes: int) -> float:
        return LEVEL_STEP


@dataclass(frozen=True)
class Filtered:
    """The rows of one piece."""

    statistics: Statistics
    selected: Mask
    thresholds: tuple[Threshold, ...]


def authors_filter(
    rows: Rows,
    labels: Labels,
    settings: AuthorsSettings,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> Decision:
    return run_authors(rows, labels, rng, runner, groups, probs).decision


def run_authors(
    rows: Rows,
    labels: Labels,
    rng: np.random.Generator,
    runner: Runner,
    groups: Groups | None = None,
    probs: Rows | None = None,
) -> KnockoffRun:
    """A row in several pieces is selected if any selects it, and has the statistics of one that did."""
    half = split_halves(rows, labels, rng, runner, groups)
    small = small_in_a_half(labels, half)
    undecided = small[labels.codes]
    pieces = list(_pieces(rows, labels, np.flatnonzero(~undecided), half, rng, runner))
    tables = (rows,) if probs is None else (rows, probs)
    results = each_piece(filter_piece, pieces, (labels.codes, half), tables, runner)

    # A row that is in no piece has no knockoff, and so a W of 0.
    statistics = Statistics(half, labels.codes.copy(), labels.codes.copy(), np.zeros(len(half)), np.zeros(len(half)))
    selected, thresholds, warnings = np.zeros(len(half), bool), list[Threshold](), list[Message]()
    for number, (index, found) in enumerate(zip(pieces, results, strict=True)):
        waiting = ~selected[index]
        for name in ("knockoff_label", "predicted", "z", "z_knockoff"):
            getattr(statistics, name)[index[waiting]] = getattr(found.statistics, name)[waiting]
        selected[index] |= found.selected
        thresholds += [replace(threshold, piece=number) for threshold in found.thresholds]
        warnings += found.statistics.warnings
        runner.progress("Filtering the pieces", number + 1, len(pieces))

    levels = [threshold.cut.level for threshold in thresholds]
    doubts = (*warnings[:1], *input_warnings(labels, small, statistics.predicted))
    scores = Scores("knockoffs", suspicion(statistics.w), undecided, suggested=statistics.predicted, warnings=doubts)
    cut = Cut(
        selected,
        ASSUMPTION,
        warnings=tuple(_last_resort(levels)),
        details={
            "level": LEVEL_STEP,
            "level_used": None if None in levels else max(level or 0.0 for level in levels),
            "level_raised": any(level != LEVEL_STEP for level in levels),
            "level_mean": math.fsum(level or HIGHEST_LEVEL for level in levels) / len(levels),
            "pieces": len(pieces),
            "thresholds": [describe_threshold(threshold, labels) for threshold in thresholds],
        },
    )
    return KnockoffRun(Decision(scores, cut), statistics, tuple(thresholds))


def _pieces(
    rows: Rows, labels: Labels, judged: Ints, half: Ints, rng: np.random.Generator, runner: Runner
) -> Iterator[Ints]:
    for group, pieces in make_pieces(subset(rows, judged), Labels(labels.codes[judged], labels.names), rng, runner):
        for index in (judged[piece] for piece in pieces):
            if np.bincount(half[index], minlength=2).min() <= len(group):
                text = "A piece has too few rows in one of its halves; use smaller groups, or {option.recipe:paper}."
                raise InputError.of("too_few_rows", text)
            yield index


def filter_piece(classes: Ints, half: Ints, features: Floats, probs: Floats | None = None) -> Filtered:
    """The knockoff is the likeliest other class of the piece: by `probs`, or else by the fit to the other half."""
    present, codes = np.unique(classes, return_inverse=True)
    table = _principal_components(features, len(present))
    knockoff, predicted, sizes = np.empty_like(codes), np.empty_like(codes), np.empty((2, len(codes)))
    warnings: tuple[Message, ...] = ()
    for own in (half == 0, half == 1):
        scores, troubles = _scores(table[~own], Labels(codes[~own], tuple(map(str, present))), table[own])
        knockoff[own] = best_other(scores if probs is None else probs[own][:, present], codes[own])
        predicted[own] = scores.argmax(axis=1)
        sizes[:, own] = on_grid(np.array([row_norms(residuals_of(scores, label[own])) for label in (codes, knockoff)]))
        warnings += troubles
    statistics = Statistics(half, present[knockoff], present[predicted], sizes[0], sizes[1], warnings)
    w, selected, thresholds = statistics.w, np.zeros(len(codes), bool), []
    for side, code in np.unique(np.column_stack([half, classes]), axis=0).tolist():
        inside = (half == side) & (classes == code)
        found = lowest_cut(w[inside])
        selected[inside] = found.selected
        thresholds.append(Threshold(side, code, found))
    return Filtered(statistics, selected, tuple(thresholds))


def _principal_components(features: Floats, dims: int) -> Floats:
    """Of the columns as they are stored: centred, but not standardised."""
    table = features.astype(np.float64) / (np.abs(features).max() or 1)
    left, values, _ = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    components: Floats = (left * np.where(values > EMPTY_AXIS * values[0], values, 0))[:, :dims]
    return components


def _scores(table: Floats, labels: Labels, others: Floats) -> tuple[Floats, tuple[Message, ...]]:
    """SPR, with no intercept, keeps half of each class, rounded down. Least squares on those rows scores the others."""
    dropped = labels.counts - labels.counts // 2
    path = whole_path(ArrayRows(table), labels, PathSettings(ridge=0, intercept=False), PIECE_RUNNER, dropped, None)
    kept = ~first_of_each_class(path.order, labels, dropped)
    centre, one_hot = table[kept].mean(axis=0), np.eye(labels.classes)[labels.codes[kept]]
    weights = np.linalg.lstsq(table[kept] - centre, one_hot - one_hot.mean(axis=0))[0]
    # The solver's advice names options that this recipe does not have.
    warnings = tuple(warning for warning in path.warnings if "{option." not in warning.template)
    return (others - centre) @ weights + one_hot.mean(axis=0), warnings


def on_grid(sizes: Floats) -> Floats:
    """The first λ of the grid at which each residual has entered, or 0. Close sizes then tie, which gives W = 0."""
    grid = np.append(0, sizes.max() * GRID)
    entries: Floats = grid[np.maximum(np.searchsorted(grid, sizes) - 1, 0)]
    return entries


def lowest_cut(w: Floats) -> KnockoffCut:
    """At the lowest level under 0.5 that selects. With none, the negative W nearest to 0, up to half of the rows."""
    found = cut(w, LEVEL_STEP, relax=True)
    if found.level is not None and found.level < HIGHEST_LEVEL:
        return found
    selected = np.zeros(len(w), bool)
    selected[np.argsort(suspicion(w), kind="stable")[: len(w) // 2]] = True
    return KnockoffCut(0.0, None, found.lowest_level, selected & (w < 0))


def _last_resort(levels: list[float | None]) -> Iterator[Message]:
    if None in levels:
        text = (
            "No level under {level:g} selects anything for {count:,} of {total:,} thresholds, so up to half of those "
            "rows are kept by W alone, with no control of wrong labels."
        )
        yield Message("no_level", text, level=HIGHEST_LEVEL, count=levels.count(None), total=len(levels))
