"""`spr fix`, with a program that answers."""

import csv
import json
import shlex
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import spr_cli

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")

NAMES = np.array(["cat", "=deer", "horse", "007"])
CHECKER = """
import json, sys
lines = [json.loads(line) for line in sys.stdin]
print(*map(json.dumps, lines), sep="\\n", file=open("asked.jsonl", "a"))
answers = [line["shown"]["really"] for line in lines]
if len(open("asked.jsonl").readlines()) > 40:
    exec(sys.argv[1])
print(*answers, sep="\\n")
"""


def tickets(make_noisy, rows=1500, seed=0):
    """A rule mislabels a whole region, which no method can see from the labels."""
    data = make_noisy(rows=rows, noise=0.1, spread=3.5, seed=seed)
    labels = np.where(data.features[:, 0] + data.features[:, 1] > 2.5, 0, data.labels)
    ids = [f"T-{seed}-{k}" for k in range(rows)]
    columns = {"id": ids, "emb": list(data.features), "label": NAMES[labels], "really": NAMES[data.true_labels]}
    return pd.DataFrame(columns)


@pytest.fixture
def frame(make_noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "checker.py").write_text(CHECKER)
    frame = tickets(make_noisy)
    frame.to_parquet("a.parquet")
    return frame


@pytest.fixture
def fix(spr, frame):
    def run(*words, then="", status=0):
        ask = shlex.join([sys.executable, "-S", "checker.py", then])
        words = "--show", ":really", "--ask", ask, "--out", "b.parquet", "--report", "r.json", *words
        outcome = spr("fix", "a.parquet", *words)
        assert outcome.status == status, outcome.stderr
        return outcome

    return run


def read(name):
    with open(name, encoding="utf-8") as file:
        if name.endswith(".csv"):
            return list(csv.DictReader(file))
        return json.load(file) if name.endswith(".json") else list(map(json.loads, file))


def truthful(frame):
    return lambda questions: [frame.really.iloc[each["row"]] for each in questions]


def test_every_row_comes_out_with_its_best_label(fix, frame):
    outcome, fixed, report = fix(), pd.read_parquet("b.parquet"), read("r.json")
    asked, wrong = read("asked.jsonl"), fixed.label != frame.really
    assert list(fixed) == [*frame, "given_label", "label_source", "p_clean", "selected"]
    pd.testing.assert_frame_equal(fixed[list(frame)].assign(label=fixed.given_label), frame)
    assert len({each["row"] for each in asked}) == len(asked) == 300
    assert asked[0] == {
        "row": (row := asked[0]["row"]),
        "id": frame.id[row],
        "label": frame.label[row],
        "classes": sorted(NAMES),
        "shown": {"really": frame.really[row]},
    }
    answered, changed = np.isin(fixed.index, [each["row"] for each in asked]), fixed.label != frame.label
    assert fixed.label_source.tolist() == np.where(answered, "answer", np.where(changed, "model", "given")).tolist()
    assert fixed.selected[answered].all() & (fixed.p_clean[answered] == 1).all() & ~wrong[answered].any()
    assert wrong.mean() < (frame.label != frame.really).mean() / 5
    assert wrong.mean() <= report["error_upper_bound"] < 0.1
    assert wrong[fixed.selected].mean() <= report["upper_bound"] <= 0.1
    assert (report["basis"], report["changed"], report["selected"]) == (
        "confident",
        changed.sum(),
        fixed.selected.sum(),
    )
    assert f"Changed {changed.sum()} of 1,500" in outcome.stderr
    assert abs(report["estimated_noise_rate"] - changed.mean()) <= report["estimated_error_rate"] + 1e-9
    assert "proved against the answers of " in outcome.stderr


@pytest.mark.afresh
def test_the_log_alone_gives_the_same_file_even_when_sorted(fix):
    fix()
    first, report = pd.read_parquet("b.parquet"), read("r.json")
    pd.read_csv("b.answers.csv", dtype=str).sort_values("id").to_csv("b.answers.csv", index=False, sep=";")
    fix("--budget", 0)
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), first)
    assert read("r.json")["error_upper_bound"] == report["error_upper_bound"]
    assert "No line can be added" in fix(status=2).stderr
    assert len(read("asked.jsonl")) == 300


