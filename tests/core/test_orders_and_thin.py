"""The faster forms of three NumPy calls, against those calls."""

import numpy as np
import pytest

from spr_cli.core.linear.orders import first_class, stable_order
from spr_cli.core.linear.thin import thin_product


@pytest.mark.parametrize("classes", [2, 255, 256, 700])
def test_first_class_is_argmax(classes):
    marked = np.random.default_rng(0).random((classes, 300)) < 2 / classes
    marked[-1] = True
    assert np.array_equal(first_class(marked), marked.argmax(axis=0))
    assert not len(first_class(marked[:, :0]))


def test_stable_order_is_the_stable_argsort():
    rng = np.random.default_rng(0)
    values = np.r_[rng.standard_normal(500).round(1), 0.0, -0.0, 0.0, np.inf, -np.inf, 1e-42, -1e-42].astype("f4")
    values = rng.permutation(values)
    before = values.copy()
    assert np.array_equal(stable_order(values), np.argsort(values, kind="stable"))
    assert np.array_equal(values, before)


@pytest.mark.parametrize("rows", [0, 5, 1000, 2345])
def test_thin_product_is_the_product(rows):
    rng = np.random.default_rng(0)
    block, matrix = rng.standard_normal((rows, 130))[:, :100], rng.standard_normal((100, 20))
    assert np.allclose(thin_product(block, matrix), block @ matrix)
