"""The compiled loops, against their twins in NumPy and against float64."""

import os
from dataclasses import astuple, replace

import numpy as np
import pytest

import spr_cli
from spr_cli import compiled
from spr_cli.core.linear.thin import thin_affine
from spr_cli.neighbours.copies import Fingerprint
from spr_cli.ranking.count import KnockoffCounter, _tally
from spr_cli.ranking.noise.calibration import Calibration, _slopes
from spr_cli.ranking.noise.evidence import far_limits
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.matrix import NoiseMatrix

pytestmark = pytest.mark.skipif(not compiled.BUILT and not os.environ.get("CI"), reason="installed with no compiler")
SHAPES = [(2, 1), (3, 31), (10, 32), (7, 33), (40, 500), (450, 70)]


def case(classes, rows, spread=3):
    rng = np.random.default_rng([classes, rows])
    true, step = np.divmod(rng.choice(classes * (classes - 1), classes, replace=False), classes - 1)
    rate, share = rng.uniform(0, 0.2, classes), rng.dirichlet(np.ones(classes))
    excess = rng.uniform(0, 0.4, classes) / np.bincount(true)[true]
    diagonal = 1 - rate * (1 - share) - np.bincount(true, excess, classes)
    noise = NoiseMatrix(share, diagonal, rate, true, (true + step + 1) % classes, excess, share)
    scores = spread * rng.standard_normal((classes, rows), np.float32)
    return Calibration(1.3, rng.standard_normal(classes), noise), scores, rng.integers(classes, size=rows)


@pytest.fixture
def both(monkeypatch):
    def run(work):
        assert compiled.BUILT
        with monkeypatch.context() as patch:
            patch.setattr(compiled, "BUILT", False)
            twin = work()
        return work(), twin

    return run


def test_the_exponential_is_right_to_the_last_digits():
    logits = np.linspace(-45, 0, 100_001, dtype=np.float32)
    odds = compiled.odds(np.stack([logits, 0 * logits]), 1, np.zeros(2))
    assert (odds[1] == 1).all()
    assert np.allclose(odds[0], np.exp(np.maximum(logits.astype(np.float64), -40)), rtol=3e-7, atol=0)


@pytest.mark.parametrize("spread", [3, 100])
@pytest.mark.parametrize("shape", SHAPES)
def test_odds_slopes_and_evidence_equal_their_twins(shape, spread, both):
    calibration, scores, labels = case(*shape, spread)
    assert np.allclose(*both(lambda: calibration.odds(scores)), rtol=1e-4, atol=0)
    columns = calibration.noise.columns(labels)
    assert np.allclose(*both(lambda: _slopes(1.3, calibration.bias, (scores, columns))), rtol=1e-3, atol=1e-3)
    limits = far_limits(calibration.odds(case(shape[0], 200, spread)[1]))
    for ours, theirs in zip(*both(lambda: astuple(calibration.evidence(scores, labels, limits))), strict=True):
        assert ours.dtype == theirs.dtype
        assert np.allclose(ours, theirs, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("hard", "floor"), [(HardRows(), 0.5), (HardRows(0.3, 5.0), 0.2), (HardRows(1.0), 0.0)])
@pytest.mark.parametrize("shape", SHAPES)
def test_judging_equals_its_twin(shape, hard, floor, both):
    calibration, scores, labels = case(*shape)
    if hard.alpha == 0.3:
        hard = replace(hard, lifts=np.geomspace(1, 500, len(scores), dtype=np.float32))
    counter = KnockoffCounter(None, calibration, hard, (), floor, False)

    def judged():
        p_clean, suggested, knockoffs, rows, chances = counter._judged(scores, labels)
        order = np.lexsort((rows, knockoffs))
        return p_clean, suggested, knockoffs[order], rows[order], chances[order]

    for ours, theirs in zip(*both(judged), strict=True):
        assert ours.shape == theirs.shape
        assert np.allclose(ours, theirs, rtol=0, atol=1e-5)


@pytest.mark.parametrize("passes", [0, 1, 500])
@pytest.mark.parametrize("scenarios", [1, 2])
def test_the_tally_equals_its_twin(passes, scenarios, both):
    rng = np.random.default_rng(passes)
    (cells, copies), (chances, draws) = rng.integers(40, size=(2, passes)), rng.random((2, passes), np.float32)
    weights = rng.standard_normal((scenarios, passes), np.float32)
    ours, theirs = both(lambda: _tally(cells, copies, draws < 0.5, chances, weights))
    assert ours.shape == theirs.shape
    assert np.allclose(ours, theirs, rtol=1e-6, atol=0)


