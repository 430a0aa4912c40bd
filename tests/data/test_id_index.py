import numpy as np
import pytest

from spr_cli.core.errors import InputError
from spr_cli.data import id_index
from spr_cli.data.id_index import NOT_FOUND, IdIndex


def test_it_agrees_with_a_dictionary():
    rng = np.random.default_rng(0)
    ids, asked = ([f"a/long/path/é{k}.png" for k in rng.integers(90_000, size=70_000)] for _ in range(2))
    first = {text: row for row, text in reversed(list(enumerate(ids)))}
    index = IdIndex(ids)
    assert index.find(asked).tolist() == [first.get(text, NOT_FOUND) for text in asked]
    assert index.distinct == len(first)


def test_identifiers_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(id_index, "hash", lambda text: hash(text) if text.endswith(".") else 1, raising=False)
    assert IdIndex(["a", "b", "c"]).rows_of(["c", "a", "b"], "a list").tolist() == [2, 0, 1]


def test_spelling():
    index = IdIndex(["7", " b ", "", "007", "v1"])
    assert index.find(["7.0", "b", "", "007", "07", "B", "v1.0"]).tolist() == [0, 1, -1, 3, -1, -1, -1]


@pytest.mark.parametrize(("asked", "cause"), [("z", "'z', which no row"), ("a", "both row 0 and row 2")])
def test_an_identifier_must_mean_one_row(asked, cause):
    with pytest.raises(InputError, match=cause):
        IdIndex(["a", "b", "a"]).rows_of(["b", asked], "a list")
