"""Labels in text, as people, scripts and spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest
from source_tools import NUMBERS, ROWS, WORDS, X, Y, in_empty_folder, npy, raw, refused, spelled  # noqa: F401

from spr_cli.data import open_dataset, open_features, read_ids, read_labels, read_table

PLAIN = [("cat", "golden retriever", "NA", "red fox")[k] for k in Y]


def lines(row, labels=NUMBERS):
    return "".join(row.format(i=i, y=y) for i, y in enumerate(labels))


def read(content, name=""):
    dataset = open_dataset([npy("x.npy", X)], labels=raw("y", content) + name)
    return spelled(dataset.given.labels), " ".join(dataset.warnings)


FORMS = [
    ("", "{y}\n"),
    ("", "{y}\r"),
    ("", "  {y} \r\n"),
    ("", '"{y}"\n'),
    ("label\n", "{y}\n"),
    ("\n\nLabel\n\n", "{y}\n"),
    ("# made by embed.py\n# label\n", "{y}\n"),
    ("Export of March\n\n", "{y}\n"),
    ("Export of March\nlabel\n", "{y}\n"),
    ("id,label\n", "{i},{y}\n"),
    ("id , label\n", "{i} , {y} \n"),
    ("id,label,\n", "{i},{y},\n"),
    ("id,label\n", "{i},{y},\n"),
    (",,\n,id,label\n", ",{i},{y}\n"),
    ("\ufeffId;Class ID\r\n", "{i};{y}\r\n"),
    ("sep=;\nid;target\n", "{i};{y}\n"),
    ("file|label\n", "{i}.jpg|{y}\n"),
    ("Labels, March\nid,label\n", "{i},{y}\n"),
    ("Export of March,,\nExported,2026-03-01,\n,,\nid,label,note\n", '{i},{y},"a, b\nc"\n'),
    ("text\tlabel\n", 'he said "hi", twice; {i}\t{y}\n'),
    ("text\tlabel\n", '"quote {i} is open\t{y}\n'),
    ('"","x"\n', '"{i}","{y}"\n'),
    ('"label"\n', '"{i}","{y}"\n'),
    (",0\n", "{i},{y}\n"),
    ("photo,breed\n", "{i},{y}\n"),
    ("", "{i},{y}\n"),
    ("", "train/{i}.jpg,{y}\n"),
    ("id,label,true_label,predicted_label,confidence\n", "{i},{y},0,1,0.5\n"),
    ("x,y,label\n", "{i},7,{y}\n"),
]


@pytest.mark.parametrize("labels", [NUMBERS, PLAIN], ids=["numbers", "words"])
@pytest.mark.parametrize(("head", "row"), FORMS)
def test_forms(head, row, labels):
    assert read(head + lines(row, labels)) == (labels, "")
    assert read(head + lines(row, labels).rstrip("\r\n")) == (labels, "")
    assert read(head + lines(row, labels) + "\n\n") == (labels, "")
    assert spelled(read_labels("y").labels) == labels


@pytest.mark.parametrize("labels", [NUMBERS, PLAIN], ids=["numbers", "words"])
@pytest.mark.parametrize(("head", "row"), FORMS)
def test_a_missing_or_extra_row_is_never_absorbed(head, row, labels):
    for wrong in (labels[:-1], [*labels, labels[0]]):
        refused(f"{len(wrong)} labels", npy("x.npy", X), labels=raw("y", head + lines(row, wrong)))


@pytest.mark.parametrize(
    "row", ["train/{i}.jpg {y}\n", "{i}  {y}\n", "{y}.0\n", "{y}.000e+00\n", '"{y},0"\n', "{y},", "{y} "]
)
def test_forms_of_numbers(row):
    assert read(lines(row).rstrip(", ")) == (NUMBERS, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(encoding):
    labels, said = read(("id\tclass\r\n" + lines("{i}\t{y}\r\n", WORDS)).encode(encoding))
    name = {"utf-16": "UTF-16", "utf-32": "UTF-32", "cp1252": "Windows-1252"}.get(encoding[:6])
    assert labels == WORDS
    assert f"as {name} text" in said if name else not said


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["€5", "°C", "œuf", "½ inch"])
def test_the_first_accent_may_be_far_down(encoding, name):
    content = "note,label\n" + lines(f"{'a' * 3000},{{y}}\n", [*PLAIN[:-1], name])
    assert read(content.encode(encoding))[0] == [*PLAIN[:-1], name]


@pytest.mark.parametrize(
    "names",
    [
        ("NA", "None", "007", "7"),
        ("01", "02", "03", "10"),
        ("y", "n", "label", "id"),
        ("True", "False", "target", "class"),
        ("class 1", "class 2", "class 3", "class 4"),
        ("red fox", "grey wolf", "brown bear", "snow owl"),
        ("tench, Tinca tinca", "goldfish", "shark, white shark, man-eater", "hen"),
        ("#ff0000", "#00ff00", "=cmd()", "@home"),
        ('12" pizza', '"big" one', "it's", "[x]"),
        ("[a]", "[b]", "{c}", "[d]"),
        ("+1", "+2", "0", "-2"),
    ],
)
@pytest.mark.parametrize("head", ["", "label\n"])
def test_names_keep_their_spelling(names, head):
    labels = [names[k] for k in Y]
    if head and "label" in names:
        head = "labels\n"
    assert read(head + lines("{y}\n", labels)) == (labels, "")


def test_every_label_holds_a_comma():
    labels = [f"Smith, {k}x" for k in Y]
    assert read("label\n" + lines("{y}\n", labels)) == (labels, "")


@pytest.mark.parametrize("marker", ["NA", "nan", "#N/A", "None", '""', "-1", "-100"])
def test_missing_among_numbers(marker):
    labels, warnings = read(lines("{y}\n", [marker, *NUMBERS[1:]]))
    assert labels == [None, *NUMBERS[1:]]
    assert "1 of 120 rows are unlabelled" in warnings


def test_an_empty_line_is_a_row_only_if_the_count_says_so():
    labels, warnings = read(lines("{y}\n", [*NUMBERS[:50], "", *NUMBERS[51:]]))
    assert labels == [*NUMBERS[:50], None, *NUMBERS[51:]]
    assert "Counted 1 empty" in warnings
    labels, warnings = read(lines("{y}\n", [*NUMBERS[:50], "", *NUMBERS[50:]]))
    assert labels == NUMBERS
    assert "Skipped 1 empty" in warnings
    refused("119 labels", "x.npy", labels=raw("y", lines("{y}\n", [*NUMBERS[:50], "", "", *NUMBERS[51:]])))


def test_empty_cells_and_rows_in_a_sheet():
    rows = [f"{i},{y}" for i, y in enumerate(NUMBERS)]
    rows[0], rows[5], rows[6] = "0,", "5", "6, \n,\n"
    labels, warnings = read("id,label\n" + "\n".join(rows))
    assert labels == [None, *NUMBERS[1:5], None, None, *NUMBERS[7:]]
    assert "Skipped" in warnings


def test_sheets_joined_with_cat():
    half = "\ufeffid,label\n" + lines("{i}x,{y}\n", NUMBERS[:60])
    assert read(half + half) == (NUMBERS[:60] * 2, "")


def test_a_doubtful_header_is_said_aloud():
    for content, labels in (("breed\n" + lines("{y}\n", PLAIN), PLAIN), (pd.Series(Y).to_csv(index=False), NUMBERS)):
        assert read(content)[0] == labels
        assert "as a header" in read(content)[1]
    assert read("breed\n" + lines("{y}\n", PLAIN), ":breed") == (PLAIN, "")
    assert read(lines("{y}\n", ["rare", *PLAIN[1:]]))[0] == ["rare", *PLAIN[1:]]
    assert read(lines("{y}\n", ['"rare, bird"', *PLAIN[1:]]))[0] == ["rare, bird", *PLAIN[1:]]
    refused("two ways", "x.npy", labels=raw("y", lines("{y}\n", ["breed", *PLAIN[:9], "", *PLAIN[10:]])))


def test_a_sorted_sheet_is_noticed():
    frame = pd.DataFrame({"row": range(ROWS), "label": Y}).sort_values("label")
    assert "out of order" in read(frame.to_csv(index=False))[1]


def test_columns_by_name_and_number():
    content = "id,first,second\n" + lines("{i},{y}0,{y}\n")
    assert read(content, ":second") == read(content, ":SECOND") == read(content, ":3") == (NUMBERS, "")
    refused("first.*second", "x.npy", labels="y")
    refused("no 'third'.*second", "x.npy", labels="y:third")
    refused("2 columns named", "x.npy", labels=raw("y", "label,label\n" + lines("{y},1\n")) + ":label")


@pytest.mark.parametrize(
    ("line", "match"), [('9,"open', "Line 11 .*quote"), ("9,a,b", "Line 11 .*3 cells"), ("9,2.5", "continuous")]
)
def test_faults_name_their_place(line, match):
    rows = [f"{i},{y}" for i, y in enumerate(NUMBERS)]
    rows[9] = line
    refused(match, npy("x.npy", X), labels=raw("y", "id,label\n" + "\n".join(rows)))


@pytest.mark.parametrize("form", ["{}.jpg", "my photo {}.jpg", "{:05}", "{} cat.jpg", "image {}", '"{}" b.jpg'])
@pytest.mark.parametrize("head", ["", "path\n"])
def test_identifiers_stay_as_written(form, head):
    ids = [form.format(k) for k in range(ROWS)]
    assert read_ids(raw("ids", head + "\n".join(ids)), ROWS).tolist() == ids


def test_a_sheet_keeps_its_line_numbers():
    table = read_table(raw("s", 'Audit;;\n\nrow;label;true_label\n7;"a\nb"; c \n;;\n9;d\n'.encode("utf-16")))
    assert table.header == ("row", "label", "true_label")
    assert table.rows == [(4, ["7", "a\nb", "c"]), (7, ["9", "d", ""])]


@pytest.mark.parametrize("names", [("€5", "œuf", "red fox", "°C"), ("Größe", "niño", "“cat”", "½ inch")])
def test_utf8_and_windows_1252_joined_are_refused(names):
    labels = [names[k] for k in Y]
    halves = lines("{y}\n", labels[:60]).encode(), lines("{y}\n", labels[60:]).encode("cp1252")
    for content in (b"".join(halves), b"".join(halves[::-1])):
        refused("mixes UTF-8 .*encoding", npy("x.npy", X), labels=raw("y", content))


def test_a_quote_within_a_cell_of_a_tsv():
    assert read_ids(raw("t", 'id\tlabel\n"a" b\t0\n"c"\t1\n'), 2).tolist() == ['"a" b', '"c"']
    assert read('"text"\t"label"\n' + lines('"a \\"b\\""\t"{y}"\n', PLAIN)) == (PLAIN, "")
    assert read("text\tlabel\n" + lines('"big" one {i}\t"{y}"\n', PLAIN)) == (PLAIN, "")


def test_decimal_commas_do_not_pass_for_the_delimiter():
    assert read(lines("0,{i};1,5;2,5;{y}\n"), ":4") == (NUMBERS, "")


def test_an_empty_line_in_a_single_feature_stays_a_row():
    features = open_features(raw("x", "1.5\n\n2.5\n3.5\n"))
    np.testing.assert_array_equal(features.whole.read(0, 4)[:, 0], [1.5, np.nan, 2.5, 3.5])


def test_quotes_that_start_after_the_first_block(monkeypatch):
    monkeypatch.setattr("spr_cli.data.tables.text.BLOCK_BYTES", 50)
    content = "label,note\n" + lines("{y},a\n", NUMBERS[:60]) + lines('"{y}","a,\nb"\n', NUMBERS[60:])
    for encoding in ("utf-8", "utf-16"):
        assert read(content.encode(encoding))[0] == NUMBERS
    refused("Line 182 .*quote", "x.npy", labels=raw("y", content + '1,"a\n2,b\n' + "3,c\n" * 50))
