import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.tuning.cv.choice import choose, make_split, nested_error
from spr_cli.tuning.cv.loo import studentised_residuals
from spr_cli.tuning.cv.plan import make_plan
from spr_cli.tuning.cv.problem import Problem

RUNNER = Runner(jobs=2)


def blobs(rows=203, columns=12, classes=4, gap=0.7, seed=0):
    """Correlated columns on unlike scales, so that scaling and PCA both matter."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    x = (gap * rng.standard_normal((classes, columns)))[y] + rng.standard_normal((rows, columns))
    return x @ rng.standard_normal((columns, columns)) * rng.uniform(0.1, 30, columns) + 100, y


def problem_of(x, y, truth=None, groups=None):
    labels = Labels(y, tuple(map(str, range(y.max() + 1))))
    return Problem.of({"x": ArrayRows(x)}, labels, groups, truth, RUNNER)


def peer(x, y, candidate, classes):
    """The same candidate as a scikit-learn pipeline."""
    regression = Ridge(candidate.ridge * len(x)) if candidate.ridge else LinearRegression()
    pca = [PCA(candidate.dims, svd_solver="full")] if candidate.dims < x.shape[1] else []
    return make_pipeline(StandardScaler(), *pca, regression).fit(x, np.eye(classes)[y])


def error(scores, y, loss="zero-one"):
    if loss == "zero-one":
        return np.mean(scores.argmax(axis=1) != y)
    return ((scores - np.eye(scores.shape[1])[y]) ** 2).sum(axis=1).mean()


@pytest.mark.parametrize("loss", ["zero-one", "squared"])
@pytest.mark.parametrize(
    ("shape", "options"), [((203, 12), {"folds": 4}), ((203, 12), {"holdout": 0.3}), ((40, 60), {"folds": 3})]
)
def test_errors_equal_scikit_learn_on_the_same_splits(shape, options, loss):
    x, y = blobs(*shape)
    truth = np.roll(y, 1)
    plan = make_plan(dims=(2, 7, None), ridges=(0, 0.3), loss=loss, **options)
    problem = problem_of(x, y, truth)
    split, choice = make_split(problem, plan), choose(problem, plan, RUNNER)
    assert len(choice.candidates) == 6
    for candidate in choice.candidates:
        given, true = [], []
        for held in (split.fold == part for part in range(split.parts)):
            scores = peer(x[~held], y[~held], candidate, 4).predict(x[held])
            given.append(error(scores, y[held], loss))
            true.append(error(scores, truth[held], loss))
        assert candidate.e_val == pytest.approx(np.mean(given), abs=1e-8)
        assert candidate.e_true == pytest.approx(np.mean(true), abs=1e-8)
        assert candidate.e_in == pytest.approx(error(peer(x, y, candidate, 4).predict(x), y, loss), abs=1e-8)
        if split.parts > 1:
            assert candidate.se == pytest.approx(np.std(given, ddof=1) / np.sqrt(split.parts), abs=1e-8)
    assert choice.winner.e_val == min(candidate.e_val for candidate in choice.candidates)
    np.testing.assert_allclose(choice.model(x), peer(x, y, choice.winner, 4).predict(x), atol=1e-8)


def test_each_training_part_selects_for_itself_and_validation_rows_are_never_filtered(make_noisy):
    data = make_noisy(rows=900, noise=0.3, spread=1.8)
    x, y = data.features.astype(np.float64), data.labels
    plan, problem = make_plan(dims=(3,), ridges=(0.1,), levels=(0.3, 0.08), folds=3, loss="squared"), problem_of(x, y)

    def fitted(x, y, candidate):
        labels, settings = Labels(y, tuple("abcd")), WeightedSettings(q=candidate.q)
        kept = weighted_filter(ArrayRows(x), labels, settings, np.random.default_rng(0), RUNNER).cut.selected
        return peer(x[kept], y[kept], candidate, 4)

    loose, strict = choose(problem, plan, RUNNER).candidates
    assert strict.trained_on < loose.trained_on < 900
    for candidate in (loose, strict):
        folds = (make_split(problem, plan).fold == part for part in range(3))
        errors = [error(fitted(x[~held], y[~held], candidate).predict(x[held]), y[held], "squared") for held in folds]
        assert candidate.e_val == pytest.approx(np.mean(errors))
        assert candidate.e_in == pytest.approx(error(fitted(x, y, candidate).predict(x), y, "squared"))


def test_one_training_part_that_cannot_select_disqualifies_its_level(make_noisy):
    data = make_noisy(rows=1000, noise=0, spread=8)
    # No list of 30 rows can show a share of wrong labels under 1/30.
    plan = make_plan(dims=(None,), ridges=(0,), levels=(None, 0.02), holdout=970)
    plain, selected = choose(problem_of(data.features, data.labels), plan, RUNNER).candidates
    assert plain.chosen
    assert selected.e_val is None
    assert "training part 1 of 1" in selected.note


@pytest.mark.parametrize("loss", ["zero-one", "squared"])
def test_leave_one_out_equals_explicit_refits(loss):
    x, y = blobs(50, 6)
    plan = make_plan(dims=(2, None), ridges=(0, 0.5), scheme="loo", loss=loss)
    for candidate in choose(problem_of(x, y), plan, RUNNER).candidates:
        # Least squares on every column is refitted from the raw rows; the rest share one scaling and PCA.
        exact = (candidate.dims, candidate.ridge) == (6, 0)
        z = x if exact else make_pipeline(StandardScaler(), PCA(candidate.dims)).fit_transform(x)
        regression = Ridge(candidate.ridge * 49) if candidate.ridge else LinearRegression()
        fits = (regression.fit(np.delete(z, i, 0), np.eye(4)[np.delete(y, i)]).predict(z[[i]])[0] for i in range(50))
        assert candidate.e_val == pytest.approx(error(np.array(list(fits)), y, loss), abs=1e-9)


def test_leave_one_out_says_what_it_cannot_leave_out():
    x, y = blobs(60, 5, gap=3)

    def warnings(x, y, **grid):
        return " ".join(choose(problem_of(x, y), make_plan(scheme="loo", **grid), RUNNER).warnings)

    assert warnings(x, y, dims=(None,), ridges=(0,)) == ""
    assert "scaling and PCA saw every row" in warnings(x, y, dims=(3,), ridges=(0,))
    assert "scaling and PCA saw every row" in warnings(x, y, dims=(None,), ridges=(1,))
    assert "60 rows are copies" in warnings(np.tile(x, (2, 1)), np.tile(y, 2), dims=(None,), ridges=(0,))


def test_leave_one_out_does_not_score_a_fit_through_every_row():
    plan = make_plan(dims=(None,), ridges=(0, 0.1), scheme="loo")
    plain, ridged = choose(problem_of(*blobs(30, 50)), plan, RUNNER).candidates
    assert (plain.e_in, plain.e_val, plain.chosen) == (0, None, False)
    assert "no closed form" in plain.note
    assert ridged.chosen


@pytest.mark.parametrize("ridge", [0, 0.4])
def test_studentised_residuals_equal_explicit_refits(ridge):
    x, y = blobs(40, 5, classes=3)
    found = studentised_residuals(ArrayRows(x), Labels(y, ("a", "b", "c")), 5, ridge, RUNNER)
    design, targets = np.c_[np.ones(40), StandardScaler().fit_transform(x)], np.eye(3)[y]
    penalty = np.diag([0] + [ridge * 39] * 5)
    hat = design @ np.linalg.solve(design.T @ design + penalty, design.T)
    for i in range(40):
        rest, rest_targets = np.delete(design, i, 0), np.delete(targets, i, 0)
        inverse = np.linalg.inv(rest.T @ rest + penalty)
        beta = inverse @ rest.T @ rest_targets
        variance = ((rest_targets - rest @ beta) ** 2).sum(axis=0) / (39 - np.trace(2 * hat - hat @ hat))
        t = (targets[i] - design[i] @ beta) / np.sqrt(variance * (1 + design[i] @ inverse @ design[i]))
        assert found.studentised[i] == pytest.approx(t[y[i]])
        assert found.studentised_norm[i] == pytest.approx(np.linalg.norm(t))
    np.testing.assert_allclose(found.leverage, hat.diagonal())


@pytest.mark.parametrize("scheme", ["holdout", "vfold", "loo"])
def test_pure_noise_validates_at_chance(scheme):
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((600, 200)), rng.permutation(np.arange(600) % 4)
    choice = choose(problem_of(x, y), make_plan(dims=(8, 64, None), ridges=(0, 1), scheme=scheme), RUNNER)
    for candidate in choice.candidates:
        assert candidate.e_val == pytest.approx(0.75, abs=3.5 * np.sqrt(0.75 * 0.25 / choice.validation_rows))
    assert min(candidate.e_in for candidate in choice.candidates) < 0.4
    assert any("ignoring the features" in warning for warning in choice.warnings)


def test_copies_do_not_vouch_for_each_other():
    rng = np.random.default_rng(2)
    x, y = np.tile(rng.standard_normal((200, 150)), (5, 1)), np.tile(np.arange(200) % 2, 5)
    problem, plan = problem_of(x + 1e-6 * rng.standard_normal(x.shape), y), make_plan(dims=(None,), ridges=(0.01,))
    assert choose(problem, plan, RUNNER).winner.e_val > 0.4
    assert choose(replace(problem, units=np.arange(1000)), plan, RUNNER).winner.e_val < 0.2


def test_the_bound_is_hoeffdings_and_counts_a_group_once():
    x, y = blobs(1000)
    plan = make_plan(dims=(2, 4, 8), ridges=(0, 1), scheme="holdout", delta=0.1)
    for groups, independent in ((None, 200), (np.arange(1000) // 2, 100)):
        winner = choose(problem_of(x, y, groups=groups), plan, RUNNER).winner
        assert winner.bound - winner.e_val == pytest.approx(np.sqrt(np.log(6 / 0.1) / (2 * independent)), rel=0.01)
        assert winner.se == pytest.approx(np.sqrt(winner.e_val * (1 - winner.e_val) / independent), rel=0.01)


def test_a_nested_run_equals_choosing_by_hand_in_each_outer_part():
    x, y = blobs(150, gap=0.3)
    plan, problem = make_plan(dims=(1, 3, 6, None), ridges=(0, 1), folds=3, nested=True), problem_of(x, y)
    errors = []
    for held in (make_split(problem, plan).fold == part for part in range(3)):
        winner = choose(problem_of(x[~held], y[~held]), plan, RUNNER).winner
        errors.append(error(peer(x[~held], y[~held], winner, 4).predict(x[held]), y[held]))
    assert nested_error(problem, plan, RUNNER).error == pytest.approx(np.mean(errors))


def test_a_nested_run_works_with_a_fold_for_each_group():
    x, y = blobs(gap=3)
    plan, problem = (
        make_plan(dims=(None,), ridges=(0,), folds=3, nested=True),
        problem_of(x, y, groups=np.arange(203) % 3),
    )
    # With one candidate there is no choice to flatter.
    assert nested_error(problem, plan, RUNNER).error == pytest.approx(choose(problem, plan, RUNNER).winner.e_val)


def errors_of(x, y, runner=RUNNER):
    plan = make_plan(dims=(None,), ridges=(0,), loss="squared")
    winner = choose(problem_of(x, y), plan, runner).winner
    return winner.e_in, winner.e_val


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-150,
        lambda x: x * 1e150,
        lambda x: x + 1e9,
        lambda x: x.astype(np.float32),
        lambda x: np.c_[x, x[:, :3], np.full(len(x), 0.1)],
    ],
)
def test_scale_offset_and_idle_columns_change_nothing(change):
    x, y = blobs()
    assert errors_of(change(x), y) == pytest.approx(errors_of(x, y), rel=1e-4)


def test_constant_features_validate_at_the_baseline():
    y = (np.arange(100) < 30).astype(int)
    assert choose(problem_of(np.ones((100, 3)), y), make_plan(dims=(2,)), RUNNER).winner.e_val == pytest.approx(0.3)


@dataclass(frozen=True)
class Shipping(Runner):
    """Sends every piece of work through pickle, as a cluster would."""

    def map(self, work, items):
        return (pickle.loads(pickle.dumps(work))(item) for item in items)


@pytest.mark.parametrize("runner", [Runner(jobs=1, memory=1000), Shipping()])
@pytest.mark.parametrize("shape", [(700, 12), (30, 40)])
def test_a_small_budget_or_a_cluster_changes_nothing(runner, shape):
    x, y = blobs(*shape)
    # Each of these columns is constant in one training part.
    x = np.c_[x, np.eye(len(x), 5) * np.pi]
    assert errors_of(x, y, runner) == pytest.approx(errors_of(x, y), rel=1e-8, abs=1e-12)


def test_a_whole_grid_in_ten_folds_takes_two_passes_beside_the_search_for_copies():
    stages = []
    runner = Runner(progress=lambda stage, done, total: done or stages.append(stage))
    x, y = blobs()
    problem = Problem.of({"x": ArrayRows(x)}, Labels(y, tuple("abcd")), None, None, runner)
    assert len(choose(problem, make_plan(levels=(None,)), runner).candidates) == 12
    assert stages == ["Finding copies", "Finding copies", "Fitting", "Validating"]  # near ones, then loose ones
