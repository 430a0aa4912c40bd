"""--guarantee and --trusted, as a user meets them."""

import csv
import json

import numpy as np
import pytest

import spr_cli

NAMES = np.array(["cat", "deer", "horse", "sheep"])


@pytest.fixture
def data(noisy, tmp_path):
    return noisy.write(tmp_path / "data.h5", labels=NAMES[noisy.labels].astype("S"))


@pytest.fixture
def sheet(tmp_path):
    def write(answers, name="sheet.csv"):
        lines = (f"{row},{answer}\n" for row, answer in answers.items())
        (tmp_path / name).write_text("row,true_label\n" + "".join(lines))
        return tmp_path / name

    return write


@pytest.fixture
def sample(noisy):
    return {int(row): NAMES[noisy.true_labels[row]] for row in np.random.default_rng(0).choice(600, 100, False)}


def scores(spr, data, *words):
    outcome = spr("select", data, *words, "--scores", data.with_name("scores.csv"))
    assert outcome.status == 0, outcome.stderr
    return outcome, list(csv.DictReader(data.with_name("scores.csv").read_text().splitlines()))


@pytest.mark.parametrize("method", ["weighted", "knockoffs", "spr"])
def test_the_expected_guarantee_works_with_every_method_and_in_python(spr, data, noisy, sheet, sample, method):
    outcome = spr("select", data, "--method", method, "--verified", sheet(sample), "--guarantee", "expected")
    found = spr_cli.select(noisy.features, NAMES[noisy.labels], method=method, verified=sample, guarantee="expected")
    assert found.indices.tolist() == outcome.indices.tolist()
    assert noisy.clean[found.indices].sum() > 0.9 * noisy.clean.sum()
    assert found.basis == "expected"
    assert 1 - noisy.clean[found.indices].mean() < found.upper_bound < 0.25
    assert f"at most {np.ceil(1000 * found.upper_bound) / 10:g}% wrong, with 95% confidence" in outcome.stderr


@pytest.mark.parametrize(
    ("words", "basis", "phrase"),
    [
        ("", "estimated", "not checked"),
        ("--trusted {}", "estimated", "not checked"),
        ("--verified {}", "confident", "with 95% confidence"),
        ("--verified {} --guarantee expected", "expected", "on average"),
    ],
)
def test_every_result_says_what_it_rests_on(spr, data, sheet, sample, words, basis, phrase):
    report, page = data.with_name("r.json"), data.with_name("r.html")
    outcome = spr("select", data, *words.format(sheet(sample)).split(), "--report", report, "--report", page)
    assert json.loads(report.read_text())["basis"] == basis
    assert phrase in next(line for line in outcome.stderr.splitlines() if not line.startswith("warning"))
    assert phrase in page.read_text().split("<h1>")[1].split("</h1>")[0]
    for text in (outcome.stderr, page.read_text()):
        assert ("rules or a language model" in text) == (basis == "estimated")


def test_the_summary_and_both_reports_give_the_same_figures(spr, data, noisy, sheet, sample):
    rows = np.setdiff1d(np.arange(40), list(sample))
    fixes, wrong = sheet({row: NAMES[noisy.true_labels[row]] for row in rows}, "fixes.csv"), (~noisy.clean[rows]).sum()
    report, page = data.with_name("r.json"), data.with_name("r.html")
    outcome = spr("select", data, "--verified", sheet(sample), "--trusted", fixes, "--report", report, "--report", page)
    details = json.loads(report.read_text())["details"]
    shown = f"{np.ceil(1000 * details['verified']['upper_bound']) / 10:g}%"
    assert details["trusted"] == {"rows": len(rows), "wrong": wrong}
    assert f"{len(rows)} rows, {wrong} wrong" in outcome.stderr
    assert f"at most {shown} wrong" in outcome.stderr
    assert shown in page.read_text().split("This list, at most")[1][:60]
    assert f"{wrong} wrong" in page.read_text().split("Rows trusted")[1][:90]


def test_trusted_answers_are_final_and_stand_in_the_score_table(spr, data, sheet):
    _, before = scores(spr, data)
    by_chance = sorted(before, key=lambda line: float(line["p_clean"]))
    worst, (second, best) = by_chance[0], [line for line in by_chance if line["label"] == "horse"][-2:]
    sheets = sheet({worst["row"]: worst["label"]}, "a.csv"), sheet({best["row"]: "Deer", second["row"]: "(no class)"})
    outcome, after = scores(spr, data, "--trusted", sheets[0], "--trusted", sheets[1])
    shown = [
        [after[int(line["row"])][key] for key in ("status", "p_clean", "suggested_label")]
        for line in (worst, best, second)
    ]
    assert shown == [
        ["selected", "1.000000", worst["label"]],
        ["rejected", "0.000000", "deer"],
        ["rejected", "0.000000", ""],
    ]
    assert outcome.indices.tolist() == [int(line["row"]) for line in after if line["selected"] == "1"]


