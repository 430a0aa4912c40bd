"""SPR, Knockoffs-SPR and its threshold."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from path_tools import as_labels, follow
from sklearn.linear_model import LinearRegression

from spr_cli.core.errors import InputError
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.knockoffs import KnockoffSettings, cut, run_knockoffs
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.spr import SprSettings, spr_filter


def keep(features, codes, **options):
    return spr_filter(ArrayRows(features), as_labels(codes), SprSettings(**options), None, Runner(1))


def knock(features, codes, seed=0, **options):
    rng = np.random.default_rng(seed)
    return run_knockoffs(ArrayRows(features), as_labels(codes), KnockoffSettings(**options), rng, Runner(1))


def brute_force_threshold(w, level):
    def passes(t):
        return (1 + sum(0 < x <= t for x in w)) / max(sum(-t <= x < 0 for x in w), 1) <= level + 1e-13

    return max((abs(x) for x in w if x and passes(abs(x))), default=0)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-8, 4), min_size=1, max_size=40), st.sampled_from([0, 0.05, 0.1, 0.25, 1 / 3, 0.5, 0.9]))
def test_the_threshold_is_that_of_brute_force_with_ties(values, level):
    w = np.array(values, float)
    strict, relaxed = cut(w, level, relax=False), cut(w, level, relax=True)
    expected = brute_force_threshold(values, level)
    assert strict.threshold == expected
    assert strict.selected.tolist() == [-expected <= x < 0 for x in values]

    ladder = [level] + [min(level + 0.02 * step, 0.5) for step in range(1, 27) if level < 0.5]
    used = next((rung for rung in ladder if brute_force_threshold(values, rung)), None)
    assert relaxed.level == pytest.approx(used)
    if used is not None:
        assert relaxed.threshold == brute_force_threshold(values, used)


def test_past_the_highest_level_the_likelier_half_is_kept():
    found = cut(np.array([0.3, -0.9, 0.1, -0.2, 0.5, 0.4]), 0.1, relax=True)
    assert (found.level, np.flatnonzero(found.selected).tolist()) == (None, [1, 2, 3])


@pytest.mark.parametrize("penalty", ["group", "l1"])
@pytest.mark.parametrize("share", [0.5, 0.7])
def test_spr_keeps_the_late_entries_of_each_class(noisy, penalty, share):
    selected = keep(noisy.features, noisy.labels, keep=share, path=PathSettings(penalty)).cut.selected
    entries = follow(noisy.features, noisy.labels, penalty=penalty).entry_lambda
    for code in range(4):
        own = noisy.labels == code
        assert share * own.sum() - 1e-9 <= selected[own].sum() < share * own.sum() + 1
        assert entries[own & selected].max() <= entries[own & ~selected].min()


@pytest.mark.parametrize("penalty", ["group", "l1"])
@pytest.mark.parametrize("kind", ["random", "confident"])
def test_the_statistics_come_from_a_fit_to_what_spr_keeps_of_the_other_half(make_noisy, penalty, kind):
    data = make_noisy(400, 6, 4)
    path = PathSettings(penalty, ridge=0)
    found = knock(data.features, data.labels, knockoff=kind, path=path).statistics
    assert (found.knockoff_label != data.labels).all()
    for half in (0, 1):
        own, other = found.half == half, np.flatnonzero(found.half != half)
        assert abs(own.sum() - 200) < 20
        kept = other[keep(data.features[other], data.labels[other], path=path).cut.selected]
        features, onehot = data.features.astype(np.float64), np.eye(4)[data.labels]
        scores = LinearRegression().fit(features[kept], onehot[kept]).predict(features[own])
        for sizes, codes in ((found.z, data.labels), (found.z_knockoff, found.knockoff_label)):
            expected = np.linalg.norm(np.eye(4)[codes[own]] - scores, 2 if penalty == "group" else np.inf, axis=1)
            np.testing.assert_allclose(sizes[own], expected, rtol=1e-8)
        if kind == "confident":
            np.testing.assert_array_equal(found.knockoff_label[own], (scores - 100 * onehot[own]).argmax(axis=1))


def test_random_knockoffs_are_uniform_and_balance_the_signs_of_labels_that_mean_nothing():
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=4000)
    run = knock(rng.standard_normal((4000, 6)), codes)
    shifts = np.bincount((run.statistics.knockoff_label - codes) % 5)
    assert shifts[0] == 0
    assert np.abs(shifts[1:] - 1000).max() < 100
    assert abs(np.mean(run.statistics.w < 0) - 0.5) < 0.03
    assert any("do not clearly predict" in warning for warning in run.decision.scores.warnings)


def test_the_mean_fsr_is_under_q_for_uniform_noise_and_strong_features(make_noisy):
    shares, recalls = [], []
    for seed in range(12):
        data = make_noisy(1200, 12, 10, noise=0.3, spread=5, seed=seed)
        selected = knock(data.features, data.labels, seed, relax=False).decision.cut.selected
        shares.append(1 - data.clean[selected].mean())
        recalls.append(selected[data.clean].mean())
    assert np.mean(shares) < 0.1
    assert np.mean(recalls) > 0.9


def test_copies_share_a_half(noisy):
    half = knock(np.tile(noisy.features, (3, 1)), np.tile(noisy.labels, 3)).statistics.half.reshape(3, -1)
    assert (half == half[0]).all()


def test_each_class_of_each_half_has_its_own_threshold(noisy):
    run = knock(noisy.features, noisy.labels, per_class=True, level="plain")
    assert len(run.thresholds) == 8
    for found in run.thresholds:
        rows = (run.statistics.half == found.half) & (noisy.labels == found.code)
        w = run.statistics.w[rows]
        expected = brute_force_threshold(w.tolist(), 0.1)
        np.testing.assert_array_equal(run.decision.cut.selected[rows], (-expected <= w) & (w < 0))


def test_a_refusal_gives_the_smallest_q_that_selects(noisy):
    refused = knock(noisy.features, noisy.labels, q=0.001, relax=False).decision
    assert not refused.cut.selected.any()
    assert knock(noisy.features, noisy.labels, q=refused.cut.smallest_q, relax=False).decision.cut.selected.any()
    assert knock(noisy.features, noisy.labels, q=refused.cut.smallest_q - 0.001, relax=False).decision.cut.refusal


def test_a_tiny_class_is_undecided_and_named(noisy):
    codes = np.where(np.arange(600) < 2, 4, noisy.labels)
    for decision in (keep(noisy.features, codes), knock(noisy.features, codes).decision):
        assert np.flatnonzero(decision.scores.undecided).tolist() == [0, 1]
        assert not decision.cut.selected[:2].any()
        assert decision.cut.selected.sum() > 250
        assert "'4'" in decision.scores.warnings[0]


def test_a_few_copies_of_one_row_cannot_be_split():
    with pytest.raises(InputError, match="rows that differ"):
        knock(np.ones((18, 3)), np.arange(18) % 3)


@pytest.mark.parametrize("intercept", [True, False])
def test_constant_features_are_pointed_out(intercept):
    run = knock(np.ones((50, 3)), np.arange(50) % 3, path=PathSettings(intercept=intercept))
    assert "Every feature is constant" in run.decision.scores.warnings[0]
