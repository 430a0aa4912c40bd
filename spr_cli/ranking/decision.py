"""What every selection method returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.ranking.noise.matrix import NoiseMatrix


@dataclass(frozen=True)
class FsrCurve:
    """The estimated FSR of the list `p_clean >= threshold`, for thresholds that fall."""

    threshold: Floats
    kept: Ints
    estimated_fsr: Floats

    def threshold_at(self, q: float) -> float | None:
        """The threshold of the widest list that holds q, or None if there is no such list."""
        holding = self.threshold[self.estimated_fsr <= q]
        return float(holding[-1]) if len(holding) else None


@dataclass(frozen=True)
class Decision:
    """A method's answer for the labelled rows that it was given. What it cannot give is None."""

    method: str
    selected: Mask
    undecided: Mask  # rows that could not be judged; never selected
    suspicion: Floats  # orders the rows, highest for the most suspect; finite
    assumption: str  # what the result rests on, in a sentence
    p_clean: Floats | None = None  # NaN where undecided
    suggested: Ints | None = None  # class codes, perhaps of only 8 bits: widen them for arithmetic
    threshold: float | None = None  # on p_clean; None when it differs by class
    estimated_fsr: float | None = None
    estimated_noise_rate: float | None = None
    class_estimated_fsr: Floats | None = None  # by given class; NaN where none is selected
    class_estimated_noise: Floats | None = None  # the share of each given class that is wrong
    noise: NoiseMatrix | None = None
    curve: FsrCurve | None = None
    refusal: Message | None = None  # why nothing is selected, and the way out; None when something is
    smallest_q: float | None = None  # with a refusal: the lowest level that would select
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # the method's own figures, ready for JSON
    outliers: Mask | None = None  # if they were dropped; they are among the undecided

    @property
    def undecided_by_method(self) -> Mask:
        return self.undecided if self.outliers is None else self.undecided & ~self.outliers

    def among(self, index: Ints, rows: int, suspicion: float = -0.5) -> "Decision":
        """The same for more rows, where row k is now `index[k]`. The others are undecided, and get this suspicion."""
        suggested = None if self.suggested is None else self.suggested.astype(np.int32)
        return replace(
            self,
            selected=_padded(self.selected, index, rows, False),
            undecided=_padded(self.undecided, index, rows, True),
            suspicion=_padded(self.suspicion, index, rows, suspicion),
            p_clean=None if self.p_clean is None else _padded(self.p_clean, index, rows, np.nan),
            suggested=None if suggested is None else _padded(suggested, index, rows, UNLABELLED),
        )

    def renumbered(self, codes: Ints, classes: int) -> "Decision":
        """The same among more classes, where class k is now `codes[k]`."""

        def by_class(values: Floats | None) -> Floats | None:
            return None if values is None else _padded(values, codes, classes, np.nan)

        return replace(
            self,
            suggested=None if self.suggested is None else codes[self.suggested],
            class_estimated_fsr=by_class(self.class_estimated_fsr),
            class_estimated_noise=by_class(self.class_estimated_noise),
            noise=self.noise and self.noise.renumbered(codes, classes),
        )


def _padded(values: NDArray[Any], places: Ints, size: int, others: float) -> NDArray[Any]:
    whole = np.full(size, others, values.dtype)
    whole[places] = values
    return whole
