"""Which arrays are taken, and how stored labels become classes."""

import json
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy_format
from source_tools import NAMES, NUMBERS, ROWS, WORDS, X, Y, check, h5, in_empty_folder, npy, raw, refused, spelled  # noqa: F401

from spr_cli.core.errors import InputError
from spr_cli.data import open_dataset, read_groups, read_ids, read_index_list, read_labels, read_truth
from spr_cli.data.checks import size_limits
from spr_cli.data.checks.finite import bad_rows

OTHER = (Y + 1) % 4
IDS = [f"{k}.jpg" for k in range(ROWS)]


def labelled(labels, **options):
    return open_dataset([npy("x.npy", X)], labels=npy("y.npy", labels), **options)


@pytest.mark.parametrize(
    "sets",
    [
        {"X_train": X, "y_train": Y},
        {"trainX": X, "trainY": Y, "idx": np.arange(ROWS)},
        {"resnet": X, "kind": Y, "ids": np.arange(ROWS), "split": OTHER},
        {"features": X, "logits": X[:, :4], "images": X, "data": -X, "labels": Y, "predicted_labels": OTHER},
        {"features": X, "labels": Y, "true_labels": OTHER, "clean_label": OTHER, "label_text": WORDS},
        {"features": X, "noisy_labels": Y, "gt": OTHER, "is_clean": Y > 0, "human/worst": OTHER},
        {"image_features": X, "text_features": X[:4], "labels": Y, "classes": np.arange(4)},
        {"features/layer4": X, "meta/label": Y},
        {"features": X[:, None, :], "labels": Y[None]},
        {"features": X.T, "labels": np.eye(4)[Y].T},
    ],
    ids=lambda sets: "+".join(sets),
)
def test_the_one_pair_is_found(sets):
    check(h5(sets=sets))


@pytest.mark.parametrize(
    ("sets", "match"),
    [
        ({"X_train": X, "y_train": Y, "X_test": X[:50], "y_test": Y[:50]}, "X_test with y_test; X_train with y_train"),
        ({"features": X, "embeddings": X, "labels": Y}, "several pairs"),
        ({"features": X, "labels": Y, "noisy_labels": Y}, "noisy_labels"),
        ({"features": X, "true_labels": Y}, "true_labels, which is never taken unasked"),
        ({"features": X, "labels": Y[:-1], "other": Y}, "119 labels"),
        ({"labels": Y, "ids": IDS}, "no table of features"),
        ({"features": X.astype(complex), "labels": Y}, "no table of features"),
    ],
)
def test_no_guess_is_made(sets, match):
    refused(match, h5(sets=sets))


def test_addresses():
    name = h5("a:b.h5", {"train/x": X, "train/y": Y, "train/z:1": OTHER, "test/x": -X, "test/y": OTHER})
    check(f"{name}:train")
    check(f"{name}:/train/x")
    check(name, labels=":train/y")
    check(f"{name}:train", labels=":z:1", names=list(map(str, OTHER)))
    check(h5(sets={"X_train": X, "y_train": Y, "X_test": -X, "y_test": OTHER}) + ":X_train")


@pytest.mark.parametrize(
    ("stored", "names"),
    [
        (np.array([10, 2, -7, 10**12]), ("-7", "2", "10", "1000000000000")),
        (np.array([2**64 - 1, 2**64 - 2, 0, 1], "u8"), ("0", "1", str(2**64 - 2), str(2**64 - 1))),
        (np.array([127, -128, 0, 1], "i1"), ("-128", "0", "1", "127")),
        (np.array([3, 2, 1, -0.0], "f2"), ("0", "1", "2", "3")),
        (np.array([True, False, True, False]), ("False", "True")),
        (np.array([1, -1, 1, -1]), ("-1", "1")),
        (np.array(["c10", "c2", " c1 ", "B"]), ("B", "c1", "c2", "c10")),
        (np.array([b"caf\xe9", "外套".encode(), b"007", b"7"]), ("007", "7", "café", "外套")),
    ],
)
def test_classes_come_in_natural_order(stored, names):
    dataset = labelled(stored[Y])
    assert dataset.labels.names == names
    assert len(set(zip(dataset.labels.codes.tolist(), stored[Y].tolist(), strict=True))) == len(names)
    assert not dataset.warnings


