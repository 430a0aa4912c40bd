"""`spr export`, with each output read back by its format's own library."""

import datetime
import decimal
import json
import os
import subprocess
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from spr_cli.core.runtime import system
from spr_cli.data import open_dataset
from spr_cli.data.tables import table
from spr_cli.reports.files import targets

N = 60
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, 9)).astype(np.float32)
Y = np.arange(N) % 3
NAMES = np.array(["cat", "dög", "horse"])
FRAME = pd.DataFrame(
    {
        "image_id": [f"{k:03}" for k in RNG.permutation(N)],
        "text": [f'say "{k}",\nthen é' for k in range(N)],
        "big": np.arange(N) + 2**55,
        "flag": np.arange(N) % 2 == 0,
        "label": NAMES[Y],
        "embedding": list(X),
    }
)
LISTED = [40, 0, 1, 2, 7, 59]
ANSWERS = {1: "cat", 2: "horse", 7: "(no class)", 30: "dög", 31: "dög"}
KEPT, LABELS = [0, 1, 2, 30, 40, 59], ["cat", "cat", "horse", "dög", "dög", "horse"]
CODES = [0, 0, 2, 1, 1, 2]
OUTPUTS = ["parquet", "h5", "npz", "csv", "jsonl"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "BATCH_ROWS", 7)
    Path("list").write_text("\n".join(map(str, LISTED)))
    answer(ANSWERS)


def answer(answers):
    pd.DataFrame({"row": answers.keys(), "true_label": answers.values()}).to_csv("fixes.csv", index=False)


@pytest.fixture
def export(spr):
    def run(source, out):
        Path("list").touch()  # newer than the data
        outcome = spr("export", *source.split(), "--list", "list", "--trusted", "fixes.csv", "--out", out)
        assert (outcome.status, outcome.raw) == (0, b""), outcome.stderr
        return outcome

    return run


def save(frame, name):
    frame = frame.reset_index(drop=True)
    arrays = {key: np.array(column.tolist()) for key, column in frame.items()}
    listed = frame.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
    match name.rpartition(".")[2]:
        case "parquet":
            frame.to_parquet(name, row_group_size=25)
        case "arrow":
            frame.to_feather(name)
        case "csv" | "gz":
            listed.to_csv(name, index=False)
        case "jsonl":
            Path(name).write_text("".join(json.dumps(record) + "\n" for record in listed.to_dict("records")))
        case "npz":
            np.savez_compressed(name, **arrays)
        case "h5":
            with h5py.File(name, "w") as file:
                for key, array in arrays.items():
                    file[key] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
    return name


def load(name):
    match name.rpartition(".")[2]:
        case "parquet":
            return pq.read_table(name).to_pydict()
        case "csv":
            frame = pd.read_csv(name, dtype={"image_id": str}, converters={"embedding": json.loads})
            return frame.to_dict("list")
        case "jsonl":
            records = list(map(json.loads, Path(name).read_text().splitlines()))
            return {key: [record[key] for record in records] for key in records[0]}
        case "npz":
            return {key: array.tolist() for key, array in np.load(name).items()}
    with h5py.File(name) as file:
        return {k: (data.asstr() if data.dtype.kind in "OS" else data)[:].tolist() for k, data in file.items()}


def check(name, frame=FRAME):
    found, expected = load(name), frame.iloc[KEPT].assign(label=LABELS).to_dict("list")
    assert np.array_equal(np.float32(found.pop("embedding")), expected.pop("embedding"))
    assert found == expected
    assert {key: type(cells[0]) for key, cells in found.items()} == {k: type(v[0]) for k, v in expected.items()}


@pytest.mark.parametrize("source", [*OUTPUTS, "arrow", "csv.gz"])
def test_any_format_goes_to_any_other(export, source):
    save(FRAME, f"in.{source}")
    for out in (f"out.{suffix}" for suffix in OUTPUTS):
        assert "arning" not in export(f"in.{source}", out).stderr
        check(out)
        again = open_dataset([out])
        assert np.array_equal(np.float32(again.rows.read(0, 9)), X[KEPT])
        assert [again.labels.names[code] for code in again.labels.codes] == LABELS


