"""`select --groups` and `select --drop-outliers`."""

import csv
import json

import numpy as np
import pytest
from source_tools import h5, in_empty_folder  # noqa: F401

import spr_cli
from spr_cli.neighbours.groups import Groups, balanced_folds
from spr_cli.published import knockoffs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::spr_cli.SprWarning")


def loose_copies(make_noisy, seed):
    """Views of each example that share its label, and lie too far apart to be near copies."""
    data, rng = make_noisy(rows=250, dims=200, noise=0.3, spread=5, seed=seed), np.random.default_rng(seed)
    source = rng.permutation(np.repeat(np.arange(250), rng.integers(2, 12, 250)))
    features = data.features[source] + 0.5 * rng.standard_normal((len(source), 200), np.float32)
    return features, data.labels[source], data.clean[source], source


def test_rows_of_a_group_do_not_vouch_for_each_other(make_noisy, monkeypatch):
    features, labels, clean, source = loose_copies(make_noisy, 0)
    monkeypatch.setattr("spr_cli.ranking.folds.loose_sets", lambda *_: None)
    assert clean[spr_cli.select(features, labels).indices].mean() < 0.85
    kept = spr_cli.select(features, labels, groups=source).indices
    assert clean[kept].mean() >= 0.9
    assert clean[kept].sum() > 0.8 * clean.sum()


def test_the_published_filter_keeps_a_group_in_one_half(make_noisy, monkeypatch):
    features, labels, _, source = loose_copies(make_noisy, 1)
    monkeypatch.setattr("spr_cli.ranking.folds.loose_sets", lambda *_: None)
    halves, split = [], knockoffs.split_halves
    monkeypatch.setattr(knockoffs, "split_halves", lambda *given: halves.append(split(*given)) or halves[-1])
    for groups in (None, source):
        spr_cli.select(features[:, :20], labels, groups=groups, method="knockoffs")
    apart, together = (len(set(zip(source, half, strict=True))) for half in halves)
    assert apart > 400
    assert together == 250


@pytest.mark.parametrize("sites", [2, 3, 40])
def test_groups_with_mixed_labels_are_all_learnt_from(spr, noisy, sites):
    site = [f"site {k % sites}" for k in range(600)]
    kept = spr("select", h5(sets={"x": noisy.features, "y": noisy.labels, "site": site}), "--groups", ":site").indices
    assert noisy.clean[kept].mean() > 0.9
    assert noisy.clean[kept].sum() > 0.85 * noisy.clean.sum()


def test_groups_that_cannot_be_used_are_refused(noisy):
    with pytest.raises(spr_cli.InputError, match="one group"):
        spr_cli.select(noisy.features, noisy.labels, groups=np.zeros(600, int))
    with pytest.raises(spr_cli.InputError, match="does not apply to the spr method"):
        spr_cli.select(noisy.features, noisy.labels, groups=np.arange(600), method="spr")


def test_copies_tie_groups_together_and_no_fold_divides_them():
    groups = Groups.of(np.array([7, 7, 8, 8, -1, -1, 9]), np.zeros(7, int))
    first = groups.with_copies(np.array([1, 2, 2, 3, 4, 5, 6], np.uint64))
    assert first.tolist() == [0, 0, 0, 0, 4, 5, 6]
    assert balanced_folds(first, 2, np.random.default_rng(0))[:4].tolist() == [0, 0, 0, 0]


def test_a_frame_that_all_groups_share_does_not_make_them_one(make_noisy):
    features, labels, clean, source = loose_copies(make_noisy, 0)
    features[np.unique(source, return_index=True)[1][:75]] = 1
    tied = Groups.of(source, labels).with_copies(np.unique(features[:, 0], return_inverse=True)[1].astype(np.uint64))
    assert (len(np.unique(tied)), np.bincount(tied).max()) == (251, 75)
    assert clean[spr_cli.select(features, labels, groups=source).indices].mean() >= 0.9


def test_many_copies_of_a_wrong_row_do_not_vouch_for_each_other_across_groups(make_noisy):
    data = make_noisy(rows=1000, dims=60)
    x, y = data.features, data.labels
    x[:150], y[:150] = x[0], (data.true_labels[0] + 1) % 4
    assert not spr_cli.select(x, y, groups=np.arange(1000)).selected[:150].any()


@pytest.fixture
def strays(make_noisy):
    """Rows 10 to 19 lie far beyond class 0, whose label they have. Row 0 has no label."""
    data = make_noisy(dims=30)
    x, y, truth = data.features, data.labels, data.true_labels
    x[10:20] = 3 * x[truth == 0][-10:]
    y[0], y[10:20], truth[10:20] = -1, 0, 0
    return x, y, truth


def test_dropped_rows_are_those_that_outliers_lists_and_have_their_own_status(spr, strays):
    path = h5(sets={"x": strays[0], "y": strays[1]})
    assert len(np.intersect1d(spr("select", path).indices, range(10, 20))) >= 8
    flagged = {int(line.split(",")[0]) for line in spr("outliers", path).stdout.split()[1:]} - {0}
    assert flagged >= set(range(10, 20))
    outcome = spr("select", path, "--drop-outliers", "--scores", "s.csv", "--report", "r.json", "--report", "r.html")
    assert not flagged & set(outcome.indices)
    assert f"Outliers {len(flagged)} rows" in " ".join(outcome.stderr.split())
    with open("s.csv") as table, open("r.json") as file:
        assert {int(line["row"]) for line in csv.DictReader(table) if line["status"] == "outlier"} == flagged
        report = json.load(file)
    assert (report["outlier_rows"], report["undecided_rows"], report["labelled_rows"]) == (len(flagged), 0, 599)
    assert flagged <= set(spr("select", path, "--drop-outliers", "--invert").indices)


@pytest.mark.parametrize("method", ["weighted", "knockoffs", "spr"])
def test_a_class_of_outliers_alone_does_no_harm(strays, method):
    x, y, _ = strays
    y[10:13] = 9
    found = spr_cli.select(x, y, drop_outliers=True, method=method)
    assert found.outliers[10:20].all()
    assert not (found.selected | found.undecided)[10:20].any()
    assert found.selected.sum() > 200
    assert [text[:29] for text in found.warnings if "'9'" in text] == ["Most rows of '9' are outliers"]


def test_checked_outliers_are_dropped_too(strays):
    x, y, truth = strays
    rows = np.union1d(np.random.default_rng(0).choice(np.arange(1, 600), 200, replace=False), [10])
    found = spr_cli.select(x, y, q=0.15, verified={int(row): truth[row] for row in rows}, drop_outliers=True)
    assert not found.selected[10:20].any()
    assert found.selected.sum() > 200
