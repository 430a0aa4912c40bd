"""Two files that share a unique column are matched by it, whatever its name, and never to their harm."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spr_cli.core.errors import InputError
from spr_cli.data import open_dataset, read_groups, read_truth

N = 600
RNG = np.random.default_rng(2)
ORDER, OTHER_ORDER = RNG.permutation(N), RNG.permutation(N)
SKUS = [f"u{k}" for k in range(N)]
TEXTS = [f"Sentence number {k}." for k in range(N)]
KEYS = {"text": SKUS, "sparse": ORDER * 977 + 10**9, "serial": np.arange(N) + 5000}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def files(noisy):
    """Writes the features with some columns, and gives the labels with the same."""

    def write(**columns):
        pd.DataFrame({**columns, "embedding": list(noisy.features)}).to_parquet("x.parquet")
        np.save("y.npy", noisy.labels)
        return pd.DataFrame({**columns, "label": noisy.labels})

    return write


def labels_by(frame, features="x.parquet", **options):
    frame.to_csv("y.csv", index=False)
    dataset = open_dataset([features], labels="y.csv", **options)
    return dataset.stored_labels.tolist(), [warning.kind for warning in dataset.warnings]


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("order", [OTHER_ORDER, np.r_[9, 1:9, 0, 10:N]], ids=["shuffled", "two swapped"])
def test_labels_are_matched(files, noisy, kind, order):
    frame = files(sku=KEYS[kind], shop=np.arange(N) % 5, id=np.arange(N)).iloc[order].rename(columns={"sku": "SKU"})
    noisy.write("x.h5", sku=KEYS[kind])
    for features in ("x.parquet", "x.h5"):
        assert labels_by(frame.drop(columns="id"), features) == (noisy.labels.tolist(), [])
    assert labels_by(frame.assign(id=np.arange(N)))[0] == noisy.labels.tolist()  # a count of the lines yields


def test_rows_may_be_missing_or_repeated(files, noisy):
    frame = files(sku=SKUS)
    labels, said = labels_by(pd.concat([frame[:2:-1], frame[7:10]]))
    assert (labels, said) == ([-1, -1, -1, *noisy.labels[3:]], ["rows_without_partner", "unlabelled_rows"])


@pytest.mark.parametrize("name", ["sku", "index"])
def test_numbers_that_may_be_each_files_own_are_refused_until_named(files, noisy, name):
    frame = files(**{name: np.arange(N)}).iloc[ORDER]
    with pytest.raises(InputError, match=f"y.csv:{name} .* ids=':{name}'"):
        labels_by(frame)
    assert labels_by(frame, ids=f":{name}") == (noisy.labels.tolist(), [])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (TEXTS, TEXTS),
        (TEXTS, [text.upper() for text in TEXTS]),
        (TEXTS, [text.lower() if k % 3 else text for k, text in enumerate(TEXTS)]),
        (TEXTS, [TEXTS[5], *(text.lower() if k % 3 else text for k, text in enumerate(TEXTS[1:]))]),
        (ORDER / 7, OTHER_ORDER / 7),
        (RNG.choice(50 * N, N, replace=False), RNG.choice(50 * N, N, replace=False)),
        (RNG.choice(5 * N, N, replace=False), RNG.choice(5 * N, N, replace=False)),
        (ORDER % 40, OTHER_ORDER % 40),
        (np.arange(N), np.arange(N) + 1),
        (np.arange(N), np.sort(RNG.choice(N + 100, N, replace=False))),
        (np.arange(N), RNG.choice(N + 100, N, replace=False)),
        ([b"\xff%d" % k for k in range(N)], TEXTS),
    ],
)
def test_a_shared_column_that_identifies_nothing_leaves_the_order_alone(files, noisy, ours, theirs):
    assert labels_by(files(note=ours).assign(note=theirs)) == (noisy.labels.tolist(), [])


def test_truth_groups_and_shown_texts_are_matched(spr, files, noisy):
    frame = files(sku=SKUS).assign(truth=noisy.true_labels, patient=np.arange(N) // 7, title=TEXTS)
    frame.iloc[ORDER].to_csv("y.csv", index=False)
    frame.drop(columns="label").iloc[OTHER_ORDER].to_csv("more.csv", index=False)
    for labels, file in (("y.csv", "y.csv"), ("y.csv", "more.csv"), ("y.npy", "more.csv")):
        dataset = open_dataset(["x.parquet"], labels=labels)
        assert read_truth(f"{file}:truth", dataset).codes.tolist() == noisy.true_labels.tolist()
        assert read_groups(f"{file}:patient", dataset).tolist() == list(map(str, frame.patient))
        spr("audit", "draw", "x.parquet", "--labels", labels, "--show", f"{file}:title", "--out", "s.csv")
        sheet = pd.read_csv("s.csv")
        assert sheet.title.tolist() == [TEXTS[row] for row in sheet.row]


def test_tables_of_numbers_in_another_order_are_refused(spr, files, noisy):
    files(sku=SKUS)
    chances = pd.DataFrame(0.1 + 0.6 * np.eye(4)[noisy.true_labels]).add_prefix("p_").assign(sku=SKUS)
    for order, status in ((np.arange(N), 0), (ORDER, 2)):
        chances.iloc[order].to_csv("p.csv", index=False)
        pd.read_parquet("x.parquet").iloc[order].to_parquet("other.parquet", index=False)
        for line in ("select --probs p.csv", "cv --dims all --versus other.parquet"):
            done = spr(*line.split(), "x.parquet", "--labels", "y.npy")
            assert (done.status, ":sku" in done.stderr) == (status, bool(status))


@pytest.mark.parametrize("kind", KEYS)
def test_votes_are_matched(spr, files, noisy, kind):
    files(sku=KEYS[kind])
    wide = pd.DataFrame({"ann": noisy.labels, "bob": noisy.true_labels, "cy": np.roll(noisy.labels, 1)})
    wide.to_csv("plain.csv", index=False)
    expected = spr("select", "x.parquet", "--votes", "plain.csv").raw
    wide["sku"] = KEYS[kind]
    wide.to_csv("same.csv", index=False)
    wide.iloc[ORDER].to_csv("wide.csv", index=False)
    wide.iloc[ORDER].melt("sku", var_name="annotator", value_name="label").to_csv("long.csv", index=False)
    for votes in ("same.csv", "wide.csv", "wide.csv:ann,bob,cy", "long.csv"):
        assert spr("select", "x.parquet", "--votes", votes).raw == expected != b"", votes


def test_an_export_pairs_the_columns_of_both_files(spr, files):
    frame = files(sku=SKUS)
    frame.iloc[ORDER].to_csv("y.csv", index=False)
    Path("list").write_text("0\n1\n2\n")
    spr("export", "x.parquet", "--labels", "y.csv", "--list", "list", "--out", "o.parquet")
    assert pd.read_parquet("o.parquet").drop(columns="embedding").equals(frame[:3])
