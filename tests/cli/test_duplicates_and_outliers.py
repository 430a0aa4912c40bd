"""`spr duplicates`, `spr outliers`, and what `spr inspect` says of both."""

import csv
import io

import h5py
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from source_tools import h5, in_empty_folder, npy  # noqa: F401


def lines(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


def column(outcome, name):
    return [int(line[name]) for line in lines(outcome)]


@pytest.fixture
def x(make_noisy):
    """Rows 400 and 401 are exact copies of row 3, and rows 402 and 403 near copies of rows 5 and 7."""
    x = make_noisy(rows=400, dims=40).features
    noise = np.random.default_rng(1).standard_normal((4, 40), np.float32)
    return np.r_[x, x[[3, 3, 5, 7]] + np.float32([[0], [0], [0.05], [0.2]]) * noise]


@pytest.fixture
def y():
    return np.r_[np.arange(400) % 2, 1, 1, 0, -1]


def test_groups_are_listed_and_those_whose_labels_disagree_are_marked(spr, x, y):
    outcome = spr("duplicates", h5(sets={"x": x, "y": y, "name": [f"n{k}" for k in range(404)]}), "--ids", ":name")
    assert outcome.stdout.startswith("row,group,label,distance,labels_disagree,id\n3,0,1,0.0,0,n3\n")
    assert column(outcome, "row") == [3, 400, 401, 5, 402, 7, 403]
    assert column(outcome, "group") == [0, 0, 0, 1, 1, 2, 2]
    assert column(outcome, "labels_disagree") == [0, 0, 0, 1, 1, 0, 0]
    assert "7 of 404 rows" in outcome.stderr
    assert "disagree in 1 " in outcome.stderr


def test_the_distance_is_in_units_of_the_usual_one_to_a_neighbour(spr):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 24))  # every column gets the same scale
    between = cdist(x, x) + np.diag(np.full(1000, np.inf))
    listed = lines(spr("duplicates", npy("x.npy", np.r_[x, x[:1] + 0.05])))
    assert float(listed[0]["distance"]) == pytest.approx(0.05 * 24**0.5 / np.median(between.min(axis=1)), rel=0.05)


@pytest.mark.parametrize(("within", "rows"), [(0, [3, 400, 401]), (0.1, [3, 400, 401, 5, 402])])
def test_closeness_can_be_set_and_labels_are_optional(spr, x, within, rows):
    outcome = spr("duplicates", npy("x.npy", x), "--within", within, "--quiet")
    assert (column(outcome, "row"), outcome.stderr) == (rows, "")
    assert {line["label"] for line in lines(outcome)} == {""}


def test_an_input_of_nothing_but_copies_is_grouped_by_source(spr, x):
    source = np.random.default_rng(0).permutation(np.repeat(np.arange(40), np.arange(2, 42)))
    frames = x[source] + 0.02 * np.random.default_rng(1).standard_normal((len(source), 40))
    outcome = spr("duplicates", npy("x.npy", frames))
    assert len(lines(outcome)) == len(source)
    assert len(set(zip(column(outcome, "group"), source[column(outcome, "row")], strict=True))) == 40
    assert max(column(outcome, "group")) == 39


@pytest.mark.parametrize("width", [1, 2, 300])
def test_exact_copies_are_found_at_any_width(spr, width):
    x = np.random.default_rng(0).standard_normal((12_000 if width < 3 else 600, width))
    rows = column(spr("duplicates", npy("x.npy", np.r_[x, x[:100]]), "--within", 0), "row")
    assert set(rows) >= {*range(100), *range(len(x), len(x) + 100)}
    assert len(rows) < 250  # float32 cannot part the closest of so many numbers


def test_leaks_are_listed_with_their_match(spr, x):
    test = np.r_[x[300:400], x[400:], np.full((1, 40), np.nan), np.tile(x[9], (600, 1))]
    words = "duplicates", npy("test.npy", test), "--against", npy("train.npy", x[:300])
    assert "--skip-bad-rows" in spr(*words).stderr
    outcome = spr(*words, "--skip-bad-rows")
    assert outcome.stdout.startswith("row,match,distance\n")
    assert column(outcome, "row") == [100, 101, 102, 103, *range(105, 705)]
    assert column(outcome, "match") == [3, 3, 5, 7, *[9] * 600]


def test_another_model_or_an_output_over_an_input_is_refused(spr, x):
    outcome = spr("duplicates", npy("x.npy", x), "--against", npy("z.npy", x[:, :9]))
    assert (outcome.status, "--against has 9 columns" in outcome.stderr) == (2, True)
    assert spr("duplicates", "x.npy", "--against", "z.npy", "--out", "z.npy").status == 2
    assert spr("outliers", "x.npy", "--labels", "missing.csv").status == 2


