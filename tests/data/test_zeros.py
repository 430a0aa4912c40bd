"""Rows of zeros that a failed embedding left among dense rows."""

import numpy as np
import pytest

from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays

RNG = np.random.default_rng(0)
DENSE, LABELS = RNG.standard_normal((3000, 32)), np.arange(3000) % 3


def opened(features, labels=LABELS, skip=False):
    return dataset_from_arrays(features, labels, unlabelled=None, skip_bad_rows=skip, runner=Runner(1))


def without(features, rows):
    features = features.copy()
    features[rows] = 0
    return features


@pytest.mark.parametrize("features", [DENSE, np.maximum(DENSE, 0)])
def test_scattered_zeros_get_a_warning_and_can_be_left_out(features):
    features = without(features, [100, 1501])
    (warning,) = opened(features).warnings
    assert (warning.kind, warning.fields["rows"]) == ("zero_rows", "rows 100, 1501")
    skipped = opened(features, skip=True)
    assert np.setdiff1d(np.arange(3000), skipped.index).tolist() == [100, 1501]
    assert skipped.warnings[0].kind == "zero_rows_skipped"


@pytest.mark.parametrize("features", [RNG.poisson(0.1, (3000, 200)), RNG.poisson(0.5, (3000, 20)), DENSE[:, :4]])
def test_sparse_counts_and_narrow_tables_may_be_zero(features):
    for skip in (False, True):
        dataset = opened(without(features, [100, 1501]), skip=skip)
        assert (len(dataset.index), dataset.warnings) == (3000, ())


def test_unlabelled_zeros_are_no_news():
    dataset = opened(without(DENSE, [5]), np.where(np.arange(3000) == 5, -1, LABELS))
    assert [warning.kind for warning in dataset.warnings] == ["unlabelled_rows"]


def test_a_large_table_is_counted_in_full_when_its_probe_shows_one(monkeypatch):
    monkeypatch.setattr("spr_cli.data.checks.unwritten.CHEAP_VALUES", 0)
    assert opened(without(DENSE, slice(0, None, 50))).warnings[0].fields["count"] == 60
