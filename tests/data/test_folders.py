"""A folder of parts is one table, with the columns that only its paths hold."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset as ds
from source_tools import ROWS, WORDS, X, Y, check, in_empty_folder, npy, raw, refused, spelled  # noqa: F401

from spr_cli.data import open_dataset, read_ids, read_labels, source_files

FRAME = pd.DataFrame({"id": range(ROWS), "embedding": list(X), "label": Y})


def parts(count=12, frame=FRAME, folder="out"):
    os.mkdir(folder)
    for k, rows in enumerate(np.array_split(range(ROWS), count)):
        frame.iloc[rows].to_parquet(f"{folder}/part-{k}.parquet")
    return folder


def test_parts_come_in_order_without_their_markers():
    parts()
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_metadata", "README.md", "clean.txt"):
        raw(f"out/{name}", "")
    assert read_ids(":id", check("out")).tolist() == list(map(str, range(ROWS)))
    check("out/:embedding", labels=":label")
    check("out", labels=parts(frame=FRAME[["label"]], folder="y"))
    assert len(read_labels("out").codes) == ROWS
    assert source_files("out")[2] == Path("out/part-2.parquet")


@pytest.mark.parametrize("labels", [WORDS, (5 * Y).tolist()], ids=["words", "numbers"])
@pytest.mark.parametrize("source", ["out", "out/label=*/*/*.parquet", "out/label=*"])
def test_labels_in_the_names_of_folders(labels, source):
    FRAME.assign(label=labels, site=Y % 2, day=np.arange(ROWS) % 2).to_parquet("out", partition_cols=["label", "day"])
    dataset = open_dataset([source])
    order = read_ids(":id", dataset).astype(int)
    check(source, x=X[order], names=[str(labels[k]) for k in order])
    assert read_ids(":day", dataset).astype(int).tolist() == (order % 2).tolist()
    assert source != "out" or order.tolist() == pd.read_parquet("out")["id"].tolist()


@pytest.mark.parametrize("kind", ["parquet", "csv", "arrow"])
def test_a_partition_is_no_feature_and_may_have_no_value(kind):
    labels = pd.array([None, None, *Y[2:]], "Int64")
    table = pa.table(pd.DataFrame(X[:, :3], columns=list("abc")).assign(id=range(ROWS), label=labels, year=2026))
    ds.write_dataset(table, "out", format=kind, partitioning=["year", "label"], partitioning_flavor="hive")
    dataset = open_dataset(["out"])
    order = read_ids(":id", dataset).astype(int)[dataset.index]
    assert sorted(order) == list(range(2, ROWS))
    check("out", x=X[order, :3], names=Y[order].astype(str).tolist())


def test_a_partition_of_an_unusual_name_is_not_passed_over():
    FRAME.drop(columns="label").assign(animal=WORDS, site=Y % 2).to_parquet("out", partition_cols=["animal"])
    refused("several pairs.*site.*animal", "out")
    assert spelled(open_dataset(["out"], labels=":animal").labels) == sorted(WORDS)


def test_hugging_face_lists_its_parts():
    os.mkdir("out")
    for name, rows in (("data-0", FRAME[:50]), ("data-1", FRAME[50:]), ("cache-1f88", FRAME)):
        with pa.ipc.new_stream(f"out/{name}.arrow", pa.table(rows).schema) as writer:
            writer.write(pa.table(rows))
    raw("out/state.json", json.dumps({"_data_files": [{"filename": f"data-{k}.arrow"} for k in range(2)]}))
    raw("out/dataset_info.json", "{}")
    check("out")


def test_a_part_of_text_with_no_rows():
    os.mkdir("out")
    raw("out/part-0.json", "")
    FRAME.to_json("out/part-1.json", orient="records", lines=True)
    assert [warning.kind for warning in check("out").warnings] == ["empty_shards"]


@pytest.mark.parametrize(
    ("files", "match"),
    [
        (["train-0.parquet", "test-0.parquet"], "not named as the parts of one table"),
        (["part-0.csv", "part-1.csv", "kept.parquet"], "not named as the parts of one table"),
        (["x.npy", "y.npy"], "not named as the parts of one table"),
        (["train/part-0.parquet", "test/part-0.parquet"], "name one, such as out/test"),
        (["a-00000-of-00003.parquet", "a-00002-of-00003.parquet"], "2 of 3 parts"),
        (["part-0.parquet", "_temporary/0"], "Run its writer to the end"),
        (["part-0.parquet", "_delta_log/0.json"], "Delta Lake"),
        (["cat/1.jpg", "dog/1.jpg"], "folder of images"),
        (["1.PNG", "2.PNG", "labels.csv"], "folder of images"),
        (["_SUCCESS"], "no data file"),
    ],
)
def test_folders_that_are_not_one_table(files, match):
    for name in files:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        raw(f"out/{name}", "content")
    refused(match, "out")


def test_labels_named_in_the_same_folder_are_no_feature():
    parts(3, pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=Y))
    check("out", labels="out:kind", x=X[:, :3])


def test_partitions_beside_labels_that_are_matched_by_position():
    FRAME[["embedding"]].assign(day=np.arange(ROWS) % 2).to_parquet("out", partition_cols=["day"])
    assert [warning.kind for warning in open_dataset(["out"], labels=npy("y.npy", Y)).warnings] == ["partition_order"]


def test_partitions_that_a_shell_has_listed():
    FRAME.assign(site=Y % 2).to_parquet("out", partition_cols=["label"])
    files, order = sorted(map(str, Path("out").glob("*/*"))), np.argsort(Y, kind="stable")
    check(*files, x=X[order], names=Y[order].astype(str).tolist())


@pytest.mark.parametrize("folder", ["lr=0.1", "target=pets", "run_id=3/seed=1"])
def test_a_folder_that_holds_the_whole_source_is_no_column(folder):
    os.makedirs(folder)
    frame = FRAME.rename(columns={"label": "animal"})
    frame.to_parquet(f"{folder}/data.parquet")
    frame[["id", "animal"]].to_csv(f"{folder}/y.csv", index=False)
    pd.get_dummies(Y).add_prefix("is_").to_csv(f"{folder}/flags.csv", index=False)
    check(f"{folder}/data.parquet")
    check(npy("x.npy", X), labels=f"{folder}/y.csv")
    check("x.npy", labels=f"{folder}/flags.csv", names=[f"is_{k}" for k in Y])
    os.rename(parts(2, frame), f"{folder}/fold=0")
    check(f"{folder}/fold=0")
    check(f"{folder}/fold=0/*.parquet")
    check(f"{folder}/fold=0/part-0.parquet", f"{folder}/fold=0/part-1.parquet")


def test_an_empty_file_of_labels_does_not_drop_its_shard():
    for name, rows in (("x0.npy", slice(60)), ("x1.npy", slice(60, None))):
        npy(name, X[rows])
    raw("x0.npy.txt", "\n".join(map(str, Y[:60])))
    raw("x1.npy.txt", "\n")
    refused("x1.npy.txt is empty", "x0.npy", "x1.npy", labels="*.txt")


def test_a_part_of_json_lines_with_one_row():
    os.mkdir("out")
    FRAME[:-1].to_json("out/part-0.json", orient="records", lines=True)
    FRAME[-1:].to_json("out/part-1.json", orient="records", lines=True)
    check("out")


def write(*names):
    for name, rows in zip(names, np.array_split(range(ROWS), len(names)), strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        FRAME.iloc[rows].to_parquet(name)


@pytest.mark.parametrize(
    ("log", "folder", "match"),
    [
        ("t/_delta_log/00000000000000000000.json", "t/day=1", "a Delta Lake table"),
        ("t/.hoodie/hoodie.properties", "t/2026/01", "a Hudi table"),
        ("t/metadata/v2.metadata.json", "t/data/day=1", "an Iceberg table"),
        ("t/metadata/00002-9a554af8.gz.metadata.json", "t/data/0101/0110", "an Iceberg table"),
        ("t/base_0000001/000000_0", "t/delta_0000002_0000002_0000", "a transactional Hive table"),
    ],
)
def test_a_table_with_a_log_is_refused_however_its_files_are_named(log, folder, match):
    write(*(files := [f"{folder}/part-{k}.parquet" for k in range(2)]))
    Path(log).parent.mkdir()
    raw(log, "{}")
    for sources in (["t"], [folder], [f"{folder}/*.parquet"], files, files[:1]):
        refused(match, *sources)


def test_files_that_only_lie_near_a_log_are_read():
    write("p/data/part-0.parquet", "p/data/part-1.parquet")
    os.makedirs("p/metadata"), os.mkdir("_delta_log")
    raw("p/metadata/dataset.metadata.json", "{}")
    check(npy("x.npy", X), labels=npy("y.npy", Y))
    os.rmdir("_delta_log")
    check("p/data")


@pytest.mark.parametrize(
    "names", ["split=a split=b", "set=Train set=test", "set=train set=dev", "is_train=false is_train=true"]
)
def test_splits_are_joined_only_when_asked(names):
    write(*(f"t/year=2026/{name}/part-0.parquet" for name in names.split()))
    refused("several splits.*quoted pattern 't/year=2026/\\w+=\\*'", "t")
    assert open_dataset(["t/year=2026/*=*"]).stored_rows == ROWS


@pytest.mark.parametrize(
    "names",
    [
        "d-00000-of-00001 d-00000-of-00002 d-00001-of-00002",
        "d-00000-of-00001-0123456789abcdef d-00000-of-00001-fedcba9876543210",
        "d_1_of_2 d_2_of_2 d_3_of_3",
    ],
)
def test_stale_shards_are_refused(names):
    write(*(files := [f"t/{name}.parquet" for name in names.split()]))
    for sources in (["t"], ["t/*"], files):
        refused("two different runs", *sources)


@pytest.mark.parametrize(
    "names",
    [
        "000000_0 000000_0_copy_1 000000_0_copy_2 000001_0",
        "HIVE_UNION_SUBDIR_1/000000_0 HIVE_UNION_SUBDIR_2/000000_0",
        "20260101_101500_00012_xq7zk_0a1b 20260102_093000_00007_mmr2w_9f3c",
        "day=1/d-00000-of-00001 day=2/d-00000-of-00002 day=2/d-00001-of-00002",
        "split=train/part-0 split=train/part-1",
    ],
)
def test_parts_of_one_table(names):
    write(*(f"t/{name}" for name in names.split()))
    check("t")
