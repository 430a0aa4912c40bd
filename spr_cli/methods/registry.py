"""The choice of a method and its options, shared by the command line and the Python API."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from spr_cli.errors import InputError
from spr_cli.labels import Labels
from spr_cli.methods.decision import Decision
from spr_cli.methods.weighted import WeightedSettings, weighted_filter
from spr_cli.methods.weighted.settings import ASSUMPTIONS
from spr_cli.rows import Rows
from spr_cli.runtime.passes import Runner

PATH_OPTIONS = ("penalty", "ridge", "dims", "intercept", "pieces")
OPTIONS = {
    "weighted": ("q", "min_confidence", "assume", "per_class"),
    "knockoffs": ("q", "knockoff", "level", "per_class", "relax", "keep", *PATH_OPTIONS),
    "spr": ("keep", *PATH_OPTIONS),
}
FEWEST_CLEAN_ROWS = 2  # a class with fewer has nothing to lose
LEAST_DUE = 0.8  # of the share that all rows keep

Filter = Callable[[Rows, Labels, Any, np.random.Generator, Runner], Decision]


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

    def decide(self, rows: Rows, labels: Labels, seed: int, runner: Runner) -> Decision:
        decision = self.filter(rows, labels, self.settings, np.random.default_rng(seed), runner)
        return replace(decision, warnings=(*decision.warnings, *lost_classes(decision, labels)))


def choose_method(name: str, options: Mapping[str, object], spell: Callable[[str], str] = str) -> Method:
    """Check a method's options. None means not given. `spell` writes an option's name as its caller knows it."""
    if name not in OPTIONS:
        raise InputError(f"{spell('method')} must be one of {', '.join(OPTIONS)}, not {name!r}.")
    given: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if option not in OPTIONS[name]:
            owners = " or ".join(method for method, known in OPTIONS.items() if option in known)
            way_out = f"leave it out, or set {spell('method')} to {owners}" if owners else "no method has it"
            raise InputError(f"{spell(option)} does not apply to the {name} method; {way_out}.")
    _check_values(given, spell)
    return Method(name, *_load(name, given))


def _check_values(given: Mapping[str, Any], spell: Callable[[str], str]) -> None:
    if "q" in given and not 0 < given["q"] < 1:
        raise InputError(f"{spell('q')} must be a share above 0 and below 1, such as 0.1, not {given['q']}.")
    if "min_confidence" in given and not 0 <= given["min_confidence"] < 1:
        raise InputError(f"{spell('min_confidence')} must be at least 0 and below 1, not {given['min_confidence']}.")
    if "assume" in given and given["assume"] not in ASSUMPTIONS:
        raise InputError(f"{spell('assume')} must be {' or '.join(ASSUMPTIONS)}, not {given['assume']!r}.")


def _load(name: str, given: dict[str, Any]) -> tuple[object, Filter]:
    if name == "weighted":
        return WeightedSettings(**given), weighted_filter
    # Imported here, since these need SciPy, which is slow to load.
    from spr_cli.methods.published.knockoffs import KnockoffSettings, knockoff_filter
    from spr_cli.methods.published.path.settings import PathSettings
    from spr_cli.methods.published.spr import SprSettings, spr_filter

    path = PathSettings(**{option: given.pop(option) for option in PATH_OPTIONS if option in given})
    if name == "spr":
        return SprSettings(**given, path=path), spr_filter
    return KnockoffSettings(**given, path=path), knockoff_filter


def lost_classes(decision: Decision, labels: Labels) -> list[str]:
    """A warning of classes that keep far fewer rows than their noise explains, or than the other classes do."""
    if decision.refusal:
        return []
    kept = np.bincount(labels.codes[decision.selected], minlength=labels.classes)
    judged = labels.counts - np.bincount(labels.codes[decision.undecided], minlength=labels.classes)
    usual = judged * kept.sum() / max(judged.sum(), 1)
    noise = decision.class_estimated_noise
    # A class that the features cannot tell from another looks like pure noise, so noise excuses only so much.
    due = usual if noise is None else np.fmax(judged * (1 - noise), LEAST_DUE * usual)
    lost = np.flatnonzero((due >= FEWEST_CLEAN_ROWS) & (kept < due / 2))
    if not len(lost):
        return []
    lost = lost[np.argsort(kept[lost] / judged[lost], kind="stable")]
    worst = lost[0]
    estimate = "" if noise is None or np.isnan(noise[worst]) else f", with an estimated {noise[worst]:.0%} wrong"
    return [
        f"These classes lose most of their rows: {labels.mention(lost)}. "
        f"{labels.mention([worst])} keeps {kept[worst]:,} of {judged[worst]:,}{estimate}, so a model trained on the "
        "list may neglect it. Look at these classes' rows, or try features that tell them apart."
    ]
