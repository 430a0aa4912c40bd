"""`corrupt`: the labels of a data set, with known noise."""

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.data import Dataset, StoredLabels
from spr_cli.runs.context import RunContext
from spr_cli.tuning.corruption import Noise, corrupt

ARROWS = (":", "->")


def run_corrupt(dataset: Dataset, noise: Noise, rate: float, pairs: list[str] | None, context: RunContext) -> Ints:
    """A code for every stored row. `pairs` hold the moves of pair noise, as FROM:TO."""
    moves = _read_pairs(pairs, dataset.given) if pairs else None
    # A stream of its own: the folds of `select` must not follow the noise when both have one seed.
    rng = np.random.default_rng([context.seed, *b"corrupt"])
    codes = dataset.stored_labels.copy()
    codes[dataset.index] = corrupt(dataset.rows, dataset.labels, noise, rate, rng, context.runner, moves)
    return codes


def _read_pairs(texts: list[str], given: StoredLabels) -> dict[int, int]:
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
