import csv
import inspect
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import spr_cli

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")

ROOT = Path(__file__).parents[2]
CALLS = {
    "select": lambda x, y: spr_cli.select(x, y).indices,
    "path": lambda x, y: spr_cli.path(x, y).order,
    "knockoffs": lambda x, y: spr_cli.knockoffs(x, y).indices,
    "cv": lambda x, y: spr_cli.cv(x, y, dims=[2, None], folds=3).predict(x),
}


@pytest.fixture
def gappy(noisy, tmp_path):
    """Labels with gaps in their numbers, and every ninth row unlabelled, as arrays and as a file."""
    labels = np.where(np.arange(600) % 9, 10 * noisy.labels + 3, -1)
    return (
        noisy.features,
        labels,
        noisy.write(tmp_path / "gappy.h5", labels=labels, true_labels=10 * noisy.true_labels + 3),
    )


def table_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return np.genfromtxt(outcome.stdout.splitlines(), delimiter=",", names=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, ""),
        ({"q": 0.05, "seed": 3, "assume": "class-noise"}, "--q 0.05 --seed 3 --assume class-noise"),
        ({"method": "spr", "keep": 0.7}, "--method spr --keep 0.7"),
        ({"method": "knockoffs", "q": 0.2, "level": "plain"}, "--method knockoffs --q 0.2 --level plain"),
    ],
)
@pytest.mark.afresh
def test_select_agrees_with_the_command(spr, gappy, options, words):
    features, labels, file = gappy
    found = spr_cli.select(features, labels, **options)
    assert found.indices.tolist() == spr("select", file, *words.split()).indices.tolist()
    assert found.suspects.tolist() == spr("select", file, "--invert", *words.split()).indices.tolist()
    assert found.indices.tolist() == np.flatnonzero(found.selected).tolist()


def test_select_gives_the_commands_scores_for_every_row(spr, gappy, tmp_path):
    features, labels, file = gappy
    spr("select", file, "--scores", tmp_path / "scores.csv")
    scores = np.genfromtxt(tmp_path / "scores.csv", delimiter=",", names=True)
    found = spr_cli.select(features, labels)
    np.testing.assert_allclose(found.p_clean, scores["p_clean"], atol=1e-6)
    np.testing.assert_array_equal(found.suggested_label, np.nan_to_num(scores["suggested_label"], nan=-1))
    assert np.isnan(found.p_clean[::9]).all()


def test_path_agrees_with_the_command(spr, gappy):
    features, labels, file = gappy
    table, found = (
        table_of(spr("path", file, "--dims", 5, "--ridge", 0)),
        spr_cli.path(features, labels, dims=5, ridge=0),
    )
    assert found.order.tolist() == table["row"].tolist()
    assert found.rank[found.order].tolist() == table["rank"].tolist()
    np.testing.assert_allclose(found.entry_lambda[found.order], table["entry_lambda"], rtol=1e-6)


def test_knockoffs_agrees_with_the_command(spr, gappy):
    features, labels, file = gappy
    table, found = table_of(spr("knockoffs", file, "--seed", 2)), spr_cli.knockoffs(features, labels, seed=2)
    for column in ("knockoff_label", "half", "z", "z_knockoff", "w", "selected"):
        np.testing.assert_allclose(getattr(found, column)[table["row"].astype(int)], table[column], rtol=1e-6)
    assert found.level == pytest.approx(0.1 * 2 / 8)


def test_cv_agrees_with_the_command(spr, gappy, noisy, tmp_path):
    features, labels, file = gappy
    other, groups = features[:, :3], np.arange(600) // 4
    np.savez(tmp_path / "more.npz", other=other, groups=groups)
    more = ("--versus", f"{tmp_path}/more.npz:other", "--groups", f"{tmp_path}/more.npz:groups")
    words = "--dims 2,all --ridge 0.1 --q none,0.2 --holdout 0.3 --truth :true_labels"
    outcome = spr("cv", file, *words.split(), *more)
    found = spr_cli.cv(
        features,
        labels,
        dims=[2, None],
        ridge=0.1,
        q=[None, 0.2],
        holdout=0.3,
        truth=10 * noisy.true_labels + 3,
        versus=[other],
        groups=groups,
    )
    for candidate, line in zip(found.candidates, csv.DictReader(outcome.stdout.splitlines()), strict=True):
        for column in ("dims", "e_in", "e_val", "se", "bound", "e_true", "chosen"):
            assert getattr(candidate, column) == pytest.approx(float(line[column]) if line[column] else None)
    assert found.chosen.features == "features"
    assert np.mean((found.predict(features) != labels)[labels >= 0]) == pytest.approx(found.chosen.e_in)


