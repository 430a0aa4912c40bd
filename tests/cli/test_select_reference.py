"""`spr select --reference`, and the figures for each of several files."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import spr_cli

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
EARLIER = 1000


@pytest.fixture(autouse=True)
def data(make_noisy, tmp_path, monkeypatch):
    """The new rows, with 20% noise. base.h5 has earlier ones, with their true labels."""
    monkeypatch.chdir(tmp_path)
    made = make_noisy(rows=EARLIER + 300, dims=40, classes=5, spread=5.0)
    save("base.h5", made.features[:EARLIER], made.true_labels[:EARLIER])
    return made.features[EARLIER:], made.labels[EARLIER:], made.true_labels[EARLIER:]


def save(name, features, labels, names=NAMES, **others):
    with h5py.File(name, "w") as file:
        file["features"], file["labels"], file["class_names"] = features, labels, names.astype("S")
        for key, values in others.items():
            file[key] = values
    return name


@pytest.fixture
def judge(spr):
    def run(features, labels, *options, names=NAMES, **others):
        batch = save("new.h5", features, labels, names, **others)
        done = spr("select", batch, "--reference", "base.h5", "--report", "r.json", "--scores", "s.csv", *options)
        return done, json.loads(Path("r.json").read_text()) if done.status != 2 else None

    return run


def scores():
    return list(csv.DictReader(Path("s.csv").read_text().splitlines()))


def test_only_the_batch_is_judged_and_an_ordinary_one_gets_no_warning(judge, data):
    x, y, truth = data
    done, report = judge(x, y, "--quiet", "--report", "r.html")
    assert (done.status, done.stderr) == (0, "")
    assert (y != truth)[done.indices].mean() <= 0.02
    assert len(done.indices) >= 0.9 * (y == truth).sum()
    assert (report["rows"], report["details"]["reference_rows"]) == (300, EARLIER)
    assert report["estimated_noise_rate"] == pytest.approx((y != truth).mean(), abs=0.03)
    assert "of 300 labelled rows" in Path("r.html").read_text(encoding="utf-8")


def test_the_gates_see_the_batch_alone(judge, data):
    x, y, truth = data
    assert judge(x, truth, "--max-noise", 0.05)[0].status == 0
    assert judge(x, y, "--max-noise", 0.05)[1]["refusal_kind"] == "too_noisy"
    done, report = judge(x, np.roll(y, 1))
    assert (done.status, done.stdout, report["refusal_kind"]) == (3, "", "no_better_than_chance")


def test_classes_are_matched_by_name(judge, data):
    x, y, _ = data
    assert judge(x, 4 - y, names=NAMES[::-1])[0].stdout == judge(x, y)[0].stdout
    done, report = judge(x, y, names=np.char.upper(NAMES))
    assert (done.status, report["refusal_kind"]) == (3, "no_known_class")
    assert "'ant', 'bee'" in report["refusal"]


@pytest.mark.parametrize("change", ["rotated", "normalised"])
def test_another_embedding_is_named(judge, data, change):
    x, y, _ = data
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((40, 40)))[0]
    done, report = judge((x + 2) @ turn if change == "rotated" else x / np.linalg.norm(x, axis=1)[:, None], y)
    assert (done.status, report["warning_kinds"], report["undecided_rows"]) == (3, ["other_model"], 300)


def test_another_width_is_an_error(judge, data):
    done, _ = judge(data[0][:, :30], data[1])
    assert done.status == 2
    assert "30 features" in done.stderr


def test_a_new_class_and_strange_rows_are_undecided(judge, data):
    x, y, _ = data
    x[:60, 30:] += 6
    y[:10] = 5
    _, report = judge(x, y, names=np.append(NAMES, "fox"))
    assert report["warning_kinds"] == ["new_classes", "unfamiliar_rows"]
    assert "'fox'" in report["warnings"][0]
    assert {line["status"] for line in scores()[:60]} == {"undecided"}
    assert report["undecided_rows"] <= 65


def test_a_batch_of_one_class_is_judged_and_the_shift_is_named(judge, data):
    x, _, truth = data
    rows = np.r_[np.flatnonzero(truth == 2), np.flatnonzero(truth == 4)[:5]]
    done, report = judge(x[rows], np.full(len(rows), 2))
    assert report["warning_kinds"] == ["class_shares_shifted"]
    assert "'cat' from" in report["warnings"][0]
    assert len(rows) - 10 <= len(done.indices)
    assert done.indices.max() < len(rows) - 5
    assert (report["classes"], scores()[-1]["suggested_label"]) == (1, "eel")


def test_one_row_gets_an_answer_or_a_reason(judge, data):
    x, _, truth = data
    assert judge(x[:1], truth[:1], "--report", "r.html")[0].stdout == "0\n"
    done, report = judge(x[:1], (truth[:1] + 1) % 5)
    assert (done.status, report["refusal_kind"]) == (3, "none_confident")


def test_answers_and_ids_are_about_the_batch(judge, data):
    x, y, truth = data
    ids = np.char.add("n", np.arange(300).astype(str))
    sample = np.random.default_rng(0).choice(300, 150, replace=False)
    Path("a.csv").write_text("id,true_label\n" + "".join(f"{ids[row]},{NAMES[truth[row]]}\n" for row in sample))
    for option, basis in (("--verified", "confident"), ("--trusted", "estimated")):
        done, report = judge(x, y, option, "a.csv", "--ids", ":key", key=ids.astype("S"))
        kept = np.isin(ids, done.stdout.split())
        assert (done.status, report["basis"]) == (0, basis)
        assert (kept == (y == truth))[sample].all()
        assert (y != truth)[kept].mean() <= 0.1


@pytest.mark.parametrize("options", [("--method", "spr"), ("--groups", ":labels")])
def test_options_that_do_not_apply(judge, data, options):
    done, _ = judge(*data[:2], *options)
    assert done.status == 2
    assert "does not apply" in done.stderr


def test_the_reference_is_never_overwritten_and_its_faults_name_it(judge, data):
    x, y, _ = data
    before = Path("base.h5").read_bytes()
    assert judge(x, y, "--out", "base.h5")[0].status == 2
    assert Path("base.h5").read_bytes() == before
    save("base.h5", x, np.roll(y, 1))
    done, _ = judge(x, y)
    assert done.status == 2
    assert "Nothing can be learnt from --reference" in done.stderr


def test_python_and_separate_labels_give_the_same(spr, judge, data):
    x, y, _ = data
    expected = judge(x, y)[0].indices.tolist()
    with h5py.File("base.h5") as file:
        earlier = file["features"][:], NAMES[file["labels"][:]]
    assert spr_cli.select(x, NAMES[y], reference=earlier).indices.tolist() == expected
    np.save("x.npy", earlier[0])
    np.save("y.npy", earlier[1])
    assert spr("select", "new.h5", "--reference", "x.npy", "--reference-labels", "y.npy").indices.tolist() == expected
    with pytest.raises(spr_cli.InputError, match="reference_labels can name"):
        spr_cli.select(x, y, reference=earlier[0])


def test_each_file_has_figures_and_a_bad_one_is_named(spr, data):
    x, _, truth = data
    save("good.h5", x[:200], np.r_[[-1] * 10, truth[10:200]])
    save("bad.h5", x[200:], np.roll(truth[200:], 1))
    done = spr("select", "base.h5", "good.h5", "bad.h5", "--report", "r.json", "--report", "r.html")
    report = json.loads(Path("r.json").read_text())
    files = report["per_file"]
    assert [(each["file"], each["rows"], each["labelled_rows"]) for each in files] == [
        ("base.h5", 1000, 1000),
        ("good.h5", 200, 190),
        ("bad.h5", 100, 100),
    ]
    assert [each["selected"] for each in files] == np.histogram(done.indices, [0, 1000, 1200, 1300])[0].tolist()
    assert files[1]["estimated_noise_rate"] < 0.05 < 0.6 < files[2]["estimated_noise_rate"]
    assert report["warnings"][report["warning_kinds"].index("worse_files")].startswith("bad.h5 keeps")
    assert any(line.split()[:2] == ["good.h5", "190"] for line in done.stderr.splitlines())
    assert '<section id="files">' in Path("r.html").read_text(encoding="utf-8")
    assert "keeps" not in spr("select", "base.h5", "good.h5", "--quiet").stderr


def test_the_same_columns_in_another_order_are_refused(spr, data):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame(data[0]).add_prefix("f")
    swapped = table[["f1", "f0", *table.columns[2:]]]
    table.assign(label=data[1]).to_csv("old.csv", index=False)
    swapped.assign(label=data[1]).to_csv("new.csv", index=False)
    for command, option in (("select", "--reference"), ("duplicates", "--against")):
        done = spr(command, "new.csv", option, "old.csv")
        assert done.status == 2
        assert f"{option} has the same columns in another order" in done.stderr
        assert spr(command, "old.csv", option, "old.csv").status == 0
    with pytest.raises(spr_cli.InputError, match="'f0' in the place of 'f1'"):
        spr_cli.select(swapped, data[1], reference=(table, data[1]))
