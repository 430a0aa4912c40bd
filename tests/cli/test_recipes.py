"""The commands of docs/recipes.md, run as they stand, and docs/outputs.md against real outputs."""

import gzip
import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHELL_PART, TORCH_PART = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8").split("## Export from PyTorch")
SCRIPTS = sysconfig.get_path("scripts")


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", SCRIPTS, prepend=os.pathsep)


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def bash(code, **options):
    done = subprocess.run(["bash", "-e", "-c", code], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done


def test_the_shell_recipes(tmp_path):
    printed = []
    for language, code in blocks(SHELL_PART):
        if language == "crontab":
            job = code.split(maxsplit=5)[5].replace("/data", str(tmp_path)).replace("/opt/spr/bin", SCRIPTS)
            assert bash(job, env={}).stderr == ""
            report = re.search(r"--report (\S+)", job)[1]
            assert json.loads(Path(report).read_text())["exit_status"] == 0
        else:
            printed += bash(code).stdout.splitlines()
    *suspects, count, verdict = printed
    measured, kept = json.loads(Path("measured.json").read_text()), Path("clean.txt").read_text().split()
    assert measured["fsr"] <= 0.1
    assert measured["selected"] == len(kept)
    assert len(set(suspects) - set(kept)) == 10
    assert len(gzip.decompress(Path("scores.csv.gz").read_bytes()).splitlines()) == 3001
    assert 0 < len(os.listdir("suspects")) == 600 - int(count)
    assert verdict.startswith("The last list stays")

    batch = np.loadtxt("tonight.txt", int)
    with h5py.File("tonight.h5", "r+") as tonight, h5py.File("tonight-clean.h5") as clean:
        assert len(clean["features"]) == len(batch) >= 100
        assert (tonight["labels"][:] != tonight["true_labels"][:])[batch].mean() <= 0.1
        tonight["labels"][:] = np.roll(tonight["labels"][:], 1)
    ruined = subprocess.run(["bash", "-c", job], capture_output=True, text=True, check=False, env={})
    assert ruined.returncode == 3
    assert "no better than chance" in " ".join(ruined.stderr.split())
    assert np.array_equal(np.loadtxt("tonight.txt", int), batch)


@pytest.mark.torch
def test_the_export_from_pytorch():
    pytest.importorskip("torch")
    names = {}
    for language, code in blocks(TORCH_PART):
        if language == "python":
            exec(code, names)
        else:
            bash(code)
    direct = bash("spr select sample_data/x.npy --labels sample_data/y.npy").stdout.split()
    assert np.load("clean.npy").tolist() == list(map(int, direct))
    assert sum(len(labels) for _, labels in names["loader"]) == len(direct)


def test_every_key_and_column_is_documented(spr, noisy_file):
    spr("select", noisy_file, "--truth", ":true_labels", "--report", "r.json", "--scores", "s.csv", "--out", "a.txt")
    evaluated = spr("evaluate", "a.txt", "--labels", noisy_file, "--truth", ":true_labels").stdout
    names = set(Path("s.csv").read_text().splitlines()[0].split(","))
    for report in map(json.loads, (Path("r.json").read_text(), evaluated)):
        names |= {*report, *report["per_class"][0]}
    page = (ROOT / "docs" / "outputs.md").read_text(encoding="utf-8")
    assert not {name for name in names if f"`{name}`" not in page}
