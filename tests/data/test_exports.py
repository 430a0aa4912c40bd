"""Tables as data frames, Spark and other tools export them."""

import os
import shlex
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet
from source_tools import NUMBERS, ROWS, WORDS, X, Y, check, in_empty_folder, npy, raw, refused  # noqa: F401

from spr_cli.data import open_dataset, read_ids

SHUFFLED = np.random.default_rng(2).permutation(ROWS)
NARROW = pd.DataFrame(X[:, :3], columns=list("abc"))


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
def test_a_named_index_is_no_feature(write):
    frame = NARROW.assign(label=Y, customer=SHUFFLED, depth=X[:, 5])
    write(pa.table(frame.set_index(["customer", "depth"])), "a")
    assert read_ids(":customer", check("a", x=X[:, :3])).tolist() == list(map(str, SHUFFLED))
    write(pa.table(NARROW.assign(label=Y).set_index("label")), "a")
    check("a", x=X[:, :3])


def test_a_page_that_fails_its_checksum():
    table = pa.table({"features": list(X), "label": Y})
    parquet.write_table(table, "a", compression="none", use_dictionary=False, write_page_checksum=True)
    check("a")
    content = bytearray(Path("a").read_bytes())
    content[content.index(X[60].tobytes())] ^= 1
    refused("damaged.*checksum", raw("a", content))


def test_spark_vectors_dense_and_sparse():
    x = np.where(np.arange(ROWS)[:, None] % 3 == 0, np.maximum(X, 0), X)
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        if k % 3
        else {"type": 0, "size": 20, "indices": row.nonzero()[0].tolist(), "values": row[row != 0].tolist()}
        for k, row in enumerate(x)
    ]
    parquet.write_table(pa.table({"features": vectors, "label": Y * 1.0}), "a")
    check("a", x=x)
    sparing = [{key: value for key, value in vector.items() if value is not None} for vector in vectors]
    pd.DataFrame({"features": sparing, "label": Y}).to_json("a.json", orient="records", lines=True)
    check("a.json", x=x)
    parquet.write_table(pa.table({"features": [*vectors[:7], None, *vectors[8:]], "label": Y}), "a")
    refused("NaN.*7", "a")
    vectors[3]["indices"][0] = -1
    parquet.write_table(pa.table({"features": vectors, "label": Y}), "a")
    refused("index out of range", "a")


@pytest.mark.parametrize("view", [pa.ListViewArray, pa.LargeListViewArray])
def test_views(view):
    lists = view.from_arrays(20 * SHUFFLED, np.full(ROWS, 20), X.ravel())
    texts = {"title": [f"item {k}" for k in range(ROWS)], "kind": WORDS}
    feather.write_feather(pa.table({"emb": lists} | {k: pa.array(v, pa.string_view()) for k, v in texts.items()}), "a")
    check("a", x=X[SHUFFLED], names=WORDS)


def test_decimals_are_numbers():
    frame = NARROW.assign(b=[Decimal(float(value)) for value in X[:, 1]], label=[Decimal(f"{k}.00") for k in Y])
    frame.to_parquet("a")
    check("a", x=X[:, :3])


def convert(message, monkeypatch):
    _, _, code, name = shlex.split(message.partition("with: ")[2])
    monkeypatch.setattr("sys.argv", ["-c", name])
    exec(code, {})


@pytest.mark.parametrize("columns", [3, 20])
def test_libsvm_is_named_and_converted(columns, monkeypatch):
    from sklearn.datasets import dump_svmlight_file

    dump_svmlight_file(X[:, :columns], Y, "a.txt", comment="made at night")
    convert(refused("libsvm", "a.txt"), monkeypatch)
    check("converted.npz", x=X[:, :columns])


def test_arff_is_named_and_converted(monkeypatch):
    head = "% Pets\n\n@RELATION pets\n@attribute a real\n@attribute b real\n@attribute class {0,1,2,3}\n@data\n"
    rows = NARROW[["a", "b"]].assign(label=Y).to_csv(header=False, index=False)
    convert(refused("ARFF", raw("a.txt", head + rows)), monkeypatch)
    check("converted.csv", x=X[:, :2])


