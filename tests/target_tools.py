"""Small seeded data sets whose labels are tags or numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

TAGS = ["bird", "cat", "dog", "fish", "hot dog", "newt"]
TOLERANCE = 1.0


@dataclass(frozen=True)
class Noisy:
    features: np.ndarray
    labels: object  # as Python takes them
    truth: object
    wrong: np.ndarray
    options: dict


def as_lists(table):
    return [[TAGS[tag] for tag in np.flatnonzero(line)] for line in table]


def tag_tables(rows=600, noise=0.25, seed=0, signal=4.0):
    """The features, and the given and the true tags. A wrong row has lost or gained one."""
    rng = np.random.default_rng(seed)
    truth = rng.random((rows, len(TAGS))) < 0.3
    features = rng.standard_normal((rows, 80)).astype(np.float32)
    features[:, : len(TAGS)] += signal * truth
    given, wrong = truth.copy(), np.flatnonzero(rng.random(rows) < noise)
    given[wrong, rng.integers(len(TAGS), size=len(wrong))] ^= True
    return features @ np.linalg.qr(rng.standard_normal((80, 80)))[0].astype(np.float32), given, truth


def noisy_tags(**how):
    features, given, truth = tag_tables(**how)
    return Noisy(features, as_lists(given), as_lists(truth), (given != truth).any(axis=1), {"target": "tags"})


def noisy_numbers(rows=600, noise=0.25, seed=0, signal=4.0, dims=40):
    """A wrong row has another's value. The right ones are a little off too, but within the tolerance."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((rows, dims)).astype(np.float32)
    truth = (signal * features[:, :4].sum(axis=1) / 2 + 0.3 * rng.standard_normal(rows)).astype(float).round(2)
    given = np.where(rng.random(rows) < noise, rng.permutation(truth), truth + rng.uniform(-0.3, 0.3, rows)).round(2)
    return Noisy(features, given, truth, abs(given - truth) > TOLERANCE + 1e-9, {"tolerance": TOLERANCE})


def write_table(data, path, names=TAGS):
    """A Parquet file with each row's number as its text, and the options that read it. The tags take these names."""

    def named(labels):
        return [[names[TAGS.index(tag)] for tag in each] if isinstance(each, list) else each for each in labels]

    columns = {"features": list(data.features), "label": named(data.labels), "truth": named(data.truth)}
    pd.DataFrame(columns | {"text": [f"text {row}" for row in range(len(data.features))]}).to_parquet(path)
    ((name, value),) = data.options.items()
    return f"{path}:features", "--labels", ":label", f"--{name}", str(value)
