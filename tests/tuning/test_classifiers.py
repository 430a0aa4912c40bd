import csv

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.tuning.cv.choice import choose, make_split
from spr_cli.tuning.cv.plan import make_plan
from spr_cli.tuning.cv.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
RUNNER = Runner(jobs=1)


def peer(x, y, candidate):
    if candidate.q:
        kept = spr_cli.select(x, y, candidate.q, jobs=1).indices
        x, y = x[kept], y[kept]
    if candidate.neighbours:
        model = KNeighborsClassifier(candidate.neighbours, algorithm="kd_tree")
    else:
        model = LogisticRegression(C=1 / (candidate.ridge * len(x)), solver="newton-cg", tol=1e-9)
    return make_pipeline(StandardScaler(), PCA(candidate.dims, svd_solver="full"), model).fit(x, y)


@pytest.mark.parametrize(
    ("classes", "loss", "options"),
    [
        (4, "squared", {"classifier": "logistic", "ridges": (0.001, 0.3), "dims": (3, None), "folds": 2}),
        (2, "squared", {"classifier": "logistic", "ridges": (0.3,), "holdout": 0.3}),
        (4, "zero-one", {"classifier": "knn", "neighbours": (1, 4), "dims": (3, None), "folds": 2}),
        (4, "squared", {"classifier": "knn", "neighbours": (70,), "holdout": 0.3, "levels": (0.03, 0.3, 0.4)}),
    ],
)
def test_errors_equal_scikit_learn_on_the_same_splits(make_noisy, monkeypatch, classes, loss, options):
    monkeypatch.setattr("spr_cli.tuning.cv.model.BLOCK_VALUES", 1000)
    data = make_noisy(400, classes=classes)
    x, y = data.features * np.geomspace(0.1, 30, 8) + 100, data.labels
    answers = np.where(np.arange(400) % 3, -1, data.true_labels)
    known = np.column_stack([data.true_labels, answers])
    problem = Problem.of({"x": ArrayRows(x)}, Labels(y, tuple("abcd"[:classes])), None, known, RUNNER)
    plan = make_plan(loss=loss, **{"levels": (None,)} | options)
    split, choice = make_split(problem, plan), choose(problem, plan, RUNNER)

    def losses(model, rows, labels):
        if loss == "zero-one":
            return model.predict(x[rows]) != labels[rows]
        return ((model.predict_proba(x[rows]) - np.eye(classes)[labels[rows]]) ** 2).sum(axis=1)

    for candidate in choice.candidates:
        given, true, checked = [], [], []
        for held in (split.fold == part for part in range(split.parts)):
            model = peer(x[~held], y[~held], candidate)
            given.append(losses(model, held, y).mean())
            true.append(losses(model, held, data.true_labels).mean())
            checked.extend(losses(model, held & (answers >= 0), answers))
        whole = peer(x, y, candidate)
        expected = [np.mean(given), np.mean(true), np.mean(checked), np.std(checked) / np.sqrt(len(checked))]
        found = [candidate.e_val, candidate.e_true, candidate.e_verified, candidate.se_verified]
        assert found == pytest.approx(expected, abs=1e-4)
        assert candidate.e_in == pytest.approx(losses(whole, slice(None), y).mean(), abs=1e-4)
        if candidate.chosen:
            np.testing.assert_allclose(choice.model(x), whole.predict_proba(x), atol=1e-3)
    assert choice.verified_rows == len(checked)


def test_answers_expose_a_winner_that_copies_the_wrong_labels(make_noisy):
    data = make_noisy(classes=2, noise=0)
    flipped = np.arange(600) % 4 == 0
    labels = data.true_labels ^ flipped
    tell = np.column_stack([data.features, labels + np.random.default_rng(0).normal(0, 0.01, 600)])
    answers = {row: int(data.true_labels[row]) for row in range(0, 600, 3)}
    with pytest.warns(spr_cli.SprWarning, match="copying the wrong labels"):
        found = spr_cli.cv(data.features, labels, versus=[tell], dims=[None], ridge=0.01, folds=2, verified=answers)
    assert found.chosen.features == "versus[0]"
    assert found.chosen.e_verified == pytest.approx(0.25)
    assert found.candidates[0].e_verified < 0.1
    assert f"only {found.candidates[0].e_verified:.3f} for 8 dimensions of features" in found.warnings[-1]
    assert f"where candidate 0 has {found.candidates[0].e_verified:.4f}" in repr(found)


