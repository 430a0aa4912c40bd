"""Export changes nothing that it was not asked to. Each file is written and read by its format's own library."""

import base64
import csv
import datetime
import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spr_cli.core.labels import UNLABELLED
from spr_cli.core.text import could_evaluate
from spr_cli.data import open_dataset
from spr_cli.data.frames import as_source
from spr_cli.data.from_files import open_labels
from spr_cli.data.tables import table, text
from spr_cli.reports.export import export_rows

N = 24
X = np.random.default_rng(0).standard_normal((N, 4))
Y = np.arange(N) % 3
NAMES = np.array(["cat", "dog", "fox"])
OUTPUTS = ["parquet", "h5", "npz", "csv", "jsonl"]
PIECES = [
    " ",
    "  ",
    "a",
    "é猫",
    '"',
    ",",
    ";",
    "\t",
    "\r\n",
    "\n",
    "NA",
    "007",
    "1.10",
    "@you me",
    "- b",
    "'",
    "\\",
    "#",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "BATCH_ROWS", 5)
    monkeypatch.setattr(text, "BLOCK_BYTES", 900)


def export(sources, out, rows=range(N), codes=None, added=None, labels=None):
    given, said = open_labels(sources, labels=labels, unlabelled=None, ids=None), []
    if out is None:
        return export_rows(given, np.array(rows), codes, added)
    with open(out, "w+b") as file:
        export_rows(given, np.array(rows), codes, added, out=(file, Path(out).suffix), warn=lambda *m: said.extend(m))
    return " ".join(said)


def generated(rng):
    def words():
        return "".join(rng.choice(PIECES, rng.integers(4)))

    columns = {
        "whole": rng.integers(-(2**63), 2**63 - 1, N).tolist(),
        "unsigned": rng.integers(2**63, 2**64 - 1, N, np.uint64).tolist(),
        "real": (rng.standard_normal(N) * 10.0 ** rng.integers(-30, 30, N)).tolist(),
        "flag": (rng.random(N) < 0.5).tolist(),
        "words": [f"{words()}x{words()}" for _ in range(N)],
        "version": ["1.10", *rng.choice(["1.1", "2.0", "1.20", "3"], N - 1).tolist()],
        "code": ["007", *map(str, rng.integers(100, size=N - 1))],
        "gaps": [None if rng.random() < 0.3 else int(k) for k in rng.integers(-9, 9, N)],
        "tokens": [rng.integers(99, size=k % 4).tolist() for k in rng.permutation(N)],
        "raw": [b"\xff" + rng.bytes(k % 5).replace(b"\0", b"") for k in range(N)],
    }
    picked = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
    return {"emb": rng.standard_normal((N, 3)).tolist(), "label": NAMES[Y].tolist()} | picked


def as_held(name, cell, kind):
    """The conversions that the docs name."""
    if isinstance(cell, bytes) and kind in ("npz", "csv", "jsonl"):
        return base64.b64encode(cell).decode()
    if name == "tokens" and isinstance(cell, list) and kind in ("npz", "csv"):
        return json.dumps(cell)
    return cell


def save(columns, name):
    kind = name.rpartition(".")[2]
    held = {key: [as_held(key, cell, kind) for cell in cells] for key, cells in columns.items()}
    records = [dict(zip(held, row, strict=True)) for row in zip(*held.values(), strict=True)]
    if kind in ("parquet", "arrow", "frame"):
        data = pa.table({k: pa.array(v, pa.uint64() if k == "unsigned" else None) for k, v in held.items()})
        if kind == "frame":
            return as_source(data, "data"), held
        with (pq.ParquetWriter if kind == "parquet" else pa.ipc.new_file)(name, data.schema) as writer:
            writer.write_table(data, 7)
    elif kind == "csv":
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([held, *map(dict.values, records)])
    elif kind in ("json", "jsonl"):
        held["raw"] = [as_held("raw", cell, "jsonl") for cell in columns["raw"]]
        lines = [json.dumps(record | {"raw": raw}) for record, raw in zip(records, held["raw"], strict=True)]
        Path(name).write_text("\n".join(lines) if kind == "jsonl" else f"[{','.join(lines)}]")
    elif kind == "npz":
        np.savez(name, **{key: np.array(cells, float if key == "gaps" else None) for key, cells in held.items()})
    else:
        dtypes = {str: h5py.string_dtype(), bytes: h5py.string_dtype("ascii")}
        with h5py.File(name, "w") as file:
            for key, cells in held.items():
                dtype = {"gaps": float, "tokens": h5py.vlen_dtype(int)}.get(key, dtypes.get(type(cells[0])))
                file[key] = np.fromiter(map(np.int64, cells), dtype) if key == "tokens" else np.array(cells, dtype)
    return name, held


