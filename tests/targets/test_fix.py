"""`fix` on tags and numbers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from target_tools import TAGS, TOLERANCE, Noisy, as_lists, noisy_numbers, noisy_tags, tag_tables

import spr_cli
from spr_cli.fixing import open_model

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
ROWS = 1200


def fixed(data, budget=150, **how):
    def ask(questions):
        answers = (data.truth[each["row"]] for each in questions)
        return ["|".join(each) or "(no class)" if isinstance(each, list) else each for each in answers]

    frame = pd.DataFrame({"embedding": list(data.features), "label": data.labels})
    result = spr_cli.fix(frame, "label", budget=budget, ask=ask, jobs=1, **data.options, **how)
    pairs = zip(result.to_frame()["label"], data.truth, strict=True)
    if "target" in data.options:
        return result, np.array([set(label) != set(truth) for label, truth in pairs])
    return result, np.array([not abs(label - truth) <= TOLERANCE + 1e-9 for label, truth in pairs])


def overlooked():
    """The features show the first tag, but the annotator leaves it off every row that has the second."""
    features, given, truth = tag_tables(rows=ROWS, noise=0.05)
    given[given[:, 1] | given[:, 2], 0] = False
    return Noisy(features, as_lists(given), as_lists(truth), (given != truth).any(axis=1), {"target": "tags"})


def drifting():
    data = noisy_numbers(rows=ROWS, noise=0.05, dims=20)
    truth = (data.truth + 1.5 * data.features[:, 10]).astype(float).round(2)
    return Noisy(data.features, data.labels, truth, abs(data.labels - truth) > TOLERANCE, data.options)


@pytest.mark.parametrize(
    "make", [lambda: noisy_tags(rows=ROWS), lambda: noisy_numbers(rows=ROWS), overlooked, drifting]
)
def test_most_wrong_labels_are_mended_and_the_bounds_hold(make):
    result, wrong = fixed(data := make())
    by_model = result.label_source == "model"
    assert wrong.mean() < data.wrong.mean() / 2
    assert wrong[by_model].mean() < data.wrong[by_model].mean() / 2
    assert wrong.mean() <= result.error_upper_bound
    assert wrong[result.selected].mean() <= 0.1
    assert abs(result.p_clean.mean() - (1 - wrong.mean())) < 0.06


def surprising(make):
    """The labels are all right, though the features make a quarter of them look wrong."""
    data = make(rows=ROWS)
    return Noisy(data.features, data.labels, data.labels, np.zeros(ROWS, bool), data.options)


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_labels_that_only_look_wrong_stay(make):
    result, _ = fixed(surprising(make))
    assert not result.changed.any()


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_too_few_answers_change_only_their_own_rows(make):
    result, _ = fixed(make(), budget=15)
    assert set(result.label_source) == {"given", "answer"}


@pytest.mark.parametrize(("mended", "spoilt", "helps"), [(0, 0, False), (2, 0, False), (12, 9, False), (12, 2, True)])
def test_changes_need_clearly_more_labels_mended_than_spoilt(mended, spoilt, helps):
    outcomes = np.repeat([1, -1, 0], [mended, spoilt, 30])
    assert np.isfinite(open_model._least_gain(np.full(len(outcomes), 0.6), outcomes)) == helps


def test_no_label_changes_where_the_answers_show_no_gain(monkeypatch):
    monkeypatch.setattr(open_model, "CLEAR", 100)
    result, _ = fixed(noisy_numbers())
    assert set(result.label_source) == {"given", "answer"}


@pytest.mark.parametrize("seed", range(3))
def test_the_share_that_was_wrong_before(seed, tmp_path):
    result, _ = fixed(data := noisy_numbers(seed=seed), report=tmp_path / "fix.json")
    before = json.loads((tmp_path / "fix.json").read_text())["estimated_noise_rate"]
    assert result.estimated_error_rate < before == pytest.approx(data.wrong.mean(), abs=0.06)


def test_each_error_is_that_of_the_fit_without_its_row():
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((2, 30, 4))
    parts, targets = roots @ roots.mT, roots[0, :, :2] + 0.5 * rng.standard_normal((30, 2))
    weights, errors = open_model.regress(parts, targets)
    plain = targets - (parts @ weights).sum(axis=0)  # what is left equals the weights before any amplitude
    covariance = np.tensordot(weights[:, 0, 0] / plain[0, 0], parts, 1)
    for row in range(30):
        rest = np.arange(30) != row
        fit = covariance[row, rest] @ np.linalg.solve(covariance[rest][:, rest] + np.eye(29), targets[rest])
        np.testing.assert_allclose(errors[row], targets[row] - fit, atol=1e-8)


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_answers_alone_serve_where_the_features_say_nothing(make):
    data = make()
    blind = np.random.default_rng(1).standard_normal(data.features.shape).astype(np.float32)
    result, wrong = fixed(Noisy(blind, data.labels, data.truth, data.wrong, data.options))
    assert not (result.label_source == "model").any()
    assert wrong.mean() <= result.error_upper_bound


def test_a_mistyped_answer_and_one_of_no_number_do_no_harm():
    data = noisy_numbers(rows=ROWS)
    truth = data.truth.astype(object)
    truth[::40], truth[1::40] = 1e9, "(no class)"
    frame = pd.DataFrame({"embedding": list(data.features), "label": data.labels})
    result = spr_cli.fix(frame, "label", tolerance=1, budget=200, ask=lambda some: [truth[x["row"]] for x in some])
    labels, own = result.to_frame()["label"].to_numpy(), result.label_source != "answer"
    assert np.isnan(labels[1::40][~own[1::40]]).all()
    assert (abs(labels - data.truth)[own] > TOLERANCE).mean() < data.wrong.mean() / 2


def test_no_guess_lies_outside_the_range_of_the_labels():
    data = noisy_numbers(rows=ROWS)
    labels = fixed(replace(data, labels=data.labels.clip(0, 5), truth=data.truth.clip(0, 5)))[0].to_frame()["label"]
    assert (labels.min(), labels.max()) == (0, 5)


def test_whole_numbers_stay_whole_under_a_small_tolerance():
    data = noisy_numbers(rows=ROWS, signal=2)
    frame = pd.DataFrame({"embedding": list(data.features), "label": (data.labels / 2).round().astype(int)})
    result = spr_cli.fix(
        frame, "label", tolerance=0.3, ask=lambda some: [round(data.truth[x["row"]] / 2) for x in some]
    )
    assert (result.label_source == "model").any()
    assert result.to_frame().dtypes[["label", "given_label"]].tolist() == [np.int64] * 2


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_the_answers_of_the_sample_change_no_other_row(make):
    """They name labels that no row has, so the target's list of codes grows too."""
    one, odd = fixed(data := make())[0], TAGS if make is noisy_tags else 1234.5
    sample = set(one.answers["row"][100:])
    other = fixed(replace(data, truth=[odd if row in sample else each for row, each in enumerate(data.truth)]))[0]
    rest = one.label_source != "answer"
    assert (one.label_source == "model").any()
    assert other.estimated_error_rate == pytest.approx(rest.mean())
    pd.testing.assert_frame_equal(*(x.to_frame()[rest].drop(columns="selected") for x in (one, other)))


@pytest.mark.parametrize("make", [noisy_tags, noisy_numbers])
def test_the_log_gives_the_same_file_again_and_serves_select(make, tmp_path):
    data, how = make(), {"answers": tmp_path / "log.csv", "report": tmp_path / "fix.json", "drop_outliers": True}
    first, again = fixed(data, **how)[0], fixed(data, budget=0, **how)[0]
    pd.testing.assert_frame_equal(first.to_frame(), again.to_frame())
    kinds = {each["new_label"] for each in json.loads(how["report"].read_text())["changes"]}
    assert kinds <= {"raised", "lowered", *(f"{word} {tag}" for tag in TAGS for word in ("with", "without"))}
    assert len(kinds) > 1
    listed = spr_cli.select(data.features, data.labels, answers=how["answers"], guarantee="expected", **data.options)
    assert listed.basis == "expected"
