"""Ordinary tables: how their cells become features, and that every command takes them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spr_cli
from spr_cli.data import open_dataset
from spr_cli.data.shards import Reading

PENGUINS = Path(__file__).parents[3] / "sample_data" / "penguins.csv"
pytestmark = pytest.mark.usefixtures("own_folder")


def features(source, **options):
    dataset = open_dataset([str(source)], **options)
    return pd.DataFrame(dataset.rows.read(0, dataset.rows.shape[0]), columns=dataset.columns)


def saved(table, name="a.csv", **options):
    table.to_csv(name, index=False, **options)
    return name


def fact(outcome, heading):
    return next(
        line.strip()[len(heading) :].strip() for line in outcome.stderr.splitlines() if line.strip().startswith(heading)
    )


@pytest.fixture
def penguins():
    return pd.read_csv(PENGUINS)


def test_cells_become_what_pandas_makes_of_them(penguins):
    found, numbers = features(PENGUINS), penguins.select_dtypes("number")
    dummies = pd.get_dummies(penguins[["island", "sex"]].fillna(""), prefix_sep="=").rename(columns=str.lower)
    expected = pd.concat([numbers.fillna(numbers.median()), dummies], axis=1)
    assert set(found) == set(expected)
    np.testing.assert_allclose(found[expected.columns], expected.astype(float), rtol=1e-6)


def test_a_table_of_categories_alone(penguins):
    found = features(saved(penguins[["species", "island"]]))
    np.testing.assert_array_equal(found, pd.get_dummies(penguins.island))


@pytest.mark.parametrize("gap", ["", "?", " ", "N/A", "null", "-"])
def test_a_gap_may_be_spelt_in_any_way(penguins, gap):
    pd.testing.assert_frame_equal(features(saved(penguins, na_rep=gap)), features(PENGUINS))


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table.to_parquet("a"),
        lambda table: table.to_json("a", orient="records", lines=True),
        lambda table: table.to_csv("a", sep=";", decimal=","),
        lambda table: table.assign(sex=table.sex.str.upper() + " ").to_csv("a"),
    ],
)
def test_the_format_changes_nothing(penguins, write):
    write(penguins)
    pd.testing.assert_frame_equal(features("a"), features(PENGUINS))


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"])
def test_dates(form):
    times = pd.date_range("2021-01-05", periods=100, freq="101h")
    found = features(saved(pd.DataFrame({"seen": times.strftime(form), "size": 0.5, "label": ["a", "b"] * 50})))
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(found, np.c_[days, times.month, times.weekday, times.hour, np.full(100, 0.5)], atol=1e-6)


@pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
def test_the_summary_names_every_column(spr, penguins):
    rng, count = np.random.default_rng(0), len(penguins)
    table = penguins.assign(
        ring=rng.permutation(count) + 1000,
        nickname=[f"p{k}x" for k in rng.permutation(count)],
        notes=[" ".join(rng.choice(list("abcdefgh"), 8)) for _ in range(count)],
        latin=penguins.species.str[::-1],
    )
    outcome = spr("select", saved(table), "--report", "r.json")
    assert fact(outcome, "Categories") == "island, sex (3% missing)"
    assert fact(outcome, "Left out") == (
        "ring (serial number), nickname (names or identifiers), notes (free text), latin (gives the label away)"
    )
    assert [each["name"] for each in json.loads(Path("r.json").read_text())["inputs"]["columns"]] == list(table)[1:]
    np.testing.assert_array_equal(outcome.indices, spr_cli.select(table, "species").indices)


def test_a_row_of_totals_makes_no_column_a_leak(penguins):
    penguins.loc[len(penguins)] = penguins.sum(numeric_only=True).to_dict() | {"species": "Total"}
    assert not open_dataset([saved(penguins.drop(columns="year"))]).warnings


def test_a_batch_is_encoded_as_its_reference(penguins):
    batch = penguins.iloc[[0, 200, 300], ::-1].assign(island=["Torgersen", "Atlantis", None], extra=1.5)
    like = Reading(open_dataset([str(PENGUINS)]).rows)
    expected = features(PENGUINS).iloc[[0, 200, 300]].reset_index(drop=True)
    expected.loc[1:, expected.columns.str.startswith("island")] = 0
    pd.testing.assert_frame_equal(features(saved(batch), reading=like, is_batch=True), expected)


def test_a_batch_that_writes_a_column_in_another_way(spr, penguins):
    reference, batch = saved(penguins[::2], "old.csv"), penguins[1::2]
    assert "says nothing" not in spr("select", saved(batch), "--reference", reference).stderr
    outcome = spr("select", saved(batch.assign(sex=batch.sex.str[0], year=None, extra=1)), "--reference", reference)
    assert "the column 'sex' says nothing" in outcome.stderr
    assert "the column 'year' says nothing: it mostly holds no value" in outcome.stderr
    outcome = spr("select", saved(batch.assign(year=batch.year[::2], extra=1)), "--reference", reference)
    assert "year (50% missing)" in fact(outcome, "Numbers")
    assert fact(outcome, "Left out") == "extra (not in the other rows)"
    outcome = spr("select", saved(batch.drop(columns="sex")), "--reference", reference)
    assert (outcome.status, "has no column 'sex'" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("command", [["review"], ["audit", "draw"]])
def test_a_sheet_shows_the_row_but_no_other_label(spr, penguins, command):
    table = penguins.assign(true_label=penguins.species, predicted=penguins.species)
    sheet = pd.read_csv(io.StringIO(spr(*command, saved(table), "--labels", ":species", "--size", 30).stdout))
    pd.testing.assert_frame_equal(
        sheet[penguins.columns[1:]], penguins.iloc[sheet.row, 1:].reset_index(drop=True), check_dtype=False
    )
    assert not sheet.columns.str.contains("predicted|shown").any()


def test_rows_that_share_their_categories_are_no_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abc"), 400, p=[0.8, 0.1, 0.1]) for name in "pqrstu"})
    table["size"] = rng.random(400)
    table.iloc[390] = table.iloc[7]
    assert spr_cli.duplicates(saved(table)).to_frame()["row"].tolist() == [7, 390]


def test_clean_classifier_takes_categories_and_gaps(penguins):
    from sklearn.ensemble import HistGradientBoostingClassifier

    truth, table = penguins.pop("species"), penguins.astype({"island": "category", "sex": "category"})
    given = truth.mask(truth.index % 8 == 0, np.roll(truth, 170))
    model = spr_cli.CleanClassifier(HistGradientBoostingClassifier(max_iter=10)).fit(table, given)
    assert (given == truth)[model.trained_on_].mean() > 0.98 > 0.9 > (given == truth).mean()
    assert model.score(table, truth) > 0.95