@pytest.mark.parametrize("out", OUTPUTS)
def test_shards_of_several_formats_with_labels_in_another_file(export, out):
    data = FRAME[["image_id", "big", "embedding"]]
    shards = f"{save(data[:20], 'a.parquet')} {save(data[20:35], 'b.h5')} {save(data[35:], 'c.jsonl')}"
    rest = FRAME.drop(columns=["big", "embedding"])
    for labels in (rest.drop(columns="image_id"), rest.sample(frac=1, random_state=0)):
        export(f"{shards} --labels {save(labels, 'y.csv')}", f"out.{out}")
        check(f"out.{out}")


def test_parquet_keeps_every_type(export):
    kind = pa.dictionary(pa.int8(), pa.string(), ordered=True)
    columns = {
        "embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), 9),
        "label": pa.DictionaryArray.from_arrays(np.int8(2 - Y), [*NAMES[::-1], "unused"], ordered=True).cast(kind),
        "when": pa.array(range(N), pa.timestamp("ns", "Europe/Paris")),
        "price": [decimal.Decimal(k) / 4 for k in range(N)],
        "picture": [{"bytes": bytes([k, 0]), "tags": ["a"] * k} for k in range(N)],
        "gaps": pa.array([k or None for k in range(N)], pa.uint16()),
        "view": pa.array(map(str, range(N)), pa.string_view()),
    }
    pq.write_table(pa.table(columns, metadata={"made by": "me"}), "in.parquet")
    export("in.parquet", "out.parquet")
    before, after = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    rows = before.to_pylist()
    assert after.to_pylist() == [rows[k] | {"label": label} for k, label in zip(KEPT, LABELS, strict=True)]
    assert after["label"].chunk(0).dictionary.to_pylist() == ["horse", "dög", "cat", "unused"]
    for out in ("out.h5", "out.npz"):
        assert "'when', 'price', 'picture', so they are written as text" in export("in.parquet", out).stderr
        found = load(out)
        assert json.loads(found["picture"][1]) == {"bytes": "AQA=", "tags": ["a"]}
        assert np.array_equal(found["gaps"], [np.nan, *KEPT[1:]], equal_nan=True)


@pytest.mark.parametrize(
    "stored",
    [
        np.uint8([3, 9, 4]),
        np.float32([0, 1, 2]),
        np.eye(3, dtype=bool),
        np.strings.encode(NAMES),
        np.int16([[1], [2], [3]]),
    ],
)
def test_a_correction_has_the_labels_own_type(export, stored):
    np.savez("in.npz", features=np.float16(X).reshape(N, 3, 3), labels=stored[Y])
    given = open_dataset(["in.npz"]).given
    spelt = dict(zip(NAMES, (given.names[code] for code in given.codes), strict=False))
    answer({row: spelt.get(name, name) for row, name in ANSWERS.items()})
    export("in.npz", "out.npz")
    export("in.npz", "out.h5")
    with h5py.File("out.h5") as file:
        for found in (np.load("out.npz"), file):
            np.testing.assert_array_equal(found["labels"][:], stored[CODES], strict=True)
            np.testing.assert_array_equal(found["features"][:], np.float16(X).reshape(N, 3, 3)[KEPT], strict=True)


def test_a_column_vector_becomes_a_plain_column(export):
    np.savez("in.npz", features=X, labels=Y[:, None])
    answer({1: 0})
    export("in.npz", "out.csv")
    assert load("out.csv")["labels"] == [0, 0, 2, 1, 1, 2]


def test_dates_are_corrected_as_dates(export):
    days = [datetime.date(2020, 1, 1 + k) for k in range(3)]
    pq.write_table(pa.table({"embedding": list(X), "label": [days[k] for k in Y]}), "in.parquet")
    answer({1: "2020-01-03"})
    export("in.parquet", "out.parquet")
    assert load("out.parquet")["label"][:3] == [days[0], days[2], days[2]]


