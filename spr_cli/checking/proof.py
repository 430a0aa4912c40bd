"""What checked rows showed about a selection. Kept apart from the tests, so that reports need not load SciPy."""

from dataclasses import dataclass

from spr_cli.errors import InputError
from spr_cli.methods.decision import Decision


@dataclass(frozen=True)
class Guarantee:
    """What the checked rows are to prove."""

    q: float
    confidence: float
    min_confidence: float = 0.0  # a floor on p_clean


def checked_confidence(confidence: float | None) -> float:
    if confidence is not None and not 0.5 <= confidence < 1:
        raise InputError.of("bad_option", "{option.confidence} must be at least 0.5 and below 1; for 95%, write 0.95.")
    return confidence or 0.95


@dataclass(frozen=True)
class Rung:
    """One list of the ladder, and what the sample found in it. `wrong` includes the unanswered rows."""

    kept: int
    checked: int
    wrong: int


@dataclass(frozen=True)
class Proof:
    """What the checked rows showed. `verify` leaves it in the decision's details, under "verified"."""

    confidence: float
    checked: int
    wrong: int
    unanswered: int
    proved: Rung | None  # the widest list that passed
    ladder: tuple[Rung, ...]  # some of its rungs, for a plot
    removed: int = 0  # rows of the proved list that were checked and are wrong
    added: int = 0  # rows outside it that were checked and are right
    rows_needed: int | None = None  # with a refusal: about how large a sample would do, if any would

    def claim(self, q: float) -> str:
        return f"with {percent(self.confidence)} confidence, at most {percent(q)} of the kept labels are wrong"

    @property
    def evidence(self) -> str:
        if self.proved is None:
            return f"{self.checked:,} rows"
        return (
            f"{self.checked:,} rows; the {self.proved.checked:,} that rank high enough hold "
            f"{self.proved.wrong:,} wrong{' or unanswered' * bool(self.unanswered)}"
        )


def proof_of(decision: Decision) -> Proof | None:
    proof = decision.details.get("verified")
    return proof if isinstance(proof, Proof) else None


def percent(share: float) -> str:
    """A confidence or a level in full, so that 0.999 never reads as 100%."""
    return f"{100 * share:.10g}%"
