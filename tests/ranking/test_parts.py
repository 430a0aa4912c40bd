"""The parts of the default method, against dense algebra and brute force."""

import numpy as np
import pytest

from spr_cli import compiled
from spr_cli.core.labels import Labels
from spr_cli.core.linear.sums import Moments
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.count import LOWER_EDGES, KnockoffCounter, KnockoffWeights
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.model import fit_model
from spr_cli.ranking.noise import matrix as noise_module
from spr_cli.ranking.noise.evidence import Evidence
from spr_cli.ranking.noise.hard_rows import HardRows
from spr_cli.ranking.noise.matrix import NoiseMatrix
from spr_cli.ranking.scorers import discriminant
from spr_cli.ranking.scorers.protocol import out_of_fold

RUNNER = Runner(1)


def random_noise(classes=9):
    """Confusions within three sets of three classes, and the same matrix written out."""
    rng = np.random.default_rng(0)
    true = np.arange(classes)
    given = true // 3 * 3 + (true + 1) % 3
    rate, share, excess = rng.uniform(0, 0.2, classes), rng.dirichlet(np.ones(classes)), rng.uniform(0, 0.25, classes)
    dense = np.outer(rate, share) * (1 - np.eye(classes))
    dense[true, given] += excess
    diagonal = 1 - dense.sum(axis=1)
    return NoiseMatrix(np.full(classes, 1 / classes), diagonal, rate, true, given, excess, share), dense + np.diag(
        diagonal
    )


def fitted(features, labels):
    labels = Labels(labels, tuple(map(str, range(labels.max() + 1))))
    assigned = assign_folds(ArrayRows(features), labels, np.random.default_rng(0), RUNNER)
    return assigned.rows, assigned.folds, fit_model(assigned, labels, RUNNER)


@pytest.mark.parametrize("dense_classes", [0, 100])
def test_the_structured_noise_matrix_acts_as_the_dense_one(dense_classes, monkeypatch):
    monkeypatch.setattr(noise_module, "DENSE_CLASSES", dense_classes)
    monkeypatch.setattr(noise_module, "TABLE_CLASSES", dense_classes)
    noise, dense = random_noise()
    chances, labels = np.random.default_rng(1).random((9, 20), np.float32), np.array([4, 0, 4, 8, 1])
    assert np.allclose(noise.label_chances(chances), dense.T @ chances, rtol=1e-5)
    assert np.allclose(noise.columns(labels), dense[:, labels], rtol=1e-5)
    assert np.allclose(noise.renumbered(2 * np.arange(9), 18).table(2 * np.arange(9)), dense)


@pytest.mark.parametrize("group_classes", [3, 100])
def test_the_mean_weight_is_the_chance_of_that_wrong_label(group_classes, monkeypatch):
    monkeypatch.setattr("spr_cli.ranking.count.GROUP_CLASSES", group_classes)
    noise, dense = random_noise()
    given, knockoff = np.indices((9, 9))
    assert np.allclose(dense @ KnockoffWeights.of(noise)(given, knockoff), dense * (1 - np.eye(9)), atol=1e-6)


@pytest.mark.parametrize(("dims", "classes"), [(150, 4), (5, 12)])
def test_scores_are_those_of_ridged_discriminant_analysis(dims, classes, make_noisy):
    data = make_noisy(rows=900, dims=dims, classes=classes)
    x = data.features.astype(np.float64) * np.arange(1, dims + 1) + 2
    members = np.eye(classes)[data.labels].T
    model = discriminant.Whitening.of(Moments.of(x)).fit(members @ x, members.sum(axis=1))

    z = (x - x.mean(axis=0)) / x.std(axis=0)
    sizes, total = members.sum(axis=1), np.cov(z.T, bias=True)
    ridged = total + (discriminant.RIDGE + discriminant.RIDGE_PER_SHAPE * dims / 900) * np.eye(dims)
    means, chance = members @ z / sizes[:, None], np.trace(np.linalg.solve(ridged, total)) / sizes
    spread = max((np.diag(means @ np.linalg.solve(ridged, means.T)) - chance).clip(0).mean(), 1)
    believed = spread / (spread + chance)
    means *= (believed / np.median(believed[data.labels])).clip(max=1)[:, None]
    covariance = ridged - discriminant.WITHIN_CLASS * (means.T * sizes / 900) @ means
    directions = np.linalg.solve(covariance, means.T).T
    expected = directions @ z.T - (directions * means).sum(axis=1)[:, None] / 2
    assert np.allclose(model.scores(x.astype(np.float32)), expected, atol=1e-3)


