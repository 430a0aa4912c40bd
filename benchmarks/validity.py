"""Does the share of wrong labels stay under q? A study on embeddings whose true labels are known.

    python benchmarks/validity.py feats.h5 [more.h5 ...] --out study

Each file needs `features` and `true_labels`; any data sets under `human/` are studied as labels that people gave.
The first file gets every setting that it is large enough for. Each further file adds its own number of classes
and its people's labels. Runs are added to study/runs.csv as they end, so an interrupted study goes on from there.
It writes study/validity.csv, prints its tables, and draws study/validity.png.
"""

import argparse
import csv
import warnings
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from validity_cases import SMALL, Data, draw, settings
from validity_report import FIELDS, LEVELS, plot, read_summary, summarise, tables, write_summary

from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.knockoffs import KnockoffSettings, find_thresholds, run_knockoffs
from spr_cli.published.spr import SprSettings, spr_filter
from spr_cli.ranking import WeightedSettings, weighted_filter

SAMPLE_FILE = Path(__file__).parent.parent / "sample_data" / "feats.h5"
Lists = dict[float | None, np.ndarray]  # a mask for each level, or for None if the method has no level


def weighted(features: np.ndarray, labels: Labels, rng: np.random.Generator, runner: Runner) -> Lists:
    decision = weighted_filter(ArrayRows(features), labels, WeightedSettings(), rng, runner)
    cuts = {q: decision.cut.curve and decision.cut.curve.threshold_at(q) for q in LEVELS}
    return {
        q: np.zeros(len(features), bool) if cut is None else decision.scores.p_clean >= cut for q, cut in cuts.items()
    }


def knockoffs(features: np.ndarray, labels: Labels, rng: np.random.Generator, runner: Runner) -> Lists:
    published = KnockoffSettings()
    try:
        run = run_knockoffs(ArrayRows(features), labels, published, rng, runner)
    except InputError:
        return dict.fromkeys(LEVELS, np.zeros(len(features), bool))
    return {
        q: find_thresholds(run.statistics, labels, run.decision.scores.undecided, replace(published, q=q))[1]
        for q in LEVELS
    }


def spr(features: np.ndarray, labels: Labels, rng: np.random.Generator, runner: Runner) -> Lists:
    return {None: spr_filter(ArrayRows(features), labels, SprSettings(), rng, runner).cut.selected}


def cleanlab(features: np.ndarray, labels: Labels, rng: np.random.Generator, runner: Runner) -> Lists:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    with warnings.catch_warnings(action="ignore"):
        # Rows of length 1, as embeddings are usually given to a classifier.
        unit = features / np.linalg.norm(features, axis=1, keepdims=True)
        chances = cross_val_predict(LogisticRegression(), unit, labels.codes, cv=5, method="predict_proba")
        return {None: ~find_label_issues(labels.codes, chances, n_jobs=1)}


METHODS = {method.__name__: method for method in (weighted, knockoffs, spr, cleanlab)}


def load(path: Path) -> Data:
    with h5py.File(path) as file:
        classes, truth = np.unique(file["true_labels"][:], return_inverse=True)
        human = {name: np.searchsorted(classes, labels[:]) for name, labels in file.get("human", {}).items()}
        return Data(path.stem, file["features"][:], truth, human)


def measure(selected: np.ndarray, given: np.ndarray, truth: np.ndarray) -> list[object]:
    clean = given == truth
    due = np.bincount(truth[clean], minlength=truth.max() + 1)
    by_class = np.bincount(truth[clean & selected], minlength=len(due))[due > 0] / due[due > 0]
    fsr, recall = (selected & ~clean).sum() / max(selected.sum(), 1), (selected & clean).sum() / clean.sum()
    return [int(selected.sum()), f"{fsr:.5f}", f"{recall:.5f}", " ".join(f"{share:.3f}" for share in by_class)]


def study(files: list[Path], methods: list[str], repeats: tuple[int, int], log: Path, runner: Runner) -> None:
    with log.open("a+", newline="") as file:
        file.seek(0)
        done = {(run["data"], run["setting"], run["method"], int(run["seed"])) for run in csv.DictReader(file)}
        writer = csv.writer(file)
        if not file.tell():
            writer.writerow(FIELDS)
        for place, data in enumerate(map(load, files)):
            for setting in settings(data, brief=place > 0):
                for seed in range(repeats[setting.rows > SMALL]):
                    due = [name for name in methods if (data.name, str(setting), name, seed) not in done]
                    if not due:
                        continue
                    features, given, truth = draw(data, setting, seed)
                    names, codes = np.unique(given, return_inverse=True)
                    labels = Labels(codes.astype(np.int32), tuple(map(str, names)))
                    for name in due:
                        lists = METHODS[name](features, labels, np.random.default_rng(seed), runner)
                        head = [data.name, setting.group, str(setting), name, seed]
                        writer.writerows([*head, q, *measure(mask, given, truth)] for q, mask in lists.items())
                        done.add((data.name, str(setting), name, seed))
                        file.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="*", default=[SAMPLE_FILE])
    parser.add_argument("--out", type=Path, default=Path("build/validity"), help="a folder for the results")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--others", type=Path, help="an earlier validity.csv, for the methods that are not run")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--large-repeats", type=int, default=3, help=f"for settings of over {SMALL:,} rows")
    parser.add_argument("--jobs", type=int, default=Runner().jobs)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    study(args.files, args.methods, (args.repeats, args.large_repeats), args.out / "runs.csv", Runner(args.jobs))
    lines = summarise(args.out / "runs.csv")
    if args.others:
        lines += [line for line in read_summary(args.others) if line.method not in args.methods]
    write_summary(lines, args.out / "validity.csv")
    print(tables(lines))
    plot(lines, args.out / "validity.png")


if __name__ == "__main__":
    main()