@pytest.mark.parametrize("classifier", ["logistic", "knn"])
def test_the_command_and_the_function_agree(spr, noisy, noisy_file, tmp_path, classifier):
    labels = np.where(np.arange(600) == 7, 9, noisy.labels)  # a class that one training part lacks
    noisy.write(noisy_file, labels=labels)
    answers = {row: int(noisy.true_labels[row]) for row in range(0, 600, 5)}
    sheet = tmp_path / "answers.csv"
    sheet.write_text("row,true_label\n" + "".join(f"{row},{label}\n" for row, label in answers.items()))
    extra = ("--model", tmp_path / "model.npz") if classifier == "logistic" else ("--plot", tmp_path / "errors.svg")
    words = ("--classifier", classifier, "--q", "none", "--folds", 2, "--verified", sheet, "--test", noisy_file)
    outcome = spr("cv", noisy_file, *words, *extra)
    assert outcome.status == 0, outcome.stderr
    lines = list(csv.DictReader(outcome.stdout.splitlines()))
    found = spr_cli.cv(noisy.features, labels, classifier=classifier, q=[None], folds=2, verified=answers)
    assert [float(line["e_verified"]) for line in lines] == pytest.approx([one.e_verified for one in found.candidates])
    predicted = found.predict(noisy.features)
    assert [float(line["e_test"]) for line in lines if line["e_test"]] == pytest.approx([np.mean(predicted != labels)])
    if classifier == "knn":
        assert all(text in extra[1].read_text() for text in ("q, the level at which", "against the answers"))
        return
    model = np.load(extra[1])
    scores = (noisy.features - model["mean"]) / model["scale"] @ model["weights"] + model["intercept"]
    assert (model["format_version"], model["classifier"]) == (1, "logistic")
    assert model["class_names"][scores.argmax(axis=1)].tolist() == list(map(str, predicted))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--classifier knn --ridge 1", "--ridge does not apply"),
        ("--neighbours 3", "--neighbours does not apply"),
        ("--classifier knn --neighbours 0", "from 1 upward"),
        ("--classifier knn --model m.npz", "linear model"),
        ("--classifier logistic --ridge 0", "above 0"),
        ("--classifier logistic --scheme loo", "closed form"),
        ("--classifier logistic --residuals r.csv", "least-squares"),
    ],
)
def test_what_a_classifier_cannot_do_is_refused(spr, noisy_file, words, reason):
    outcome = spr("cv", noisy_file, *words.split())
    assert (outcome.status, reason in " ".join(outcome.stderr.split())) == (2, True)


def test_rows_that_exceed_the_budget_are_refused_and_a_fit_that_stops_early_is_reported(noisy, monkeypatch):
    problem = Problem.of({"x": ArrayRows(noisy.features)}, Labels(noisy.labels, tuple("abcd")), None, None, RUNNER)
    plan = make_plan(classifier="logistic", levels=(None,), folds=2)
    with pytest.raises(spr_cli.InputError, match="holds the training rows in memory"):
        choose(problem, plan, Runner(1, 600 * 8 * 8))
    assert not choose(problem, plan, RUNNER).warnings
    monkeypatch.setattr("spr_cli.tuning.cv.model.MOST_ITERATIONS", 1)
    assert [warning.kind for warning in choose(problem, plan, RUNNER).warnings] == ["not_converged"]


def test_neighbours_of_many_rows_are_sought_only_for_a_sample(noisy, monkeypatch):
    problem = Problem.of({"x": ArrayRows(noisy.features)}, Labels(noisy.labels, tuple("abcd")), None, None, RUNNER)
    options = {"classifier": "knn", "levels": (None,), "neighbours": (5,)}
    (whole,) = choose(problem, make_plan(holdout=100, **options), RUNNER).candidates
    monkeypatch.setattr("spr_cli.tuning.cv.grid.MOST_PAIRS", 1000)
    monkeypatch.setattr("spr_cli.tuning.cv.grid.ENOUGH_ROWS", 200)
    (sampled,) = choose(problem, make_plan(holdout=100, **options), RUNNER).candidates
    assert sampled.e_val == whole.e_val
    assert sampled.e_in != whole.e_in
    assert sampled.e_in == pytest.approx(whole.e_in, abs=0.07)
    for scheme, advice in (({}, "holdout=200"), ({"holdout": 100, "nested": True}, "without nested")):
        with pytest.raises(spr_cli.InputError, match=advice):
            choose(problem, make_plan(**scheme, **options), RUNNER)


def test_other_rows_with_their_columns_in_another_order_are_refused(spr, noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(noisy.features).add_prefix("f")
    swapped = table[["f1", "f0", *table.columns[2:]]]
    for name, frame in (("a.csv", table), ("b.csv", table), ("swapped.csv", swapped)):
        frame.assign(label=noisy.labels).to_csv(name, index=False)
    for words in ("--test swapped.csv", "--versus b.csv --test a.csv --test swapped.csv"):
        outcome = spr("cv", "a.csv", *words.split())
        assert outcome.status == 2
        assert "--test has the same columns in another order" in outcome.stderr
    found = spr_cli.cv(noisy.features[:, :1], noisy.labels, versus=[table], dims=8, folds=2)
    assert np.array_equal(found.predict(table), found.predict(noisy.features))
    with pytest.raises(spr_cli.InputError, match="'f1' in the place of 'f0'"):
        found.predict(swapped)


@pytest.mark.parametrize("classifier", ["logistic", "knn"])
def test_constant_features_predict_one_class(noisy, classifier):
    found = spr_cli.cv(np.ones((600, 4)), noisy.labels, classifier=classifier, q=[None], folds=2)
    assert len(set(found.predict(np.ones((9, 4))))) == 1
    assert any("ignoring the features" in warning for warning in found.warnings)
