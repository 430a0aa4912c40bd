"""The options of `select`, checked before any data is read."""

from dataclasses import dataclass
from typing import Any, get_args

from spr_cli.answers.proof import Guarantee, GuaranteeKind, checked_confidence
from spr_cli.core.errors import InputError
from spr_cli.core.messages import option
from spr_cli.runs.methods import THRESHOLD_OPTIONS, Method, as_given, check_floor, check_q, choose_method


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
        options |= {"drop_outliers": True} if self.drop_outliers else {}
        return options | {"max_noise": self.max_noise, "min_selected": self.min_selected}


def select_settings(
    method: str = "weighted",
    *,
    verified: bool = False,
    guarantee: GuaranteeKind | None = None,
    confidence: float | None = None,
    max_noise: float | None = None,
    min_selected: float | None = None,
    drop_outliers: bool = False,
    **options: Any,
) -> SelectSettings:
    """`options` are those of the method that were given."""
    promise = None
    if verified:
        promise = _guarantee(guarantee or "confident", options, confidence)
        if method == "spr" or options.get("recipe") == "authors":
            options.pop("q", None)
    elif guarantee or confidence is not None:
        text = "{given} applies only with {option.verified}; add that, or leave it out."
        raise InputError.of("option_conflict", text, given=option("guarantee" if guarantee else "confidence"))
    settings = SelectSettings(choose_method(method, options), promise, max_noise, min_selected, drop_outliers)
    if max_noise is not None and method != "weighted":
        text = "{option.max_noise} does not apply to the {method} method, which gives no estimate; leave it out."
        raise InputError.of("option_conflict", text, method=method)
    if not (0 <= (max_noise or 0) <= 1 and (min_selected or 0) >= 0):
        raise InputError.of(
            "bad_option", "{option.max_noise} is a share from 0 to 1, and {option.min_selected} 0 or more."
        )
    return settings


def _guarantee(kind: GuaranteeKind, options: dict[str, Any], confidence: float | None) -> Guarantee:
    """q then applies to every method, and so does the floor on p_clean."""
    for name in THRESHOLD_OPTIONS:
        if name in options:
            text = "{given} does not apply with {option.verified}, which cuts one ranking; leave it out."
            raise InputError.of("option_conflict", text, given=as_given(name, options[name]))
    check_floor(options.get("min_confidence", 0))
    if kind not in get_args(GuaranteeKind):
        raise InputError.of(
            "bad_option", "{option.guarantee} must be confident or expected, not {value!r}.", value=kind
        )
    return Guarantee(
        kind, check_q(options.get("q", 0.1)), checked_confidence(confidence), options.pop("min_confidence", 0.5)
    )
