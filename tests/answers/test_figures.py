"""Estimates and intervals from a sample, against known true labels, and reports whose figures agree."""

import json
import re

import numpy as np
import pytest
from scipy.stats import binomtest

import spr_cli
from spr_cli.answers.figures import follow_answers, noise_intervals
from spr_cli.answers.sample import Answered, Sample
from spr_cli.core.labels import NO_CLASS, Labels
from spr_cli.ranking.decision import Cut, Decision, Scores

SIZES, NOISE = np.array([1400, 400, 200]), np.array([0.05, 0.45, 0.25])
CODES = np.repeat(np.arange(3), SIZES)
LABELS, ROWS = Labels(CODES, ("a", "b", "c")), len(CODES)
PLACE = np.concatenate([(np.arange(size) + 0.5) / size for size in SIZES])
WRONG = NOISE[CODES] > PLACE
TRUTH = np.where(WRONG, (CODES + 1) % 3, CODES)
# A wrong model: it doubts the cleanest class most, and suggests the class that no error comes from.
P_CLEAN = np.array([0.55, 0.95, 0.97])[CODES] - 0.2 * WRONG
OWN = Scores("weighted", -P_CLEAN, np.zeros(ROWS, bool), P_CLEAN, np.where(P_CLEAN < 0.5, (CODES + 2) % 3, CODES))
NONE = np.empty(0, np.int64)


def answers(rows, trusted=NONE, truth=TRUTH, **design):
    every = np.union1d(rows, trusted)
    answered = Answered(every, truth[every], truth[every] == CODES[every], ~np.isin(every, rows))
    return answered, Sample(rows, ~WRONG[rows], WRONG[rows], truth[rows], **design) if len(rows) else None


def follow(answered, sample, fsr=None):
    selected = np.arange(ROWS) % 4 > 0
    selected[answered.rows] = answered.right
    taught = Decision(OWN, Cut(selected, estimated_fsr=fsr))
    (scores, cut), figures = follow_answers(OWN, taught, LABELS, answered, sample, 0.9)
    return scores, cut, figures


def uniform(rng):
    return answers(rng.choice(ROWS, 200, replace=False))


def within_classes(rng):
    rows = [rng.choice(np.flatnonzero(code == CODES), 50, replace=False) for code in range(3)]
    return answers(np.concatenate(rows), per_class=True)


def outside_the_taught(rng):
    taught = np.flatnonzero(WRONG)[::2]
    return answers(rng.choice(np.setdiff1d(np.arange(ROWS), taught), 200, replace=False), taught, outside=taught)


def beside_a_review(rng):
    return answers(rng.choice(ROWS, 200, replace=False), np.flatnonzero(WRONG)[::3])


