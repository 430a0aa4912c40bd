"""What every selection method returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spr_cli.arrays import Floats, Ints, Mask
from spr_cli.messages import Message
from spr_cli.methods.noise_matrix import NoiseMatrix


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
    suggested: Ints | None = None  # class codes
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