@pytest.mark.parametrize(
    ("stored", "unlabelled", "names"),
    [
        ([-1, -100, 0, 1], None, ("0", "1")),
        ([-1, np.nan, 1, 1], None, ("-1", "1")),
        (["", "-1", "a", "b"], None, ("a", "b")),
        ([-1, 255, 0, 1], ["255"], ("-1", "0", "1")),
        ([-1, np.nan, 0, 1], [""], ("-1", "0", "1")),
        (["nan", "?", "a", "b"], ["?"], ("a", "b", "nan")),
    ],
)
def test_unlabelled_rows(stored, unlabelled, names):
    dataset = labelled(np.array(stored)[Y], unlabelled=unlabelled)
    expected = [name if (name := str(stored[k]).removesuffix(".0")) in names else None for k in Y]
    assert spelled(dataset.given.labels) == expected
    assert dataset.index.tolist() == [k for k, name in enumerate(expected) if name]
    assert f"{expected.count(None)} of 120 rows are unlabelled" in dataset.warnings[0]
    np.testing.assert_array_equal(dataset.rows.read(0, ROWS), X[dataset.index])


def test_a_one_hot_row_of_zeros_is_unlabelled():
    assert spelled(labelled(np.eye(4, dtype=bool)[Y][:, :3]).given.labels) == [None if y == 3 else str(y) for y in Y]


@pytest.mark.parametrize(
    ("labels", "match"),
    [
        (Y / 2, "continuous"),
        (np.where(Y, Y, np.inf), "continuous"),
        (np.eye(4)[Y] * 0.9 + 0.025, "argmax"),
        (np.c_[Y, Y], "multi-label"),
        (np.array(["[0, 1]", "[1]"])[Y % 2], "multi-label"),
        (np.arange(ROWS), "a class for each row"),
        (Y * 0, "only one class"),
        (Y * 0 - 1, "no rows with both"),
        (np.array(["a", "b" * 1001])[Y % 2], "1,001 characters"),
        (Y.astype("M8[D]"), "cannot be classes"),
    ],
)
def test_labels_that_are_not_classes(labels, match):
    refused(match, npy("x.npy", X), labels=npy("y.npy", labels))


def test_names_that_differ_in_case_are_kept_apart():
    assert "'Cat', 'cat'" in labelled(np.array(["cat", "Cat", "dog", "dog"])[Y]).warnings[0]


def test_stored_names_that_repeat_or_do_not_fit():
    sets = {"x": X, "y": Y, "class_names": ["crane", "hen", "crane", "owl"]}
    assert open_dataset([h5(sets=sets)]).labels.names == ("crane (0)", "hen", "crane (2)", "owl")
    assert open_dataset([h5(sets=sets)], unlabelled=["owl"]).labels.classes == 3
    assert "do not fit" in check(h5(sets=sets | {"class_names": ["a", "b"]})).warnings[0]
    check(h5(sets={"x": X, "y": Y + 1, "class_names": NAMES}), names=WORDS)


