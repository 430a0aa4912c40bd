"""`spr review`, and `--show` on the sheets."""

import csv
import io
from pathlib import Path

import h5py
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def strings(values):
    return np.array(values, h5py.string_dtype())


def lines_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout, newline="")))


def rows_of(outcome):
    return [int(line["row"]) for line in lines_of(outcome)]


def write(path, lines, columns=None):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or lines[0], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(lines)
    return path


def answered(lines, noisy):
    return [line | {"true_label": noisy.true_labels[int(line["row"])]} for line in lines]


def test_the_queue_holds_the_wrong_labels_and_their_classes(spr, noisy):
    labels = np.where(np.arange(600) < 50, -1, noisy.labels)  # so that stored rows differ from usable ones
    ids, texts = (strings([f"{word}{row}" for row in range(600)]) for word in ("T-", "text "))
    file = noisy.write("data.h5", labels=labels, ids=ids, texts=texts)
    lines = lines_of(spr("review", file, "--size", 60, "--ids", ":ids", "--show", ":texts"))
    assert ",".join(lines[0]) == "row,label,id,suggested_label,p_clean,texts,true_label"
    rows = [int(line["row"]) for line in lines]
    assert rows == spr("select", file, "--invert").indices[:60].tolist()
    assert [(line["id"], line["texts"], int(line["label"])) for line in lines] == [
        (ids[row], texts[row], labels[row]) for row in rows
    ]
    assert np.mean(~noisy.clean[rows]) > 0.9
    assert np.mean([int(line["suggested_label"]) for line in lines] == noisy.true_labels[rows]) > 0.9
    assert sorted(rows_of(spr("review", file, "--size", 10_000))) == list(range(50, 600))


def test_there_is_a_queue_when_no_list_holds_q_but_not_without_a_ranking(spr, make_noisy):
    weak = make_noisy(rows=1500, spread=0.9, noise=0.45)
    assert spr("select", weak.write("weak.h5")).status == 3
    assert np.mean(~weak.clean[rows_of(spr("review", "weak.h5"))]) > 0.55
    outcome = spr("review", make_noisy(spread=0).write("blind.h5"), "--out", "fix.html")
    assert (outcome.status, "spr audit draw" in outcome.stderr, Path("fix.html").exists()) == (3, True, False)


def test_rows_with_an_answer_are_skipped_and_those_without_come_back(spr, noisy, noisy_file):
    first = lines_of(spr("review", noisy_file, "--size", 30))
    sample = answered(lines_of(spr("audit", "draw", noisy_file, "--size", 100)), noisy)
    write("a.csv", answered(first[:10], noisy) + first[20:]), write("b.csv", answered(first[10:20], noisy))
    sheets = ["--trusted", "a.csv", "--trusted", "b.csv", "--verified", write("sample.csv", sample)]
    done = {int(line["row"]) for line in first[:20] + sample}
    assert set(rows_of(spr("review", noisy_file, "--size", 600, *sheets))) == set(range(600)) - done
    assert "would be lost" in spr("review", noisy_file, "--out", "a.csv").stderr


def test_answers_teach_the_queue_an_error_that_is_made_steadily(spr, make_noisy):
    noisy = make_noisy(rows=2000, classes=5, noise=0.05, spread=5)
    true_labels, labels = np.where(noisy.true_labels == 4, 1, noisy.true_labels), noisy.labels % 4
    file = noisy.write("data.h5", labels=labels, true_labels=true_labels)  # a cluster of class 1 is labelled 0
    Path("fixes.csv").write_text("row,true_label\n" + "".join(f"{row},{true_labels[row]}\n" for row in range(100)))
    before, after = (rows_of(spr("review", file, "--size", 300, *more)) for more in ([], ["--trusted", "fixes.csv"]))
    assert np.mean((labels != true_labels)[before]) < 0.6
    assert np.mean((labels != true_labels)[after]) > 0.9


def test_a_sample_is_skipped_and_teaches_nothing_even_when_copied_among_the_fixes(spr, noisy, noisy_file):
    sample = answered(lines_of(spr("audit", "draw", noisy_file, "--size", 200)), noisy)
    sample[0]["true_label"] = ""
    drawn, command = {line["row"] for line in sample}, ["review", noisy_file, "--size", 600]
    untaught = [line for line in lines_of(spr(*command)) if line["row"] not in drawn]
    command += ["--verified", write("sample.csv", sample)]
    assert lines_of(spr(*command)) == untaught
    assert lines_of(spr(*command, "--trusted", write("fixes.csv", sample[:100]))) == untaught


def test_a_set_of_copies_is_shown_once(spr, make_noisy):
    noisy = make_noisy(rows=300)
    file = noisy.write("copies.h5", **{name: np.concatenate([values] * 3) for name, values in vars(noisy).items()})
    assert sorted(row % 300 for row in rows_of(spr("review", file, "--size", 900))) == list(range(300))
    Path("fixes.csv").write_text(f"row,true_label\n607,{noisy.true_labels[7]}\n")
    assert 7 not in {row % 300 for row in rows_of(spr("review", file, "--size", 900, "--trusted", "fixes.csv"))}


@pytest.mark.parametrize(
    "columns",
    [
        None,
        ("true_label", "p_clean", "suggested_label", "label", "row"),
        ("row", "label", "p_clean", "true_label"),
        ("row", "true_label"),
    ],
)
def test_a_queue_is_never_a_random_sample(spr, noisy, noisy_file, columns):
    noisy.write(noisy_file, status=strings(["open"] * 600))  # as the table of scores has
    lines = answered(lines_of(spr("review", noisy_file, "--size", 40, "--show", ":status")), noisy)
    write("fixes.csv", sorted(lines, key=lambda line: line["row"]), columns)
    commands = [("select", noisy_file, "--verified"), ("review", noisy_file, "--verified"), ("audit", "certify")]
    for command in commands[: 3 if "suggested_label" in (columns or lines[0]) else 1]:  # else only the ranking tells
        outcome = spr(*command, "fixes.csv")
        assert (outcome.status, "--trusted" in outcome.stderr) == (2, True), outcome.stderr