def test_a_samples_answers_stand_in_the_score_table_beside_trusted_ones(spr, data, noisy, sheet, sample):
    fixes = {row: NAMES[noisy.true_labels[row]] for row in np.flatnonzero(~noisy.clean)[:40]}
    _, table = scores(spr, data, "--verified", sheet(sample), "--trusted", sheet(fixes, "fixes.csv"))
    for row, answer in (sample | fixes).items():
        line, right = table[row], noisy.clean[row]
        assert (line["suggested_label"], float(line["p_clean"]), int(line["selected"])) == (answer, right, right)


def test_one_trusted_answer_does_not_upset_the_ranking_or_the_suggestions(make_noisy):
    hard = make_noisy(spread=1.8, noise=0.3)
    before = spr_cli.select(hard.features, hard.labels, 0.2)
    after = spr_cli.select(hard.features, hard.labels, 0.2, trusted={0: int(hard.true_labels[0])})
    assert np.count_nonzero(before.selected != after.selected) <= 4
    assert np.count_nonzero(before.suggested_label != after.suggested_label) <= 4


def test_spr_keeps_its_share_of_each_class_with_trusted_rows(noisy, sample):
    labels, others = NAMES[noisy.labels], np.setdiff1d(np.arange(600), list(sample))
    kept = (spr_cli.select(noisy.features, labels, method="spr", trusted=fixes).selected for fixes in (None, sample))
    np.testing.assert_array_equal(*(np.bincount(noisy.labels[others], each[others]) for each in kept))


def test_a_confirmed_row_that_is_left_out_gets_a_warning(noisy):
    noisy.features[7] = np.nan
    with pytest.warns(spr_cli.SprWarning) as caught:
        spr_cli.select(noisy.features, noisy.labels, skip_bad_rows=True, trusted={7: int(noisy.labels[7])})
    assert any("left out all the same" in str(each.message) for each in caught)


def test_a_confirmed_row_of_a_class_too_small_to_judge_is_kept(noisy):
    labels = np.r_[9, 9, noisy.labels[2:]]
    with pytest.warns(spr_cli.SprWarning, match="cannot be judged"):
        found = spr_cli.select(noisy.features, labels, trusted={0: 9})
    assert (found.selected[:2].tolist(), found.undecided[:2].tolist()) == ([True, False], [False, True])


def test_trusted_rows_that_contradict_the_estimate_get_a_warning(spr, data, sheet):
    fixes = dict.fromkeys(spr("select", data).indices[:20], "(no class)")
    assert (
        "20 of the 20 trusted rows that the method would have kept"
        in spr("select", data, "--trusted", sheet(fixes)).stderr
    )


def test_a_list_that_few_answers_back_gets_a_warning(spr, make_noisy, tmp_path, sheet):
    clean = make_noisy(noise=0)
    answers = {row: clean.labels[row] for row in range(0, 600, 60)}
    words = "--verified", sheet(answers), "--guarantee", "expected", "--quiet", "--confidence", 0.99
    outcome = spr("select", clean.write(tmp_path / "clean.h5"), *words)
    assert (len(outcome.indices) > 590, "says little about this list" in outcome.stderr) == (True, True)


def test_a_list_that_may_be_all_wrong_gets_that_warning_at_any_q(noisy):
    one = {5: int(noisy.labels[5])}
    with pytest.warns(spr_cli.SprWarning, match="says little about this list"):
        spr_cli.select(noisy.features, noisy.labels, 0.6, verified=one, guarantee="expected", min_confidence=0)


@pytest.fixture
def drawn(spr, data, noisy):
    """The lines of a sample, answered."""
    lines = list(csv.DictReader(spr("audit", "draw", data, "--size", 100).stdout.splitlines()))
    return [line | {"true_label": NAMES[noisy.true_labels[int(line["row"])]]} for line in lines]


def saved(path, lines):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)
    return path


@pytest.mark.parametrize("others", ["blank", "deleted"])
def test_two_peoples_shares_of_a_sample_are_one_sample(spr, data, drawn, tmp_path, others):
    blank = [line | {"true_label": ""} for line in drawn] * (others == "blank")
    a, b = saved(tmp_path / "a.csv", drawn[:50] + blank[50:]), saved(tmp_path / "b.csv", blank[:50] + drawn[50:])
    whole = saved(tmp_path / "whole.csv", drawn)
    for *command, flag in (["select", "--verified"], ["review", "--verified"], ["audit", "draw", "--answers"]):
        halves = spr(*command, data, flag, a, flag, b)
        assert (halves.status, halves.raw) == (0, spr(*command, data, flag, whole).raw)
        assert "warning" not in halves.stderr
    assert spr("audit", "certify", a, b).raw == spr("audit", "certify", whole).raw != b""
    other = saved(tmp_path / "c.csv", [drawn[0] | {"true_label": "(no class)"}])
    assert "two answers" in spr("select", data, "--verified", whole, "--verified", other).stderr


