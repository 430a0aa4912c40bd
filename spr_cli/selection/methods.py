"""The choice of a method and its options, shared by the command line and the Python API."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from spr_cli.core.arrays import Floats
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.groups import Groups
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.decision import Cut, Decision, Scores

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
        grouped = {"groups": groups} if groups else {}
        return self.filter(rows, labels, self.settings, np.random.default_rng(seed), runner, **grouped)


def choose_method(name: str, options: Mapping[str, Any]) -> Method:
    """With those of the options that are its own, and its defaults for the rest."""
    given = {key: value for key, value in options.items() if key in OPTIONS[name]}
    if name == "weighted":
        return Method(name, WeightedSettings(**given), weighted_filter)
    # Imported here, since these need SciPy, which is slow to load.
    from spr_cli.published.authors import AuthorsSettings, authors_filter
    from spr_cli.published.knockoffs import KnockoffSettings, knockoff_filter
    from spr_cli.published.path.settings import PathSettings
    from spr_cli.published.spr import SprSettings, spr_filter

    if given.get("recipe") == "authors":
        return Method(name, AuthorsSettings(), authors_filter)
    path = PathSettings(**{key: given.pop(key) for key in PATH_OPTIONS if key in given})
    if name == "spr":
        return Method(name, SprSettings(**given, path=path), spr_filter)
    return Method(name, KnockoffSettings(**given, path=path), knockoff_filter)


def lost_classes(
    scores: Scores, cut: Cut, labels: Labels, fewest: int = FEWEST_CLEAN_ROWS, intervals: Floats | None = None
) -> list[Message]:
    """A warning of classes that keep far fewer rows than their noise explains, or than the other classes do."""
    if cut.refusal:
        return []
    kept = labels.count(cut.selected)
    judged = labels.counts - labels.count(scores.undecided)
    usual = judged * kept.sum() / max(judged.sum(), 1)
    noise = scores.class_noise_rates
    # A class that the features cannot tell from another looks like pure noise, so noise excuses only so much.
    due = usual if noise is None else np.fmax(judged * (1 - noise), LEAST_DUE * usual)
    if cut.class_fsr is not None and any(each.kind == "classes_not_proved" for each in cut.warnings):
        due = due * (cut.class_fsr > 0)  # the others lack answers and not features, as that warning says
    lost = np.flatnonzero((due >= fewest) & (kept < due / 2))
    if not len(lost):
        return []
    lost = lost[np.argsort(kept[lost] / judged[lost], kind="stable")]
    worst = lost[0]
    estimate = "" if noise is None or np.isnan(noise[worst]) else f", with an estimated {noise[worst]:.0%} wrong"
    if intervals is not None:
        estimate = ", with {:.0%} to {:.0%} wrong".format(*intervals[worst])
    text = (
        "These classes lose most of their rows: {classes}. {worst} keeps {kept:,} of {rows:,}{estimate}, so a model "
        "trained on the list may neglect it. Look at these classes' rows, or try features that tell them apart."
    )
    names = {"classes": labels.mention(lost), "worst": labels.mention([worst])}
    return [Message("lost_classes", text, **names, kept=int(kept[worst]), rows=int(judged[worst]), estimate=estimate)]
