"""Fill values, features with few values, and too few rows, through every method."""

import numpy as np
import pytest

import spr_cli
from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import find_copies
from spr_cli.ranking import WeightedSettings, weighted_filter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")

FILLS = [np.float32(-9999), np.float32(3e38), np.float64(1e300)]


def filled(features, fill, every):
    """Small features, so that scaling them up overflows a large fill value."""
    features = features.astype(fill.dtype) / 64
    features[::every] = fill
    return features


@pytest.mark.parametrize("fill", FILLS)
def test_the_default_method_sees_past_fill_values_in_a_twentieth_of_the_rows(noisy, fill):
    chosen = spr_cli.select(filled(noisy.features, fill, 20), noisy.labels).indices
    assert noisy.clean[chosen].mean() > 0.95
    assert noisy.clean[chosen].sum() > 0.9 * noisy.clean.sum()


def test_fill_values_in_a_fifth_of_the_rows_leave_the_others_a_sound_list(noisy):
    chosen = spr_cli.select(filled(noisy.features, np.float32(3e38), 5), noisy.labels).indices
    assert noisy.clean[chosen].mean() > 0.9
    assert noisy.clean[chosen].sum() > 0.7 * noisy.clean.sum()


@pytest.mark.parametrize("fill", FILLS)
def test_fill_values_are_copies_of_each_other_and_of_nothing_else(noisy, fill):
    keys, _ = find_copies(ArrayRows(filled(noisy.features, fill, 20)), np.random.default_rng(0), Runner(1))
    assert len(set(keys[::20])) == 1
    assert len(set(keys)) == 571


@pytest.mark.parametrize("every", [40, 1000])
@pytest.mark.parametrize("fill", FILLS)
def test_the_least_squares_methods_point_out_fill_values(make_noisy, fill, every):
    data = make_noisy(rows=160)
    features = filled(data.features, fill, every)
    ranking, filtered = spr_cli.path(features, data.labels), spr_cli.knockoffs(features, data.labels)
    validation = spr_cli.cv(features, data.labels, dims=[2, None], folds=3, loss="squared")
    assert np.isfinite([ranking.entry_lambda, filtered.w]).all()
    assert np.isfinite([(one.e_in, one.e_val) for one in validation.candidates]).all()
    for result in (ranking, filtered, validation):
        assert any("fill values" in warning for warning in result.warnings)


def test_the_published_filter_splits_the_rows_of_a_common_value(noisy):
    found = spr_cli.knockoffs(np.eye(4)[noisy.true_labels], noisy.labels, knockoff="confident")
    for value in range(4):
        assert 0.35 < found.half[noisy.true_labels == value].mean() < 0.65
    assert np.array_equal(found.selected, noisy.clean)


@pytest.mark.parametrize("sizes", [(8, 8), (1000, 4)])
def test_flawless_features_are_not_blamed_for_too_few_rows(sizes):
    labels = np.repeat([0, 1], sizes)
    features = 20 * labels[:, None] + np.random.default_rng(0).standard_normal((len(labels), 8))
    with pytest.raises(spr_cli.NothingSelected, match=f"Only {sizes[1]} different rows lie outside the largest class"):
        spr_cli.select(features, labels)


def test_more_rows_are_not_asked_of_features_with_few_values(noisy):
    with pytest.raises(spr_cli.NothingSelected, match=r"features that differ more.* 600 rows count as 4"):
        spr_cli.select(np.eye(4)[noisy.true_labels], noisy.labels)


def test_narrow_class_codes_change_nothing(make_noisy):
    data = make_noisy(rows=1000, dims=12, classes=60, spread=12)
    names, settings = tuple(map(str, range(60))), WeightedSettings(q=0.3, per_class=True)
    narrow, wide = (
        weighted_filter(ArrayRows(data.features), Labels(codes, names), settings, np.random.default_rng(0), Runner(1))
        for codes in (data.labels.astype(np.int8), data.labels)
    )
    assert wide.cut.selected.sum() > 500
    assert np.array_equal(narrow.cut.selected, wide.cut.selected)
    assert np.array_equal(narrow.scores.suggested, wide.scores.suggested)


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(10, size=10_000)
    odds = np.exp(rng.standard_normal((10_000, 10)) + 3 * np.eye(10)[truth])
    labels = np.where(rng.random(10_000) < 0.2, rng.integers(10, size=10_000), truth)
    clean = (labels == truth)[spr_cli.select(odds / odds.sum(axis=1, keepdims=True), labels).indices]
    assert clean.mean() > 0.9
    assert clean.sum() > 0.9 * (labels == truth).sum()
