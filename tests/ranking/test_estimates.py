"""The estimates themselves: against the truth, against each other, and against the documented formula."""

import numpy as np
import pytest

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings
from spr_cli.ranking.count import BINS, Count, _bins
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.judge import Assigned, judge
from spr_cli.ranking.model import fit_model
from spr_cli.ranking.noise.anchors import Anchors
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.model import scenarios
from spr_cli.ranking.scorers.protocol import out_of_fold
from spr_cli.ranking.threshold import cut_at_q

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
RUNNER = Runner(1)


def drawn(seed, rate, classes=10, rows=4000, spread=3.5):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)
    features = spread * np.eye(classes, 40)[truth] + rng.standard_normal((rows, 40))
    return features, np.where(rng.random(rows) < rate, (truth + rng.integers(1, classes, rows)) % classes, truth), truth


@pytest.mark.parametrize(("assume", "q"), [("hard-rows", 0.1), ("class-noise", 0.03)])
def test_estimated_fsr_follows_the_formula_of_the_docs(assume, q):
    features, codes, _ = drawn(0, 0.3, classes=6, spread=2.8)
    codes = np.where((codes == 5) & (np.arange(4000) % 5 < 3), 4, codes)  # a label with under a tenth of the rows
    labels = Labels(codes, tuple("abcdef"))
    assigned = assign_folds(ArrayRows(features), labels, np.random.default_rng(0), RUNNER)
    model = fit_model(assigned, labels, RUNNER)
    decision = judge(model, Assigned(assigned, assigned.rows), labels, WeightedSettings(q, assume=assume), RUNNER)

    calibration, every = model.noise.calibration, np.arange(6)
    scores = out_of_fold(model.scorer.scores, assigned.rows.read(0, 4000), assigned.folds).T.astype(np.float64)
    p = np.exp(calibration.scale * scores + calibration.bias)
    p /= p.sum(axis=1, keepdims=True)
    matrix = decision.scores.noise.table(every)
    unconfirmed = (scores.max(axis=1) <= model.noise.hard_rows.least_score) & (assume == "hard-rows")
    alpha = np.where(unconfirmed, 1, decision.scores.details["alpha"])[:, None]
    shares = np.bincount(codes) / 4000
    lifted = p * np.where(alpha == 1, 1, np.maximum((0.1 / 0.9) / (shares / (1 - shares)), 1))
    right = np.diag(matrix) * p / (p @ matrix) * (1 - alpha * (1 - lifted / (lifted + 1 - p)))
    p_clean, passes = right[np.arange(4000), codes], right >= decision.cut.threshold
    counts = []
    for noise in scenarios(model.noise.anchors, per_class=False):
        table = noise.table(every)
        w = (np.eye(6) - np.diag(table) * np.linalg.inv(table))[codes][passes]
        counts.append(1 + max(w.sum(), 0) + np.sqrt(w @ w))
    listed = p_clean >= decision.cut.threshold
    own = (1 - p_clean[listed]).sum()

    assert np.allclose(decision.scores.p_clean, p_clean, atol=1e-5)
    assert np.array_equal(decision.cut.selected, listed)
    assert decision.scores.noise_rate == pytest.approx(1 - p_clean.mean(), rel=1e-4)
    assert decision.cut.details["knockoff_count"] == pytest.approx(max(counts), rel=1e-4)
    assert decision.cut.estimated_fsr == pytest.approx(
        max(own, min(max(counts), (1 - p_clean).sum())) / listed.sum(), 1e-4
    )
    assert (max(counts) > own) == (assume == "class-noise")  # so that both arms of the formula are tried


@pytest.mark.parametrize("assume", ["hard-rows", "class-noise"])
@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_under_even_noise_the_estimates_are_near_the_truth(rate, assume):
    features, labels, truth = drawn(1, rate)
    found, wrong = spr_cli.select(features, labels, assume=assume, jobs=1), labels != truth
    assert found.estimated_noise_rate == pytest.approx(wrong.mean(), abs=0.03)
    assert -0.005 < found.estimated_fsr - wrong[found.indices].mean() < 0.03
    for low, high, margin in ((0, 0.1, 0.03), (0.1, 0.9, 0.12), (0.9, 1, 0.03)):
        these = (low <= found.p_clean) & (found.p_clean <= high)
        surplus = (1 - found.p_clean[these]).mean() - wrong[these].mean()
        assert surplus > -margin
        assert surplus < margin or assume == "hard-rows"  # which charges doubtful rows for errors that this noise lacks


