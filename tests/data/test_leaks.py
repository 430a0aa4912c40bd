"""The warning for a label among the features."""

import numpy as np
import pandas as pd
import pytest

from spr_cli.data import dataset_from_arrays, open_dataset

RNG = np.random.default_rng(0)
CODES = RNG.integers(4, size=3000)
FISH = np.array(["pike", "bream", "smelt", "perch"])[CODES]
SORTED = np.argsort(CODES, kind="stable")
TABLE = pd.DataFrame(RNG.standard_normal((3000, 3)), columns=list("abc"))


def leaks(dataset):
    return [warning for warning in dataset.warnings if warning.kind == "label_leak"]


@pytest.mark.parametrize(
    ("columns", "order", "named"),
    [
        ({"code": CODES}, slice(None), "column 'code' repeats"),
        ({"mean_price": 0.37 * CODES**2}, SORTED, "column 'mean_price' repeats"),
        (pd.get_dummies(FISH, "is", dtype=int), slice(None), "'is_bream', 'is_perch', 'is_pike', 'is_smelt' repeat"),
        ({"is_pike": 1 * (CODES == 0)}, SORTED, "column 'is_pike' repeats"),
        ({"serial": np.argsort(SORTED)}, slice(None), "column 'serial' gives each class its own range"),
        ({"seconds": np.argsort(SORTED) / 7}, SORTED, "column 'seconds' gives each class its own range"),
    ],
)
def test_the_column_is_named(columns, order, named, tmp_path):
    table = TABLE.assign(**columns).iloc[order]
    table.assign(label=FISH[order]).to_csv(tmp_path / "a.csv", index=False)
    for dataset in (open_dataset([str(tmp_path / "a.csv")]), dataset_from_arrays(table, FISH[order])):
        (warning,) = leaks(dataset)
        assert named in warning


@pytest.mark.parametrize(
    "column",
    [
        np.ones(3000),
        np.arange(3000),
        20 * CODES + RNG.standard_normal(3000),
        np.where(RNG.random(3000) < 0.02, 0, CODES),
    ],
    ids=["constant", "row number of a shuffled file", "flawless measurement", "strong category"],
)
def test_fair_columns_get_no_warning(column):
    assert not leaks(dataset_from_arrays(TABLE.assign(d=column), FISH))


def test_a_word_that_only_a_class_of_one_row_has_is_no_leak():
    assert not leaks(dataset_from_arrays(TABLE.assign(d=1 * (np.arange(3000) == 0)), ["eel", *FISH[1:]]))


def test_a_row_number_in_a_sorted_array_is_named_by_its_place(tmp_path):
    np.save(tmp_path / "x.npy", np.c_[TABLE, np.arange(3000)])
    np.save(tmp_path / "y.npy", CODES[SORTED])
    (warning,) = leaks(open_dataset([str(tmp_path / "x.npy")], labels=str(tmp_path / "y.npy")))
    assert "column 3 gives each class its own range" in warning