def load(name, like):
    """CSV has no types, and HDF5 has one for both text and bytes, so `like` tells what to expect."""
    if name.endswith("parquet"):
        return {key: [None if c != c else c for c in cells] for key, cells in pq.read_table(name).to_pydict().items()}
    if name.endswith("jsonl"):
        records = [json.loads(line, parse_constant=pytest.fail) for line in Path(name).read_bytes().splitlines()]
        return {key: [record[key] for record in records] for key in records[0]}
    if name.endswith("csv"):
        with open(name, newline="", encoding="utf-8") as file:
            found = {key: cells for key, *cells in zip(*csv.reader(file), strict=True)}
        return {
            key: cells if isinstance(like[key][0], str) else [json.loads(cell.lower() or "null") for cell in cells]
            for key, cells in found.items()
        }
    with np.load(name) if name.endswith("npz") else h5py.File(name) as file:
        found = {key: [getattr(cell, "tolist", lambda c=cell: c)() for cell in file[key][:]] for key in file}
    for key, cells in found.items():
        if isinstance(like.get(key, [0])[0], bytes):
            found[key] = list(map(bytes, cells))
        else:
            found[key] = [c.decode() if isinstance(c, bytes) else None if c != c else c for c in cells]
    return found


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [*OUTPUTS, "arrow", "json", "frame"])
def test_what_is_read_back_is_what_went_in(kind, seed):
    rng = np.random.default_rng([seed, *kind.encode()])
    source, held = save(generated(rng), f"in.{kind}")
    for out in OUTPUTS:
        rows = np.sort(rng.choice(N, 16, replace=False))
        codes = rng.integers(3, size=len(rows))
        export([source + ":emb"], f"out.{out}", rows, codes, {"p_clean": rows / 7}, labels=":label")
        expected = {key: [as_held(key, cells[row], out) for row in rows] for key, cells in held.items()}
        expected |= {"label": NAMES[codes].tolist(), "p_clean": (rows / 7).tolist()}
        expected["words"] = ["'" * (out == "csv" and could_evaluate(cell)) + cell for cell in expected["words"]]
        assert load(f"out.{out}", expected) == expected, out
        assert out in ("h5", "npz") or kind == "h5" or list(load(f"out.{out}", expected)) == list(expected)


