"""Reading rows at an index gives what slicing gives, by each way there is."""

import numpy as np
import pytest

from spr_cli.core.errors import InputError
from spr_cli.core.rows import take
from spr_cli.data import open_dataset

X = np.random.default_rng(0).standard_normal((6000, 64)).astype(np.float16)
RUNS = np.r_[5:37, 1990:2022, 3000, 5900:5940].astype(np.int32)


def shards(folder, features, labels):
    for k in range(3):
        np.save(folder / f"x{k}.npy", features[2000 * k : 2000 * (k + 1)])
    np.save(folder / "y.npy", labels)
    return open_dataset([str(folder / "x*.npy")], labels=str(folder / "y.npy")).rows


@pytest.mark.parametrize("index", [RUNS, RUNS[-3:], np.arange(0, 5900, 2)], ids=["runs", "last shard", "dense"])
@pytest.mark.parametrize("unlabelled", [[], [7, 2500]])
def test_scattered_rows_of_shards(index, unlabelled, tmp_path):
    labels = np.arange(6000) % 3
    labels[unlabelled] = -1
    block = take(shards(tmp_path, X, labels), index)
    assert block.dtype == np.float32
    assert np.array_equal(block, X[labels >= 0][index])


def test_a_scattered_read_names_the_first_bad_rows(tmp_path):
    features = X.copy()
    features[[1111, 3000], 5] = np.nan
    with pytest.raises(InputError, match="rows 1111, 3000"):
        take(shards(tmp_path, features, np.arange(6000) % 3), RUNS)
