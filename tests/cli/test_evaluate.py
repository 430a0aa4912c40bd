import json

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support


@pytest.fixture
def evaluate(spr, noisy_file):
    return lambda source, **more: spr("evaluate", source, "--labels", noisy_file, "--truth", ":true_labels", **more)


def test_figures_agree_with_scikit_learn(evaluate, noisy):
    listed = np.random.default_rng(0).permutation(600)[:250]
    report = json.loads(evaluate("-", stdin="\n".join(map(str, listed)).encode()).stdout)
    chosen = np.isin(np.arange(600), listed)
    groups = [(report, slice(None)), *((entry, noisy.labels == int(entry["label"])) for entry in report["per_class"])]
    assert len(groups) == 5
    for entry, rows in groups:
        precision, recall, f_score, _ = precision_recall_fscore_support(
            noisy.clean[rows], chosen[rows], average="binary"
        )
        found = [entry[key] for key in ("selected", "fsr", "precision", "recall", "f_score")]
        assert found == pytest.approx([chosen[rows].sum(), 1 - precision, precision, recall, f_score])


@pytest.mark.parametrize("name", ["a.txt", "a.npy", "a.h5"])
def test_it_reads_what_select_writes_and_agrees_with_its_report(spr, evaluate, noisy_file, tmp_path, name):
    spr("select", noisy_file, "--truth", ":true_labels", "--out", tmp_path / name, "--report", tmp_path / "r.json")
    ours, theirs = json.loads(evaluate(tmp_path / name).stdout), json.loads((tmp_path / "r.json").read_text())
    assert all(ours[key] == theirs[key] for key in ("rows", "selected", "fsr", "recall", "f_score"))


def test_an_empty_list_has_no_wrong_label_and_no_recall(evaluate):
    report = json.loads(evaluate("-", stdin=b"\n").stdout)
    assert (report["selected"], report["fsr"], report["recall"], report["f_score"]) == (0, 0, 0, 0)


@pytest.mark.parametrize(("text", "cause"), [("1\n2\n1\n", "repeated"), ("1\n600\n", "range"), ("-1\n3\n", "range")])
def test_repeated_and_out_of_range_indices_are_errors(evaluate, text, cause):
    done = evaluate("-", stdin=text.encode())
    assert (done.status, done.raw) == (2, b"")
    assert cause in done.stderr


def test_rows_without_a_label_or_a_truth_are_not_measured(spr, tmp_path):
    for name, values in {"list": [0, 1, 2, 3], "y": [0, 1, -1, 1, 0], "t": [0, 7, 0, -1, 0]}.items():
        np.save(tmp_path / name, values)
    done = spr("evaluate", tmp_path / "list.npy", "--labels", tmp_path / "y.npy", "--truth", tmp_path / "t.npy")
    report = json.loads(done.stdout)
    assert [report[key] for key in ("selected", "measured_rows", "fsr", "recall")] == [4, 3, 0.5, 0.5]
    assert "2 listed rows lack" in done.stderr