def test_zarr_is_named_and_converted(monkeypatch):
    import zarr

    zarr.save_group("a.zarr", features=X, labels=Y)
    convert(refused("Zarr", "a.zarr"), monkeypatch)
    check("converted.npz")


def test_a_vector_for_each_item_is_named_and_converted(monkeypatch):
    os.mkdir("items")
    for k, row in enumerate(X):
        npy(f"items/{k:03}.npy", row)
    refused("one vector of 20 numbers", "items/*.npy")
    convert(refused("one vector of 20 numbers", "items", labels=npy("y.npy", Y)), monkeypatch)
    assert read_ids(":ids", check("converted.npz", labels="y.npy"))[1] == "items/001.npy"


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_field_names_beyond_latin_1():
    records = np.zeros(ROWS, [("特征", "f4", 20), ("catégorie", "i8")])
    records["特征"], records["catégorie"] = X, Y
    check(npy("a.npy", records) + ":特征", labels=":catégorie")


def test_the_workspace_of_matlab_is_no_array():
    import scipy.io

    scipy.io.savemat("a.mat", {"X": X, "zzfunction_workspace__": np.ones(ROWS, "u1"), "kind": Y})
    check(raw("a.mat", Path("a.mat").read_bytes().replace(b"zzfunction", b"__function")))


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: str(list(row)),
        lambda row: str(tuple(row)),
        lambda row: str([f"tensor({value}, device='cuda:0')" for value in row]).replace('"', ""),
        lambda row: str(row.reshape(4, 5).tolist()),
        lambda row: str(row.reshape(2, 2, 5)),
        lambda row: repr(row[None]),
        lambda row: " ".join(map(str, row)).replace(".", ","),
        lambda row: "[" + "; ".join(map(str, row)).replace(".", ",") + "]",
    ],
    ids=["scalars", "tuple", "tensors", "nested", "printed", "batch of one", "decimal commas", "semicolons"],
)
def test_a_list_in_a_cell(spell):
    pd.DataFrame({"embedding": list(map(spell, X)), "label": Y}).to_csv("a.csv", index=False)
    check("a.csv")


def test_a_shuffled_index_in_text_is_no_feature():
    NARROW.assign(label=Y, customer=SHUFFLED + 500).set_index("customer").to_csv("a.csv")
    check("a.csv", x=X[:, :3])
    prices = np.random.default_rng(3).choice(10**6, ROWS, replace=False)
    NARROW.assign(label=Y, price=prices).set_index("price").to_csv("a.csv")
    check("a.csv", x=np.c_[prices, X[:, :3]])


@pytest.mark.parametrize("first", [[np.nan, *X[0, 1:].tolist()], [np.nan] * 20, []], ids=["one", "all", "empty"])
def test_nulls_that_open_an_embedding(first):
    frame = pd.DataFrame({"embedding": [first, *X[1:].tolist()], "label": Y})
    frame.to_json("a.jsonl", orient="records", lines=True)
    refused("NaN", "a.jsonl")
    check("a.jsonl", skip_bad_rows=True, x=X[1:], names=NUMBERS[1:])


@pytest.mark.parametrize("word", ["n/a", "", "#DIV/0!"])
def test_a_word_among_decimals_in_json_drops_no_feature(word):
    NARROW.assign(b=[*X[:7, 1].tolist(), word, *X[8:, 1].tolist()], label=Y).to_json("a", orient="records", lines=True)
    filled = X[:, :3].copy()
    filled[7, 1] = np.median(np.delete(X[:, 1], 7))
    dataset = open_dataset(["a"])
    np.testing.assert_array_equal(dataset.rows.read(0, len(X)), filled)
    assert [warning.kind for warning in dataset.warnings] == ["stray_cells"] * (word == "#DIV/0!")


def test_nested_lists_in_json():
    pd.DataFrame({"embedding": X[:, None].tolist(), "label": Y}).to_json("a.json", orient="records")
    check("a.json")


