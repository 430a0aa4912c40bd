import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

GRID = ("--dims", "2,all", "--ridge", "0,1")


def lines_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(outcome.stdout.splitlines()))


def winner_of(outcome):
    (line,) = (line for line in lines_of(outcome) if line["chosen"] == "1")
    return line


def saved(path, array):
    np.save(path, array)
    return path


def predict_as_documented(model, features):
    page = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"features": features}
    exec(code.replace('"model.npz"', repr(str(model))), names)
    return names["predicted"]


@pytest.fixture
def pure_noise(make_noisy, tmp_path):
    return make_noisy(spread=0).write(tmp_path / "noise.h5")


def test_a_line_for_each_candidate_and_one_winner(spr, noisy_file):
    outcome = spr("cv", noisy_file, *GRID, "--q", "none,0.1", "--folds", 3, "--quiet")
    lines = lines_of(outcome)
    assert [(line["dims"], line["ridge"], line["q"]) for line in lines] == [
        (dims, ridge, q) for dims in ("2", "8") for ridge in ("0", "1") for q in ("none", "0.1")
    ]
    assert float(winner_of(outcome)["e_val"]) == min(float(line["e_val"]) for line in lines)
    assert {line["bound_kind"] for line in lines} == {"guide"}
    assert outcome.stderr == ""


def test_the_default_grid_on_the_sample_finds_that_selection_helps(spr, sample):
    outcome = spr("cv", sample, "--scheme", "holdout", "--truth", ":true_labels")
    winner, lines = winner_of(outcome), lines_of(outcome)
    assert float(winner["e_true"]) < 0.22 < 0.35 < float(winner["e_val"]) < float(winner["bound"])
    assert winner["bound_kind"] == "proved"
    plain, selected = (line for line in lines if (line["dims"], line["ridge"]) == ("384", "0.001"))
    assert float(selected["e_true"]) < float(plain["e_true"])


@pytest.mark.afresh
def test_the_seed_decides_the_output_and_the_truth_does_not(spr, noisy_file):
    def errors(*more):
        return [line["e_val"] for line in lines_of(spr("cv", noisy_file, *GRID, "--loss", "squared", *more))]

    assert errors() == errors("--jobs", 1) == errors("--truth", ":true_labels") != errors("--seed", 1)


def test_versus_chooses_the_better_embedding(spr, noisy, tmp_path):
    weak = noisy.write(tmp_path / "weak.h5", features=np.random.default_rng(5).random((600, 5)))
    strong = saved(tmp_path / "strong.npy", noisy.features)
    outcome = spr("cv", weak, "--versus", strong, *GRID, "--model", tmp_path / "model.npz")
    assert winner_of(outcome)["features"] == str(strong)
    assert [line["dims"] for line in lines_of(outcome)][::2] == ["2", "5", "2", "8"]
    assert f"No candidate on {weak} is clearly better" in outcome.stderr
    assert np.load(tmp_path / "model.npz")["weights"].shape == (8, 4)


def test_versus_by_name_looks_in_every_shard(spr, noisy, tmp_path):
    whole, shards = tmp_path / "whole.npz", [tmp_path / "a.npz", tmp_path / "b.npz"]
    for path, rows in zip([whole, *shards], (slice(None), slice(250), slice(250, None)), strict=True):
        np.savez(path, a=noisy.features[rows, :3], b=noisy.features[rows], labels=noisy.labels[rows])
    one, many = (spr("cv", *(f"{f}:a" for f in files), "--versus", ":b", *GRID) for files in ([whole], shards))
    assert winner_of(one) == winner_of(many)
    assert winner_of(one)["features"] == ":b"


def test_a_bad_row_in_one_embedding_is_skipped_in_all(spr, noisy, noisy_file, tmp_path):
    other = noisy.features.copy()
    other[17, 0] = np.nan
    words = ("cv", noisy_file, "--versus", saved(tmp_path / "other.npy", other), *GRID)
    refused = spr(*words)
    assert refused.status == 2
    assert "other.npy has NaN or infinity in the features of row 17" in refused.stderr
    assert {line["trained_on"] for line in lines_of(spr(*words, "--skip-bad-rows"))} == {"599"}


