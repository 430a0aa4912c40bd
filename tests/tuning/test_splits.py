import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spr_cli.core.errors import InputError
from spr_cli.core.labels import Labels
from spr_cli.tuning.cv.problem import copy_units, holdout, join_units, renumber, vfold


def labels_of(codes):
    return Labels(codes, tuple(map(str, range(codes.max() + 1))))


def rng(seed=0):
    return np.random.default_rng(seed)


def table(split, codes):
    return np.array([np.bincount(codes[split.fold == v], minlength=codes.max() + 1) for v in range(split.parts)])


SORTED_BY_CLASS = np.repeat(np.arange(6), [500, 203, 57, 11, 2, 1])


def test_folds_are_even_and_stratified_to_a_row():
    counts = table(vfold(labels_of(SORTED_BY_CLASS), np.arange(774), 10, rng()), SORTED_BY_CLASS)
    assert np.ptp(counts, axis=0).max() == 1
    assert np.ptp(counts.sum(axis=1)) == 1


@pytest.mark.parametrize(("size", "held"), [(0.2, 155), (0.9, 697), (100, 100), (1e-6, 1)])
def test_a_holdout_has_the_size_asked_for_and_is_stratified(size, held):
    (counts,) = table(holdout(labels_of(SORTED_BY_CLASS), np.arange(774), size, rng()), SORTED_BY_CLASS)
    assert counts.sum() == held
    assert np.abs(counts - np.bincount(SORTED_BY_CLASS) * held / 774).max() < 1


def test_the_seed_decides_the_split():
    first, again, other = (vfold(labels_of(SORTED_BY_CLASS), np.arange(774), 5, rng(seed)).fold for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).mean() > 0.7


@pytest.mark.parametrize("groups", [120, 5000])
def test_groups_of_many_sizes_still_give_even_stratified_folds(groups):
    units = np.repeat(np.arange(groups), rng().integers(1, 20, groups))
    codes = np.where(rng(1).random(len(units)) < 0.8, units % 3, 0)
    counts = table(vfold(labels_of(codes), units, 5, rng()), codes)
    np.testing.assert_allclose(counts / counts.sum(axis=0), 0.2, atol=0.02)
    (held,) = table(holdout(labels_of(codes), units, 0.3, rng()), codes)
    np.testing.assert_allclose(held / np.bincount(codes), 0.3, atol=0.02)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 8)), min_size=4, max_size=40), st.integers(2, 5))
def test_no_group_is_split_and_no_side_is_empty(rows, folds):
    codes, groups = np.array(rows).T
    units = renumber(groups)
    if units.max() + 1 < folds:
        with pytest.raises(InputError, match="cannot be made"):
            vfold(labels_of(codes), units, folds, rng())
        return
    for split, sides in (
        (vfold(labels_of(codes), units, folds, rng()), folds),
        (holdout(labels_of(codes), units, 0.2, rng()), 2),
    ):
        assert set(split.fold) == set(range(sides))
        assert len(set(zip(units, split.fold, strict=True))) == units.max() + 1


def test_a_copy_ties_two_groups_together():
    copies, groups = np.array([0, 1, 1, 2, 3, 4]), np.array([0, 0, 1, 1, 2, 2])
    assert join_units(copies, groups).tolist() == [0, 0, 0, 0, 1, 1]


def test_a_value_that_many_rows_share_is_not_a_copy():
    assert copy_units(np.r_[np.zeros(96), 1, 1, 2, 3]).tolist() == [*range(96), 96, 96, 97, 98]
