"""The user's own probabilities, from Python and from files."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import spr_cli
from spr_cli.cli.boundary import run
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import dataset_from_arrays
from spr_cli.data.probabilities import probabilities_from_array, read_probabilities
from spr_cli.ranking import WeightedSettings, weighted_filter

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
RNG = np.random.default_rng(0)
ROWS, FISH = 1200, np.array(["bream", "perch", "pike", "smelt"])
TRUTH = RNG.integers(4, size=ROWS)
CODES = np.where(RNG.random(ROWS) < 0.3, (TRUTH + RNG.integers(1, 4, ROWS)) % 4, TRUTH)
CLEAN, LABELS = CODES == TRUTH, FISH[CODES]


def view(codes, spread, dims=4):
    return spread * np.eye(4, dims)[codes] + RNG.standard_normal((ROWS, dims))


def softmax(logits):
    return np.exp(2 * logits) / np.exp(2 * logits).sum(axis=1, keepdims=True)


USELESS, FAIR, STRONG = view(TRUTH, 0, 8), view(TRUTH, 2, 8), view(TRUTH, 4, 8)
FAIR_PROBS, STRONG_PROBS, FITTED = softmax(view(TRUTH, 2)), softmax(view(TRUTH, 3.5)), softmax(view(CODES, 5))


def recall(found):
    assert CLEAN[found.indices].mean() >= 0.9
    return found.selected[CLEAN].mean()


def test_two_opinions_keep_more_than_either():
    pairs = (FAIR, None), (USELESS, FAIR_PROBS), (FAIR, FAIR_PROBS)
    features, probs, both = (spr_cli.select(x, LABELS, probs=p, jobs=1) for x, p in pairs)
    assert recall(both) > max(recall(features), recall(probs)) + 0.05
    assert not both.warnings


def own_vote_among_three(features):
    nearest = np.argsort(((features[:, None] - features) ** 2).sum(axis=2), axis=1)[:, :3]
    return np.eye(4)[CODES[nearest]].mean(axis=1)


@pytest.mark.parametrize(
    ("probs", "warning"),
    [(FITTED, "features refute"), (own_vote_among_three(STRONG), "features refute"), (STRONG_PROBS[::-1], "nothing")],
    ids=["memorised", "neighbours that include the row", "out of order"],
)
def test_suspect_probabilities_are_left_out(probs, warning):
    with pytest.warns(spr_cli.SprWarning, match=f"{warning}.* is not used"):
        assert recall(spr_cli.select(STRONG, LABELS, probs=probs, jobs=1)) > 0.95


def test_fitted_probabilities_beside_useless_features_give_no_list():
    with pytest.warns(spr_cli.SprWarning, match="of all labels"), pytest.raises(spr_cli.NothingSelected):
        spr_cli.select(USELESS, LABELS, probs=FITTED, jobs=1)


@pytest.mark.parametrize("codes", [CODES, TRUTH], ids=["noisy labels", "clean labels"])
def test_a_far_better_model_is_used(codes):
    weak = 1.5 * np.eye(4, 8)[TRUTH] + USELESS
    found = spr_cli.select(weak, FISH[codes], probs=STRONG_PROBS, jobs=1)
    assert found.selected[codes == TRUTH].mean() > 0.97
    assert not found.warnings


def test_the_command_takes_named_columns_and_skips_unlabelled_rows_and_tiny_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", USELESS)
    pd.DataFrame({"label": ["eel", "", *LABELS[2:]], "note": "x"}).to_csv("y.csv", index=False)
    table = pd.DataFrame(STRONG_PROBS.round(2), columns=np.char.add("p_", FISH)).assign(p_eel=0, score=7.5)
    table.iloc[:, ::-1].to_csv("p.csv", index=False)
    assert not run(
        [
            "select",
            "x.npy",
            "--labels",
            "y.csv:label",
            "--probs",
            "p.csv",
            "--out",
            "a.npy",
            "--report",
            "r.json",
            "--quiet",
        ]
    )
    chosen, report = np.load("a.npy"), json.loads((tmp_path / "r.json").read_text())
    assert chosen.min() >= 2
    assert CLEAN[chosen].mean() > 0.95
    assert CLEAN[chosen].sum() > 0.9 * CLEAN.sum()
    assert "probs" in report["details"]["scorer"]
    assert report["inputs"]["probs"] == "p.csv"


@pytest.mark.parametrize(
    ("values", "probs"),
    [
        (FISH, pd.DataFrame(FAIR_PROBS, columns=FISH).iloc[:, [2, 0, 3, 1]]),
        (FISH, pd.DataFrame(FAIR_PROBS, columns=np.char.add(FISH, "_prob")).iloc[:, [2, 0, 3, 1]]),
        (FISH, pd.DataFrame(FAIR_PROBS, columns=[f"P(y={fish})" for fish in FISH]).iloc[:, [2, 0, 3, 1]]),
        (np.array(["B", "a10", "a2", "c"]), FAIR_PROBS),
        (np.array([1, 2, 3, 10]), pd.DataFrame(FAIR_PROBS)),
        (np.array([0, 1, 3, 4]), np.insert(FAIR_PROBS, 2, 0, axis=1)),
    ],
    ids=["by name", "with an end", "with both", "as scikit-learn sorts", "numbered from 1", "a class with no rows"],
)
def test_columns_meet_their_classes(values, probs):
    dataset = dataset_from_arrays(FAIR, values[CODES])
    found = probabilities_from_array(probs, dataset)
    block = found.rows.read(0, ROWS)
    assert not found.warnings
    assert np.array_equal(block[np.arange(ROWS), dataset.labels.codes], FAIR_PROBS[np.arange(ROWS), CODES])


def test_a_missing_column_is_refused_though_the_class_names_end_in_digits():
    probs = pd.DataFrame(FAIR_PROBS, columns=["type2", "type1", "type3", "other"])
    with pytest.raises(spr_cli.InputError, match="none for 'type4'"):
        spr_cli.select(FAIR, np.char.add("type", (CODES + 1).astype(str)), probs=probs)


@pytest.mark.parametrize("function", [spr_cli.select, partial(spr_cli.knockoffs, knockoff="confident")])
def test_two_swapped_columns_are_refused(function):
    with pytest.raises(spr_cli.InputError, match="columns for 'perch', 'smelt'"):
        function(STRONG, LABELS, probs=FAIR_PROBS[:, [0, 3, 2, 1]], jobs=1)


def test_a_swap_of_two_rare_classes_is_refused():
    codes = np.r_[np.zeros(20_000, int), [1, 2] * 30]
    dataset = dataset_from_arrays(np.random.default_rng(1).standard_normal((len(codes), 2)), codes)
    with pytest.raises(spr_cli.InputError, match="columns for '1', '2'"):
        probabilities_from_array(np.eye(3)[[0, 2, 1]][codes], dataset)


def test_a_class_that_the_model_never_predicts_is_not_taken_for_a_swap():
    blind = softmax(view(np.minimum(TRUTH, 2), 2) - [0, 0, 0, 9])
    assert not probabilities_from_array(blind, dataset_from_arrays(FAIR, LABELS)).warnings


def test_every_pass_pickles_for_a_cluster():
    class Pickling(Runner):
        def hold(self, rows):
            return rows

        def scan(self, stage, rows, work, *columns, width=0):
            return super().scan(stage, *pickle.loads(pickle.dumps((rows, work))), *columns, width=width)

    bent = np.c_[FAIR[:, :4] * RNG.choice([-2, 2], (ROWS, 1)), np.exp(3 * FAIR[:, 4:])]
    dataset = dataset_from_arrays(bent, LABELS)
    probs = probabilities_from_array(FAIR_PROBS, dataset).rows
    here, there = (
        weighted_filter(dataset.rows, dataset.labels, WeightedSettings(), np.random.default_rng(0), runner, probs=probs)
        for runner in (Runner(1), Pickling(1))
    )
    assert "probs" in there.scores.details["scorer"]
    assert "linear" not in there.scores.details["scorer"]
    assert np.allclose(here.scores.p_clean, there.scores.p_clean, atol=1e-3)


def test_probabilities_may_come_in_shards(tmp_path):
    for part, rows in enumerate(np.array_split(FAIR_PROBS, 3)):
        np.save(tmp_path / f"p-{part}.npy", rows)
    found = read_probabilities(str(tmp_path / "p-*.npy"), dataset_from_arrays(FAIR, LABELS))
    assert np.array_equal(found.rows.read(0, ROWS), FAIR_PROBS)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"probs": FAIR_PROBS[1:]}, "1,199 rows"),
        ({"probs": FAIR_PROBS[:, :3]}, "3 column.* for 4 classes"),
        ({"probs": np.log(FAIR_PROBS)}, "softmax"),
        ({"probs": np.where(np.arange(ROWS)[:, None] == 7, np.nan, FAIR_PROBS)}, "Row 7 of probs"),
        ({"probs": pd.DataFrame(FAIR_PROBS, columns=[*FISH[:3], "eel"])}, "none for 'smelt'"),
        ({"probs": FAIR_PROBS, "method": "spr"}, "probs does not apply to the spr method"),
    ],
)
def test_what_cannot_be_matched_is_refused(options, reason):
    with pytest.raises(spr_cli.InputError, match=reason):
        spr_cli.select(FAIR, LABELS, **options)
