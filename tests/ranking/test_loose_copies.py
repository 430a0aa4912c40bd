"""Augmented views of a row must not vouch for its label."""

import numpy as np
import pytest

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking.folds import assign_folds
from spr_cli.tuning.cv.problem import Problem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")


def viewed(originals, views, jitter, width, classes=5):
    rng = np.random.default_rng(0)
    truth, source = rng.integers(classes, size=originals), rng.permutation(np.repeat(np.arange(originals), views))
    labels = np.where(rng.random(originals) < 0.3, (truth + rng.integers(1, classes, originals)) % classes, truth)
    features = (rng.standard_normal((originals, width)) + 5 * np.eye(classes, width)[truth])[source]
    features += jitter * rng.standard_normal(features.shape)
    return features.astype(np.float32), labels[source], truth[source], source


def assigned(features, codes):
    labels = Labels(codes, tuple(map(str, range(codes.max() + 1))))
    return assign_folds(ArrayRows(features), labels, np.random.default_rng(0), Runner(1))


@pytest.mark.parametrize(
    "shape", [(400, 2, 0.4, 64), (400, 5, 0.3, 24), (300, 4, 0.9, 300), (60, 40, 0.6, 100), (1500, 3, 0.5, 280)]
)
def test_the_views_of_a_row_share_a_fold(shape):
    features, labels, _, source = viewed(*shape)
    folds = assigned(features, labels).folds
    assert len(set(zip(source, folds, strict=True))) <= 1.03 * shape[0]
    assert np.bincount(folds).max() < 0.3 * len(folds)


@pytest.mark.parametrize("sample_rows", [1 << 17, 1500], ids=["small", "larger than its sample"])
def test_the_list_holds_q(sample_rows, monkeypatch):
    monkeypatch.setattr("spr_cli.ranking.sample.sample_size", lambda *_: sample_rows)
    features, labels, truth, _ = viewed(400, 8, 0.5, 128)
    selected = spr_cli.select(features, labels, jobs=1).selected
    assert (labels == truth)[selected].mean() >= 0.9
    assert selected[labels == truth].mean() >= 0.7


def test_views_do_not_make_random_labels_look_predictable():
    features, _, _, source = viewed(150, 12, 0.5, 100)
    with pytest.raises(spr_cli.NothingSelected, match="better than chance"):
        spr_cli.select(features, np.random.default_rng(1).integers(3, size=150)[source], jobs=1)


@pytest.mark.parametrize("width", [5, 20, 300])
def test_ordinary_rows_are_not_tied(width):
    features, _, truth, _ = viewed(2000, 1, 0, width)
    assert assigned(features, truth).splitter.views == 1


def test_clusters_whose_rows_are_labelled_one_by_one_are_not_tied():
    features, _, truth, _ = viewed(200, 8, 0.5, 64)
    labels = np.where(np.random.default_rng(1).random(len(truth)) < 0.2, (truth + 1) % 5, truth)
    assert assigned(features, labels).splitter.views == 1


def test_a_small_tight_class_is_not_taken_for_views():
    features, labels, _, source = viewed(300, 8, 0.5, 64)
    folds = assigned(features, np.where(source == 0, 5, labels)).folds
    assert len(set(folds[source == 1])) == 1 < len(set(folds[source == 0]))


def test_the_views_of_a_row_stay_on_one_side_of_the_other_splits():
    features, labels, _, source = viewed(150, 4, 0.4, 64)
    half = spr_cli.knockoffs(features, labels, level="plain", q=0.5).half
    assert len(set(zip(source, half, strict=True))) <= 155
    units = Problem.of({"x": ArrayRows(features)}, Labels(labels, tuple("abcde")), None, None, Runner(1)).units
    assert len(set(zip(source, units, strict=True))) <= 155
    assert units.max() >= 140
