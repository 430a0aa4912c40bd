"""The exact l1 path, against scikit-learn's LARS and against the optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from path_tools import as_labels, follow, projection
from sklearn.linear_model import lars_path

from spr_cli.core.errors import InputError
from spr_cli.core.messages import with_flags
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path import homotopy
from spr_cli.published.path.design import fit_design, row_norms
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.solve import gamma_path, slow_warning


def lars_entries(design, labels):
    entries, exits = np.zeros(len(labels)), 0
    for code in range(labels.max() + 1):
        alphas, _, gammas = lars_path(design, design @ (labels == code), method="lasso", max_iter=100_000)
        active = np.abs(gammas) > 1e-12
        entries = np.maximum(entries, np.where(active.any(axis=1), alphas[active.argmax(axis=1) - 1] * len(labels), 0))
        exits += np.count_nonzero(active[:, :-1] & ~active[:, 1:])
    return entries, exits


@pytest.mark.parametrize(
    ("rows", "dims", "classes", "options"),
    [
        (150, 6, 3, {"ridge": 0}),
        (300, 10, 2, {"ridge": 0}),  # more bounds than the working set holds
        (60, 25, 3, {"ridge": 0}),
        (100, 8, 4, {"ridge": 0, "intercept": False}),
        (100, 8, 3, {"ridge": 0.3}),
        (40, 90, 3, {"ridge": 2}),
        (100, 12, 3, {"ridge": 0, "dims": 4}),
    ],
)
def test_entries_match_lars(make_noisy, rows, dims, classes, options):
    data = make_noisy(rows, dims, classes)
    expected, _ = lars_entries(projection(data.features, **options), data.labels)
    found = follow(data.features, data.labels, penalty="l1", **options)
    np.testing.assert_allclose(found.entry_lambda, expected, rtol=1e-6, atol=1e-9)


def test_rows_that_leave_the_path_are_followed(make_noisy):
    data = make_noisy(60, 25, 2, seed=3)
    expected, exits = lars_entries(projection(data.features), data.labels)
    assert exits > 0
    assert (expected == 0).any()
    found = follow(data.features, data.labels, penalty="l1", ridge=0)
    np.testing.assert_allclose(found.entry_lambda, expected, rtol=1e-6, atol=1e-9)


def test_scale_offset_and_redundant_columns_change_nothing(make_noisy):
    data = make_noisy(120, 5, 3)
    plain = data.features.astype(np.float64)
    awkward = np.column_stack([plain * [1e-9, 1, 1e9, 1, 1] + [0, 1e6, 0, 0, 0], plain[:, 3], np.full(120, 0.1)])
    expected, found = (follow(x, data.labels, penalty="l1", ridge=0).entry_lambda for x in (plain, awkward))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_large_offset_without_an_intercept(make_noisy):
    data = make_noisy(80, 5, 3)
    features = data.features.astype(np.float64) + 1e6
    expected, _ = lars_entries(projection(features, intercept=False), data.labels)
    found = follow(features, data.labels, penalty="l1", ridge=0, intercept=False)
    np.testing.assert_allclose(found.entry_lambda, expected, rtol=1e-6)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([8, 20, 50, 260]),
    dims=st.integers(1, 6),
    kind=st.sampled_from(["smooth", "grid", "sparse", "copies"]),
    ridge=st.sampled_from([0, 0, 0.05]),
    intercept=st.booleans(),
)
def test_the_optimality_conditions_hold_along_the_path(seed, rows, dims, kind, ridge, intercept):
    rng = np.random.default_rng(seed)
    features = {
        "smooth": rng.standard_normal((rows, dims)),
        "grid": rng.integers(3, size=(rows, dims)),
        "sparse": rng.random((rows, dims)) < 2 / rows,
        "copies": rng.standard_normal((rows // 4, dims))[rng.integers(rows // 4, size=rows)],
    }[kind].astype(np.float64)
    target = rng.integers(2, size=rows).astype(np.float64)
    design = fit_design(ArrayRows(features), PathSettings(ridge=ridge, intercept=intercept), Runner(1))
    basis = design(features)
    column = homotopy.ColumnPath(basis, design.penalty, target, np.maximum(row_norms(basis), 0.1))
    root = projection(features, ridge=ridge, intercept=intercept)
    for lam in column.lam * np.array([1, 0.93, 0.7, 0.5, 0.31, 0.1, 0.01, 1e-4]):
        column.descend(lam)
        gamma = np.sign(column.residuals) * np.maximum(np.abs(column.residuals) - lam, 0)
        correlations = root @ root @ (target - gamma)
        active = np.abs(gamma) > 1e-8
        assert np.abs(correlations).max() <= lam + 1e-8
        np.testing.assert_allclose(correlations[active], lam * np.sign(gamma[active]), atol=1e-8)
        assert (column.entry[active] >= lam).all()
    assert column.exact


def test_copies_enter_together(make_noisy):
    data = make_noisy(90, 5, 3)
    once = follow(data.features, data.labels, penalty="l1", ridge=0)
    thrice = follow(np.repeat(data.features, 3, axis=0), np.repeat(data.labels, 3), penalty="l1", ridge=0)
    np.testing.assert_allclose(thrice.entry_lambda, np.repeat(once.entry_lambda, 3), rtol=1e-8)


def test_two_rows_that_alone_carry_a_column_share_their_entry(make_noisy):
    data = make_noisy(80, 4, 2)
    pair = [np.flatnonzero(data.labels == code)[0] for code in (0, 1)]
    features = np.column_stack([data.features, np.isin(np.arange(80), pair)])
    features[pair[1]] = features[pair[0]]
    entries = follow(features, data.labels, penalty="l1", ridge=0).entry_lambda
    np.testing.assert_allclose(entries[pair], 0.5)
    assert np.count_nonzero(entries) >= 74  # the path went on past the loss of rank


def test_a_missed_knot_is_a_warning(make_noisy, monkeypatch):
    data = make_noisy(60, 4, 2)
    assert not follow(data.features, data.labels, penalty="l1", ridge=0).warnings
    monkeypatch.setattr(homotopy, "LOST_RANK", 0.9)  # rows of some leverage can no longer cross their bounds
    (warning,) = follow(data.features, data.labels, penalty="l1", ridge=0).warnings
    assert "broke the optimality conditions" in warning


def test_near_copies_that_defeat_the_arithmetic_are_a_warning_and_a_ridge_mends_them():
    warnings = []
    for seed in range(6):  # which of these rounding breaks depends on the BLAS
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=40)
        features = np.repeat(rng.standard_normal((10, 14)), 4, axis=0) + 1e-5 * rng.standard_normal((40, 14))
        warnings += follow(features, labels, penalty="l1", ridge=0).warnings
        assert not follow(features, labels, penalty="l1", ridge=0.01).warnings
    assert any("broke the optimality conditions" in warning for warning in warnings)


def test_an_endless_ridge_leaves_the_intercept(noisy):
    found = follow(noisy.features, noisy.labels, penalty="l1", ridge=1e308)
    rarest = np.bincount(noisy.labels).min() / len(noisy.labels)
    assert found.entry_lambda.max() == pytest.approx(1 - rarest)


def test_a_path_too_large_for_memory_or_patience_names_pieces(noisy):
    exact = PathSettings(penalty="l1")
    with pytest.raises(InputError, match=r"use pieces or penalty=.group., or raise memory"):
        gamma_path(ArrayRows(noisy.features), as_labels(noisy.labels), exact, None, Runner(1, 50_000))
    assert "--pieces" in with_flags(slow_warning((50_000, 384), 10, exact))
    assert slow_warning((2_000, 32), 10, exact) is None
    assert slow_warning((50_000, 384), 10, PathSettings(penalty="l1", pieces=True)) is None
