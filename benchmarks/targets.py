"""Tags and numbers: the ranking beside cleanlab's, and FSR and recall both unchecked and with random answers.

Name each set of labels as FILE:NAME, in an HDF5 file that also has `features`, and `true_tags` or `true_values`. Tags
are a table of 0 and 1. The name `generated` makes errors on 30% of the rows: a tag lost or gained, or another row's
number. AUC is the chance that a wrong row ranks below a right one.

cleanlab gets five folds of a model that is chosen by its loss on the given labels. For tags that is a logistic
regression for each tag, with one of three penalties. For numbers it is ridge regression or, with few columns, boosted
trees, and the better of cleanlab's two scores counts.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from cleanlab.multilabel_classification.rank import get_label_quality_scores as score_tags
from cleanlab.regression.rank import get_label_quality_scores as score_numbers
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize, scale

from spr_cli.core.context import RunContext
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import open_dataset
from spr_cli.ranking.out_of_fold import FEW_COLUMNS
from spr_cli.selection.answers import UserAnswers
from spr_cli.selection.settings import select_settings
from spr_cli.selection.targets import judge_target
from spr_cli.targets.target import wanting

NOISE = 0.3
FOLDS = KFold(5, shuffle=True, random_state=0)
HEADER = "Labels | Wrong | AUC | cleanlab's | Unchecked: FSR | estimated | recall | With answers: FSR | recall"


def load(source: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and true labels."""
    path, _, name = source.rpartition(":")
    with h5py.File(path) as file:
        features = file["features"][:].astype(np.float32)
        truth = file["true_tags"][:].astype(bool) if "true_tags" in file else file["true_values"][:].astype(float)
        if name != "generated":
            return features, file[name][:].astype(truth.dtype), truth
    chosen = rng.random(len(truth)) < NOISE
    if truth.ndim == 1:
        return features, np.where(chosen, rng.permutation(truth), truth), truth
    labels = truth.copy()
    for row in np.flatnonzero(chosen):
        loses = truth[row].all() or (truth[row].any() and rng.random() < 0.5)
        labels[row, rng.choice(np.flatnonzero(truth[row] == loses))] ^= True
    return features, labels, truth


def cleanlab(features: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    if labels.ndim == 2:
        models = (OneVsRestClassifier(LogisticRegression(C=strength)) for strength in (1, 10, 100))
        fits = (
            cross_val_predict(each, normalize(features), labels, cv=FOLDS, method="predict_proba") for each in models
        )
        best = min(fits, key=lambda fit: log_loss(labels.ravel(), fit.ravel()))
        yield score_tags([np.flatnonzero(row).tolist() for row in labels], best)
        return
    trees = [HistGradientBoostingRegressor(loss="absolute_error")] * (features.shape[1] <= FEW_COLUMNS)
    models = RidgeCV(np.geomspace(0.1, 1e5, 13)), *trees
    fits = (cross_val_predict(model, scale(features), labels, cv=FOLDS) for model in models)
    best = min(fits, key=lambda fit: np.abs(fit - labels).mean())
    yield from (score_numbers(labels, best, method=method) for method in ("outre", "residual"))


def measure(source: str, tolerance: float | None, args: argparse.Namespace, folder: Path) -> list[float]:
    features, labels, truth = load(source, rng := np.random.default_rng(args.seed))
    with h5py.File(path := folder / "case.h5", "w") as case:
        case.update(features=features, labels=labels)
    context = RunContext(Runner(), args.seed)
    with wanting("tags", tolerance):
        dataset = open_dataset([str(path)], runner=context.runner)
    if tolerance:
        answers, wrong = truth.tolist(), np.abs(labels - truth) > tolerance
    else:
        names = np.array(dataset.target.sets.names)
        answers, wrong = [names[row].tolist() for row in truth], (labels != truth).any(axis=1)

    def score(selected: np.ndarray) -> tuple[float, float]:
        """FSR and recall. A refusal has 0 for both."""
        return wrong[selected].sum() / max(selected.sum(), 1), selected[~wrong].mean()

    settings, proved = select_settings({"q": args.q, "verified": True, "guarantee": "expected"}), []
    ranked = judge_target(dataset, settings.method.settings, context, None)[0]
    for _ in range(args.repeats):
        sheet = {row: answers[row] for row in rng.choice(len(wrong), args.answers, replace=False).tolist()}
        taught = UserAnswers.read([sheet], [], dataset, context).applied_to(ranked, dataset, settings, context)[0]
        proved.append(score(taught.cut.selected))
    with warnings.catch_warnings(action="ignore"):
        theirs = max(roc_auc_score(~wrong, scores) for scores in cleanlab(features, labels))
    (fsr, recall), ours = score(ranked.cut.selected), roc_auc_score(wrong, ranked.scores.suspicion)
    return [wrong.mean(), ours, theirs, fsr, ranked.cut.estimated_fsr or 0, recall, *np.mean(proved, axis=0)]


def show(title: str, figures: list[float]) -> None:
    line = "| {} | {:.2f} | {:.3f} | {:.3f} | {:.3f} | {:.3f} | {:.2f} | {:.3f} | {:.2f} |"
    print(line.format(title, *figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tags", nargs="+", default=[], metavar="FILE:NAME")
    parser.add_argument("--numbers", nargs="+", default=[], metavar="FILE:NAME:TOLERANCE")
    parser.add_argument("--answers", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=20, help="samples of answers")
    parser.add_argument("--q", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    numbers = [(source, float(tolerance)) for source, _, tolerance in (each.rpartition(":") for each in args.numbers)]
    groups = {"tags": [(source, None) for source in args.tags], "numbers": numbers}
    if not args.tags + args.numbers:
        parser.error("name at least one set of labels")
    print(f"| {HEADER} |\n|---|" + "--:|" * HEADER.count("|"))
    with tempfile.TemporaryDirectory() as folder:
        for kind, sets in groups.items():
            table = []
            for source, tolerance in sets:
                table.append(measure(source, tolerance, args, Path(folder)))
                show(f"`{Path(source.rpartition(':')[0]).stem}`, {source.rpartition(':')[2].split('/')[-1]}", table[-1])
            if table:
                show(f"mean for {kind}", list(np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
