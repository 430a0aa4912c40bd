"""What every run is given beside its data."""

from dataclasses import dataclass, field

import numpy as np

from spr_cli.core.messages import Message
from spr_cli.core.runtime.passes import Runner


@dataclass
class RunContext:
    """A subclass shows a warning as soon as it is given."""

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
