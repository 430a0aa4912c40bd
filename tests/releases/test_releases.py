"""Scripts and stored files of every release keep working. Each folder here is as its release wrote it."""

import contextlib
import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from release_surface import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))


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


@pytest.mark.parametrize("name", ["list.txt", "list.npy", "list.h5", "scores.csv", "scores.h5"])
def test_a_stored_list_opens_whole(spr, release, name):
    data, stored = release / "data.h5", np.loadtxt(release / "list.txt", int)
    with h5py.File(data) as file:
        wrong = file["labels"][:] != file["true_labels"][:]
    report = json.loads(spr("evaluate", release / name, "--labels", data, "--truth", f"{data}:true_labels").stdout)
    assert (report["selected"], report["wrong_selected"]) == (len(stored), wrong[stored].sum())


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
