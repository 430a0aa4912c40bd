"""Simulated annotators."""

import numpy as np
import pandas as pd

from spr_cli.data.votes.ballots import Votes


def wide_votes(seen, classes, accuracies, each=3, seed=0):
    """Rows by annotators, with -1 for no vote. Each names the class `seen` with their accuracy, or else another."""
    rng, accuracies = np.random.default_rng(seed), np.asarray(accuracies)
    shape = len(seen), len(accuracies)
    wrong = (seen[:, None] + rng.integers(1, classes, shape)) % classes
    votes = np.where(rng.random(shape) < accuracies, seen[:, None], wrong)
    return np.where(rng.random(shape).argsort(axis=1) < each, votes, -1)


def long_votes(wide):
    rows, who = np.nonzero(wide >= 0)
    return pd.DataFrame({"row": rows, "annotator": [f"w{k}" for k in who], "label": wide[rows, who]})


def as_votes(wide):
    rows, who = np.nonzero(wide >= 0)
    return Votes(np.r_[0, (wide >= 0).sum(axis=1).cumsum()], who, wide[rows, who])