@pytest.mark.parametrize(
    "cell", ['{"choices": ["a", "b"]}', "{'choices': ['a']}", '[{"value": "a"}]', "['a', 'x']", "['a' 'b']", "{a,b}"]
)
def test_a_structure_among_the_labels_is_no_class(cell):
    pd.DataFrame({"label": [cell, *np.array(list("abcd"))[Y[1:]]]}).to_csv("y.csv", index=False)
    refused("several labels", npy("x.npy", X), labels="y.csv")


def test_intervals_are_classes():
    names = np.array(["[0,10]", "(10,20]", "(20,30]", "(none)"])[Y].tolist()
    check(npy("x.npy", X), labels=npy("y.npy", names), names=names)


@pytest.mark.parametrize("header", ["ticket_id,created_at,text,intent", "Ticket,Opened on,Subject,Queue"])
def test_an_obvious_header_draws_no_warning(header):
    queues = np.array(["billing", "login", "refund", "other"])[Y].tolist()
    rows = [f"T-{k},2026-03-{k % 28 + 1:02}T10:00,help with case {k},{queue}\n" for k, queue in enumerate(queues)]
    assert not check(npy("x.npy", X), labels=raw("y.csv", header + "\n" + "".join(rows)) + ":4", names=queues).warnings
    assert not check("x.npy", labels=raw("y.csv", "".join(rows)) + ":4", names=queues).warnings
    refused("119 labels", "x.npy", labels=raw("y.csv", header + "\n" + "".join(rows[1:])) + ":4")


def test_json_lines_under_another_line_are_not_cut_at_commas():
    lines = pd.DataFrame({"embedding": X.tolist(), "label": Y}).to_json(orient="records", lines=True)
    check(raw("a", "# made at night\n// by embed.py\n" + lines))
    refused("Line 1 .* JSON", raw("a", "Loading the model\n" + lines))


def test_a_stray_control_character_leaves_a_file_text():
    rows = "".join(f"{k},{label},a note\n" for k, label in enumerate(Y))
    check(npy("x.npy", X), labels=raw("y", "id,label,note\n" + rows.replace(" ", "\x07", 1)))
    refused("NUL bytes", "x.npy", labels=raw("y", "id,label,note\n" + rows.replace(" ", "\0", 1)))


def test_long_lines_of_json():
    frame = pd.DataFrame({"text": "a", "embedding": X.tolist(), "label": Y})
    frame.loc[0, "text"] = "word " * 60_000
    frame.to_json("a.jsonl", orient="records", lines=True)
    check("a.jsonl")
    frame.loc[0, "text"] = "word " * 1_000_000
    frame.to_json("a.jsonl", orient="records", lines=True)
    refused("line past the limit", "a.jsonl")
    lists = (f'"{key}": {frame[key].to_json(orient="values")}' for key in ("embedding", "label", "text"))
    check(raw("a.json", '{\n"note": "' + "a" * 300_000 + '",\n' + ",\n".join(lists) + "\n}"))


def test_whole_decimals_keep_their_digits():
    ids = [10**20 + k for k in range(ROWS)]
    whole = {"id": ids, "ticket": range(ROWS), "kind": Y.tolist()}
    NARROW.assign(**{name: list(map(Decimal, values)) for name, values in whole.items()}).to_parquet("a")
    assert read_ids(":id", check("a", x=X[:, :3])).tolist() == list(map(str, ids))


def test_times_are_not_libsvm():
    check(
        npy("x.npy", X),
        labels=raw("y", "".join(f"{label},2026-03-01 10:{k % 60:02}\n" for k, label in enumerate(Y))) + ":1",
    )


def test_one_feature_beside_vectors_of_its_size():
    npy("truth.npy", Y)
    check(npy("x.npy", X[:, 0].astype(float)), labels=npy("y.npy", Y), x=X[:, :1])


def test_a_note_in_brackets_is_no_list():
    NARROW.assign(label=Y, note="(none given)").to_csv("a.csv", index=False)
    check("a.csv", x=X[:, :3])