@pytest.mark.parametrize("kept", [None, "p_clean", "suggested_label"])
def test_random_lines_of_the_table_of_scores_are_a_sample(spr, noisy, noisy_file, kept):
    spr("select", noisy_file, "--scores", "scores.csv")
    lines = list(csv.DictReader(Path("scores.csv").read_text().splitlines()))
    lines = answered(np.random.default_rng(0).choice(lines, 200, replace=False), noisy)
    write("sample.csv", lines, kept and ("row", "label", kept, "true_label"))
    assert spr("select", noisy_file, "--verified", "sample.csv").status == 0
    assert spr("audit", "certify", "sample.csv").status == 0


def test_awkward_texts_and_column_names_leave_a_sheet_readable(spr, noisy):
    awkward = ["=1+1", 'a;b;c;d;e;f;g;h\t"i"\nrow,true_label\n# 5,6\n\nend', "é" * 200_000, ""]
    file = noisy.write("data.h5", **{"True Label": strings(awkward * 150)})
    command = ["audit", "draw", file, "--labels", ":labels", "--size", 200]
    lines = lines_of(spr(*command, "--show", ":True Label"))
    assert ",".join(lines[0]) == "row,label,shown_True Label,true_label,stamp"
    expected = ["'=1+1", awkward[1], "é" * 9997 + "...", ""]
    assert all(line["shown_True Label"] == expected[int(line["row"]) % 4] for line in lines)
    write("with.csv", answered(lines, noisy)), write("without.csv", answered(lines_of(spr(*command)), noisy))
    one, other = (
        spr("select", file, "--labels", ":labels", "--verified", name) for name in ("with.csv", "without.csv")
    )
    assert (one.status, one.stdout) == (0, other.stdout)


def test_texts_follow_their_rows_across_files_and_by_id(spr, noisy):
    for name, part in {"a.h5": range(250), "b.h5": range(250, 600)}.items():
        sets = {key: values[part] for key, values in vars(noisy).items()}
        noisy.write(
            name, **sets, ids=strings([f"T-{row}" for row in part]), text=strings([f"own {row}" for row in part])
        )
    write("notes.csv", [{"id": f"T-{row}", "note": f"note {row}"} for row in reversed(range(100, 600))])
    options = ["--ids", ":ids", "--size", 600, "--show", ":text", "--show", "notes.csv:note"]
    for command in (["review"], ["audit", "draw"]):
        outcome = spr(*command, "a.h5", "b.h5", *options)
        found = {int(line["row"]): (line["text"], line["note"]) for line in lines_of(outcome)}
        assert found == {row: (f"own {row}", f"note {row}" * (row >= 100)) for row in range(600)}
        assert "100 of 600 rows" in outcome.stderr


def test_what_cannot_be_shown_is_an_error(spr, noisy_file):
    np.save("short.npy", np.array(["a", "b"]))
    for source, cause in {":features": "8 values a row", ":text": "has no 'text'", "short.npy": "600 rows"}.items():
        for command in (["review"], ["audit", "draw"], ["select", "--report", "report.html"]):
            outcome = spr(*command, noisy_file, "--show", source)
            assert (outcome.status, outcome.stdout, cause in outcome.stderr) == (2, "", True), outcome.stderr
    assert "--report FILE.html" in spr("select", noisy_file, "--show", ":labels").stderr


@pytest.mark.parametrize("data", [["y.csv"], ["--labels", "y.csv"], ["y.csv", "--labels", ":label"]])
def test_a_draw_from_labels_alone_suggests_a_command_that_works(spr, noisy, data):
    np.save("x.npy", noisy.features)
    write("y.csv", [{"id": f"T-{row}", "label": label} for row, label in enumerate(noisy.labels)])
    command = ["audit", "draw", *data, "--ids", ":id", "--size", 200]
    write("answers.csv", answered(lines_of(spr(*command)), noisy))
    words = spr(*command, "--out", "check.html").stderr.partition("then run spr ")[2].partition(" > ")[0].split()
    assert words[:2] == ["select", "FEATURES"]
    assert spr("select", "x.npy", *words[2:]).stdout.startswith("T-")


@pytest.mark.parametrize("option", ["probs", "groups", "reference", "drop-outliers"])
def test_the_queue_is_that_of_select_with_the_same_options(spr, make_noisy, option):
    data, rng = make_noisy(1200, 30, spread=2.5), np.random.default_rng(0)
    data.features[0] *= 30
    np.savez("x.npz", features=data.features[:600], labels=data.labels[:600])
    np.savez("reference.npz", features=data.features[600:], labels=data.labels[600:])
    odds = np.exp(9 * np.eye(4)[data.true_labels[:600]] + 3 * rng.standard_normal((600, 4)))
    np.savez("probs.npz", odds / odds.sum(axis=1, keepdims=True))
    np.savetxt("groups.txt", np.arange(600) // 20, "%d")
    words = [f"--{option}", *map(str, Path().glob(f"{option}.*"))]
    rows = rows_of(spr("review", "x.npz", *words, "--size", 600))
    assert rows[:60] == [row for row in spr("select", "x.npz", *words, "--invert").indices if row in rows][:60]
    assert rows != rows_of(spr("review", "x.npz", "--size", 600))
    assert (0 in rows) == (option != "drop-outliers")
