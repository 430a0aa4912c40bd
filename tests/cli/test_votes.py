"""`--votes`, from a table of votes to a checked list."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual_tools import section
from vote_tools import long_votes, wide_votes

import spr_cli

DATA = ("x.npy", "--votes", "votes.csv")
CLASSES = np.array(["ant", "bee", "cat", "dog"])


@pytest.fixture
def crowd(make_noisy, tmp_path, monkeypatch):
    """The features, the votes and the true names. Row 7 has no vote, and annotator <b>w4 guesses."""
    monkeypatch.chdir(tmp_path)
    data = make_noisy(800, spread=2.2)
    wide = wide_votes(data.true_labels, 4, [0.9, 0.8, 0.8, 0.7, 0.25], each=2)
    wide[7] = -1
    votes = long_votes(wide).replace({"w4": "<b>w4"})
    votes["label"] = CLASSES[votes.label]
    votes.to_csv("votes.csv", index=False)
    np.save("x.npy", data.features)
    np.savetxt("truth.txt", CLASSES[data.true_labels], "%s")
    return data.features, votes, CLASSES[data.true_labels]


def test_select_reports_the_consensus_and_the_annotators(spr, crowd, tmp_path):
    features, votes, truth = crowd
    outputs = "--scores", "s.csv", "--report", "r.json", "--report", "r.html", "--truth", "truth.txt"
    done = spr("select", *DATA, "--q", 0.05, *outputs)
    scores, report = pd.read_csv("s.csv"), json.loads((tmp_path / "r.json").read_text())
    assert done.status == 0
    assert len(done.indices) > 400
    assert np.mean(scores.label[done.indices] != truth[done.indices]) == pytest.approx(report["fsr"])
    assert report["fsr"] <= 0.05
    assert scores.status[7] == "unlabelled"
    assert report["warning_kinds"] == ["unvoted_rows"]

    agreement = (votes.label == scores.label[votes.row].to_numpy()).groupby(votes.annotator).agg(["mean", "size"])
    listed = pd.DataFrame(report["consensus"]["annotators"]).set_index("annotator").loc[agreement.index]
    np.testing.assert_allclose(listed[["agreement", "votes"]], agreement)
    counts = pd.crosstab(votes.row, votes.label)
    outvoted = sum(counts.at[row, scores.label[row]] < counts.loc[row].max() for row in counts.index)
    assert report["consensus"]["outvoted_rows"] == outvoted > 0
    assert f"of {len(votes):,} votes by 5 annotators;" in done.stderr
    assert done.stderr.split("est. accuracy")[1].split()[0] == "<b>w4"
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;w4" in page
    assert "<b>w4" not in page
    one, other = votes.groupby("row").label.agg(["first", "last"]).to_numpy().T
    chance = np.mean(votes.label.to_numpy()[:, None] != votes.label.to_numpy()) * len(votes) / (len(votes) - 1)
    alpha = 1 - np.mean(one != other) / chance
    assert report["consensus"]["krippendorff_alpha"] == pytest.approx(alpha, abs=1e-4)
    assert f"alpha is {alpha:.3f}" in done.stderr
    assert f"alpha, is {alpha:.3f}" in page

    with pytest.warns(spr_cli.SprWarning, match="1 of 800 rows have no vote"):
        result = spr_cli.select(features, votes=votes, q=0.05)
    np.testing.assert_array_equal(result.indices, done.indices)
    assert result.consensus.tolist() == scores.label.fillna("").tolist()
    assert [vars(each) for each in result.annotators] == report["consensus"]["annotators"]


def test_votes_without_names_are_not_said_to_be_by_one_annotator(spr, crowd):
    crowd[1][["row", "label"]].to_csv("votes.csv", index=False)
    assert f"of {len(crowd[1]):,} votes;" in spr("select", *DATA).stderr


def test_neither_the_seed_nor_the_order_of_lines_changes_the_consensus(spr, crowd):
    spr("select", *DATA, "--scores", "one.csv")
    crowd[1].sample(frac=1, random_state=0).to_csv("votes.csv", index=False)
    spr("select", *DATA, "--scores", "two.csv", "--seed", 5, "--jobs", 1, "--memory", "16M")
    assert pd.read_csv("one.csv").label.equals(pd.read_csv("two.csv").label)


def answered(outcome, truth, path):
    sheet = pd.read_csv(io.StringIO(outcome.stdout))
    sheet.assign(true_label=truth[sheet.row]).to_csv(path, index=False)
    return sheet


def test_a_drawn_sample_proves_a_list_of_consensus_labels(spr, crowd):
    truth = crowd[2]
    sheet = answered(spr("audit", "draw", *DATA, "--size", 400, "--seed", 3), truth, "answers.csv")
    done = spr("select", *DATA, "--verified", "answers.csv", "--scores", "s.csv")
    labels = pd.read_csv("s.csv").label
    assert done.status == 0
    assert "Guarantee" in done.stderr
    assert sheet.label.tolist() == labels[sheet.row].tolist()
    wrong = set(sheet.row[sheet.label != truth[sheet.row]])
    assert wrong
    assert wrong.isdisjoint(done.indices)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("select", "x.npy", "--labels", "truth.txt", "--labels", "votes.csv"), "with --votes"),
        (("audit", "draw", "--labels", "truth.txt", "--labels", "votes.csv"), "with --votes"),
        (("select", *DATA, "--votes", "votes.csv"), "--votes is given 2 times"),
        (("select", *DATA, "--labels", "truth.txt"), "does not apply with --votes"),
        (("select", *DATA, "--method", "spr"), "--votes does not apply"),
        (("select", *DATA, "--out", "votes.csv"), "votes.csv"),
        (("audit", "draw", "x.npy", "--labels", "truth.txt", "--groups", "truth.txt"), "without --votes"),
        (("export", "x.npy", "--list", "truth.txt", "--out", "o.h5", "--probs", "x.npy"), "without --votes"),
        (("audit", "draw", "--votes", "votes.csv"), "needs the features"),
    ],
)
def test_bad_usage(spr, crowd, words, said):
    done = spr(*words)
    assert (done.status, done.stdout) == (2, "")
    assert said in done.stderr


def test_python_needs_labels_or_votes(crowd):
    features, votes, truth = crowd
    with pytest.raises(spr_cli.InputError, match="does not apply with votes"):
        spr_cli.select(features, truth, votes=votes)
    with pytest.raises(spr_cli.InputError, match="No labels"):
        spr_cli.select(features)


def test_rules_and_outvoted_classes_are_warned_of(spr, make_noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = make_noisy()
    rules = [np.where(labels[:, None] == np.arange(4), np.arange(4), -1) for labels in (data.labels, data.true_labels)]
    rules[0][0] = rules[1][0]
    rules = np.c_[*rules, np.where(np.arange(600) == 0, -7, -1)]
    data.write("data.h5", votes=rules)
    done = spr("select", "data.h5", "--votes", ":votes", "--report", "r.json", "--scores", "s.csv")
    assert done.status == 0
    assert json.loads((tmp_path / "r.json").read_text())["warning_kinds"] == ["outvoted_classes", "votes_from_rules"]
    assert np.mean(pd.read_csv("s.csv").label == data.true_labels) > 0.95


def test_review_and_export_see_the_same_consensus(spr, crowd):
    features, _, truth = crowd
    spr("select", *DATA, "--q", 0.05, "--out", "clean.txt", "--scores", "s.csv")
    labels, listed = pd.read_csv("s.csv").label.to_numpy(), np.loadtxt("clean.txt", int)
    queue = answered(spr("review", *DATA, "--size", 60), truth, "fixes.csv")
    assert queue.label.tolist() == labels[queue.row].tolist()
    corrected = queue.row[queue.label != truth[queue.row]].to_numpy()
    assert len(corrected) > 15

    assert spr("export", *DATA, "--list", "clean.txt", "--trusted", "fixes.csv", "--out", "clean.npz").status == 0
    rows, expected = np.union1d(listed, corrected), labels.copy()
    expected[corrected] = truth[corrected]
    with np.load("clean.npz") as file:
        np.testing.assert_array_equal(file["features"], features[rows])
        assert file["labels"].tolist() == expected[rows].tolist()


def test_the_commands_of_the_docs(spr, crowd):
    truth, page = crowd[2], section("tasks.md", "Several annotators")
    for line in re.findall(r"^spr (.*)", page, re.MULTILINE):
        words, _, listed = line.partition(" > ")
        done = spr(*shlex.split(words, comments=True))
        assert done.status == 0, done.stderr
        if listed:
            Path(listed).write_bytes(done.raw)
        elif sheet := re.search(r"--out (\w+\.csv)", line):
            lines = pd.read_csv(sheet[1])
            lines.assign(true_label=truth[lines.row]).to_csv(sheet[1], index=False)
    with np.load("clean.npz") as file:
        rows = np.flatnonzero(np.isin(crowd[0][:, 0], file["features"][:, 0]))
        assert len(rows) > 600
        assert np.mean(file["labels"] != truth[rows]) < 0.1
    assert spr("select", "x.npy", "--labels", "scores.csv:label", "--verified", "answers.csv", "--q", 0.2).status == 0


def test_the_features_overrule_single_votes_with_a_warning(noisy):
    votes = np.c_[noisy.labels, np.where(np.arange(600) < 10, noisy.labels, -1)]
    with pytest.warns(spr_cli.SprWarning, match="Hardly any row has two votes") as caught:
        result = spr_cli.select(noisy.features, votes=votes)
    assert f"on {np.count_nonzero(result.consensus != noisy.labels)} rows" in str(caught[0].message)
    assert np.mean(result.consensus != noisy.true_labels) < np.mean(~noisy.clean) / 2


def scored(spr, *words):
    done = spr("select", *DATA, *words, "--scores", "s.csv", "--report", "r.json")
    assert done.status == 0, done.stderr
    return pd.read_csv("s.csv"), json.loads(Path("r.json").read_text())


@pytest.mark.parametrize("option", ["probs", "reference", "groups"])
def test_an_option_helps_and_every_command_sees_the_same_consensus(spr, make_noisy, tmp_path, monkeypatch, option):
    monkeypatch.chdir(tmp_path)
    rows = 80 if option == "reference" else 600
    data, rng = make_noisy(2600, 60, spread=1.6 if option == "probs" else 3.0), np.random.default_rng(1)
    features, truth = data.features[:rows], data.true_labels[:rows]
    wide, more = wide_votes(truth, 4, [0.7] * 4, each=2), (f"--{option}", "more.npy")
    if option == "probs":
        odds = np.exp(2.5 * (2.5 * np.eye(4)[truth] + rng.standard_normal((rows, 4))))
        np.save("more.npy", odds / odds.sum(axis=1, keepdims=True))
    elif option == "reference":
        np.savez("more.npz", features=data.features[600:], labels=data.true_labels[600:])
        more = "--reference", "more.npz"
    else:  # the frames of a clip share their votes, right or wrong, and are too unlike to be found as copies
        clip = np.arange(rows) // 6
        monkeypatch.setattr("spr_cli.ranking.folds.loose_sets", lambda *_: None)
        features, truth, wide = np.c_[features[clip], rng.standard_normal((rows, 200))[clip]], truth[clip], wide[clip]
        features = features + 0.6 * rng.standard_normal(features.shape)
        np.save("more.npy", clip)
    np.save("x.npy", features)
    long_votes(wide).to_csv("votes.csv", index=False)
    plain, scores = (scored(spr, *words, "--q", 0.4)[0] for words in ((), more))
    labels = scores.label
    if option == "groups":
        assert scores.p_clean[labels != truth].mean() < plain.p_clean[plain.label != truth].mean() - 0.1
    else:
        assert np.mean(labels == truth) > np.mean(plain.label == truth) + 0.03

    for command in (("audit", "draw"), ("review",)):
        sheet = pd.read_csv(io.StringIO(spr(*command, *DATA, *more, "--size", rows).stdout))
        assert sheet.label.tolist() == labels[sheet.row].tolist()
    assert spr("export", *DATA, *more, "--list", "s.csv:row", "--out", "all.csv").status == 0
    assert pd.read_csv("all.csv").label.equals(labels)


def test_a_batch_of_votes_may_have_one_class_a_new_one_or_unfamiliar_rows(spr, make_noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = make_noisy(1000, 30)
    np.savez("old.npz", features=data.features[200:], labels=CLASSES[data.true_labels[200:]])
    features = data.features[:200][data.true_labels[:200] == 2][:30]
    features[0] *= 30
    np.save("x.npy", features)
    votes = pd.DataFrame({"ann": ["cat"] * 30, "bo": "cat"})
    for undecided in ([0], [0, 1]):
        votes.to_csv("votes.csv", index=False)
        scores, report = scored(spr, "--reference", "old.npz")
        assert np.flatnonzero(scores.status == "undecided").tolist() == undecided
        assert scores.label.tolist() == votes.ann.tolist()
        assert report["selected"] > 25
        assert report["details"]["reference_rows"] == 800
        votes.loc[1] = "fox"
    assert report["warning_kinds"] == ["new_classes", "class_shares_shifted"]


def test_outliers_are_left_out_and_change_no_consensus(spr, crowd):
    features = crowd[0].copy()
    features[:3] = 30 * np.random.default_rng(0).standard_normal((3, features.shape[1]))
    np.save("x.npy", features)
    (before, _), (after, report) = scored(spr), scored(spr, "--drop-outliers")
    assert (after.status[:3] == "outlier").all()
    assert report["selected"] > 400
    assert after.label.equals(before.label)
    judged = after.p_clean.notna()
    np.testing.assert_allclose(after.p_clean[judged], before.p_clean[judged])


@pytest.mark.parametrize("made_from", ["one annotator", "the majority"])
def test_a_column_that_was_made_from_the_votes_is_left_out(noisy, made_from):
    wide = wide_votes(noisy.true_labels, 4, [0.7] * 3)
    column = wide[:, 0] if made_from == "one annotator" else pd.DataFrame(wide).mode(axis=1)[0]
    frame = pd.DataFrame(noisy.features).add_prefix("f")
    with pytest.warns(spr_cli.SprWarning, match="'made' repeats the label"):
        found = spr_cli.select(frame.assign(made=column), votes=wide)
    np.testing.assert_array_equal(found.consensus, spr_cli.select(frame.assign(made=0), votes=wide).consensus)


def test_a_correction_to_an_outvoted_class_is_exported_as_a_number(spr, noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy.write("data.h5", votes=np.c_[noisy.true_labels, noisy.true_labels, np.r_[9, noisy.labels[1:]]])
    Path("fix.csv").write_text("row,true_label\n0,9\n")
    spr("export", "data.h5", "--votes", ":votes", "--list", "-", "--trusted", "fix.csv", "--out", "o.npz", stdin=b"1")
    assert np.load("o.npz")["labels"].tolist() == [9, noisy.true_labels[1]]


def test_votes_are_matched_by_the_name_that_the_ids_have_in_the_data(spr, noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets, truth = np.array([f"T-{row}" for row in range(600)]), CLASSES[noisy.true_labels]
    np.savez("x.npz", features=noisy.features, ticket=tickets)
    wide = pd.DataFrame({"ticket": tickets, "ann": truth, "bo": truth}).sample(frac=1, random_state=0)
    wide.to_csv("wide.csv", index=False)
    wide.melt("ticket", var_name="annotator", value_name="label").to_csv("long.csv", index=False)
    for votes in ("wide.csv", "wide.csv:ann,bo", "long.csv"):
        done = spr("audit", "draw", "x.npz", "--votes", votes, "--ids", ":ticket", "--size", 100)
        sheet = pd.read_csv(io.StringIO(done.stdout))
        assert np.mean(sheet.label == truth[sheet.row]) > 0.95


@pytest.mark.parametrize("skip", [(), ("--skip-bad-rows",)])
def test_export_keeps_or_skips_rows_of_zeros_as_select_does(spr, crowd, skip):
    features = np.c_[crowd[0], np.random.default_rng(0).normal(size=(800, 24))]  # so wide that zeros are a fault
    features[20:800:40] = 0
    np.save("x.npy", features)
    spr("select", *DATA, *skip, "--scores", "s.csv")
    spr("export", *DATA, *skip, "--list", "s.csv:row", "--out", "all.csv")
    labels = pd.read_csv("all.csv").label
    assert labels.equals(pd.read_csv("s.csv").label)
    assert labels[20:800:40].isna().all() == bool(skip)
