"""No output takes the place of anything that an input needs, or of a person's work."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from spr_cli.selection.methods import Method

WRITERS = [
    "select a.h5 --out {}",
    "select a.h5 --scores {}",
    "export a.h5 --list list.txt --out {}",
    "evaluate list.txt --labels a.h5 --truth a.h5:true_labels --out {}",
    "audit draw a.h5 --out {}",
    "review a.h5 --out {}",
    "outliers a.h5 --out {}",
    "cv a.h5 --residuals {}",
]
SHEET = "row,label,true_label\n3,1,2\n5,0,\n"


@pytest.fixture(autouse=True)
def folder(noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy.write("a.h5")
    Path("list.txt").write_text("0\n1\n2\n")


def assert_survives(spr, line, name, said):
    before = Path(name).read_bytes()
    done = spr(*line.format(name).split())
    assert (done.status, said in done.stderr) == (2, True), done.stderr
    assert Path(name).read_bytes() == before


def link(file, kind, target):
    if kind == "link":
        file["deep/pixels"] = h5py.ExternalLink(target, "features")
    elif kind == "storage":
        file.create_dataset("pixels", (600, 2), "f4", external=[(target, 0, 4800)])
    elif kind == "virtual":
        layout = h5py.VirtualLayout((600, 8), "f4")
        layout[:] = h5py.VirtualSource(target, "features", (600, 8))
        file.create_virtual_dataset("pixels", layout)
    else:
        file["deep/more"] = h5py.ExternalLink("between.h5", "/")
        with h5py.File("between.h5", "w") as between:
            between["back"] = h5py.ExternalLink("a.h5", "/")
            link(between, "virtual", target)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual", "chain"])
@pytest.mark.parametrize("line", [*WRITERS, "corrupt a.h5 --rate 0.1 --out {}"])
def test_a_linked_file_survives_though_it_is_not_read(spr, noisy, line, kind):
    noisy.write("raw.h5")
    with h5py.File("a.h5", "a") as file:
        link(file, kind, "raw.h5")
    assert_survives(spr, line, "raw.h5", "a.h5 links to it")


def test_a_link_starts_beside_its_file(spr, noisy):
    Path("data").mkdir()
    noisy.write("raw.h5")
    with h5py.File(noisy.write("data/a.h5"), "a") as file:
        link(file, "link", Path(noisy.write("data/raw.h5")).name)
    assert_survives(spr, "select data/a.h5:features --out {}", "data/raw.h5", "links to it")
    assert spr("select", "data/a.h5:features", "--out", "raw.h5").status == 0


@pytest.mark.parametrize("line", WRITERS)
def test_a_sheet_with_answers_survives(spr, line):
    Path("s.csv").write_text(SHEET)
    assert_survives(spr, line, "s.csv", "1 answers, which would be lost")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_so_does_one_that_a_spreadsheet_saved(spr, encoding):
    Path("s.csv").write_text("Row\tTrue Label\r\n3\tcafé\r\n4\t\r\n", encoding)
    assert_survives(spr, "select a.h5 --scores {}", "s.csv", "would be lost")


def test_so_does_one_that_is_saved_during_the_run(spr, monkeypatch):
    decide = Method.decide

    def save(*arguments, **keywords):
        Path("s.csv").write_text(SHEET)
        return decide(*arguments, **keywords)

    monkeypatch.setattr(Method, "decide", save)
    done = spr("select", "a.h5", "--scores", "s.csv")
    assert (done.status, done.raw, Path("s.csv").read_text()) == (2, b"", SHEET)


@pytest.mark.parametrize("name", ["cat.JPG", "answers.xlsx"])
def test_images_and_workbooks_survive(spr, name):
    Path(name).write_bytes(b"someone's")
    assert_survives(spr, "review a.h5 --out {}", name, "would be lost")


def test_a_run_may_replace_what_it_wrote_before(spr, noisy):
    table = np.c_[np.arange(600), noisy.labels, noisy.true_labels]
    np.savetxt("t.csv", table, "%d", ",", header="id,label,true_label", comments="")
    for line in ("export t.csv --list list.txt --out clean.csv", "audit draw a.h5 --out s.csv") * 2:
        assert spr(*line.split()).status == 0
