"""The table of class chances, for each way of judging."""

import pickle

import numpy as np
import pytest

from spr_cli.core.context import RunContext
from spr_cli.core.rows import take
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.data.probabilities import probabilities_from_array
from spr_cli.data.votes.opening import votes_from_arrays
from spr_cli.ranking import sample
from spr_cli.ranking.consensus import fit
from spr_cli.selection.reference import with_classes_of
from spr_cli.selection.select import run_select
from spr_cli.selection.settings import select_settings
from spr_cli.selection.votes import by_majority, with_consensus

RUNNER = Runner(1)


def selected(dataset, options=(), **more):
    settings = select_settings({"assume": "class-noise", **dict(options)})
    return run_select(dataset, settings, RunContext(runner=RUNNER, seed=0), **more)


def whole(run):
    """Read in slices, by scattered rows and after pickling, which must all agree."""
    chances = run.scores.chances
    rows = len(run.dataset.index)
    assert chances.shape == (rows, run.dataset.labels.classes)
    table = np.concatenate([chances.read(0, 100), chances.read(100, rows + 5)])
    index = np.arange(0, rows, 7)
    np.testing.assert_allclose(take(pickle.loads(pickle.dumps(chances)), index), table[index], atol=1e-4)
    np.testing.assert_allclose(table[~run.scores.undecided].sum(axis=1), 1, atol=1e-4)
    return table


@pytest.mark.parametrize("way", ["plain", "large", "probs", "groups", "outliers", "reference", "large batch"])
def test_the_chances_and_the_noise_give_p_clean_by_bayes_rule(make_noisy, monkeypatch, way):
    made, more = make_noisy(rows=2400, dims=30), {}
    labels = np.r_[0, 0, made.labels[2:] + 1]  # class 0 is too small to learn
    made.features[5] *= 40
    if "large" in way:
        monkeypatch.setattr(sample, "SAMPLE_ROWS", 1000)
    dataset = dataset_from_arrays(made.features[:1800], labels[:1800], runner=RUNNER)
    if way in ("reference", "large batch"):
        more["reference"] = dataset_from_arrays(made.features[1800:], labels[1800:], runner=RUNNER)
        dataset = with_classes_of(more["reference"], dataset)
    elif way == "probs":
        more["probs"] = probabilities_from_array(0.5 * np.eye(5)[made.true_labels[:1800] + 1] + 0.1, dataset)
    elif way == "groups":
        more["groups"] = (np.arange(1800) // 3).astype(str)
    run = selected(dataset, {"drop_outliers": way == "outliers"}, **more)
    table, codes, judged = whole(run), dataset.labels.codes, ~run.scores.undecided
    assert not table[:, 0].any()
    assert table[5].any() == (way not in ("outliers", "reference", "large batch"))
    joint = (table * run.scores.noise.columns(codes).T)[judged]
    by_bayes = joint[np.arange(len(joint)), codes[judged]] / joint.sum(axis=1)
    np.testing.assert_allclose(by_bayes, run.scores.p_clean[judged], atol=1e-3)


@pytest.mark.parametrize(("classes", "cells"), [(4, 1 << 21), (15, 20_000)])
def test_with_votes_the_chances_are_the_posterior(make_noisy, monkeypatch, classes, cells):
    monkeypatch.setattr(fit, "SAMPLE_CELLS", cells)
    made, rng = make_noisy(rows=1200, dims=30, classes=classes), np.random.default_rng(0)
    votes = np.where(rng.random((1200, 3)) < 0.3, rng.integers(classes, size=(1200, 3)), made.true_labels[:, None])
    votes[0, 0] = -7  # a class that is outvoted, and so has no column
    voted = votes_from_arrays(made.features, votes, runner=RUNNER)
    run = selected(with_consensus(voted, by_majority(voted, rng), rng, RUNNER))
    np.testing.assert_allclose(whole(run)[np.arange(1200), run.dataset.labels.codes], run.scores.p_clean, atol=0.01)


def test_rows_that_cannot_be_ranked_have_no_chances(make_noisy):
    made = make_noisy()
    assert selected(dataset_from_arrays(made.features, np.roll(made.labels, 1), runner=RUNNER)).scores.chances is None
