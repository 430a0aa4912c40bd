"""Labels that are sets of tags. One is right when the whole set is."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Ints
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER
from spr_cli.core.tags import TagSets
from spr_cli.targets.target import OpenTarget

JOINERS = "|;,\n\t；，、#"  # where a column has several, the first parts its tags, and the others are within them
BRACKETS = re.compile(r"(?:c(?=\())?[\[{(](.*)[\]})]", re.DOTALL)
QUOTED = re.compile(r""" "((?:[^"\\]|\\.)*)" | '((?:[^'\\]|\\.)*)' """, re.VERBOSE)
BETWEEN_QUOTED = re.compile(r"(?:[\s,()]|np\.str_|None|nan|null|NA)*")
SCALAR = re.compile(r"np\.u?int\d+\((-?\d+)\)")  # as NumPy 2 prints it
ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\(.)")


def split_tags(text: str, joiner: str, lists: bool = True) -> list[str]:
    """The tags in joined text, or in a list as Python, NumPy, R, JSON or PostgreSQL prints it.

    Without `lists`, brackets around a plain word are part of a name, as in [deleted].
    """
    if text in (NO_CLASS_ANSWER, "set()", "character(0)"):
        return []
    listed = BRACKETS.fullmatch(text)
    inner = SCALAR.sub(r"\1", listed[1]) if listed else text
    if (QUOTED.search(inner) or not inner.strip()) and BETWEEN_QUOTED.fullmatch(QUOTED.sub("", inner)):
        items = [ESCAPE.sub(_unescaped, one or other) for one, other in QUOTED.findall(inner)]
        return list(filter(None, map(str.strip, items)))
    if listed and (lists or re.fullmatch(r"[\d,\s]+", inner)) and not set(inner) & set("[]{}()"):  # as in (a)|(b)
        text, joiner = inner.replace('"', ""), "," if "," in inner or not inner[-1:].isdigit() else " "
    return list(filter(None, map(str.strip, text.split(joiner))))


def _unescaped(match: re.Match[str]) -> str:
    return match[1] or str(json.loads(f'"{match[0]}"'))


