"""Batches larger than the sample, which is made small here."""

import tracemalloc

import numpy as np
import pytest

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, sample
from spr_cli.ranking.reference import Reference

EARLIER, SAMPLE, ROWS, Q = 600, 1500, 9000, 0.05
RUNNER = Runner(1, memory=8 << 20)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", SAMPLE)


def noisy_rows(rows, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=rows)
    features = (3 * np.eye(4, 40)[truth] + rng.standard_normal((rows, 40))).astype(np.float32)
    return features, np.where(rng.random(rows) < 0.3, (truth + rng.integers(1, 4, rows)) % 4, truth), truth


def named(codes):
    return Labels(codes, tuple(map(str, range(codes.max() + 1))))


@pytest.fixture(scope="module")
def reference():
    features, labels, _ = noisy_rows(EARLIER, 0)
    return Reference.learn(ArrayRows(features), named(labels), np.random.default_rng(0), RUNNER)


def judged(reference, rows, codes):
    return reference.judge(rows, named(codes), WeightedSettings(Q), np.random.default_rng(0), RUNNER)


def test_a_batch_is_read_once_beside_its_sample_and_q_holds(reference):
    features, labels, truth = noisy_rows(ROWS, 1)
    features[::90], sizes = reference.rows.read(0, 100), []
    labels[::90] = truth[::90] = noisy_rows(EARLIER, 0)[2][:100]

    class Watched:
        shape, grain = features.shape, 1

        def read(self, start, stop):
            return self.take(np.arange(start, stop))

        def take(self, index):
            sizes.append(len(index))
            return features[index]

    decision, clean = judged(reference, Watched(), labels), labels == truth
    assert ROWS < sum(sizes) < ROWS + 2 * SAMPLE + 1100  # the probe has 1,024
    assert decision.scores.details["copies_of_reference"] == 100
    assert (~clean)[decision.cut.selected].mean() <= Q
    assert decision.cut.selected[clean].mean() > 0.8
    assert decision.scores.noise_rate == pytest.approx(0.3, abs=0.04)


def test_a_sample_leads_to_the_same_verdicts_as_a_read_of_all_rows(reference, monkeypatch):
    """With copies and near copies of earlier rows, copies within the batch, unfamiliar rows and a new class."""
    (features, labels, _), earlier = noisy_rows(ROWS, 1), reference.rows.read(0, EARLIER)
    features[:200] = earlier[:200]
    features[200:600] = earlier[200:] + 0.1 * noisy_rows(400, 2)[0]
    features[-60:], labels[-60:] = np.repeat(features[600:603], 20, axis=0), np.repeat(labels[600:603], 20)
    features[1000:1030] *= 3
    labels[2000:2040] = 4
    fits, fit, drawn = [], Reference._with_noise_of, []
    monkeypatch.setattr(Reference, "_with_noise_of", lambda *given: fits.append(fit(*given)) or fits[0])

    def draw(*given):
        drawn.append(sample.draw(*given, whole=bool(drawn)))
        return drawn[-1]

    monkeypatch.setattr("spr_cli.ranking.reference.draw", draw)
    once = judged(reference, ArrayRows(features), labels)
    assert not drawn[0].is_whole
    passes = judged(reference, ArrayRows(features), labels)

    assert once.scores.undecided[np.r_[1000:1030, 2000:2040]].all()
    assert once.scores.details["copies_of_reference"] >= 595
    assert once.scores.details == passes.scores.details
    assert once.scores.warnings == passes.scores.warnings
    assert np.array_equal(once.scores.undecided, passes.scores.undecided)
    assert np.array_equal(once.scores.suggested, passes.scores.suggested)
    np.testing.assert_allclose(once.scores.p_clean, passes.scores.p_clean, atol=1e-5)
    np.testing.assert_allclose(once.cut.curve.estimated_fsr, passes.cut.curve.estimated_fsr, atol=1e-5)


def test_a_large_batch_of_another_model_is_undecided(reference):
    features, labels, _ = noisy_rows(ROWS, 1)
    decision = judged(reference, ArrayRows(features / 10), labels)
    assert decision.scores.undecided.all()
    assert [warning.kind for warning in decision.scores.warnings] == ["other_model"]


def test_a_run_of_unfamiliar_rows_is_searched_within_the_budget(reference):
    features, labels, _ = noisy_rows(ROWS, 1)
    features[:3000] += 6 * np.random.default_rng(2).standard_normal((3000, 40))
    tracemalloc.start()
    try:
        decision = judged(reference, ArrayRows(features), labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert decision.scores.details["unfamiliar_rows"] >= 3000
    assert peak < RUNNER.memory