@pytest.mark.parametrize("words", [["--budget", 0], []])
def test_with_no_answers_and_no_terminal_it_changes_nothing_and_claims_nothing(spr, frame, words):
    outcome = spr("fix", "a.parquet", "--out", "b.parquet", "--report", "r.json", *words)
    fixed, report = pd.read_parquet("b.parquet"), read("r.json")
    assert ("There is no terminal" in outcome.stderr) == (not words)
    assert fixed.label.equals(frame.label)
    assert np.flatnonzero(fixed.selected).tolist() == spr("select", "a.parquet").indices.tolist()
    assert (report["basis"], report["error_upper_bound"], report["upper_bound"]) == ("estimated", None, None)


@pytest.mark.parametrize(
    ("fault", "words", "kept"),
    [
        ("sys.exit(7)", "failed with exit status 7", 40),
        ("answers.pop()", "gave 19 answers to 20 questions", 40),
        ("answers[5] = 'hrose'", "answered 'hrose' for row", 45),
    ],
)
def test_a_failing_checker_loses_no_answer_and_the_same_command_resumes(fix, tmp_path, fault, words, kept):
    assert words in fix("--budget", 120, then=fault, status=2).stderr
    assert (len(read("b.answers.csv")), (tmp_path / "b.parquet").exists()) == (kept, False)
    fix("--budget", 120)
    assert len({line["row"] for line in read("b.answers.csv")}) == len(read("b.answers.csv")) < 130
    assert read("r.json")["sample"]["look"] == 1


def test_a_checker_that_cannot_start_is_named(spr, frame):
    assert "could not be started" in spr("fix", "a.parquet", "--ask", "./absent", "--out", "b.csv").stderr


def test_no_class_leaves_no_label_and_a_pass_counts_as_wrong(fix):
    fix("--budget", 120, then="answers[0], answers[-1] = '(no class)', ''")
    fixed, log, report = pd.read_parquet("b.parquet"), read("b.answers.csv"), read("r.json")
    barred, passed = ([int(line["row"]) for line in log if line["true_label"] == text] for text in ("(no class)", ""))
    assert (len(barred), len(passed), report["sample"]["unanswered"]) == (4, 4, 2)
    assert fixed.label[barred].isna().all() & ~fixed.selected[barred + passed].any()


def test_sorting_and_deleting_cost_no_answer_and_new_rows_are_asked_about_alone(spr, fix, frame, make_noisy):
    fix()
    frame.sample(frac=0.9, random_state=0).to_parquet("a.parquet", index=False)
    fix("--budget", 0)
    assert (read("r.json")["basis"], 80 < read("r.json")["sample"]["checked"] < 100) == ("confident", True)

    new = frame.assign(id="new " + frame.id, emb=frame.emb + 0.5, label=frame.label[::-1].to_numpy())[:700]
    pd.concat([frame, new]).sample(frac=1, random_state=0).to_parquet("a.parquet", index=False)
    assert "data has changed" in fix("--budget", 0).stderr
    assert read("r.json")["basis"] == "estimated"
    assert spr("select", "a.parquet", "--answers", "b.answers.csv").status == 2
    fix()
    more, fixed, report = read("asked.jsonl")[300:], pd.read_parquet("b.parquet"), read("r.json")
    assert 30 < len(more) < 90
    assert all(each["id"].startswith("new") for each in more)
    assert (report["sample"]["look"], report["sample"]["checked"]) == (2, 100 + len(more))
    assert (fixed.label != fixed.really).mean() <= report["error_upper_bound"]


def test_the_other_commands_take_the_log(spr, fix, frame):
    fix()
    log, given = {int(line["row"]) for line in read("b.answers.csv")}, ("a.parquet", "--answers", "b.answers.csv")
    outcome = spr("select", *given, "--guarantee", "expected", "--report", "s.json")
    assert (read("s.json")["basis"], read("s.json")["details"]["verified"]["checked"]) == ("expected", 100)
    right = (frame.label == frame.really).to_numpy()
    assert right[outcome.indices].mean() > 0.9
    assert log & set(outcome.indices) == {row for row in log if right[row]}
    assert not log & {int(line["row"]) for line in csv.DictReader(spr("review", *given).stdout.splitlines())}
    exported = spr_cli.export("a.parquet", list=outcome.indices, answers="b.answers.csv")
    assert exported.corrected == len(log) - right[list(log)].sum()
    assert "answered already" in spr("audit", "draw", *given).stderr


def test_a_review_teaches_and_a_drawn_sample_proves(frame):
    queue, sample = (each(frame, size=150).to_frame() for each in (spr_cli.review, spr_cli.draw))
    sheets = [sheet.assign(true_label=frame.really) for sheet in (queue, sample)]
    fixed = spr_cli.fix(frame, budget=0, answers=sheets)
    assert (fixed.label_source == "model").any()
    assert (fixed.to_frame().label != frame.really).mean() <= fixed.error_upper_bound < 0.3
    again = spr_cli.fix(frame, budget=0, answers=[fixed.answers, *sheets])
    assert (again.error_upper_bound, len(again.answers)) == (fixed.error_upper_bound, len(fixed.answers))