@pytest.mark.parametrize("draw", [uniform, within_classes, outside_the_taught, beside_a_review])
def test_estimates_are_nearly_unbiased_under_a_wrong_model_and_intervals_hold_the_truth(draw):
    rng = np.random.default_rng(0)
    runs = [follow(*draw(rng)) for _ in range(250)]
    truth = np.append(NOISE, WRONG.mean())
    estimates = np.array([[*scores.class_noise_rates, scores.noise_rate] for scores, _, _ in runs])
    ends = np.array([[*figures.class_intervals, figures.interval] for _, _, figures in runs])
    assert (abs(estimates.mean(axis=0) - truth) < [0.01, 0.025, 0.035, 0.01]).all()
    assert (((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0) >= 0.88).all()
    assert (np.diff(ends).mean(axis=0).ravel() < [0.14, 0.33, 0.4, 0.16]).all()
    matrix = np.mean([figures.by_label.table(np.arange(3)) for _, _, figures in runs], axis=0)
    np.testing.assert_allclose(matrix, np.diag(1 - NOISE) + np.roll(np.diag(NOISE), 1, axis=1), atol=0.04)


def test_the_intervals_of_a_uniform_sample_are_clopper_and_pearsons():
    answered, sample = uniform(np.random.default_rng(1))
    whole, each = noise_intervals(LABELS, answered, sample, 0.9)
    for found, rows in zip([whole, *each], [sample.rows >= 0, *(CODES[sample.rows] == np.c_[:3])], strict=True):
        assert tuple(found) == pytest.approx(binomtest(sample.wrong[rows].sum(), rows.sum()).proportion_ci(0.9))


def test_a_handful_of_answers_gives_a_wide_interval_and_all_of_them_none():
    rows = np.r_[1398:1400, 1800:2000]
    scores, _, figures = follow(*answers(rows, per_class=True))
    np.testing.assert_allclose(figures.class_intervals, [[0, 0.776], [0, 1], [0.25, 0.25]], atol=1e-3)
    assert scores.class_noise_rates[2] == 0.25
    assert figures.interval[0] >= 50 / ROWS


def test_a_blank_answer_may_be_right_or_wrong():
    answered, sample = answers(np.arange(1000, 1100))
    heard = np.arange(100) < 50
    blank = Sample(sample.rows, heard, sample.wrong, sample.truth)
    (low, high), _ = noise_intervals(LABELS, answered.part(np.flatnonzero(heard)), blank, 0.9)
    assert (low, high) == (0, pytest.approx(binomtest(50, 100).proportion_ci(0.9).high))


@pytest.mark.parametrize("fsr", [0.0, 0.1, 0.4])
@pytest.mark.parametrize("checked", [0, 5, 300])
def test_the_figures_agree_with_each_other_and_with_the_answers(checked, fsr):
    rng = np.random.default_rng(checked)
    answered, sample = answers(rng.choice(ROWS, checked, replace=False), np.flatnonzero(WRONG & (CODES == 1)))
    scores, cut, figures = follow(answered, sample, fsr)
    kept, wrong = LABELS.count(cut.selected), scores.class_noise_rates * SIZES
    known = np.bincount(CODES[answered.rows], ~answered.right, 3)
    assert wrong.sum() == pytest.approx(scores.noise_rate * ROWS)
    assert cut.class_fsr @ kept == pytest.approx(fsr * kept.sum())
    assert (known - 1e-9 <= wrong - cut.class_fsr * kept).all()
    assert (wrong - cut.class_fsr * kept <= SIZES - kept + 1e-9).all()
    np.testing.assert_allclose(np.bincount(CODES, figures.doubt), wrong)
    assert figures.doubt[cut.selected].mean() == pytest.approx(fsr, abs=1e-9)
    matrix = figures.by_label.table(np.arange(3))
    np.testing.assert_allclose(matrix.diagonal(), 1 - scores.class_noise_rates)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    assert matrix[1, 2] >= 0.45 - 1e-9
    assert (figures.interval is None) == (not checked)


def test_the_noise_rate_is_settled_when_all_rows_are_trusted_or_checked():
    scores, _, figures = follow(*answers(np.arange(3), np.arange(ROWS)))
    assert [scores.noise_rate, *figures.interval] == pytest.approx([WRONG.mean()] * 3)


def test_rows_of_no_class_are_wrong_and_lie_in_no_cell_of_the_matrix():
    _, _, figures = follow(*answers(np.arange(ROWS), truth=np.where(WRONG, NO_CLASS, CODES)))
    np.testing.assert_allclose(figures.by_label.table(np.arange(3)), np.diag(1 - NOISE), atol=1e-9)


def test_the_reports_follow_a_sample_that_finds_errors_which_the_features_hide(tmp_path, spr):
    rng = np.random.default_rng(0)
    order = rng.permutation(ROWS)
    labels, truth = CODES[order], TRUTH[order]
    features = rng.standard_normal((ROWS, 6)) + 4 * np.eye(6)[labels]
    rows = rng.choice(ROWS, 300, replace=False)
    np.save(x := tmp_path / "x.npy", features)
    np.save(y := tmp_path / "y.npy", labels)
    (sheet := tmp_path / "s.csv").write_text("row,true_label\n" + "".join(f"{row},{truth[row]}\n" for row in rows))
    reports = "--report", tmp_path / "r.json", "--report", tmp_path / "r.html"
    done = spr("select", x, "--labels", y, "--verified", sheet, "--guarantee", "expected", "--q", 0.17, *reports)

    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    low, high = report["noise_interval"]
    assert low < WRONG.mean() < high < low + 0.1
    for each, noise in zip(report["per_class"], NOISE, strict=True):
        assert each["noise_interval"][0] < noise < each["noise_interval"][1]
        assert each["estimated_noise_rate"] == pytest.approx(noise, abs=0.12)
        assert f'<td class="right">{100 * (1 - each["estimated_noise_rate"]):.0f}</td>' in page
    assert re.search(r"Far over q +label 1 \(about \d\d% wrong in the list\).*--per-class", done.stderr)
    noisiest = report["per_class"][1]
    assert report["confusions"][0] == {
        "label": "1",
        "suggested_label": "2",
        "rows": pytest.approx(noisiest["rows"] * noisiest["estimated_noise_rate"], abs=5),
    }
    assert "Likely far over q" in page
    suspects = re.findall(r"<tr><td>(\d+)</td>", page[page.index('id="suspects"') : page.index('id="curve"')])
    assert suspects
    assert not set(map(int, suspects)) & set(rows.tolist())

    assert spr_cli.select(features, labels, jobs=1).noise_interval is None


def test_a_class_with_two_answers_is_shown_with_its_interval_and_no_estimate(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat([0, 1, 2], [290, 290, 20]))
    features = rng.standard_normal((600, 6)) + 4 * np.eye(6)[labels]
    rows = np.r_[rng.choice(np.flatnonzero(labels < 2), 78, replace=False), np.flatnonzero(labels == 2)[[4, 14]]]
    (sheet := tmp_path / "s.csv").write_text("row,true_label\n" + "".join(f"{k},{labels[k] % 2}\n" for k in rows))
    reports = [tmp_path / "r.json", tmp_path / "r.html"]
    found = spr_cli.select(features, labels, verified=sheet, guarantee="expected", min_confidence=0, report=reports)
    rare = json.loads(reports[0].read_text())["per_class"][2]
    for text in (found.summary, reports[1].read_text()):
        assert "15.8% to 100.0% of its rows are wrong" in " ".join(text.split())
        assert f"{rare['estimated_noise_rate']:.1%}" not in re.sub('title="[^"]*"', "", text)
    assert re.findall(r'<td class="right">(\d*)</td>', reports[1].read_text())[2] == ""
    assert "2" not in {pair["label"] for pair in json.loads(reports[0].read_text())["confusions"]}