def test_groups_stop_a_patient_from_predicting_their_own_label(spr, tmp_path, monkeypatch):
    rng, patient = np.random.default_rng(0), np.arange(800) // 10
    features = rng.standard_normal((80, 100))[patient] + 0.5 * rng.standard_normal((800, 100))
    np.savez(tmp_path / "x.npz", features=features, labels=patient % 2, patient=[f"p{k}" for k in patient])
    words = ("cv", tmp_path / "x.npz", "--dims", "all", "--ridge", "0.1")
    assert float(winner_of(spr(*words))["e_val"]) > 0.35  # these are alike enough to be found as loose copies
    monkeypatch.setattr("spr_cli.ranking.folds.loose_sets", lambda *_: None)
    assert float(winner_of(spr(*words))["e_val"]) < 0.1
    assert float(winner_of(spr(*words, "--groups", ":patient"))["e_val"]) > 0.35


def test_a_selection_that_refuses_is_never_scored(spr, pure_noise):
    outcome = spr("cv", pure_noise, *GRID, "--q", "none,0.1")
    for line in lines_of(outcome):
        if line["q"] == "0.1":
            assert (line["e_in"], line["e_val"], line["bound"], line["chosen"]) == ("", "", "", "0")
            assert "Nothing can be selected" in line["note"]
        else:
            assert float(line["e_val"]) == pytest.approx(0.75, abs=0.06)
    assert "4 of 8 candidates could not be validated with q = 0.1" in outcome.stderr


def test_the_default_grid_only_warns_of_a_selection_that_refuses(spr, pure_noise):
    outcome = spr("cv", pure_noise)
    assert {line["q"] for line in lines_of(outcome)} == {"none"}
    assert "could not be validated with q = 0.1" in outcome.stderr


def test_with_no_candidate_left_only_the_report_is_written(spr, pure_noise, tmp_path):
    outcome = spr("cv", pure_noise, "--q", 0.1, "--report", tmp_path / "r.json", "--model", tmp_path / "m.npz")
    assert (outcome.status, outcome.stdout) == (3, "")
    assert json.loads((tmp_path / "r.json").read_text())["chosen"] is None
    assert not (tmp_path / "m.npz").exists()


def test_the_stored_model_predicts_as_documented_and_gives_the_test_error(spr, make_noisy, tmp_path):
    data, names = make_noisy(rows=900), np.array(["ant", "bee", "ćma", "=fly"])
    np.savez(tmp_path / "train.npz", features=data.features[:600], labels=names[data.labels[:600]])
    # The test set lacks a class and has a new one, so its classes are numbered differently.
    test_labels = np.where(data.labels[600:] == 0, "wasp", names[data.labels[600:]])
    np.savez(tmp_path / "test.npz", features=data.features[600:], labels=test_labels)
    model = tmp_path / "model.npz"
    outcome = spr("cv", tmp_path / "train.npz", *GRID, "--test", tmp_path / "test.npz", "--model", model)
    winner = winner_of(outcome)
    assert np.mean(predict_as_documented(model, data.features[600:]) != test_labels) == pytest.approx(
        float(winner["e_test"])
    )
    assert np.mean(predict_as_documented(model, data.features[:600]) != names[data.labels[:600]]) == pytest.approx(
        float(winner["e_in"])
    )
    assert "count as errors: 'wasp'" in outcome.stderr
    assert "copies of training rows" not in outcome.stderr


def test_both_model_formats_hold_the_same_versioned_arrays(spr, noisy_file, tmp_path):
    for name in ("m.npz", "m.h5"):
        lines_of(spr("cv", noisy_file, *GRID, "--model", tmp_path / name))
    with np.load(tmp_path / "m.npz", allow_pickle=False) as arrays, h5py.File(tmp_path / "m.h5") as store:
        assert (arrays["format"], arrays["format_version"]) == ("spr-linear-model", 1)
        assert set(arrays) == set(store)
        for name, values in arrays.items():
            np.testing.assert_array_equal(
                (store[name].asstr() if values.dtype.kind == "U" else store[name])[()], values
            )


