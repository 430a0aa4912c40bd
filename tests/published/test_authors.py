import csv
import json

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, lasso_path

import spr_cli
from spr_cli.published.authors import filter_piece, lowest_cut

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


def entered(design, response, **options):
    """For each row, at how many points of scikit-learn's path it is active."""
    return lasso_path(design, response, tol=1e-7, max_iter=5000, **options)[1].any(axis=0).sum(axis=1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_piece_agrees_with_the_same_steps_in_scikit_learn(make_noisy):
    data = make_noisy(90, classes=3)
    x, y, half = data.features * np.linspace(1, 2, 8), data.labels, np.arange(90) % 2
    probs = np.random.default_rng(0).dirichlet(np.ones(3), 90)
    found = filter_piece(y, half, x, probs).statistics
    knockoff, table, one_hot = (probs - np.eye(3)[y]).argmax(axis=1), PCA(3).fit_transform(x), np.eye(3)
    assert np.array_equal(found.knockoff_label, knockoff)
    for own in (half == 0, half == 1):
        rest, codes = table[~own], y[~own]
        design = np.eye(45) - rest @ np.linalg.pinv(rest)
        order = np.argsort(entered(design, design @ one_hot[codes], alphas=np.geomspace(1.5, 0.1, 600) / 45))
        kept = np.concatenate([order[codes[order] == k][: np.sum(codes == k) // 2] for k in range(3)])
        scores = LinearRegression().fit(rest[kept], one_hot[codes[kept]]).predict(table[own])
        steps = entered(np.eye(90), np.vstack([one_hot[y[own]] - scores, one_hot[knockoff[own]] - scores]))
        ours = np.concatenate([found.z[own], found.z_knockoff[own]])
        others = np.arange(90) != steps.argmax()  # the first row enters on a point of the grid, up to rounding
        assert np.log10(ours / ours.max())[others] == pytest.approx((steps[others] - 99) * 3 / 99, abs=1e-9)


@pytest.mark.parametrize(
    ("signs", "level", "kept"),
    [
        ("-" * 50, 0.02, 50),
        ("-" * 10 + "+" + "-" * 3, 0.1, 10),
        ("--+----", 0.34, 6),
        ("--+++", None, 2),  # 1/2 is not under 0.5
        ("+-+-+-+--", None, 4),
        ("+++++-", None, 1),
    ],
)
def test_the_lowest_level_that_selects_is_used(signs, level, kept):
    w = np.array([(1 + place) * (1 if sign == "+" else -1) for place, sign in enumerate(signs)], float)
    found = lowest_cut(w)
    assert found.level == level
    assert np.flatnonzero(found.selected).tolist() == np.flatnonzero(w < 0)[:kept].tolist()


def test_commands_and_functions_agree_and_knockoffs_stay_in_their_piece(spr, make_noisy, tmp_path):
    data = make_noisy(480, dims=12, classes=12, spread=5, noise=0.1)
    labels = np.where(np.arange(480) == 3, 12, np.where(np.arange(480) == 0, -1, data.labels))
    probs = np.random.default_rng(0).dirichlet(np.ones(13), 480)
    file, report = data.write(tmp_path / "x.h5", labels=labels), tmp_path / "report.json"
    np.save(tmp_path / "probs.npy", probs)
    words = ("--recipe", "authors", "--probs", tmp_path / "probs.npy")
    outcome = spr("knockoffs", file, *words, "--report", report)
    assert outcome.status == 0, outcome.stderr
    found = spr_cli.knockoffs(data.features, labels, recipe="authors", probs=probs, jobs=1)
    lines = list(csv.DictReader(outcome.stdout.splitlines()))
    assert [int(line["row"]) for line in lines if line["selected"] == "1"] == found.indices.tolist()
    assert spr("select", file, "--method", "knockoffs", *words).indices.tolist() == found.indices.tolist()
    assert not found.selected[[0, 3]].any()
    assert found.selected.mean() > 0.5
    assert np.mean(~data.clean[found.indices]) < np.mean(~data.clean) / 2
    thresholds = json.loads(report.read_text())["details"]["thresholds"]
    for piece in (0, 1):
        classes = np.unique([int(one["class"]) for one in thresholds if one["piece"] == piece])
        rows = np.isin(labels, classes)
        assert len(classes) == 6
        best = classes[(probs - np.eye(13)[labels])[rows][:, classes].argmax(axis=1)]
        assert np.array_equal(found.knockoff_label[rows], best)


def test_a_row_in_several_pieces_has_the_statistics_of_one_that_selected_it(make_noisy):
    data = make_noisy(400, classes=2)
    rows = (data.labels == 0) | (np.arange(400) < 120)
    found = spr_cli.knockoffs(data.features[rows], data.labels[rows], recipe="authors")
    assert found.selected.any()
    assert (found.w[found.selected] < 0).all()
    assert (found.z > 0).all()


def test_probabilities_choose_the_confident_knockoffs_of_the_paper(noisy):
    probs = np.random.default_rng(0).dirichlet(np.ones(4), 600)
    found = spr_cli.knockoffs(noisy.features, noisy.labels, knockoff="confident", probs=probs)
    assert np.array_equal(found.knockoff_label, (probs - np.eye(4)[noisy.labels]).argmax(axis=1))
    with pytest.raises(spr_cli.InputError, match="add knockoff='confident'"):
        spr_cli.knockoffs(noisy.features, noisy.labels, probs=probs)


def test_q_applies_only_to_checked_rows(noisy):
    options = {"method": "knockoffs", "recipe": "authors", "q": 0.15}
    with pytest.raises(spr_cli.InputError, match="q does not apply to recipe='authors'"):
        spr_cli.select(noisy.features, noisy.labels, **options)
    answers = {row: int(noisy.true_labels[row]) for row in range(0, 600, 6)}
    found = spr_cli.select(noisy.features, noisy.labels, verified=answers, guarantee="expected", **options)
    assert found.basis == "expected"
