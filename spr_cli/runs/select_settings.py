"""The options of `select`, checked before any data is read."""

from dataclasses import dataclass
from typing import Any

from spr_cli.checking.proof import Guarantee, checked_confidence
from spr_cli.errors import InputError
from spr_cli.methods.registry import THRESHOLD_OPTIONS, Method, as_given, check_q, choose_method


@dataclass(frozen=True)
class SelectSettings:
    method: Method
    guarantee: Guarantee | None = None  # with checked rows, it takes the place of the method's own threshold
    max_noise: float | None = None
    min_selected: float | None = None  # rows, or below 1 a share of the labelled rows

    @property
    def q(self) -> float | None:
        return self.guarantee.q if self.guarantee else self.method.q

    @property
    def options(self) -> dict[str, object]:
        """Every option in force, defaults included."""
        options = self.method.options
        if self.guarantee:
            options = {name: value for name, value in options.items() if name not in THRESHOLD_OPTIONS}
            options |= {name: value for name, value in vars(self.guarantee).items() if name in options}
            options |= {"q": self.guarantee.q, "confidence": self.guarantee.confidence}
        return options | {"max_noise": self.max_noise, "min_selected": self.min_selected}


def select_settings(
    method: str = "weighted",
    *,
    verified: bool = False,
    confidence: float | None = None,
    max_noise: float | None = None,
    min_selected: float | None = None,
    **options: Any,
) -> SelectSettings:
    """`options` are those of the method that were given."""
    guarantee = None
    if verified:
        guarantee = _guarantee(options, confidence)
        if method == "spr":
            options.pop("q", None)
    elif confidence is not None:
        text = "{option.confidence} applies only with {option.verified}; add that, or leave it out."
        raise InputError.of("option_conflict", text)
    settings = SelectSettings(choose_method(method, options), guarantee, max_noise, min_selected)
    if max_noise is not None and method != "weighted":
        text = "{option.max_noise} does not apply to the {method} method, which gives no estimate; leave it out."
        raise InputError.of("option_conflict", text, method=method)
    if not (0 <= (max_noise or 0) <= 1 and (min_selected or 0) >= 0):
        raise InputError.of(
            "bad_option", "{option.max_noise} is a share from 0 to 1, and {option.min_selected} 0 or more."
        )
    return settings


def _guarantee(options: dict[str, Any], confidence: float | None) -> Guarantee:
    """q then applies to every method, and there is no floor on p_clean unless one is given."""
    for name in THRESHOLD_OPTIONS:
        if name in options:
            text = "{given} does not apply with {option.verified}, which cuts one ranking; leave it out."
            raise InputError.of("option_conflict", text, given=as_given(name, options[name]))
    return Guarantee(check_q(options.get("q", 0.1)), checked_confidence(confidence), options.get("min_confidence", 0.0))
