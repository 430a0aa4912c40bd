"""What every run is given beside its data."""

from dataclasses import dataclass, field

import numpy as np

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, Truth


@dataclass
class RunContext:
    """Each front end has a subclass, which shows a warning as soon as it is given."""

    runner: Runner
    seed: int = 0
    warnings: list[Message] = field(default_factory=list)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def warn(self, *messages: Message | None) -> None:
        for message in messages:
            if message and message not in self.warnings:
                self.warnings.append(message)
                self.show(message)

    def show(self, warning: Message) -> None:
        """By default a warning is only kept."""


def true_codes(truth: Truth | None, dataset: Dataset, context: RunContext) -> Ints | None:
    """The true labels of the usable rows, in the data set's codes; UNLABELLED where they are not known."""
    if truth is None:
        return None
    codes = truth.codes[dataset.index]
    context.warn(*truth.warnings)
    if unknown := np.count_nonzero(codes == UNLABELLED):
        text = "{rows:,} of {total:,} labelled rows have no true label, and are not measured."
        context.warn(Message("truth_missing", text, rows=unknown, total=len(codes)))
    return codes