@pytest.mark.parametrize("out", ["h5", "npz", "parquet"])
def test_class_names_are_kept_and_may_be_answers(export, out):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("features", data=X.T, compression="gzip")
        file["labels"], file["class_names"], file["mean"] = np.int8(Y), [*NAMES.tolist(), "rare"], X[0, :5]
    answer(ANSWERS | {40: "rare"})
    assert "left out: mean" in export("in.h5", f"out.{out}").stderr
    assert load(f"out.{out}")["labels"] == [0, 0, 2, 1, 3, 2]
    again = open_dataset([f"out.{out}"])
    assert again.labels.names == (*NAMES, "rare")
    assert np.array_equal(again.rows.read(0, 9), X[KEPT])


def test_shards_that_number_classes_differently_are_written_by_name(export):
    np.savez("a.npz", features=X[:30], labels=Y[:30], class_names=NAMES)
    np.savez("b.npz", features=X[30:], labels=2 - Y[30:], class_names=NAMES[::-1])
    export("a.npz b.npz", "out.npz")
    assert load("out.npz") == {"features": X[KEPT].tolist(), "labels": LABELS}


def test_one_split_is_exported_without_the_other_or_padding(export):
    with h5py.File("in.h5", "w") as file:
        for split in ("train", "test"):
            file[f"{split}/x"], file[f"{split}/y"] = np.r_[X, 0 * X], np.r_[Y, Y]
            file[f"{split}/count"] = N
    answer({1: 0})
    export("in.h5:train", "out.npz")
    assert load("out.npz") == {"train/x": X[sorted(LISTED)].tolist(), "train/y": [0, 0, 2, 1, 1, 2]}


def test_bare_arrays_gain_names_and_their_ids(export):
    sparse.save_npz("x.npz", sparse.csr_matrix(X))
    np.save("y.npy", NAMES[Y])
    Path("ids.txt").write_text("\n".join(f"{k}.png" for k in range(N)))
    export("x.npz --labels y.npy --ids ids.txt", "out.h5")
    assert load("out.h5") == {"features": X[KEPT].tolist(), "labels": LABELS, "id": [f"{k}.png" for k in KEPT]}


def test_a_folder_of_partitions_keeps_its_column(spr):
    FRAME.to_parquet("parts", partition_cols=["label"], index=False)
    assert spr("export", "parts", "--list", "list", "--out", "out.parquet").status == 0
    expected = pd.read_parquet("parts").iloc[sorted(LISTED)]
    assert [load("out.parquet")[key] for key in ("text", "label")] == [list(expected.text), list(expected.label)]