class Tensor:
    """What we use of a PyTorch tensor that needs its gradient. PyTorch itself is too large for these tests."""

    device = type("Device", (), {"type": "cpu"})

    def __init__(self, array, detached=False):
        self.array, self.shape, self.detached = array, array.shape, detached

    def __getitem__(self, index):
        return Tensor(self.array[index], self.detached)

    def detach(self):
        return Tensor(self.array, detached=True)

    def numpy(self):
        assert self.detached
        return self.array

    def is_floating_point(self):
        return self.array.dtype.kind == "f"

    def element_size(self):
        return self.array.itemsize


@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_array_gives_the_same_result_and_is_left_alone(name, gappy, tmp_path):
    features, labels, file = gappy
    before = features.copy(), labels.copy(), file.read_bytes(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    expected = CALLS[name](features, labels)
    np.save(tmp_path / "x.npy", features)
    with h5py.File(file) as store:
        for x, y in (
            (np.load(tmp_path / "x.npy", mmap_mode="r"), labels.tolist()),
            (store["features"], store["labels"]),
            (Tensor(features), Tensor(labels)),
        ):
            np.testing.assert_array_equal(CALLS[name](x, y), expected)
    after = features, labels, file.read_bytes(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    np.testing.assert_equal(after, before)


def test_labels_come_back_as_they_were_given(noisy):
    names = np.array(["ant", "bee", "cat", "dog"])
    assert (
        np.mean(spr_cli.select(noisy.features, names[noisy.labels]).suggested_label == names[noisy.true_labels]) > 0.9
    )


def test_nothing_selected_is_an_exception_with_the_way_out(noisy, make_noisy):
    with pytest.raises(spr_cli.NothingSelected, match="do not predict the labels"):
        spr_cli.select(make_noisy(spread=0).features, noisy.labels[::-1])
    with pytest.raises(spr_cli.NothingSelected) as refusal:
        spr_cli.select(noisy.features, noisy.labels, q=1e-4)
    assert len(spr_cli.select(noisy.features, noisy.labels, q=refusal.value.smallest_q).indices)


def test_checked_rows_give_the_commands_list(spr, gappy, noisy, tmp_path):
    features, labels, file = gappy
    answers = {int(row): 10 * noisy.true_labels[row] + 3 for row in np.random.default_rng(0).choice(600, 300, False)}
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("row,true_label\n" + "".join(f"{row},{label}\n" for row, label in answers.items()))
    expected = spr("select", file, "--verified", sheet, "--confidence", 0.9).indices.tolist()
    assert expected != spr("select", file).indices.tolist()
    for verified in (answers, sheet):
        assert spr_cli.select(features, labels, verified=verified, confidence=0.9).indices.tolist() == expected


@pytest.mark.parametrize(
    ("limit", "kind"), [({"max_noise": 0.01}, "too_noisy"), ({"min_selected": 0.99}, "too_few_selected")]
)
def test_a_broken_limit_is_an_exception(noisy, limit, kind):
    with pytest.raises(spr_cli.InputRejected, match="{}={}".format(*next(iter(limit.items())))) as error:
        spr_cli.select(noisy.features, noisy.labels, **limit)
    assert (error.value.status, error.value.kind) == (4, kind)


@pytest.mark.parametrize("name", ["pytest --jobs 4", "{option.q} {0}"])
def test_a_label_that_looks_like_an_option_is_reported_as_it_is(spr, noisy, tmp_path, name):
    labels = np.array([name, name, *map(str, noisy.labels[2:])])
    with pytest.warns(spr_cli.SprWarning) as caught:
        spr_cli.select(noisy.features, labels)
    assert repr(name) in str(caught[0].message)

    spr("select", noisy.write(tmp_path / "a.h5", labels=labels.astype("S")), "--report", tmp_path / "a.json")
    report = json.loads((tmp_path / "a.json").read_text())
    assert (report["warnings"], report["warning_kinds"]) == ([str(caught[0].message)], ["small_classes"])
    assert caught[0].message.kind == "small_classes"


@pytest.mark.parametrize("name", [name for name in spr_cli.__all__ if name.islower()])
def test_a_function_documents_each_parameter(name):
    function = getattr(spr_cli, name)
    assert list(inspect.signature(function).parameters) == re.findall(r"^ {4}(\w+):", function.__doc__, re.MULTILINE)


def test_warnings_point_at_the_caller_and_stay_in_the_result(gappy):
    with pytest.warns(spr_cli.SprWarning, match="67 of 600 rows are unlabelled") as caught:
        found = spr_cli.select(*gappy[:2])
    assert caught[0].filename == __file__
    assert found.warnings == tuple(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("select", {"q": 1}, "q must be a share"),
        ("select", {"keep": 0.5}, "keep does not apply to the weighted method"),
        ("select", {"method": "spr", "q": 0.1}, "q does not apply to the spr method"),
        ("select", {"jobs": 0}, "jobs must be a whole number"),
        ("select", {"seed": None}, "seed must be a whole number"),
        ("path", {"penalty": "l2"}, "penalty must be group or l1"),
        ("select", {"method": "knockoffs", "assume": "class-noise"}, "does not apply to the knockoffs method"),
        ("select", {"relax": False}, "relax=False does not apply to the weighted method"),
        ("select", {"confidence": 0.9}, "confidence does not apply without verified"),
        ("select", {"verified": {0: 1}, "confidence": 95}, "confidence must be from 0.5"),
        ("select", {"verified": [3, 4]}, "verified must map row numbers"),
        ("select", {"verified": {-1: 4}}, "verified must map row numbers"),
        ("select", {"max_noise": 30}, "max_noise must be a share"),
        ("cv", {"scheme": "loo", "q": [0.1]}, "use q=None, or scheme='vfold'"),
        ("cv", {"dims": [2.5]}, "dims must be a list in which each is a whole number"),
        ("cv", {"ridge": "0,1"}, "ridge must be a list in which each is a number"),
        ("cv", {"versus": [np.ones((5, 2))]}, "versus[0] has 5 rows"),
    ],
)
def test_bad_options_are_named_as_python_spells_them(noisy, name, options, message):
    with pytest.raises(spr_cli.InputError, match=re.escape(message)) as error:
        getattr(spr_cli, name)(noisy.features, noisy.labels, **options)
    assert "--" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("path", {"dims": 2.5}, "dims must be a whole number"),
        ("path", {"ridge": "1"}, "ridge must be a number"),
        ("select", {"q": "0.1"}, "q must be a share"),
        ("select", {"per_class": "no"}, "per_class must be True or False"),
        ("knockoffs", {"keep": [0.5]}, "keep must be a share"),
        ("cv", {"holdout": "20%"}, "holdout must be a number"),
    ],
)
def test_an_option_of_the_wrong_type_is_an_input_error(noisy, name, options, message):
    with pytest.raises(spr_cli.InputError, match=message):
        getattr(spr_cli, name)(noisy.features, noisy.labels, **options)


