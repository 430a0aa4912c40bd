"""Copies and near copies, as the methods get them."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import spr_cli
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.neighbours.copies import count_copies, find_copies
from spr_cli.neighbours.graph import components

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")


def keys_of(features, classes=5, runner=None):
    return find_copies(ArrayRows(features), np.random.default_rng(0), runner or Runner(1), classes=classes)[0]


def same_sets(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def copied(sizes, width, jitter=0.01, shuffled=True):
    rng = np.random.default_rng(1)
    source = np.repeat(np.arange(len(sizes)), sizes)
    source = rng.permutation(source) if shuffled else source
    originals = rng.standard_normal((len(sizes), width), np.float32)
    return originals[source] + jitter * rng.standard_normal((len(source), width), np.float32), source


UNEVEN = [900, 400, *range(1, 60), *[1] * 300]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("width", "jitter"), [(10, 0.01), (47, 0.01), (200, 0.1)])
def test_sets_of_uneven_size_are_found_whole_at_any_width(width, jitter, shuffled):
    features, source = copied(UNEVEN, width, jitter, shuffled)
    assert same_sets(keys_of(features), source)


def test_pairs_are_found_among_many_rows_with_little_memory():
    features, source = copied([2] * 2000 + [1] * 36_000, 40)
    assert same_sets(keys_of(features, runner=Runner(1, 1 << 24)), source)


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-30), (0, 1e30)])
def test_the_units_of_the_features_do_not_matter(offset, scale):
    features, source = copied([5] * 100, 40)
    assert same_sets(keys_of(offset + scale * features.astype(np.float64)), source)


@pytest.mark.parametrize("width", [2, 8, 100])
def test_rows_without_copies_cost_one_pass(width):
    stages = set()
    keys = keys_of(copied([1] * 3000, width)[0], runner=Runner(1, progress=lambda stage, *_: stages.add(stage)))
    assert stages == {"Finding copies"}
    assert len(set(keys)) > 2990


@pytest.mark.parametrize("sizes", [[300] * 10, [1000 // k for k in range(1, 31)], [2000, 1000]])
@pytest.mark.parametrize("jitter", [0.01, 0.1])
def test_tight_classes_are_not_copies_even_beside_stragglers(sizes, jitter):
    features, _ = copied([*sizes, *[1] * 200], 64, jitter)
    assert len(set(keys_of(features, len(sizes)))) == len(features)


def test_copies_are_found_within_tight_classes():
    features, _ = copied([200] * 5, 64, 0.1)
    again = features + 0.002 * np.random.default_rng(2).standard_normal(features.shape, np.float32)
    assert same_sets(keys_of(np.r_[features, again]), np.tile(np.arange(1000), 2))


def test_rows_that_lie_close_all_over_are_not_near_copies():
    rng = np.random.default_rng(0)
    flat = (rng.standard_normal((5000, 4)) @ rng.standard_normal((4, 64))).astype(np.float32)
    flat[4000:] = flat[:1000] + 1e-3 * rng.standard_normal((1000, 64), np.float32)
    keys = keys_of(flat)
    assert len(np.unique(keys[:4000])) > 3400
    assert (keys[4000:] == keys[:1000]).mean() > 0.9


def test_near_copies_do_not_predict_random_labels_in_validation():
    features, source = copied([8] * 100, 120)
    labels = np.random.default_rng(3).integers(4, size=100)[source]
    assert spr_cli.cv(features, labels, dims=[None], ridge=[0.1]).candidates[0].e_val > 0.6


def test_near_copies_share_a_half_of_the_published_filter():
    features, source = copied([8] * 100, 12)
    half = spr_cli.knockoffs(features, features[:, 0] > 0, level="plain", q=0.5).half
    assert len(set(zip(source, half, strict=True))) == 100


@pytest.mark.parametrize("links", [0, 300, 600, 2000])
def test_components_agree_with_scipy(links):
    one, other = np.random.default_rng(links).integers(1000, size=(2, links))
    expected = connected_components(coo_array((np.ones(links), (one, other)), shape=(1000, 1000)), directed=False)[1]
    assert np.array_equal(components(1000, one, other), np.unique(expected, return_index=True)[1][expected])


def test_one_row_represents_each_set_of_copies(monkeypatch):
    monkeypatch.setattr("spr_cli.neighbours.copies.SEARCH_ROWS", 64)
    keys = np.random.default_rng(0).integers(200, size=300).astype(np.uint64)
    copies, is_representative = count_copies(keys, np.random.default_rng(1), Runner(2))
    assert np.array_equal(copies, (keys[:, None] == keys).sum(axis=1))
    assert sorted(keys[is_representative]) == sorted(set(keys))
