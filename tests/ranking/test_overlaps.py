"""Two names for one class."""

import json

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from spr_cli.ranking.noise.overlaps import _ordered_by_chance


def drawn(rows=3000):
    """Five classes, of which 0 and 1 are alike."""
    rng = np.random.default_rng(0)
    truth, centres = rng.integers(5, size=rows), 5 * np.eye(5, 12)
    centres[1] = centres[0] + 1.5 * np.eye(12)[1]
    return centres[truth] + rng.standard_normal((rows, 12)), truth, rng


@pytest.fixture
def report_on(spr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def report(features, labels, option="--labels"):
        np.save("x.npy", features)
        np.save("y.npy", labels)
        spr("select", "x.npy", option, "y.npy", "--report", "r.json")
        return json.loads((tmp_path / "r.json").read_text())

    return report


@pytest.mark.parametrize("option", ["--labels", "--votes"])
def test_a_class_that_is_split_at_random_is_named(report_on, option):
    features, truth, rng = drawn()
    labels = np.where((truth == 3) & (rng.random(3000) < 0.45), 7, truth)
    labels[:2] = -5  # too few to learn, so the model numbers the classes otherwise
    report = report_on(features, labels if option == "--labels" else np.c_[labels, labels], option)
    assert report["overlapping_classes"] == [["3", "7"]]
    assert "'3' and '7'. If so, merge" in report["warnings"][report["warning_kinds"].index("overlapping_classes")]


@pytest.mark.parametrize("case", ["alike", "swapped", "useless", "few"])
def test_no_other_pair_is_named(report_on, case):
    features, truth, rng = drawn(300 if case == "few" else 3000)
    moved = rng.random(len(truth)) < 0.4
    labels = {
        "swapped": np.where(moved & (truth >= 3), 7 - truth, truth),
        "few": np.where(moved & (truth == 3), 7, truth),
    }.get(case, truth)
    report = report_on(rng.permutation(features) if case == "useless" else features, labels)
    assert report["overlapping_classes"] == []
    assert "overlapping_classes" not in report["warning_kinds"]


def test_on_many_rows_it_is_the_rank_sum_test():
    rng, verdicts = np.random.default_rng(0), []
    for shift in np.linspace(0, 0.2, 20):
        higher, lower = rng.normal(shift, size=900), rng.normal(size=1100)
        verdicts.append(_ordered_by_chance(higher, lower))
        assert verdicts[-1] == (mannwhitneyu(higher, lower, alternative="greater").pvalue > 0.02275)
    assert set(verdicts) == {True, False}
