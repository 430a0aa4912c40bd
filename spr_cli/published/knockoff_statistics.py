"""Steps 1 to 4 of Knockoffs-SPR: each row's label against a knockoff label, under a fit to the other half."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import common_values, find_copies
from spr_cli.neighbours.groups import Groups, balanced_folds
from spr_cli.published.path.design import Design, best_other, least_squares, residuals_of, row_norms
from spr_cli.published.path.settings import Penalty
from spr_cli.published.spr import SprSettings, keep_share

KnockoffKind = Literal["random", "confident"]

SMALLEST_SIZE = 1e-12  # a perfect fit still needs a sign


@dataclass(frozen=True)
class Statistics:
    """A value for each row."""

    half: Ints  # 0 or 1
    knockoff_label: Ints  # class codes
    predicted: Ints  # the class with the highest score
    z: Floats
    z_knockoff: Floats
    warnings: tuple[Message, ...] = ()

    @property
    def w(self) -> Floats:
        w: Floats = self.z * np.sign(self.z - self.z_knockoff)
        return w


def split_halves(
    rows: Rows, classes: int, rng: np.random.Generator, runner: Runner, groups: Groups | None = None
) -> Ints:
    """Two random halves. Copies of a row stay together, or one would vouch for the other."""
    keys, _ = find_copies(rows, rng, runner, classes=classes)
    values, repeats = np.unique(keys, return_counts=True)
    cell, common = keys.astype(np.uint16), np.isin(keys, values[common_values(repeats)])
    if groups:
        keys[common] = np.flatnonzero(common)  # a key of its own for each
        return balanced_folds(groups.with_copies(keys), 2, rng).astype(np.int8)
    cell[common] = rng.integers(1 << 16, size=np.count_nonzero(common))
    sizes = np.bincount(cell)
    order = rng.permutation(len(sizes))
    half = np.empty(len(sizes), np.int8)
    half[order] = np.cumsum(sizes[order]) - sizes[order] / 2 > len(cell) / 2
    return half[cell]


def knockoff_statistics(
    rows: Rows,
    labels: Labels,
    half: Ints,
    kind: KnockoffKind,
    spr: SprSettings,
    rng: np.random.Generator,
    runner: Runner,
    probs: Rows | None = None,
) -> Statistics:
    """With `probs`, they choose the confident knockoffs, in place of the fit."""
    knockoff = (labels.codes + rng.integers(1, labels.classes, len(half))) % labels.classes
    if probs is not None:
        knockoff = runner.gather("Choosing the knockoffs", probs, best_other, labels.codes, width=labels.classes)
    predicted, (z, z_knockoff) = np.empty_like(knockoff), np.empty((2, len(half)))
    warnings: tuple[Message, ...] = ()
    for side in (0, 1):
        own, other = np.flatnonzero(half == side), np.flatnonzero(half != side)
        kept, path = keep_share(subset(rows, other), _part(labels, other), spr, rng, runner)
        warnings += path.warnings
        fit = least_squares(subset(rows, other[kept]), _part(labels, other[kept]), spr.path, runner)
        work = partial(_compare, fit, kind == "confident" and probs is None, spr.path.penalty)
        width = 2 * rows.shape[1] + 6 * labels.classes
        table = runner.gather("Scoring", subset(rows, own), work, labels.codes[own], knockoff[own], width=width)
        knockoff[own], predicted[own], z[own], z_knockoff[own] = table.T
    return Statistics(half, knockoff, predicted, z, z_knockoff, warnings[:1])


def _part(labels: Labels, index: Ints) -> Labels:
    return replace(labels, codes=labels.codes[index])


def _compare(fit: Design, by_fit: bool, penalty: Penalty, block: Floats, codes: Ints, drawn: Ints) -> Floats:
    scores = fit(block)
    knockoff = best_other(scores, codes) if by_fit else drawn
    sizes = [_entry(residuals_of(scores, label), penalty) for label in (codes, knockoff)]
    return np.column_stack([knockoff, scores.argmax(axis=1), *sizes])


def _entry(residuals: Floats, penalty: Penalty) -> Floats:
    """With β fixed, a row enters the path at the size of its residual."""
    sizes: Floats = row_norms(residuals) if penalty == "group" else np.abs(residuals).max(axis=1)
    return np.maximum(sizes, SMALLEST_SIZE)
