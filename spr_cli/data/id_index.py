"""From the user's identifiers back to rows."""

from collections.abc import Sequence

import numpy as np

from spr_cli.core.arrays import Ids, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.text import shorten

NOT_FOUND = -1
BLOCK_ROWS = 1 << 16
STRINGS = np.dtypes.StringDType()


class IdIndex:
    """Sorted hashes of the identifiers, far smaller than a dictionary. Every match is checked on the text.

    Spaces around an identifier do not count, an empty one matches nothing, and `7.0` finds `7`.
    """

    def __init__(self, ids: Ids | Sequence[str]) -> None:
        self.ids = stripped(ids)
        self._salt = ""
        while True:
            hashes = self._hashes(self.ids)
            self._order = np.argsort(hashes, kind="stable").astype(np.int32)
            self._sorted = hashes[self._order]
            ties = np.flatnonzero(self._sorted[1:] == self._sorted[:-1])
            earlier, later = self._order[ties], self._order[ties + 1]
            if (self.ids[earlier] == self.ids[later]).all():
                break
            self._salt += "."  # two identifiers share a hash
        self.distinct = len(hashes) - len(ties)
        self.repeated: Mask = np.zeros(len(hashes), bool)  # the rows whose identifier another row has too
        self.repeated[earlier] = self.repeated[later] = True

    def _hashes(self, texts: Ids) -> Ints:
        hashes = np.empty(len(texts), np.int64)
        for start in range(0, len(texts), BLOCK_ROWS):
            block = texts[start : start + BLOCK_ROWS]
            hashes[start : start + len(block)] = list(map(hash, (block + self._salt if self._salt else block).tolist()))
        return hashes

    def _find(self, texts: Ids) -> Ints:
        if not len(self.ids):
            return np.full(len(texts), NOT_FOUND, np.int32)
        hashes, places = self._hashes(texts), np.empty(len(texts), np.intp)
        order = np.argsort(hashes)  # a search in order stays in the cache
        places[order] = self._sorted.searchsorted(hashes[order])
        rows = self._order[places.clip(max=len(self.ids) - 1)]
        return np.where((self.ids[rows] == texts) & (texts != ""), rows, NOT_FOUND)

    def find(self, ids: Ids | Sequence[str]) -> Ints:
        """The first row that has each identifier, or NOT_FOUND."""
        texts = stripped(ids)
        rows = self._find(texts)
        # A data frame writes whole numbers so, once their column has had a gap.
        again = np.flatnonzero((rows == NOT_FOUND) & np.strings.endswith(texts, ".0"))
        whole = [text[:-2] if text[:-2].isdecimal() else "" for text in texts[again].tolist()]
        rows[again] = self._find(np.array(whole, STRINGS))
        return rows

    def firsts(self) -> Ints:
        """For each row, the first row with the same identifier."""
        firsts = np.empty_like(self._order)
        firsts[self._order] = self._order[self._sorted.searchsorted(self._sorted)]
        return firsts

    def rows_of(self, ids: Ids | Sequence[str], where: str) -> Ints:
        """The one row that each identifier means, or an error. `where` names the list or the table that has them."""
        rows = self.find(ids)
        if len(unknown := np.flatnonzero(rows == NOT_FOUND)):
            text = (
                "{where} names {id!r}{others}, which no row has as its identifier; the data's are like {example!r}. "
                "Check {option.ids}, and that both are of the same data."
            )
            others = f" and {len(unknown) - 1:,} more" * (len(unknown) > 1)
            first, example = shorten(str(ids[unknown[0]]), 80), shorten("".join(self.ids[:1].tolist()), 80)
            raise InputError.of("unknown_id", text, where=where, id=first, others=others, example=example)
        if len(shared := rows[self.repeated[rows]]):
            text = (
                "{where} names {id!r}, which is the identifier of both row {row} and row {other}; "
                "give {option.ids} that differ from row to row, or use row indices."
            )
            row, other = np.flatnonzero(self.ids == self.ids[shared[0]])[:2].tolist()
            raise InputError.of("ambiguous_id", text, where=where, id=shorten(self.ids[row], 80), row=row, other=other)
        return rows


def stripped(ids: Ids | Sequence[str]) -> Ids:
    texts = ids if isinstance(ids, np.ndarray) and ids.dtype.kind == "T" else np.array(ids, STRINGS)
    return np.strings.strip(texts)
