"""Scripts and stored files of every release keep working. Each folder here is as its release wrote it."""

import contextlib
import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from release_surface import surface

from spr_cli.data import open_dataset, read_ids, read_truth

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))


def kept(*patterns):
    """A test for each such file of every release."""
    paths = sorted(path for release in RELEASES for pattern in patterns for path in release.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def arrays(release):
    with h5py.File(release / "data.h5") as file:
        return {name: file[name][:].astype(file[name].dtype.str) for name in file}


def answers(release):
    lines = csv.DictReader((release / "fixes.csv").read_text().splitlines())
    return {int(line["row"]): int(line["true_label"]) for line in lines}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def today(spr, make_noisy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    with contextlib.chdir(folder):
        return folder, surface(spr, make_noisy)


def test_nothing_public_is_lost(release, today):
    pinned = json.loads((release / "surface.json").read_text())
    lost = {
        (part, name): missing
        for part, entries in pinned.items()
        for name, items in entries.items()
        if (missing := set(items) - set(today[1][part].get(name, ())))
    }
    assert not lost


@kept("list.*", "named.h5", "scores.*")
def test_a_stored_list_opens_whole(spr, path):
    release = path.parent
    data, stored = release / "data.h5", np.loadtxt(release / "list.txt", int)
    with h5py.File(data) as file:
        wrong = file["labels"][:] != file["true_labels"][:]
    report = json.loads(spr("evaluate", path, "--labels", data, "--truth", f"{data}:true_labels").stdout)
    assert (report["selected"], report["wrong_selected"]) == (len(stored), wrong[stored].sum())


@kept("scores.*")
@pytest.mark.parametrize("rows", [np.r_[:7, :400], np.r_[7:400, :7]], ids=["grown", "slid"])
def test_a_stored_score_table_is_refused_for_other_rows(spr, path, rows, tmp_path):
    data = arrays(path.parent)
    np.savez(tmp_path / "a.npz", features=data["features"][rows], labels=data["labels"][rows])
    done = spr("export", tmp_path / "a.npz", "--list", path, "--out", tmp_path / "b.npz")
    assert (done.status, "is not of this data" in done.stderr) == (2, True)


@kept("named.h5", "scores.parquet")
def test_a_stored_list_with_identifiers_outlasts_sorting(spr, path, tmp_path):
    data, stored = arrays(path.parent), np.loadtxt(path.with_name("list.txt"), int)
    np.savez(tmp_path / "a.npz", **{name: values[::-1] for name, values in data.items()})
    assert spr("export", tmp_path / "a.npz", "--ids", ":ids", "--list", path, "--out", tmp_path / "b.npz").status == 0
    assert np.array_equal(open_dataset([str(tmp_path / "b.npz")]).rows.read(0, 400), data["features"][stored[::-1]])


@kept("fixes.csv")
def test_a_stored_review_sheet_keeps_every_answer(spr, path, tmp_path):
    data, true, labels = path.with_name("data.h5"), answers(path.parent), arrays(path.parent)["labels"]
    listed = set(spr("select", data, "--trusted", path).indices.tolist())
    assert listed & true.keys() == {row for row in true if true[row] == labels[row]}

    everything = "\n".join(map(str, range(400))).encode()
    spr("export", data, "--list", "-", "--trusted", path, "--out", tmp_path / "a.npz", stdin=everything)
    assert np.load(tmp_path / "a.npz")["labels"].tolist() == [true.get(row, old) for row, old in enumerate(labels)]


@kept("export.*")
def test_a_stored_export_opens_whole(path):
    data, true = arrays(path.parent), answers(path.parent)
    rows = sorted({*range(20), *(row for row in true if true[row] != data["labels"][row])})
    dataset = open_dataset([str(path)])
    names = np.array(dataset.labels.names, int)
    assert np.array_equal(np.float32(dataset.rows.read(0, dataset.stored_rows)), data["features"][rows])
    assert names[dataset.stored_labels].tolist() == [true.get(row, data["labels"][row]) for row in rows]
    assert np.array_equal(names[read_truth(":true_labels", dataset).codes], data["true_labels"][rows])
    assert read_ids(":ids", dataset).tolist() == [f"a{row}" for row in rows]


def test_a_stored_sheet_keeps_every_answer(spr, release, tmp_path):
    sheet, data = release / "answered.csv", release / "data.h5"
    lines = list(csv.DictReader(sheet.read_text().splitlines()))
    wrong = sum(line["label"] != line["true_label"] for line in lines)

    assert spr("audit", "certify", sheet, "--labels", data, "--report", tmp_path / "bound.json").status == 0
    assert spr("select", data, "--verified", sheet, "--report", tmp_path / "list.json").status == 0
    reports = [json.loads((tmp_path / name).read_text()) for name in ("bound.json", "list.json")]
    for counts in (reports[0], reports[1]["details"]["verified"]):
        assert (counts["checked"], counts["wrong"], counts["unanswered"]) == (len(lines), wrong, 0)

    longer = csv.DictReader(spr("audit", "draw", data, "--size", 300, "--answers", sheet).stdout.splitlines())
    assert [line["true_label"] for line in longer][: len(lines)] == [line["true_label"] for line in lines]


@pytest.mark.parametrize("name", ["model.npz", "model.h5"])
def test_a_stored_model_scores_as_a_new_one_does(release, today, name):
    with h5py.File(release / "data.h5") as file:
        features = file["features"][:]

    def scores(path):
        with h5py.File(path) if path.suffix == ".h5" else np.load(path) as model:
            mean, scale, weights, intercept = (model[key][:] for key in ("mean", "scale", "weights", "intercept"))
        return (features - mean) / scale @ weights + intercept

    np.testing.assert_allclose(scores(release / name), scores(today[0] / name), atol=1e-6)
