"""`make demo`, which also runs the example of a checker."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("git")), reason="needs make and git")
def test_the_demo_selects_and_fixes_the_same_twice_and_leaves_the_clone_clean(sample, tmp_path):
    def run(*words):
        done = subprocess.run(words, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def demo():
        # An outer make passes its own VENV down.
        printed = run("make", "demo", "VENV=.venv", "--old-file=.venv/has-spr", f"BIN={sysconfig.get_path('scripts')}")
        return printed, {path.name: path.read_bytes() for path in (tmp_path / "demo").iterdir()}

    for name in ("Makefile", ".gitignore", "examples/checker.py", "sample_data/feats.h5"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    run("git", "init")
    before = run("git", "status", "--porcelain", "--untracked-files")
    assert demo() == demo()
    assert run("git", "status", "--porcelain", "--untracked-files") == before

    with h5py.File(sample) as given, h5py.File(tmp_path / "demo/fixed.h5") as fixed:
        truth, answered = given["true_labels"][:], fixed["label_source"][:] == b"answer"
        wrong, still_wrong = given["labels"][:] != truth, fixed["labels"][:] != truth
    assert wrong[np.loadtxt(tmp_path / "demo/clean.txt", int)].mean() < 0.1
    assert (answered.sum(), still_wrong[answered].sum()) == (300, 0)
    assert still_wrong.mean() < wrong.mean() / 3
