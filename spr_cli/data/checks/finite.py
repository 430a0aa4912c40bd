"""Rows that cannot be used, since they hold a NaN or an infinity."""

from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.rows import READ_VALUES, Rows, take

NAMED_ROWS = 5
SKIP_THEM = Message("remedy", "mend them, or leave them out with {option.skip_bad_rows:True}")


def bad_rows(block: Floats) -> Mask:
    """One product finds the suspects, since a NaN or an infinity spreads to its row's sum."""
    with np.errstate(all="ignore"):
        suspect: Mask = ~np.isfinite(block @ np.ones(block.shape[1], block.dtype))
    if suspect.any():  # a sum of large finite values overflows too
        suspect[suspect] = ~np.isfinite(block[suspect]).all(axis=1)
    return suspect


def mention_rows(rows: Ints, more: bool = False) -> str:
    shown = ", ".join(map(str, rows[:NAMED_ROWS].tolist()))
    return f"row{'s' * (len(rows) > 1)} {shown}{' and more' * (more or len(rows) > NAMED_ROWS)}"


def left_out(rows: Ints, where: str) -> Message:
    text = "Left out {count:,} row(s) with NaN or infinity in {where}: {rows}."
    return Message("bad_rows_skipped", text, count=len(rows), where=where, rows=mention_rows(rows))


@dataclass(frozen=True)
class FiniteRows:
    """Refuses a NaN or an infinity on any read, so that no pass is spent on looking for one."""

    whole: Rows  # as stored
    index: Ints | None  # the rows in use, if not all
    shards: tuple[tuple[str, int], ...]  # name and rows
    remedy: str = SKIP_THEM  # not every caller can skip rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape if self.index is None else (len(self.index), self.whole.shape[1])

    @property
    def grain(self) -> int:
        return self.whole.grain

    def read(self, start: int, stop: int) -> Floats:
        block = self._read(start, stop)
        if bad_rows(block).any():
            raise self._refusal(start + len(block))
        return block

    def take(self, index: Ints) -> Floats:
        block = take(self.whole, index if self.index is None else self.index[index])
        if bad_rows(block).any():
            raise self._refusal(int(index[-1]) + 1)
        return block

    def _read(self, start: int, stop: int) -> Floats:
        if self.index is None:
            return self.whole.read(start, stop)
        index = self.index[start:stop]
        return take(self.whole, index) if len(index) else self.whole.read(0, 0)

    def _refusal(self, seen: int) -> InputError:
        """The first bad rows, which a scattered read may have jumped over."""
        step, found, start = max(READ_VALUES // self.shape[1], 1), np.empty(0, np.intp), 0
        while start < seen and len(found) <= NAMED_ROWS:
            found = np.r_[found, start + np.flatnonzero(bad_rows(self._read(start, start + step)))]
            start += step
        rows = found if self.index is None else self.index[found]
        ends = np.cumsum([size for _, size in self.shards])
        k = int(np.searchsorted(ends, rows[0], "right")) if len(rows) else 0
        name, size = self.shards[k]
        within = f" (the first is row {rows[0] - ends[k] + size} of that file)" if k else ""
        text = "{where} has NaN or infinity in the features of {rows}; {remedy}."
        return InputError.of("bad_rows", text, where=name, rows=mention_rows(rows) + within, remedy=self.remedy)
