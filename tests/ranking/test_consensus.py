"""The consensus, against simulated annotators whose accuracy is known."""

import pickle
import tracemalloc

import numpy as np
import pytest
from vote_tools import as_votes, wide_votes

from spr_cli.core.labels import Labels
from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.ballots import Votes
from spr_cli.ranking import WeightedSettings, weighted_filter
from spr_cli.ranking.consensus import annotators, fit
from spr_cli.ranking.consensus.quality import annotator_quality
from spr_cli.ranking.consensus.selection import select_consensus

ACCURACIES = np.array([0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25, 0.25])


def names(count):
    return tuple(map(str, range(count)))


def consensus_of(features, votes, classes, runner=None):
    votes = votes if isinstance(votes, Votes) else as_votes(votes)
    rng = np.random.default_rng(0)
    majority, runner = Labels(fit.majority_vote(votes, classes, rng), names(classes)), runner or Runner(1)
    judged = weighted_filter(ArrayRows(features), majority, WeightedSettings(), rng, runner)
    return fit.find_consensus(votes, majority, judged, features.shape[1], rng, runner)


def selected(consensus, classes, **settings):
    return select_consensus(consensus, Labels(consensus.labels, names(classes)), WeightedSettings(**settings))


def bayes(data, wide, accuracies, classes):
    """The posterior of one who knows the true centres and accuracies."""
    centres = np.stack([data.features[data.true_labels == k].mean(axis=0) for k in range(classes)])
    logs = data.features @ centres.T - (centres**2).sum(axis=1) / 2
    for column, accuracy in zip(wide.T, accuracies, strict=True):
        rows = np.flatnonzero(column >= 0)
        logs[rows, column[rows]] += np.log(accuracy * (classes - 1) / (1 - accuracy))
    return logs.argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 4, 30])
def test_it_is_nearly_as_good_as_knowing_the_model(make_noisy, classes):
    data = make_noisy(4000, 40, classes, spread={2: 1.0, 4: 1.5, 30: 2.5}[classes])
    wide = wide_votes(data.true_labels, classes, ACCURACIES)
    found = consensus_of(data.features, wide, classes)
    right, best = found.labels == data.true_labels, bayes(data, wide, ACCURACIES, classes) == data.true_labels
    assert right.mean() > best.mean() - 0.025
    assert right.mean() > np.mean(found.majority == data.true_labels) + 0.1
    assert found.posterior.mean() == pytest.approx(right.mean(), abs=0.025)
    quality = annotator_quality(as_votes(wide), found, names(8), names(classes))
    np.testing.assert_allclose([each.estimated_accuracy for each in quality], ACCURACIES, atol=0.04)


def test_an_annotator_who_swaps_two_classes_is_read_the_right_way_round(make_noisy):
    data = make_noisy(2000, 8, 4, spread=1.0)
    wide = wide_votes(data.true_labels, 4, [0.6, 0.6, 0.98], each=3)
    wide[:, 2] = np.array([1, 0, 2, 3])[wide[:, 2]]
    swapped = data.true_labels < 2
    assert np.mean(consensus_of(data.features, wide, 4).labels[swapped] == data.true_labels[swapped]) > 0.9


def test_rules_that_name_one_class_are_told_apart(make_noisy):
    data, rng = make_noisy(3000, 8, 3, spread=2.0), np.random.default_rng(1)
    rules = [(0, 0.01), (1, 0.01), (2, 0.01), (0, 0.4)]  # the class, and how often it fires on the others
    fires = [rng.random(3000) < np.where(data.true_labels == k, 0.6, rate) for k, rate in rules]
    wide = np.where(np.stack(fires, axis=1), [k for k, _ in rules], -1)
    voted = (wide >= 0).any(axis=1)
    wide, truth = wide[voted], data.true_labels[voted]
    found = consensus_of(data.features[voted], wide, 3)
    assert np.mean(found.labels == truth) > np.mean(found.majority == truth) + 0.1
    quality = annotator_quality(as_votes(wide), found, names(4), names(3))
    measured = [np.mean(truth[column >= 0] == column[column >= 0]) for column in wide.T]
    np.testing.assert_allclose([each.estimated_accuracy for each in quality], measured, atol=0.06)
    assert [each.only_label for each in quality] == ["0", "1", "2", "0"]


def test_annotators_with_few_votes_do_not_vouch_for_themselves(make_noisy):
    data = make_noisy(1500, 8, 4, spread=1.5)
    found = consensus_of(data.features, wide_votes(data.true_labels, 4, [0.65] * 1000, each=2), 4)
    assert found.posterior.mean() == pytest.approx(np.mean(found.labels == data.true_labels), abs=0.03)