@pytest.mark.parametrize(("name", "options"), [("path", {}), ("knockoffs", {}), ("select", {"method": "spr"})])
def test_a_long_exact_path_is_announced(noisy, monkeypatch, name, options):
    monkeypatch.setattr("spr_cli.published.path.solve.SLOW_SECONDS", 0)
    with pytest.warns(spr_cli.SprWarning) as caught:
        getattr(spr_cli, name)(noisy.features[:100], noisy.labels[:100], penalty="l1", **options)
    assert "penalty='group' is far quicker" in str(caught[0].message)


def test_importing_the_package_loads_no_numpy_and_every_public_name_exists():
    code = "import sys, spr_cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert [getattr(spr_cli, name).__name__ for name in spr_cli.__all__] == spr_cli.__all__
    assert not hasattr(spr_cli, "weighted_filter")


def test_the_examples_in_the_manual_run(noisy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample_data").mkdir()
    noisy.write("sample_data/feats.h5")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.DOTALL):
        exec(code, names)
    assert np.mean(names["clean_labels"] != noisy.true_labels[names["selection"].indices]) <= 0.1


@pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
def test_results_hold_plain_strings(noisy):
    labels = np.where(np.arange(600) < 9, -1, noisy.labels)
    validation = spr_cli.cv(noisy.features, labels, dims=2, ridge=1, q=[None, 1e-4], folds=2)
    results = [run(noisy.features, labels) for run in (spr_cli.select, spr_cli.path, spr_cli.knockoffs)]
    for texts in (*(found.warnings for found in (validation, *results)), [one.note for one in validation.candidates]):
        assert any(texts)
        assert {type(text) for text in texts} == {str}
