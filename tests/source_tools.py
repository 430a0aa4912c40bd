"""Small data and helpers for the tests of the reading layer."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from spr_cli.core.errors import InputError
from spr_cli.core.rows import take
from spr_cli.data import open_dataset

ROWS = 120
# Sixteenths below 8 are exact in every float type, bfloat16 included, and in decimal text.
X = (np.random.default_rng(0).integers(-127, 128, (ROWS, 20)) / 16).astype(np.float32)
Y = np.random.default_rng(1).integers(4, size=ROWS)
NAMES = np.array(["cat", "robe d'été", "NA", "a,b"])
NUMBERS = Y.astype(str).tolist()
WORDS = NAMES[Y].tolist()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def h5(name="a.h5", sets=None, **options):
    with h5py.File(name, "w") as file:
        for key, value in ({"features": X, "labels": Y} if sets is None else sets).items():
            value = np.asarray(value)
            value = value.astype(h5py.string_dtype()) if value.dtype.kind == "U" else value
            file.create_dataset(key, data=value, **(options if value.ndim > 1 else {}))
    return name


def npy(name, array):
    np.save(name, array)
    return name


def raw(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def spelled(labels):
    """Each row's class name, or None."""
    return [labels.names[code] if code >= 0 else None for code in labels.codes.tolist()]


def everything(rows):
    return rows.read(0, rows.shape[0])


def check(*sources, x=X, names=NUMBERS, travels=True, **options):
    """Open sources, and compare every way of reading them with the arrays that were written."""
    dataset = open_dataset(sources, **options)
    assert spelled(dataset.labels) == names
    scattered = np.arange(1, len(x), 7)
    np.testing.assert_array_equal(take(dataset.rows, scattered), x[scattered])
    np.testing.assert_array_equal(dataset.rows.read(13, 57), x[13:57])
    np.testing.assert_array_equal(everything(dataset.rows), x)
    assert dataset.rows.read(5, 5).shape == (0, x.shape[1])
    if travels:
        np.testing.assert_array_equal(everything(pickle.loads(pickle.dumps(dataset.rows))), x)
    return dataset


def refused(match, *sources, **options):
    with pytest.raises(InputError, match=match) as caught:
        everything(open_dataset(sources, **options).rows)
    return str(caught.value)