def test_a_csv_column_is_of_numbers_only_if_every_cell_is(export):
    lines = [f"{k}.50,{k}.25,{k or 'NA'},{'n/k' if k == 45 else k},{NAMES[Y[k]]}" for k in range(N)]
    Path("in.csv").write_text("\n".join(["a,b,age,code,label", *lines]))
    export("in.csv:a,b", "out.csv")
    assert Path("out.csv").read_text().splitlines()[1:3] == ["0.50,0.25,NA,0,cat", "1.50,1.25,1,1,cat"]
    export("in.csv:a,b", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist()[0] == {
        "a": 0.5,
        "b": 0.25,
        "age": None,
        "code": "0",
        "label": "cat",
    }
    export("in.csv:a,b", "out.npz")
    assert (load("out.npz")["features"][1], load("out.npz")["feature_names"]) == ([1.5, 1.25], ["a", "b"])


def test_data_with_no_features_and_text_like_a_formula(export):
    texts = FRAME[["label"]].assign(text=["=1+1", "-0,5", "@SUM(A1)", *"x" * (N - 3)])
    assert "2 cells in 'text'" in export(save(texts, "in.parquet"), "out.csv").stderr
    assert load("out.csv") == {"label": LABELS, "text": ["'=1+1", "-0,5", "'@SUM(A1)", "x", "x", "x"]}


def test_ids_come_through_a_pipe_and_a_sheet(spr):
    pd.read_csv("fixes.csv").assign(row=list(FRAME.image_id[list(ANSWERS)])).to_csv(
        "fixes.csv", index=False, header=["id", "true_label"]
    )
    words = "--ids", ":image_id", "--list", "-", "--trusted", "fixes.csv", "--out", "out.parquet"
    outcome = spr("export", save(FRAME, "in.parquet"), *words, stdin="\n".join(FRAME.image_id[LISTED]).encode())
    assert "Wrote 6 of 60 rows" in outcome.stderr
    check("out.parquet")


@pytest.mark.parametrize("out", OUTPUTS)
def test_a_failure_leaves_the_old_file(spr, out):
    Path(f"out.{out}").write_text("old")
    words = "export", save(FRAME, "in.parquet"), "--out", f"out.{out}", "--list"
    answer({3: "cat", 4: "hrose"})
    misspelt, empty = spr(*words, "list", "--trusted", "fixes.csv"), spr(*words, "-")
    assert all(word in misspelt.stderr for word in ("Line 3", "'hrose'", "'horse'"))
    assert "empty" in empty.stderr

    pq.write_table(pa.table(FRAME), "in.parquet", row_group_size=25, compression="none", write_page_checksum=True)
    content = bytearray(Path("in.parquet").read_bytes())
    content[content.index(b'say "55"')] ^= 1
    Path("in.parquet").write_bytes(content)
    damaged = spr(*words, "list")
    assert "damaged" in damaged.stderr
    assert {misspelt.status, empty.status, damaged.status} == {2}
    assert Path(f"out.{out}").read_text() == "old"
    assert len(list(Path().iterdir())) == 4


def test_scores_as_parquet_equal_those_as_csv(spr, noisy):
    noisy.write("in.h5", labels=np.r_[-1, noisy.labels[1:]], ids=[f"p{k}" for k in range(600)])
    for name in ("s.csv", "s.parquet"):
        assert spr("select", "in.h5", "--ids", ":ids", "--scores", name).status == 0
    found = pd.read_parquet("s.parquet").astype({"selected": int})
    pd.testing.assert_frame_equal(found, pd.read_csv("s.csv"), check_dtype=False, atol=1e-6)


def test_the_commands_of_the_docs_run(sample):
    page = (sample.parents[1] / "docs" / "outputs.md").read_text(encoding="utf-8")
    Path("sample_data").symlink_to(sample.parent)
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    code = page.split("```sh")[1].split("```")[0]
    subprocess.run(["bash", "-eo", "pipefail", "-c", code], check=True, env=os.environ | path)
    with h5py.File(sample) as file:
        assert load("clean.h5")["labels"] == file["labels"][:][np.loadtxt("clean.txt", int)].tolist()
    assert list(load("clean.npz")) == ["features", "labels"]


def test_labels_never_replace_features_of_their_name(spr, noisy):
    Path("few.txt").write_text("1\n2\n5\n")
    Path("fix.csv").write_text(f"row,true_label\n2,{(noisy.labels[2] + 1) % 4}\n")
    rows, options = [1, 2, 5], ("--list", "few.txt", "--trusted", "fix.csv", "--out", "out.npz")
    expected = (noisy.labels[rows] + [0, 1, 0]) % 4
    np.savez("x.npz", noisy.features), np.savez("y.npz", noisy.labels, labels=noisy.true_labels + 10)
    np.savetxt("x.csv", noisy.features, delimiter=",")
    Path("y.csv").write_text("".join(f"T-{row},{label}\n" for row, label in enumerate(noisy.labels)))
    for data, labels, name in (("x.npz", "y.npz:arr_0", "arr_0"), ("x.csv", "y.csv:2", "features")):
        assert spr("export", data, "--labels", labels, *options).status == 0
        with np.load("out.npz") as file:
            np.testing.assert_array_equal(file[name], noisy.features[rows])
            np.testing.assert_array_equal(file["labels"], expected)
            assert len(set(file) - {"feature_names"}) == 3


def test_numbers_in_folder_names_stay_numbers_and_phone_numbers_stay_text(spr):
    rows = {"id": [0, 1, 2, 3], "phone": [f"+44123456{k}" for k in range(4)], "label": [0, 0, 1, 1]}
    pq.write_to_dataset(pa.table(rows | {"embedding": [[0.5, 1.5]] * 4}), "parts", partition_cols=["label"])
    pd.DataFrame(rows).to_csv("t.csv", index=False)
    for source in ("parts", "t.csv"):
        assert spr("export", source, "--list", "-", "--out", "out.parquet", stdin=b"0 1 2 3").status == 0
        assert pq.read_table("out.parquet", columns=list(rows)).to_pydict() == rows


def test_a_shard_of_class_numbers_and_one_of_names_give_names(spr):
    np.savez("a.npz", features=np.eye(4), labels=[0, 1, 0, 1], class_names=["cat", "dog"])
    np.savez("b.npz", features=np.eye(4), labels=["dog", "cat"] * 2)
    assert spr("export", "a.npz", "b.npz", "--list", "-", "--out", "out.npz", stdin=b"0 1 4 5").status == 0
    assert np.load("out.npz")["labels"].tolist() == ["cat", "dog", "dog", "cat"]


def test_hdf5_arrays_are_copied_wherever_their_bytes_lie(export):
    with h5py.File("other.h5", "w") as file:
        file["weights"] = -X
    with h5py.File("data.h5", "w", userblock_size=1024) as file:
        file["features"], file["labels"] = X.astype(">f4"), NAMES[Y].astype(h5py.string_dtype())
        file["linked"], file["cubes"] = h5py.ExternalLink("other.h5", "weights"), X.reshape(N, 3, 3) > 0
        file.create_dataset("packed", data=2 * X, compression="gzip")
        file.create_dataset("unset", (N,), "f4", fillvalue=1)
    export("data.h5:features", "out.npz")
    expected = {"features": X, "linked": -X, "cubes": X.reshape(N, 3, 3) > 0, "packed": 2 * X, "unset": np.ones(N)}
    with np.load("out.npz") as found:
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values[KEPT])


