"""The user's own probabilities, handed to the one method that takes them."""

from dataclasses import replace
from functools import partial

from spr_cli.errors import InputError
from spr_cli.methods.registry import Method
from spr_cli.methods.weighted import weighted_filter
from spr_cli.runs.votes import ConsensusDataset
from spr_cli.sources.dataset import Dataset
from spr_cli.sources.probabilities import Probabilities


def with_probabilities(method: Method, probs: Probabilities | None, dataset: Dataset) -> Method:
    """`dataset` may have lost rows since the probabilities were matched to it."""
    if probs is None:
        return method
    if method.name != "weighted":
        text = "{option.probs} does not apply to the {method} method; leave it out, or set {option.method} to weighted."
        raise InputError.of("option_conflict", text, method=method.name)
    if isinstance(dataset, ConsensusDataset):
        raise InputError.of("option_conflict", "{option.probs} does not apply with {option.votes}; leave it out.")
    return replace(method, filter=partial(weighted_filter, probs=replace(probs.rows, index=dataset.index)))
