"""Columns and class shapes that a linear fit cannot take as they are."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.model import fit_model
from spr_cli.ranking.scorers import choice, ranks
from spr_cli.ranking.scorers.features import FeatureMap
from spr_cli.ranking.scorers.protocol import out_of_fold

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")
RUNNER = Runner(1)


def figures(features, labels, truth, q=0.1):
    """The FSR, the recall, and the report's details."""
    named = Labels(labels, tuple(map(str, range(labels.max() + 1))))
    found = weighted_filter(ArrayRows(features), named, WeightedSettings(q), np.random.default_rng(0), RUNNER)
    clean = (labels == truth)[found.cut.selected]
    return 1 - clean.mean(), clean.sum() / (labels == truth).sum(), found.scores.details


def two_clusters(seed, rows=4000, dims=30):
    """A quarter of one class lies on the far side of the other."""
    rng = np.random.default_rng(seed)
    truth, features = rng.integers(2, size=rows), rng.standard_normal((rows, dims))
    features[:, 0] += 4 * truth + 8 * ((truth == 0) & (rng.random(rows) < 0.25))
    return features, truth ^ (rng.random(rows) < 0.3), truth


@pytest.mark.parametrize(
    ("change", "scorer"),
    [(stats.ortho_group.rvs(30, random_state=0), "centres"), (np.diag(np.logspace(-3, 3, 30)), "quadratic")],
    ids=["turned", "mixed units"],
)
def test_a_class_in_two_clusters(change, scorer, monkeypatch):
    features, labels, truth = two_clusters(0)
    fsr, recall, details = figures(features @ change, labels, truth, 0.05)
    assert fsr <= 0.05
    assert recall > 0.7
    assert details["scorer"] == scorer

    monkeypatch.setattr(choice, "CLEAR_GAIN", np.inf)
    assert figures(features @ change, labels, truth, 0.15)[0] > 0.05


def test_classes_parted_by_planes_keep_the_linear_scorer_and_their_columns():
    features = np.random.default_rng(0).standard_normal((2000, 40))
    truth = features[:, :3].argmax(axis=1)
    details = figures(features, truth, truth)[2]
    assert (details["scorer"], details["ranked_columns"]) == ("linear", 0)


def test_no_label_reaches_its_own_row_through_the_choice_of_scorer(monkeypatch):
    features, labels, _ = two_clusters(0, rows=600, dims=4)
    assigned = assign_folds(ArrayRows(features), Labels(labels, ("a", "b")), np.random.default_rng(0), RUNNER)
    own = assigned.folds == 0

    def scores(codes):
        scorer = fit_model(assigned, Labels(codes, ("a", "b")), RUNNER).scorer
        return out_of_fold(scorer.scores, assigned.rows.read(0, 600), assigned.folds), scorer.name

    gains, gain = [], choice._gain
    monkeypatch.setattr(choice, "_gain", lambda *both: gains.append(gain(*both)) or gains[-1])
    scores(labels)
    monkeypatch.setattr(choice, "CLEAR_GAIN", np.median(np.max(gains, axis=0)))  # so that the folds differ
    (before, name), (after, _) = scores(labels), scores(labels ^ own)
    assert " or " in name
    assert np.allclose(after[:, own], before[:, own], atol=1e-5)
    assert not np.allclose(after[:, ~own], before[:, ~own], atol=1e-2)


@pytest.mark.parametrize("distance", [10, 1000])
def test_a_rare_class_far_from_the_rest_is_found(distance):
    rng = np.random.default_rng(0)
    truth, features = 1 * (rng.random(5000) < 0.01), rng.standard_normal((5000, 10))
    features[:, 0] += distance * truth
    labels = truth ^ (rng.random(5000) < 0.2)
    chosen = spr_cli.select(features, labels, jobs=1).indices
    rare = truth[chosen][labels[chosen] == 1]
    assert rare.mean() > 0.9
    assert rare.sum() > 0.8 * (truth & labels).sum()


