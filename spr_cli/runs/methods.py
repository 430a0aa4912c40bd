"""The choice of a method and its options, shared by the command line and the Python API."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message, option
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.decision import Decision
from spr_cli.ranking.settings import ASSUMPTIONS

PATH_OPTIONS = ("penalty", "ridge", "dims", "intercept", "pieces")
OPTIONS = {
    "weighted": ("q", "min_confidence", "assume", "per_class"),
    "knockoffs": ("q", "recipe", "knockoff", "level", "per_class", "relax", "keep", *PATH_OPTIONS),
    "spr": ("keep", *PATH_OPTIONS),
}
THRESHOLD_OPTIONS = ("per_class", "level", "relax")  # these only say where a method cuts its own ranking
FEWEST_CLEAN_ROWS = 2  # a class with fewer has nothing to lose
LEAST_DUE = 0.8  # of the share that all rows keep

Filter = Callable[..., Decision]  # of rows, labels, its settings, a generator and a runner


@dataclass(frozen=True)
class Method:
    name: str
    settings: Any  # the method's own dataclass
    filter: Filter

    @property
    def q(self) -> float | None:
        return getattr(self.settings, "q", None)

    @property
    def options(self) -> dict[str, object]:
        """Every option in force, defaults included, as `choose_method` takes them."""
        options = asdict(self.settings)
        path = options.pop("path", {})
        return {name: value for name, value in (options | path).items() if name in OPTIONS[self.name]}

    def decide(
        self, rows: Rows, labels: Labels, seed: int, runner: Runner, *, groups: Groups | None = None
    ) -> Decision:
        if groups and self.name == "spr":
            text = "{option.groups} does not apply to the spr method, which splits no rows; leave it out."
            raise InputError.of("option_conflict", text)
        grouped = {"groups": groups} if groups else {}
        return self.filter(rows, labels, self.settings, np.random.default_rng(seed), runner, **grouped)


def choose_method(name: str, options: Mapping[str, Any]) -> Method:
    """Check the options that were given for a method, and fill in the rest."""
    if name not in OPTIONS:
        text = "{option.method} must be one of {choices}, not {value!r}."
        raise InputError.of("bad_option", text, choices=", ".join(OPTIONS), value=name)
    for key, value in options.items():
        if key not in OPTIONS[name]:
            text = "{given} does not apply to the {method} method; leave it out, or set {option.method} to {owners}."
            owners = " or ".join(method for method, known in OPTIONS.items() if key in known)
            raise InputError.of("option_conflict", text, given=as_given(key, value), method=name, owners=owners)
    check_q(options.get("q", 0.1))
    check_floor(options.get("min_confidence", 0))
    if (value := options.get("assume")) not in (None, *ASSUMPTIONS):
        text = "{option.assume} must be {choices}, not {value!r}."
        raise InputError.of("bad_option", text, choices=" or ".join(ASSUMPTIONS), value=value)
    return Method(name, *_load(name, dict(options)))


def as_given(name: str, value: object) -> Message:
    """An option for a message. A switch needs its value, since that decides its flag."""
    return option(name, value if isinstance(value, bool) else "")


def check_floor(value: float) -> None:
    if not 0 <= value < 1:
        text = "{option.min_confidence} must be at least 0 and below 1, not {value}."
        raise InputError.of("bad_option", text, value=value)


def check_q(q: float) -> float:
    if not 0 < q < 1:
        raise InputError.of(
            "bad_option", "{option.q} must be a share above 0 and below 1, such as 0.1, not {value}.", value=q
        )
    return q


def _load(name: str, given: dict[str, Any]) -> tuple[object, Filter]:
    if name == "weighted":
        return WeightedSettings(**given), weighted_filter
    # Imported here, since these need SciPy, which is slow to load.
    from spr_cli.published.authors import AuthorsSettings, authors_filter
    from spr_cli.published.knockoffs import KnockoffSettings, knockoff_filter
    from spr_cli.published.path.settings import PathSettings, check_choice
    from spr_cli.published.spr import SprSettings, spr_filter

    check_choice("recipe", given.get("recipe", "paper"), ("paper", "authors"))
    if given.get("recipe") == "authors":
        for key, value in given.items():
            if key != "recipe" and (key, value) != ("pieces", True):
                text = "{given} does not apply to {option.recipe:authors}, which has its own settings; leave it out."
                raise InputError.of("option_conflict", text, given=as_given(key, value))
        return AuthorsSettings(), authors_filter
    path = PathSettings(**{key: given.pop(key) for key in PATH_OPTIONS if key in given})
    if name == "spr":
        return SprSettings(**given, path=path), spr_filter
    return KnockoffSettings(**given, path=path), knockoff_filter


def lost_classes(decision: Decision, labels: Labels, fewest: int = FEWEST_CLEAN_ROWS) -> list[Message]:
    """A warning of classes that keep far fewer rows than their noise explains, or than the other classes do."""
    if decision.refusal:
        return []
    kept = labels.count(decision.selected)
    judged = labels.counts - labels.count(decision.undecided)
    usual = judged * kept.sum() / max(judged.sum(), 1)
    noise = decision.class_estimated_noise
    # A class that the features cannot tell from another looks like pure noise, so noise excuses only so much.
    due = usual if noise is None else np.fmax(judged * (1 - noise), LEAST_DUE * usual)
    lost = np.flatnonzero((due >= fewest) & (kept < due / 2))
    if not len(lost):
        return []
    lost = lost[np.argsort(kept[lost] / judged[lost], kind="stable")]
    worst = lost[0]
    estimate = "" if noise is None or np.isnan(noise[worst]) else f", with an estimated {noise[worst]:.0%} wrong"
    text = (
        "These classes lose most of their rows: {classes}. {worst} keeps {kept:,} of {rows:,}{estimate}, so a model "
        "trained on the list may neglect it. Look at these classes' rows, or try features that tell them apart."
    )
    names = {"classes": labels.mention(lost), "worst": labels.mention([worst])}
    return [Message("lost_classes", text, **names, kept=int(kept[worst]), rows=int(judged[worst]), estimate=estimate)]
