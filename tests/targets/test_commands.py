"""Every command on tags and on numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from target_tools import TAGS, TOLERANCE, noisy_numbers, noisy_tags, tag_tables

import spr_cli
from spr_cli import InputError

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


@pytest.fixture(params=[noisy_tags, noisy_numbers], ids=["tags", "numbers"])
def data(request):
    return request.param()


def as_answer(label):
    return "|".join(label) or "(no class)" if isinstance(label, list) else str(label)


def filled(sheet, data):
    return sheet.to_frame().assign(true_label=[as_answer(data.truth[row]) for row in sheet.rows])


def test_the_list_is_measured_against_the_truth(data):
    selection = spr_cli.select(data.features, data.labels, truth=data.truth, **data.options)
    fsr, recall = data.wrong[selection.selected].mean(), selection.selected[~data.wrong].mean()
    assert fsr < 0.1 < data.wrong.mean()
    assert recall > 0.8
    assert f"FSR {fsr:.1%}" in selection.summary
    found = spr_cli.evaluate(selection.indices, data.labels, data.truth, **data.options)
    assert (found.fsr, found.recall) == pytest.approx((fsr, recall))


def test_the_review_names_the_tag_that_is_missing_or_extra():
    features, given, truth = tag_tables()
    queue = spr_cli.review(features, given * 1, target="tags", size=50).to_frame()
    faults = [(row, int(tag), fault) for row, tag, fault in zip(queue.row, queue.suspect_tag, queue.fault, strict=True)]
    assert all((fault == "extra") == given[row, tag] for row, tag, fault in faults)
    assert np.mean([given[row, tag] != truth[row, tag] for row, tag, _ in faults]) > 0.9
    true_sets = [as_answer(list(map(str, np.flatnonzero(truth[row])))) for row in queue.row]
    assert (queue.suggested_label == true_sets).mean() > 0.8


def test_the_review_of_numbers_gives_the_expected_value():
    data = noisy_numbers()
    queue = spr_cli.review(data.features, data.labels, size=50, **data.options).to_frame()
    assert data.wrong[queue.row].mean() > 0.9
    assert np.median(abs(queue.expected_value.astype(float) - data.truth[queue.row])) < TOLERANCE


def test_a_drawn_sheet_certifies_with_or_without_the_data(data):
    sheet = filled(spr_cli.draw(labels=data.labels, size=100, **data.options), data)
    wrong = data.wrong[sheet.row].sum()
    assert spr_cli.certify(sheet, **data.options).wrong == wrong
    assert spr_cli.certify(sheet, data.labels, **data.options).wrong == wrong


def test_the_command_that_a_draw_from_a_list_advises_knows_the_kind_of_label(data, spr, tmp_path):
    sheet = tmp_path / "sheet.csv"
    drawn = spr_cli.draw(data.features, data.labels, list=np.arange(300), size=50, out=sheet, **data.options)
    filled(drawn, data).to_csv(sheet, index=False)
    then = drawn.summary.partition("Then run")[2]
    assert "--t" in then
    outcome = spr(*then.split()[1:], "--report", tmp_path / "bound.json")
    assert outcome.status == 0, outcome.stderr
    assert json.loads((tmp_path / "bound.json").read_text())["wrong"] == data.wrong[drawn.rows].sum()


def test_a_sheet_of_numbers_needs_its_tolerance():
    data = noisy_numbers()
    with pytest.raises(InputError, match="tolerance="):
        spr_cli.certify(filled(spr_cli.draw(labels=data.labels, size=100, **data.options), data))


def test_answers_are_final(data):
    rows = np.arange(0, 600, 5)
    selection = spr_cli.select(data.features, data.labels, trusted={r: data.truth[r] for r in rows}, **data.options)
    assert (selection.selected[rows] == ~data.wrong[rows]).all()
    assert list(selection.suggested_label[rows]) == [data.truth[row] for row in rows]


def test_answers_that_count_from_one_are_refused(data):
    with pytest.raises(InputError, match="count from 1"):
        spr_cli.select(
            data.features, data.labels, trusted={r + 1: data.truth[r] for r in range(0, 590, 3)}, **data.options
        )


@pytest.mark.parametrize("answer", ["dog|cat", "Cat | DOG", "cat, dog", "cat;dog", ["dog", "cat"], {"cat", "dog"}])
def test_a_set_may_be_answered_in_any_order_and_case(answer):
    done = spr_cli.export(np.eye(3), [["cat"], ["dog"], []], list=[1], trusted={0: answer}, target="tags")
    assert done.to_frame().iloc[0, -1].tolist() == ["cat", "dog"]


def test_an_unknown_tag_is_named():
    with pytest.raises(InputError, match="unknown tag 'dgo'; the nearest is 'dog'"):
        spr_cli.export(np.eye(3), [["cat"], ["dog"], []], list=[1], trusted={0: "cat|dgo"}, target="tags")


@pytest.mark.parametrize(("answer", "wrong"), [(1.1, 0), (0.9, 0), (1.1001, 1), ("1,05", 0), ("(no class)", 1)])
def test_a_number_is_right_up_to_the_tolerance(answer, wrong):
    sheet = pd.DataFrame({"row": [0], "label": [1.0], "true_label": [answer]})
    assert spr_cli.certify(sheet, tolerance=0.1).wrong == wrong


def test_corrupt_makes_exactly_so_many_wrong(data, tmp_path):
    noisy = spr_cli.corrupt(data.features, data.truth, rate=0.3, out=tmp_path / "noisy.h5", **data.options)
    if "tolerance" in data.options:
        assert (abs(noisy.labels - data.truth) > TOLERANCE).sum() == 180
    else:
        changes = [set(given) ^ set(true) for given, true in zip(noisy.labels, data.truth, strict=True)]
        assert np.bincount(list(map(len, changes))).tolist() == [420, 180]
        assert set().union(*changes) == set(TAGS)
    file = str(tmp_path / "noisy.h5")
    assert spr_cli.evaluate(np.arange(600), file, f"{file}:true_labels", **data.options).fsr == pytest.approx(0.3)


def test_corrupt_refuses_a_tolerance_that_leaves_no_wrong_number():
    data = noisy_numbers()
    with pytest.raises(InputError, match="For 180 of the 180 labels to change, no other lies beyond the tolerance"):
        spr_cli.corrupt(data.features, data.truth, rate=0.3, tolerance=1000)


@pytest.mark.parametrize("target", [None, "classes", "tags"])
def test_empty_lists_among_single_tags_get_a_hint(target):
    data = noisy_tags()
    frame = pd.DataFrame({"embedding": list(data.features), "label": [tags[:1] for tags in data.labels]})
    warnings = spr_cli.select(frame, "label", target=target).warnings
    assert any("target='tags'" in each for each in warnings) == (target is None)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "h5"])
def test_the_table_of_scores_serves_as_a_list(data, suffix, tmp_path):
    scores, report = tmp_path / f"scores.{suffix}", tmp_path / "report.json"
    selection = spr_cli.select(data.features, data.labels, scores=scores, report=report, **data.options)
    assert spr_cli.export(data.features, data.labels, list=scores, **data.options).rows.tolist() == list(
        selection.indices
    )
    assert json.loads(report.read_text())["target"] == data.options.get("target", "numbers")


def test_the_report_counts_each_tags_faults(tmp_path):
    features, given, truth = tag_tables(rows=3000)
    spr_cli.select(features, given * 1, target="tags", report=tmp_path / "report.json")
    tags = pd.DataFrame(json.loads((tmp_path / "report.json").read_text())["per_tag"])
    assert tags.rows.tolist() == given.sum(axis=0).tolist()
    assert tags.estimated_missing.to_numpy() == pytest.approx((truth & ~given).sum(axis=0), abs=25)
    assert tags.estimated_extra.to_numpy() == pytest.approx((given & ~truth).sum(axis=0), abs=25)


def test_the_path_of_numbers_agrees_with_a_huber_regression():
    """At each λ, the rows that have entered are those whose Huber residual is over λ."""
    data = noisy_numbers(rows=200)
    features, values = data.features[:, :4].astype(float), data.labels
    entries = spr_cli.path(features, values, **data.options).entry_lambda
    design, response = np.c_[features, np.ones(200)], (values - values.mean()) / values.std()
    for lam in (1.5, 0.8):

        def loss(beta, lam=lam):
            sizes = abs(response - design @ beta)
            return np.where(sizes < lam, sizes**2 / 2, lam * (sizes - lam / 2)).sum()

        sizes = abs(response - design @ minimize(loss, np.zeros(5)).x)
        clear = abs(sizes - lam) > 0.02
        assert ((entries > lam) == (sizes > lam))[clear].all()
        assert (sizes > lam).sum() > 5


def test_copies_disagree_only_beyond_the_tolerance():
    features = np.random.default_rng(0).standard_normal((200, 20))
    features[[1, 3]], values = features[[0, 2]], np.r_[1.0, 1.5, 1.0, 3.5, np.arange(196.0)]
    found = spr_cli.duplicates(features, values, tolerance=1).to_frame()
    assert dict(zip(found.row, found.labels_disagree, strict=True)) == {0: False, 1: False, 2: True, 3: True}


def test_inspect_lists_the_tags():
    data = noisy_tags()
    text = spr_cli.inspect(pd.DataFrame({"embedding": list(data.features), "label": data.labels})).summary
    assert "with 6 tags" in text
    assert "hot dog" in text
    assert "Nothing looks suspect" in text


def test_a_column_made_from_the_labels_is_left_out(data):
    if "tolerance" in data.options:
        leaks = {"log_price": np.log(data.labels + 100), "band": np.round(data.labels / 4)}
    else:
        leaks = {"has_cat": ["cat" in each for each in data.labels], "summary": list(map("+".join, data.labels))}
    frame = pd.DataFrame(data.features[:, :20].round(3)).set_axis(list("abcdefghijklmnopqrsu"), axis=1).add_prefix("m_")
    fair = spr_cli.inspect(frame.assign(label=data.labels), **data.options).suspect
    found = spr_cli.inspect(frame.assign(label=data.labels, **leaks), **data.options).suspect
    assert not any("repeat" in each for each in fair)
    assert any("columns {!r}, {!r} repeat the label".format(*leaks) in each for each in found)


def test_a_tag_that_the_list_loses_is_named():
    features, given, _ = tag_tables(noise=0.05)
    assert not spr_cli.select(features, given * 1, target="tags").warnings
    given[:, 5] = np.arange(600) % 20 == 0  # nothing in the features shows it
    assert "lose most of their rows: '5'." in spr_cli.select(features, given * 1, target="tags").warnings[0]
