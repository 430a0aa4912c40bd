"""`spr path`, `spr knockoffs`, and the published methods in `spr select`."""

import csv
import json

import numpy as np
import pytest
from matplotlib.image import imread
from path_tools import follow
from sklearn.metrics import average_precision_score, roc_auc_score

from spr_cli.published.path import solve


def columns(outcome):
    assert outcome.status == 0, outcome.stderr
    header, *lines = csv.reader(outcome.stdout.splitlines())
    return dict(zip(header, np.array(lines).T, strict=True))


def has_both_colours(picture):
    pixels = imread(picture)
    lean = pixels[..., 0] - pixels[..., 2]
    return (lean > 0.2).mean() > 0.005 and (lean < -0.2).mean() > 0.005


@pytest.mark.parametrize("penalty", ["group", "l1"])
def test_path_lists_stored_rows_with_their_names_most_suspect_first(spr, noisy, tmp_path, penalty):
    names = np.array(["cat", "dog", "=cmd()", "owl"])[noisy.labels].astype("S")
    names[:5] = b""
    file = noisy.write(tmp_path / "named.h5", labels=names, ids=np.arange(600) + 7000)
    table = columns(spr("path", file, "--penalty", penalty, "--ridge", 0, "--ids", f"{file}:ids"))
    assert list(table) == ["row", "label", "entry_lambda", "rank", "id"]
    rows, entries = table["row"].astype(int), table["entry_lambda"].astype(float)
    assert table["rank"].astype(int).tolist() == list(range(1, 596))
    assert (np.diff(entries) <= 0).all()
    assert (table["id"].astype(int) == rows + 7000).all()
    assert (table["label"] == np.array(["cat", "dog", "'=cmd()", "owl"])[noisy.labels[rows]]).all()
    expected = follow(noisy.features[5:], noisy.labels[5:], penalty=penalty, ridge=0).entry_lambda
    np.testing.assert_allclose(entries, expected[rows - 5], rtol=1e-6)


def test_the_report_measures_the_ranking_and_the_plot_changes_nothing(spr, noisy, noisy_file, tmp_path):
    report, plot = tmp_path / "path.json", tmp_path / "path.png"
    outcome = spr("path", noisy_file, "--truth", f"{noisy_file}:true_labels", "--report", report, "--plot", plot)
    table, found = columns(outcome), json.loads(report.read_text())
    wrong, score = ~noisy.clean[table["row"].astype(int)], -table["rank"].astype(int)
    assert found["auc"] == pytest.approx(roc_auc_score(wrong, score))
    assert found["average_precision"] == pytest.approx(average_precision_score(wrong, score))
    assert found["r_precision"] == pytest.approx(wrong[: wrong.sum()].mean())
    assert found["curve"][6]["fsr"] == pytest.approx(wrong[-420:].mean())
    kept = spr("select", noisy_file, "--method", "spr").indices
    assert found["recall"] == pytest.approx(noisy.clean[kept].sum() / noisy.clean.sum())
    assert has_both_colours(plot)
    quiet = spr("path", noisy_file, "--quiet")
    assert (quiet.raw, quiet.stderr) == (outcome.raw, "")


def test_conditions_that_hold_are_told_in_words_and_figures(spr, make_noisy, tmp_path):
    data = make_noisy(600, 4, 3, noise=0.04, spread=40)
    file, report = data.write(tmp_path / "easy.h5"), tmp_path / "report.json"
    outcome = spr("path", file, "--penalty", "l1", "--conditions", "--truth", f"{file}:true_labels", "--report", report)
    assert all(f"C{number} holds" in outcome.stderr for number in (1, 2, 3))
    table, found = columns(outcome), json.loads(report.read_text())["conditions"]
    flagged = table["row"][table["entry_lambda"].astype(float) > found["theorem_lambda"]].astype(int)
    assert sorted(flagged) == np.flatnonzero(~data.clean).tolist()


