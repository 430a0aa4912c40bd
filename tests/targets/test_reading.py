"""Tags and numbers as people store them: read, refused, and written back."""

import json
from contextlib import nullcontext
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from target_tools import TAGS, as_lists, tag_tables

import spr_cli
from spr_cli import InputError
from spr_cli.data import open_dataset
from spr_cli.targets.target import wanting

X, GIVEN, _ = tag_tables(rows=120)
X = X[:, :10]
LISTS = as_lists(GIVEN)
COLUMNS = {f"f{k}": column for k, column in enumerate(X.T)}
pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def h5(name="a.h5", **sets):
    with h5py.File(name, "w") as file:
        for key, values in ({"features": X} | sets).items():
            file[key] = values
    return name


def table(name, **columns):
    frame = pd.DataFrame(COLUMNS | columns)
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet}
    if name.endswith("jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        writers[name.partition(".")[2]](name, index=False)
    return name


def ragged(lists):
    return np.fromiter((np.array(each, np.int32) for each in lists), h5py.vlen_dtype(np.int32), len(lists))


NUMBERED = [np.flatnonzero(line).tolist() for line in GIVEN]
NAMES = np.array(TAGS, h5py.string_dtype())
FLAGS = {tag: GIVEN[:, k] for k, tag in enumerate(TAGS)}
STORED_TAGS = {
    "lists in Parquet": lambda: (table("a.parquet", tags=LISTS), None),
    "lists in JSON": lambda: (table("a.jsonl", tags=LISTS), None),
    "lists as Python prints them": lambda: (table("a.csv", tags=LISTS), None),
    "lists as NumPy prints them": lambda: (table("a.csv", tags=[str(np.array(each)) for each in LISTS]), None),
    "JSON in a cell": lambda: (table("a.csv", tags=list(map(json.dumps, LISTS))), None),
    **{
        f"joined by {mark!r}": lambda mark=mark: (table("a.csv", tags=list(map(mark.join, LISTS))), None)
        for mark in ("|", ",", ", ", ";", "#", "\n", "\t", "、")
    },
    **{
        f"as {form!r}": lambda form=form, mark=mark: (
            table("a.csv", tags=[form.format(mark.join(each)) if each else "" for each in LISTS]),
            None,
        )
        for form, mark in [
            ("<{}>", "><"),
            ("#{}", " #"),
            ('c("{}")', '", "'),
            ('"{}"', '","'),
            ("['{}', None]", "', '"),
        ]
    },
    "lists of NumPy's strings": lambda: (table("a.csv", tags=[str(list(np.array(each))) for each in LISTS]), None),
    "joined in Parquet": lambda: (table("a.parquet", tags=["|".join(each) or None for each in LISTS]), None),
    "joined in HDF5": lambda: (h5(labels=np.array(list(map("|".join, LISTS)), "S")), None),
    "a table in HDF5": lambda: (h5(labels=GIVEN.astype(np.uint8), tag_names=NAMES), None),
    "ragged in HDF5": lambda: (h5(labels=ragged(NUMBERED), tag_names=NAMES), None),
    "columns of 0 and 1": lambda: (table("a.csv", **{k: v * 1 for k, v in FLAGS.items()}), ":" + ",".join(TAGS)),
    "columns of truth values": lambda: (table("a.csv", **FLAGS), ":" + ",".join(TAGS)),
    "columns in Parquet": lambda: (table("a.parquet", **FLAGS), ":" + ",".join(TAGS)),
}


def spelt(file, labels=None, kind="tags", tolerance=None, **how):
    with wanting(kind, tolerance):
        given = open_dataset([file], labels=labels, **how).given
    return [None if code < 0 else given.names[code] for code in given.codes]


def as_sheet_has(lists):
    return ["|".join(each) or "(no class)" for each in lists]


@pytest.mark.parametrize("way", STORED_TAGS)
def test_tags_read_alike_however_they_are_stored(way):
    assert spelt(*STORED_TAGS[way]()) == as_sheet_has(LISTS)


@pytest.mark.parametrize("way", STORED_TAGS)
def test_corrected_tags_are_written_in_the_form_of_the_others(way):
    file, labels = STORED_TAGS[way]()
    answers, expected = {0: TAGS, 1: [], 2: ["newt", "cat"]}, [TAGS, [], ["cat", "newt"], *LISTS[3:]]
    for out in {f"b.{file.partition('.')[2]}", "b.parquet"}:
        spr_cli.export(file, labels, list=np.arange(3, 120), trusted=answers, target="tags", out=out)
        if (way, out) == ("a table in HDF5", "b.parquet"):
            continue  # Parquet has no place for the names
        assert spelt(out, labels) == as_sheet_has(expected)


def test_lists_need_no_option_and_what_could_be_votes_or_classes_does():
    assert spelt(table("a.parquet", label=LISTS), kind=None) == as_sheet_has(LISTS)
    doubtful = [
        h5(labels=GIVEN * 1),
        table("a.csv", label=list(map("#".join, LISTS))),
        table("b.parquet", label=[["cat", "cat", "dog"]] * 120),
    ]
    for file in doubtful:
        with pytest.raises(InputError, match="target='tags'"):
            spelt(file, kind=None)


def test_one_joined_name_is_a_class_but_not_in_silence():
    file = table("a.csv", label=["cat", "dog", "cat#dog"] * 40)
    assert [each.kind for each in open_dataset([file]).warnings] == ["labels_may_be_tags"]
    with wanting("classes", None):
        assert not open_dataset([file]).warnings


def test_a_missing_list_is_no_label_and_an_empty_one_is_no_tags():
    file = table("a.parquet", tags=[None, [], *LISTS[2:]])
    assert spelt(file)[:2] == [None, "(no class)"]
    assert spelt(file, unlabelled=[""])[:2] == [None, None]


def test_numbered_tags_take_the_names_that_hugging_face_stores():
    about = {"info": {"features": {"tags": {"feature": {"names": TAGS, "_type": "ClassLabel"}, "_type": "List"}}}}
    stored = pa.table(COLUMNS | {"tags": NUMBERED}).replace_schema_metadata({"huggingface": json.dumps(about)})
    parquet.write_table(stored, "a.parquet")
    assert spelt("a.parquet") == as_sheet_has(LISTS)


def test_a_tag_keeps_a_mark_that_joins_nothing():
    assert spelt(table("a.csv", tags=["C#|a, b", "C#", "F#|C#"] * 40))[:3] == ["a, b|C#", "C#", "C#|F#"]


@pytest.mark.parametrize(
    ("cells", "meant", "answer", "written"),
    [
        (["C# Java", "F# Java", "Java", "C#"], ["C#|Java", "F#|Java"], ["C#", "F#"], "C# F#"),
        (["cat", "[deleted]", "[deleted]|cat"], ["cat", "[deleted]"], "[deleted]", "[deleted]"),
        (["<c#><java>", "<java>"], ["c#|java", "java"], ["c#"], "<c#>"),
        (["#cat", "#dog"], ["cat", "dog"], ["cat", "dog"], "#cat #dog"),
        (["#cat, #dog", "#dog"], ["#cat|#dog", "#dog"], ["#cat"], "#cat"),
        (["0 1 1", "0 0 0", ""], ["1|2", "(no class)", None], [0, 2], "1 0 1"),
        (["1,1", "0,1"], ["0|1", "1"], "1,0", "1,0"),
        (["[np.int64(0), np.int64(1)]", "[np.int64(1)]", "[]"], ["0|1", "1"], [0], "[0]"),
        (["0", "1", "0|1"], ["0", "1", "0|1"], [0, 1], "0|1"),
        (["1", "2", "0,1"], ["1", "2", "0|1"], "2,0", "0,2"),
    ],
)
def test_text_that_could_be_misread_gives_its_tags_and_keeps_its_form(cells, meant, answer, written):
    file = table("a.csv", tags=(cells * 60)[:120])
    assert spelt(file)[: len(meant)] == meant
    spr_cli.export(file, list=np.arange(1, 120, 6), trusted={0: answer}, target="tags", out="b.csv")
    assert pd.read_csv("b.csv", dtype=str).tags[0] == written


def test_chances_are_no_tags():
    with pytest.raises(InputError, match="round them"):
        spelt(table("a.parquet", tags=[[0.2, 0.8]] * 120))


def test_a_table_with_other_values_is_refused():
    counts = GIVEN * 1
    counts[100, 2] = 3
    with pytest.raises(InputError, match="0 and 1"):
        spelt(h5(labels=counts))


VALUES = np.r_[-1, 0.1, 1234.5, np.nan, np.arange(116) / 4]
SPELT = [None if value != value else f"{value:g}" for value in VALUES]


def european():
    pd.DataFrame(COLUMNS | {"label": VALUES}).to_csv("a.csv", sep=";", decimal=",", index=False)
    return "a.csv"


STORED_NUMBERS = {
    "float64": lambda: h5(labels=VALUES),
    "float32 in a column": lambda: h5(labels=VALUES.astype(np.float32)[:, None]),
    "CSV": lambda: table("a.csv", label=VALUES),
    "decimal commas": european,
    "NA in text": lambda: table("a.csv", label=[cell or "NA" for cell in SPELT]),
    "Parquet": lambda: table("a.parquet", label=VALUES),
    "JSON": lambda: table("a.jsonl", label=VALUES),
}


@pytest.mark.parametrize("way", STORED_NUMBERS)
def test_numbers_read_alike_and_take_their_corrections(way):
    file = STORED_NUMBERS[way]()
    assert spelt(file, tolerance=1) == SPELT
    out = f"b.{file.partition('.')[2]}"
    spr_cli.export(file, list=np.arange(4, 120), trusted={0: 7.25, 1: "(no class)", 2: 3}, tolerance=1, out=out)
    assert spelt(out, tolerance=1) == ["7.25", "3", *SPELT[4:]]


@pytest.mark.parametrize("file", [lambda y: h5(labels=y), lambda y: table("a.parquet", label=y)])
def test_a_fraction_among_whole_numbers_is_not_cut(file):
    name = file(np.arange(120))
    spr_cli.export(name, list=np.arange(120), trusted={0: 0.5}, tolerance=2, out=f"b.{name[2:]}")
    assert spelt(f"b.{name[2:]}", tolerance=2)[:2] == ["0.5", "1"]


@pytest.mark.parametrize(
    "file", [lambda: h5(labels=np.arange(120, dtype="f2")), lambda: table("a.parquet", label=[Decimal("1.25")] * 120)]
)
def test_an_answer_is_not_rounded_to_fit_a_narrow_column(file):
    name = file()
    spr_cli.export(name, list=np.arange(120), trusted={0: 3.7512}, tolerance=2, out=f"b.{name[2:]}")
    assert spelt(f"b.{name[2:]}", tolerance=2)[0] == "3.7512"


@pytest.mark.parametrize(
    ("scale", "answers", "meant"),
    [
        (5000, ["250.000", "7"], None),
        (5000, ["250,000", "7"], None),
        (0.01, ["1.250", "7,5"], None),
        (5000, ["1.250", "7.5"], "1.25"),
        (5000, ["1,250", "7,5"], "1.25"),
        (5000, ["1.2500", "7"], "1.25"),
        (0.01, ["1.250", "7"], "1.25"),
        (1.001, ["1.250", "7"], "1.25"),
    ],
)
def test_an_answer_that_may_set_thousands_apart_is_not_guessed_at(scale, answers, meant):
    file = h5(labels=np.arange(120.0) * scale)
    with nullcontext() if meant else pytest.raises(InputError, match="two ways"):
        spr_cli.export(file, list=np.arange(120), trusted=dict(enumerate(answers)), tolerance=1, out="b.h5")
        assert spelt("b.h5", tolerance=1)[0] == meant


def test_decimals_without_a_tolerance_get_one_to_try():
    labels = np.random.default_rng(0).normal(500, 40, 120)
    for file in (h5(labels=labels), table("a.csv", label=labels), table("a.jsonl", label=labels)):
        for kind in (None, "numbers"):
            with pytest.raises(InputError, match=r"try tolerance=20\."):
                spelt(file, kind=kind)


def test_whole_prices_get_the_same_advice_and_classes_with_odd_numbers_do_not():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((3000, 30))
    prices = (300 + 60 * features[:, 0] + 20 * rng.standard_normal(3000)).astype(int) * 1000
    with pytest.raises(InputError, match=r"look like measurements.*tolerance=30000"):
        open_dataset([h5(features=features, labels=prices)])
    classes = np.unique(prices, return_inverse=True)[1]
    features += 0.7 * rng.standard_normal((classes.max() + 1, 30))[classes]
    assert open_dataset([h5(features=features, labels=prices)]).labels.classes == classes.max() + 1


def test_a_word_among_numbers_is_named_with_its_row():
    with pytest.raises(InputError, match=r"Row 2 .* 'ten'"):
        spelt(table("a.csv", label=["1.5", "2", "ten"] * 40), tolerance=1)


@pytest.mark.parametrize(
    ("command", "options"),
    [("cv", {}), ("knockoffs", {}), ("path", {}), ("select", {"per_class": True}), ("select", {"method": "spr"})],
)
def test_what_makes_no_sense_for_tags_says_so(command, options):
    with pytest.raises(InputError, match="labels that are tags"):
        getattr(spr_cli, command)(X, LISTS, **options)
