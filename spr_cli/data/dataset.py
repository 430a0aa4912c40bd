"""What the reading layer hands to the commands."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ids, Ints, Mask
from spr_cli.core.labels import NO_CLASS, UNLABELLED, Labels
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, encoding_of
from spr_cli.data.formats.container import Cells
from spr_cli.data.id_index import IdIndex
from spr_cli.data.labels.classes import key_of, number
from spr_cli.data.labels.values import Value
from spr_cli.data.storage.files import InputFile
from spr_cli.targets.target import CLASSES, OpenTarget, Target


@dataclass(frozen=True)
class Shard:
    name: str  # as the user gave it
    rows: int  # as stored


@dataclass(frozen=True)
class Origin:
    """A file that some rows came from, in which `:NAME` is looked up."""

    file: InputFile
    rows: int
    group: str = ""
    columns: tuple[str, ...] = ()  # of a table, those taken as features
    name: str = ""  # of the array that was read
    id_columns: tuple[str, ...] = ()  # the arrays beside it that may identify its rows
    other_columns: tuple[str, ...] = ()  # those that may yet do so, if another file has them too
    cells: Cells | None = None  # of an ordinary table


@dataclass(frozen=True)
class FromFiles:
    _: KW_ONLY
    inputs: tuple[InputFile, ...] = ()

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that is read, so that no output overwrites one."""
        return tuple(dict.fromkeys(file.path for file in self.inputs))

    def check_unchanged(self) -> None:
        """Raise InputError if a file has changed since it was opened. Call it before publishing any output."""
        for file in self.inputs:
            file.check_unchanged()


@dataclass(frozen=True)
class StoredLabels(FromFiles):
    """A label for every stored row."""

    labels: Labels  # UNLABELLED where a row has none
    values: tuple[Value, ...]  # what is stored for each class: 3, where its name is "dress"
    taken: str = ""
    warnings: tuple[Message, ...] = ()
    absent: dict[Value, str] = field(default_factory=dict)  # classes that are named and have no row
    origins: tuple[Origin, ...] = ()
    markers: tuple[str, ...] = ()  # the values that were found, and taken to mean "no label"
    label_origins: tuple[Origin, ...] = ()  # where the labels were read; none for labels that no file stores
    partners: Ints | None = None  # after a join by identifiers, each row's line among those labels, or NOT_FOUND
    ids: Ids | None = None  # the user's identifiers, if they were named. Lists and sheets may then use them
    ids_name: str = ""  # of their column
    target: Target = CLASSES  # with tags or numbers, each distinct label has a code, and `values` is empty

    @cached_property
    def id_index(self) -> IdIndex | None:
        return None if self.ids is None else IdIndex(self.ids)

    @property
    def codes(self) -> Ints:
        return self.labels.codes

    @property
    def names(self) -> Sequence[str]:
        return self.labels.names

    @property
    def judged(self) -> Labels:
        """As the guarantees see them: tags and numbers are one class, which an answer confirms or not."""
        return self.labels if self.target is CLASSES else Labels(self.codes.clip(max=0), (f"all {self.target.kind}",))

    def as_judged(self, rows: Ints | slice, answers: Ints) -> Ints:
        """The true labels of some rows, in the codes of `judged`."""
        if self.target is CLASSES:
            return answers
        right = self.target.confirms(self.codes[rows], answers)
        return np.where(answers == UNLABELLED, UNLABELLED, np.where(right, 0, NO_CLASS))

    @cached_property
    def _codes_by_spelling(self) -> dict[Value, int]:
        by_value = {key_of(value): k for k, value in enumerate(self.values)}
        return by_value | {name: k for k, name in enumerate(self.names)}

    def code_of(self, answer: str) -> int | None:
        """The class that some text means, by its name or its stored value: `dress`, `3` or `3.0`.

        Where that is no class, what a spreadsheet makes of a name (`7` of `007`, `TRUE` of `True`) counts too,
        if only one class could be meant.
        """
        answer = answer.strip()
        known = self._codes_by_spelling
        code = known.get(answer, known.get(key_of(answer)))
        return self._codes_by_likeness.get(_likeness(answer)) if code is None else code

    @cached_property
    def _codes_by_likeness(self) -> dict[Value, int | None]:
        found: dict[Value, int | None] = {}
        for k, name in enumerate(self.names):
            found[_likeness(name)] = None if _likeness(name) in found else k
        return found

    def codes_for(self, other: "StoredLabels") -> tuple[Ints, tuple[str, ...]]:
        """Our code for each of the other's classes, and our names followed by those of the classes that we lack."""
        # Where both sides name their classes, equal numbers prove nothing.
        by_number = all(name == str(value) for name, value in zip(self.names, self.values, strict=True))
        names, codes = list(self.names), []
        for name, value in zip(other.names, other.values, strict=True):
            code = self.code_of(name)
            if code is None and by_number:
                code = self.code_of(str(int(value) if isinstance(value, bool) else value))
            if code is None:
                code = len(names)
                names.append(self.absent.get(value, name) if name == str(value) else name)
            codes.append(code)
        return np.array(codes, np.int32), tuple(names)

    def keeping(self, codes: Ints, rows: Mask) -> "StoredLabels":
        """With these codes, and only the classes that these rows have. The rows of the others have no label."""
        if self.target is not CLASSES:
            return replace(self, labels=Labels(codes, self.names))
        classes = Labels(codes, self.names).count(rows) > 0
        renumbered = np.append(np.where(classes, classes.cumsum() - 1, UNLABELLED), UNLABELLED).astype(np.int32)
        labels = Labels(renumbered[codes], tuple(compress(self.names, classes)))
        return replace(self, labels=labels, values=tuple(compress(self.values, classes)))

    def as_stored(self, codes: Ints) -> NDArray[Any]:
        """Codes as the values that the file had for them. No label is -1, NaN beside a class -1, or empty text."""
        if isinstance(self.target, OpenTarget):
            return self.target.as_stored(codes)
        if not all(isinstance(value, int) and abs(value) < 2**63 for value in self.values):
            return np.array([*map(str, self.values), ""], object)[codes]
        if not (codes == UNLABELLED).any():
            return np.array(self.values)[codes]
        return np.array([*self.values, np.nan if -1 in self.values else -1])[codes]