def test_log_normal_columns_lose_little(make_noisy, monkeypatch):
    data = make_noisy(rows=1500, dims=40, noise=0.2, spread=3)
    skewed, plain = np.exp(3 * data.features), figures(data.features, data.labels, data.true_labels)[1]
    fsr, recall, details = figures(skewed, data.labels, data.true_labels)
    assert fsr <= 0.1
    assert recall > plain - 0.03
    assert details["ranked_columns"] == 40

    monkeypatch.setattr(ranks, "HEAVY_TAIL", np.inf)
    assert figures(skewed, data.labels, data.true_labels)[1] < plain - 0.05


@pytest.mark.parametrize("share", [0.0003, 0.01])
@pytest.mark.parametrize("fill", [np.float32(-9999), np.float32(3e38), -1e308])
def test_fill_values_in_single_cells(fill, share, make_noisy):
    data = make_noisy(rows=3000, dims=40, noise=0, spread=5)
    features = np.where(np.random.default_rng(1).random((3000, 40)) < share, fill, data.features.astype(type(fill)))
    assert figures(features, data.labels, data.true_labels)[1] > 0.97


@pytest.mark.parametrize(("dims", "share"), [(10, 0.05), (16, 0.02), (128, 0.01)])
def test_rows_with_the_same_gaps_are_not_taken_for_copies(dims, share, make_noisy):
    data = make_noisy(rows=2000, dims=dims, noise=0, spread=5)
    features = np.where(np.random.default_rng(1).random((2000, dims)) < share, -9999, data.features)
    assert (
        assign_folds(ArrayRows(features), Labels(data.labels, tuple("abcd")), np.random.default_rng(0), RUNNER).distinct
        > 1950
    )


@pytest.mark.parametrize("most", [np.finfo(np.float32).max, np.finfo(np.float64).max])
def test_a_column_whose_range_overflows(most, make_noisy):
    data = make_noisy(rows=600, dims=6, noise=0.2, spread=5)
    features = np.c_[data.features, np.random.default_rng(1).choice([-most, most], 600)].astype(most.dtype)
    fsr, recall, _ = figures(features, data.labels, data.true_labels)
    assert fsr <= 0.1
    assert recall > 0.9


def test_normal_scores_are_the_quantiles_of_the_ranks():
    rng = np.random.default_rng(0)
    normal = rng.standard_normal(1000)
    sample = np.c_[np.exp(2 * normal), np.where(normal < 0, -9999, rng.integers(2, size=1000)), normal, normal > 2]
    transform = ranks.NormalScores.fit(np.sort(sample.T, axis=1))
    assert transform.columns.tolist() == [0, 1]
    error = np.abs(transform(sample)[:, :2] - stats.norm.ppf((stats.rankdata(sample[:, :2], axis=0) - 0.5) / 1000))
    assert (error.mean(axis=0) < 0.02).all()
    assert np.array_equal(transform(sample)[:, 2:], sample[:, 2:])


def test_rows_that_need_no_scaling_are_mapped_as_if_scaled():
    rng = np.random.default_rng(0)
    block = rng.standard_normal((500, 20), np.float32)
    features = FeatureMap.fit(block, rng)
    assert features(block) is block
    block = block.copy()
    block[3], block[4, 0], block[5] = -9999, 3e38, 7 * block[5]
    scaled = replace(features, as_stored=False)(block)
    assert np.abs(scaled).max() < 20
    assert np.allclose(features.scaling(features(block)), scaled, atol=1e-5)
    for awkward in (block[9:] + 100, block[9:] * 1e-12, block[9:] * np.arange(1, 21, dtype="f4") ** 2):
        assert not FeatureMap.fit(awkward, rng).as_stored


def test_wide_rows_get_a_trial_only_where_the_linear_scorer_leaves_doubt(monkeypatch):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], (3000, 2))
    features = (np.repeat(signs, 70, axis=1) + rng.standard_normal((3000, 140))).astype(np.float32)
    assigned = assign_folds(ArrayRows(features), Labels(1 * (signs[:, 0] > 0), ("a", "b")), rng, RUNNER)

    def scorer_for(codes):
        return fit_model(assigned, Labels(codes.astype(int), ("a", "b")), RUNNER).scorer.name

    assert scorer_for(signs[:, 0] == signs[:, 1]) == "centres"
    monkeypatch.setattr("spr_cli.ranking.scorers.choice._trial", None)
    assert scorer_for(signs[:, 0] > 0) == "linear"
