"""Shards, pipes, inputs that change, and arrays in memory."""

import gc
import io
import os
import pickle
import resource
import sys
import threading
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from source_tools import (  # noqa: F401
    NAMES,
    NUMBERS,
    ROWS,
    WORDS,
    X,
    Y,
    check,
    everything,
    h5,
    in_empty_folder,
    npy,
    raw,
    refused,
    spelled,
)

from spr_cli.core.errors import InputError, SprError
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays, open_dataset, open_features, read_ids, read_labels, read_truth
from spr_cli.data.formats.hdf5 import store as hdf5_store


def test_shards_of_different_formats_and_class_sets():
    order = np.argsort(Y, kind="stable")
    x, words = X[order], NAMES[Y[order]]
    names, codes = np.unique(words[:50], return_inverse=True)
    h5("a.h5", {"x": x[:50].astype("f2"), "y": codes, "class_names": names})
    h5("empty.h5", {"x": x[:0], "y": Y[:0]})
    np.savez_compressed("b.npz", x=x[50:].astype("f8"), y=words[50:])
    dataset = check("a.h5", "empty.h5", "b.npz", x=x, names=words.tolist())
    assert [(shard.name, shard.rows) for shard in dataset.shards] == [("a.h5", 50), ("b.npz", 70)]
    assert dataset.rows.read(0, 1).dtype == np.float64
    assert dataset.warnings == ("There are no rows in empty.h5.",)


def test_shards_that_number_their_classes_differently():
    h5("a.h5", {"x": X[:60], "y": Y[:60], "class_names": NAMES})
    h5("b.h5", {"x": X[60:], "y": 3 - Y[60:], "class_names": NAMES[::-1]})
    assert check("a.h5", "b.h5", names=WORDS).given.code_of("0") is None


def test_a_bare_name_is_looked_up_in_each_shard():
    parts = np.array_split(range(ROWS), [60, ROWS - 1])
    files = [h5(f"{k}.h5", {"x": X[r], "a": np.eye(4)[Y[r]], "b": Y[r] % 2, "c": r}) for k, r in enumerate(parts)]
    dataset = check(*(f"{file}:x" for file in files), labels=":a")
    assert read_truth(":b", dataset).codes.tolist() == (Y % 2).tolist()
    assert read_ids(":c", dataset).tolist() == list(map(str, range(ROWS)))
    check("*.h5:x", labels=":a")


def test_a_file_of_labels_for_each_shard():
    for k, rows in enumerate(np.split(np.arange(ROWS), 12)):
        npy(f"x{k}.npy", X[rows])
        npy(f"y{k}.npy", Y[rows])
    check("x*.npy", labels="y*.npy")
    assert spelled(read_labels("y*.npy").labels) == NUMBERS
    as_a_shell_sorts = sorted(map(str, Path().glob("x*")))
    order = np.concatenate([np.arange(10) + 10 * int(name[1:-4]) for name in as_a_shell_sorts])
    dataset = check(*as_a_shell_sorts, labels="y*.npy", x=X[order], names=list(map(str, Y[order])))
    assert read_truth("y*.npy", dataset).codes.tolist() == Y[order].tolist()
    assert "x11.npy is read before x2.npy" in open_dataset(as_a_shell_sorts, labels=npy("all.npy", Y)).warnings[0]
    refused("matches 3 files", "x*.npy", labels="y1*.npy")


def test_shards_must_agree():
    refused("19 columns", h5(), h5("b.h5", {"x": X[:, 1:], "y": Y}))
    refused("given twice", "a.h5", "./a.h5")
    refused("rows 125, 126 .*row 5 of that file", "a.h5", h5("b.h5", {"x": np.r_[X[:5], X[5:7] * np.nan], "y": Y[:7]}))


def test_more_shards_than_open_files():
    files = [h5(f"{k}.h5", {"x": X[k : k + 2], "y": Y[k : k + 2]}, compression="gzip") for k in range(0, ROWS, 2)]
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 16, hard))
    try:
        check(*files)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_threads_share_one_decoding(monkeypatch):
    monkeypatch.setattr(hdf5_store, "LARGEST_BAND", 1000)
    rows = open_dataset([h5(chunks=(ROWS, 1), compression="gzip")]).rows
    blocks = Runner(jobs=8).map(lambda start: rows.read(start, start + 10), range(0, ROWS, 10))
    np.testing.assert_array_equal(np.concatenate(list(blocks)), X)


@pytest.mark.parametrize("layout", [{}, {"compression": "gzip"}])
def test_standard_input_serves_features_labels_and_truth(layout, monkeypatch):
    content = Path(h5(sets={"x": X, "y": Y, "true_labels": Y[::-1]}, **layout)).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    dataset = check("-:x", labels="-:y", travels=False)
    assert read_truth("-", dataset).codes.tolist() == Y[::-1].tolist()
    with pytest.raises(InputError, match="Workers cannot read standard input"):
        pickle.dumps(dataset.rows)


def test_a_named_pipe():
    os.mkfifo("pipe")
    writer = threading.Thread(target=raw, args=("pipe", Path(h5()).read_bytes()), daemon=True)
    writer.start()
    check("pipe:features", labels="pipe:labels", travels=False)
    writer.join()


def test_features_and_labels_from_two_pipes():
    contents = {
        "x": Path(npy("x.npy", X)).read_bytes(),
        "y": "id,label\n" + "".join(f"{k},{y}\n" for k, y in enumerate(Y)),
    }
    for name, content in contents.items():
        os.mkfifo(name)
        threading.Thread(target=raw, args=(name, content), daemon=True).start()
    check("x", labels="y", travels=False)


