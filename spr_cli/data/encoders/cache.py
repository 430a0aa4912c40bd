"""Embeddings that were made before, by the digest of their content. Each model has an SQLite file."""

import hashlib
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import platformdirs

from spr_cli.core.arrays import Floats
from spr_cli.core.messages import Message

WAIT_SECONDS = 60  # for another run, which holds the file only while it reads or writes one block


def cache_folder() -> Path:
    return Path(os.environ.get("SPR_CACHE_DIR") or platformdirs.user_cache_dir("spr", appauthor=False), "embeddings")


class Cache:
    """It only saves time. So if it fails, the run goes on without it, with a warning."""

    def __init__(self, model: str) -> None:
        self.warnings: list[Message] = []
        self._path = cache_folder() / f"{model}.sqlite"
        self._db: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        with self._or_without():
            # An embedding says much about its text.
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self._path.exists():  # closing any descriptor would drop the locks of this process's other threads
                os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._db = sqlite3.connect(self._path, WAIT_SECONDS)
            self._db.execute("PRAGMA page_size = 16384")  # the usual 4K would be a quarter empty
            self._db.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
        return self

    def __exit__(self, *_: object) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @contextmanager
    def _or_without(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.__exit__()
            text = (
                "The embeddings are not kept for the next run, since {file} cannot be used ({cause}). "
                "Delete it if it is damaged, or set SPR_CACHE_DIR to another folder."
            )
            cause = getattr(error, "strerror", None) or str(error)
            self.warnings.append(Message("no_cache", text, file=str(self._path), cause=cause))

    def through(
        self,
        contents: Sequence[bytes],
        embed: Callable[[Sequence[bytes]], Iterable[tuple[int, Floats | str]]],
        progress: Callable[[int], None],
    ) -> list[Floats | str]:
        """An embedding or a fault for each. `embed` gets only what is new, and equal contents once."""
        keys = [hashlib.sha256(content).digest() for content in contents]
        found: dict[bytes, Floats | str] = {hashlib.sha256().digest(): "empty", **self._get(set(keys))}
        new = {key: content for key, content in zip(keys, contents, strict=True) if key not in found}
        order, copies, made = list(new), Counter(keys), []
        done = sum(key in found for key in keys)
        for place, result in embed(list(new.values())) if new else ():
            if isinstance(result, str) or not np.isfinite(result).all():
                found[order[place]] = result if isinstance(result, str) else "the model gives NaN or infinity"
            else:
                found[order[place]] = result
                made.append((order[place], result.astype("<f4").tobytes()))
            progress(done := done + copies[order[place]])
        if self._db and made:
            with self._or_without(), self._db:
                self._db.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", made)
        return [found[key] for key in keys]

    def _get(self, keys: Iterable[bytes]) -> dict[bytes, Floats]:
        if self._db:
            with self._or_without(), self._db:
                self._db.execute("BEGIN")  # one lock for them all
                query = "SELECT key, vector FROM embeddings WHERE key = ?"
                return {
                    key: np.frombuffer(vector, "<f4")
                    for each in keys
                    for key, vector in self._db.execute(query, [each])
                }
        return {}
