"""Files that invite a wrong reading: each is read rightly, refused, or read with a warning."""

import pickle
import shlex

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from source_tools import NUMBERS, ROWS, WORDS, X, Y, check, h5, in_empty_folder, npy, raw, refused  # noqa: F401

from spr_cli.cli.boundary import run
from spr_cli.core.errors import InputError
from spr_cli.data import open_dataset, read_ids, read_index_list, read_labels, read_truth
from spr_cli.reports.summaries.columns import column_facts

PETS = np.array(["cat", "dog", "hen", "owl"])[Y].tolist()
OTHER = (Y + np.arange(ROWS)) % 2
PATHS = [f"photos/{chr(97 + k % 26)}{k}.jpg" for k in range(ROWS)]


def sheet(columns, name="y.csv"):
    frame = pd.DataFrame(columns)
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    return name


def warnings_of(*sources, **options):
    return " ".join(open_dataset(sources, **options).warnings)


@pytest.mark.parametrize("name", ["y.csv", "y.parquet"])
@pytest.mark.parametrize("dtype", [bool, int])
def test_a_column_for_each_class(name, dtype):
    dummies = pd.get_dummies(PETS, dtype=dtype)
    check(npy("x.npy", X), labels=sheet(dummies.assign(path=PATHS), name), names=PETS)
    check("x.npy", labels=sheet(dummies.assign(site=OTHER), name) + ":cat,dog,hen,owl", names=PETS)
    refused("several arrays.*cat.*dog", "x.npy", labels=sheet(dummies.assign(dog=OTHER.astype(dtype)), name))


def test_one_hot_columns_with_no_header_or_beside_features():
    np.savetxt("y.txt", np.eye(4)[Y])
    check(npy("x.npy", X), labels="y.txt")
    table = pd.DataFrame(X[:, :3], columns=list("abc")).join(pd.get_dummies(PETS, dtype=int))
    check(sheet(table), labels=":cat,dog,hen,owl", x=X[:, :3], names=PETS)


@pytest.mark.parametrize(
    "columns",
    [
        {"kind": PETS, "file_type": OTHER},
        {"kind": PETS, "label_source": OTHER},
        {"species": PETS, "bbox_x": OTHER, "bbox_y": OTHER},
        {"species": PETS, "x": OTHER, "y": OTHER},
        {"is_pet": PETS, "is_train": OTHER},
    ],
    ids="+".join,
)
def test_a_note_is_not_taken_for_the_labels(columns):
    check(npy("x.npy", X), labels=sheet({"path": PATHS} | columns), names=PETS)


def test_labels_of_another_split_are_not_borrowed():
    refused("X_test holds features but no labels", h5(sets={"X_train": X, "y_train": Y, "X_test": -X}) + ":X_test")
    check("a.h5")
    check("a.h5:X_test", labels=":y_train", x=-X)
    refused("no labels", h5(sets={"train/x": X, "train/y": Y, "test/x": -X}) + ":test")


def test_embeddings_of_the_labels_are_not_preferred():
    refused("several pairs", h5(sets={"pooled": X, "label_embeddings": -X, "labels": Y}))


def test_feature_columns_that_are_left_out_are_named():
    table = pd.DataFrame(X[:, :4], columns=["x", "y", "z", "score"]).assign(label=Y)
    facts = dict(column_facts(check(sheet(table), x=X[:, :3]).rows))
    assert facts == {"Numbers": "x, y, z", "Left out": "score (named like a label or a prediction)"}


@pytest.mark.parametrize("separator", [" ", ","])
def test_an_embedding_joined_in_one_cell(separator):
    check(sheet({"embedding": [separator.join(map(str, row)) for row in X], "label": Y}))


@pytest.mark.parametrize(("labels", "extra"), [(PETS, "|dog"), (PETS, ", dog"), (NUMBERS, " 7")])
def test_joined_labels_are_several(labels, extra):
    joined = [label + extra * (k % 9 == 0) for k, label in enumerate(labels)]
    refused("multi-label", npy("x.npy", X), labels=sheet({"label": joined}))


