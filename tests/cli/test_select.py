import csv
import io
import json
import shlex
from dataclasses import replace

import h5py
import numpy as np
import pytest

from spr_cli.core.labels import Labels
from spr_cli.ranking.decision import Cut, Scores
from spr_cli.reports import score_table
from spr_cli.selection.methods import lost_classes

TEXT = h5py.string_dtype()


def read_table(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode(), newline="")))


@pytest.fixture
def gappy(noisy):
    """Rows 0 to 9 have no label, row 10 is a class of its own, and row 11 holds a NaN."""
    labels, features = noisy.labels.copy(), noisy.features.copy()
    labels[:10], labels[10], features[11, 0] = -1, 9, np.nan
    return replace(noisy, labels=labels, features=features)


def test_the_sample_gives_a_clean_list_and_a_true_report(spr, sample, tmp_path):
    done = spr("select", sample, "--truth", f"{sample}:true_labels", "--report", tmp_path / "r.json")
    with h5py.File(sample) as file:
        labels, clean = file["labels"][:], file["labels"][:] == file["true_labels"][:]
    kept, report = done.indices, json.loads((tmp_path / "r.json").read_text())
    precision, recall = clean[kept].mean(), clean[kept].sum() / clean.sum()
    assert done.stdout == "".join(f"{row}\n" for row in np.unique(kept))
    assert precision >= 0.9
    assert recall >= 0.9
    assert (report["rows"], report["classes"], report["selected"], report["q"]) == (3000, 10, len(kept), 0.1)
    assert (report["fsr"], report["recall"]) == pytest.approx((1 - precision, recall))
    assert report["f_score"] == pytest.approx(2 / (1 / precision + 1 / recall))
    assert [entry["selected"] for entry in report["per_class"]] == np.bincount(labels[kept]).tolist()
    assert report["per_class"][0]["label"] == "t-shirt"
    assert "spr audit" in report["audit"]
    assert report["assumption"] in " ".join(done.stderr.split())
    assert f"Kept {len(kept):,} of 3,000" in done.stderr
    assert f"FSR {1 - precision:.1%}" in done.stderr


def test_truth_is_never_picked_up_unasked_and_never_changes_the_list(spr, noisy_file, tmp_path):
    plain = spr("select", noisy_file, "--report", tmp_path / "r.json")
    assert not {"fsr", "precision", "recall", "f_score"} & json.loads((tmp_path / "r.json").read_text()).keys()
    assert spr("select", noisy_file, "--truth", ":true_labels").raw == plain.raw


@pytest.mark.afresh
def test_the_reported_command_repeats_the_run(spr, noisy, tmp_path):
    path, report = noisy.write(tmp_path / "it's here.h5"), tmp_path / "r.json"
    first = spr("select", path, "--q", 0.05, "--seed", 3, "--report", report)
    written = report.read_bytes()
    assert spr(*shlex.split(json.loads(written)["command"])[1:]) == first
    assert report.read_bytes() == written


def test_quiet_success_prints_nothing_but_warnings(spr, noisy_file, gappy, tmp_path):
    assert spr("select", noisy_file, "--quiet").stderr == ""
    lines = spr("select", gappy.write(tmp_path / "g.h5"), "--quiet", "--skip-bad-rows").stderr.splitlines()
    assert lines
    assert all(line.startswith("warning: ") for line in lines)


def test_every_format_holds_the_same_list(spr, noisy_file, tmp_path):
    printed = spr("select", noisy_file)
    for name in ("a.txt", "a.csv", "a.NPY", "a.h5"):
        assert spr("select", noisy_file, "--out", tmp_path / name).raw == b""
    assert (tmp_path / "a.txt").read_bytes() == (tmp_path / "a.csv").read_bytes() == printed.raw
    assert np.array_equal(np.load(tmp_path / "a.NPY"), printed.indices)
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(file["indices"], printed.indices)
    assert spr("select", noisy_file, "-0").raw == printed.raw.replace(b"\n", b"\0")