def test_q_holds_when_annotators_err_together_and_only_with_the_allowance(make_noisy):
    data, rng = make_noisy(4000, 8, 4, spread=2.0), np.random.default_rng(1)
    centres = np.stack([data.features[data.true_labels == k].mean(axis=0) for k in range(4)])
    drawn = (data.features @ centres.T + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    seen = np.where(rng.random(4000) < 0.45, drawn, data.true_labels)
    found = consensus_of(data.features, wide_votes(seen, 4, [0.9] * 10, each=5), 4)
    wrong = found.labels != data.true_labels
    allowed, naive = (selected(found, 4, q=0.05, assume=assume) for assume in ("hard-rows", "class-noise"))
    luck = 2 * np.sqrt(0.05 * 0.95 / allowed.cut.selected.sum())  # q is a ceiling on the mean of many such lists
    assert wrong[allowed.cut.selected].mean() <= 0.05 + luck < 0.08 < wrong[naive.cut.selected].mean()
    assert allowed.cut.selected.mean() > 0.5
    assert allowed.cut.estimated_fsr == pytest.approx(
        (1 + np.sum(1 - allowed.scores.p_clean[allowed.cut.selected])) / allowed.cut.selected.sum()
    )
    assert allowed.cut.curve.threshold_at(0.05) == allowed.cut.threshold

    each = selected(found, 4, q=0.05, per_class=True)
    assert (each.cut.class_fsr <= 0.05).all()
    assert (each.cut.class_fsr > 0.04).all()
    refused = selected(found, 4, q=0.001)
    assert refused.cut.refusal.kind == "q_too_low"
    assert selected(found, 4, q=refused.cut.smallest_q).cut.selected.any()


@pytest.mark.parametrize("classes", [4, 20])
def test_rows_outside_the_sample_fare_as_well_on_any_budget(make_noisy, monkeypatch, classes):
    data = make_noisy(6000, 40, classes, spread=2.0)
    wide = wide_votes(data.true_labels, classes, ACCURACIES)
    whole = consensus_of(data.features, wide, classes)
    monkeypatch.setattr(fit, "SAMPLE_CELLS", 6000 * min(classes, 13))

    class Pickling(Runner):
        def map(self, work, items):
            return super().map(pickle.loads(pickle.dumps(work)) if hasattr(work, "rows") else work, items)

    part, tight = (consensus_of(data.features, wide, classes, runner) for runner in (None, Pickling(2, 1 << 20)))
    assert np.mean(part.labels == data.true_labels) > np.mean(whole.labels == data.true_labels) - 0.015
    assert np.abs(part.right - whole.right).mean() < 0.04
    # The budget changes the rounding, which can tip a tie between two classes.
    np.testing.assert_allclose(part.posterior, tight.posterior, atol=0.01)
    np.testing.assert_array_equal(part.labels[part.posterior > 0.51], tight.labels[part.posterior > 0.51])


def test_many_annotators_and_classes_take_little_memory(make_noisy):
    data, rng = make_noisy(6000, 40, 500, spread=6.0), np.random.default_rng(1)
    labels = np.where(rng.random(18000) < 0.7, data.true_labels.repeat(3), rng.integers(500, size=18000))
    votes = Votes(np.arange(0, 18001, 3), rng.integers(1000, size=18000), labels)
    tracemalloc.start()
    found = consensus_of(data.features, votes, 500, Runner(1, 1 << 26))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # a matrix for each annotator would take 1 GB
    assert np.mean(found.labels == data.true_labels) > np.mean(found.majority == data.true_labels) + 0.08


def test_a_class_too_small_to_learn_keeps_its_majority(make_noisy):
    data = make_noisy(600, 8, 3)
    wide = wide_votes(data.true_labels, 3, [0.9] * 3)
    wide[:2] = 3
    found = consensus_of(data.features, wide, 4)
    assert found.labels[:2].tolist() == [3, 3]
    assert np.flatnonzero(found.undecided).tolist() == [0, 1]
    assert not selected(found, 4).cut.selected[:2].any()


def test_a_misspelt_vote_does_not_win_by_its_rarity(make_noisy):
    data = make_noisy(600, 8, 3, spread=2.0)
    wide = wide_votes(data.true_labels, 3, [0.8] * 3)
    wide[:20] = np.c_[data.true_labels[:20], data.true_labels[:20], 3 + np.arange(20)]
    found = consensus_of(data.features, wide, 23)
    assert (found.labels[:20] == data.true_labels[:20]).all()
    assert not found.undecided.any()


def test_features_in_another_order_select_nothing(make_noisy):
    data = make_noisy()
    found = consensus_of(data.features[::-1], wide_votes(data.true_labels, 4, [0.9] * 3), 4)
    assert selected(found, 4).cut.refusal.kind == "no_better_than_chance"
    assert np.mean(found.labels == data.true_labels) > 0.95


@pytest.mark.parametrize("classes", [4, 20])
def test_the_short_cuts_change_no_consensus(make_noisy, monkeypatch, classes):
    data = make_noisy(3000, 40, classes, spread=3.0)
    wide = wide_votes(data.true_labels, classes, ACCURACIES)
    quick = consensus_of(data.features, wide, classes)
    monkeypatch.setattr(fit, "SETTLED", 0)
    monkeypatch.setattr(annotators, "EVERY_KEY", 0)
    slow = consensus_of(data.features, wide, classes)
    np.testing.assert_allclose(quick.posterior, slow.posterior, atol=0.02)
    np.testing.assert_array_equal(quick.labels[slow.posterior > 0.52], slow.labels[slow.posterior > 0.52])
