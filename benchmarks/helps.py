"""Does cleaning help? The accuracy of classifiers trained on all rows, on spr's list, on cleanlab's and on clean rows.

Name each case as FILE:NAME for stored labels, or as FILE:KIND=RATE for noise that `spr corrupt` makes. The file is HDF5
with `features` and `true_labels`. Only training rows are cleaned, and the test is on the true labels of the other rows.

Each set is cut to 3,000 random rows, scaled to length 1, and tested in five folds. cleanlab runs with C = 1 and C = 10,
and each line shows whichever tested better, which favours it. The standard errors are rough, since the folds share
their training rows and one draw of the noise.

It also tries adding back the surest rejects with their suggested labels. That gains little in most cases, and q does
not count the wrong labels that it brings.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from cleanlab.filter import find_label_issues
from scipy.stats import sem
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.corruption import corrupt

SAMPLE_FILE = Path(__file__).parent.parent / "sample_data" / "feats.h5"
CASES = [f"{SAMPLE_FILE}:{noise}" for noise in ("symmetric=0.4", "pair=0.3", "instance=0.3")]
# On rows of length 1, for which scikit-learn's default C = 1 is a strong penalty.
LOGISTIC = {f"Logistic regression, C = {c}": LogisticRegression(C=c, max_iter=1000) for c in (10, 1)}
MODELS = LOGISTIC | {"5 nearest neighbours": KNeighborsClassifier()}
LISTS = ("All rows", "cleanlab", "`spr`", "Clean rows", "`spr`, relabelled")
ALL, CLEANLAB, SPR, CLEAN, RELABELLED = range(len(LISTS))
SURELY_WRONG = 0.1  # a rejected row with a lower p_clean is given its suggested label


def load(case: str, most_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, given labels and true labels."""
    path, _, name = case.rpartition(":")
    kind, _, rate = name.partition("=")
    rng = np.random.default_rng(seed)
    with h5py.File(path) as file:
        rows = np.sort(rng.permutation(len(file["true_labels"]))[:most_rows])
        features, truth = file["features"][:][rows].astype(np.float32), file["true_labels"][:][rows]
        if not rate:
            return features, file[name][:][rows], truth
    names, truth = np.unique(truth, return_inverse=True)
    labels = Labels(truth, tuple(map(str, names)))
    return features, corrupt(ArrayRows(features), labels, kind, float(rate), rng, Runner(1)), truth


def cleanlab(features: np.ndarray, given: np.ndarray, model: LogisticRegression) -> np.ndarray:
    codes = np.unique(given, return_inverse=True)[1]
    chances = cross_val_predict(model, normalize(features), codes, cv=5, method="predict_proba")
    return ~find_label_issues(codes, chances, n_jobs=1)


def training_sets(
    features: np.ndarray, given: np.ndarray, truth: np.ndarray, args: argparse.Namespace
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A mask and labels for each of LISTS, then for cleanlab's second."""
    one, other = LOGISTIC.values()
    ours = spr_cli.select(features, given, args.q, seed=args.seed, jobs=1)
    yield np.ones(len(given), bool), given
    yield cleanlab(features, given, one), given
    yield ours.selected, given
    yield given == truth, given
    changed = ~ours.selected & (ours.p_clean < SURELY_WRONG) & (ours.suggested_label != given)
    yield ours.selected | changed, np.where(changed, ours.suggested_label, given)
    yield cleanlab(features, given, other), given


def measure(case: str, args: argparse.Namespace) -> tuple[float, np.ndarray]:
    """The share of wrong labels, and accuracies in percent: models by lists by folds."""
    print("Measuring", case, file=sys.stderr, flush=True)
    features, given, truth = load(case, args.rows, args.seed)
    unit, accuracy = normalize(features), np.empty((len(MODELS), len(LISTS) + 1, args.folds))
    for fold, (train, test) in enumerate(KFold(args.folds, shuffle=True, random_state=args.seed).split(features)):
        for place, (kept, labels) in enumerate(training_sets(features[train], given[train], truth[train], args)):
            for line, model in enumerate(MODELS.values()):
                fitted = clone(model).fit(unit[train[kept]], labels[kept])
                accuracy[line, place, fold] = 100 * fitted.score(unit[test], truth[test])
    # cleanlab gets the better of its two lists, by the test itself.
    better = accuracy[:, -1].mean(axis=1) > accuracy[:, CLEANLAB].mean(axis=1)
    accuracy[better, CLEANLAB] = accuracy[better, -1]
    return float(np.mean(given != truth)), accuracy[:, :-1]


def gain(accuracy: np.ndarray, of: int, over: int) -> tuple[np.ndarray, np.ndarray]:
    """For each case, the mean of the paired differences and its standard error."""
    differences = accuracy[:, of] - accuracy[:, over]
    return differences.mean(axis=1), sem(differences, axis=1)


def table(title: str, names: list[str], noise: list[float], accuracy: np.ndarray) -> Iterator[str]:
    """`accuracy` is cases by lists by folds."""
    means, (lead, error) = accuracy[:, :RELABELLED].mean(axis=2), gain(accuracy, SPR, CLEANLAB)
    yield f"| {title} | Wrong | {' | '.join(LISTS[:RELABELLED])} | `spr` − cleanlab |\n|---|" + "--:|" * 6
    for name, share, figures, ahead, se in zip(names, noise, means, lead, error, strict=True):
        cell = f"{ahead:+.1f} ± {se:.1f}".replace("-", "−")
        cells = [name, f"{share:.0%}", *(f"{one:.1f}" for one in figures), f"**{cell}**" if ahead < -se else cell]
        yield f"| {' | '.join(cells)} |"
    yield f"| Mean | | {' | '.join(f'{one:.1f}' for one in means.mean(axis=0))} | {lead.mean():+.1f} |\n"
    for of, over in ((SPR, ALL), (SPR, CLEANLAB), (RELABELLED, SPR)):
        lead, error = gain(accuracy, of, over)
        yield (
            f"{LISTS[of]} against {LISTS[over]}: {lead.mean():+.1f}, from {lead.min():+.1f} to {lead.max():+.1f}. "
            f"By over a standard error, ahead in {np.sum(lead > error)} and behind in {np.sum(lead < -error)} "
            f"of {len(names)}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "cases", nargs="*", default=CASES, metavar="CASE", help="default: the sample, with three noises"
    )
    parser.add_argument("--q", type=float, default=0.1)
    parser.add_argument("--rows", type=int, default=3000, help="a larger set is cut to so many, at random")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unnamed := [case for case in args.cases if ":" not in case]:
        parser.error(f"name the labels, as in {unnamed[0]}:labels or {unnamed[0]}:pair=0.3")
    with warnings.catch_warnings(action="ignore", category=spr_cli.SprWarning):
        try:
            noise, accuracy = zip(*(measure(case, args) for case in args.cases), strict=True)
        except spr_cli.SprError as error:  # a refusal has no accuracy, and leaving it out would flatter
            sys.exit(str(error))
    names = [f"{Path(path).stem}, {labels}" for path, _, labels in (case.rpartition(":") for case in args.cases)]
    for line, title in enumerate(MODELS):
        print(*table(title, names, list(noise), np.array(accuracy)[:, line]), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