def test_one_joined_name_is_a_class():
    names = np.array(["B", "T", "B,T", "NK"])[Y].tolist()
    check(npy("x.npy", X), labels=npy("y.npy", names), names=names)


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ((Y - 1).astype("u1"), "unlabelled=255"),
        (Y - 1, "-1 means no label"),
        (np.array(["1", "1.0", "other", "2"])[Y], "'1.0', '1'"),
    ],
)
def test_doubtful_classes_are_named(labels, said):
    assert said in warnings_of(npy("x.npy", X), labels=npy("y.npy", labels))


def test_a_header_that_fills_in_for_a_lost_row():
    assert "('kind') as a row" in warnings_of(npy("x.npy", X), labels=raw("y", "\n".join(["kind", *PETS[:-1]])))


def test_identifiers_never_shift_in_silence():
    with pytest.raises(InputError, match="121 identifiers"):
        read_ids(raw("ids", "\n".join([*PATHS, "photos/extra.jpg"])), ROWS)
    said = []
    assert read_ids(raw("ids", "\n".join(["photo", *PATHS])), ROWS, lambda *more: said.extend(more)).tolist() == PATHS
    assert "as a header" in said[0]


@pytest.mark.parametrize("name", ["y.csv", "y.parquet"])
def test_a_shuffled_table_matters_only_beside_another_file(name):
    table = pd.DataFrame({"row": np.arange(ROWS)[::-1], "emb": X.tolist(), "label": Y, "true_label": Y})
    assert "out of order" in warnings_of(npy("x.npy", X), labels=sheet(table, name))
    assert not read_truth(":true_label", check(name)).warnings


def test_truth_in_another_spelling():
    given = read_labels(npy("y.npy", Y % 2))
    assert read_truth(npy("t.npy", OTHER > 0), given).codes.tolist() == OTHER.tolist()
    assert "is '0', and no label is '2'" in read_truth(npy("t.npy", OTHER + 1), given).warnings[0]


def zeroed(rows, labels=Y, columns=20):
    features = X[:, :columns].copy()
    features[rows] = 0
    return h5(sets={"features": features, "labels": labels})


def test_rows_of_zeros_at_the_end():
    refused("last 10 rows", zeroed(slice(110, None), np.r_[Y[:110], [0] * 10]))
    refused("last 12 rows", zeroed(slice(108, None)))
    assert "last 10 rows" in warnings_of(zeroed(slice(110, None)))
    assert open_dataset(["a.h5"], skip_bad_rows=True).index.tolist() == list(range(110))
    assert "last 60 rows" in warnings_of(zeroed(slice(60, None), columns=4))


def test_rows_of_zeros_further_up():
    assert "all zeros in 30 of 120 rows" in warnings_of(zeroed(slice(40, 70)))
    assert "all zeros in 12 of 120 rows" in warnings_of(zeroed(slice(3, None, 10)))


def test_padded_shards_run_on_without_their_padding():
    for name, rows in (("a.h5", slice(50)), ("b.h5", slice(50, None))):
        h5(name, {"features": np.pad(X[rows], ((0, 99), (0, 0))), "labels": np.pad(Y[rows], (0, 99))})
        with h5py.File(name, "a") as file:
            (file if name == "a.h5" else file["features"]).attrs["count"] = [len(Y[rows])]
    dataset = check("a.h5", "b.h5")
    assert (dataset.index.tolist(), dataset.warnings) == (list(range(ROWS)), ())
    check("a.h5", labels=npy("y.npy", np.pad(Y[:50], (0, 99))), x=X[:50], names=NUMBERS[:50])


def test_a_count_of_something_else():
    assert "others hold data" in warnings_of(h5(sets={"features": X, "labels": Y, "count": 10}))


def test_a_name_for_each_row_is_no_list_of_classes():
    check(h5(sets={"data": X, "classes": WORDS}), names=WORDS)
    check(h5(sets={"x": X, "y": Y, "text_features": X[:4], "classes": ["cat", "dog", "hen", "owl"]}), names=PETS)


def test_a_matlab_struct():
    scipy.io.savemat("a.mat", {"data": {"X": X, "y": np.array(PETS, object), "more": {"seed": 1}}})
    check("a.mat", names=PETS)


def test_anndata_by_columns_and_by_short_names():
    obs = pd.DataFrame({"kind": pd.Categorical(PETS)}, index=PATHS)
    anndata.AnnData(scipy.sparse.csc_matrix(X), obs, obsm={"X_pca": -X}).write_h5ad("a.h5ad")
    check("a.h5ad:X", labels=":obs/kind", names=PETS)
    check("a.h5ad:X_pca", labels=":kind", x=-X, names=PETS)


