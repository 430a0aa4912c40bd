"""The settings of `select`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spr_cli.answers.proof import Guarantee
from spr_cli.selection.methods import THRESHOLD_OPTIONS, Method, choose_method


@dataclass(frozen=True)
class SelectSettings:
    method: Method
    guarantee: Guarantee | None = None  # with checked rows, it takes the place of the method's own threshold
    max_noise: float | None = None
    min_selected: float | None = None  # rows, or below 1 a share of the labelled rows
    drop_outliers: bool = False

    @property
    def q(self) -> float | None:
        return self.guarantee.q if self.guarantee else self.method.q

    @property
    def options(self) -> dict[str, object]:
        """Every option in force, defaults included."""
        options = self.method.options
        if self.guarantee:
            options = {name: value for name, value in options.items() if name not in THRESHOLD_OPTIONS}
            options |= {
                "q": self.guarantee.q,
                "min_confidence": self.guarantee.min_confidence,
                "confidence": self.guarantee.confidence,
                "guarantee": self.guarantee.kind,
            }
            options |= {"per_class": True} if self.guarantee.per_class else {}
        options |= {"drop_outliers": True} if self.drop_outliers else {}
        return options | {"max_noise": self.max_noise, "min_selected": self.min_selected}


def select_settings(options: Mapping[str, Any]) -> SelectSettings:
    """From the options that were given. With a sample, q and the floor apply to every method."""
    get, promise = options.get, None
    if get("verified"):
        levels = get("q", 0.1), get("confidence", 0.95), get("min_confidence", 0.5)
        promise = Guarantee(get("guarantee", "confident"), *levels, bool(get("per_class")))
    method = choose_method(get("method", "weighted"), options)
    return SelectSettings(method, promise, get("max_noise"), get("min_selected"), get("drop_outliers", False))
