"""The manual's links, and its commands as they stand. Some examples run beside the tests of their own command."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from manual_tools import DOCS, blocks, page, section

ROOT = DOCS.parent
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("sample_data/*.md")])
SCRIPTS = sysconfig.get_path("scripts")


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", SCRIPTS, prepend=os.pathsep)


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(path):
    assert not list(broken_links(path))


def test_a_broken_link_is_seen(tmp_path):
    text = "## 1. The `γ` path\n[a](#1-the-γ-path) [b](#path) [c](gone.md) [d](a.md#gone)\n```sh\n# gone\n```\n"
    (tmp_path / "a.md").write_text(text, encoding="utf-8")
    assert list(broken_links(tmp_path / "a.md")) == ["#path", "gone.md", "a.md#gone"]


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in ("spr_cli", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.\w+", path.read_text(encoding="utf-8"))}
    assert "docs/method.md" in named
    assert not {name for name in named if not (ROOT / name).exists()}


def test_the_code_that_the_design_names_exists():
    named = set(re.findall(r"`([\w/]+(?:/|\.py))`", page("design.md")))
    assert "cli/" in named
    assert not {name for name in named if not (ROOT / "spr_cli" / name).exists() and not (ROOT / name).exists()}


def bash(code, **options):
    done = subprocess.run(["bash", "-e", "-c", code], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done


def run_blocks(text):
    """The lines that the shell blocks print."""
    return [line for language, code in blocks(text) if language == "sh" for line in bash(code).stdout.splitlines()]


def undocumented(names, text):
    return {name for name in names if f"`{name}`" not in text}


def header(path):
    return Path(path).read_text().splitlines()[0].split(",")


def test_the_run_on_embeddings_prints_what_the_tutorial_shows():
    command, *shown, _ = dict(blocks(section("tutorial.md", "A run on embeddings")))["console"].splitlines()
    printed = bash(command.removeprefix("$ ")).stderr.splitlines()[: len(shown)]
    number = re.compile(r"\d[\d,.]*")
    assert [number.sub("", line) for line in printed] == [number.sub("", line) for line in shown]
    real, stated = ([float(n.replace(",", "")) for n in number.findall(" ".join(lines))] for lines in (printed, shown))
    assert real == pytest.approx(stated, rel=0.03)


def test_the_commands_for_answers(spr, make_noisy):
    noisy = make_noisy(rows=1000)
    noisy.write("feats.h5")
    for line in re.findall(r"^spr (.*)", page("answers.md"), re.MULTILINE):
        words, _, listed = line.partition(" > ")
        done = spr(*shlex.split(words, comments=True))
        assert done.status == 0, done.stderr
        if listed:
            Path(listed).write_bytes(done.raw)
        elif sheet := re.search(r"--out (\S+) +# fill in", line):
            lines = pd.read_csv(sheet[1])
            lines.assign(true_label=noisy.true_labels[lines.row]).to_csv(sheet[1], index=False)
    report = json.loads(Path("bound.json").read_text())
    assert 1 - noisy.clean[np.loadtxt("clean.txt", int)].mean() <= report["bound"] <= 0.15
    assert not undocumented([*report, *header("sheet.csv"), *header("fixes.csv")], page("answers.md"))


def test_the_page_for_fix(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run_blocks(page("fix.md"))
    report = json.loads(Path("fixed.json").read_text())
    with h5py.File("fixed.h5") as fixed:
        assert (fixed["labels"][:] != fixed["true_labels"][:]).mean() <= report["error_upper_bound"]
    names = [*report, *report["sample"], *report["changes"][0]]
    assert not undocumented(names, page("fix.md") + page("outputs.md"))


def test_copies_and_outliers():
    text = section("tasks.md", "Copies, groups and outliers")
    run_blocks(text)
    leaks = pd.read_csv("leaks.csv")
    assert leaks.row.tolist() == leaks.match.tolist() == list(range(600))
    assert not undocumented([*header("copies.csv"), *leaks, *header("outliers.csv")], text)


def test_the_nightly_job(tmp_path):
    text = section("tasks.md", "A new batch each night")
    run_blocks(text)
    job = dict(blocks(text))["crontab"].split(maxsplit=5)[5]
    job = job.replace("/data", str(tmp_path)).replace("/opt/spr/bin", SCRIPTS)
    bare = {name: value for name, value in os.environ.items() if name == "PYTHONPATH"}
    assert bash(job, env=bare).stderr == ""
    assert json.loads(Path("tonight.json").read_text())["exit_status"] == 0

    batch = np.loadtxt("tonight.txt", int)
    assert len(batch) >= 100
    with h5py.File("tonight.h5", "r+") as tonight:
        assert (tonight["labels"][:] != tonight["true_labels"][:])[batch].mean() <= 0.1
        tonight["labels"][:] = np.roll(tonight["labels"][:], 1)
    ruined = subprocess.run(["bash", "-c", job], capture_output=True, text=True, check=False, env=bare)
    assert ruined.returncode == 3
    assert "no better than chance" in " ".join(ruined.stderr.split())
    assert np.array_equal(np.loadtxt("tonight.txt", int), batch)


def test_validation():
    text = section("tasks.md", "Choose by validation")
    run_blocks(text)
    assert not undocumented(header("candidates.csv"), text)
    with np.load("model.npz") as model:
        assert not undocumented(model.files, text.replace('"', "`"))


def test_known_noise():
    run_blocks(section("tasks.md", "Try it on noise that you know"))
    measured = json.loads(Path("measured.json").read_text())
    assert measured["fsr"] <= 0.1
    assert measured["selected"] == len(Path("clean.txt").read_text().split())


def test_pipes():
    *suspects, count = run_blocks(section("tasks.md", "In a pipe"))
    assert len(set(suspects) - set(Path("kept.txt").read_text().split())) == 10
    assert 0 < int(count) < 600
    assert len(gzip.decompress(Path("scores.csv.gz").read_bytes()).splitlines()) == 3001


def test_the_published_methods():
    text = page("published.md")
    run_blocks(text)
    assert 300 <= len(Path("half.txt").read_text().split()) <= 305  # half of each class, rounded up
    assert not undocumented([*header("ranking.csv"), *header("statistics.csv")], text)


def test_every_key_and_column_is_documented(spr, noisy_file):
    spr("select", noisy_file, "--truth", ":true_labels", "--report", "r.json", "--scores", "s.csv", "--out", "a.txt")
    evaluated = spr("evaluate", "a.txt", "--labels", noisy_file, "--truth", ":true_labels").stdout
    names = set(header("s.csv"))
    for report in map(json.loads, (Path("r.json").read_text(), evaluated)):
        names |= {*report, *report["per_class"][0]}
    assert not undocumented(names, page("outputs.md"))
