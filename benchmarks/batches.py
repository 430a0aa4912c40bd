"""Whether q holds in a new batch, by its size and noise, after a reference with true labels or one that spr cleaned.

python benchmarks/batches.py [FILE.h5 ...]     each with `features` and `true_labels`; by default, the sample
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from spr_cli.core.arrays import Floats, Ints
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.reference import Reference

SAMPLE = Path(__file__).parents[1] / "sample_data" / "feats.h5"
SETTINGS = WeightedSettings(q=0.05)
BATCHES = {10: 20, 50: 8, 300: 5}  # how many of each size
MOST_ROWS = 10_000


def noises(features: Floats, truth: Ints, rng: np.random.Generator) -> dict[str, Ints]:
    classes = int(truth.max()) + 1
    means = np.stack([features[truth == k].mean(axis=0) for k in range(classes)])
    nearest = np.linalg.norm(means[:, None] - means, axis=2).argsort(axis=1)[:, 1]
    other, draw = (truth + rng.integers(1, classes, len(truth))) % classes, rng.random(len(truth))
    return {
        "40% at random": np.where(draw < 0.4, other, truth),
        "30% to the nearest class": np.where(draw < 0.3, nearest[truth], truth),
    }


def lines(path: Path) -> Iterator[str]:
    rng, runner = np.random.default_rng(0), Runner()
    with h5py.File(path) as file:
        order = rng.permutation(len(file["features"]))[:MOST_ROWS]
        features, truth = file["features"][:][order].astype(np.float32), file["true_labels"][:][order].astype(int)
    names, earlier = tuple(map(str, range(truth.max() + 1))), np.arange(len(truth) // 2)
    noisy = noises(features, truth, rng)
    given = noisy["40% at random"]
    kept = weighted_filter(
        ArrayRows(features[earlier]), Labels(given[earlier], names), SETTINGS, rng, runner
    ).cut.selected
    for kind, rows, labels in (("true labels", earlier, truth), ("cleaned", earlier[kept], given)):
        reference = Reference.learn(ArrayRows(features[rows]), Labels(labels[rows], names), rng, runner)
        for noise, new in noisy.items():
            cells, warned = [], 0
            for size, count in BATCHES.items():
                figures = []
                for _ in range(count):
                    batch = rng.choice(np.arange(len(earlier), len(truth)), size, replace=False)
                    found = reference.judge(
                        ArrayRows(features[batch]), Labels(new[batch], names), SETTINGS, rng, runner
                    )
                    clean, listed = new[batch] == truth[batch], found.cut.selected
                    figures.append(
                        ((listed & ~clean).sum() / max(listed.sum(), 1), (listed & clean).sum(), clean.sum())
                    )
                    warned += len(found.scores.warnings) > len(reference.model.warnings)
                fsr, hits, right = np.mean(figures, axis=0)
                cells.append(f"{fsr:.3f}, {hits / right:.2f}")
            yield f"| {kind} | {noise} | {' | '.join(cells)} | {warned} of {sum(BATCHES.values())} |"


if __name__ == "__main__":
    for data in map(Path, sys.argv[1:] or [SAMPLE]):
        print(f"{data.name}: mean FSR, recall, at q = {SETTINGS.q}\n")
        print(f"| Reference | Wrong labels in the batch | {' | '.join(f'{size} rows' for size in BATCHES)} | Warned |")
        print("|---|---|" + "--:|" * (len(BATCHES) + 1))
        for line in lines(data):
            print(line, flush=True)
