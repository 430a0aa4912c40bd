"""What checked rows showed about a selection. Kept apart from the tests, so that reports need not load SciPy."""

import math
from dataclasses import dataclass
from typing import Literal

GuaranteeKind = Literal["confident", "expected"]


@dataclass(frozen=True)
class Guarantee:
    """What the checked rows are to prove."""

    kind: GuaranteeKind
    q: float
    confidence: float  # of the guarantee, or with "expected" of the bound for the list in hand
    min_confidence: float = 0.5  # a floor on p_clean
    per_class: bool = False


@dataclass(frozen=True)
class Rung:
    """The ranking down to one place, and what the sample found there. `wrong` includes the unanswered rows."""

    kept: int
    checked: int
    wrong: int
    size: int  # of the list that it gives, once the answered rows are put in or taken out
    estimated_fsr: float  # of that list


@dataclass(frozen=True)
class Proof:
    """What the checked rows showed."""

    guarantee: GuaranteeKind
    confidence: float
    checked: int
    wrong: int
    unanswered: int
    proved: Rung | None  # the widest list that passed
    ladder: tuple[Rung, ...]  # some of the lists, for a plot
    upper_bound: float | None = None  # on the share of wrong labels in the list, at `confidence`
    removed: int = 0  # rows of the sample that rank within the list and are wrong or unanswered
    added: int = 0  # confirmed rows that rank below it
    rows_needed: int | None = None  # with a refusal: about how large a sample would do, if any would
    per_class: bool = False  # q holds in each class, and the figures above are their sums

    @property
    def how(self) -> str:
        return "on average" if self.guarantee == "expected" else f"with {percent(self.confidence)} confidence"

    def claim(self, q: float) -> str:
        return f"{self.how}, at most {percent(q)} of the kept labels{' of each class' * self.per_class} are wrong"

    @property
    def shown_bound(self) -> str:
        """Rounded up, so that it stays a bound."""
        return f"{math.ceil(1000 * (self.upper_bound or 0) - 1e-6) / 10:g}%"

    @property
    def bound(self) -> str:
        return f"at most {self.shown_bound} wrong, with {percent(self.confidence)} confidence"

    @property
    def evidence(self) -> str:
        faults = f"{self.wrong + self.unanswered:,} wrong{' or unanswered' * bool(self.unanswered)}"
        return f"{self.checked:,} rows, {faults}; {self.removed:,} of those ranked high enough to be kept"


def percent(share: float) -> str:
    """A confidence or a level in full, so that 0.999 never reads as 100%."""
    return f"{100 * share:.10g}%"
