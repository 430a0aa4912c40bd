"""Inputs larger than the sample, which is made small here."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import count_copies, fold_of, priority_of
from spr_cli.ranking import WeightedSettings, sample, weighted_filter
from spr_cli.ranking.chances import Chances
from spr_cli.ranking.folds import FoldAssignment
from spr_cli.ranking.judge import Assigned, judge
from spr_cli.ranking.model import fit_model
from spr_cli.ranking.reference import Reference

SAMPLE, ROWS, Q = 6000, 30_000, 0.05
RUNNER = Runner(1, memory=16 << 20)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", SAMPLE)


@dataclass(frozen=True)
class WatchedRows(ArrayRows):
    sizes: list = field(default_factory=list)

    def read(self, start, stop):
        self.sizes.append(len(block := super().read(start, stop)))
        return block

    def take(self, index):
        self.sizes.append(len(index))
        return super().take(index)


def noisy_rows(rows=ROWS, dims=40, spread=3):
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=rows)
    features = (spread * np.eye(6, dims)[truth] + rng.standard_normal((rows, dims))).astype(np.float32)
    return features, np.where(rng.random(rows) < 0.3, (truth + rng.integers(1, 6, rows)) % 6, truth), truth


def named(codes):
    return Labels(codes, tuple(map(str, range(codes.max() + 1))))


def decide(rows, codes, runner=RUNNER):
    return weighted_filter(rows, named(codes), WeightedSettings(Q), np.random.default_rng(0), runner)


@pytest.mark.parametrize("order", ["drawn", "by label", "by true class"])
def test_the_rows_are_read_once_beside_the_sample_and_q_holds(order):
    features, labels, truth = noisy_rows()
    index = np.argsort({"drawn": 0 * labels, "by label": labels, "by true class": truth}[order], kind="stable")
    rows, clean = WatchedRows(features[index]), (labels == truth)[index]
    decision = decide(rows, labels[index])
    assert ROWS < sum(rows.sizes) < ROWS + SAMPLE + 1100  # the probe has 1,024
    assert (~clean)[decision.cut.selected].mean() <= Q
    assert decision.cut.selected[clean].mean() > 0.9
    assert decision.scores.noise_rate == pytest.approx(0.3, abs=0.03)


def test_one_read_counts_as_two_do_with_copies_and_a_class_too_small_to_learn(monkeypatch):
    features, labels, _ = noisy_rows()
    features[-150:], labels[-150:] = np.repeat(features[:3], 50, axis=0), np.repeat(labels[:3], 50)
    labels = np.where(np.isin(np.arange(ROWS), [3, 20_000]), 0, labels + 1)
    models = []
    monkeypatch.setattr("spr_cli.ranking.judge.fit_model", lambda *given: models.append(fit_model(*given)) or models[0])
    once = decide(ArrayRows(features), labels)

    splitter = models[0].splitter
    keys, rows = splitter.key_maker(features), ArrayRows(splitter.features(features))
    copies = count_copies(keys, np.random.default_rng(0), RUNNER)
    assigned = FoldAssignment(splitter, rows, fold_of(keys, splitter.fold_count), priority_of(keys), *copies)
    twice = judge(models[0], Assigned(assigned, rows), named(labels), WeightedSettings(Q), RUNNER)
    assert once.cut.details["knockoff_count"] == pytest.approx(twice.cut.details["knockoff_count"], rel=1e-4)
    assert once.scores.details["distinct_rows"] == ROWS - 152
    assert np.flatnonzero(once.scores.undecided).tolist() == [3, 20_000]
    assert np.allclose(once.scores.p_clean, twice.scores.p_clean, atol=1e-4, equal_nan=True)
    assert np.array_equal(once.scores.suggested, twice.scores.suggested)

    alone = replace(assigned, copies=np.ones(ROWS, int))
    uncounted = judge(models[0], Assigned(alone, rows), named(labels), WeightedSettings(Q), RUNNER)
    assert uncounted.cut.details["knockoff_count"] < once.cut.details["knockoff_count"] - 0.5


@pytest.mark.parametrize("side_by_side", [True, False])
def test_near_copies_in_the_sample_are_then_looked_for_everywhere(side_by_side):
    features, labels, _ = noisy_rows(ROWS // 2)
    source = np.arange(ROWS) // 2 if side_by_side else np.arange(ROWS) % (ROWS // 2)
    moved = features[source] + 0.07 * np.random.default_rng(1).standard_normal((ROWS, 40), np.float32)
    decision = decide(ArrayRows(moved), labels[source], Runner(1))
    assert decision.scores.details["distinct_rows"] == pytest.approx(ROWS // 2, rel=0.02)


def test_a_few_different_rows_among_many_equal_ones_are_all_learnt_from():
    features, labels, truth = noisy_rows()
    different = np.arange(ROWS) % 100 == 0
    features[~different] = 0
    codes = named(labels)
    assert sample.draw(ArrayRows(features), codes, np.random.default_rng(0), RUNNER).is_whole
    decision = decide(ArrayRows(features), labels)
    assert decision.scores.details["distinct_rows"] == 301
    assert decision.scores.p_clean[different & (labels == truth)].mean() > 0.7


def test_every_row_has_the_same_chance_and_short_classes_are_topped_up():
    codes = np.repeat([0, 1, 2, 0], [5000, 30, 900, 4073])
    draws = [sample.draw_by_position(named(codes), 640, np.random.default_rng(seed)) for seed in range(600)]
    hits = np.bincount(np.concatenate([index[~is_top_up] for index, is_top_up in draws]))
    assert hits.sum() == pytest.approx(600 * 640, rel=0.002)  # the rare classes are drawn row by row
    expected = 600 * 640 / len(codes)
    assert np.abs(hits - expected).max() < 5 * np.sqrt(expected)
    sizes = np.array([np.bincount(codes[index]) for index, _ in draws])
    assert (sizes[:, 1] == 30).all()
    assert sizes[:, 2].min() >= 100


def test_a_rare_class_that_lies_between_two_runs_is_still_seen():
    codes = np.repeat([0, 1], [400_000, 1200])  # a stretch has 3,134 rows
    for seed in range(10):
        index, is_top_up = sample.draw_by_position(named(codes), 4096, np.random.default_rng(seed))
        assert 3 <= np.count_nonzero(codes[index[~is_top_up]]) <= 25  # 12 are expected


@pytest.mark.parametrize(("length", "shared"), [(1, 0), (4, 0.5), (64, 0.25)])
def test_the_design_effect_is_that_of_a_cluster_sample(length, shared):
    rng, rows = np.random.default_rng(0), 1 << 14
    labels = np.arange(rows) // (rows // 4)
    features = np.sqrt(1 - shared) * rng.standard_normal((rows, 60)) + 5 * labels[:, None]
    size = min(length, sample.RUN_ROWS)
    features += np.sqrt(shared) * rng.standard_normal((rows // size, 60)).repeat(size, axis=0)
    found = sample.design_effect(ArrayRows(features), labels, np.arange(rows) // sample.RUN_ROWS, rng, RUNNER)
    assert found == pytest.approx(1 + (size - 1) * shared, abs=0.7)


def test_frames_of_clips_lose_nothing_by_lying_side_by_side():
    features, labels, truth = (part.repeat(30, axis=0) for part in noisy_rows(2000, spread=3.5))
    features += 0.7 * np.random.default_rng(1).standard_normal(features.shape, np.float32)
    recalls = []
    for index in (np.arange(len(labels)), np.random.default_rng(2).permutation(len(labels))):
        selected, clean = decide(ArrayRows(features[index]), labels[index], Runner(1)).cut.selected, labels == truth
        assert (~clean[index])[selected].mean() <= Q
        recalls.append(selected[clean[index]].mean())
    assert recalls[0] == pytest.approx(recalls[1], abs=0.03)


def test_a_large_reference_is_only_sampled_and_its_copies_keep_their_folds():
    features, labels, truth = noisy_rows()
    rows, rng = WatchedRows(features[1000:]), np.random.default_rng(0)
    reference = Reference.learn(rows, named(labels[1000:]), rng, Runner(1))
    assert sum(rows.sizes) < SAMPLE + 1100
    decision = reference.judge(ArrayRows(features[:1000]), named(labels[:1000]), WeightedSettings(Q), rng, RUNNER)
    clean = (labels == truth)[:1000]
    assert (~clean)[decision.cut.selected].mean() <= Q
    assert decision.cut.selected[clean].mean() > 0.8

    seen = reference.fitted_rows.read(0, 300)
    near = ArrayRows(seen + 0.05 * rng.standard_normal(seen.shape, "f4"))
    scores = reference.judge(near, named(labels[:300]), WeightedSettings(Q), rng, RUNNER).scores
    assert scores.details["copies_of_reference"] == np.count_nonzero(~scores.undecided) > 295
    table = scores.chances if isinstance(scores.chances, Chances) else scores.chances.table.whole
    assert np.array_equal(table.folds, reference.folds[:300])
