"""A label among the features is left out, and a fair column is not."""

import h5py
import numpy as np
import pandas as pd
import pytest

import spr_cli
from spr_cli.data import dataset_from_arrays, open_dataset

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
RNG = np.random.default_rng(0)
CODES = RNG.integers(4, size=3000)
FISH = np.array(["pike", "bream", "smelt", "perch"])[CODES]
SORTED = np.argsort(CODES, kind="stable")
TABLE = pd.DataFrame(RNG.standard_normal((3000, 3)), columns=list("abc"))


def test_a_serial_number_that_counts_class_by_class_is_left_out():
    (warning,) = leaks(dataset_from_arrays(TABLE.assign(serial=np.argsort(SORTED)), FISH))
    assert "column 'serial' gives each class its own range" in warning


def leaks(dataset):
    return [warning for warning in dataset.warnings if warning.kind == "label_leak"]


@pytest.mark.parametrize(
    ("columns", "order", "named"),
    [
        ({"code": CODES}, slice(None), "column 'code' repeats"),
        ({"mean_price": 0.37 * CODES**2}, SORTED, "column 'mean_price' repeats"),
        (pd.get_dummies(FISH, "is", dtype=int), slice(None), "'is_bream', 'is_perch', 'is_pike', 'is_smelt' repeat"),
        ({"is_pike": 1 * (CODES == 0)}, SORTED, "column 'is_pike' repeats"),
        ({"mended": np.where(np.arange(3000) % 200, CODES, 0)}, slice(None), "column 'mended' repeats"),
        ({"encoded": CODES + 0.002 * (np.arange(3000) % 5)}, SORTED, "column 'encoded' repeats"),
        ({"seconds": np.argsort(SORTED) / 7}, SORTED, "column 'seconds' gives each class its own range"),
    ],
)
def test_the_column_is_named_and_left_out(columns, order, named, tmp_path):
    table = TABLE.assign(**columns).iloc[order]
    table.assign(label=FISH[order]).to_csv(tmp_path / "a.csv", index=False)
    for dataset in (open_dataset([str(tmp_path / "a.csv")]), dataset_from_arrays(table, FISH[order])):
        (warning,) = leaks(dataset)
        assert named in warning
        block = dataset.rows.read(0, 3000)
        assert np.allclose(block[:, :3], TABLE.iloc[order])
        assert not block[:, 3:].any()


