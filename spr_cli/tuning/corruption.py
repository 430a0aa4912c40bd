"""Labels with known noise, for trying a method on."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.linear.sums import class_sums
from spr_cli.core.rows import ArrayRows, Rows
from spr_cli.core.runtime.passes import Runner

Noise = Literal["symmetric", "pair", "cyclic", "instance"]


def corrupt(
    rows: Rows,
    labels: Labels,
    noise: Noise,
    rate: float,
    rng: np.random.Generator,
    runner: Runner,
    pairs: Mapping[int, int] | None = None,
) -> Ints:
    """New codes, in which `rate` of the rows that can move are wrong. `pairs` replaces pair noise's own choice."""
    truth, classes = labels.codes.astype(np.int64), labels.classes
    weights = None
    if noise == "symmetric":
        wrong = (truth + rng.integers(1, classes, len(truth))) % classes
    elif noise == "cyclic":
        wrong = (truth + 1) % classes
    elif noise == "pair" and pairs:
        wrong = np.array([pairs.get(k, k) for k in range(classes)])[truth]
    elif noise == "pair":
        means = _class_means(rows, labels, runner)
        wrong = _nearest_other(ArrayRows(means), np.arange(classes), means, runner)["class"][truth]
    else:
        nearest = _nearest_other(rows, truth, _class_means(rows, labels, runner), runner)
        wrong = nearest["class"]
        weights = (np.argsort(np.argsort(-nearest["margin"], kind="stable")) + 1.0) ** 2
    movable = np.flatnonzero(wrong != truth)
    # The smallest of these keys are a weighted sample without replacement.
    keys = rng.exponential(size=len(movable)) / (1 if weights is None else weights[movable])
    moved = movable[np.argsort(keys)[: round(rate * len(movable))]]
    truth[moved] = wrong[moved]
    return truth


def _class_means(rows: Rows, labels: Labels, runner: Runner) -> Floats:
    scaling = Scaling.guess(probe(rows))
    sums = class_sums("Finding class means", rows, scaling, labels, runner)
    means: Floats = sums / labels.counts[:, None] / scaling.factor + scaling.centre
    return means


def _nearest_other(rows: Rows, codes: Ints, means: Floats, runner: Runner) -> np.ndarray:
    """For each row, the other `class` with the nearest mean, and by what `margin` its own is nearer."""
    return runner.gather("Comparing classes", rows, partial(_compare, means), codes, width=2 * len(means))


def _compare(means: Floats, block: Floats, codes: Ints) -> np.ndarray:
    centre, own = means.mean(axis=0), (np.arange(len(block)), codes)
    centred = means - centre
    nearness = (block - centre) @ centred.T - (centred**2).sum(axis=1) / 2
    own_nearness = nearness[own]
    nearness[own] = -np.inf
    result = np.empty(len(block), [("class", np.int64), ("margin", np.float64)])
    result["class"], result["margin"] = nearness.argmax(axis=1), own_nearness - nearness.max(axis=1)
    return result
