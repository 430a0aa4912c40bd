"""What a few hundred answers buy: the wrong labels left, and the accuracy of a classifier trained on the result.

Name each set of labels as FILE:NAME, in an HDF5 file that also has `features` and `true_labels`.

A random fifth of each set is held out. Each method sees the rest, asks about so many rows, gets their true labels, and
gives a label for every row. A logistic regression learns from those, and is tested on the held-out true labels.

spr review      Four rounds of its queue, each taught by the earlier answers. Only answered rows change.
ActiveLab       Four rounds of cleanlab's get_active_learning_scores, from five folds of the logistic regression,
                refitted each round. An answer replaces its label, and no other label changes.
with CROWDLAB   The same, but the answers are a second annotator, and rows with no answer take cleanlab's consensus.
                No row is asked twice, and an answer is never outvoted.
Answers alone   The logistic regression learns from random answered rows only. It labels the other rows, and it is
                itself the classifier that is tested.
spr fix         With its defaults, so a third of the answers go to its proof.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from real_labels import load, parse, parser_for
from sklearn.base import ClassifierMixin as Classifier
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import spr_cli

ROUNDS, FOLDS, HELD_OUT = 4, 5, 0.2
C = 10  # on rows of length 1, scikit-learn's default of 1 is a strong penalty
STRETCH = 10  # centring, and stretching with C to match, give the same model in far fewer steps


def trained(x: np.ndarray, y: np.ndarray, near: LogisticRegression | None = None) -> LogisticRegression:
    """A model of much the same labels is a good start."""
    if near and np.array_equal(near.classes_, np.unique(y)):
        return deepcopy(near).set_params(warm_start=True).fit(x, y)
    return LogisticRegression(C=C / STRETCH**2, tol=3e-4).fit(x, y)


@dataclass
class Case:
    """The rows that a method sees, in random order. Classes are numbered from 0."""

    features: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    seed: int

    def scaled(self, features: np.ndarray) -> np.ndarray:
        return STRETCH * (normalize(features) - normalize(self.features).mean(axis=0))

    @cached_property
    def x(self) -> np.ndarray:
        return self.scaled(self.features)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        return [np.arange(len(self.labels)) % FOLDS == fold for fold in range(FOLDS)]

    @cached_property
    def first_models(self) -> list[LogisticRegression]:
        return [trained(self.x[~held], self.labels[~held]) for held in self.folds]

    def refitted(self, models: list[LogisticRegression], labels: np.ndarray) -> list[LogisticRegression]:
        return [trained(self.x[~held], labels[~held], model) for held, model in zip(self.folds, models, strict=True)]

    def chances(self, models: list[LogisticRegression]) -> np.ndarray:
        """Out of fold. A class that the other folds lack gets none."""
        table = np.zeros((len(self.labels), max(self.labels.max(), self.truth.max()) + 1))
        for held, model in zip(self.folds, models, strict=True):
            table[np.ix_(held, model.classes_)] = model.predict_proba(self.x[held])
        return table

    def answered(self, labels: np.ndarray, asked: list[int]) -> np.ndarray:
        return np.where(np.isin(np.arange(len(labels)), asked), self.truth, labels)


def rounds(budget: int) -> list[int]:
    return [len(part) for part in np.array_split(range(budget), ROUNDS) if len(part)]


def review(case: Case, budget: int) -> np.ndarray:
    asked: list[int] = []
    for size in rounds(budget):
        sheet = (
            pd.DataFrame({"row": asked, "label": case.labels[asked], "true_label": case.truth[asked]})
            if asked
            else None
        )
        asked += spr_cli.review(case.features, case.labels, size=size, trusted=sheet, seed=case.seed).rows.tolist()
    return case.answered(case.labels, asked)


def activelab(case: Case, budget: int, crowdlab: bool = False) -> np.ndarray:
    from cleanlab.multiannotator import get_active_learning_scores, get_label_quality_multiannotator

    asked, labels, models = [], case.labels, case.first_models
    votes = labels[:, None].astype(float)
    for size in rounds(budget):
        models = case.refitted(models, labels) if asked else models
        chances = case.chances(models)
        scores = get_active_learning_scores(votes, chances)[0]
        scores[asked] = np.inf
        asked += np.argsort(scores, kind="stable")[:size].tolist()
        if crowdlab:
            votes = np.c_[case.labels, case.answered(np.full(len(labels), np.nan), asked)]
            found = get_label_quality_multiannotator(
                votes,
                chances,
                return_detailed_quality=False,
                return_annotator_stats=False,
                verbose=False,
            )
            labels = case.answered(found["label_quality"]["consensus_label"].to_numpy(), asked)
        else:
            labels = case.answered(case.labels, asked)
            votes = labels[:, None].astype(float)
    return labels


def fix(case: Case, budget: int) -> np.ndarray:
    def ask(questions: list[dict]) -> np.ndarray:
        return case.truth[[question["row"] for question in questions]]

    fixed = spr_cli.fix(case.features, case.labels, budget=budget, ask=ask, seed=case.seed)
    return fixed.table["label"].to_numpy()


def answers_alone(case: Case, budget: int) -> tuple[np.ndarray, Classifier]:
    x, answers = case.x[:budget], case.truth[:budget]
    model = trained(x, answers) if len(set(answers)) > 1 else DummyClassifier().fit(x, answers)
    return case.answered(model.predict(case.x), list(range(budget))), model


def then_trained(method: Callable[[Case, int], np.ndarray]) -> Callable[[Case, int], tuple[np.ndarray, Classifier]]:
    return lambda case, budget: (labels := method(case, budget), trained(case.x, labels))


NO_ANSWERS = then_trained(lambda case, _: case.labels)
METHODS = {
    "`spr review`": then_trained(review),
    "ActiveLab": then_trained(activelab),
    "ActiveLab with CROWDLAB": then_trained(partial(activelab, crowdlab=True)),
    "answers alone": answers_alone,
    "`spr fix`": then_trained(fix),
}


def measure(source: str, args: argparse.Namespace) -> np.ndarray:
    """Methods by budgets by the two figures. The first method is to do nothing."""
    features, *both = load(source, args)
    labels, truth = np.unique(both, return_inverse=True)[1].reshape(2, -1)
    test, seen = np.split(np.random.default_rng(args.seed).permutation(len(truth)), [int(HELD_OUT * len(truth))])
    case = Case(features[seen], labels[seen], truth[seen], args.seed)
    x = case.scaled(features[test])

    def score(result: np.ndarray, model: Classifier) -> tuple[float, float]:
        return (result != case.truth).mean(), model.score(x, truth[test])

    figures = [[score(*NO_ANSWERS(case, 0))] * len(args.answers)]
    figures += [[score(*method(case, budget)) for budget in args.answers] for method in METHODS.values()]
    print(f"\n{source}", table(np.array(figures), args.answers), sep="\n", file=sys.stderr, flush=True)
    return np.array(figures)


def table(figures: np.ndarray, budgets: list[int]) -> str:
    header = "".join(f" {title}, {budget} |" for title in ("Wrong", "Accuracy") for budget in budgets)
    lines = [f"| |{header}", "|---|" + "--:|" * 2 * len(budgets)]
    for name, own in zip(["no answers", *METHODS], figures, strict=True):
        lines.append(f"| {name} |" + "".join(f" {share:.1%} |" for share in own.T.ravel()))
    return "\n".join(lines)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--answers", type=int, nargs="+", default=[100, 200, 400])
    args, groups = parse(parser)
    with warnings.catch_warnings(action="ignore"):
        results = {title: [measure(source, args) for source in sources] for title, sources in groups.items()}
    if len(results) > 1:
        results["All"] = [*results["People"], *results["Machine"]]
    for title, figures in results.items():
        print(f"\n{title}, the mean of {len(figures)}:\n", table(np.mean(figures, axis=0), args.answers), sep="\n")


if __name__ == "__main__":
    main()
