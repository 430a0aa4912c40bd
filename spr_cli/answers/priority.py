"""A sample that outlives the file: the rows of lowest priority, which is a hash of a salt and the row's key.

The key is the row's identifier, or else its position. Sorting changes nothing, a deleted row drops out, and new rows
fall among the old. So the rows that were asked are a uniform sample just if no other row comes before the last of them.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ids, Ints
from spr_cli.data import StoredLabels
from spr_cli.data.id_index import stripped
from spr_cli.targets.target import OpenTarget

Hashes = NDArray[np.uint64]


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def _hashed(texts: Iterable[str]) -> Hashes:
    digests = (blake2b(text.encode("utf-8", "backslashreplace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def keys_of(ids: Ids | None, rows: int) -> Hashes:
    return _mixed(np.arange(rows, dtype=np.uint64)) if ids is None else _hashed(stripped(ids).tolist())


def fresh_salt(keys: Hashes, given: StoredLabels, pool: Ints, *seed: object) -> str:
    """It depends on the rows and their labels, in any order.

    Otherwise data that was mended from one sample's answers would be checked on the very rows that were mended.
    """
    labels = given.target.fingerprints() if isinstance(given.target, OpenTarget) else _hashed(given.names)
    labelled = _mixed(keys[pool] ^ labels[given.codes[pool]])
    return blake2b(f"{labelled.sum()} {seed}".encode(), digest_size=4).hexdigest()


def classes_digest(keys: Hashes, classes: Ints, pool: Ints) -> str:
    """Of which row of the pool is in which class, in any order."""
    return f"{_mixed(keys[pool] ^ _mixed(classes[pool].astype(np.uint64))).sum() >> np.uint64(32):08x}"


def lowest(keys: Hashes, salt: str, pool: Ints, size: int) -> Ints:
    """So many rows of the pool, in order of priority."""
    priority = _priority(keys, salt, pool)
    first = np.argpartition(priority, size)[:size] if size < len(pool) else np.arange(len(pool))
    return pool[first[np.argsort(priority[first], kind="stable")]]


def lowest_in_each(keys: Hashes, salt: str, pool: Ints, size: int, classes: Ints, asked: Iterable[int] = ()) -> Ints:
    """So many rows, with the classes taking turns, and each going by priority. Any first part is such a sample too.

    The rows that were asked come first, with those that belong among them.
    """
    rows = lowest(keys, salt, pool, len(pool))
    grouped, turn = np.argsort(classes[rows], kind="stable"), np.empty(len(rows), np.int64)
    turn[grouped] = np.arange(len(rows)) - np.searchsorted(classes[rows[grouped]], classes[rows[grouped]])
    due = np.isin(rows, [*(asked := list(asked)), *unasked(keys, salt, pool, asked, classes)])
    return rows[np.lexsort((turn, ~due))[:size]]


def unasked(keys: Hashes, salt: str, pool: Ints, asked: Iterable[int], classes: Ints | None = None) -> Ints:
    """The rows of the pool that come before the last that was asked, and were not. In order of priority.

    With the class of every row, each class has its own last.
    """
    priority, was_asked = _priority(keys, salt, pool), np.isin(pool, list(asked))
    strata = np.zeros(len(pool), np.int8) if classes is None else classes[pool]
    last = np.zeros(int(strata.max(initial=0)) + 1, np.uint64)
    np.maximum.at(last, strata[was_asked], priority[was_asked])
    missing = np.flatnonzero(~was_asked & (priority <= last[strata]))
    return pool[missing[np.argsort(priority[missing], kind="stable")]]


def _priority(keys: Hashes, salt: str, pool: Ints) -> Hashes:
    return _mixed(keys[pool] ^ _hashed([salt]))
