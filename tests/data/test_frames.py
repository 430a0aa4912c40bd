"""Data frames as sources."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from source_tools import NAMES, ROWS, WORDS, X, Y, check, in_empty_folder, npy, refused  # noqa: F401

from spr_cli.core.errors import InputError
from spr_cli.data import read_ids, read_index_list, read_table, source_files
from spr_cli.data.frames import as_source, is_frame
from spr_cli.data.shown import read_shown

COLUMNS = {"text": [f"text {k}" for k in range(ROWS)], "emb": X.tolist(), "label": WORDS}


def polars_frame():
    import polars

    return polars.DataFrame(COLUMNS).cast({"label": polars.Categorical})


def hugging_face():
    import datasets

    backwards = {name: cells[::-1] for name, cells in (COLUMNS | {"label": Y.tolist()}).items()}
    named = datasets.Dataset.from_dict(backwards).cast_column("label", datasets.ClassLabel(names=NAMES.tolist()))
    return named.select(range(ROWS - 1, -1, -1)).with_format("numpy")


@pytest.mark.parametrize("make", [lambda: pd.DataFrame(COLUMNS), lambda: pa.table(COLUMNS), polars_frame, hugging_face])
def test_each_kind_of_frame(make):
    frame = make()
    assert is_frame(frame)
    source = as_source(frame, "data")
    dataset = check(source + ":emb", labels=":label", names=WORDS, travels=False)
    assert "<data>:label" in dataset.taken
    assert read_ids(source + ":text", dataset)[7] == "text 7"
    assert read_shown([":text"], dataset, np.array([9, 2]), lambda *_: None)[0].cells == ["text 9", "text 2"]
    check(npy("x.npy", X), labels=source + ":label", names=WORDS)
    assert source_files(source) == []


@pytest.mark.parametrize("value", [X, "a.csv", COLUMNS, pd.Series(Y), pa.chunked_array([Y]), None])
def test_what_is_no_frame(value):
    assert not is_frame(value)


def test_an_index_is_no_feature_and_names_need_not_be_text():
    frame = pd.DataFrame(np.c_[X[:, :3], Y], index=np.random.default_rng(0).random(ROWS)).rename_axis(7)
    check(as_source(frame, "data"), labels=":3", x=X[:, :3], travels=False)
    with pytest.raises(InputError, match="several columns named '1'"):
        as_source(frame.rename(columns={0: "1"}), "data")


def test_cells_that_arrow_has_no_type_for():
    mixed = [[7, "cat", 2.0, "dog"][k] for k in Y]
    frame = pd.DataFrame({"emb": list(X.reshape(-1, 4, 5)), "label": mixed, "note": object()})
    check(as_source(frame, "data"), names=[["7", "cat", "2", "dog"][k] for k in Y], travels=False)
    assert frame.label.tolist() == mixed


def test_labels_in_another_frame_of_the_same_name_are_matched_by_id():
    frame = pd.DataFrame(COLUMNS).rename(columns={"text": "id"})
    labels = as_source(frame[["id", "label"]][::-1], "data")
    check(as_source(frame[["id", "emb"]], "data"), labels=labels, names=WORDS, travels=False)


def test_a_sheet_and_a_list():
    source = as_source(pd.DataFrame({"row": [4, 9], "true_label": [2, None]}), "answers")
    sheet = read_table(source)
    assert (sheet.header, sheet.rows) == (("row", "true_label"), [(2, ["4", "2"]), (3, ["9", ""])])
    assert read_index_list(source, ROWS).tolist() == [4, 9]
