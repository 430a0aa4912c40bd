"""The user's own probabilities, handed to the methods that take them."""

from dataclasses import replace
from functools import partial

from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data.dataset import Dataset
from spr_cli.data.probabilities import Probabilities
from spr_cli.runs.consensus_dataset import ConsensusDataset
from spr_cli.runs.methods import Method


def with_probabilities(method: Method, probs: Probabilities | None, dataset: Dataset) -> Method:
    rows = probabilities_for(method, probs, dataset)
    return method if rows is None else replace(method, filter=partial(method.filter, probs=rows))


def probabilities_for(method: Method, probs: Probabilities | None, dataset: Dataset) -> Rows | None:
    """`dataset` may have lost rows since the probabilities were matched to it."""
    if probs is None:
        return None
    if method.options.get("knockoff") == "random":
        text = (
            "{option.probs} does not apply to the knockoffs method with random knockoffs; "
            "add {option.knockoff:confident} or {option.recipe:authors}, or leave it out."
        )
        raise InputError.of("option_conflict", text)
    if method.name == "spr":
        text = "{option.probs} does not apply to the {method} method; leave it out, or set {option.method} to weighted."
        raise InputError.of("option_conflict", text, method=method.name)
    if isinstance(dataset, ConsensusDataset):
        raise InputError.of("option_conflict", "{option.probs} does not apply with {option.votes}; leave it out.")
    return replace(probs.rows, index=dataset.index)
