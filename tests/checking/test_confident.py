"""The guarantee from checked rows, against enumeration, SciPy and repeated sampling."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from spr_cli.checking.confident import Ladder, Sample, draw_places, rows_to_certify, upper_bound, verify
from spr_cli.checking.proof import proof_of
from spr_cli.checking.step_down import Tails, false_pass_chance, fewest_wrong, proved_lists
from spr_cli.checking.uniformity import bunched, lopsided
from spr_cli.labels import Labels
from spr_cli.methods.decision import Decision


def ranked(rows, kept=0, undecided=()):
    """Row 0 is the least suspect."""
    index = np.arange(rows)
    return Decision("test", index < kept, np.isin(index, undecided), index / rows, "", p_clean=1 - index / rows)


def answered(wrong, size, seed):
    rows = draw_places(len(wrong), size, seed, salt=1)
    return Sample(rows, ~wrong[rows], wrong[rows])


def rising_noise(rows=5000):
    return np.random.default_rng(0).random(rows) < np.linspace(0, 1, rows) ** 4


def just_over(rows, q):
    """Every list from the top holds the fewest wrong rows that break q."""
    return np.diff(fewest_wrong(np.arange(1, rows + 1), q), prepend=0) > 0


@pytest.mark.parametrize(
    ("wrong", "checked", "confidence"), [(0, 29, 0.95), (7, 100, 0.95), (480, 500, 0.99), (9, 9, 0.9)]
)
def test_bound_is_clopper_pearson(wrong, checked, confidence):
    exact = stats.binomtest(wrong, checked, alternative="less").proportion_ci(confidence, "exact").high
    assert upper_bound(wrong, checked, confidence) == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(("rows", "drawn"), [(40, 7), (500, 499), (200_000, 30_000)])
def test_tails_are_hypergeometric(rows, drawn):
    marked = np.array([1, rows // 10, rows // 2, rows])
    tails = Tails.of(rows, marked, drawn)
    for level in (1e-6, 0.01, 0.4):
        allowed = tails.allowed(level)
        assert (stats.hypergeom.cdf(allowed, rows, marked, drawn) <= level).all()
        assert (stats.hypergeom.cdf(allowed + 1, rows, marked, drawn) > level).all()
        np.testing.assert_allclose(tails.at(allowed + 1), stats.hypergeom.cdf(allowed + 1, rows, marked, drawn), 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_false_pass_chance_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    rows, size = 14, int(rng.integers(3, 12))
    marked = np.sort(rng.integers(1, rows, 5))
    allowed = marked * size // rows - rng.integers(0, 3, 5)
    hits = (np.array(list(combinations(range(rows), size)))[:, :, None] < marked).sum(axis=1)
    assert false_pass_chance(rows, size, marked, allowed) == pytest.approx((hits <= allowed).any(axis=1).mean())


@pytest.mark.parametrize("pattern", ["1001001001001", "0000011111000", "1100000011110", "0010110010011"])
def test_over_every_possible_sample_a_bad_list_passes_within_the_risk(pattern):
    wrong, q, risk = np.array([digit == "1" for digit in pattern]), 0.3, 0.25
    sizes = np.arange(1, len(wrong) + 1)
    bad, failures = np.cumsum(wrong) / sizes > q, []
    for rows in combinations(range(len(wrong)), 9):
        drawn = np.isin(sizes - 1, rows)
        failures.append((proved_lists(sizes, drawn.cumsum(), (drawn & wrong).cumsum(), q, risk) & bad).any())
    assert 0 < np.mean(failures) <= risk


def test_the_risk_is_kept_and_nearly_all_spent_when_every_list_is_just_over_q():
    """Without the correction about half of the samples pass, and with Bonferroni's next to none."""
    wrong, sizes = just_over(4000, 0.1), np.arange(1, 51) * 80
    passes = 0
    for seed in range(600):
        drawn = np.isin(np.arange(4000), draw_places(4000, 300, seed, salt=1))
        counts = drawn.cumsum()[sizes - 1], (drawn & wrong).cumsum()[sizes - 1]
        passes += proved_lists(sizes, *counts, 0.1, 0.1).any()
    assert 35 <= passes <= stats.binom.ppf(0.995, 600, 0.1)


def test_a_small_sample_keeps_nearly_as_much_as_tests_with_no_correction():
    wrong, ladder, sizes = rising_noise(), Ladder.of(ranked(5000)), []
    for seed in range(30):
        sample = answered(wrong, 200, seed)
        tails = stats.binom.cdf(ladder.count(sample.rows[sample.wrong]), ladder.count(sample.rows), 0.1)
        plain = [ladder.sizes[tails <= level].max(initial=0) for level in (0.05 / len(tails), 0.05)]
        sizes.append([proof_of(verify(ranked(5000), sample, 0.1, 0.95)).proved.kept, *plain])
    ours, bonferroni, uncorrected = np.mean(sizes, axis=0)
    assert ours > 0.9 * uncorrected > 2 * bonferroni


