"""`spr audit` and `spr select --verified`, with sheets as people and spreadsheets leave them."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta

from spr_cli.answers.sheets.spelling import Classes, whole_number
from spr_cli.core.text import guard_cell

NAMES = ["cat", "dog", "horse", "sheep"]


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def save(path, lines, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, lines[0], **dialect)
        writer.writeheader()
        writer.writerows(lines)
    return path


def bound(wrong, checked, confidence=0.95):
    return pytest.approx(beta.ppf(confidence, wrong + 1, checked - wrong) + 5e-7, abs=5.1e-7)


@dataclass
class Audit:
    """A data set, and someone who knows its true labels."""

    spr: object
    folder: Path
    noisy: object
    names: list

    def __post_init__(self):
        self.file = self.write("data.h5", self.noisy.labels)

    def write(self, name, labels):
        text = np.array([*self.names, ""], h5py.string_dtype())[labels]
        with h5py.File(self.folder / name, "w") as file:
            file["features"], file["labels"] = self.noisy.features, text
        return self.folder / name

    def filled(self, *words, size=200):
        drawn = self.spr("audit", "draw", self.file, "--size", size, *words)
        assert drawn.status == 0, drawn.stderr
        return [line | {"true_label": self.truth(line["row"])} for line in parse(drawn.stdout)]

    def truth(self, row):
        return self.names[self.noisy.true_labels[int(row)]]

    def plain(self, rows):
        return [{"row": row, "true_label": self.truth(row)} for row in rows]

    def wrong(self, lines):
        return sum(not self.noisy.clean[int(line["row"])] for line in lines)

    def certify(self, lines, *words, **dialect):
        return self.spr("audit", "certify", save(self.folder / "sheet.csv", lines, **dialect), *words)

    def select(self, lines, *words, file=None, **dialect):
        sheet = save(self.folder / "sheet.csv", lines, **dialect)
        return self.spr("select", file or self.file, "--verified", sheet, *words)


@pytest.fixture
def audit(spr, tmp_path, noisy):
    return Audit(spr, tmp_path, noisy, NAMES)


def refused(outcome, phrase, status=2):
    return outcome.status == status and not outcome.raw and phrase in outcome.stderr


def test_a_sheet_has_distinct_rows_with_their_labels_and_ids(audit, spr, tmp_path):
    ids = tmp_path / "ids.txt"
    ids.write_text("".join(f"img/{row}.png\n" for row in range(600)))
    words = ("audit", "draw", audit.file, "--size", 50, "--ids", ids)
    lines = parse(spr(*words).stdout)
    assert list(lines[0]) == ["row", "label", "id", "true_label", "stamp"]
    assert len({line["row"] for line in lines}) == 50
    for line in lines:
        row = int(line["row"])
        assert (line["label"], line["id"], line["true_label"]) == (NAMES[audit.noisy.labels[row]], f"img/{row}.png", "")
    assert parse(spr(*words).stdout) == lines != parse(spr(*words, "--seed", 1).stdout)


def test_labels_alone_will_do_and_unlabelled_rows_are_never_drawn(spr, tmp_path):
    labels = np.arange(90) % 3 - 1
    labels[0] = 2
    np.save(tmp_path / "y.npy", labels)
    table = save(tmp_path / "y.csv", [{"row": row, "label": label} for row, label in enumerate(labels)])
    for words in ((table,), (tmp_path / "y.npy",), ("--labels", tmp_path / "y.npy")):
        rows = sorted(int(line["row"]) for line in parse(spr("audit", "draw", *words).stdout))
        assert rows == np.flatnonzero(labels >= 0).tolist()
    np.save(tmp_path / "more.npy", np.full(10, 1))
    shards = parse(spr("audit", "draw", tmp_path / "y.npy", tmp_path / "more.npy").stdout)
    assert sorted(int(line["row"]) for line in shards) == [*rows, *range(90, 100)]


def test_a_list_is_drawn_from_and_certified(audit, spr, tmp_path):
    clean, other, report = tmp_path / "clean.txt", tmp_path / "other.txt", tmp_path / "bound.json"
    clean.write_bytes(spr("select", audit.file).raw)
    np.savetxt(other, np.arange(500), "%d")
    lines = audit.filled("--list", clean)
    assert {line["row"] for line in lines} <= set(clean.read_text().split())
    outcome = audit.certify(lines, "--confidence", 0.99, "--report", report, "--list", clean, "--labels", audit.file)
    assert float(outcome.stdout) == json.loads(report.read_text())["bound"] == bound(audit.wrong(lines), 200, 0.99)
    assert refused(audit.certify(lines, "--list", other, "--labels", audit.file), "another list")
    assert refused(audit.certify(lines + audit.filled("--list", other)), "different lists")
    assert refused(audit.select(lines), "drawn from a list")
    assert refused(spr("audit", "draw", clean, "--labels", audit.file), "--list")


@pytest.mark.parametrize(("q", "status", "kind"), [(0.35, 0, None), (0.05, 3, "not_proved")])
def test_the_report_of_certify_gives_its_outcome(audit, tmp_path, q, status, kind):
    outcome = audit.certify(audit.filled(), "--q", q, "--report", tmp_path / "bound.json")
    report = json.loads((tmp_path / "bound.json").read_text())
    assert (outcome.status, report["exit_status"], report["refusal_kind"]) == (status, status, kind)


def test_certify_holds_a_sheet_against_q(audit):
    assert audit.certify(audit.filled(), "--q", 0.35).status == 0
    assert refused(audit.certify(audit.filled(), "--q", 0.05), "unlikely to help", 3)
    assert refused(audit.certify(audit.filled(size=5), "--q", 0.4), "would do", 3)


@pytest.mark.parametrize("method", ["weighted", "spr", "knockoffs"])
def test_every_method_can_be_verified(audit, tmp_path, method):
    lines = audit.filled(size=300)
    outcome = audit.select(lines, "--method", method, "--q", 0.12, "--report", tmp_path / "r.json")
    report, clean = json.loads((tmp_path / "r.json").read_text()), audit.noisy.clean
    assert "95% confidence, at most 12%" in outcome.stderr
    assert clean[outcome.indices].mean() >= 0.88
    assert clean[outcome.indices].sum() > 0.9 * clean.sum()
    assert all((int(line["row"]) in outcome.indices) == (line["label"] == line["true_label"]) for line in lines)
    assert report["estimated_noise_rate"] == pytest.approx(audit.wrong(lines) / 300, abs=0.04)
    assert report["noise_interval"][0] < audit.wrong(lines) / 300 < report["noise_interval"][1]
    assert report["estimated_fsr"] == pytest.approx(1 - clean[outcome.indices].mean(), abs=0.03)
    assert (report["q"], report["details"]["verified"]["wrong"]) == (0.12, audit.wrong(lines))


def test_errors_that_follow_the_features_fool_the_estimate_but_not_the_answers(audit, spr):
    lines = [line | {"true_label": "dog"} if line["true_label"] == "cat" else line for line in audit.filled()]
    cats = np.array(NAMES)[audit.noisy.labels] == "cat"
    assert cats[spr("select", audit.file).indices].mean() > 0.2
    assert cats[audit.select(lines).indices].mean() < 0.1


def test_features_that_say_nothing_leave_the_answers_to_decide(spr, tmp_path, make_noisy):
    audit = Audit(spr, tmp_path, make_noisy(spread=0, noise=0.04), NAMES)
    lines = audit.filled(size=300)
    outcome = audit.select(lines, "--report", tmp_path / "r.html")
    assert len(outcome.indices) == 600 - audit.wrong(lines)
    assert "could not rank the rows" in outcome.stderr
    # Half the rows are answered and confirmed rows join the list, so more answers can reach a q under the noise rate.
    refusal = audit.select(lines, "--q", 0.01)
    assert refused(refusal, "would probably do", 3)
    advised = int(refusal.stderr.split("--size ")[1].split()[0])
    assert audit.select(audit.filled(size=advised), "--q", 0.01).status == 0


def test_too_small_a_sample_is_extended_by_the_advice(audit, spr, tmp_path):
    lines = audit.filled("--seed", 5, size=15)
    outcome = audit.select(lines, "--out", tmp_path / "clean.txt")
    assert outcome.status == 3
    assert not (tmp_path / "clean.txt").exists()
    size = re.search(r"--size (\d+)", outcome.stderr)[1]
    more = parse(spr("audit", "draw", audit.file, "--size", size, "--answers", tmp_path / "sheet.csv").stdout)
    assert [line["true_label"] for line in more] == [line["true_label"] for line in lines] + [""] * (int(size) - 15)
    assert audit.select([line | {"true_label": audit.truth(line["row"])} for line in more]).status == 0


def test_a_new_draw_does_not_overwrite_answers(audit, spr, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert [spr("audit", "draw", audit.file, "--out", sheet).status for _ in range(2)] == [0, 0]
    before = save(sheet, audit.filled()).read_bytes()
    assert refused(spr("audit", "draw", audit.file, "--out", sheet), "200 answers")
    assert refused(spr("select", audit.file, "--verified", sheet, "--out", sheet), "would be lost")
    assert sheet.read_bytes() == before


def as_spreadsheet_saves(cell):
    if re.fullmatch(r"\d+%", cell):
        return cell.replace("%", ".00%")
    if not re.fullmatch(r"[+-]?[\d.]+", cell):
        return cell.upper() if cell.lower() in ("true", "false") else f" {cell} "
    return f"{float(cell):.5E}" if abs(float(cell)) >= 1e11 else f"{float(cell):.1f}".replace(".", ",")


@pytest.mark.parametrize(
    ("names", "encoding", "delimiter"),
    [
        (["007", "010", "3", "10%"], "utf-8-sig", ";"),
        (["=cmd()", "-1 day", "@home", "+a,b"], "utf-16", "\t"),
        (["café", "True", "1-2", "NA"], "cp1252", ";"),
        (["123456789012345678", "223456789012345678", "5", "6"], "utf-8", ","),
    ],
)
def test_a_trip_through_a_spreadsheet_changes_nothing(spr, tmp_path, noisy, names, encoding, delimiter):
    audit = Audit(spr, tmp_path, noisy, names)
    lines = audit.filled()
    assert not any(line["label"].startswith(("=", "-", "@", "+")) for line in lines)
    saved = [
        {name.title(): as_spreadsheet_saves(cell) for name, cell in line.items()} | {"Notes": ""} for line in lines
    ]
    saved.sort(key=lambda line: line["True_Label"])
    outcome = audit.certify(saved, "--quiet", encoding=encoding, delimiter=delimiter)
    assert (float(outcome.stdout), outcome.stderr) == (bound(audit.wrong(lines), 200), "")
    selected = audit.select(saved, encoding=encoding, delimiter=delimiter)
    assert selected.status == 0
    assert selected.raw == audit.select(lines).raw


@pytest.mark.parametrize("twins", [["7", "007"], ["123456789012345678", "123456789012345679"]])
def test_classes_that_a_spreadsheet_merges_never_count_as_right(spr, tmp_path, noisy, twins):
    audit = Audit(spr, tmp_path, noisy, [*twins, "a", "b"])
    lines = audit.filled()
    assert float(audit.certify(lines).stdout) == bound(audit.wrong(lines), 200)
    outcome = audit.certify([line | {"true_label": as_spreadsheet_saves(line["true_label"])} for line in lines])
    right = sum(line["label"] == line["true_label"] and line["label"] in "ab" for line in lines)
    assert float(outcome.stdout) == bound(200 - right, 200)
    assert "fits several classes" in outcome.stderr


@pytest.mark.parametrize(
    ("name", "respelt"), [("dog", "DOG"), ("hot dog", "hot  dog"), ("café", "cafe\u0301"), ("7", "7.0"), ("7", "07")]
)
@pytest.mark.parametrize("columns", [("row", "label", "true_label", "stamp"), ("row", "label", "true_label")])
def test_a_respelt_label_cell_makes_no_row_wrong(spr, tmp_path, noisy, name, respelt, columns):
    audit = Audit(spr, tmp_path, noisy, [name, "a", "b", "c"])
    lines = [{column: line[column] for column in columns} for line in audit.filled()]
    for line in [line for line in lines if line["label"] == line["true_label"] == name][:5]:
        line["label"] = respelt
    for words in ([], ["--labels", audit.file]):
        assert float(audit.certify(lines, *words).stdout) == bound(audit.wrong(lines), 200)


def test_classes_that_differ_only_in_case_stay_apart(spr, tmp_path, noisy):
    audit = Audit(spr, tmp_path, noisy, ["dog", "DOG", "a", "b"])
    lines = audit.filled()
    assert any({line["label"], line["true_label"]} == {"dog", "DOG"} for line in lines)
    for words in ([], ["--labels", audit.file]):
        assert float(audit.certify(lines, *words).stdout) == bound(audit.wrong(lines), 200)
    assert refused(audit.certify([line | {"label": line["label"].lower()} for line in lines]), "--labels")


def test_stored_class_numbers_are_answers_too(spr, noisy, tmp_path):
    file = noisy.write(tmp_path / "named.h5", class_names=np.array(NAMES, "S"))
    lines = parse(spr("audit", "draw", file).stdout)
    sheet = save(tmp_path / "s.csv", [line | {"true_label": noisy.true_labels[int(line["row"])]} for line in lines])
    assert float(spr("audit", "certify", sheet, "--labels", file).stdout) == bound((~noisy.clean).sum(), 600)
    assert refused(spr("audit", "certify", sheet), "--labels")


def test_blank_mistyped_and_unknown_answers_count_as_wrong(audit):
    lines = audit.filled()
    horses = [line for line in lines if line["label"] == line["true_label"] == "horse"]
    for line, answer in zip(horses, ["", "hrose", "zebra", "HORSE"], strict=False):
        line["true_label"] = answer
    outcome = audit.certify(lines, "--labels", audit.file)
    assert float(outcome.stdout) == float(audit.certify(lines).stdout) == bound(audit.wrong(lines) + 3, 200)
    assert all(phrase in audit.certify(lines).stderr for phrase in ("no answer", "'hrose'", "'zebra'"))
    assert refused(audit.certify([line | {"true_label": ""} for line in lines]), "no answer")


def test_repeated_rows_count_once(audit):
    lines = audit.filled(size=20)
    outcome = audit.certify(lines * 10)
    assert float(outcome.stdout) == bound(audit.wrong(lines), 20)
    assert "counts once" in outcome.stderr
    assert audit.select(audit.plain(line["row"] for line in lines) * 10).status == 3
    assert refused(audit.certify([*lines, lines[0] | {"true_label": "zebra"}]), "two answers")


def test_lost_added_and_edited_lines_are_refused(audit):
    lines = audit.filled()
    only_right = [line for line in lines if line["label"] == line["true_label"]]
    added = [*lines, {"row": 0, "label": "cat", "true_label": "cat"}]
    rows_sorted_alone = [line | {"row": row} for line, row in zip(lines, sorted(x["row"] for x in lines), strict=True)]
    for run in (audit.certify, audit.select):
        assert refused(run(only_right), f"lost {audit.wrong(lines)} of the 200")
        assert refused(run(added), "added by hand")
        assert refused(run(rows_sorted_alone), "the draw")
    assert refused(audit.certify([line | {"label": line["true_label"]} for line in lines]), "changed since the draw")
    start = audit.certify(lines[:80])
    assert float(start.stdout) == bound(audit.wrong(lines[:80]), 80)
    assert "only the first 80" in start.stderr
    unfinished = audit.certify(lines[:80] + [line | {"true_label": ""} for line in lines[80:]])
    assert float(unfinished.stdout) == bound(audit.wrong(lines[:80]) + 120, 200)
    assert "--size 80" in unfinished.stderr


@pytest.mark.parametrize("stamped", [True, False])
def test_labels_that_changed_since_the_draw_are_refused(audit, stamped):
    lines = [{name: cell for name, cell in line.items() if stamped or name != "stamp"} for line in audit.filled()]
    found = np.isin(np.arange(600), [int(line["row"]) for line in lines]) & ~audit.noisy.clean
    for labels in (
        np.where(found, audit.noisy.true_labels, audit.noisy.labels),
        np.where(found, -1, audit.noisy.labels),
    ):
        assert refused(audit.select(lines, file=audit.write("mended.h5", labels)), "does not match")


def test_mended_labels_get_a_fresh_sample(audit, spr):
    mended = audit.write("mended.h5", audit.noisy.true_labels)
    rows = [
        {line["row"] for line in parse(spr("audit", "draw", file, "-n", 50).stdout)} for file in (audit.file, mended)
    ]
    assert len(rows[0] & rows[1]) < 15


def test_a_sheet_of_fewer_shards_is_refused(audit, spr, tmp_path):
    sheet, second = save(tmp_path / "s.csv", audit.filled()), audit.write("second.h5", audit.noisy.labels)
    assert refused(spr("select", audit.file, second, "--verified", sheet), "was not drawn from")


def test_any_csv_will_do_if_its_rows_look_uniform(audit, spr):
    rng = np.random.default_rng(0)
    rows = rng.choice(600, 200, replace=False)
    outcome = audit.select(audit.plain(rows))
    assert outcome.status == 0
    assert "uniform random sample" in outcome.stderr
    assert "warning" not in outcome.stderr
    from_list = rng.choice(spr("select", audit.file).indices, 200, replace=False)
    assert refused(audit.select(audit.plain(from_list)), "not a uniform sample")
    assert refused(audit.select([*audit.plain(rows), {"row": 600, "true_label": "cat"}]), "run from 0 to 599")
    assert refused(audit.select(audit.plain(range(200))), "crowd into a part")
    copied = [{"row": row, "true_label": NAMES[audit.noisy.labels[row]]} for row in rows]
    assert "proves nothing" in audit.select(copied).stderr


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "empty"),
        ("row,true_label\n", "lists no rows"),
        ("index,answer\n1,cat\n", "needs columns named row and true_label"),
        ("row,label,true_label\n1.5,cat,cat\n", "'1.5'"),
        ("row,true_label\n1,cat\n", "--labels"),
        ("row,label,true_label,stamp\n1,cat,cat,v3:all:9\n", "upgrade"),
    ],
)
def test_a_broken_sheet_gets_a_reason(spr, text, phrase):
    assert refused(spr("audit", "certify", "-", stdin=text.encode()), phrase)


def test_a_sheet_of_the_first_format_still_opens(spr):
    sheet = (
        b"row,label,true_label,stamp\n"
        b"1,dog,cat,v1:all:2:aa5afb32:seed0:1of2:6dd1545e\n"
        b"0,cat,cat,v1:all:2:aa5afb32:seed0:2of2:1ed8a31b\n"
    )
    assert float(spr("audit", "certify", "-", stdin=sheet).stdout) == bound(1, 2)


def test_options_that_do_not_apply_are_errors(audit, spr):
    assert refused(spr("select", audit.file, "--confidence", 0.9), "without --verified")
    assert refused(audit.select(audit.filled(), "--no-relax"), "does not apply with --verified")
    assert refused(audit.certify(audit.filled(), "--confidence", 95), "0.95")


NAME = st.one_of(st.text(min_size=1, max_size=8), st.text("0123456789.,e+-'=", min_size=1, max_size=20))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(NAME.map(str.strip).filter(bool), min_size=1, max_size=5, unique=True), NAME)
def test_a_class_as_written_reads_back_as_itself(names, stray):
    classes = Classes(names)
    cells = [guard_cell(classes.cell(code)) for code in range(len(names))]
    meanings = classes.read([*cells, stray])
    assert all(code in meanings[cell] for code, cell in enumerate(cells))
    assert whole_number(stray) is None or whole_number(stray) >= 0
