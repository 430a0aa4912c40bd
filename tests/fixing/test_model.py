"""The model of the true class, and the choice of questions, against their definitions."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import softmax

from spr_cli.answers.bounds import most_in_pool
from spr_cli.answers.teaching.kernel import standardising
from spr_cli.core.context import RunContext
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.fixing import class_learner, learner, model
from spr_cli.fixing.questions import choose
from spr_cli.selection.select import run_select
from spr_cli.selection.settings import select_settings


def cases(rng, rows):
    chances = rng.dirichlet(np.ones(3), rows).astype(np.float32)
    return model.Cases(rng.standard_normal((rows, 5), np.float32), rng.integers(3, size=rows), chances)


def test_the_fit_is_the_mode_of_the_posterior_as_written():
    rng = np.random.default_rng(0)
    every, answers = cases(rng, 30), rng.integers(4, size=10)
    prior = model.Prior(standardising(every.features), None, 4)
    points = np.c_[prior.scaling(every.features), np.ones(30)]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    near, alike = np.exp(points @ points.T - 1) - np.exp(-1), np.sqrt(every.chances) @ np.sqrt(every.chances).T
    kernel = 20 * near + 3 * alike + (every.labels[:, None] == every.labels) * (10 * near + 3 * alike + 1)
    log_p, inverse = np.log(np.c_[every.chances, np.zeros(30)] + 0.01 / 4), np.linalg.inv(kernel[:10, :10])

    def chances(point):
        (a, b), f = point[:2], point[2:].reshape(10, 4)
        return softmax(a * log_p + b * np.eye(4)[every.labels] + kernel[:, :10] @ inverse @ f, axis=1)

    def loss(point):
        f, said = point[2:].reshape(10, 4), 0.98 * chances(point)[np.arange(10), answers] + 0.02 / 4
        return (
            np.sum(f * (inverse @ f)) / 2
            - np.log(said).sum()
            - stats.norm.logpdf(point[:2], (0.8, 1.5), (0.4, 1)).sum()
        )

    expected = chances(optimize.minimize(loss, np.r_[0.8, 1.5, np.zeros(40)]).x)
    fitted = model.Corrector.fit(prior, every.part(np.arange(10)), answers)
    np.testing.assert_allclose(fitted(every), expected, atol=0.005)


def test_questions_go_to_rows_in_doubt_and_not_twice_to_the_same_kind():
    """Four tight clusters, of which the model is sure of the first."""
    rng, cluster = np.random.default_rng(0), np.repeat(np.arange(4), [150, 60, 40, 30])
    features = (np.eye(20)[cluster] * 30 + rng.standard_normal((280, 20))) @ rng.standard_normal((20, 20))
    sure = np.where(cluster == 0, 0.999, 0.15)
    every = model.Cases(features.astype(np.float32), 0 * cluster, np.c_[sure, 1 - sure].astype(np.float32))
    untaught = model.Corrector.fit(
        model.Prior(standardising(every.features), None, 3), every.part(cluster < 0), cluster[:0]
    )
    assert sorted(cluster[choose(untaught, every, untaught(every), 3, rng)]) == [1, 2, 3]


@pytest.mark.parametrize("misled", [False, True])
def test_passing_over_sure_rows_changes_hardly_any_label(make_noisy, monkeypatch, misled):
    """If the answers show that the method is sure of a whole class in vain, its rows are corrected all the same."""
    monkeypatch.setattr(learner, "POOL_ROWS", (1000, 1000))
    data, context = make_noisy(rows=5000, dims=16, classes=4, noise=0.2), RunContext(Runner(1), 0)
    dataset, truth = dataset_from_arrays(data.features, data.labels), data.true_labels.clip(int(misled))
    student = class_learner.ClassLearner(dataset, run_select(dataset, select_settings({}), context).scores, context)
    codes, chance = student.labels(answers := dict(enumerate(truth[:100].tolist())))
    every = model.Cases(data.features, data.labels, student.scores.chances.read(0, 5000))
    whole = student.fit(answers)(every)[:, :-1]
    assert np.count_nonzero(codes != whole.argmax(axis=1)) <= 10
    assert np.mean(abs(chance - whole.max(axis=1)) > class_learner.SLIGHT) < 0.003
    assert np.mean(codes == truth) > 0.9
    assert misled or np.mean(chance == student.scores.p_clean) > 0.3


@pytest.mark.parametrize(("rows", "checked", "found"), [(1000, 100, 0), (1000, 100, 12), (50, 40, 7), (30, 10, 10)])
def test_the_bound_for_a_pool_is_the_most_that_the_sample_does_not_rule_out(rows, checked, found):
    possible = np.flatnonzero(stats.hypergeom.cdf(found, rows, np.arange(rows + 1), checked) > 0.05)
    assert most_in_pool(rows, checked, found, 0.05) == possible[-1]