def test_python_gives_the_commands_file_under_the_frames_index(fix, frame):
    fix()
    frame = frame.set_axis(frame.index[::-1])
    fixed = spr_cli.fix(frame, "label", ask=truthful(frame))
    pd.testing.assert_frame_equal(fixed.to_frame(), pd.read_parquet("b.parquet").set_axis(frame.index))
    assert fixed.error_upper_bound == read("r.json")["error_upper_bound"]


def test_a_function_that_fails_leaves_its_answers_in_a_file(frame, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    replies = iter([truthful(frame)])
    with pytest.raises(spr_cli.InputError, match="raised StopIteration") as error:
        spr_cli.fix(frame, ask=lambda questions: next(replies)(questions))
    assert len(read(error.value.fields["log"])) == 20


def test_a_budget_for_every_row_leaves_no_doubt(frame):
    fixed = spr_cli.fix(frame[:150], ask=truthful(frame))
    assert (fixed.error_upper_bound, fixed.selected.all()) == (0, True)
    assert fixed.to_frame().label.equals(frame.really[:150])


def test_rows_that_cannot_be_judged_keep_their_labels(make_noisy):
    data = make_noisy()
    labels, features = np.r_[9, 9, -1, data.labels[3:]], data.features.copy()
    features[3], truth = np.nan, np.r_[9, 9, data.true_labels[2:]]
    fixed = spr_cli.fix(
        features, labels, budget=90, skip_bad_rows=True, ask=lambda batch: truth[[q["row"] for q in batch]]
    )
    kept = fixed.label_source[:4] == "given"
    assert (kept | (fixed.label_source[:4] == "answer")).all()
    assert not fixed.selected[:4][kept].any()
    assert np.isnan(fixed.to_frame().label[2])


def test_votes_are_corrected_too(make_noisy):
    data, rng = make_noisy(spread=2.5), np.random.default_rng(0)
    votes = np.where(rng.random((600, 3)) < 0.3, rng.integers(4, size=(600, 3)), data.true_labels[:, None])
    votes[data.features[:, 0] > 1] = 0
    fixed = spr_cli.fix(data.features, votes=votes, ask=lambda batch: data.true_labels[[q["row"] for q in batch]])
    frame = fixed.to_frame()
    assert (frame.label != data.true_labels).mean() < (frame.given_label != data.true_labels).mean() / 3


@pytest.mark.parametrize("suffix", ["h5", "csv", "parquet", "jsonl", "npz"])
def test_the_written_file_is_data_like_any_other(spr, noisy, tmp_path, suffix):
    columns = {f"{name}_size": noisy.features[:, k] for k, name in enumerate("abcdefgh")}
    pd.DataFrame(columns | {"label": noisy.labels}).to_csv(tmp_path / "a.csv", index=False)
    out = tmp_path / f"b.{suffix}"
    spr_cli.fix(tmp_path / "a.csv", out=out, budget=90, ask=lambda batch: noisy.true_labels[[q["row"] for q in batch]])
    listing = spr("inspect", out).stdout
    assert f"labels from {out}:label" in listing
    assert "600 rows of 8 features" in listing


def test_no_output_replaces_the_log(fix):
    assert "would be overwritten" in fix("--answers", "r.json", status=2).stderr


def test_arrays_keep_their_names(spr, noisy_file, tmp_path):
    assert spr("fix", noisy_file, "--budget", 0, "--out", tmp_path / "b.h5").status == 0
    with h5py.File(tmp_path / "b.h5") as file:
        assert set(file) >= {"features", "labels", "given_label", "label_source", "p_clean", "selected"}


@pytest.mark.parametrize("change", ["its own output", "wrong labels blanked"])
def test_a_sample_proves_nothing_of_data_that_was_cleaned_with_it(frame, change):
    fixed = spr_cli.fix(frame, budget=120, ask=truthful(frame))
    sample = fixed.answers[80:]
    blanked = frame.assign(label=frame.label.mask(frame.id.isin(sample.id[sample.label != sample.true_label])))
    cleaned = fixed.to_frame() if change == "its own output" else blanked
    assert spr_cli.fix(cleaned, budget=0, answers=fixed.answers).error_upper_bound is None
    again = spr_cli.fix(cleaned, budget=120, answers=fixed.answers, ask=truthful(frame))
    assert (again.basis, again.answers.id.nunique()) == ("confident", 240)


def test_a_sheet_neither_blanks_nor_silently_contradicts_the_log(frame):
    sheet = spr_cli.draw(frame, size=50).to_frame().assign(true_label=frame.really)
    row = int(sheet.index[0])
    log = spr_cli.fix(frame, budget=0, answers={row: frame.really[row]}).answers
    sheet.loc[row, "true_label"] = None
    assert spr_cli.fix(frame, budget=0, answers=[log, sheet]).label_source[row] == "answer"
    with pytest.raises(spr_cli.InputError, match="different answers"):
        spr_cli.fix(frame, budget=0, answers=[log, {row: "(no class)"}])


def test_a_sample_that_grows_asks_about_no_answered_row(frame):
    asked = []

    def ask(questions):
        asked.extend(each["row"] for each in questions)
        return truthful(frame)(questions)

    first, others = spr_cli.fix(frame, budget=120, ask=ask), dict(frame.really[:700])
    grown = spr_cli.fix(frame, budget=30, ask=ask, answers=[first.answers, others])
    assert min(asked[120:]) >= 700
    assert grown.answers.stamp.iloc[-1].endswith(":30of30:by-id")
    assert (grown.to_frame().label != frame.really).mean() <= grown.error_upper_bound


@pytest.mark.parametrize("deleted", [True, False])
def test_a_class_may_be_deleted_or_left_out(frame, deleted):
    log = spr_cli.fix(frame, budget=120, ask=truthful(frame)).answers
    rest, options = (frame[frame.label != "horse"], {}) if deleted else (frame, {"unlabelled": "horse"})
    fixed = spr_cli.fix(rest, budget=0, answers=log, **options)
    horses = rest.id.isin(log.id[log.true_label == "horse"]) & (rest.label != "horse")
    assert (fixed.basis, horses.any(), fixed.to_frame().label[horses].isna().all()) == ("confident", True, True)
    assert spr_cli.select(rest, answers=log, guarantee="expected", q=0.3, **options).basis == "expected"


def test_an_identifier_that_has_come_to_repeat_is_named_as_a_cause(frame):
    log = spr_cli.fix(frame, budget=30, ask=truthful(frame)).answers
    with pytest.raises(spr_cli.InputError, match="None may repeat"):
        spr_cli.fix(pd.concat([frame, frame], ignore_index=True), budget=0, answers=log)


def test_identifiers_beside_the_labels_key_the_log(noisy, tmp_path):
    np.save(tmp_path / "x.npy", noisy.features)
    pd.DataFrame({"id": [f"T-{k}" for k in range(600)], "label": noisy.labels}).to_csv(tmp_path / "y.csv", index=False)
    log = spr_cli.fix(tmp_path / "x.npy", tmp_path / "y.csv", budget=9, ask=lambda batch: [0] * len(batch)).answers
    assert log.id.tolist() == [f"T-{row}" for row in log.row]


def test_a_log_that_a_sample_taught_does_not_teach_what_that_sample_tests(frame):
    sample = spr_cli.draw(frame, size=150).to_frame().assign(true_label=frame.really)
    half = sample.assign(true_label=sample.true_label.where(np.arange(150) < 75))
    log = spr_cli.fix(frame, budget=90, answers=half, ask=truthful(frame)).answers
    log = log[~log.stamp.str.contains("look")]
    alone, both = (spr_cli.select(frame, answers=each, guarantee="expected") for each in (sample, [sample, log]))
    np.testing.assert_array_equal(*(np.delete(each.selected, log.row) for each in (alone, both)))


@pytest.mark.parametrize("columns", [["id", "emb", "label"], ["emb", "label"]])
def test_the_log_of_other_data_beside_the_output_is_explained_and_kept(spr, fix, make_noisy, tmp_path, columns):
    fix("--budget", 30)
    log = (tmp_path / "b.answers.csv").read_bytes()
    tickets(make_noisy, 300, seed=1)[columns].to_parquet("other.parquet")
    outcome = spr("fix", "other.parquet", "--budget", 0, "--out", "b.h5")
    assert (outcome.status, "name a new log with --answers" in outcome.stderr) == (2, True), outcome.stderr
    assert (tmp_path / "b.answers.csv").read_bytes() == log
    assert spr("fix", "other.parquet", "--budget", 0, "--out", "b.h5", "--answers", "new.csv").status == 0
