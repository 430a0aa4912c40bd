"""Every way to store the same votes reads as the same votes."""

import h5py
import numpy as np
import pandas as pd
import pytest
from vote_tools import long_votes, wide_votes

from spr_cli.core.errors import InputError
from spr_cli.core.runtime.passes import Runner
from spr_cli.data.votes.opening import open_votes, votes_from_arrays

ROWS = 40
FEATURES = np.random.default_rng(0).standard_normal((ROWS, 10))
WIDE = wide_votes(np.arange(ROWS) % 3, 3, [0.8] * 4, each=2)
WIDE[[5, 30]] = -1
IDS = np.array([f"t-{k * 7 % ROWS}" for k in range(ROWS)])
NAMES = np.array(["ant", "bee", "cat", None], object)
FRAME = pd.DataFrame(WIDE, columns=[f"w{k}" for k in range(4)])
WORDS = pd.DataFrame(NAMES[WIDE], columns=FRAME.columns)
LONG = long_votes(WIDE).sample(frac=1, random_state=0)
BY_ID = LONG.assign(row=IDS[LONG.row]).rename(columns={"row": "id"})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", FEATURES)
    pd.DataFrame({"id": IDS, "embedding": list(FEATURES)}).to_parquet("x.parquet")


def read(votes, features="x.npy", **options):
    return open_votes(features.split(), votes, runner=Runner(1), **options)


def as_wide(voted):
    wide, votes = np.full((ROWS, len(voted.annotators)), -1), voted.votes
    wide[voted.dataset.index[votes.rows], votes.annotators] = votes.labels
    return wide


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name.replace("__", "/")] = values


