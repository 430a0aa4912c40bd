"""Labels that are numbers. One is right when it lies within the tolerance of the true one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.targets.target import OpenTarget

ROUNDING = 2  # units in the last place, so that 1.1 lies within 0.1 of 1


class Numbers(OpenTarget):
    """`values` has the number of each code, in the precision of the data. `mark` is its decimal mark as text."""

    kind = "numbers"
    tolerance: float

    def __init__(self, tolerance: float, stored: Floats, mark: str = ".") -> None:
        super().__init__(stored.dtype)
        self.tolerance, self.values, self._mark = tolerance, stored[:0], mark
        self._whole = not (stored % 1 > 0).any()
        self._range = np.nanmin(stored, initial=np.inf), np.nanmax(stored, initial=-np.inf)
        some = np.nan_to_num(abs(stored[:: len(stored) // 10_000 + 1]))
        # Under this, an answer such as 2.500 may well mean 2500: that is within ten times the large labels.
        self.doubt_below = float(np.percentile(some, 99)) / 100 if len(some) else 0.0
        self.has_thousandths = not np.allclose(some, some.round(2), rtol=np.finfo(some.dtype).eps * ROUNDING, atol=0)

    def __len__(self) -> int:
        return len(self.values)

    def codes_of(self, values: Floats) -> Ints:
        """NaN is no label."""
        known, codes = ~np.isnan(values), np.full(len(values), UNLABELLED, np.int32)
        values = values[known].astype(self.values.dtype) + 0.0  # which makes -0 into 0
        with self._adding:
            codes[known], new = self._codes(values)
            self.values = np.concatenate([self.values, values[new]])
        return codes

    def codes_for(self, other: "Numbers") -> Ints:
        return self.codes_of(other.values)

    def as_stored(self, codes: Ints) -> Floats:
        return np.where(codes < 0, np.nan, self.values.take(codes, mode="clip"))

    def as_column(self, codes: Ints) -> NDArray[Any]:
        values = self.as_stored(codes)
        return values.astype(np.int64) if (abs(values) < 2**53).all() and not (values % 1).any() else values

    def confirms(self, labels: Ints, answers: Ints) -> Mask:
        one, other = self.as_stored(labels), self.as_stored(answers)
        slack = ROUNDING * np.spacing(np.maximum(abs(one), abs(other)))
        near: Mask = abs(one.astype(np.float64) - other) <= self.tolerance + slack.astype(np.float64)
        near |= labels == answers
        return near

    def rounded(self, values: Floats) -> Floats:
        """Guesses within the data's range, with the digits that the tolerance calls for, and whole if the data is."""
        digits, values = 1 - int(np.floor(np.log10(self.tolerance))), values.clip(*self._range)
        return np.round(values.astype(np.float64), min(digits, 0) if self._whole else digits)

    def differences(self, old: Ints, new: Ints) -> Iterator[tuple[str, str, Ints]]:
        rise = self.as_stored(new) - self.as_stored(old)
        yield "too low", "raised", np.flatnonzero(rise > 0)
        yield "too high", "lowered", np.flatnonzero(rise < 0)
        yield "a number", NO_CLASS_ANSWER, np.flatnonzero(new < 0)

    def wrong_labels(self, codes: Ints, everything: Ints, rng: np.random.Generator) -> Ints:
        """Another row's. A number that has no other beyond the tolerance stays."""
        ordered = everything[np.argsort(self.values[everything])]
        values, own, reach = self.values[ordered].astype(np.float64), self.values[codes], self.tolerance * (1 + 1e-6)
        low, high = values.searchsorted(own - reach), values.searchsorted(own + reach, "right")
        places = (rng.random(len(codes)) * (others := len(values) - high + low)).astype(np.int64)
        return np.where(others, ordered.take(np.where(places < low, places, places + high - low), mode="clip"), codes)

    def spell(self, code: int) -> str:
        return str(self.values[code]).removesuffix(".0")

    def cell(self, code: int, like: Any) -> Any:
        if isinstance(like, list):  # a column vector
            return [self.cell(code, like[0])]
        if isinstance(like, str | bytes):
            return self[code].replace(".", self._mark)
        value = float(self[code])
        return int(value) if value.is_integer() and not isinstance(like, float) else value

    def fingerprints(self) -> NDArray[np.uint64]:
        return self.values.astype(np.float64).view(np.uint64)


def sensible_tolerance(values: Floats) -> float:
    """About half the spread of the values, to one digit."""
    values = values[np.isfinite(values)].astype(np.float64)
    low, high = np.percentile(values, [16, 84]) if len(values) else (0, 0)
    return float(f"{(high - low) / 4 or (len(values) and values.std() / 2) or 1:.0e}")
