from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import spr_cli
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import open_dataset
from spr_cli.ranking.folds import assign_folds
from spr_cli.ranking.sample import take_sample
from spr_cli.ranking.scorers import choice
from spr_cli.ranking.scorers.trees import with_trees


def table_with_an_interaction(rows):
    """The shop says on which side of a step in price the class lies. A fifth of the labels are then flipped."""
    rng = np.random.default_rng(0)
    shop, price, wrong = rng.integers(12, size=rows), rng.random(rows), rng.random(rows) < 0.2
    truth = np.where(shop % 3 == 0, price < 0.6, price > 0.8)
    table = {"shop": np.char.add("s", shop.astype(str)), "price": price, "label": (truth ^ wrong).astype(int)}
    return pd.DataFrame(table | {name: rng.choice(list("abcdef"), rows) for name in ("colour", "town")}), wrong


@pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")
def test_trees_win_on_an_interaction(monkeypatch):
    table, wrong = table_with_an_interaction(1500)
    ours = spr_cli.select(table, "label")
    monkeypatch.setattr(choice, "TREE_CLASSES", 0)
    without = spr_cli.select(table, "label", q=0.5)
    assert "boosted trees" in str(ours.summary)
    assert 1 - roc_auc_score(~wrong, ours.p_clean) < 0.5 * (1 - roc_auc_score(~wrong, without.p_clean))
    assert wrong[ours.selected].mean() < 0.05
    assert ours.selected[~wrong].mean() > 0.9


def test_no_label_reaches_the_trees_of_its_own_fold(own_folder):
    table_with_an_interaction(600)[0].to_csv("a.csv", index=False)
    dataset, runner = open_dataset(["a.csv"]), Runner()
    sample = take_sample(
        assign_folds(dataset.rows, dataset.labels, np.random.default_rng(0), runner), dataset.labels, runner
    )
    linear, block = choice._best_linear(sample, runner), sample.rows.read(0, len(sample.labels))
    flipped = replace(sample, labels=np.where(sample.folds == 0, 1 - sample.labels, sample.labels))
    before, after = (
        [trees.scores(block) for trees in with_trees(linear, each, runner).trees] for each in (sample, flipped)
    )
    np.testing.assert_array_equal(before[0], after[0])
    assert all(np.abs(one - other).max() > 0.05 for one, other in zip(before[1:], after[1:], strict=True))


def test_equal_rows_of_few_categories_are_each_an_example():
    rng = np.random.default_rng(0)
    kind, wrong = rng.integers(4, size=600), rng.random(600) < 0.15
    table = pd.DataFrame({"kind": np.array(list("abcd"))[kind], "label": (kind % 2) ^ wrong})
    np.testing.assert_array_equal(spr_cli.select(table, "label").selected, ~wrong)
