"""A vector inside a record is found, read and exported."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from source_tools import WORDS, X, check, in_empty_folder, raw, refused  # noqa: F401

from spr_cli.data import open_dataset

SHAPES = {
    "batch": lambda x: {"response": {"status_code": 200, "body": {"data": [{"index": 0, "embedding": x}]}}},
    "values": lambda x: {"predictions": [{"embeddings": {"statistics": {"tokens": 3}, "values": x}}]},
    "table": lambda x: {"embeddings": {"float": [x]}, "meta": {"box": [1.5, 2.5]}},
}


def records(shape="batch"):
    return [{"label": label} | SHAPES[shape](x.tolist()) for x, label in zip(X, WORDS, strict=True)]


def lines(items):
    return raw("a.jsonl", "".join(json.dumps(item) + "\n" for item in items))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_nested_vector_is_the_features(shape):
    check(lines(records(shape)), names=WORDS)
    parquet.write_table(pa.Table.from_pylist(records(shape)), "a.parquet")
    check("a.parquet", names=WORDS)


def test_a_failed_request_is_a_bad_row():
    items = records()
    items[0]["response"], items[7]["response"] = None, {"status_code": 429, "body": {"error": {"message": "slow"}}}
    assert open_dataset([lines(items)], skip_bad_rows=True).index.tolist() == [*range(1, 7), *range(8, len(X))]


@pytest.mark.parametrize("row", [0, 90])
def test_several_vectors_on_a_line_are_never_joined(row):
    items = records()
    items[row]["response"]["body"]["data"] *= 2
    refused(f"Row {row} of .* has 2 vectors", lines(items))


def test_a_column_at_the_top_comes_first():
    check(lines(item | {"emb": (-x).tolist()} for item, x in zip(records(), X, strict=True)), x=-X, names=WORDS)


@pytest.mark.parametrize("out", ["b.jsonl", "b.parquet", "b.npz", "b.csv"])
def test_an_export_keeps_the_features(spr, out):
    np.save("rows.npy", np.arange(1, 100))
    spr("export", lines(records()), "--list", "rows.npy", "--out", out)
    check(out, x=X[1:100], names=WORDS[1:100])
    assert out != "b.jsonl" or list(map(json.loads, open(out))) == records()[1:100]  # noqa: SIM115
