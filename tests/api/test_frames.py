"""Every function on data frames and paths, beside its command."""

import csv
import json
import pickle

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import spr_cli

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")

NAMES = np.array(["<b>ant", "bee", "cat", "dog"])


@pytest.fixture
def frame(noisy):
    """Its index is no row number, and its labels have no usual name."""
    features = np.r_[noisy.features[:-2], noisy.features[:1], 9 * noisy.features[1:2]]
    columns = {"emb": list(features), "beast": NAMES[noisy.labels], "really": NAMES[noisy.true_labels]}
    frame = pd.DataFrame(columns, index=np.random.default_rng(0).permutation(600))
    return frame.assign(ticket=[f"T-{k}" for k in range(600)], note=[f"note {k}" for k in range(600)])


@pytest.fixture
def file(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet", index=False)
    return tmp_path / "a.parquet"


def table_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return list(csv.DictReader(outcome.stdout.splitlines()))


def test_every_kind_of_table_gives_the_commands_list(spr, frame, file):
    expected, arrow = spr("select", file, "--labels", ":beast").indices, pa.Table.from_pandas(frame, None, False)
    for data in (frame, arrow, pl.from_arrow(arrow), datasets.Dataset(arrow), file, str(file), [file]):
        for labels in ("beast", ":beast", frame.beast.to_numpy()):
            np.testing.assert_array_equal(spr_cli.select(data, labels).indices, expected)


@pytest.mark.parametrize("name", ["select", "path", "knockoffs"])
def test_a_result_keeps_the_frames_index(frame, noisy, name):
    function = getattr(spr_cli, name)
    assert function(frame, "beast").to_frame().index.equals(frame.index)
    assert function(pd.DataFrame(noisy.features, frame.index), frame.beast).to_frame().index.equals(frame.index)


@pytest.mark.parametrize("words", ["review", "audit draw", "duplicates", "outliers"])
def test_a_listing_has_the_commands_rows_under_the_frames_index(spr, frame, file, words):
    lines = table_of(spr(*words.split(), file, "--labels", ":beast", "--ids", ":ticket"))
    found = getattr(spr_cli, words.split()[-1])(frame, "beast", ids="ticket")
    assert found.rows.tolist() == [int(line["row"]) for line in lines] != []
    assert list(found.to_frame()) == list(lines[0])
    assert found.to_frame().id.equals(frame.ticket.iloc[found.rows].rename("id"))


def test_sheets_are_filled_in_and_given_back_as_frames(spr, frame, file, tmp_path):
    sample = spr_cli.draw(frame, "beast", size=200, show="note").to_frame().assign(true_label=frame.really)
    fixes = spr_cli.review(frame, "beast", size=30).to_frame().assign(true_label=frame.really)
    for name, sheet in (("sample.csv", sample), ("fixes.csv", fixes)):
        sheet.to_csv(tmp_path / name, index=False)
    words = "--labels", ":beast", "--verified", tmp_path / "sample.csv", "--trusted", tmp_path / "fixes.csv"
    expected = spr("select", file, *words).indices
    for trusted in (fixes, fixes.true_label):  # a series goes by the frame's index
        np.testing.assert_array_equal(
            spr_cli.select(frame, "beast", verified=sample, trusted=trusted).indices, expected
        )
    assert spr_cli.certify(sample).bound == float(spr("audit", "certify", tmp_path / "sample.csv").stdout)


def test_labels_with_the_same_index_in_another_order_are_refused(frame, noisy):
    with pytest.raises(spr_cli.InputError, match="labels has the index of the features in another order"):
        spr_cli.select(pd.DataFrame(noisy.features, frame.index), frame.beast.sort_index())


def test_a_selection_is_evaluated_as_the_command_does(spr, frame, file, tmp_path):
    found = spr_cli.select(frame, "beast", out=tmp_path / "list.txt", report=tmp_path / "r.json")
    words = "--labels", f"{file}:beast", "--truth", f"{file}:really"
    expected = json.loads(spr("evaluate", tmp_path / "list.txt", *words).stdout)
    assert json.loads((tmp_path / "r.json").read_text())["selected"] == expected["selected"]
    for listed in (found, found.indices, found.selected):
        measured = spr_cli.evaluate(listed, frame.beast, frame.really)
        assert (measured.fsr, measured.recall) == (expected["fsr"], expected["recall"])
    assert measured.to_frame().label.tolist() == NAMES.tolist()


def test_corrupt_changes_the_share_asked_for(frame, noisy):
    found = spr_cli.corrupt(frame, "really", rate=0.25).to_frame()
    assert found.true_label.equals(frame.really.rename("true_label"))
    assert (found.label != found.true_label).sum() == 150
    assert (spr_cli.corrupt(noisy.features, noisy.labels, rate=0.1).labels != noisy.labels).sum() == 60


def test_inspect_gives_the_commands_listing(spr, frame, file):
    assert spr_cli.inspect(file, "beast").summary + "\n" == spr("inspect", file, "--labels", ":beast").stdout
    assert spr_cli.inspect(frame, "beast").to_frame().name.tolist()[:2] == ["emb", "beast"]


def test_arrays_need_no_labels_for_copies_and_outliers(frame):
    features = np.stack(frame.emb)
    assert {0, 598} <= set(spr_cli.duplicates(features).rows)
    assert spr_cli.duplicates(features[:1], against=features[300:]).to_frame().match.tolist() == [298]
    assert spr_cli.outliers(features).rows[0] == 599


def test_cv_predicts_from_a_frame(frame):
    found = spr_cli.cv(frame[:400], "beast", dims=[None], folds=3, test=frame[400:])
    assert np.mean(found.predict(frame[400:]) != frame.beast[400:]) == pytest.approx(found.e_test)


def test_in_a_notebook_labels_stay_text(frame):
    found = spr_cli.select(frame, "beast")
    page = pickle.loads(pickle.dumps(found))._repr_html_()
    assert f"Kept {len(found.indices)} of 600" in page
    assert "<table" in page
    assert "&lt;b&gt;ant" in page
    assert "<b>" not in page


def test_export_gives_the_rows_with_their_corrections(frame, noisy):
    found = spr_cli.select(frame, "beast")
    fixes = frame.really.iloc[found.suspects[:20]]
    exported = spr_cli.export(frame, "beast", list=found, trusted=fixes)
    expected = frame.assign(beast=fixes.combine_first(frame.beast))
    expected = expected[found.selected | (expected.beast != frame.beast)]
    pd.testing.assert_frame_equal(exported.to_frame(), expected)
    assert exported.corrected == len(expected) - len(found.indices) > 10
    arrays = spr_cli.export(noisy.features, noisy.labels, list=[5, 9]).to_frame()
    np.testing.assert_array_equal(np.stack(arrays.features), noisy.features[[5, 9]])


def test_a_pandas_index_is_never_taken_for_positions(frame, noisy):
    found = spr_cli.select(frame, "beast")
    scores, plain = found.to_frame(), spr_cli.select(noisy.features, noisy.labels)
    for listed in (scores, scores[scores.selected], scores.selected, frame[found.selected], frame.index[found.indices]):
        np.testing.assert_array_equal(spr_cli.export(frame, "beast", list=listed).rows, found.indices)
    assert spr_cli.evaluate(scores, frame.beast.to_numpy(), frame.really.to_numpy()).fsr < 0.1
    counted = plain.to_frame().sort_values("p_clean")
    np.testing.assert_array_equal(spr_cli.export(frame, "beast", list=counted).rows, plain.indices)
    for listed in (found, scores, scores.selected):
        with pytest.raises(spr_cli.InputError, match="another order"):
            spr_cli.export(frame.sort_index(), "beast", list=listed)
    with pytest.raises(spr_cli.InputError, match="600 values, but the data has 607 rows"):
        spr_cli.export(pd.concat([frame[:7], frame]), "beast", list=found)


def test_frames_beside_the_features_are_matched_by_their_identifiers(noisy, tmp_path):
    features = pd.DataFrame(noisy.features).add_prefix("f").assign(id=np.arange(600) + 5000)
    labels, truth = (
        pd.DataFrame({"id": features.id, name: values}).sample(frac=1, random_state=0, ignore_index=True)
        for name, values in (("label", noisy.labels), ("true_label", noisy.true_labels))
    )
    expected = spr_cli.select(noisy.features, noisy.labels, truth=noisy.true_labels)
    (measured,) = (line for line in expected.summary.splitlines() if "precision" in line)
    truth.to_csv(tmp_path / "truth.csv", index=False)
    for given in ((labels, truth), (noisy.labels, truth), (noisy.labels, tmp_path / "truth.csv")):
        found = spr_cli.select(features, given[0], truth=given[1])
        np.testing.assert_array_equal(found.indices, expected.indices)
        assert measured in found.summary


def test_arrow_columns_go_by_their_names(noisy):
    numbers = pd.DataFrame(noisy.features, np.random.default_rng(0).permutation(600)).add_prefix("f")
    table, expected = pa.Table.from_pandas(numbers), spr_cli.select(noisy.features, noisy.labels)
    for features in (table, pl.Series(noisy.features), pa.array(noisy.features.tolist())):  # the index is no feature
        np.testing.assert_array_equal(spr_cli.select(features, noisy.labels).p_clean, expected.p_clean)
    with pytest.raises(spr_cli.InputError, match="another order"):
        spr_cli.cv(table, noisy.labels, dims=2, ridge=1).predict(table.select(list(numbers)[::-1]))
    probs, names = np.eye(4)[noisy.true_labels] * 0.8 + 0.05, NAMES[noisy.labels]
    by_name = pa.table({NAMES[k]: probs[:, k] for k in (2, 0, 3, 1)})
    one, other = (spr_cli.select(noisy.features, names, probs=each).p_clean for each in (probs, by_name))
    np.testing.assert_array_equal(one, other)


def test_lists_and_frames_of_numbers_are_arrays(noisy, tmp_path):
    x, y = noisy.features, noisy.labels
    np.save(tmp_path / "y.npy", y)
    nullable = pd.DataFrame(x).astype("Float64").rename(columns={0: "index", 1: "label"})
    for given in ((list(x.reshape(600, 2, -1)), y), (nullable, y), (x.astype(">f8"), tmp_path / "y.npy")):
        np.testing.assert_allclose(spr_cli.select(*given).p_clean, spr_cli.select(x, y).p_clean, atol=1e-4)
    one, other = (spr_cli.select(x[:200], y[:200], reference=kind((x[200:], y[200:]))) for kind in (list, tuple))
    np.testing.assert_array_equal(one.indices, other.indices)
    found = spr_cli.cv(x, y, versus=[x[:, :3].tolist(), x[:, 0]], dims=1, ridge=1)
    assert [each.features for each in found.candidates] == ["features", "versus[0]", "versus[1]"]


def test_shards_keep_their_indexes_and_answers_may_be_several_series(frame):
    answers = [frame.really.iloc[:10], frame.really.iloc[-10:]]
    found = spr_cli.select([frame[:300], frame[300:]], "beast", trusted=answers).to_frame()
    pd.testing.assert_frame_equal(found, spr_cli.select(frame, "beast", trusted=pd.concat(answers)).to_frame())


def test_other_rows_labels_in_another_order_are_refused(frame, noisy):
    numbers, labels = pd.DataFrame(noisy.features, frame.index), frame.beast.sort_index()
    with pytest.raises(spr_cli.InputError, match="test_labels has the index"):
        spr_cli.cv(numbers, frame.beast, test=numbers, test_labels=labels)
    with pytest.raises(spr_cli.InputError, match="reference_labels has the index"):
        spr_cli.select(numbers, frame.beast, reference=(numbers, labels))


def test_cv_predicts_from_the_frame_of_numbers_that_it_was_given(noisy):
    data = pd.DataFrame(noisy.features).add_prefix("f").assign(label=noisy.labels)
    found = spr_cli.cv(data, dims=[None], ridge=1)
    np.testing.assert_array_equal(found.predict(data), found.predict(noisy.features))


def test_no_sample_is_not_a_run_without_a_guarantee(noisy):
    with pytest.raises(spr_cli.InputError, match="verified is empty"):
        spr_cli.select(noisy.features, noisy.labels, verified=[])
    with pytest.raises(spr_cli.InputError, match="No data is given"):
        spr_cli.select(None, noisy.labels)


def test_what_only_leads_to_a_table_is_named_with_the_way_out(frame):
    arrow = pa.Table.from_pandas(frame, None, False)
    for data, words in (
        (pl.from_arrow(arrow).lazy(), r"is a LazyFrame.*\.collect\(\)"),
        (datasets.DatasetDict(train=datasets.Dataset(arrow)), r"is a DatasetDict.*\['train'\]"),
        (arrow.to_pydict(), "is a dict.*make a data frame"),
    ):
        for labels in (None, "beast"):
            with pytest.raises(spr_cli.InputError, match=words):
                spr_cli.select(data, labels)


def test_a_message_names_the_input_at_fault_and_only_the_users_columns(frame, noisy):
    with pytest.raises(spr_cli.InputError, match="probs holds 'high'"):
        spr_cli.select(noisy.features, noisy.labels, probs=pd.DataFrame(np.full((600, 4), "high")))
    with pytest.raises(spr_cli.InputError, match="holds emb") as caught:
        spr_cli.select(frame, ":animal")
    assert "__index" not in str(caught.value)
    for reference in (noisy.features, frame[["emb"]]):
        with pytest.raises(spr_cli.InputError, match=r"In the reference.*: .* reference_labels") as caught:
            spr_cli.select(noisy.features, noisy.labels, reference=reference)
        assert " labels=" not in str(caught.value)