@pytest.mark.parametrize("sheet", ["row,true_label\n1,dög\n", "row,label,true_label\n1,dög,cat\n"])
def test_a_sheet_that_is_refused_names_its_guessed_encoding(spr, sheet):
    Path("fixes.csv").write_text(sheet, "mac_roman")
    words = "export", save(FRAME, "in.parquet"), "--list", "list", "--trusted", "fixes.csv", "--out", "out.csv"
    assert "as Windows-1252 text; if its names come out garbled, give --encoding" in spr(*words).stderr
    assert spr(*words, "--encoding", "mac_roman").status == 0


def test_the_stated_encoding_reaches_the_thread_that_reads(export):
    Path("data.json").write_text(json.dumps(FRAME[["text", "label"]].to_dict("list"), ensure_ascii=False), "cp437")
    export("data.json --encoding cp437", "out.csv")
    assert pd.read_csv("out.csv")["text"].tolist() == FRAME["text"][KEPT].tolist()


def test_the_disk_starts_on_a_large_file_before_it_is_whole(tmp_path, monkeypatch):
    sent, start = [], system.start_write_back
    monkeypatch.setattr(system, "start_write_back", lambda file: (sent.append(os.fstat(file).st_size), start(file)))
    monkeypatch.setattr(targets, "WRITE_BACK_BYTES", 4 << 20)
    target, piece = targets.FileTarget(tmp_path / "out"), RNG.bytes(2 << 20)
    for place in (0, 1, 4, 2, 3):
        target.stage().seek(place * len(piece))
        target.stage().write(piece)
        target.stage().flush()
    assert sent == [4 << 20, 10 << 20]
    target.flush()
    target.commit()
    assert (tmp_path / "out").read_bytes() == 5 * piece