def test_no_temporary_folder(monkeypatch):
    def fail(**_):
        raise FileNotFoundError("No usable temporary directory")

    monkeypatch.setattr("tempfile.TemporaryFile", fail)
    monkeypatch.setattr("spr_cli.data.storage.scratch._shared", lambda: None)
    check(h5(compression="gzip"))
    np.savez_compressed("a.npz", x=X, y=Y)
    with pytest.raises(SprError, match="set TMPDIR"):
        open_dataset(["a.npz"])


def overwrite(name):
    before = os.stat(name)
    while os.stat(name).st_ctime_ns == before.st_ctime_ns:  # the clock of a file system ticks slowly
        with open(name, "r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(b"\1\0\0\0")
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [overwrite, os.remove, lambda name: os.truncate(name, 200), lambda name: os.replace(npy("n.npy", -X), name)],
)
def test_features_that_change_stop_the_next_read(change):
    dataset = check(npy("x.npy", X), labels=npy("y.npy", Y))
    change("x.npy")
    for act in (lambda: dataset.rows.read(60, 70), dataset.check_unchanged):
        with pytest.raises(InputError, match=r"x\.npy changed"):
            act()


def test_changes_behind_what_was_already_read_are_found():
    dataset = check(h5(compression="gzip"), labels=npy("y.npy", Y))
    for name in ("y.npy", "a.h5"):
        overwrite(name)
        with pytest.raises(InputError, match=f"{name} changed"):
            dataset.check_unchanged()


def test_a_worker_that_cannot_see_the_file():
    rows = pickle.loads(pickle.dumps(open_features(npy("x.npy", X))))
    os.remove("x.npy")
    with pytest.raises(InputError, match="worker cannot see"):
        everything(rows)


def test_paths_that_are_no_files():
    refused("absent.h5 does not exist; check the path.$", "absent.h5")
    refused("is a folder", ".")
    refused("No file matches", "part-*.h5")
    refused("names no file", ":x")
    refused("If it is a column, write :species", npy("x.npy", X), labels="species")


class Tensor:
    """The little of a bfloat16 torch.Tensor that is used."""

    device = type("Device", (), {"type": "cpu"})

    def __init__(self, array, requires_grad=True):
        self.array, self.requires_grad, self.shape = array, requires_grad, array.shape

    def __getitem__(self, key):
        return Tensor(self.array[key], self.requires_grad)

    def detach(self):
        return Tensor(self.array, False)

    def is_floating_point(self):
        return True

    def element_size(self):
        return self.array.itemsize

    def float(self):
        return Tensor(self.array.astype("f4"), self.requires_grad)

    def numpy(self):
        if self.requires_grad or self.array.dtype == ml_dtypes.bfloat16:
            raise TypeError("as PyTorch does")
        return self.array


@pytest.mark.parametrize(
    "make",
    [
        lambda: X,
        lambda: X.tolist(),
        lambda: np.asfortranarray(X),
        lambda: X.reshape(-1, 5, 4),
        lambda: X.astype(ml_dtypes.bfloat16),
        lambda: np.load(npy("x.npy", X), mmap_mode="r"),
        lambda: h5py.File(h5())["features"],
        lambda: pd.DataFrame(X, index=np.arange(ROWS)[::-1]).astype({0: "Float64"}),
        lambda: pd.Series(list(X)),
        lambda: scipy.sparse.coo_matrix(X),
        lambda: Tensor(X.astype(ml_dtypes.bfloat16)),
    ],
)
def test_features_in_memory(make):
    dataset = dataset_from_arrays(make(), Y)
    np.testing.assert_array_equal(everything(dataset.rows), X)
    np.testing.assert_array_equal(dataset.rows.read(7, 19), X[7:19])


def test_an_array_is_not_copied():
    assert np.shares_memory(everything(dataset_from_arrays(X, Y).rows), X)


@pytest.mark.parametrize(
    "make",
    [
        lambda labels: labels,
        lambda labels: [float("nan") if label is None else label for label in labels],
        lambda labels: pd.Series(labels, index=np.arange(ROWS)[::-1]),
        lambda labels: pd.Series(labels, dtype="category"),
        lambda labels: pd.Series(labels).convert_dtypes(),
        lambda labels: pd.DataFrame({"label": labels}),
        lambda labels: np.ma.masked_array([labels[1], *labels[1:]], np.arange(ROWS) == 0),
    ],
)
@pytest.mark.parametrize("labels", [Y.tolist(), WORDS], ids=["numbers", "words"])
def test_labels_in_memory(make, labels):
    assert spelled(dataset_from_arrays(X, make([None, *labels[1:]])).given.labels) == [None, *map(str, labels[1:])]


@pytest.mark.parametrize(
    ("features", "labels", "match"),
    [
        ("x.npy", Y, "is a path"),
        (X, Y[1:], "119 labels"),
        (X, [[0], [0, 0]] * 60, "multi-label"),
        (pd.DataFrame(X).assign(name="a"), Y, "not a number"),
        (X, None, "not an array"),
    ],
)
def test_faulty_arrays(features, labels, match):
    with pytest.raises(InputError, match=match):
        everything(dataset_from_arrays(features, labels).rows)


def test_opening_shards_leaves_no_library_objects_behind():
    files = [h5(f"{k}.h5") for k in range(3)]
    gc.collect()
    gc.disable()
    try:
        before = sum(type(held) is h5py.Dataset for held in gc.get_objects())
        open_dataset(files)
        assert sum(type(held) is h5py.Dataset for held in gc.get_objects()) == before
    finally:
        gc.enable()