def test_scores_and_the_inverse_account_for_every_stored_row(spr, gappy, tmp_path, monkeypatch):
    monkeypatch.setattr(score_table, "BLOCK_ROWS", 7)
    words = ("select", gappy.write(tmp_path / "g.h5"), "--skip-bad-rows")
    kept = spr(*words, "--scores", tmp_path / "s.csv").indices.tolist()
    *rejected, last = spr(*words, "--invert", "--scores", tmp_path / "s.h5").indices.tolist()
    table = read_table(tmp_path / "s.csv")
    assert list(table[0]) == ["row", "label", "selected", "p_clean", "suggested_label", "status"]
    assert [line["row"] for line in table] == [str(row) for row in range(600)]
    assert [line["status"] for line in table[:12]] == ["unlabelled"] * 10 + ["undecided", "skipped"]
    assert {line["p_clean"] + line["suggested_label"] for line in table[:12]} == {""}
    assert [line["label"] for line in table] == [str(label).replace("-1", "") for label in gappy.labels]
    assert [row for row, line in enumerate(table) if line["selected"] == "1"] == kept
    assert (sorted(kept + rejected), last) == (list(range(12, 600)), 10)
    with h5py.File(tmp_path / "s.h5") as file:
        p_clean = file["p_clean"][:]
        assert np.array_equal(file["label"], gappy.labels)
        assert file["status"].asstr()[:].tolist() == [line["status"] for line in table]
        assert np.mean(file["suggested_label"][12:] == gappy.true_labels[12:]) > 0.9
    assert p_clean[12:] == pytest.approx([float(line["p_clean"]) for line in table[12:]], abs=1e-6)
    assert (np.diff(p_clean[rejected]) >= 0).all()


def test_scores_name_the_shard_and_the_row_within_it(spr, noisy, tmp_path):
    parts = {"a.h5": slice(0, 250), "b.h5": slice(250, 600)}
    for name, rows in parts.items():
        noisy.write(tmp_path / name, **{key: values[rows] for key, values in vars(noisy).items()})
    spr("select", *(tmp_path / name for name in parts), "--scores", tmp_path / "s.csv")
    places = [(line["file"], int(line["file_row"])) for line in read_table(tmp_path / "s.csv")]
    assert places == [
        (str(tmp_path / name), row) for name, size in (("a.h5", 250), ("b.h5", 350)) for row in range(size)
    ]


def test_ids_stand_in_for_indices(spr, noisy, tmp_path):
    ids = np.array([f"été/img {row}.jpg" for row in range(600)], TEXT)
    path = noisy.write(tmp_path / "a.h5", paths=ids)
    expected, words = ids[spr("select", path).indices].tolist(), ("select", path, "--ids", f"{path}:paths")
    assert spr(*words, "--scores", tmp_path / "s.csv").stdout.splitlines() == expected
    assert [line["id"] for line in read_table(tmp_path / "s.csv")] == ids.tolist()
    assert spr(*words, "-0").stdout.split("\0") == [*expected, ""]
    spr(*words, "--out", tmp_path / "o.npy")
    assert np.load(tmp_path / "o.npy").tolist() == expected
    spr(*words, "--out", tmp_path / "o.h5", "--scores", tmp_path / "s.h5")
    with h5py.File(tmp_path / "o.h5") as listed, h5py.File(tmp_path / "s.h5") as scores:
        assert listed["ids"].asstr()[:].tolist() == expected
        assert scores["id"].asstr()[:].tolist() == ids.tolist()


def test_ids_in_a_csv_list_stay_one_cell_of_text(spr, noisy, tmp_path):
    path = noisy.write(tmp_path / "a.h5", ids=np.array([f"=f({row},1)" for row in range(600)], TEXT))
    spr("select", path, "--ids", ":ids", "--out", tmp_path / "o.csv")
    cells = list(csv.reader((tmp_path / "o.csv").read_text().splitlines()))
    assert cells == [[f"'=f({row},1)"] for row in spr("select", path).indices]


def test_ids_that_would_name_other_rows_are_caught(spr, noisy, tmp_path):
    def select(fifth, *more):
        ids = np.array([fifth if row == 5 else f"n{row}" for row in range(600)], TEXT)
        return spr("select", noisy.write(tmp_path / "a.h5", ids=ids), "--ids", ":ids", *more)

    assert "row 5 holds a line break; add -0" in select("a\nb").stderr
    assert select("a\nb", "-0").status == 0
    assert "row 5 is empty" in select("").stderr
    assert "repeat another row's identifier" in select("n6", "--quiet").stderr


def test_labels_stay_text_in_the_terminal_and_in_a_spreadsheet(spr, noisy, tmp_path):
    names = np.array(["=cmd()", "[red]x[/red]", "\x1b[2Jwiped", "+1"], TEXT)
    path = noisy.write(tmp_path / "[bold]\x1b[1m.h5", labels=names[noisy.labels])
    done = spr("select", path, "--scores", tmp_path / "s.csv")
    assert "\x1b" not in done.stderr
    assert r"[bold]\x1b[1m.h5" in done.stderr
    assert sum(name in done.stderr for name in ("=cmd()", "[red]x[/red]", r"\x1b[2Jwiped", "+1")) >= 3
    assert {line["label"] for line in read_table(tmp_path / "s.csv")} == {"'=cmd()", *names[1:]}