@pytest.mark.parametrize(
    "column",
    [
        np.ones(3000),
        np.arange(3000),
        20 * CODES + RNG.standard_normal(3000),
        np.where(RNG.random(3000) < 0.02, 0, CODES),
        np.where(CODES == 0, 1e6, RNG.standard_normal(3000)),
        np.where(CODES == 0, 1 + RNG.poisson(3, 3000), 0),
        (20e6 * CODES + 1e6 * RNG.standard_normal(3000)).round(),
    ],
    ids=["constant", "row number", "flawless", "strong category", "one class far off", "one class's word", "in cents"],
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


def test_the_dummies_of_many_and_rare_classes_are_all_found():
    codes = np.random.default_rng(1).permutation(np.repeat(np.arange(150), 4 + 2000 // np.arange(1, 151) ** 2))
    features = np.c_[np.random.default_rng(2).standard_normal((len(codes), 2)), np.eye(150)[codes]]
    assert dataset_from_arrays(features, codes).rows.read(0, len(codes)).any(axis=0).tolist() == [1, 1] + [0] * 150


def test_compressed_shards_are_checked_too(tmp_path):
    for part, rows in enumerate(np.array_split(SORTED, 4)):
        with h5py.File(tmp_path / f"{part}.h5", "w") as file:
            file.create_dataset("features", data=np.c_[TABLE, CODES][rows], compression="gzip")
            file["labels"] = CODES[rows]
    (warning,) = leaks(open_dataset([str(tmp_path / "*.h5")]))
    assert "column 3 repeats" in warning


NOISY = np.where(RNG.random(3000) < 0.3, (CODES + RNG.integers(1, 4, 3000)) % 4, CODES)
TELLING = RNG.standard_normal((3000, 6)) + 3 * np.eye(6)[CODES]


@pytest.mark.parametrize("leak", [np.exp(NOISY), np.eye(4)[NOISY]], ids=["code", "dummies"])
def test_the_list_holds_q_beside_a_leak(leak):
    features = np.c_[TELLING, leak]
    whole = spr_cli.select(features, NOISY, jobs=1)
    batch = spr_cli.select(features[:1000], NOISY[:1000], reference=(features[1000:], NOISY[1000:]), jobs=1)
    for found in (whole, batch):
        right = (NOISY == CODES)[: len(found.selected)]
        assert right[found.selected].mean() >= 0.9
        assert found.selected[right].mean() >= 0.85


def test_a_column_that_holds_the_true_class_finds_every_wrong_label():
    assert np.array_equal(spr_cli.select(np.c_[TABLE, np.eye(4)[CODES]], NOISY, jobs=1).selected, NOISY == CODES)


def test_features_that_are_nothing_but_the_label_are_refused():
    with pytest.raises(spr_cli.InputError, match="gives the label away"):
        spr_cli.select(np.eye(4)[NOISY], NOISY, jobs=1)


def changed(labels, share, seed):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    return np.where(rng.random(len(labels)) < share, (labels + rng.integers(1, classes, len(labels))) % classes, labels)


def left_out(features, labels):
    return np.flatnonzero(~dataset_from_arrays(features, labels).rows.read(0, len(labels)).any(axis=0)).tolist()


MENDED = np.where(np.arange(3000) % 3, NOISY, CODES)
JITTER = np.random.default_rng(3).standard_normal(3000)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize(
    ("leak", "labels"),
    [
        (NOISY, MENDED),
        (np.eye(4)[NOISY], MENDED),
        (np.c_[NOISY, 7 - NOISY], MENDED),
        (changed(NOISY, 0.1, 1), NOISY),
        (NOISY + 0.2 * JITTER, NOISY),
        (3 * NOISY + np.arange(3000) % 3, NOISY),
    ],
    ids=["old code", "old dummies", "two old codes", "damaged code", "code with noise", "finer code"],
)
def test_a_column_that_sides_with_refuted_labels_is_left_out(leak, labels, in_order):
    features, order = np.c_[TELLING, leak], np.argsort(labels * in_order, kind="stable")
    assert left_out(features[order], labels[order]) == list(range(6, features.shape[1]))


def test_the_list_holds_q_when_the_suspects_were_mended_and_the_old_code_stayed():
    rng = np.random.default_rng(4)
    features = 1.2 * rng.standard_normal((4, 8))[CODES] + rng.standard_normal((3000, 8))
    labels, worst = NOISY.copy(), spr_cli.select(features, NOISY, jobs=1).suspects[:350]
    labels[worst] = CODES[worst]
    found = spr_cli.select(pd.DataFrame(features).assign(label_id=NOISY), labels, jobs=1)
    assert any("'label_id' nearly repeats the label" in warning for warning in found.warnings)
    assert (labels != CODES)[found.selected].mean() <= 0.1


@pytest.mark.parametrize("seed", range(4))
def test_strong_fair_columns_bear_witness_and_stay(seed):
    truth = CODES % 2
    features = 12 * truth[:, None] + np.random.default_rng(seed).standard_normal((3000, 5))
    old = changed(truth, 0.1, seed)
    assert left_out(np.c_[features, old], np.where(np.arange(3000) % 4, old, truth)) == [5]


@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
@pytest.mark.parametrize("strength", [0.5, 1.5, 3])
@pytest.mark.parametrize("column", [CODES + 0.1 * JITTER, changed(CODES, 0.05, 5)], ids=["measurement", "prediction"])
def test_a_column_that_follows_the_true_class_stays(column, strength, noise):
    others = TELLING + (strength - 3) * np.eye(6)[CODES]
    assert left_out(np.c_[others, column], changed(CODES, noise, 6)) == []


def test_an_embedding_gets_no_closer_look(monkeypatch):
    monkeypatch.setattr("spr_cli.data.checks.leaks._sample", lambda *_: pytest.fail("more rows were read"))
    rng = np.random.default_rng(7)
    features = 0.5 * rng.standard_normal((4, 200))[CODES] + rng.standard_normal((3000, 200))
    for order in (slice(None), SORTED):
        assert not leaks(dataset_from_arrays(features[order], CODES[order]))
