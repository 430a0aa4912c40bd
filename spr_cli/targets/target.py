"""What the kinds of label share, and the kind that a call asks for."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints, Mask
from spr_cli.core.labels import UNLABELLED


@dataclass(frozen=True)
class Wanted:
    kind: str | None = None  # None leaves it to the data
    tolerance: float | None = None


WANTED = ContextVar("wanted", default=Wanted())  # noqa: B039 (it is frozen)


@contextmanager
def wanting(kind: str | None, tolerance: float | None) -> Iterator[None]:
    """Applies to the labels that are read within."""
    token = WANTED.set(Wanted(kind if tolerance is None else "numbers", tolerance))
    try:
        yield
    finally:
        WANTED.reset(token)


class Target:
    """This one is for classes, which `StoredLabels` lists."""

    kind = "classes"
    tolerance: float | None = None

    def confirms(self, labels: Ints, answers: Ints) -> Mask:
        """Whether each answer shows its label to be right. The guarantees need nothing else of a label."""
        same: Mask = labels == answers
        return same


CLASSES = Target()


def wanting_like(target: Target) -> AbstractContextManager[None]:
    """For labels that are to be compared with those of this target."""
    return wanting(target.kind, target.tolerance)


class OpenTarget(Target, Sequence[str]):
    """Labels that cannot be listed beforehand. One gets its code when it is first met, in the data or in an answer.

    As a sequence, it spells the label of each code.
    """

    _adding = threading.Lock()  # a page records answers while the next questions are chosen

    def __init__(self, key_type: np.dtype[Any]) -> None:
        self._keys, self._code_at = np.empty(0, key_type), np.empty(0, np.int32)

    def _codes(self, keys: NDArray[Any]) -> tuple[Ints, Ints]:
        """A code for each key, and where the new ones first stand, in the order of their codes. Hold `_adding`."""
        distinct, places = np.unique(keys, return_inverse=True)
        examples, at = np.empty(len(distinct), np.intp), self._keys.searchsorted(distinct)
        examples[places] = np.arange(len(keys))
        new = at == self._keys.searchsorted(distinct, "right")
        codes = len(self) - 1 + new.cumsum(dtype=np.int32)
        codes[~new] = self._code_at[at[~new]]
        self._keys = np.insert(self._keys, at[new], distinct[new])
        self._code_at = np.insert(self._code_at, at[new], codes[new])
        return codes[places], examples[new]

    @abstractmethod
    def spell(self, code: int) -> str: ...

    @abstractmethod
    def as_stored(self, codes: Ints) -> NDArray[Any]:
        """For Python: a float or a list of tags for each code."""

    @abstractmethod
    def cell(self, code: int, like: Any) -> Any:
        """A label as the data would hold it, where `like` is what it holds for another."""

    @abstractmethod
    def fingerprints(self) -> NDArray[np.uint64]:
        """By code. They depend on the labels alone."""

    @abstractmethod
    def codes_for(self, other: Any) -> Ints:
        """Our code for each label of another target of this kind."""

    @abstractmethod
    def differences(self, old: Ints, new: Ints) -> Iterator[tuple[str, str, Ints]]:
        """The ways in which labels have changed: from what, to what, and at which places."""

    @abstractmethod
    def wrong_labels(self, codes: Ints, everything: Ints, rng: np.random.Generator) -> Ints:
        """A random wrong one for each of these labels, of the sort that `everything` has."""

    def as_column(self, codes: Ints) -> NDArray[Any]:
        """For a file: a plain value for each code."""
        distinct, places = np.unique(codes, return_inverse=True)
        return np.array([None if code == UNLABELLED else self[code] for code in distinct.tolist()], object)[places]

    @overload
    def __getitem__(self, code: int) -> str: ...
    @overload
    def __getitem__(self, code: slice) -> Sequence[str]: ...
    def __getitem__(self, code: int | slice) -> str | Sequence[str]:
        codes = range(len(self))[code]
        return self.spell(codes) if isinstance(codes, int) else list(map(self.spell, codes))