@pytest.mark.parametrize("features", [np.ones((1, 5)), np.ones((30, 5)), np.eye(3)])
def test_tiny_and_constant_inputs_have_no_outliers(spr, features):
    assert spr("outliers", npy("x.npy", features)).stdout == "row,label,score\n"
    assert len(lines(spr("duplicates", "x.npy"))) == (30 if len(features) == 30 else 0)


def test_outliers_come_farthest_first_and_copies_do_not_hide_one(spr, x, y):
    x[[10, 20]] *= np.float32([[2], [9]])
    x[30:40] = 5 * x[30]
    outcome = spr("outliers", h5(sets={"x": x, "y": y}))
    rows = column(outcome, "row")
    assert (rows[0], sorted(rows[1:11]), rows[11]) == (20, list(range(30, 40)), 10)
    assert len(rows) < 16
    shown = " ".join(spr("inspect", "a.h5").stdout.split())
    assert f"{len(rows)} of 404 rows are unlike the rest. spr outliers" in shown
    assert "17 of 404 rows have a copy or a near copy, in 4 group(s); labels disagree in 2. spr duplicates" in shown


def test_the_score_is_the_distance_to_ten_neighbours_over_its_median(spr):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 24))
    x[0] *= 3
    reach = np.sqrt((np.sort(cdist(x, x), axis=1)[:, 1:11] ** 2).mean(axis=1))
    first = lines(spr("outliers", npy("x.npy", x)))[0]
    assert (first["row"], float(first["score"])) == ("0", pytest.approx(reach[0] / np.median(reach), rel=1e-3))


def test_a_rare_class_that_the_sample_missed_is_not_flagged(spr, make_noisy, monkeypatch):
    monkeypatch.setattr("spr_cli.neighbours.outliers.SAMPLE_ROWS", 100)
    x = make_noisy(rows=3000, dims=40).features
    x[:20] = 4 + x[:20] / 2
    x[20] -= 4
    rows = column(spr("outliers", npy("x.npy", x)), "row")
    assert rows[0] == 20
    assert not set(rows) & set(range(20))
    monkeypatch.setattr("spr_cli.neighbours.outliers.MOST_SAMPLES", 1)
    assert set(column(spr("outliers", "x.npy"), "row")) >= set(range(20))


def test_real_rows_with_their_columns_shuffled_are_outliers(spr, sample):
    with h5py.File(sample) as file:
        x = file["features"][:2000].astype(np.float32)
    x[:20] = np.random.default_rng(0).permuted(x[:20], axis=1)
    rows = column(spr("outliers", npy("x.npy", x)), "row")
    assert sorted(rows[:20]) == list(range(20))
    assert len(rows) < 50


def test_an_embedding_is_flagged_for_its_length_only_if_that_is_far_off(spr):
    x = np.random.default_rng(0).standard_normal((500, 200)) + 2
    x[:3] *= np.array([[1.24], [3], [0]])
    assert sorted(column(spr("outliers", npy("x.npy", x)), "row")) == [1, 2]


def test_failed_embeddings_are_named_with_their_input(spr):
    x = np.random.default_rng(0).standard_normal((100, 20))
    np.save("good", x)
    np.save("holes", x * (np.arange(100) != 7)[:, None])
    assert "In holes.npy: The features are all zeros" in spr("duplicates", "good.npy", "--against", "holes.npy").stderr


def test_tight_classes_with_no_labels_get_a_warning(spr):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=1000)
    x = rng.standard_normal((10, 64))[y] + 0.15 * rng.standard_normal((1000, 64))
    for name, values in {"x": x[:800], "y": y[:800], "test": x[800:]}.items():
        np.save(name, values)
    for words in (["duplicates", "x.npy"], ["duplicates", "test.npy", "--against", "x.npy"], ["outliers", "x.npy"]):
        assert "tight classes" in " ".join(spr(*words, "--quiet").stderr.split())
    for command in ("duplicates", "outliers"):
        done = spr(command, "x.npy", "--labels", "y.npy", "--quiet")
        assert (done.stderr, len(done.stdout.split()) < 20) == ("", True)


def test_named_labels_may_have_one_class_and_too_few_rows_are_a_reason(spr):
    np.save("x", np.eye(5)[[0, 1, 2, 3, 4, 0]])
    np.save("y", np.full(6, 7))
    assert spr("duplicates", "x.npy", "--labels", "y.npy").stdout.split()[1:] == ["0,0,7,0.0,0", "5,0,7,0.0,0"]
    assert "only 5 different" in spr("outliers", "x.npy", "--labels", "y.npy").stderr
