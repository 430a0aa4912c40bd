"""The options of the weighted filter."""

from dataclasses import dataclass

from spr_cli.errors import InputError

ASSUMPTIONS = {
    "hard-rows": "Wrong labels depend on the true class, and may be commoner on hard rows, "
    "but do not otherwise follow the features.",
    "class-noise": "Wrong labels depend on the true class alone, and do not follow the features.",
}


@dataclass(frozen=True)
class WeightedSettings:
    q: float = 0.1
    min_confidence: float = 0.5
    assume: str = "hard-rows"
    per_class: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.q < 1:
            raise InputError(f"--q is a share strictly between 0 and 1, such as 0.1, not {self.q:g}.")
        if not 0 <= self.min_confidence < 1:
            raise InputError(f"--min-confidence is a chance from 0 to just under 1, not {self.min_confidence:g}.")
        if self.assume not in ASSUMPTIONS:
            raise InputError(f"--assume is {' or '.join(ASSUMPTIONS)}, not {self.assume!r}.")