def test_checking_every_row_proves_the_widest_list_under_q():
    wrong = rising_noise(400)
    proof = proof_of(verify(ranked(400), answered(wrong, 400, 0), 0.1, 0.95))
    assert proof.proved.kept == np.flatnonzero(10 * wrong.cumsum() <= np.arange(1, 401))[-1] + 1


@pytest.mark.parametrize("own_list", [0, 100, 5000])
def test_only_checked_rows_leave_their_place_in_the_ranking(own_list):
    wrong = rising_noise()
    sample = answered(wrong, 500, 0)
    decision = verify(ranked(5000, own_list), sample, 0.1, 0.95)
    expected = np.arange(5000) < proof_of(verify(ranked(5000), sample, 0.1, 0.95)).proved.kept
    expected[sample.rows] = sample.right
    np.testing.assert_array_equal(decision.selected, expected)
    np.testing.assert_array_equal(decision.suspicion, ranked(5000).suspicion)


def test_an_unanswered_row_proves_no_more_than_a_wrong_one():
    full = answered(rising_noise(), 500, 0)
    blank = np.arange(500) % 25 == 0
    unanswered, as_wrong, whole = (
        proof_of(verify(ranked(5000), sample, 0.1, 0.95))
        for sample in (
            Sample(full.rows, full.right & ~blank, full.wrong & ~blank),
            Sample(full.rows, full.right & ~blank, full.wrong | blank),
            full,
        )
    )
    assert unanswered.unanswered == 20
    assert unanswered.proved == as_wrong.proved
    assert unanswered.proved.kept < whole.proved.kept


def test_the_advice_of_a_refusal_works():
    wrong, sufficed = rising_noise(), []
    for seed in range(12):
        sample = answered(wrong, 20, seed)
        refused = verify(ranked(5000), sample, 0.1, 0.95)
        needed = proof_of(refused).rows_needed
        assert not refused.selected.any()
        assert f"About {needed:,} rows" in refused.refusal
        assert needed < 1000
        assert verify(ranked(5000), sample, refused.smallest_q, 0.95).selected.any()
        sufficed.append(verify(ranked(5000), answered(wrong, needed, seed), 0.1, 0.95).refusal is None)
    assert sum(sufficed) >= 10


def test_no_sample_size_is_advised_when_every_list_is_far_over_q():
    refused = verify(ranked(5000), answered(just_over(5000, 0.35), 600, 0), 0.1, 0.95)
    assert proof_of(refused).rows_needed is None
    assert "unlikely to help" in refused.refusal
    assert 0.3 < refused.smallest_q < 0.45


def test_the_rows_advised_for_a_certificate_suffice_at_the_same_share():
    needed = rows_to_certify(7, 100, 0.1, 0.95)
    assert (
        upper_bound(round(0.07 * needed), needed, 0.95) < 0.1 < upper_bound(round(0.07 * needed / 4), needed // 4, 0.95)
    )
    assert rows_to_certify(15, 100, 0.1, 0.95) is None


def test_the_floor_and_undecided_rows_are_respected():
    clean = np.zeros(1000, bool)
    selected = verify(ranked(1000, undecided=range(50)), answered(clean, 300, 0), 0.1, 0.95).selected
    np.testing.assert_array_equal(selected, np.arange(1000) >= 50)
    assert proof_of(verify(ranked(1000), answered(clean, 300, 0), 0.1, 0.95, 0.5)).proved.kept == 500
    assert "--min-confidence" in verify(ranked(1000), answered(clean, 300, 0), 0.1, 0.95, 0.99).refusal


def test_tied_rows_are_never_split():
    decision = Decision("test", np.zeros(900, bool), np.zeros(900, bool), np.arange(900) % 3.0, "")
    assert Ladder.of(decision).sizes.tolist() == [300, 600, 900]


def test_draws_are_uniform_and_extend_each_other():
    counts = np.bincount(np.concatenate([draw_places(50, 10, seed, salt=7) for seed in range(500)]))
    assert stats.chisquare(counts).pvalue > 0.01
    np.testing.assert_array_equal(draw_places(999, 300, 4, 7)[:100], draw_places(999, 100, 4, 7))


def test_samples_that_are_not_uniform_are_told_from_those_that_are():
    rng = np.random.default_rng(0)
    decision, labels = ranked(5000, 4500), Labels(rng.choice(3, 5000, p=[0.8, 0.15, 0.05]), ("a", "b", "c"))
    for seed in range(40):
        rows = draw_places(5000, 200, seed, salt=1)
        assert lopsided(decision, labels, rows) is None
        assert not bunched(rows, 5000)
    balanced = np.concatenate([rng.choice(np.flatnonzero(labels.codes == k), 60, replace=False) for k in range(3)])
    assert "own list" in lopsided(decision, labels, rng.choice(4500, 200, replace=False))
    assert "least suspect" in lopsided(decision, labels, 1000 + rng.choice(4000, 200, replace=False))
    assert "of the rows" in lopsided(decision, labels, balanced)
    assert bunched(np.arange(200), 5000)
