"""`spr inspect`."""

from pathlib import Path

import numpy as np
from source_tools import NAMES, ROWS, X, Y, h5, in_empty_folder, npy, raw  # noqa: F401


def words(outcome):
    assert (outcome.status, outcome.stderr) == (0, "")
    return " ".join(outcome.stdout.split())


def test_a_sound_file(spr):
    shown = words(spr("inspect", h5(sets={"x": X, "y": Y, "class_names": NAMES}, compression="gzip", chunks=(30, 20))))
    assert "x 120 x 20 float32 chunks of 30 x 20, compressed" in shown
    assert "Would read features from a.h5:x, labels from a.h5:y." in shown
    assert f"robe d'été 1 {np.sum(Y == 1)} " in shown
    assert shown.endswith("Nothing looks suspect.")


def test_everything_suspect_is_named(spr):
    labels = np.r_[9, -1, Y[2:]]
    features = np.c_[X, labels, np.ones(ROWS)]
    features[7], features[30, 0] = features[np.flatnonzero(labels == labels[7])[-1]], np.nan
    h5(sets={"x": features, "y": labels})
    shown = words(spr("inspect", "a.h5"))
    for finding in (
        "column 20 repeats the label",
        "1 of 22 columns are constant",
        "1 of 120 rows are exact",
        "judge: '9'",
    ):
        assert finding in shown
    assert "would be refused: - The features hold NaN or infinity in 1 of 120 rows: row 30" in shown
    assert "1 of 120 rows are unlabelled" in shown
    assert "NaN" not in words(spr("inspect", "a.h5", "--quick"))


def test_a_file_that_select_would_refuse_is_still_listed(spr):
    shown = words(spr("inspect", h5(sets={"train/x": X, "train/y": Y, "test/x": X[:9], "test/y": Y[:9]})))
    assert "test/x 9 x 20" in shown
    assert "several pairs" in shown
    assert spr("inspect", raw("a.pkl", b"\x80\x04.")).status == 2


def test_labels_from_a_pipe_stay_text(spr):
    labels = "label\n" + "".join(f"\x1b[31m[b]{y}\n" for y in Y)
    shown = words(spr("inspect", npy("x.npy", X), "--labels", "-", stdin=labels.encode()))
    assert "standard input: text" in shown
    assert r"\x1b[31m[b]2" in shown


def test_long_tables_are_cut_unless_asked(spr):
    content = Path(h5(sets={"x": X, "y": np.arange(ROWS) // 2})).read_bytes()
    assert "30 more; --all" in words(spr("inspect", "-", stdin=content))
    assert all(f" {k} 2 1.7%" in words(spr("inspect", "a.h5", "--all")) for k in (0, 30, 59))


def test_two_columns_named_like_labels_are_both_offered(spr):
    lines = [f"{x[0]},{x[1]},{y},{row % 4}" for row, (x, y) in enumerate(zip(X, Y, strict=True))]
    shown = words(spr("inspect", raw("a.csv", "\n".join(["height,width,label,job_class", *lines]))))
    assert "does not show which column holds the labels. Give --labels :NAME, with one of: label, job_class." in shown