WAYS = {
    "v.npy": lambda path: np.save(path, WIDE),
    "transposed.npy": lambda path: np.save(path, WIDE.T),
    "nan.npy": lambda path: np.save(path, np.where(WIDE < 0, np.nan, WIDE)),
    "text.npy": lambda path: np.save(path, np.array(["ant", "bee", "cat", ""])[WIDE]),
    "text.npz": lambda path: np.savez_compressed(path, np.array(["ant", "bee", "cat", ""])[WIDE]),
    "v.npz": lambda path: np.savez(path, votes=WIDE, true_labels=WIDE[:, 0]),
    "long.npz": lambda path: np.savez(path, row=LONG.row, worker=LONG.annotator.to_numpy("U"), label=LONG.label),
    "v.h5:crowd": lambda path: hdf5(path, crowd=WIDE, other=WIDE + 1),
    "text.h5": lambda path: hdf5(path, votes=np.array([b"ant", b"bee", b"cat", b""], object)[WIDE]),
    "group.h5:crowd": lambda path: hdf5(path, other=WIDE, **{f"crowd__{name}": FRAME[name] for name in FRAME}),
    "fixed.h5": lambda path: hdf5(path, votes=np.array([b"ant", b"bee", b"cat", b""])[WIDE]),
    "wide.csv": lambda path: FRAME.to_csv(path, index=False),
    "bare.csv": lambda path: FRAME.to_csv(path, index=False, header=False),
    "indexed.csv": lambda path: FRAME.to_csv(path),
    "shuffled.csv": lambda path: FRAME.sample(frac=1, random_state=0).to_csv(path),
    "shuffled.parquet": lambda path: FRAME.sample(frac=1, random_state=0).to_parquet(path),
    "blanks.csv": lambda path: FRAME.where(FRAME >= 0).to_csv(path, index=False),
    "words.csv": lambda path: WORDS.to_csv(path, index=False),
    "people.csv": lambda path: WORDS.set_axis(["ann", "bo", "cy", "di"], axis=1).to_csv(path, index=False),
    "abstain.tsv": lambda path: WORDS.fillna("ABSTAIN").to_csv(path, index=False, sep="\t"),
    "keyed.csv": lambda path: WORDS.assign(row=range(ROWS), true_label="ant")[::-1].to_csv(path, index=False),
    "notes.csv:w*": lambda path: WORDS.assign(text=IDS, row=range(ROWS))[::-1].to_csv(path, index=False),
    "words.parquet": lambda path: WORDS.astype("category").to_parquet(path),
    "list.parquet": lambda path: pd.DataFrame({"votes": list(WIDE)}).to_parquet(path),
    "words.jsonl": lambda path: WORDS.to_json(path, orient="records", lines=True),
    "long.csv": lambda path: LONG.to_csv(path),
    "long.csv.gz": lambda path: LONG.assign(seconds=1.5).to_csv(path, index=False),
    "long.parquet": lambda path: LONG.rename(columns={"annotator": "WorkerId", "label": "answer"}).to_parquet(path),
    "long.jsonl": lambda path: LONG.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("source", WAYS)
def test_each_way_to_store_votes(source):
    WAYS[source](source.partition(":")[0])
    voted = read(source)
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert voted.classes.names in (("0", "1", "2"), ("ant", "bee", "cat"))
    warnings = [each for each in voted.dataset.warnings if each.kind != "empty_lines_counted"]
    assert [(each.kind, each.fields["count"]) for each in warnings] == [("unvoted_rows", 2)]


@pytest.mark.parametrize(
    "votes",
    [WIDE, WIDE.tolist(), NAMES[WIDE], NAMES[WIDE].tolist(), FRAME, WORDS, WORDS.to_dict("list"), LONG],
    ids=lambda votes: type(votes).__name__,
)
def test_each_way_to_hold_votes(votes):
    np.testing.assert_array_equal(as_wide(votes_from_arrays(FEATURES, votes, runner=Runner(1))), WIDE)


@pytest.mark.parametrize(
    "table", [BY_ID, BY_ID.rename(columns={"id": "task"}), BY_ID.rename(columns={"id": "row"}), WORDS.assign(id=IDS)]
)
@pytest.mark.parametrize(("features", "ids"), [("x.parquet", None), ("x.parquet", ":id"), ("x.npy", "ids.txt")])
def test_votes_keyed_by_id(table, features, ids):
    np.savetxt("ids.txt", IDS, "%s")
    table[::-1].to_csv("v.csv", index=False)
    np.testing.assert_array_equal(as_wide(read("v.csv", features, ids=ids)), WIDE)


def test_votes_beside_sharded_features_or_in_several_files():
    for part, rows in enumerate((slice(0, 25), slice(25, None))):
        hdf5(f"part-{part}.h5", features=FEATURES[rows], votes=WIDE[rows], class_names=[b"ant", b"bee", b"cat"])
        LONG[part::2].to_csv(f"v-{part}.csv", index=False)
    voted = read(":votes", "part-0.h5 part-1.h5")
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert voted.classes.names == ("ant", "bee", "cat")
    np.testing.assert_array_equal(as_wide(read("v-*.csv")), WIDE)


def test_votes_for_other_rows_are_counted_and_make_no_class():
    strays = pd.DataFrame({"id": ["x", "y"], "annotator": "w9", "label": 7})
    pd.concat([strays, BY_ID]).to_csv("v.csv", index=False)
    voted = read("v.csv", "x.parquet")
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert voted.classes.names == ("0", "1", "2")
    assert {each.kind: each.fields["count"] for each in voted.dataset.warnings}["votes_without_row"] == 2


def test_the_last_of_repeated_votes_counts():
    pd.concat([LONG[:3].assign(label=(LONG.label[:3] + 1) % 3), LONG]).to_csv("v.csv", index=False)
    voted = read("v.csv")
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert {each.kind: each.fields["count"] for each in voted.dataset.warnings}["repeated_votes"] == 3


def test_another_mark_for_abstaining():
    np.save("v.npy", np.array([-1, 1, 2, 0])[WIDE])
    voted = read("v.npy", unlabelled=["0"])
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert voted.classes.names == ("-1", "1", "2")


@pytest.mark.parametrize(
    ("table", "features", "kind"),
    [
        (FRAME[:-1], "x.npy", "votes_mismatch"),
        (FRAME * 0 - 1, "x.npy", "no_votes"),
        (WORDS.assign(tweet=[f"a text {k}" for k in range(ROWS)]), "x.npy", "not_votes"),
        (LONG.assign(row=LONG.row + 1), "x.npy", "vote_outside_rows"),
        (LONG.assign(row=LONG.row - 1), "x.npy", "vote_outside_rows"),
        (LONG.drop(columns="row"), "x.npy", "votes_without_rows"),
        (LONG.assign(annotator=LONG.annotator.where(LONG.row > 0)), "x.npy", "vote_without_annotator"),
        (LONG.assign(label=LONG.label + 0.5), "x.npy", "continuous_labels"),
        (BY_ID, "x.npy", "votes_need_ids"),
        (BY_ID.assign(id="z" + BY_ID.id), "x.parquet", "unknown_id"),
        (BY_ID.rename(columns={"id": "item"}).assign(task_id=1), "x.parquet", "ambiguous_array"),
    ],
)
def test_a_faulty_table_is_refused(table, features, kind):
    table.to_csv("v.csv", index=False)
    with pytest.raises(InputError) as error:
        read("v.csv", features)
    assert error.value.kind == kind


def test_votes_are_never_features_too():
    pd.concat([pd.DataFrame(FEATURES[:, :3], columns=["a", "b", "c"]), FRAME], axis=1).to_csv("all.csv", index=False)
    assert read(":w*", "all.csv").dataset.columns == ("a", "b", "c")
    with pytest.raises(InputError, match="also taken as a feature"):
        read(":w*", "all.csv:a,w*")
    voted = read(":w*", "all.csv:a,b,c")
    np.testing.assert_array_equal(as_wide(voted), WIDE)
    assert voted.dataset.rows.shape[1] == 3
