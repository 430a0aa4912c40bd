"""Labels with known noise, for trying a method on."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Literal

import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.linear.scaling import Scaling, probe
from spr_cli.core.linear.sums import class_sums
from spr_cli.core.rows import ArrayRows, Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import StoredLabels
from spr_cli.targets.target import OpenTarget

ARROWS = (":", "->")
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


def corrupt_open(target: OpenTarget, codes: Ints, rate: float, rng: np.random.Generator) -> Ints:
    """The same for tags or numbers."""
    noisy, moved = codes.copy(), rng.permutation(len(codes))[: round(rate * len(codes))]
    noisy[moved] = target.wrong_labels(codes[moved], codes, rng)
    if stuck := np.count_nonzero(noisy[moved] == codes[moved]):
        text = (
            "For {stuck:,} of the {rows:,} labels to change, no other lies beyond the tolerance; "
            "give a smaller {option.tolerance}."
        )
        raise InputError.of("bad_option", text, stuck=stuck, rows=len(moved))
    return noisy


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


def read_pairs(texts: Iterable[str], given: StoredLabels) -> dict[int, int]:
    """The moves of pair noise, from texts such as cat:dog,dog:cat."""
    moves: dict[int, int] = {}
    for listed in texts:
        whole = _readings(listed, given)  # a class name may itself hold a comma
        for item in [listed] if whole else listed.split(","):
            source, target = _read_pair(item, given)
            if source == target or moves.setdefault(source, target) != target:
                text = "{option.map} must move {name!r} to exactly one other class; mend {item!r}."
                raise InputError.of("bad_option", text, name=given.names[source], item=item)
    return moves


def _read_pair(item: str, given: StoredLabels) -> tuple[int, int]:
    found = _readings(item, given)
    if len(found) != 1:
        classes = given.labels.mention(range(given.labels.classes))
        fault = "can be read in several ways; try FROM->TO" if found else "is not FROM:TO with two of the classes"
        text = "In {option.map}, {item!r} {fault}. The classes are {classes}."
        raise InputError.of("bad_option", text, item=item, fault=fault, classes=classes)
    return found.pop()


def _readings(item: str, given: StoredLabels) -> set[tuple[int, int]]:
    """Every way to cut the text into two classes, since their names may hold colons too."""
    cuts = [
        (item[:at], item[at + len(arrow) :])
        for arrow in ARROWS
        for at in range(len(item))
        if item.startswith(arrow, at)
    ]
    codes = [(given.code_of(source), given.code_of(target)) for source, target in cuts]
    return {(source, target) for source, target in codes if source is not None and target is not None}
