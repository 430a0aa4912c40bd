"""Copies and near copies."""

import numpy as np

from spr_cli.neighbours.copies import count_copies
from spr_cli.neighbours.near_copies import first_near_copies
from spr_cli.rows import ArrayRows
from spr_cli.runtime.passes import Runner


def test_rows_that_lie_close_all_over_are_not_near_copies():
    rng = np.random.default_rng(0)
    flat = (rng.standard_normal((5000, 4)) @ rng.standard_normal((4, 64))).astype(np.float32)
    flat[4000:] = flat[:1000] + 1e-3 * rng.standard_normal((1000, 64), np.float32)
    keys = first_near_copies(ArrayRows(flat), 10, rng, Runner(1))
    assert len(np.unique(keys[:4000])) > 3400
    assert (keys[4000:] == keys[:1000]).mean() > 0.9


def test_one_row_represents_each_set_of_copies(monkeypatch):
    monkeypatch.setattr("spr_cli.neighbours.copies.SEARCH_ROWS", 64)
    keys = np.random.default_rng(0).integers(200, size=300).astype(np.uint64)
    copies, is_representative = count_copies(keys, np.random.default_rng(1))
    assert np.array_equal(copies, (keys[:, None] == keys).sum(axis=1))
    assert sorted(keys[is_representative]) == sorted(set(keys))