def test_the_same_heights_give_the_same_keys_to_the_bit(both):
    rng = np.random.default_rng(0)
    fingerprint = Fingerprint.fit(rng.standard_normal((50, 4)), rng)
    heights = (rng.standard_normal((500, 12)) * 10.0 ** rng.integers(-2, 25, (500, 12))).astype(np.float32)
    heights[:5, 0] = -np.inf, np.inf, -0.0, -3, 3
    assert np.array_equal(*both(lambda: fingerprint(heights.copy())))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("rows", "width", "columns"), [(0, 3, 2), (1, 1, 1), (5, 7, 16), (6, 64, 12), (203, 300, 10), (20, 9, 17)]
)
def test_a_thin_product_of_chosen_rows_equals_float64(rows, width, columns, order, both):
    rng = np.random.default_rng(rows)
    block = rng.standard_normal((rows, 2 * width), np.float32)[:, ::2]
    matrix, bias = rng.standard_normal((width, columns), np.float32), rng.standard_normal(columns, np.float32)
    exact, some = block.astype(np.float64) @ matrix + bias, rng.permutation(rows)[: (rows + 1) // 2]
    found = both(lambda: [thin_affine(block, matrix, bias, chosen, order) for chosen in (None, some)])
    if columns <= compiled.LANES:  # also on processors where BLAS is preferred
        found += ([compiled.affine(block, matrix, bias, chosen, order) for chosen in (None, some)],)
    for whole, part in found:
        assert whole.flags[order]
        assert whole.dtype == np.float32
        np.testing.assert_allclose(whole, exact, atol=1e-4)
        np.testing.assert_allclose(part, exact[some], atol=1e-4)


def test_of_equal_classes_the_first_is_predicted_and_suggested(both):
    none, even = np.empty(0, np.intp), np.full(4, 0.25)
    calibration = Calibration(1.0, np.zeros(4), NoiseMatrix(even, even + 0.6, even - 0.05, none, none, none, even))
    scores, labels = np.array([[0], [9], [9], [0]], np.float32), np.array([3])
    counter = KnockoffCounter(None, calibration, HardRows(), (), 0.5, False)
    assert both(lambda: calibration.evidence(scores, labels, even).predicted[0]) == (1, 1)
    assert both(lambda: counter._judged(scores, labels)[1][0]) == (1, 1)


def test_a_rows_result_does_not_depend_on_its_place():
    calibration, scores, labels = case(12, 75)
    counter = KnockoffCounter(None, calibration, HardRows(0.3), (), 0.5, False)
    assert np.array_equal(counter._judged(scores, labels)[0][7:], counter._judged(scores[:, 7:], labels[7:])[0])


def test_wrong_sizes_and_indices_are_refused_before_any_is_used():
    calibration, scores, labels = case(5, 40)
    limits, rule, noise = np.zeros(5), (0, 0, 0.5), calibration.noise
    for wrong in (labels + 1, labels - 1, labels[1:]):
        with pytest.raises(ValueError, match=r"out of range|size"):
            calibration.evidence(scores, wrong, limits)
        with pytest.raises(ValueError, match=r"out of range|size"):
            compiled.judged(scores, 1, limits, wrong, noise.by_label, limits, rule)
    with pytest.raises(ValueError, match="out of range"):
        compiled.judged(scores, 1, limits, labels, replace(noise, true=noise.true + 5).by_label, limits, rule)
    with pytest.raises(ValueError, match="size"):
        calibration.odds(scores[1:])
    with pytest.raises(ValueError, match="size"):
        compiled.keys(scores, np.ones(12, np.uint64))
    with pytest.raises(ValueError, match="out of range"):
        compiled.tally(labels - 1, labels, labels > 0, scores[0], scores)
    with pytest.raises(ValueError, match="out of range"):
        compiled.affine(scores, scores.T, limits, labels + 1, "C")
    with pytest.raises(ValueError, match="size"):
        compiled.affine(scores, scores.T[1:], limits, labels, "C")


def test_a_failed_calibration_gives_no_chances():
    for scale, bias in ((np.nan, 0), (1, np.nan), (np.inf, 0)):
        with pytest.raises(ValueError, match="finite"):
            replace(case(2, 1)[0], scale=scale, bias=np.array([0, bias]))


def test_an_install_with_no_compiler_selects_the_same_rows(make_noisy, both):
    data = make_noisy(rows=3000, dims=20, classes=12, noise=0.3, spread=3)
    ours, theirs = both(lambda: spr_cli.select(data.features, data.labels))
    assert np.allclose(ours.p_clean, theirs.p_clean, atol=0.01)
    assert len(np.setxor1d(ours.indices, theirs.indices)) <= 3
