"""Each format, written by its own library."""

import bz2
import gzip
import json
import lzma
import pickle
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
from pyarrow import feather, parquet
from safetensors.numpy import save_file
from source_tools import NAMES, ROWS, WORDS, X, Y, check, h5, in_empty_folder, npy, raw, refused  # noqa: F401

from spr_cli.data import read_ids, read_truth
from spr_cli.data.tables import arrow

WHOLE = np.abs(X * 16)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", "f8", np.longdouble, "u1", ">i2", "i8", ml_dtypes.bfloat16])
def test_npy(dtype, order):
    check(npy("x.npy", WHOLE.astype(dtype, order)), labels=npy("y.npy", WORDS), x=WHOLE, names=WORDS)


def test_content_decides_and_not_the_extension():
    check(raw("a.csv", Path(h5()).read_bytes()))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("a.npz", X, Y)
    check("a.npz")
    save("a.npz", feats=np.asfortranarray(X), y=Y, class_names=NAMES, settings={"pickled": "and not needed"})
    assert "transposed" not in check("a.npz", names=WORDS).taken


def test_npy_records():
    records = np.zeros(ROWS, [("x", "f4", 20), ("y", "i2")])
    records["x"], records["y"] = X, Y
    check(npy("a.npy", records))


def test_npy_saved_batch_after_batch():
    with open("x.npy", "wb") as file:
        np.save(file, X)
        np.save(file, X)
    refused("several arrays", "x.npy", labels=npy("y.npy", Y))


def test_sparse_rows():
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_matrix(np.maximum(X, 0)))
    check("x.npz", labels=npy("y.npy", Y), x=np.maximum(X, 0))
    for matrix in (scipy.sparse.csc_matrix(X), scipy.sparse.csc_matrix(X.T), scipy.sparse.csr_matrix(X.T)):
        scipy.sparse.save_npz("x.npz", matrix)
        check("x.npz", labels="y.npy")
    scipy.sparse.save_npz("x.npz", scipy.sparse.coo_matrix(X))
    refused("tocsr", "x.npz", labels="y.npy")


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ml_dtypes.bfloat16])
def test_safetensors(dtype):
    save_file({"embeddings": X.astype(dtype), "labels": Y}, "a.st", {"class_names": json.dumps(NAMES.tolist())})
    check("a.st", names=WORDS)


def test_old_matlab():
    scipy.io.savemat("a.mat", {"fea": X, "gnd": Y + 1, "class_names": NAMES.astype(object)}, do_compression=True)
    check("a.mat", names=WORDS)
    scipy.io.savemat("a.mat", {"X": X.T, "labels": NAMES[Y]})
    check("a.mat", names=WORDS)


LISTS = {
    "list": lambda: pa.array(X.tolist()),
    "large": lambda: pa.array(list(X), pa.large_list(pa.float32())),
    "fixed halves": lambda: pa.FixedSizeListArray.from_arrays(pa.array(X.ravel().astype("f2")), 20),
    "tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 4, 5)),
    "nested": lambda: pa.array(X[:, None].tolist()),
}


@pytest.mark.parametrize("kind", LISTS)
def test_parquet_lists(kind, monkeypatch):
    monkeypatch.setattr(arrow, "PART_BYTES", 200)
    table = pa.table({"id": range(ROWS), "vec": LISTS[kind](), "label": pa.array(WORDS).dictionary_encode()})
    parquet.write_table(table, "a.parquet", row_group_size=25)
    check("a.parquet", names=WORDS)


def test_parquet_gaps():
    vectors = [*X[:-2].tolist(), X[-2].tolist(), None]
    parquet.write_table(pa.table({"embedding": vectors, "label": [*Y[:-2], None, 1]}), "a.parquet")
    refused("row 119", "a.parquet")
    check("a.parquet", skip_bad_rows=True, x=X[:-2], names=list(map(str, Y[:-2])))
    parquet.write_table(pa.table({"embedding": [*X[:-1].tolist(), [1.0]], "label": Y}), "a.parquet")
    refused("Row 119 .* has 1 values", "a.parquet")


def test_arrow_files_and_hugging_face_class_names():
    about = {"info": {"features": {"label": {"names": NAMES.tolist(), "_type": "ClassLabel"}}}}
    table = pa.table({"embedding": list(X), "label": Y}, metadata={"huggingface": json.dumps(about)})
    feather.write_feather(table, "a.feather", chunksize=50)
    with pa.ipc.new_stream("a.arrow", table.schema) as writer:
        writer.write_table(table, 50)
    check("a.feather", names=WORDS)
    check("a.arrow", names=WORDS)


WRITERS = {
    "csv": lambda frame: frame.to_csv("t"),
    "csv without index": lambda frame: frame.to_csv("t", index=False),
    "tsv": lambda frame: frame.to_csv("t", sep="\t", index=False),
    "european": lambda frame: frame.to_csv("t", sep=";", decimal=",", index=False, encoding="cp1252"),
    "parquet": lambda frame: frame.to_parquet("t", index=True),
    "json lines": lambda frame: frame.to_json("t", orient="records", lines=True),
    "json": lambda frame: frame.to_json("t", orient="records", indent=1),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "columns", [[str(k) for k in range(20)], [f"emb_{k}" for k in range(20)], "abcdefghijklmnopqrst"]
)
def test_a_column_for_each_feature(writer, columns):
    frame = pd.DataFrame(X, columns=list(columns)).assign(label=WORDS, true_label=Y, image_id=np.arange(ROWS)[::-1])
    WRITERS[writer](frame.assign(path=[f"{k}.jpg" for k in range(ROWS)]))
    dataset = check("t", names=WORDS)
    assert read_ids(":path", dataset)[7] == "7.jpg"