class Tags(OpenTarget):
    """`sets` has the set of each code, and `values` what the data stores for each tag: 3, where its name is "dress".

    `form` is how the data holds a set: "table" for 0 and 1 by tag, "list", or the text between two tags.
    `ends` stand around that text, as in <cat><dog>.
    """

    kind = "tags"

    def __init__(
        self, names: Sequence[str], values: Sequence[Any], form: str, ends: tuple[str, str] = ("", "")
    ) -> None:
        super().__init__(np.dtype(np.uint64))
        self._ends = ends
        self.sets, self.values, self.form = (
            TagSets(np.zeros(1, np.int64), np.empty(0, np.int32), tuple(names)),
            values,
            form,
        )
        digests = (blake2b(name.encode("utf-8", "backslashreplace"), digest_size=8).digest() for name in names)
        self._hashes = np.frombuffer(b"".join(digests), "<u8")

    def __len__(self) -> int:
        return len(self.sets)

    def _sums(self, sets: TagSets) -> NDArray[np.uint64]:
        """A set is known by the sum of its tags' hashes. Among ten million sets, two agree once in 400,000 runs."""
        return np.diff(np.append(np.uint64(0), self._hashes[sets.tags].cumsum())[sets.starts])

    def codes_of(self, sets: int, places: Ints, tags: Ints) -> Ints:
        """For so many sets, where set `places[k]` has `tags[k]`. The pairs may come in any order, and may repeat."""
        names = self.sets.names
        pairs = self._pairs(places, tags)
        if (np.diff(pairs) <= 0).any():
            pairs.sort()
            places, tags = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(names))
        found = TagSets(np.r_[0, np.bincount(places, minlength=sets).cumsum()], tags.astype(np.int32), names)
        with self._adding:
            codes, new = self._codes(self._sums(found))
            starts = np.r_[self.sets.starts, self.sets.starts[-1] + np.diff(found.starts)[new].cumsum()]
            self.sets = TagSets(starts, np.r_[self.sets.tags, found.entries(new)[1]], names)
        return codes

    def code_of(self, tags: Iterable[int]) -> int:
        listed = np.fromiter(tags, np.int32)
        return int(self.codes_of(1, np.zeros_like(listed), listed)[0])

    def toggled(self, codes: Ints, places: Ints, tags: Ints) -> Ints:
        """These sets, where `codes[places[k]]` has gained or lost `tags[k]`."""
        pairs = np.setxor1d(self._pairs(*self.sets.entries(codes)), self._pairs(places, tags), assume_unique=True)
        return self.codes_of(len(codes), *np.divmod(pairs, len(self.sets.names)))

    def codes_for(self, other: "Tags") -> Ints:
        """NO_CLASS for a set with a tag that we lack. Where only one side names its tags, they go by their values."""
        own = {name: k for k, name in enumerate(self.sets.names)}
        unnamed = any(each.sets.names == tuple(map(str, each.values)) for each in (self, other))
        by_value = {str(value): k for k, value in enumerate(self.values) if unnamed}
        theirs = zip(other.sets.names, other.values, strict=True)
        table = np.array([own.get(name, by_value.get(str(value), -1)) for name, value in theirs], np.int32)
        places, tags = other.sets.entries(np.arange(len(other)))
        known = table[tags] >= 0
        codes = self.codes_of(len(other), places[known], table[tags][known])
        codes[places[~known]] = NO_CLASS
        return codes

    def differences(self, old: Ints, new: Ints) -> Iterator[tuple[str, str, Ints]]:
        before, after = (self._pairs(*self.sets.entries(codes)) for codes in (old, new))
        for lost, pairs in enumerate((np.setdiff1d(after, before), np.setdiff1d(before, after))):
            places, tags = np.divmod(pairs, len(self.sets.names))
            for tag in np.unique(tags).tolist():
                states = f"without {self.sets.names[tag]}", f"with {self.sets.names[tag]}"
                yield states[lost], states[1 - lost], places[tags == tag]

    def wrong_labels(self, codes: Ints, everything: Ints, rng: np.random.Generator) -> Ints:
        """Half of the sets that can lose a tag do so. The others gain any that they lack."""
        sizes, width = np.diff(self.sets.starts)[codes], len(self.values)
        loses = (sizes == width) | ((sizes > 0) & (rng.random(len(codes)) < 0.5))
        place = rng.integers(np.where(loses, sizes, width - sizes))  # among the tags that it has, or lacks
        lines, held = self.sets.entries(codes)
        first = sizes.cumsum() - sizes
        passed = held - (np.arange(len(held)) - first[lines]) <= place[lines]
        gained = place + np.bincount(lines[passed], minlength=len(codes))
        tags = np.where(loses, np.append(held, 0).take(first + place, mode="clip"), gained)
        return self.toggled(codes, np.arange(len(codes)), tags)

    def _pairs(self, places: Ints, tags: Ints) -> Ints:
        return places.astype(np.int64) * len(self.sets.names) + tags

    def counts(self, codes: Ints) -> Ints:
        """How many of these labels have each tag."""
        weights = np.repeat(np.bincount(codes[codes >= 0], minlength=len(self)), np.diff(self.sets.starts))
        return np.bincount(self.sets.tags, weights, len(self.values)).astype(np.int64)

    def tags_of(self, code: int) -> list[int]:
        sets = self.sets
        return list(sets.tags[sets.starts[code] : sets.starts[code + 1]].tolist())

    def spell(self, code: int) -> str:
        return "|".join(self.sets.names[tag] for tag in self.tags_of(code)) or NO_CLASS_ANSWER

    def as_stored(self, codes: Ints) -> NDArray[Any]:
        listed = {code: [self.values[tag] for tag in self.tags_of(code)] for code in set(codes.tolist()) if code >= 0}
        return np.fromiter((None if code < 0 else listed[code].copy() for code in codes.tolist()), object, len(codes))

    def cell(self, code: int, like: Any) -> Any:
        tags = self.tags_of(code)
        if self.form == "table":
            flags = [int(tag in tags) for tag in range(len(self.values))]
            joined = isinstance(like, str) and re.match("[01]([^01]+)[01]", like)
            return joined[1].join(map(str, flags)) if joined else flags
        values = [self.values[tag] for tag in tags]
        if self.form != "list":
            return self.form.join(map(str, values)).join(self._ends) if values else ""
        return str(values) if isinstance(like, str) and "'" in like else values  # any other text gets JSON

    def fingerprints(self) -> NDArray[np.uint64]:
        return self._sums(self.sets)