def test_the_commonest_confusion_is_the_planted_one(spr, make_noisy, tmp_path):
    data = make_noisy(rows=1200, noise=0.03, spread=4)
    data.labels[np.flatnonzero(data.true_labels == 2)[:80]] = 0
    done = spr("select", data.write(tmp_path / "a.h5"), "--report", tmp_path / "r.json")
    top = json.loads((tmp_path / "r.json").read_text())["confusions"][0]
    assert (top["label"], top["suggested_label"]) == ("0", "2")
    assert f"0 -> 2 ({top['rows']})" in done.stderr


@pytest.mark.parametrize(
    ("spread", "limit", "status", "cause"),
    [
        (0, (), 3, "do not predict"),
        (3, ("--q", 0.0001), 3, "smallest q"),
        (3, ("--max-noise", 0.05), 4, "--max-noise 0.05"),
        (3, ("--min-selected", 590), 4, "--min-selected 590"),
        (3, ("--min-selected", 0.95), 4, "--min-selected 0.95"),
    ],
)
def test_a_refusal_writes_only_the_report(spr, make_noisy, tmp_path, spread, limit, status, cause):
    data = make_noisy()
    features = data.features if spread else np.random.default_rng(1).standard_normal((600, 8))
    path, out = data.write(tmp_path / "a.h5", features=features), tmp_path / "clean.txt"
    out.write_text("earlier\n")
    done = spr("select", path, *limit, "--out", out, "--scores", tmp_path / "s.csv", "--report", tmp_path / "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.status == report["exit_status"] == status
    assert cause in report["refusal"]
    assert report["refusal"] in done.stderr
    assert out.read_text() == "earlier\n"
    assert not (tmp_path / "s.csv").exists()
    assert spr("select", path, *limit, "--invert").raw == b""


def test_limits_that_hold_change_nothing(spr, noisy_file):
    plain = spr("select", noisy_file)
    assert spr("select", noisy_file, "--max-noise", 0.3, "--min-selected", len(plain.indices)) == plain


@pytest.mark.parametrize(
    "words",
    [
        "--method spr --keep 0.6 --penalty l1 --ridge 0.1 --dims 4 --no-intercept",
        "--method knockoffs --q 0.2 --knockoff confident --level plain --per-class --no-relax --pieces",
    ],
)
def test_the_published_methods_give_the_same_kinds_of_output(spr, noisy, noisy_file, tmp_path, words):
    done = spr("select", noisy_file, *words.split(), "--report", tmp_path / "r.json", "--scores", tmp_path / "s.csv")
    report = json.loads((tmp_path / "r.json").read_text())
    expected = {
        "spr": {"keep": 0.6, "penalty": "l1", "ridge": 0.1, "dims": 4, "intercept": False},
        "knockoffs": {"q": 0.2, "knockoff": "confident", "level": "plain", "per_class": True, "relax": False},
    }[report["method"]]
    assert expected.items() <= report["settings"].items()
    assert (report["selected"], report["estimated_fsr"]) == (len(done.indices), None)
    assert noisy.clean[done.indices].mean() > 0.9
    assert {line["p_clean"] for line in read_table(tmp_path / "s.csv")} == {""}


@pytest.mark.parametrize(
    "words",
    [
        "--keep 0.5",
        "--ridge 0",
        "--no-relax",
        "--no-intercept",
        "--q 0.1 --method spr",
        "--per-class --method spr",
        "--max-noise 0.5 --method spr",
        "--min-confidence 0 --method knockoffs",
        "--assume hard-rows --method knockoffs",
    ],
)
def test_an_option_of_another_method_is_an_error(spr, noisy_file, words):
    done = spr("select", noisy_file, *words.split())
    assert (done.status, done.raw) == (2, b"")
    assert f"{words.split()[0]} does not apply" in done.stderr


def test_a_class_that_the_features_cannot_tell_apart_gets_a_warning(spr, make_noisy, tmp_path):
    data = make_noisy(rows=2000, noise=0.1, spread=4)
    hidden = np.flatnonzero(data.true_labels == 0)[:60]
    data.labels[hidden] = 7
    done = spr("select", data.write(tmp_path / "a.h5"), "--quiet")
    assert np.isin(hidden, done.indices).mean() < 0.5
    assert "lose most of their rows" in done.stderr
    assert "'7'" in done.stderr


def test_a_class_is_called_lost_only_beyond_what_its_noise_explains():
    labels = Labels(np.repeat([0, 1, 2, 3], 100), ("fine", "noisy", "lost", "tiny"))
    selected = np.tile(np.arange(100), 4) < np.array([90, 20, 20, 0])[labels.codes]
    noise = np.array([0.1, 0.8, 0.1, 0.0])
    scores = Scores("weighted", np.zeros(400), labels.codes == 3, class_noise_rates=noise)
    (warning,) = lost_classes(scores, Cut(selected), labels)
    assert "'lost' keeps 20 of 100" in warning
    assert not any(f"'{name}'" in warning for name in ("fine", "noisy", "tiny"))
