"""Bounds on the wrong labels of a list, against enumeration, SciPy and repeated sampling."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from spr_cli.answers.advice import rows_to_certify
from spr_cli.answers.bounds import crossing_chance, most_wrong, upper_bound
from spr_cli.answers.sample import draw_places


@pytest.mark.parametrize(
    ("wrong", "checked", "confidence"), [(0, 29, 0.95), (7, 100, 0.95), (480, 500, 0.99), (9, 9, 0.9)]
)
def test_bound_is_clopper_pearson(wrong, checked, confidence):
    exact = stats.binomtest(wrong, checked, alternative="less").proportion_ci(confidence, "exact").high
    assert upper_bound(wrong, checked, confidence) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_crossing_chance_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    rows, size = 14, int(rng.integers(3, 12))
    marked = np.sort(rng.integers(1, rows, 5))
    allowed = marked * size // rows - rng.integers(0, 3, 5)
    hits = (np.array(list(combinations(range(rows), size)))[:, :, None] < marked).sum(axis=1)
    assert crossing_chance(rows, size, marked, allowed) == pytest.approx((hits <= allowed).any(axis=1).mean())


@pytest.mark.parametrize(
    ("rows", "checked", "least"), [(4000, 40, 50), (4000, 300, 50), (1000, 900, 20), (8000, 4000, 50)]
)
def test_the_risk_is_kept_and_mostly_spent_by_all_lists_together(rows, checked, least):
    """With every row wrong, each list is as bad as it can be."""
    bounds, misses = most_wrong(rows, checked, 0.9, 0.1), 0
    for seed in range(1000):
        unchecked_before_each_hit = np.sort(draw_places(rows, checked, seed, salt=1)) - np.arange(checked)
        misses += (unchecked_before_each_hit > bounds[:-1]).any()
    assert least <= misses <= stats.binom.ppf(0.995, 1000, 0.1)


def test_a_sample_that_can_prove_one_count_spends_the_whole_risk_on_it():
    assert most_wrong(10**6, 30, 0.95, 0.1)[0] == pytest.approx(10**6 * upper_bound(0, 30, 0.95), rel=0.02)


def test_the_rows_advised_for_a_certificate_suffice_at_the_same_share():
    needed = rows_to_certify(7, 100, 0.1, 0.95)
    assert upper_bound(round(0.07 * needed), needed, 0.95) < 0.1
    assert upper_bound(round(0.07 * needed / 4), needed // 4, 0.95) > 0.1
    assert rows_to_certify(15, 100, 0.1, 0.95) is None


def test_draws_are_uniform_and_extend_each_other():
    counts = np.bincount(np.concatenate([draw_places(50, 10, seed, salt=7) for seed in range(500)]))
    assert stats.chisquare(counts).pvalue > 0.01
    np.testing.assert_array_equal(draw_places(999, 300, 4, 7)[:100], draw_places(999, 100, 4, 7))