def test_changing_a_label_leaves_its_rows_own_scores_as_they_were(make_noisy):
    data = make_noisy(rows=500, dims=40, noise=0.3, spread=2.5)

    def scores(labels):
        rows, folds, model = fitted(data.features, labels)
        return out_of_fold(model.scorer.scores, rows.read(0, 500), folds), folds

    before, folds = scores(data.labels)
    for row in (0, 17, 499):
        labels = data.labels.copy()
        labels[row] = (labels[row] + 1) % 4
        after, _ = scores(labels)
        assert np.array_equal(after[:, row], before[:, row])
        assert (after != before).any(axis=0)[folds != folds[row]].all()


@pytest.mark.parametrize("built", sorted({False, compiled.BUILT}))
@pytest.mark.parametrize("per_class", [False, True])
def test_the_binned_count_equals_a_count_at_each_threshold(per_class, built, make_noisy, monkeypatch):
    monkeypatch.setattr(compiled, "BUILT", built)
    data = make_noisy(rows=700, dims=10, classes=9, noise=0.3)
    rows, folds, model = fitted(data.features, data.labels)
    calibration, (noise, dense) = model.noise.calibration, random_noise()
    scenarios = (KnockoffWeights.of(noise),)
    counter = KnockoffCounter(model.scorer, calibration, HardRows(0.3, 0.5), scenarios, 0.0, per_class)
    count = counter.count(rows, data.labels, folds, np.full(700, 2), Runner(2, memory=1))

    scores = out_of_fold(model.scorer.scores, rows.read(0, 700), folds)
    assert 0 < (scores.max(axis=0) <= 0.5).mean() < 1
    p = calibration.odds(scores).T.astype(np.float64)
    matrix = calibration.noise.table(np.arange(9))
    right, w = np.diag(matrix) * p / (p @ matrix), (np.eye(9) - np.diag(dense) * np.linalg.inv(dense))[data.labels]
    p /= p.sum(axis=1, keepdims=True)
    right *= 1 - np.where(scores.max(axis=0) <= 0.5, 1, 0.3)[:, None] * (1 - p)
    assert np.allclose(count.p_clean, right[np.arange(700), data.labels], atol=1e-5)
    assert np.array_equal(count.suggested, (p * matrix.T[data.labels]).argmax(axis=1))
    for place in (450, 500, 545, 570):
        passes, axis = right >= LOWER_EDGES[place], 0 if per_class else None
        assert count.kept[:, place].sum() == (count.p_clean >= LOWER_EDGES[place]).sum() > 0
        assert count.risk[:, place].sum() == pytest.approx(
            (1 - count.p_clean)[count.p_clean >= LOWER_EDGES[place]].sum()
        )
        assert np.allclose(count.wrong[0, :, place], (w * passes).sum(axis=axis), atol=1e-3)
        assert np.allclose(count.variance[0, :, place], 2 * (w**2 * passes).sum(axis=axis), atol=1e-3)


@pytest.mark.parametrize("diffuse", [0, 0.02])
def test_the_noise_matrix_is_recovered(diffuse, make_noisy):
    data, rng = make_noisy(rows=20_000, dims=40, classes=6, spread=4), np.random.default_rng(1)
    matrix = diffuse * (1 - np.eye(6))
    matrix[[0, 1, 4], [1, 3, 3]] += 0.35, 0.1, 0.25
    matrix += np.diag(1 - matrix.sum(axis=1))
    labels = (rng.random((20_000, 1)) > matrix.cumsum(axis=1)[data.true_labels]).sum(axis=1)
    found = fitted(data.features, labels)[2].noise.calibration.noise.table(np.arange(6))
    assert np.allclose(found.sum(axis=1), 1)
    assert np.abs(found - matrix).max() < 0.04


def test_hardness_ranks_rows_within_their_class_however_many_classes_there_are():
    predicted, doubt = np.repeat([65_540, 4], 1000), np.r_[np.linspace(0, 0.1, 1000), np.linspace(0.9, 0.2, 1000)]
    found = Evidence(predicted, predicted, doubt, doubt, doubt < 0, np.zeros(70_000), np.zeros(70_000)).hardness()
    assert np.allclose(found, np.r_[np.linspace(0, 1, 1000), np.linspace(1, 0, 1000)], atol=0.01)