def _likeness(name: str) -> Value:
    value = number(name)
    return name.casefold() if value is None else value


@dataclass(frozen=True)
class Dataset(FromFiles):
    """The usable rows of an input. `index` leads from them back to the rows as stored."""

    rows: Rows  # labelled rows only; reading a NaN or an infinity raises InputError
    labels: Labels  # of `given.judged`
    index: Ints  # ascending: where each usable row stands in the input
    shards: tuple[Shard, ...]
    taken: str  # which features and labels were taken, in a phrase
    warnings: tuple[Message, ...]
    given: StoredLabels = field(kw_only=True)
    stored_features: Rows = field(kw_only=True)  # every stored row, NaN and all

    @property
    def stored_labels(self) -> Ints:
        """A code for every stored row, UNLABELLED where it has none."""
        return self.given.codes

    @property
    def target(self) -> Target:
        return self.given.target

    def as_judged(self, rows: Ints | slice, answers: Ints) -> Ints:
        """The true labels of some usable rows, in the codes of `labels`."""
        return self.given.as_judged(self.index[rows], answers)

    @property
    def stored_rows(self) -> int:
        return len(self.stored_labels)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the features, if they are columns of a file's table."""
        if encoding := encoding_of(self.rows):
            return tuple(encoding.features)
        return self.given.origins[0].columns if self.given.origins else ()


@dataclass(frozen=True)
class Truth(FromFiles):
    """True labels for every stored row, in the codes of the given labels."""

    codes: Ints  # UNLABELLED where unknown; past the given classes for a class that no given label has
    names: Sequence[str]  # the given names, then those further classes
    taken: str = ""
    warnings: tuple[Message, ...] = ()