def pandas_frame(*blocks):
    """The layout of DataFrame.to_hdf, which would need PyTables."""
    sets = {"df/axis0": np.array([b"unused"]), "df/axis1": np.arange(ROWS)}
    for k, (titles, values) in enumerate(blocks):
        sets |= {f"df/block{k}_items": np.array(titles, "S"), f"df/block{k}_values": values}
    with h5py.File(h5(sets=sets), "a") as file:
        file["df"].attrs["pandas_type"] = np.bytes_("frame")
    return "a.h5"


def test_a_pandas_frame():
    titles = [f"e{j}" for j in range(20)]
    check(pandas_frame((titles, X), (["label"], Y[:, None])))
    check("a.h5:df", labels=":label")
    refused("'label' in one block.*to_parquet", pandas_frame(([*titles, "label"], np.c_[X, Y])))


def test_a_table_of_marks_is_not_a_list_of_every_row():
    name = sheet({"row": range(ROWS), "keep": Y > 1})
    with pytest.raises(InputError, match=r"y\.csv:keep"):
        read_index_list(name, ROWS)
    assert read_index_list(f"{name}:keep", ROWS).tolist() == np.flatnonzero(Y > 1).tolist()


@pytest.mark.parametrize("words", [["inspect", "ids-*.npy"], ["select", "a.h5", "--ids", "ids-*.npy"]])
def test_a_file_behind_a_pattern_is_not_overwritten(words, capfd):
    h5(), npy("ids-0.npy", PATHS)
    assert run([*words, "--out", "ids-0.npy"]) == 2
    assert "also an input" in capfd.readouterr().err


def test_a_label_among_the_features():
    order = np.argsort(Y)
    assert "column 20 repeats the label" in warnings_of(npy("x.npy", np.c_[X, Y][order]), labels=npy("y.npy", Y[order]))
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=Y)
    check(sheet(table), labels="./y.csv:kind", x=X[:, :3])


def test_shards_whose_labels_differ_in_type():
    first = h5("a.h5", {"x": X[:50], "y": OTHER[:50] > 0})
    check(first, h5("b.h5", {"x": X[50:], "y": OTHER[50:]}), names=list(map(str, OTHER)))
    assert "share no class" in warnings_of("b.h5", h5("c.h5", {"x": X, "y": PETS}))


def test_a_short_shard_keeps_a_column_that_happens_to_rise():
    pixels = (X * 16).astype(int)
    table = pd.DataFrame(pixels).add_prefix("pixel").assign(label=Y)
    check(sheet(table[:-3], "a.csv"), sheet(table[-3:], "b.csv"), x=pixels)


@pytest.mark.parametrize(
    "content",
    [[X, Y], pd.DataFrame({"embedding": list(X), "label": Y}), {"x": X, "y": Y.tolist()}],
    ids=["list", "frame", "dict"],
)
def test_the_line_that_converts_a_pickle(content, monkeypatch):
    _, _, code, name = shlex.split(refused("pickle", raw("a.pkl", pickle.dumps(content))).partition("with: ")[2])
    monkeypatch.setattr("sys.argv", ["-c", name])
    with pytest.warns(ResourceWarning):  # a one-line program leaves its file to the interpreter
        exec(code, {})
    check("converted.npz")


def test_a_table_of_text_that_was_cut():
    whole = pd.DataFrame(X).add_prefix("e").assign(label=Y).to_csv(index=False)
    check(raw("a.csv", whole.rstrip()))
    refused("truncated: line 121", raw("a.csv", whole[:-30]))


@pytest.mark.parametrize("titles", [[1, 2, 3], [2019, 2020], [400.5, 410.5, 420.5, 430.5]], ids=str)
def test_a_header_of_rising_numbers_is_no_row(titles):
    x = X[:, : len(titles)]
    check(sheet(pd.DataFrame(x, columns=titles).assign(label=PETS)), x=x, names=PETS)


def test_a_single_feature():
    check(h5(sets={"features": X[:, 0], "labels": Y}), x=X[:, :1])


def test_a_square_shard_among_transposed_ones():
    first = h5("a.h5", {"x": X[:100].T, "y": Y[:100]})
    refused("b.h5:x is square", first, h5("b.h5", {"x": X[100:].T, "y": Y[100:]}))
