"""C1 to C3, against their definitions on the explicit design."""

import numpy as np
import pytest
from path_tools import as_labels, follow, projection
from scipy.linalg import block_diag

from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path import conditions
from spr_cli.published.path.settings import PathSettings


def check(features, labels, truth, ridge=0):
    settings = PathSettings(ridge=ridge)
    return conditions.recovery_conditions(ArrayRows(features), as_labels(labels), truth, settings, Runner(1))


@pytest.mark.parametrize(("noise", "ridge"), [(0.03, 0), (0.03, 0.2), (0.4, 0)])
def test_the_figures_are_those_of_the_definitions(make_noisy, monkeypatch, noise, ridge):
    monkeypatch.setattr(conditions, "CANDIDATES", 2)
    data = make_noisy(150, 5, 3, noise=noise, spread=6)
    found = check(data.features, data.labels, data.true_labels, ridge)

    root = projection(data.features, ridge=ridge)
    design = block_diag(root, root, root)
    gamma = (np.eye(3)[data.labels] - np.eye(3)[data.true_labels]).T.ravel()
    inside, outside = design[:, gamma != 0], design[:, gamma == 0]
    inverse = np.linalg.inv(inside.T @ inside)
    c_min, mu = np.linalg.eigvalsh(inside.T @ inside)[0], (outside**2).sum(axis=0).max()
    eta = 1 - np.linalg.norm(outside.T @ inside @ inverse, np.inf)
    sigma = np.sqrt(((root @ root @ np.eye(3)[data.true_labels]) ** 2).sum() / (3 * np.trace(root @ root)))
    assert (found.c_min, found.mu, found.eta, found.sigma) == pytest.approx((c_min, mu, eta, sigma))
    assert found.c2 == (eta > 0) == (noise < 0.1)
    if eta > 0:
        lam = 2 * sigma * np.sqrt(mu) / eta * np.sqrt(np.log(3 * 150))
        bound = lam * eta / np.sqrt(c_min * mu) + lam * np.abs(inverse @ gamma[gamma != 0]).max()
        assert (found.theorem_lambda, found.c3_bound) == pytest.approx((lam, bound))


def test_when_all_three_hold_the_path_flags_exactly_the_wrong_rows(make_noisy):
    data = make_noisy(600, 4, 3, noise=0.04, spread=40)
    found = check(data.features, data.labels, data.true_labels)
    assert (found.c1, found.c2, found.c3) == (True, True, True)
    entries = follow(data.features, data.labels, penalty="l1", ridge=0).entry_lambda
    assert found.support_rows > 10
    np.testing.assert_array_equal(entries > found.theorem_lambda, ~data.clean)


def test_c1_fails_when_a_wrong_row_has_a_column_to_itself(make_noisy):
    data = make_noisy(200, 4, 3, noise=0.04, spread=40)
    private = np.arange(200) == np.flatnonzero(~data.clean)[0]
    found = check(np.column_stack([data.features, private]), data.labels, data.true_labels)
    assert (found.c1, found.c2, found.c3) == (False, None, None)


def test_the_guess_at_the_truth_is_right_when_the_flags_are(make_noisy):
    data = make_noisy(200, 4, 3, spread=20)
    rows, labels = ArrayRows(data.features), as_labels(data.labels)
    guess = conditions.guess_truth(rows, labels, ~data.clean, PathSettings(), Runner(1))
    np.testing.assert_array_equal(guess, data.true_labels)