def test_testing_on_the_training_rows_is_called_out(spr, noisy_file):
    assert "600 of 600 test rows are copies" in spr("cv", noisy_file, *GRID, "--test", noisy_file).stderr


def test_the_report_holds_the_table_and_the_nested_error(spr, noisy_file, tmp_path):
    outcome = spr("cv", noisy_file, *GRID, "--nested", "--folds", 3, "--report", tmp_path / "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert [one["e_val"] for one in report["candidates"]] == pytest.approx(
        [float(line["e_val"]) for line in lines_of(outcome)]
    )
    assert report["nested"]["error"] == pytest.approx(float(winner_of(outcome)["e_nested"]))
    assert (report["schema_version"], report["rows"], report["folds"]) == (1, 600, 3)


def test_residuals_point_at_the_wrong_labels_by_their_stored_rows(spr, noisy, tmp_path):
    labels = np.where(np.arange(600) % 7, noisy.labels, -1)
    path = replace(noisy, labels=labels).write(tmp_path / "some.h5")
    lines_of(spr("cv", path, *GRID, "--residuals", tmp_path / "r.csv"))
    table = np.genfromtxt(tmp_path / "r.csv", delimiter=",", names=True)
    rows = table["row"].astype(int)
    assert rows.tolist() == np.flatnonzero(labels >= 0).tolist()
    assert (table["label"] == labels[rows]).all()
    assert noisy.clean[rows[np.argsort(-table["studentised_norm"])[:50]]].mean() < 0.1


def test_the_plot_marks_the_choice_and_shows_a_name_as_text(spr, noisy, noisy_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Read as a formula, this name would stop the drawing.
    outcome = spr("cv", noisy_file, "--versus", saved(r"_$\x$.npy", noisy.features[:, :3]), *GRID, "--plot", "p.svg")
    drawn = (tmp_path / "p.svg").read_text()
    assert f"chosen: 8 dimensions, {float(winner_of(outcome)['e_val']):.3f}" in drawn


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--dims 2,x", "--dims must be a list in which each is a whole number"),
        ("--dims 0", "from 1 upward"),
        ("--ridge nan", "a number of 0 or more"),
        ("--ridge -1", "0 or more"),
        ("--q 1", "above 0 and below 1"),
        ("--folds 1", "from 2 upward"),
        ("--folds 601", "use --folds 600"),
        ("--holdout 600", "too few"),
        ("--holdout 1.5", "whole number of rows"),
        ("--holdout 0.2 --folds 5", "--folds does not apply"),
        ("--scheme loo --holdout 0.2", "--holdout does not apply"),
        ("--scheme loo --q 0.1", "cannot leave a row out of the selection"),
        ("--scheme loo --groups :true_labels", "cannot honour --groups"),
        ("--groups :true_labels", "from 4 separate groups"),
        ("--versus short.npy", "599 rows"),
        ("--versus noisy.h5", "given twice"),
        ("--versus narrow.h5 --test noisy.h5", "one --test for each embedding"),
        ("--test narrow.h5", "has 3 columns"),
        ("--test other.h5", "share no class"),
        ("--test-labels short.npy", "without --test"),
        ("--test other.h5 --model other.h5", "also an input"),
    ],
)
def test_bad_usage_is_explained(spr, noisy, noisy_file, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    saved("short.npy", noisy.features[1:])
    noisy.write("narrow.h5", features=noisy.features[:, :3])
    noisy.write("other.h5", labels=noisy.labels + 10)
    outcome = spr("cv", "noisy.h5", *words.split())
    assert (outcome.status, outcome.stdout) == (2, "")
    assert message in outcome.stderr
