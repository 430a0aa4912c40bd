"""Fit α, the default method's one fitted constant, on labels with real errors.

    python benchmarks/constants.py cifar10.h5:single,worst labelme.h5 --test trec.h5

Each file needs `features`, `true_labels`, and label sets under `human/`; FILE:A,B takes only those sets. α is the
least at which neither the FSR nor the noise rate is underestimated, on average over the sets. Each file's figures come
from an α fitted to the other files, since the sets of one file share their rows. --test sets are never fitted to.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings
from spr_cli.ranking.constants import ALPHA
from spr_cli.ranking.folds import FoldAssignment, assign_folds
from spr_cli.ranking.judge import Assigned, judge
from spr_cli.ranking.model import Model, fit_model
from spr_cli.ranking.noise.hard_rows import unevenness

GRID = np.linspace(0, 1, 11)
FIGURES = ("Noise rate", "Estimated", "FSR", "Estimated", "Recall")


@dataclass(frozen=True)
class LabelSet:
    file: str
    name: str
    labels: Labels
    clean: np.ndarray
    assigned: FoldAssignment
    model: Model

    def figures(self, alpha: float, q: float, runner: Runner) -> np.ndarray:
        noise = self.model.noise
        hard_rows = replace(noise.hard_rows, alpha=alpha * unevenness(noise.anchors))
        model = replace(self.model, noise=replace(noise, hard_rows=hard_rows))
        decision = judge(model, Assigned(self.assigned, self.assigned.rows), self.labels, WeightedSettings(q), runner)
        kept = self.clean[decision.cut.selected]
        rates = 1 - self.clean.mean(), decision.scores.noise_rate or 0
        levels = (~kept).sum() / max(len(kept), 1), decision.cut.estimated_fsr or 0
        return np.array([*rates, *levels, kept.sum() / self.clean.sum()])


def label_sets(sources: list[str], most: int, seed: int, runner: Runner) -> Iterator[LabelSet]:
    for source in sources:
        path, _, names = (source, "", "") if Path(source).exists() else source.rpartition(":")
        with h5py.File(path) as file:
            rows = np.sort(np.random.default_rng(seed).permutation(len(file["features"]))[:most])
            features, truth = ArrayRows(file["features"][:][rows]), file["true_labels"][:][rows]
            for name in names.split(",") if names else file["human"]:
                given = file["human"][name][:][rows]
                values, codes = np.unique(given, return_inverse=True)
                labels = Labels(codes.astype(np.int32), tuple(map(str, values)))
                assigned = assign_folds(features, labels, np.random.default_rng(seed), runner)
                model = fit_model(assigned, labels, runner)
                yield LabelSet(Path(path).stem, name, labels, given == truth, assigned, model)


def fit_alpha(figures: np.ndarray) -> float:
    """From sets by GRID by FIGURES."""
    noise, estimated_noise, fsr, estimated_fsr, _ = figures.mean(axis=0).T
    surplus = np.minimum(estimated_noise - noise, estimated_fsr - fsr)
    return float(np.interp(0, np.maximum.accumulate(surplus), GRID))


def print_table(lines: list[tuple[LabelSet, float]], q: float, runner: Runner) -> None:
    print(f"\n| Labels | Rows | α | {' | '.join(FIGURES)} |\n|---|{'--:|' * (2 + len(FIGURES))}")
    table = np.array([one.figures(alpha, q, runner) for one, alpha in lines])
    for (one, alpha), figures in zip(lines, table, strict=True):
        print(f"| {one.file}, {one.name} | {len(one.clean):,} | {alpha:.2f} |", *(f"{x:.3f} |" for x in figures))
    print("| Mean | | |", *(f"{x:.3f} |" for x in table.mean(axis=0)))
    miss, over = np.abs(table[:, 0] - table[:, 1]).mean(), np.count_nonzero(table[:, 2] > q)
    print(f"\nThe noise rate is off by {miss:.3f} on average, and {over} of {len(lines)} sets are over q.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", help="the label sets to fit on, from at least two files")
    parser.add_argument("--test", nargs="+", action="append", default=[], help="others, for a table at today's α")
    parser.add_argument("--rows", type=int, default=10_000, help="the most that are drawn from a file")
    parser.add_argument("--q", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=Runner().jobs)
    args = parser.parse_args()
    if len({Path(source.partition(".h5")[0]) for source in args.files}) < 2:
        parser.error("give at least two files, so that one can be left out")
    runner = Runner(args.jobs)
    sets = list(label_sets(args.files, args.rows, args.seed, runner))
    figures = np.array([[one.figures(alpha, args.q, runner) for alpha in GRID] for one in sets])
    print(f"Fitted to all {len(sets)} sets, α is {fit_alpha(figures):.3f}. The method uses {ALPHA}.")
    files = np.array([one.file for one in sets])
    print_table([(one, fit_alpha(figures[files != one.file])) for one in sets], args.q, runner)
    for sources in args.test:
        print_table([(one, ALPHA) for one in label_sets(sources, args.rows, args.seed, runner)], args.q, runner)


if __name__ == "__main__":
    main()
