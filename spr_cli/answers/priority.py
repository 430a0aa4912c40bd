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
    labelled = _mixed(keys[pool] ^ _hashed(given.names)[given.codes[pool]])
    return blake2b(f"{labelled.sum()} {seed}".encode(), digest_size=4).hexdigest()


def lowest(keys: Hashes, salt: str, pool: Ints, size: int) -> Ints:
    """So many rows of the pool, in order of priority."""
    priority = _mixed(keys[pool] ^ _hashed([salt]))
    first = np.argpartition(priority, size)[:size] if size < len(pool) else np.arange(len(pool))
    return pool[first[np.argsort(priority[first], kind="stable")]]


def unasked(keys: Hashes, salt: str, pool: Ints, asked: Iterable[int]) -> Ints:
    """The rows of the pool that come before the last that was asked, and were not. In order of priority."""
    priority, was_asked = _mixed(keys[pool] ^ _hashed([salt])), np.isin(pool, list(asked))
    missing = np.flatnonzero(~was_asked & (priority <= priority[was_asked].max(initial=0)))
    return pool[missing[np.argsort(priority[missing], kind="stable")]]
