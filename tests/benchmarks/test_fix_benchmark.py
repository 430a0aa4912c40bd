"""The comparison of `spr fix` with its rivals is a fair one."""

import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import normalize

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    bench = runpy.run_path(str(BENCHMARKS / "fix.py"))
    for name in [name for name in bench["METHODS"] if "ActiveLab" in name and not find_spec("cleanlab")]:
        del bench["METHODS"][name]
    return bench


@pytest.fixture
def case(bench, make_noisy):
    data = make_noisy(rows=500)
    return bench["Case"](data.features, data.labels, data.true_labels, 0)


def test_the_quick_refits_give_the_plain_classifier(case):
    folds, plain = PredefinedSplit(np.arange(500) % 5), LogisticRegression(C=10, tol=1e-8, max_iter=1000)
    expected = cross_val_predict(plain, normalize(case.features), case.truth, cv=folds, method="predict_proba")
    np.testing.assert_allclose(case.chances(case.refitted(case.first_models, case.truth)), expected, atol=0.02)


def test_each_method_learns_only_from_its_budget_of_answers(bench, case):
    """The true labels are random here, so beyond its answers a method is right only by chance."""
    case.truth = np.random.default_rng(0).integers(0, 4, 500)
    for name, method in bench["METHODS"].items():
        right = (method(case, 150)[0] == case.truth).sum()
        assert right == pytest.approx(150 + 350 / 4, abs=30), name


def test_the_table_shows_what_the_answers_mend(bench, make_noisy, tmp_path, monkeypatch, capsys):
    path = make_noisy(rows=500, noise=0.3).write(tmp_path / "a.h5")
    monkeypatch.setattr(sys, "argv", ["fix.py", "--people", f"{path}:labels", "--answers", "40"])
    bench["main"]()
    cells = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if "%" in line]
    wrong = {name: float(share.rstrip("%")) for name, share, _ in cells}
    assert wrong["no answers"] == pytest.approx(30, abs=5)
    assert wrong["`spr review`"] == pytest.approx(wrong["no answers"] - 100 * 40 / 400, abs=0.6)
    assert wrong["`spr fix`"] < wrong["`spr review`"] / 2
