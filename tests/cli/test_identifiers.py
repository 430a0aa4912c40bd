"""Lists and sheets that name rows by identifier, and files that are joined by one."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from spr_cli.core.errors import InputError
from spr_cli.data import open_dataset, read_groups, read_ids, read_truth

N = 600
ORDER = np.random.default_rng(1).permutation(N)
TEXT_IDS = [f"pic {k}.png" for k in ORDER]
KINDS = {
    "text": TEXT_IDS,
    "awkward": [f'=a,"{k}";é' for k in ORDER],
    "padded": [f"{k:05}" for k in ORDER],
    "large": ORDER + 10**17,
    "like indices": ORDER,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(noisy):
    def write(ids=TEXT_IDS, name="image_id"):
        frame = pd.DataFrame({name: ids, "embedding": list(noisy.features), "label": noisy.labels})
        frame.assign(true_label=noisy.true_labels).to_parquet("t.parquet")
        frame.drop(columns="label").to_parquet("x.parquet")
        return frame.drop(columns="embedding")

    return write


def evaluate(spr, listed, *words):
    return spr("evaluate", listed, "--labels", "t.parquet", "--truth", ":true_label", "--quiet", *words)


def figures(outcome):
    assert outcome.status == 0, outcome.stderr
    return [json.loads(outcome.stdout)[key] for key in ("selected", "fsr", "recall")]


def refused(outcome, *words):
    return outcome.status == 2 and all(word in outcome.stderr for word in words)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("out", ["a.txt", "a.txt -0", "a.csv", "a.npy", "a.h5"])
def test_every_list_that_select_writes_reads_back(spr, table, kind, out):
    table(KINDS[kind])
    spr("select", "t.parquet", "--ids", ":image_id", "--scores", "s.csv", "--out", *out.split())
    np.save("rows.npy", pd.read_csv("s.csv").query("selected == 1").row)
    expected = figures(evaluate(spr, "rows.npy:row"))
    for listed in (out.split()[0], "s.csv"):
        outcome = evaluate(spr, listed, "--ids", ":image_id")
        assert (figures(outcome), outcome.stderr) == (expected, "")


def test_numbers_that_could_be_either_are_never_read_in_silence(spr, table):
    table(ORDER)
    Path("ids").write_text("\n".join(map(str, ORDER[:50])))
    Path("rows").write_text("\n".join(map(str, range(50))))
    assert refused(evaluate(spr, "ids"), "t.parquet:image_id", "--ids")
    assert refused(evaluate(spr, "rows", "--ids", ":image_id"), "rows:id or rows:row")
    plain = evaluate(spr, "rows")
    assert plain.stderr == ""
    for listed in ("rows:row", "ids:id", "ids"):
        assert figures(evaluate(spr, listed, "--ids", ":image_id")) == figures(plain)

    Path("unordered").write_text("\n".join(map(str, ORDER[49::-1])))
    assert "could also be" in evaluate(spr, "unordered").stderr

    table(np.arange(N) + 1)
    Path("middle").write_text("3\n4\n9\n")
    assert "could also be" in evaluate(spr, "middle").stderr
    assert "could be row indices too" in evaluate(spr, "middle", "--ids", ":image_id").stderr
    Path("rows").touch()
    assert evaluate(spr, "rows", "--ids", ":image_id").stderr == ""  # no identifier is 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [("gone\npic 1.png\n", "'gone'"), ("pic 1.png\ngone\n", "'gone'"), ("pic 1.png\npic 1.png\n", "repeated")],
)
def test_a_faulty_list_of_ids_is_refused(spr, table, text, cause):
    table()
    Path("list").write_text(text)
    assert refused(evaluate(spr, "list", "--ids", ":image_id"), cause)
    assert refused(evaluate(spr, "list"), "--ids")


def test_a_list_may_have_a_header_or_other_columns(spr, table):
    frame = table()
    Path("rows").write_text("\n".join(map(str, range(50))))
    for columns in (["image_id"], ["label", "image_id"]):
        frame[columns][:50].to_csv("list.csv", index=False)
        assert figures(evaluate(spr, "list.csv", "--ids", ":image_id")) == figures(evaluate(spr, "rows"))
    frame[:50].assign(row=range(1, 51)).to_csv("list.csv", index=False)
    assert refused(evaluate(spr, "list.csv", "--ids", ":image_id"), "different rows")


@pytest.mark.parametrize("kind", KINDS)
def test_a_sheet_may_name_rows_by_id(spr, table, noisy, kind):
    table(KINDS[kind])
    data = "t.parquet", "--ids", ":image_id"
    spr("select", *data, "--out", "clean.txt")
    assert spr("audit", "draw", *data, "--list", "clean.txt", "--out", "listed.csv").status == 0
    assert set(pd.read_csv("listed.csv").row) == set(spr("select", "t.parquet").indices)

    spr("audit", "draw", *data, "--size", 300, "--out", "both.csv")
    sheet = pd.read_csv("both.csv", dtype=str)
    sheet["true_label"] = noisy.true_labels[sheet.row.astype(int)]
    sheet.to_csv("both.csv", index=False)
    sheet.drop(columns="row").sort_values("id").to_csv("by_id.csv", index=False)
    sheet.drop(columns="row").rename(columns={"id": "Image ID"}).to_csv("own_name.csv", index=False)
    for command in (
        ["select", *data, "--verified"],
        ["audit", "certify", "--labels", *data],
        ["audit", "draw", *data, "--size", 400, "--answers"],
    ):
        outcomes = [spr(*command, name) for name in ("both.csv", "by_id.csv", "own_name.csv")]
        assert {(outcome.status, outcome.raw) for outcome in outcomes} == {(0, outcomes[0].raw)}
    own = spr("select", "t.parquet", "--verified", "by_id.csv")  # the data's own identifiers are found
    assert own.raw == spr("select", "t.parquet", "--verified", "both.csv").raw != b""
    assert refused(spr("audit", "draw", *data, "--out", "by_id.csv"), "300 answers")

    sheet.loc[[3, 4], "id"] = sheet.id[[4, 3]].to_numpy()
    sheet.to_csv("both.csv", index=False)
    assert refused(spr("select", *data, "--verified", "both.csv"), "Line 5 of both.csv", f"row {sheet.row[3]} ")


def kinds(read):
    return [warning.kind for warning in read.warnings]


@pytest.mark.parametrize("kind", KINDS)
def test_labels_in_another_order_are_matched_by_id(spr, table, kind):
    table(KINDS[kind]).sample(frac=1, random_state=0).to_csv("y.csv", index=False)
    joined = spr("select", "x.parquet", "--labels", "y.csv")
    assert joined.raw == spr("select", "t.parquet").raw
    assert "matched by image_id" in joined.stderr
    assert "arning" not in joined.stderr


def test_rows_and_lines_with_no_partner_are_counted(table, noisy):
    spare = pd.DataFrame({"image_id": ["gone 1", "gone 2"], "label": [0, 9]})
    pd.concat([spare, table()[3:][::-1]]).to_csv("y.csv", index=False)
    dataset = open_dataset(["x.parquet"], labels="y.csv")
    assert dataset.stored_labels.tolist() == [-1, -1, -1, *noisy.labels[3:]]
    assert dataset.labels.names == ("0", "1", "2", "3")
    counts = {warning.kind: warning.fields["count"] for warning in dataset.warnings}
    assert (counts["rows_without_partner"], counts["lines_without_partner"]) == (3, 2)


def test_one_id_may_repeat_but_not_with_two_labels(table, noisy):
    frame = table()
    pd.concat([frame[7:8].assign(label=None), frame, frame[:9]]).to_csv("y.csv", index=False)
    assert open_dataset(["x.parquet"], labels="y.csv").stored_labels.tolist() == noisy.labels.tolist()
    pd.concat([frame, frame[7:8].assign(label=9)]).to_csv("y.csv", index=False)
    with pytest.raises(InputError, match=f"'{TEXT_IDS[7]}' two labels, '{noisy.labels[7]}' and '9'"):
        open_dataset(["x.parquet"], labels="y.csv")


def test_shards_arrays_and_named_ids_are_joined_too(table, noisy):
    shuffled = table(name="sku").sample(frac=1, random_state=0)
    shuffled.to_csv("y.csv", index=False)
    np.save("x.npy", noisy.features)
    Path("ids.txt").write_text("\n".join(TEXT_IDS))
    shuffled.rename(columns={"sku": "file"}).to_csv("files.csv", index=False)
    for k, rows in enumerate([slice(0, 250), slice(250, N)]):
        with h5py.File(f"x-{k}.h5", "w") as file:
            file["features"], file["paths"] = noisy.features[rows], TEXT_IDS[rows]
        pd.read_csv("files.csv")[rows].to_json(f"y-{k}.jsonl", orient="records", lines=True)
    for sources, labels, ids in [
        (["x.parquet"], "y.csv", ":sku"),
        (["x.npy"], "files.csv", "ids.txt"),
        (["x-*.h5"], "files.csv", None),
        (["x-*.h5"], "files.csv", "files.csv:file"),
        (["x-*.h5"], "y-*.jsonl", ":paths"),
    ]:
        dataset = open_dataset(sources, labels=labels, ids=ids)
        assert (dataset.stored_labels.tolist(), kinds(dataset)) == (noisy.labels.tolist(), [])
        assert ids is None or dataset.given.ids.tolist() == TEXT_IDS


def test_truth_groups_and_other_ids_follow_the_join(spr, table, noisy):
    frame = table().assign(truth=noisy.true_labels, patient=np.arange(N) // 7, title=[f"t{k}" for k in range(N)])
    frame.sample(frac=1, random_state=0).to_csv("y.csv", index=False)
    frame.drop(columns="label").sample(frac=1, random_state=1).to_csv("more.csv", index=False)
    dataset = open_dataset(["x.parquet"], labels="y.csv")
    for file in ("y.csv", "more.csv"):
        assert read_truth(f"{file}:truth", dataset).codes.tolist() == noisy.true_labels.tolist()
        assert read_groups(f"{file}:patient", dataset).tolist() == list(map(str, frame.patient))
        assert read_ids(f"{file}:title", dataset).tolist() == list(frame.title)
    spr("select", "x.parquet", "--labels", "y.csv", "--out", "rows")
    apart = spr("evaluate", "rows", "--labels", "y.csv", "--truth", ":truth", "--ids", "x.parquet:image_id")
    assert figures(apart) == figures(evaluate(spr, "rows"))


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        (np.arange(N), {"annotation_id": np.arange(N) + 5}, []),
        (np.arange(N), {"annotation_id": ORDER}, ["ids_not_matched"]),
        (np.arange(N), {"image_id": np.arange(N) + 1}, ["ids_not_matched"]),
        (TEXT_IDS, {"image_id": [f"train/{name}" for name in TEXT_IDS]}, ["ids_not_matched"]),
        (np.arange(N) // 10, {"image_id": np.arange(N) // 10}, []),
    ],
)
def test_unrelated_or_repeating_ids_leave_the_order_alone(table, noisy, ours, theirs, said):
    table(ours)
    pd.DataFrame({**theirs, "label": noisy.labels}).to_csv("y.csv", index=False)
    dataset = open_dataset(["x.parquet"], labels="y.csv")
    assert (dataset.stored_labels.tolist(), kinds(dataset)) == (noisy.labels.tolist(), said)


def test_a_counter_in_both_files_yields_to_real_ids(table, noisy):
    frame = table().sample(frac=1, random_state=0)
    frame.assign(id=range(N)).to_csv("y.csv", index=False)
    pd.read_parquet("x.parquet").assign(id=range(N)).to_parquet("x.parquet")
    assert open_dataset(["x.parquet"], labels="y.csv").stored_labels.tolist() == noisy.labels.tolist()


def test_another_embedding_in_another_order_is_refused(spr, table):
    table()
    pd.read_parquet("x.parquet")[::-1].to_parquet("other.parquet", index=False)
    assert refused(spr("cv", "t.parquet", "--versus", "other.parquet"), "Row 0", TEXT_IDS[0], TEXT_IDS[-1])
    assert spr("cv", "t.parquet", "--versus", "x.parquet").status == 0


def test_shards_that_each_count_from_zero_are_matched_by_position(spr, noisy):
    for shard, rows in enumerate((slice(250), slice(250, 600))):
        np.savez(f"part{shard}.npz", features=noisy.features[rows], id=np.arange(len(noisy.labels[rows])))
    Path("y.csv").write_text("id,label\n" + "".join(f"{row},{label}\n" for row, label in enumerate(noisy.labels)))
    outcome = spr("select", "part0.npz", "part1.npz", "--labels", "y.csv")
    assert "starts again" in outcome.stderr
    assert outcome.stdout == spr("select", noisy.write("whole.h5")).stdout != ""


def test_probabilities_in_another_order_are_refused(spr, noisy):
    ids, chances = np.array([f"T-{row}" for row in range(600)]), 0.1 + 0.6 * np.eye(4)[noisy.true_labels]
    np.savez("data.npz", features=noisy.features, labels=noisy.labels, ids=ids)
    for order, status in ((np.arange(600), 0), (np.arange(600)[::-1], 2)):
        np.savez("p.npz", probs=chances[order], ids=ids[order])
        lines = (f"{ids[row]},{','.join(map(str, chances[row]))}\n" for row in order)
        Path("p.csv").write_text("id,0,1,2,3\n" + "".join(lines))
        for source in ("p.npz", "p.csv"):
            outcome = spr("select", "data.npz", "--probs", source)
            assert (outcome.status, "save both in one order" in outcome.stderr) == (status, bool(status))
