"""The settings of the validity study: a base case, and one thing varied at a time.

A setting has 10 classes and the full embedding unless its name says otherwise. Each repeat draws new rows and classes,
and new noise as `spr corrupt` makes it. In a long tail, the largest class is 30 times the smallest. Fewer features are
a random projection of the embedding, and random features are pure noise. Of people's labels, `aggregate` is the
majority of three, `single` is one person's, and `worst` is a wrong one wherever any of the three was wrong.
"""

from dataclasses import dataclass, replace

import numpy as np

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.corruption import corrupt

BASE_ROWS, BASE_CLASSES, ROWS_PER_CLASS = 3000, 10, 50
TAIL = 30  # the largest class over the smallest
SMALL = 5000  # settings with more rows than this get fewer repeats


@dataclass(frozen=True)
class Data:
    name: str
    features: np.ndarray
    truth: np.ndarray
    human: dict[str, np.ndarray]  # labels that people gave, by name

    @property
    def classes(self) -> int:
        return int(self.truth.max()) + 1


@dataclass(frozen=True)
class Setting:
    group: str
    noise: str  # a kind that `spr corrupt` makes, or the name of people's labels
    rate: float | None
    rows: int
    classes: int
    tail: bool = False
    dims: int | None = None  # random projections; 0 is features that say nothing

    def __str__(self) -> str:
        words = [self.noise if self.rate is None else f"{self.noise} {self.rate:.0%}", f"{self.rows:,} rows"]
        words += [f"{self.classes} classes"] * (self.classes != BASE_CLASSES) + ["long tail"] * self.tail
        if self.dims is not None:
            words.append(f"{self.dims} features" if self.dims else "random features")
        return ", ".join(words)


def settings(data: Data, brief: bool) -> list[Setting]:
    """`brief` keeps only what a further file adds: its own number of classes, and its people's labels."""
    total, classes = len(data.truth), data.classes
    base = Setting("", "", None, min(BASE_ROWS, total), min(BASE_CLASSES, classes))
    whole = replace(base, classes=classes, rows=min(max(BASE_ROWS, ROWS_PER_CLASS * classes), total))

    def both(group: str, start: Setting = base, **change: object) -> list[Setting]:
        kinds = ("symmetric", 0.4 if change.get("classes") != 2 else 0.2), ("pair", 0.3)
        return [replace(start, group=group, noise=noise, rate=rate, **change) for noise, rate in kinds]

    people = [replace(whole, group="people", noise=name) for name in data.human]
    many = both("classes", whole) if classes > BASE_CLASSES else []
    if brief:
        return many + people
    rates = {"symmetric": (0, 0.2, 0.4, 0.6, 0.8), "pair": (0.1, 0.3, 0.45), "cyclic": (0.2, 0.4, 0.8)}
    found = [
        replace(base, group=noise if rate < 0.5 or noise == "symmetric" else "outvoted", noise=noise, rate=rate)
        for noise, some in (rates | {"instance": (0.1, 0.3)}).items()
        for rate in some
    ]
    found += [setting for few in (2, 4) if few < classes for setting in both("classes", classes=few)] + many
    found += both("tail", tail=True)
    found += [setting for rows in (200, 1000, 50_000) if rows <= total for setting in both("rows", rows=rows)]
    found += [setting for dims in (64, 16, 0) for setting in both("features", dims=dims)]
    for setting in people:
        found += [setting] + [replace(setting, rows=total)] * (total > SMALL)
    if people and classes > 2:
        found += [replace(people[-1], classes=2), replace(people[-1], dims=32)]
    return found


def draw(data: Data, setting: Setting, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, given labels and true labels for one repeat."""
    rng = np.random.default_rng([seed, setting.rows, setting.classes])
    place = rng.permutation(data.classes)
    truth = place[data.truth]
    given = place[data.human[setting.noise]] if setting.rate is None else truth
    pool = np.flatnonzero((truth < setting.classes) & (given < setting.classes))
    weights = float(TAIL) ** (-truth[pool] / (setting.classes - 1) * setting.tail)
    rows = np.sort(pool[np.argsort(rng.exponential(size=len(pool)) / weights)[: setting.rows]])
    features, truth, given = data.features[rows].astype(np.float32), truth[rows], given[rows]
    if setting.rate is not None:
        present, truth = np.unique(truth, return_inverse=True)
        labels = Labels(truth, tuple(map(str, present)))
        given = corrupt(ArrayRows(features), labels, setting.noise, setting.rate, rng, Runner(1))
    if setting.dims == 0:
        features = rng.standard_normal((len(rows), 64), dtype=np.float32)
    elif setting.dims:
        features = features @ rng.standard_normal((features.shape[1], setting.dims), dtype=np.float32)
    return features, given, truth
