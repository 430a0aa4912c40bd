"""Ordinary tables: are boosted trees better for training on spr's list, and how long does the list take?

    python benchmarks/tables.py                                          # the time, on a generated table
    python benchmarks/tables.py sample_data/penguins.csv:species ...     # the accuracy, on files with their labels

Each repeat holds out a third of a table, and gives a fifth of the other labels another class at random. Trees are
trained on each list, and tested on the held-out labels as the file has them. A ± is the standard error of the
difference from spr. cleanlab gets five folds of the same trees. It fails if another list beats spr's accuracy by
more than that, or if spr takes over half of cleanlab's time. It needs the extra `bench`.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import cross_val_predict, train_test_split
from speed_runs import Cost, run, spr

LISTS = ("`spr`", "All rows", "cleanlab", "`spr --assume class-noise`", "Only the right labels")
NOISE = 0.2
MOST_TIME = 0.5  # of cleanlab's
RACES = 3
MOST_CATEGORIES = 255  # that scikit-learn's trees take


def trees(weights: str | None = None) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(categorical_features="from_dtype", class_weight=weights, random_state=0)


def prepared(table: pd.DataFrame) -> pd.DataFrame:
    """As a careful user would give it to trees: with text as categories, and without identifiers."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    unique = [name for name in table if table[name].dtype.kind != "f" and table[name].is_unique]
    varied = [name for name in texts if texts[name].nunique() > min(MOST_CATEGORIES, texts[name].count() / 2)]
    return table.astype(dict.fromkeys(texts, "category")).drop(columns=[*unique, *varied])


def cleanlab(features: pd.DataFrame, given: np.ndarray) -> np.ndarray:
    chances = cross_val_predict(trees(), features, given, cv=5, method="predict_proba")
    return ~find_label_issues(given, chances, n_jobs=1)


def flipped(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    classes = truth.max() + 1
    return np.where(rng.random(len(truth)) < NOISE, (truth + rng.integers(1, classes, len(truth))) % classes, truth)


def repeat(table: pd.DataFrame, truth: np.ndarray, seed: int) -> list[tuple[float, ...]]:
    """For each of LISTS: the accuracy, the balanced one, the same with class weights, the FSR and the recall."""
    import spr_cli

    train, test = train_test_split(np.arange(len(truth)), test_size=1 / 3, stratify=truth, random_state=seed)
    features, given = prepared(table), flipped(truth[train], np.random.default_rng(seed))
    right, figures = given == truth[train], []
    ours, wider = (spr_cli.select(table.iloc[train], given, assume=each).selected for each in (None, "class-noise"))
    for kept in (ours, np.ones(len(train), bool), cleanlab(features.iloc[train], given), wider, right):
        models = (trees(weights).fit(features.iloc[train[kept]], given[kept]) for weights in (None, "balanced"))
        predicted = [model.predict(features.iloc[test]) for model in models]
        balanced = (balanced_accuracy_score(truth[test], each) for each in predicted)
        figures.append(
            (accuracy_score(truth[test], predicted[0]), *balanced, 1 - right[kept].mean(), kept[right].mean())
        )
    return figures


def compare(sources: list[str], repeats: int) -> bool:
    holds = True
    print("| Table | List | Accuracy | Balanced | With class weights | FSR | Recall |\n|---|---|--:|--:|--:|--:|--:|")
    for file, _, label in (source.rpartition(":") for source in sources):
        table = pd.read_csv(file).dropna(subset=label)
        truth = np.unique(table.pop(label), return_inverse=True)[1]
        runs = np.array([repeat(table, truth, seed) for seed in range(repeats)])
        errors = (runs - runs[:, :1]).std(axis=0, ddof=1) / np.sqrt(repeats)
        for name, means, error in zip(LISTS, runs.mean(axis=0), errors, strict=True):
            cells = [f"{means[k]:.3f}" + f" ± {error[k]:.3f}" * (k < 3 and name != LISTS[0]) for k in range(5)]
            print(f"| {Path(file).stem} | {name} | {' | '.join(cells)} |", flush=True)
        holds &= bool(((runs[:, 1:3, 0] - runs[:, :1, 0]).mean(axis=0) <= errors[1:3, 0]).all())
    return holds


def generated(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Six columns of numbers with gaps, eight of categories, and a label with a fifth flipped; and the true one."""
    rng = np.random.default_rng(0)
    x, sizes = rng.standard_normal((6, rows)), (2, 3, 5, 6, 8, 12, 16, 40)
    codes = [rng.choice(size, rows, p=rng.dirichlet(np.full(size, 2))) for size in sizes]
    effects = sum(rng.standard_normal(size)[each] for size, each in zip(sizes, codes, strict=True)) / 2
    score = x[0] + 1.5 * x[1] * (codes[0] - 0.5) + (np.abs(x[2]) > 1) + effects + rng.logistic(0, 0.3, rows)
    truth = (score > np.quantile(score, 0.7)).astype(int)
    numbers = np.where(rng.random(x.shape) < 0.03, np.nan, np.round(50 + 10 * x, 2))
    table = dict(zip(("age", "income", "tenure", "visits", "spend", "distance"), numbers, strict=True))
    names = ("plan", "channel", "region", "device", "job", "product", "store", "country")
    table |= {name: np.char.add(name[0], each.astype(str)) for name, each in zip(names, codes, strict=True)}
    return pd.DataFrame(table).assign(label=flipped(truth, rng)), truth


def race(rows: int) -> bool:
    """Each tool in a process of its own, from the CSV to a list. They take turns, and the fastest run counts."""
    table, truth = generated(rows)
    right = table.label.to_numpy() == truth
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        commands = spr("select", file, "--quiet"), [sys.executable, __file__, "--cleanlab", str(file)]
        outputs = [Path(folder, name) for name in ("ours", "theirs")]
        runs = [list(map(run, commands, outputs)) for _ in range(RACES)]
        lists = [right[np.loadtxt(output, int)] for output in outputs]
    ours, theirs = costs = [Cost.of(list(each)) for each in zip(*runs, strict=True)]
    print("| Tool | Seconds | CPU seconds | FSR | Recall |\n|---|--:|--:|--:|--:|")
    for name, cost, kept in zip((LISTS[0], LISTS[2]), costs, lists, strict=True):
        found = f"{1 - kept.mean():.3f} | {kept.sum() / right.sum():.3f}"
        print(f"| {name} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {found} |")
    print(f"| Ratio | {ours.seconds / theirs.seconds:.2f} | {ours.cpu_seconds / theirs.cpu_seconds:.2f} | | |")
    return ours.seconds <= MOST_TIME * theirs.seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", metavar="FILE:COLUMN")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--rows", type=int, default=200_000, help="of the generated table")
    parser.add_argument("--cleanlab", help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.cleanlab:
        table = pd.read_csv(args.cleanlab)
        given = table.pop("label").to_numpy()
        print(*np.flatnonzero(cleanlab(prepared(table), given)), sep="\n")
        return 0
    return int(not (compare(args.sources, args.repeats) if args.sources else race(args.rows)))


if __name__ == "__main__":
    sys.exit(main())