def test_thirty_thousand_classes():
    assert read_labels(npy("y.npy", np.arange(60_000) // 2)).labels.classes == 30_000
    with pytest.raises(InputError, match="limit of 100,000 classes"):
        read_labels(npy("y.npy", np.arange(size_limits.MAX_CLASSES + 1)))


def lying_npy(shape):
    with open("a.npy", "wb") as file:
        npy_format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return "a.npy"


def lying_hdf5(shape, **layout):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("features", shape, "f4", **layout)
        file.create_dataset("labels", shape[:1], "i8", chunks=True)
    return "a.h5"


def lying_safetensors(shape, end):
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": [0, end]}}).encode()
    return raw("a.st", len(header).to_bytes(8, "little") + header + bytes(16))


@pytest.mark.parametrize(
    ("write", "match"),
    [
        (lambda: lying_npy((10**9, 512)), "header claims"),
        (lambda: raw("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), "damaged"),
        (lambda: lying_hdf5((10**9, 512), chunks=True), "only 0 of"),
        (lambda: lying_hdf5((10**9, 512)), "never written"),
        (lambda: lying_hdf5((10**12, 8), chunks=True), "limit of 2,147,483,647"),
        (lambda: lying_hdf5((100, 10**9), chunks=True), "limit of 32,768 columns"),
        (lambda: lying_safetensors([10**9, 512], 2048 * 10**9), "header claims"),
        (lambda: lying_safetensors([10**9, 512], 16), "claims other than"),
        (lambda: raw("a.st", (1 << 40).to_bytes(8, "little") + b'{"x"'), "header claims"),
    ],
)
def test_a_lying_header_is_refused_before_any_large_allocation(write, match):
    name = write()
    tracemalloc.start()
    try:
        refused(match, name)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_the_first_bad_rows_are_named_as_stored():
    spoiled, labels = X.copy(), np.r_[-1, Y[1:]]
    spoiled[0, 0], spoiled[40, 1], spoiled[99, :2] = np.nan, np.nan, (np.inf, -np.inf)
    dataset = open_dataset([h5(sets={"x": spoiled, "y": labels})])
    with pytest.raises(InputError, match=r"rows 40, 99; .*skip_bad_rows=True"):
        dataset.rows.read(90, 110)
    kept = np.setdiff1d(range(ROWS), [0, 40, 99])
    assert check("a.h5", skip_bad_rows=True, x=X[kept], names=list(map(str, Y[kept]))).index.tolist() == kept.tolist()


def test_skipping_may_empty_a_class():
    dataset = open_dataset([h5(sets={"x": np.where(Y == 1, np.nan, X.T).T, "y": Y})], skip_bad_rows=True)
    assert dataset.labels.names == ("0", "2", "3")
    assert spelled(dataset.labels) == [name for name in NUMBERS if name != "1"]


def test_large_finite_values_are_not_bad():
    assert bad_rows(np.array([[3e38, 3e38], [np.inf, 0], [1, 2]], "f4")).tolist() == [False, True, False]


def test_truth_is_matched_by_name_or_stored_value():
    dataset = open_dataset([h5(sets={"x": X, "y": Y, "true_labels": OTHER, "class_names": NAMES})])
    for source in ("a.h5", ":true_labels", npy("n.npy", OTHER * 1.0), npy("w.npy", NAMES[OTHER])):
        assert read_truth(source, dataset).codes.tolist() == OTHER.tolist()
    reordered = h5("b.h5", {"labels": 3 - OTHER, "class_names": NAMES[::-1]})
    assert read_truth(reordered, dataset).codes.tolist() == OTHER.tolist()
    assert dataset.given.code_of("NA") == dataset.given.code_of("2.0") == 2


def test_truth_may_have_other_classes_and_gaps():
    truth = read_truth(npy("t.npy", np.r_[9, -1, Y[2:]]), labelled(Y))
    assert (truth.codes[:2].tolist(), truth.names[4]) == ([4, -1], "9")
    assert "share no class" in read_truth(npy("t.npy", WORDS), labelled(Y)).warnings[0]


def test_truth_never_falls_back_on_the_labels():
    dataset = open_dataset([h5(sets={"x": X, "labels": Y, "label_text": WORDS, "other": OTHER})])
    with pytest.raises(InputError, match="no true labels"):
        read_truth("a.h5", dataset)
    assert "being judged" in read_truth(":labels", dataset).warnings[0]


def test_identifiers_and_groups_are_told_apart():
    sheet = raw("m.csv", "path,site\n" + "".join(f"{name},s{y}\n" for name, y in zip(IDS, Y, strict=True)))
    assert read_ids(sheet, ROWS).tolist() == IDS
    assert read_groups(sheet, ROWS).tolist() == [f"s{y}" for y in Y]
    assert read_ids(npy("i.npy", np.arange(ROWS).astype(">u8") + 2**63), ROWS)[1] == str(2**63 + 1)


@pytest.mark.parametrize(
    "write",
    [
        lambda: raw("i", "5\r\n0\r\n7\r\n\r\n"),
        lambda: raw("i", "5, 0, 7"),
        lambda: raw("i", "[5, 0, 7]\n"),
        lambda: raw("i", "index\n5\n\n0\n7"),
        lambda: raw("i", ",0\n0,5\n1,0\n2,7\n"),
        lambda: raw("i", "5.0e+00\n0.0e+00\n7.0e+00\n"),
        lambda: raw("i", "row,label,selected\n5,a,1\n1,b,0\n0,a,1\n7,a,1\n"),
        lambda: npy("i.npy", np.array([[5], [0], [7]], "u2")),
        lambda: h5(sets={"indices": [5, 0, 7], "scores": [1, 2, 3]}),
    ],
)
def test_index_lists(write):
    assert read_index_list(write(), 8).tolist() == [5, 0, 7]


def test_empty_lists_and_masks():
    assert len(read_index_list(raw("i", ""), 8)) == len(read_index_list(npy("i.npy", []), 8)) == 0
    assert read_index_list(npy("i.npy", [True, False, True]), 3).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("content", "match"),
    [
        ("1\n8\n", "8, which is out of range"),
        ("-1\n2", "-1"),
        ("3\n1\n3", "3 repeated"),
        ("1\n2.5", "2.5"),
        ("1\nx\n2", "'x'"),
    ],
)
def test_faulty_index_lists(content, match):
    with pytest.raises(InputError, match=match):
        read_index_list(raw("i", content), 8)


def test_names_that_only_look_alike_are_kept_apart():
    dataset = labelled(np.array(["l'été", "l’été", "red fox", "red\xa0fox"])[Y])
    assert dataset.labels.classes == 4
    assert dataset.labels.mention(range(4)).count(",") == dataset.warnings[0].partition("apart")[2].count(",")