@pytest.mark.parametrize("writer", ["csv", "tsv", "json lines"])
@pytest.mark.parametrize("cells", [X.tolist(), list(X)], ids=["lists", "arrays"])
def test_a_list_in_each_cell(writer, cells):
    WRITERS[writer](pd.DataFrame({"text": "a, b", "embedding": cells, "label": Y}))
    check("t")


def test_a_list_that_printing_cut_short():
    pd.DataFrame({"embedding": [np.ones(2000)] * ROWS, "label": Y}).to_csv("t")
    refused("Line 2 .*cut short", "t")


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_savetxt(separator):
    np.savetxt("x.txt", X, delimiter=separator)
    check("x.txt", labels=npy("y.npy", Y))
    np.savetxt("both.txt", np.c_[X, Y], delimiter=separator, header="made in March")
    assert check("both.txt").taken.endswith("both.txt:21")
    check("both.txt", labels="y.npy")


def test_feature_columns_by_pattern_and_truth_among_them():
    frame = pd.DataFrame(X[:, :3], columns=["width", "weight", "age"]).assign(expert=Y[::-1], label=Y)
    frame.to_csv("t", index=False)
    dataset = check("t", x=np.c_[X[:, :3], Y[::-1]])
    with pytest.raises(ValueError, match="also taken as a feature"):
        read_truth(":expert", dataset)
    assert read_truth(":expert", check("t:w*,age", x=X[:, :3])).codes.tolist() == Y[::-1].tolist()


def test_a_word_among_the_features_names_its_line():
    frame = pd.DataFrame(X).astype(object).assign(label=Y)
    frame.iloc[100, 3] = "oops"
    frame.to_csv("t")
    refused("Line 102 of t has 'oops'", "t")


def test_json_documents():
    check(raw("a.json", json.dumps({"embeddings": X.tolist(), "labels": WORDS})), names=WORDS)
    check(raw("x.json", json.dumps(X.tolist())), labels=raw("y.json", json.dumps(Y.tolist(), indent=1)))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_as_a_whole(module):
    packed = module.compress(pd.DataFrame(X).assign(label=Y).to_csv().encode())
    check(raw("a.z", packed), travels=False)
    refused("truncated", raw("a.z", packed[:-20]))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_pickles_are_never_loaded():
    np.savez("a.npz", features=X, labels=np.array([Trap()] * ROWS))
    with zipfile.ZipFile("a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(Trap()))
    pickles = [raw(f"{protocol}.pkl", pickle.dumps({"x": Trap()}, protocol)) for protocol in range(6)]
    for name in ["a.npz", "a.pt", npy("a.npy", np.array(Trap())), *pickles]:
        refused("pickle.*python -c", name)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "write",
    [
        lambda: npy("it's.npy", np.array({"features": X, "labels": Y})),
        lambda: raw("a.pkl", pickle.dumps((X, Y.tolist()))),
        lambda: np.savez("a.npz", x=X, y=Y.astype(object)) or "a.npz",
    ],
)
def test_the_line_that_converts_a_pickle_works(write):
    words = shlex.split(refused("pickle", write()).partition("convert it with: ")[2])
    subprocess.run([sys.executable, *words[1:]], check=True)
    check("converted.npz")


@pytest.mark.parametrize(
    ("content", "match"),
    [
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><p>Not found", "web page"),
        (bytes(5000), "never written"),
        (X.tobytes(), "numpy.fromfile"),
    ],
    ids=range(6),
)
def test_files_that_hold_no_data(content, match):
    refused(match, raw("a.h5", content))


@pytest.mark.parametrize("kind", ["h5", "npy", "npz", "safetensors", "parquet", "mat"])
def test_truncated_files(kind):
    writers = {
        "h5": h5,
        "npy": lambda name: np.save(name, X),
        "npz": lambda name: np.savez(name, x=X),
        "safetensors": lambda name: save_file({"x": X}, name),
        "parquet": lambda name: parquet.write_table(pa.table({"x": list(X)}), name),
        "mat": lambda name: scipy.io.savemat(name, {"x": X}),
    }
    writers[kind](name := f"a.{kind}")
    content = Path(name).read_bytes()
    refused("truncated", raw(name, content[: len(content) // 2]), labels=npy("y.npy", Y))


def test_a_line_of_units_is_part_of_the_header():
    rows = pd.DataFrame(X[:, :3]).assign(label=Y).to_csv(header=False, index=False)
    assert check(raw("t", f"height,width,mass,label\ncm,cm,kg,\n{rows}"), x=X[:, :3]).stored_rows == ROWS


def test_a_table_of_several_blocks(monkeypatch):
    monkeypatch.setattr("spr_cli.data.tables.text.BLOCK_BYTES", 500)
    frame = pd.DataFrame(X).assign(label=Y)
    check(raw("t", frame.to_csv() + "\n\n"))
    check(raw("t", frame[["label", *range(20)]].to_csv(index=False)))
    check(raw("t", frame[:99].to_csv() + "\n" + frame[99:].to_csv(header=False)))
