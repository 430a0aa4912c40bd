import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from path_tools import as_labels, follow
from sklearn.metrics import roc_auc_score

from spr_cli.core.rows import ArrayRows
from spr_cli.core.runtime.passes import Runner
from spr_cli.published.path.pieces import ROWS_PER_CLASS, class_groups, split_into_pieces


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=10))
def test_pieces_are_balanced_and_cover_every_row(sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    pieces = split_into_pieces([np.flatnonzero(codes == code) for code in range(len(sizes))], np.random.default_rng(0))
    assert set(np.concatenate(pieces)) == set(range(len(codes)))
    for piece in pieces:
        counts = np.bincount(codes[piece])
        assert (np.diff(piece) > 0).all()
        assert counts.max() <= ROWS_PER_CLASS
        assert (counts == np.minimum(sizes, counts.max())).all()


def test_similar_classes_share_a_group():
    rng = np.random.default_rng(0)
    family, codes = rng.permutation(30) % 3, np.arange(600) % 30
    features = 1000 + 5 * np.eye(3, 8)[family[codes]] + rng.standard_normal((600, 8))
    groups = class_groups(ArrayRows(features), as_labels(codes), Runner(1))
    assert sorted(family[group].tolist() for group in groups) == [[0] * 10, [1] * 10, [2] * 10]


@pytest.mark.parametrize("penalty", ["group", "l1"])
def test_any_number_of_jobs_gives_the_same_useful_ranking(make_noisy, penalty):
    data = make_noisy(1300, 16, 12, spread=6)
    one = follow(data.features, data.labels, Runner(1), penalty=penalty, pieces=True)
    three = follow(data.features, data.labels, Runner(3, 1 << 20), penalty=penalty, pieces=True)
    assert one.details["pieces"] == 4
    np.testing.assert_array_equal(one.entry_lambda, three.entry_lambda)
    assert roc_auc_score(~data.clean, one.entry_lambda) > 0.9


def test_a_single_piece_is_the_whole_path_after_pca(make_noisy):
    data = make_noisy(150, 20, 3)
    whole = follow(data.features, data.labels, dims=3)
    np.testing.assert_allclose(follow(data.features, data.labels, pieces=True).entry_lambda, whole.entry_lambda)


def test_each_traced_row_is_drawn_once_and_leaves_zero_at_its_entry(make_noisy):
    data = make_noisy(900, 8, 3)
    codes = np.where(np.arange(900) < 20, 3, data.labels)  # a small class, which serves in every piece
    path = follow(data.features, codes, traced=np.arange(0, 900, 2), pieces=True)
    trace = path.trace
    assert sorted(trace.rows) == list(range(0, 900, 2))
    entry = path.entry_lambda[trace.rows, None]
    large = trace.rows >= 20
    assert not (trace.sizes[large] > 0)[trace.lambdas > 1.3 * entry[large]].any()
    assert not (trace.sizes[large] == 0)[trace.lambdas < 0.5 * entry[large]].any()


def test_pieces_solved_in_other_processes_give_the_same_bits(make_noisy, monkeypatch):
    monkeypatch.setattr("spr_cli.published.path.solve.PIECES_FOR_A_PROCESS", 1)
    data = make_noisy(700, 16, 3)
    here, there = (follow(data.features, data.labels, Runner(jobs), pieces=True) for jobs in (1, 2))
    np.testing.assert_array_equal(here.entry_lambda, there.entry_lambda)