@pytest.mark.parametrize("per_class", [False, True])
@pytest.mark.parametrize(("rate", "rows", "spread"), [(0, 200, 9), (0.02, 3000, 2.5), (0.3, 1000, 4)])
def test_no_list_has_more_errors_than_its_input(rate, rows, spread, per_class):
    features, labels, _ = drawn(2, rate, 3, rows, spread)
    found = spr_cli.select(features, labels, q=0.2, per_class=per_class, jobs=1)
    risk = 1 - found.p_clean.astype(np.float64)
    assert found.estimated_noise_rate == pytest.approx(risk.mean())
    most = np.maximum(np.bincount(labels * per_class, risk), 1).sum()  # each threshold allows for one wrong row
    assert risk[found.indices].sum() - 1e-3 <= found.estimated_fsr * len(found.indices) <= most + 1e-3


@pytest.mark.parametrize("rate", [0, 0.2])
def test_rows_of_no_class_count_against_q(rate):
    features, labels, truth = drawn(3, rate, spread=5)
    stray = np.random.default_rng(4).random(4000) < 0.3
    features[stray] = np.random.default_rng(5).standard_normal((stray.sum(), 40)) + 5 * np.eye(40)[-1]
    wrong = stray | (labels != truth)
    found = spr_cli.select(features, labels, jobs=1)
    assert wrong[found.indices].mean() <= 0.1
    assert found.selected[~wrong].mean() > 0.9
    assert found.estimated_noise_rate > wrong.mean() / 2
    assert any("none of the classes" in warning for warning in found.warnings)
    if not rate:
        assert wrong[spr_cli.select(features, labels, assume="class-noise", jobs=1).indices].mean() > 0.2


def test_a_few_flawless_rows_do_not_hold_a_tiny_q():
    features, labels, _ = drawn(0, 0, classes=3, rows=60, spread=20)
    assert spr_cli.select(features, labels).estimated_fsr >= 1 / 60 - 1e-6
    with pytest.raises(spr_cli.NothingSelected):
        spr_cli.select(features, labels, q=0.001)


def test_a_chance_that_rounds_onto_the_threshold():
    p_clean = np.float32([0.9] * 9 + [np.nextafter(np.float32(0.25), np.float32(0))])
    kept, risk = (np.bincount(_bins(p_clean), weights, BINS).cumsum()[None] for weights in (None, 1 - p_clean))
    count = Count(p_clean, np.zeros(10, int), kept, risk, risk[None], 0 * risk[None])
    decision = cut_at_q(count, Labels(np.arange(10) % 2, ("a", "b")), 1, WeightedSettings(0.5, min_confidence=0))
    assert decision.cut.threshold == 0.25
    assert decision.cut.details["knockoff_count"] == pytest.approx(1 + 0.9 + 0.75)


@pytest.mark.parametrize(
    ("agreement", "sureness", "unconfirmed"),
    [(0.1, 0.13, False), (0.06, 0.13, False), (0.05, 0.5, True), (0.0, 0.001, True)],
)
def test_among_many_classes_rows_of_no_class_are_overrated_or_near_chance(agreement, sureness, unconfirmed):
    rng, classes, rows = np.random.default_rng(0), 1000, 60_000
    predicted, top = rng.integers(classes, size=rows), np.linspace(0, 1, rows, dtype=np.float32)
    agrees = rng.random(rows) < np.where(top < 0.1, agreement, 0.7)
    labels, far = np.where(agrees, predicted, rng.integers(classes, size=rows)), np.full(classes, rows / 4)
    doubt = np.where(top < 0.1, 1 - sureness, (1 - top) / 100)
    evidence = Evidence(labels, predicted, top, doubt, ~agrees & (rng.random(rows) < 0.25), far, 0 * far)
    least = HardRows.of(Anchors.find(evidence, np.empty((classes, 0), int))).least_score
    assert least == (pytest.approx(0.1, abs=0.005) if unconfirmed else -np.inf)


def test_a_few_real_rows_do_not_vouch_for_the_rows_of_no_class_among_them():
    rng, classes, rows = np.random.default_rng(1), 400, 16_000
    truth, is_junk = rng.integers(classes, size=rows), np.arange(rows) < rows // 5
    features = rng.standard_normal((classes, 48))[truth] + rng.standard_normal((rows, 48))
    features[is_junk] = 1.4 * rng.standard_normal((is_junk.sum(), 48))
    labels = np.where(is_junk | (rng.random(rows) < 0.2), rng.integers(classes, size=rows), truth)
    with pytest.warns(spr_cli.SprWarning, match="none of the classes"):
        kept = spr_cli.select(features, labels, q=0.05).indices
    assert (is_junk | (labels != truth))[kept].mean() < 0.03


def test_rows_that_are_only_hard_among_many_classes_draw_no_such_warning(recwarn):
    rng, classes, rows = np.random.default_rng(1), 600, 48_000
    truth = rng.integers(classes, size=rows)
    features = 0.5 * rng.standard_normal((classes, 64))[truth] + rng.standard_normal((rows, 64))
    spr_cli.select(features, np.where(rng.random(rows) < 0.2, rng.integers(classes, size=rows), truth), q=0.05)
    assert not any("none of the classes" in str(warning.message) for warning in recwarn)
