"""How good is the consensus of several annotators, and does q hold on it?

    python benchmarks/votes.py                  # simulated annotators of the sample
    python benchmarks/votes.py crowd.h5 ...     # files with `features`, `votes` (-1 for none) and `true_labels`

docs/evidence.md shows a part of its table. Each figure is a mean over the seeds, which draw the votes that are used.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import spr_cli
from spr_cli.core.arrays import Floats, Ints

SAMPLE = Path(__file__).parent.parent / "sample_data" / "feats.h5"
LEVELS = (0.05, 0.1)
ANNOTATORS, MOST_VOTES = 60, 3
Draw = Callable[[np.random.Generator], Ints]


def thinned(votes: Ints, rng: np.random.Generator) -> Ints:
    """At most a few votes a row."""
    order = np.where(votes >= 0, rng.random(votes.shape), 2).argsort(axis=1).argsort(axis=1)
    return np.where(order < MOST_VOTES, votes, -1)


def simulated(features: Floats, truth: Ints, together: bool, rng: np.random.Generator) -> Ints:
    """Annotators of mixed skill. `together`, they all see a row alike, and may take it for a class that it is near."""
    classes, shape = int(truth.max()) + 1, (len(truth), ANNOTATORS)
    seen = truth
    if together:
        centres = np.stack([features[truth == k].mean(axis=0) for k in range(classes)])
        near = features @ centres.T - (centres**2).sum(axis=1) / 2
        near = (near - near.mean(axis=1, keepdims=True)) / near.std(axis=1).mean()
        seen = (1.5 * near + 2.2 * np.eye(classes)[truth] + rng.standard_normal(near.shape)).argmax(axis=1)
    careful = rng.random(shape) < rng.beta(3, 1.5, ANNOTATORS)
    return thinned(np.where(careful, seen[:, None], rng.integers(classes, size=shape)), rng)


def cases(paths: list[Path]) -> Iterator[tuple[str, Floats, Ints, Draw]]:
    for path in paths or [SAMPLE]:
        with h5py.File(path) as file:
            features, truth = file["features"][:].astype(np.float32), file["true_labels"][:]
            votes = file["votes"][:] if "votes" in file else None
        if votes is not None:
            yield path.stem, features, truth, partial(thinned, votes)
            continue
        for together in (False, True):
            name = f"{path.stem}, simulated, erring {'together' if together else 'apart'}"
            yield name, features, truth, partial(simulated, features, truth, together)


def figures(features: Floats, truth: Ints, votes: Ints) -> list[float]:
    counts = np.stack([(votes == k).sum(axis=1) for k in range(int(truth.max()) + 1)], axis=1)
    tied = counts == counts.max(axis=1, keepdims=True)
    majority = np.mean(tied[np.arange(len(truth)), truth] / tied.sum(axis=1))
    results = [spr_cli.select(features, votes=votes, q=q) for q in LEVELS]
    naive = spr_cli.select(features, votes=votes, q=LEVELS[0], assume="class-noise")
    right = results[0].consensus == truth
    found = [majority, right.mean()]
    for result in results:
        found += [1 - right[result.indices].mean(), right[result.indices].sum() / right.sum()]
    return [*found, 1 - right[naive.indices].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", spr_cli.SprWarning)
    columns = ["Majority", "Consensus", *(f"{name}, q = {q}" for q in LEVELS for name in ("FSR", "Recall"))]
    columns.append(f"FSR, q = {LEVELS[0]}, `class-noise`")
    print("| Votes |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name, features, truth, draw in cases(args.files):
        runs = [figures(features, truth, draw(np.random.default_rng(seed))) for seed in range(args.seeds)]
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in np.mean(runs, axis=0)), "|", flush=True)


if __name__ == "__main__":
    main()
