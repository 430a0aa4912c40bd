"""What a method returns: scores for the labelled rows that it was given, and a cut of them. What it lacks is None."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.ranking.chances import PaddedRows
from spr_cli.ranking.noise.matrix import NoiseMatrix

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Scores:
    """What is known of each row, whatever q is."""

    method: str
    suspicion: Floats  # orders the rows, highest for the most suspect; finite
    undecided: Mask  # rows that could not be judged; never selected
    p_clean: Floats | None = None  # NaN where undecided
    suggested: Ints | None = None  # class codes, perhaps of only 8 bits: widen them for arithmetic
    chances: Rows | None = None  # rows by classes, out of fold; all 0 for a row that the model cannot speak for
    noise: NoiseMatrix | None = None
    noise_rate: float | None = None  # the estimated share of wrong labels
    class_noise_rates: Floats | None = None  # likewise, by given class
    overlaps: Pairs = ()  # labels that seem to be two names for one class
    outliers: Mask | None = None  # if they were dropped; they are among the undecided
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)  # the method's own figures, ready for JSON

    @property
    def undecided_by_method(self) -> Mask:
        return self.undecided if self.outliers is None else self.undecided & ~self.outliers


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
class Cut:
    """The list, or the reason why there is none."""

    selected: Mask
    assumption: str = ""  # what it rests on, in a sentence
    threshold: float | None = None  # on p_clean; None when it differs by class
    estimated_fsr: float | None = None
    class_fsr: Floats | None = None  # likewise, by given class; NaN where none is selected
    curve: FsrCurve | None = None
    refusal: Message | None = None  # why nothing is selected, and the way out; None when something is
    smallest_q: float | None = None  # with a refusal: the lowest level that would select
    warnings: tuple[Message, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)


class Decision(NamedTuple):
    scores: Scores
    cut: Cut

    def with_scores(self, **changes: Any) -> "Decision":
        return Decision(replace(self.scores, **changes), self.cut)

    def among(self, index: Ints, rows: int, suspicion: float = -0.5) -> "Decision":
        """The same for more rows, where row k is now `index[k]`. The others are undecided, and get this suspicion."""
        scores, cut = self
        suggested = None if scores.suggested is None else scores.suggested.astype(np.int32)
        scores = replace(
            scores,
            undecided=_padded(scores.undecided, index, rows, True),
            suspicion=_padded(scores.suspicion, index, rows, suspicion),
            p_clean=None if scores.p_clean is None else _padded(scores.p_clean, index, rows, np.nan),
            suggested=None if suggested is None else _padded(suggested, index, rows, UNLABELLED),
            chances=scores.chances and PaddedRows(scores.chances, index, rows),
        )
        return Decision(scores, replace(cut, selected=_padded(cut.selected, index, rows, False)))

    def renumbered(self, codes: Ints, classes: int) -> "Decision":
        """The same among more classes, where class k is now `codes[k]`. `chances` must have them all already."""
        scores, cut = self

        def by_class(values: Floats | None) -> Floats | None:
            return None if values is None else _padded(values, codes, classes, np.nan)

        scores = replace(
            scores,
            suggested=None if scores.suggested is None else codes[scores.suggested],
            class_noise_rates=by_class(scores.class_noise_rates),
            noise=scores.noise and scores.noise.renumbered(codes, classes),
        )
        return Decision(scores, replace(cut, class_fsr=by_class(cut.class_fsr)))


def _padded(values: NDArray[Any], places: Ints, size: int, others: float) -> NDArray[Any]:
    whole = np.full(size, others, values.dtype)
    whole[places] = values
    return whole
