"""A batch is judged by a model of earlier rows, under noise that those did not have."""

import numpy as np
import pytest

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.noise.batch import shifted_shares
from spr_cli.ranking.reference import Reference

RUNNER = Runner(1)


def named(codes, classes):
    return Labels(codes, tuple(map(str, range(classes))))


@pytest.mark.parametrize(("rows", "batches"), [(10, 60), (200, 10)])
def test_q_holds_in_noisy_batches_after_a_clean_reference(make_noisy, rows, batches):
    made, rng = make_noisy(rows=1500 + rows * batches, dims=40, noise=0.35, spread=2.5), np.random.default_rng(0)
    reference = Reference.learn(ArrayRows(made.features[:1500]), named(made.true_labels[:1500], 4), rng, RUNNER)
    rates, recalls, noises = [], [], []
    for batch in np.arange(1500, len(made.labels)).reshape(batches, rows):
        features, labels = ArrayRows(made.features[batch]), named(made.labels[batch], 4)
        decision = reference.judge(features, labels, WeightedSettings(q=0.05), rng, RUNNER)
        kept = decision.cut.selected
        noises.append(decision.scores.noise_rate)
        rates.append((kept & ~made.clean[batch]).sum() / max(kept.sum(), 1))
        recalls.append(kept[made.clean[batch]].mean())
    assert np.mean(rates) <= 0.05
    assert np.mean(recalls) >= 0.6
    assert np.mean(noises) >= 0.33


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_a_copy_of_an_earlier_row_is_scored_without_it(make_noisy, jitter):
    """With more features than rows, a model remembers the wrong labels that it saw."""
    made, rng = make_noisy(rows=300, dims=600, classes=2, noise=0.2, spread=4.0), np.random.default_rng(0)
    labels = named(made.labels, 2)
    reference = Reference.learn(ArrayRows(made.features), labels, rng, RUNNER)
    copies = made.features + np.float32(jitter) * rng.standard_normal(made.features.shape, np.float32)
    decision = reference.judge(ArrayRows(copies), labels, WeightedSettings(), rng, RUNNER)
    assert decision.scores.details["copies_of_reference"] >= 290
    same_folds = np.random.default_rng(0)
    out_of_fold = weighted_filter(ArrayRows(made.features), labels, WeightedSettings(), same_folds, RUNNER)
    assert np.nanmean(decision.scores.p_clean[~made.clean]) < out_of_fold.scores.p_clean[~made.clean].mean() + 0.1


@pytest.mark.parametrize(("classes", "rows"), [(2, 20), (10, 50), (77, 300), (300, 300)])
def test_a_shift_in_the_shares_is_named_and_chance_is_not(classes, rows):
    rng, labels = np.random.default_rng(0), named(np.zeros(1, int), classes)
    shares = rng.dirichlet(np.full(classes, 3))

    def alarms(now):
        draws = ((rng.choice(classes, rows, p=now), rng.choice(classes, 3000, p=shares)) for _ in range(100))
        return sum(len(shifted_shares(batch, earlier, labels)) for batch, earlier in draws)

    assert alarms(shares) <= 1
    assert alarms(0.1 * shares + 0.9 * (np.arange(classes) == shares.argmin())) >= 80