def test_a_failure_of_c2_is_told(spr, tmp_path, make_noisy):
    # Three of the four rows in a far corner are wrong, so they pull the fit away from the one that is right.
    data = make_noisy(200, 4, 2, noise=0, spread=40)
    corner = np.flatnonzero(data.labels == 0)[:4]
    labels = np.where(np.isin(np.arange(200), corner[:3]), 1, data.labels)
    features = np.column_stack([data.features, np.isin(np.arange(200), corner)])
    file, report = data.write(tmp_path / "corner.h5", features=features, labels=labels), tmp_path / "report.json"
    outcome = spr("path", file, "--penalty", "l1", "--conditions", "--truth", f"{file}:true_labels", "--report", report)
    assert "C1 holds" in outcome.stderr
    assert "C2 fails" in outcome.stderr
    found = json.loads(report.read_text())["conditions"]
    assert (found["support"], found["c2"], found["theorem_lambda"]) == ("truth", False, None)
    assert int(columns(outcome)["row"][0]) == corner[3]


def test_without_the_truth_the_conditions_are_marked_as_a_guess(spr, noisy_file, tmp_path):
    outcome = spr("path", noisy_file, "--conditions", "--report", tmp_path / "report.json")
    assert "flagged rows, a guess" in outcome.stderr
    assert json.loads((tmp_path / "report.json").read_text())["conditions"]["support"] == "flagged"


@pytest.mark.parametrize("command", [["path"], ["knockoffs"], ["select", "--method", "spr"]])
def test_a_long_exact_path_is_announced(spr, noisy_file, monkeypatch, command):
    monkeypatch.setattr(solve, "SLOW_SECONDS", 0)
    assert "--pieces" in spr(*command, noisy_file, "--penalty", "l1", "--quiet").stderr


def test_ridge_0_on_more_columns_than_rows_is_explained(spr, make_noisy, tmp_path):
    outcome = spr("path", make_noisy(30, 50).write(tmp_path / "wide.h5"), "--ridge", 0)
    assert (outcome.status, outcome.raw) == (2, b"")
    assert "leave --ridge out" in outcome.stderr


@pytest.mark.parametrize(
    "words", [["--conditions", "--pieces"], ["--ridge", -1], ["--dims", 0], ["--keep", 1], ["--plot", "path.bmp"]]
)
def test_bad_options_are_refused(spr, noisy_file, words):
    outcome = spr("path", noisy_file, *words)
    assert (outcome.status, outcome.raw) == (2, b"")
    assert words[0] in outcome.stderr


def test_knockoffs_prints_statistics_that_explain_its_selection(spr, noisy, noisy_file, tmp_path):
    report, plot = tmp_path / "report.json", tmp_path / "w.png"
    truth = f"{noisy_file}:true_labels"
    table = columns(spr("knockoffs", noisy_file, "--q", 0.2, "--truth", truth, "--report", report, "--plot", plot))
    assert list(table) == ["row", "label", "knockoff_label", "half", "z", "z_knockoff", "w", "selected"]
    row, _, _, half, z, z_knockoff, w, selected = (column.astype(float) for column in table.values())
    found = json.loads(report.read_text())
    limit = np.array([one["threshold"] for one in found["details"]["thresholds"]])[half.astype(int)]
    np.testing.assert_array_equal(row, np.arange(600))
    np.testing.assert_array_equal(w, z * np.sign(z - z_knockoff))
    np.testing.assert_array_equal(selected, (-limit <= w) & (w < 0))
    assert found["level_used"] == 0.05
    assert found["fsr"] == pytest.approx(1 - noisy.clean[selected == 1].mean())
    listed = spr("select", noisy_file, "--method", "knockoffs", "--q", 0.2).indices
    np.testing.assert_array_equal(listed, np.flatnonzero(selected))
    assert has_both_colours(plot)


def test_two_classes_have_level_0_and_a_way_out(spr, make_noisy, tmp_path):
    file, report = make_noisy(classes=2).write(tmp_path / "two.h5"), tmp_path / "report.json"
    strict = spr("knockoffs", file, "--no-relax", "--report", report)
    assert (strict.status, strict.raw) == (3, b"")
    assert "--level plain" in strict.stderr
    assert json.loads(report.read_text())["selected"] == 0

    relaxed = spr("knockoffs", file, "--quiet", "--report", report)
    assert "--level plain" in relaxed.stderr
    assert "raised from 0 to 0.02" in relaxed.stderr
    assert json.loads(report.read_text())["details"]["level_used"] == 0.02

    plain = spr("knockoffs", file, "--level", "plain", "--no-relax", "--quiet")
    assert (plain.status, plain.stderr) == (0, "")
