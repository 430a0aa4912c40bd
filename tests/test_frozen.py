"""`frozen` against the standard library's frozen dataclass."""

import pickle
from dataclasses import FrozenInstanceError, dataclass, field, replace
from functools import cached_property
from unittest.mock import ANY

import pytest

from spr_cli.frozen import frozen


@frozen
class Quick:
    rows: int
    names: tuple = ()
    note: str = field(default="", repr=False, compare=False)

    @cached_property
    def doubled(self):
        return [2 * self.rows]


@dataclass(frozen=True)
class Standard:
    rows: int
    names: tuple = ()
    note: str = field(default="", repr=False, compare=False)


VALUES = [(1,), (2,), ("2",), (1, ("a",)), (1, ("a",), "ignored")]


@pytest.mark.parametrize("one", VALUES)
def test_it_compares_hashes_and_prints_alike(one):
    assert [Quick(*one) == Quick(*other) for other in VALUES] == [
        Standard(*one) == Standard(*other) for other in VALUES
    ]
    assert Quick(*one) != Standard(*one)
    assert Quick(*one) == ANY
    assert hash(Quick(*one)) == hash(Standard(*one))
    assert repr(Quick(*one)) == repr(Standard(*one)).replace("Standard", "Quick")


@pytest.mark.parametrize("name", ["rows", "names", "other"])
def test_nothing_can_be_set_or_deleted(name):
    value = Quick(1)
    with pytest.raises(FrozenInstanceError):
        setattr(value, name, 2)
    with pytest.raises(FrozenInstanceError):
        delattr(value, name)
    assert vars(value) == vars(Standard(1))


def test_it_can_be_replaced_cached_and_sent_to_a_worker():
    value = replace(Quick(1, ("a",)), rows=3)
    assert value.doubled is value.doubled
    sent = pickle.loads(pickle.dumps(value))
    assert (sent, sent.doubled) == (Quick(3, ("a",)), [6])


def test_a_subclass_counts_its_own_fields_and_differs_from_its_base():
    @frozen
    class Wide(Quick):
        columns: int = 0

    class Renamed(Quick):
        pass

    assert Wide(1, columns=2) == Wide(1, columns=2) != Wide(1, columns=3)
    assert Renamed(1) != Quick(1)


def test_a_class_keeps_its_own_methods():
    @frozen
    class Named:
        name: str

        def __repr__(self):
            return self.name

    assert repr(Named("cat")) == "cat"