@pytest.mark.parametrize("out", OUTPUTS)
@pytest.mark.parametrize("kind", ["words", "numbers", "one-hot", "csv", "one-hot columns", "jsonl", "category"])
def test_any_row_may_lose_its_label(kind, out):
    frame, source, labels = pd.DataFrame({"emb": X.tolist(), "label": NAMES[Y]}), "in.npz", None
    np.savez(source, emb=X, label={"numbers": np.uint8(Y), "one-hot": np.eye(3, dtype=int)[Y]}.get(kind, NAMES[Y]))
    if kind == "one-hot columns":
        frame[["emb"]].join(pd.get_dummies(NAMES[Y])).to_csv(source := "in.csv", index=False)
        labels = ":cat,dog,fox"
    elif kind == "csv":
        frame.to_csv(source := "in.csv", index=False)
    elif kind == "jsonl":
        frame.to_json(source := "in.jsonl", orient="records", lines=True)
    elif kind == "category":
        source = as_source(frame.astype({"label": "category"}), "data")
    codes = (np.arange(N) // 3) % 4 - 1
    assert UNLABELLED in codes
    export([source], f"out.{out}", codes=codes, labels=labels)
    if labels and out in ("h5", "npz"):
        found = np.transpose([load(f"out.{out}", {})[name] for name in NAMES])
        assert found.tolist() == (codes[:, None] == range(3)).tolist()
    else:
        assert open_dataset([f"out.{out}"], labels=labels).stored_labels.tolist() == codes.tolist()


def test_a_table_in_memory_with_further_columns():
    frame = pd.DataFrame(X).assign(label=pd.Categorical(NAMES[Y]), selected=1).set_axis(np.arange(N)[::-1] * 2)
    added = {"selected": Y > 0, "given_label": np.array([None, *NAMES[Y[1:]]], object)}
    found = export([as_source(frame, "data")], None, codes=2 - Y, added=added).to_pandas()
    expected = frame.rename(columns=str).rename(columns={"selected": "selected_2"}).astype({"label": object})
    pd.testing.assert_frame_equal(found.astype({"label": object}), expected.assign(label=NAMES[2 - Y], **added))
    assert found.label.dtype == frame.label.dtype


@pytest.mark.parametrize("out", ["parquet", "h5", "npz"])
@pytest.mark.parametrize("rows", [range(N), [0, 1, 3, 4, 6]])
def test_classes_keep_their_names(out, rows):
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": NAMES.tolist()}}}})}
    pq.write_table(pa.table({"emb": X.tolist(), "label": Y}, metadata=about), "a.parquet")
    np.savez("from_one.npz", features=X, labels=Y + 1, class_names=NAMES)
    np.savez("reversed.npz", label=2 - Y, class_names=NAMES[::-1])
    np.savez("unnamed.npz", label=2 - Y)
    with h5py.File("a.h5", "w") as file:
        file["features"], file["label"], file.attrs["class_names"] = X, Y, NAMES.tolist()
    for source, labels, names in (
        ("from_one.npz", None, NAMES[Y]),
        *((data, "reversed.npz", NAMES[Y]) for data in ("a.parquet", "a.h5")),
        *((data, "unnamed.npz", (2 - Y).astype(str)) for data in ("a.parquet", "a.h5")),
    ):
        export([source], f"out.{out}", rows, labels=labels)
        again = open_dataset([f"out.{out}"], is_batch=True).labels
        assert [again.names[code] for code in again.codes] == names[list(rows)].tolist()


def test_hdf5_keeps_its_types_and_attributes():
    arrays = {
        "train/features": X.astype(">f4"),
        "train/labels": Y.astype(h5py.enum_dtype({"cat": 0, "dog": 1, "fox": 2}, "i1")),
        "train/count": np.arange(N, dtype="u8") + 2**63,
        "train/waves": X[:, :2] + 1j / 3,
        "train/long": X[:, 0].astype(np.longdouble) / 3,
        "train/fixed": np.array([[b"\xff\0a", b""]] * N),
        "train/opaque": np.void([b"a\0\0"] * N),
    }
    with h5py.File("in.h5", "w") as file:
        file.update(arrays)
        file.create_dataset("train/pairs", (N,), h5py.vlen_dtype("i2"))
        for row in range(N):
            file["train/pairs"][row] = [row, 1]
        file.attrs["model"], file["train"].attrs["seed"], file["train/waves"].attrs["units"] = "é", 7, [b"a", b"b"]
    assert not export(["in.h5"], "out.h5", [1, 2, 9])
    with h5py.File("out.h5") as file:
        for name, array in arrays.items():
            np.testing.assert_array_equal(file[name][:], array[[1, 2, 9]], strict=True)
        assert h5py.check_vlen_dtype(file["train/pairs"].dtype) == "i2"
        assert [row.tolist() for row in file["train/pairs"]] == [[1, 1], [2, 1], [9, 1]]
        assert (file.attrs["model"], file["train"].attrs["seed"]) == ("é", 7)
        assert file["train/waves"].attrs["units"].tolist() == ["a", "b"]


@pytest.mark.parametrize("index", [pd.RangeIndex(100, 100 + 2 * N, 2), pd.RangeIndex(N, name="ticket"), X[:, 0]])
def test_a_pandas_index_is_kept(index):
    frame = pd.DataFrame({"emb": X.tolist(), "label": Y}, index)
    frame.iloc[:10].to_parquet("a.parquet"), frame.iloc[10:].to_parquet("b.parquet")
    export(["a.parquet", "b.parquet"], "out.parquet", [0, 7, 20])
    pd.testing.assert_index_equal(pd.read_parquet("out.parquet").index, frame.index[[0, 7, 20]], exact=False)


def test_types_that_are_easily_damaged():
    cubes = np.arange(N * 24.0).reshape(N, 2, 3, 4)
    tensor = pa.fixed_shape_tensor(pa.float64(), (2, 3, 4), permutation=(2, 0, 1))
    columns = {
        "emb": pa.ListViewArray.from_arrays(4 * np.arange(N)[::-1], [4] * N, X.ravel()),
        "label": pa.DictionaryArray.from_arrays(np.uint32(Y), pa.array(NAMES, pa.string_view())),
        "cube": pa.ExtensionArray.from_storage(tensor, pa.FixedSizeListArray.from_arrays(cubes.ravel(), 24)),
        "meta": [{"score": float("nan")}] * N,
    }
    source = as_source(pa.table(columns), "data") + ":emb"
    for out in ("npz", "jsonl", "parquet"):
        export([source], f"out.{out}", [3, 8], np.array([1, 2]))
        found = load(f"out.{out}", {})
        assert (found["emb"], found["label"]) == (X[::-1][[3, 8]].tolist(), ["dog", "fox"])
        assert out == "parquet" or found["cube"] == cubes[[3, 8]].transpose(0, 3, 1, 2).tolist()
    assert pq.read_table("out.parquet")["cube"].chunk(0) == columns["cube"].take([3, 8])
    assert load("out.jsonl", {})["meta"] == [{"score": None}] * 2


def test_a_far_date_from_spark():
    data = pa.table({"emb": X.tolist(), "label": Y, "until": [datetime.datetime(9999, 12, 31)] * N})
    pq.write_table(data, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for out in OUTPUTS:
        export(["in.parquet"], f"out.{out}")
        assert str(load(f"out.{out}", {"emb": [0], "label": [0], "until": [""]})["until"][0]).startswith("9999-12-31")


def test_json_lines_keep_their_own_keys_and_types():
    more = [{}, {"a": None}, {"a": 1, "b": {"c": 1}}, {"a": 1.0, "b": {"d": [True, 2]}}, {"a": "1", "b": 10**30}]
    lines = [{"label": k % 3} | more[k % 5] for k in range(300)] + [{"label": 0, "late": "\ud800"}]
    Path("in.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    export(["in.jsonl"], "out.jsonl", range(len(lines)), labels=":label")
    assert Path("out.jsonl").read_text() == Path("in.jsonl").read_text()
    export(["in.jsonl"], "out.parquet", range(5), labels=":label")
    assert pq.read_table("out.parquet")["a"].to_pylist() == [None, "null", "1", "1.0", '"1"']


def test_features_in_text_become_numbers_however_they_are_spelt():
    Path("in.csv").write_text("a,b,version,label\n.5,1.50,1.10,x\n+2.,2.25,1.2,y\n")
    export(["in.csv"], "out.parquet", [0, 1])
    assert load("out.parquet", {}) == {"a": [0.5, 2], "b": [1.5, 2.25], "version": ["1.10", "1.2"], "label": ["x", "y"]}


def test_features_with_thousands_stay_features_and_codes_are_named():
    Path("in.csv").write_text('a,price,label\n0.5,"1,234.50",x\n1.5,87.25,y\n2.5,,y\n')
    assert not export(["in.csv"], "out.parquet", range(3))
    assert load("out.parquet", {})["price"] == [1234.5, 87.25, None]
    names, fractions = ",".join(f"f{k}" for k in range(9)), "0.5," * 8
    Path("in.csv").write_text(f"{names},label\n{fractions}01,x\n{fractions}12,y\n")
    assert "features 'f8' are written as text" in export(["in.csv"], "out.parquet", range(2))


def test_a_mark_in_doubt_stays_text():
    Path("in.csv").write_text("area;label\n1.588;x\n874;y\n")
    export(["in.csv"], "out.parquet", range(2))
    assert load("out.parquet", {})["area"] == ["1.588", "874"]


@pytest.mark.parametrize("labels", [None, "y.npy"])
def test_a_table_with_no_header_gains_no_row(labels):
    np.savetxt("in.txt", np.c_[np.tile(X, 2), Y][:, : 8 if labels else 9])
    np.save("y.npy", Y)
    export(["in.txt"], "out.csv", labels=labels)
    again = open_dataset(["out.csv"])
    assert (again.rows.read(0, N).tolist(), again.stored_labels.tolist()) == (np.tile(X, 2).tolist(), Y.tolist())


def test_categories_of_polars_within_lists_and_records():
    tags = pa.DictionaryArray.from_arrays(np.uint32(Y), pa.array(NAMES, pa.string_view()))
    inner = {
        "tags": pa.LargeListArray.from_arrays(range(N + 1), tags),
        "about": pa.StructArray.from_arrays([tags], "a"),
    }
    export([as_source(pa.table({"emb": X.tolist(), "label": Y} | inner), "data")], "out.parquet", [1, 5])
    found = load("out.parquet", {})
    assert (found["tags"], found["about"]) == ([["dog"], ["fox"]], [{"a": "dog"}, {"a": "fox"}])


def test_features_with_a_whole_number_that_a_float_would_round_stay_apart():
    hashes = (np.random.default_rng(0).integers(2**62, size=N) * 2 + 1).tolist()
    pq.write_table(pa.table({"a": X[:, 0], "b": X[:, 1], "hash": hashes, "label": Y}), "in.parquet")
    export(["in.parquet"], "out.npz")
    assert load("out.npz", {})["hash"] == hashes


@pytest.mark.parametrize(
    "cell", ["=a", " =1", "+1+1", "-A1*2", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", '@a b+HYPERLINK ("x")', "+Sheet1!A1"]
)
def test_what_a_spreadsheet_could_evaluate(cell):
    assert could_evaluate(cell)


@pytest.mark.parametrize(
    "cell",
    ["@you thanks!", "@you: hi (really)", "- first item", "---", "-", "+44 123 456", "-0,5", "a=b", "+1 to that"],
)
def test_what_it_could_not(cell):
    assert not could_evaluate(cell)
