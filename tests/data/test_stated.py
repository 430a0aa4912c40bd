"""Decimal marks, and the options that state what the readers of text would guess."""

import pickle

import numpy as np
import pandas as pd
import pytest
from source_tools import NUMBERS, X, Y, check, everything, in_empty_folder, npy, raw, refused  # noqa: F401

from spr_cli.data import open_features, read_table
from spr_cli.data.tables.text import Stated, stating


def read(content, **stated):
    with stating(Stated(**stated)):
        features = open_features(raw("a.csv", content))
    return everything(pickle.loads(pickle.dumps(features))).tolist()  # as a worker reads them


@pytest.mark.parametrize("delimiter", ";\t")
def test_points_beside_decimal_commas_set_apart_thousands(delimiter):
    content = "area;share;file\n1.588;0,5;a.jpg\n874;1.002,25;b.jpg\n-2.000.100;1,125;c.jpg\n".replace(";", delimiter)
    assert read(content) == [[1588, 0.5], [874, 1002.25], [-2000100, 1.125]]


def test_a_mark_that_nothing_explains():
    content = "area;rooms\n874;3\n1.588;2\n"
    refused("Line 3 .*'1.588'.*decimal=','", raw("a.csv", content), labels=npy("y.npy", [0, 1]))
    assert read(content, decimal=",") == [[874, 3], [1588, 2]]
    assert read(content, decimal=".") == [[874, 3], [1.588, 2]]
    assert read(content.replace(";", ",")) == [[874, 3], [1.588, 2]]
    assert read(content + "0.5;1\n") == [[874, 3], [1.588, 2], [0.5, 1]]
    assert read('area,rooms\n874,3\n"1,588.5",2\n') == [[874, 3], [1588.5, 2]]
    assert read('area,rooms\n874,3\n"1,588",2\n', decimal=".") == [[874, 3], [1588, 2]]


@pytest.mark.parametrize("cell", ["1.588", "1,588"])
def test_a_mark_that_first_appears_far_down(cell):
    with pytest.raises(ValueError, match=f"Line 3,002 .*{cell}"):
        read("a;b\n" + "874;3\n" * 3000 + f"{cell};2\n")


def test_both_decimal_marks_in_one_file():
    with pytest.raises(ValueError, match=r"Line 3 .*0\.25"):
        read("a;b\n0,5;1,5\n0.25;2\n")


def test_a_label_with_a_thousands_mark():
    labels = "\n".join(np.array(["1", "874", "1.000", "2"])[Y])
    refused(r"1\.000 beside whole numbers", npy("x.npy", X), labels=raw("y", labels))


def test_a_stated_delimiter():
    assert read("a:b\n1:2\n3:1\n0:0\n", delimiter=":") == [[1, 2], [3, 1], [0, 0]]
    assert read("1,5\n2,5\n0,25\n", delimiter=";") == [[1.5], [2.5], [0.25]]
    with stating(Stated(delimiter=";")):
        assert read_table(raw("sheet", "row,label,true_label\n7,a,b\n")).rows == [(2, ["7", "a", "b"])]


@pytest.mark.parametrize(("encoding", "names"), [("shift_jis", "表能猫犬"), ("cp1251", "абвг"), ("utf-16-be", "abcd")])
def test_a_stated_encoding(encoding, names):
    labels = [names[k] for k in Y]
    table = pd.DataFrame(X).add_prefix("e").assign(label=labels)
    table.to_csv("a.csv", sep="|", encoding=encoding)
    table.to_csv("marked.csv", encoding="utf-8-sig")
    with stating(Stated(encoding=encoding)):
        check("a.csv", names=labels)
        check("marked.csv", names=labels)


def test_a_stated_encoding_that_does_not_fit():
    with stating(Stated(encoding="utf-8")):
        refused("not UTF-8 text", npy("x.npy", X), labels=raw("y", "\n".join(["é", *NUMBERS[1:]]).encode("cp1252")))


@pytest.mark.parametrize("encoding", ["shift_jis", "cp1251", "utf-16-le"])
def test_our_own_sheet_is_read_as_it_was_written(encoding):
    sheet = "row,label,true_label,ticket text\n" + "1,a,a,b\n" * 1000 + "7,кот,пёс,b\n"
    with stating(Stated(delimiter=" ", encoding=encoding)):
        assert read_table(raw("sheet", sheet)).rows[-1][1] == ["7", "кот", "пёс", "b"]
        if encoding != "utf-16-le":  # as a spreadsheet saves it
            assert read_table(raw("sheet", sheet.encode(encoding))).rows[-1][1] == ["7", "кот", "пёс", "b"]


@pytest.mark.parametrize(("stated", "own"), [(";", ","), (",", ";"), (";", "\t")])
def test_a_delimiter_that_is_meant_for_another_file(stated, own):
    pd.DataFrame({"site": np.array(["a", "b"])[Y % 2], "label": Y}).to_csv("y.csv", sep=own, index=False)
    with stating(Stated(delimiter=stated)):
        check(npy("x.npy", X), labels="y.csv")


def test_a_decimal_comma_that_is_meant_for_another_file():
    assert read("a,b\n1.000,0.000\n0.125,0.875\n", decimal=",") == [[1, 0], [0.125, 0.875]]
