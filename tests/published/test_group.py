"""The group path, against scikit-learn's multi-task lasso and against the optimality conditions."""

import pickle
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from path_tools import as_labels, follow, projection
from sklearn.linear_model import lasso_path
from sklearn.metrics import roc_auc_score

from spr_cli.core.errors import InputError
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path import group
from spr_cli.published.path.design import fit_design, residuals_of
from spr_cli.published.path.settings import PathSettings
from spr_cli.published.path.solve import gamma_path


@pytest.mark.parametrize(
    ("rows", "dims", "classes", "options"),
    [
        (100, 6, 4, {"ridge": 0}),
        (60, 5, 3, {"ridge": 0, "intercept": False}),
        (50, 80, 3, {"ridge": 1}),
    ],
)
def test_entries_are_within_one_percent_of_the_multi_task_lasso(make_noisy, rows, dims, classes, options):
    data = make_noisy(rows, dims, classes)
    found = follow(data.features, data.labels, **options).entry_lambda
    design = projection(data.features, **options)
    # The peer's grid holds 1% either side of every entry: a row must be out above, and in by the lower one.
    grid = np.sort(np.concatenate([found * 1.01, found * 0.99]))[::-1]
    assert grid[-1] > 0
    response = design @ np.eye(classes)[data.labels]
    gammas = lasso_path(design, response, alphas=grid / rows, tol=1e-10, max_iter=100_000)[1]
    first = grid[gammas.any(axis=0).argmax(axis=1)]
    assert (first >= found * 0.99).all()
    assert (first < found * 1.01).all()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    dims=st.integers(1, 12),
    classes=st.integers(2, 5),
    ridge=st.sampled_from([0, 0.1]),
    share=st.floats(0.02, 1.0),
    copies=st.booleans(),
)
def test_the_solution_is_optimal_and_the_gap_bounds_its_error(seed, dims, classes, ridge, share, copies):
    rng = np.random.default_rng(seed)
    features, codes = rng.standard_normal((40, dims)), rng.permutation(40) % classes
    if copies:
        features[20:] = features[:20]
    design = fit_design(ArrayRows(features), PathSettings(ridge=ridge), Runner(1))
    problem = group.HuberProblem(ArrayRows(features), as_labels(codes), design, Runner(1))
    lam = share * problem.at(np.inf, problem.least_squares).norms.max()
    root, onehot = projection(features, ridge=ridge), np.eye(classes)[codes]

    def gamma_of(point):
        residuals = residuals_of(design(features) @ point.coefficients, codes)
        return residuals * (1 - lam / np.maximum(point.norms, lam))[:, None]

    def objective(gamma):
        return ((root @ (onehot - gamma)) ** 2).sum() / 2 + lam * np.linalg.norm(gamma, axis=1).sum()

    solved, converged = problem.solve(lam, problem.least_squares)
    gamma = gamma_of(solved)
    correlations, sizes = root @ root @ (onehot - gamma), np.linalg.norm(gamma, axis=1, keepdims=True)
    active = sizes[:, 0] > 0
    assert converged
    assert np.linalg.norm(correlations, axis=1).max() <= lam * 1.003
    np.testing.assert_allclose(correlations[active], lam * gamma[active] / sizes[active], atol=0.003 * lam)
    rough = problem.at(lam, solved.coefficients + 0.1 * rng.standard_normal(solved.coefficients.shape))
    assert objective(gamma_of(rough)) - objective(gamma) <= problem.gap(rough) + 1e-12


def test_the_first_row_enters_at_the_largest_residual_and_none_tie(noisy):
    path = follow(noisy.features, noisy.labels, ridge=0)
    residuals = projection(noisy.features) @ np.eye(4)[noisy.labels]
    assert path.entry_lambda.max() == pytest.approx(np.linalg.norm(residuals, axis=1).max())
    assert len(np.unique(path.entry_lambda)) == len(noisy.labels)


@dataclass(frozen=True)
class MadeOnDemand:
    """Rows that exist only while they are read."""

    shape: tuple[int, int]
    grain: int = 1

    def read(self, start, stop):
        rows = np.arange(start, stop)[:, None]
        return ((rows * 7919 + rows**2 * np.arange(1, self.shape[1] + 1) ** 3) % 1009).astype(np.float32)


def test_a_table_larger_than_memory_gives_the_same_path_without_being_held():
    rows = MadeOnDemand((6000, 200))
    whole = rows.read(0, 6000)
    labels = as_labels((whole[:, 0] // 340).astype(int))
    options = {"needed": labels.counts // 50}
    held = gamma_path(ArrayRows(whole), labels, PathSettings(), None, Runner(1), **options)
    tracemalloc.start()
    streamed = gamma_path(rows, labels, PathSettings(), None, Runner(1, 6 << 20), **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < whole.nbytes * 0.75
    both = (held.entry_lambda > 0) & (streamed.entry_lambda > 0)
    assert both.sum() >= 100
    np.testing.assert_allclose(streamed.entry_lambda[both], held.entry_lambda[both], rtol=0.005)


class PicklingRunner(Runner):
    def map(self, work, items):
        return super().map(pickle.loads(pickle.dumps(work)), pickle.loads(pickle.dumps(list(items))))


@pytest.mark.parametrize("pieces", [False, True])
def test_the_work_survives_being_sent_to_another_process(make_noisy, pieces):
    data = make_noisy(200, 5, 12)
    sent = follow(data.features, data.labels, PicklingRunner(2, 8000), pieces=pieces)
    np.testing.assert_allclose(sent.entry_lambda, follow(data.features, data.labels, pieces=pieces).entry_lambda, 0.005)


def test_reaching_the_iteration_cap_is_a_warning(noisy, monkeypatch):
    assert not follow(noisy.features, noisy.labels).warnings
    monkeypatch.setattr(group, "MAX_ITERATIONS", 1)
    assert "iteration cap" in follow(noisy.features, noisy.labels).warnings[0]


@pytest.mark.parametrize("penalty", ["group", "l1"])
def test_more_columns_than_rows(make_noisy, penalty):
    data = make_noisy(120, 400, 3, spread=10)
    assert roc_auc_score(~data.clean, follow(data.features, data.labels, penalty=penalty).entry_lambda) > 0.97
    with pytest.raises(InputError, match="fits all 120 labels"):
        follow(data.features, data.labels, penalty=penalty, ridge=0)


@pytest.mark.parametrize("penalty", ["group", "l1"])
def test_a_ranking_that_means_nothing_says_so(penalty):
    codes = np.arange(90) % 3
    assert "constant" in follow(np.zeros((90, 2)), codes, penalty=penalty, intercept=False).warnings[0]
    assert "reproduces every label" in follow(np.eye(3)[codes], codes, penalty=penalty).warnings[0]


def test_a_fill_value_among_the_rows_is_pointed_out(noisy):
    features = noisy.features.copy()
    features[17] = 1e30
    assert "far larger" in follow(features, noisy.labels).warnings[0]
