"""Sums and principal axes, against loops and the SVD."""

import numpy as np
import pytest

from spr_cli.core.linear.axes import PrincipalAxes, whitening
from spr_cli.core.linear.sums import Moments, group_sums


@pytest.mark.parametrize("size", [3, 64, 96, 1001])
def test_group_sums_equal_a_loop(size):
    rng = np.random.default_rng(size)
    block, groups, scales = rng.standard_normal((500, 4)), rng.integers(size, size=500), rng.random(500)
    expected = [scales[groups == k] @ block[groups == k] for k in range(size)]
    assert np.allclose(group_sums(block, groups, size, scales), expected)


def test_float32_blocks_add_up_in_float64():
    blocks = np.array([[[4096, 1]], [[1, 1]]], np.float32)
    moments = Moments.of(blocks[0], np.array([2]), 3)
    assert moments.gram.dtype == np.float32
    moments += Moments.of(blocks[1], np.array([0]), 3)
    assert moments.gram.tolist() == [[2**24 + 1, 4097], [4097, 2]]
    assert moments.sums.tolist() == [[1, 1], [0, 0], [4096, 1]]
    assert moments.counts.tolist() == [1, 0, 1]


@pytest.mark.parametrize("svd", [None, False, True])
def test_each_way_finds_the_axes_of_the_standardised_columns(svd):
    varied = np.random.default_rng(0).standard_normal((12, 20)) * np.arange(1, 21) + 5
    table = np.c_[varied, np.full(12, 0.1)]
    if svd is None:
        found = PrincipalAxes.from_moments(Moments.of(table), 1e-10, 1e-12)
    else:
        found = PrincipalAxes.from_rows(table, 1e-10, 1e-12, svd=svd)
    _, roots, vectors = np.linalg.svd((varied - varied.mean(axis=0)) / varied.std(axis=0))
    assert np.allclose(found.weights, np.r_[1 / varied.std(axis=0), 0], rtol=1e-12)
    assert np.allclose(found.values, roots[:11] ** 2, rtol=1e-10)
    assert np.allclose(np.abs(vectors[:11] @ found.vectors[:20]), np.eye(11), atol=1e-10)


def test_whitening_survives_correlations_that_rounding_made_impossible():
    gram = np.array([[1, 1.2], [1.2, 1]]) * 100
    moments = Moments(gram, np.zeros(2), np.zeros((1, 2)), np.array([100]), slice(None))
    _, matrix, _ = whitening(moments, 1e-6, 0.04, 0)
    assert np.allclose(np.linalg.eigvalsh(np.linalg.inv(matrix @ matrix.T)), [0.04, 2.24], atol=1e-4)
