"""Ordinary tables: how their cells become features, and that every command takes them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spr_cli
from spr_cli.data import open_dataset
from spr_cli.data.checks.codes import fixing_labels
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


@pytest.mark.parametrize("form", ["{:.0f} mm", "{:.1f}°C", "${:,.0f}", "£{:,.2f}"])
def test_units_and_signs_are_dropped(penguins, form):
    written = penguins.body_mass_g.map(form.format, na_action="ignore")
    pd.testing.assert_frame_equal(features(saved(penguins.assign(body_mass_g=written))), features(PENGUINS))


def test_numbers_in_several_units_are_not_compared(penguins):
    written = [f"{mass / 1000} kg" if mass > 4500 else f"{mass} g" for mass in penguins.body_mass_g]
    assert "body_mass_g" not in features(saved(penguins.assign(body_mass_g=written)))


def test_a_stated_mark_settles_a_file_that_has_both(spr, penguins):
    file = saved(penguins.assign(bill_depth_mm=penguins.bill_depth_mm.astype(str).str.replace(".", ",")))
    assert "--decimal" in spr("select", file).stderr
    assert "bill_depth_mm" in fact(spr("select", file, "--decimal", "."), "Numbers")


def test_codes_times_and_spans_are_the_same_in_text_and_typed():
    rng = np.random.default_rng(0)
    spans, codes = pd.to_timedelta(rng.integers(300_000, size=100), "s"), rng.choice([1, 2, np.nan], 100)
    clock = (pd.Timestamp(0) + spans).time
    table = pd.DataFrame({"took": spans, "at": clock, "code": codes, "label": ["a", "b"] * 50})
    table.to_parquet("a")
    pd.testing.assert_frame_equal(found := features(saved(table)), features("a"))
    np.testing.assert_array_equal(found[["took", "at"]], np.c_[spans.total_seconds(), spans.seconds])


@pytest.mark.parametrize(("each", "form", "gaps"), [(40, "p{}", 0), (5, "{}", 0), (1, "p{}", 0.4), (1, "{}", 0.4)])
@pytest.mark.parametrize("leaks", [True, False])
def test_codes_that_each_go_with_one_label_are_left_out(each, form, gaps, leaks):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    given = np.where(rng.random(600) < 0.2, rng.integers(3, size=600), truth)
    product = rng.permutation(3 * each)[each * (given if leaks else truth) + rng.integers(each, size=600)]
    table = pd.DataFrame({"size": rng.normal(4 * truth), "product": map(form.format, product), "label": given})
    table.loc[rng.random(600) < gaps, "product"] = None
    assert ["'product' repeats" in str(w) for w in open_dataset([saved(table)]).warnings] == [True] * leaks


def test_copies_of_rows_make_no_column_a_leak():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.random(80), "town": [f"t{k}" for k in range(80)], "label": ["a", "b"] * 40})
    dataset = open_dataset([saved(table.sample(600, replace=True, random_state=0))])
    assert not len(fixing_labels(dataset.stored_features, dataset.stored_labels))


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


@pytest.mark.parametrize("give", [saved, lambda table, _: table], ids=["files", "frames"])
def test_a_few_rows_are_compared_in_the_categories_of_the_larger_table(give):
    towns = np.resize([f"t{k}" for k in range(30)], 600)
    train = pd.DataFrame({"town": towns, "age": 20 + np.arange(600) % 30, "label": ["a", "b"] * 300, "extra": 0.5})
    test = train[:20].drop(columns="extra").assign(town=[*towns[1:20], towns[19]])
    assert spr_cli.duplicates(give(test, "test.csv"), against=give(train, "train.csv")).to_frame().row.tolist() == [19]


def test_clean_classifier_takes_categories_and_gaps(penguins):
    from sklearn.ensemble import HistGradientBoostingClassifier

    truth, table = penguins.pop("species"), penguins.astype({"island": "category", "sex": "category"})
    given = truth.mask(truth.index % 8 == 0, np.roll(truth, 170))
    model = spr_cli.CleanClassifier(HistGradientBoostingClassifier(max_iter=10)).fit(table, given)
    assert (given == truth)[model.trained_on_].mean() > 0.98 > 0.9 > (given == truth).mean()
    assert model.score(table, truth) > 0.95
