"""A list is used only on the data that it was made from."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RECORDED = ["list.h5", "s.csv", "s.h5", "s.parquet"]
READERS = [
    "export t.csv --list {} --out o.csv",
    "evaluate {} --labels t.csv --truth :truth",
    "audit draw t.csv --list {}",
]
NAMES = np.array(["shirt", "bag", "coat", "dress"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def selected(spr, data, name, *words, ids=None):
    """The table that was embedded, with names for its classes, and the numbers of the listed rows."""
    ids = [f"T-{row}" for row in range(len(data.labels))] if ids is None else ids
    data.write("a.h5", key=ids)
    plain = spr("select", "a.h5").indices
    assert spr("select", "a.h5", "--scores" if name.startswith("s.") else "--out", name, *words).status == 0
    columns = {"key": ids, "label": NAMES[data.labels], "truth": NAMES[data.true_labels]}
    return pd.DataFrame(columns).assign(was=lambda table: table.index + 0.5), set(plain + 0.5)


def export(spr, table, name, *words):
    table.to_csv("t.csv", index=False)
    done = spr("export", "t.csv", "--list", name, "--out", "o.csv", "--quiet", *words)
    return done, None if done.status else set(pd.read_csv("o.csv").was)


def grown(table):
    return pd.concat([table[:7].assign(key=[f"new {k}" for k in range(7)], was=-1.5), table])


def moved(table, start, stop):
    return table.iloc[np.r_[:start, start + 1 : stop, start, stop : len(table)]]


def swapped(table):
    other = int(np.flatnonzero(table.label != table.label[0])[-1])
    return table.iloc[np.r_[other, 1:other, 0, other + 1 : len(table)]]


CHANGES = {
    "grown": grown,
    "cut": lambda table: table[:-1],
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "slid": lambda table: moved(table, 0, len(table)),
    "a short stretch slid": lambda table: moved(table, 200, 230)[1:].pipe(
        lambda rest: pd.concat([table[:1].assign(label="hat"), rest])
    ),
    "two swapped": swapped,
}


@pytest.mark.parametrize("name", RECORDED)
def test_a_list_picks_the_same_rows_from_the_table_that_was_embedded(spr, noisy, name):
    table, rows = selected(spr, noisy, name)
    done, written = export(spr, table, name)
    assert (written, done.stderr) == (rows, "")
    assert json.loads(spr(*READERS[1].format(name).split()).stdout)["selected"] == len(rows)

    table.loc[3::40, "label"] = "coat"
    done, written = export(spr, table, name)
    assert written == rows
    assert f"{(table.label != NAMES[noisy.labels]).sum()} labels have changed" in done.stderr


@pytest.mark.parametrize("name", RECORDED)
def test_every_command_refuses_it_once_rows_have_moved(spr, noisy, name):
    table, _ = selected(spr, noisy, name)
    for change, changed in CHANGES.items():
        changed(table).to_csv("t.csv", index=False)
        for line in READERS:
            done = spr(*line.format(name).split())
            assert (done.status, "is not of this data" in done.stderr) == (2, True), (change, line)


@pytest.mark.parametrize(("name", "column"), [("list.h5", "indices"), ("s.csv", "selected")])
def test_naming_a_column_spares_no_check(spr, noisy, name, column):
    table, rows = selected(spr, noisy, name)
    assert export(spr, table, f"{name}:{column}")[1] == rows
    assert export(spr, table[::-1], f"{name}:{column}")[0].status == 2


def test_some_lines_of_a_score_table_are_checked_too(spr, noisy):
    table, _ = selected(spr, noisy, "s.csv")
    best = pd.read_csv("s.csv").sort_values("p_clean")[-200:]
    best.to_csv("best.csv", index=False)
    assert export(spr, table, "best.csv")[1] == set(best.row + 0.5)
    assert export(spr, grown(table), "best.csv")[0].status == 2


def test_labels_sorted_by_class_hide_no_slide_and_prove_little(spr, noisy):
    order = np.argsort(noisy.labels)
    table, rows = selected(spr, type(noisy)(*(values[order] for values in vars(noisy).values())), "list.h5")
    assert export(spr, grown(table)[:-7], "list.h5")[0].status == 2
    os.utime("list.h5", (1e9, 1e9))
    done, written = export(spr, table, "list.h5")
    assert (written, "is older than t.csv" in done.stderr) == (rows, True)


@pytest.mark.parametrize("name", [*RECORDED, "list.txt", "list.npy"])
def test_identifiers_outlast_new_rows_and_sorting(spr, noisy, name):
    table, rows = selected(spr, noisy, name, "--ids", ":key")
    table = grown(table).sort_values("truth")
    for words in [["--ids", ":key"], *[[]] * (name in RECORDED)]:
        done, written = export(spr, table, name, *words)
        assert (written, done.stderr) == (rows, "")


@pytest.mark.parametrize("name", ["list.h5", "s.csv"])
def test_identifiers_that_were_counted_anew_do_not(spr, noisy, name):
    table, rows = selected(spr, noisy, name, "--ids", ":key", ids=np.arange(600))
    assert export(spr, table[::-1], name, "--ids", ":key")[1] == rows
    assert export(spr, grown(table).assign(key=range(607)), name, "--ids", ":key")[0].status == 2


@pytest.mark.parametrize("name", ["list.txt", "list.npy", "list.csv"])
def test_a_plain_list_that_is_older_than_its_data_gets_a_warning(spr, noisy, name):
    table, _ = selected(spr, noisy, name)
    table.to_csv("t.csv", index=False)
    for date, warns in ((1e9, True), (4e9, False)):
        os.utime(name, (date, date))
        for line in READERS:
            done = spr(*line.format(name).split())
            assert (done.status, f"{name} is older than t.csv" in done.stderr) == (0, warns)
    os.utime("t.csv", (4e9, 4e9))
    piped = spr(*READERS[0].format("-").split(), stdin=Path(name).read_bytes())
    assert (piped.status, "older" in piped.stderr) == (0, False)
