"""Cutting a fixed ranking by a sample, against enumeration and the formula as it is written."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from spr_cli.answers.guarantee import cut_ranking
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sample import Sample, draw_places
from spr_cli.answers.uniformity import bunched, lopsided
from spr_cli.core.labels import Labels
from spr_cli.ranking.decision import Cut, Decision, Scores

KINDS = ("confident", "expected")
PATTERNS = ("1001001001001", "0000011111000", "1100000011110", "0010110010011")


def cut(wrong, rows, kind="confident", q=0.1, confidence=0.95, blank=False, **more):
    """Row 0 is the least suspect."""
    rows = np.asarray(rows)
    sample = Sample(rows, ~wrong[rows] & ~np.array(blank), wrong[rows] & ~np.array(blank), 0 * rows)
    everyone = np.arange(len(wrong))
    confirmed, eligible = np.isin(everyone, rows[sample.right]), ~np.isin(everyone, rows)
    found, proof = cut_ranking(everyone, sample, Guarantee(kind, q, confidence), confirmed, eligible, **more)
    return SimpleNamespace(**vars(found), proof=proof)


def drawn(wrong, size, seed=0):
    return draw_places(len(wrong), size, seed, salt=1)


def fsr(wrong, selected):
    return wrong[selected].sum() / max(selected.sum(), 1)


def rising_noise(rows=5000):
    return np.random.default_rng(0).random(rows) < np.linspace(0, 1, rows) ** 4


def every_sample(pattern, size, kind, q, confidence, **more):
    wrong = np.array([digit == "1" for digit in pattern])
    cuts = [cut(wrong, rows, kind, q, confidence, **more) for rows in combinations(range(len(wrong)), size)]
    return np.array([(fsr(wrong, each.selected), each.proof.upper_bound or 0) for each in cuts]).T


@pytest.mark.parametrize("pattern", PATTERNS)
def test_over_every_possible_sample_the_mean_fsr_and_its_bound_hold(pattern):
    shares, bounds = every_sample(pattern, 3, "expected", 0.35, 0.7)
    assert 0 < shares.mean() <= 0.35
    assert np.mean(shares > bounds + 1e-12) <= 0.3


@pytest.mark.parametrize("pattern", PATTERNS)
def test_over_every_possible_sample_a_bad_list_passes_within_the_risk(pattern):
    assert 0 < np.mean(every_sample(pattern, 3, "confident", 0.3, 0.6)[0] > 0.3) <= 0.4


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("floor", ["1111111110000", "1011011011010", "0110011001100"])
def test_over_every_possible_sample_both_guarantees_hold_with_a_floor(pattern, floor):
    allowed = np.array([digit == "1" for digit in floor])
    shares, bounds = every_sample(pattern, 3, "expected", 0.35, 0.7, stops=allowed)
    assert 0 < shares.mean() <= 0.35
    assert np.mean(shares > bounds + 1e-12) <= 0.3
    assert np.mean(every_sample(pattern, 3, "confident", 0.3, 0.6, stops=allowed)[0] > 0.3) <= 0.4


def test_under_a_floor_the_rows_leave_until_the_test_passes_and_the_next_is_allowed():
    wrong = rising_noise(1000)
    for seed in range(10):
        allowed = np.random.default_rng(seed).random(1000) < np.linspace(0.3, -0.1, 1000)
        checked = np.isin(np.arange(1000), drawn(wrong, 100, seed))
        sizes = np.cumsum(~checked) + (checked & ~wrong).sum()
        last = np.flatnonzero(allowed & ((1 + np.cumsum(checked & wrong)) / 101 * 900 / sizes <= 0.1))[-1]
        found = cut(wrong, np.flatnonzero(checked), "expected", stops=allowed)
        np.testing.assert_array_equal(found.selected, np.where(checked, ~wrong, np.arange(1000) <= last))


def test_the_expected_list_is_the_widest_that_the_formula_allows():
    wrong = rising_noise(1000)
    for seed in range(10):
        checked = np.isin(np.arange(1000), drawn(wrong, 100, seed))
        sizes = np.cumsum(~checked) + (checked & ~wrong).sum()
        last = np.flatnonzero((1 + np.cumsum(checked & wrong)) / 101 * 900 / sizes <= 0.1)[-1]
        expected = np.where(checked, ~wrong, np.arange(1000) <= last)
        np.testing.assert_array_equal(cut(wrong, np.flatnonzero(checked), "expected").selected, expected)


def test_a_small_sample_keeps_nearly_as_much_as_tests_with_no_correction():
    wrong, ends, sizes = rising_noise(), np.arange(1, 401) * 5000 // 400, []
    for seed in range(30):
        rows = np.sort(drawn(wrong, 200, seed))
        tails = stats.binom.cdf(np.searchsorted(rows[wrong[rows]], ends), np.searchsorted(rows, ends), 0.1)
        plain = [ends[tails <= level].max(initial=0) for level in (0.05 / len(tails), 0.05)]
        sizes.append([cut(wrong, rows).proof.proved.kept, *plain])
    ours, bonferroni, uncorrected = np.mean(sizes, axis=0)
    assert ours > 0.9 * uncorrected > 2 * bonferroni


@pytest.mark.parametrize("kind", KINDS)
def test_checking_every_row_gives_the_right_rows(kind):
    wrong = rising_noise(400)
    found = cut(wrong, np.arange(400), kind)
    np.testing.assert_array_equal(found.selected, ~wrong)
    assert (found.proof.upper_bound, found.proof.removed) == (0, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_an_unanswered_row_proves_no_more_than_a_wrong_one(kind):
    wrong, blank = rising_noise(), np.arange(500) % 25 == 0
    rows = drawn(wrong, 500)
    unanswered = cut(wrong, rows, kind, blank=blank)
    assert unanswered.proof.unanswered == 20
    as_wrong = cut(wrong | np.isin(np.arange(5000), rows[blank]), rows, kind)
    np.testing.assert_array_equal(unanswered.selected, as_wrong.selected)
    assert unanswered.selected.sum() < cut(wrong, rows, kind).selected.sum()


@pytest.mark.parametrize(("kind", "size"), [("confident", 20), ("expected", 8)])
def test_the_advice_of_a_refusal_works(kind, size):
    wrong, sufficed = rising_noise(), []
    for seed in range(12):
        refused = cut(wrong, drawn(wrong, size, seed), kind)
        needed = refused.proof.rows_needed
        assert not refused.selected.any()
        assert f"About {needed:,} rows" in refused.refusal
        assert f"{needed - size:,} more" in refused.refusal
        assert needed < 1000
        assert cut(wrong, drawn(wrong, size, seed), kind, refused.smallest_q).selected.any()
        sufficed.append(cut(wrong, drawn(wrong, needed, seed), kind).refusal is None)
    assert sum(sufficed) >= 10


def test_a_refusal_points_to_the_cheaper_guarantee_only_where_that_would_pass():
    clean = np.zeros(1000, bool)
    assert "guarantee='expected'" in cut(clean, drawn(clean, 15)).refusal
    assert "guarantee=" not in cut(clean, drawn(clean, 5)).refusal


def test_no_sample_size_is_advised_when_every_list_is_far_over_q():
    wrong = np.arange(50_000) % 3 == 0
    refused = cut(wrong, drawn(wrong, 600))
    assert refused.proof.rows_needed is None
    assert "unlikely to help" in refused.refusal
    assert 0.3 < refused.smallest_q < 0.45


@pytest.mark.parametrize("kind", KINDS)
def test_the_floor_narrows_the_list_or_is_named_as_the_cause(kind):
    clean = np.zeros(5000, bool)
    rows = drawn(clean, 100)
    expected = (np.arange(5000) < 3000) | np.isin(np.arange(5000), rows)
    np.testing.assert_array_equal(cut(clean, rows, kind, stops=np.arange(5000) < 3000).selected, expected)
    for few in (0, 50):
        assert cut(clean, rows, kind, stops=np.arange(5000) < few).refusal.kind == "under_min_confidence"


def test_only_the_confident_list_loses_rows_by_a_rule_that_has_seen_the_answers():
    clean, allowed = np.zeros(5000, bool), np.arange(5000) % 10 > 0
    rows = drawn(clean, 100)
    np.testing.assert_array_equal(cut(clean, rows, allowed=allowed).selected, allowed | np.isin(np.arange(5000), rows))
    assert cut(clean, rows, "expected", allowed=allowed).selected.all()


def test_samples_that_are_not_uniform_are_told_from_those_that_are():
    rng, index = np.random.default_rng(0), np.arange(5000)
    decision = Decision(Scores("test", index / 5000, index < 0), Cut(index < 4500))
    labels = Labels(rng.choice(3, 5000, p=[0.8, 0.15, 0.05]), ("a", "b", "c"))
    for seed in range(40):
        rows = draw_places(5000, 200, seed, salt=1)
        assert lopsided(decision, labels, rows) is None
        assert not bunched(rows, 5000)
    balanced = np.concatenate([rng.choice(np.flatnonzero(labels.codes == k), 60, replace=False) for k in range(3)])
    assert "own list" in lopsided(decision, labels, rng.choice(4500, 200, replace=False))
    assert "least suspect" in lopsided(decision, labels, 1000 + rng.choice(4000, 200, replace=False))
    assert "of the rows" in lopsided(decision, labels, balanced)
    assert bunched(np.arange(200), 5000)