def test_a_misspelt_answer_is_asked_again(spr, data, drawn, tmp_path):
    drawn[3]["true_label"] = "hrose"
    outcome = spr("audit", "draw", data, "--size", 100, "--answers", saved(tmp_path / "a.csv", drawn))
    assert [line["true_label"] for line in csv.DictReader(outcome.stdout.splitlines())][3] == ""
    assert "99 are answered already" in outcome.stderr
    assert "'hrose'" in outcome.stderr


@pytest.mark.parametrize("rows", ["sample", "queue"])
@pytest.mark.parametrize("start", [1, 2])
def test_a_sheet_that_does_not_count_from_zero_is_refused(spr, data, noisy, sheet, sample, tmp_path, rows, start):
    chosen = list(sample) if rows == "sample" else spr("select", data, "--invert").indices[:60]
    shifted = sheet({row + start: NAMES[noisy.true_labels[row]] for row in chosen if row < 598})
    spr("select", data, "--out", listed := tmp_path / "clean.txt")
    commands = [("select", "--trusted"), ("export", "--list", listed, "--out", tmp_path / "out.h5", "--trusted")]
    for name, *words in commands + [("select", "--verified")] * (rows == "sample"):
        outcome = spr(name, data, *words, shifted)
        assert (outcome.status, f"count from {start}" in outcome.stderr) == (2, True)


def test_a_sheet_of_other_data_is_refused_but_corrections_alone_stand(spr, data, noisy, sheet, tmp_path):
    kept = spr("select", data).indices[::5][:60]
    foreign = dict(zip(kept, np.random.default_rng(0).choice(NAMES, 60), strict=True))
    assert "belong to other data" in spr("select", data, "--trusted", sheet(foreign)).stderr
    lines = [{"row": row, "label": NAMES[noisy.labels[row]], "true_label": name} for row, name in foreign.items()]
    assert spr("select", data, "--trusted", saved(tmp_path / "anchored.csv", lines)).status == 0
    assert spr("select", data, "--trusted", sheet({row: NAMES[noisy.labels[row] - 1] for row in kept})).status == 0


def test_a_right_consensus_on_weak_features_is_not_called_too_clean(make_noisy, recwarn):
    data = make_noisy(rows=1500, noise=0, spread=0.8)
    sample = {int(row): int(data.labels[row]) for row in np.random.default_rng(0).choice(1500, 300, False)}
    votes = np.tile(data.labels, (3, 1)).T
    assert spr_cli.select(data.features, votes=votes, q=0.5).estimated_noise_rate > 0.15
    spr_cli.select(data.features, votes=votes, verified=sample)
    assert "sample_too_clean" not in [each.message.kind for each in recwarn]


def test_faults_name_their_cause(spr, data, noisy, sheet, sample):
    row = next(row for row in sample if noisy.clean[row])
    verified, other = ("--verified", sheet(sample)), sheet({row: "(no class)"}, "other.csv")
    for words, phrases in [
        (["--trusted", sheet({1: "cat", 2: "hrose"}, "typo.csv")], ["Line 3 of", "the nearest is 'horse'"]),
        (["--trusted", other, "--trusted", verified[1]], [f"give row {row} different answers"]),
        (["--trusted", other, *verified], [f"--verified and --trusted differ on whether row {row}"]),
        (["--guarantee", "expected"], ["--guarantee does not apply without --verified"]),
    ]:
        outcome = spr("select", data, *words)
        assert (outcome.status, outcome.raw) == (2, b"")
        assert all(phrase in outcome.stderr for phrase in phrases), outcome.stderr


def test_the_first_rows_of_a_file_prove_nothing_about_the_rest(spr, data, noisy, sheet):
    outcome = spr("select", data, "--verified", sheet({row: NAMES[noisy.true_labels[row]] for row in range(150)}))
    assert (outcome.status, "crowd into a part" in outcome.stderr) == (2, True)


def test_corrections_with_a_confirmation_among_them_stand(spr, data, noisy, sheet):
    kept = spr("select", data).indices[:40]
    answers = {row: NAMES[noisy.labels[row] - (row != kept[0])] for row in kept}
    assert spr("select", data, "--trusted", sheet(answers)).status == 0
