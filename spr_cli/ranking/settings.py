"""The options of the weighted filter. `choose_method` checks them."""

from dataclasses import dataclass

ASSUMPTIONS = {
    "hard-rows": "Wrong labels depend on the true class, and are commoner on rows whose class the features "
    "leave in doubt, but do not otherwise follow the features.",
    "class-noise": "Wrong labels depend on the true class alone, and do not follow the features.",
}


@dataclass(frozen=True)
class WeightedSettings:
    q: float = 0.1
    min_confidence: float = 0.5
    assume: str = "hard-rows"
    per_class: bool = False
