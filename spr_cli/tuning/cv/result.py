"""What validation returns."""

from dataclasses import dataclass

from spr_cli.core.errors import InputError, NothingSelected, SprError
from spr_cli.core.messages import Message
from spr_cli.tuning.cv.model import Predictor


@dataclass(frozen=True)
class Candidate:
    """One point of the grid. If it could not be validated, `note` says why and its errors are None."""

    features: str  # the embedding's name
    dims: int
    ridge: float | None  # None for nearest neighbours
    q: float | None  # None trains on all rows
    e_in: float | None = None  # of the fit on all rows, against every given label
    e_val: float | None = None
    se: float | None = None  # of e_val
    bound: float | None = None  # Hoeffding's, for the 0/1 loss
    e_true: float | None = None  # e_val against the true labels
    trained_on: int | None = None  # rows in the fit on all rows, after selection
    chosen: bool = False
    note: str = ""
    neighbours: int | None = None
    e_verified: float | None = None  # the validation error on the checked rows, against the answers
    se_verified: float | None = None

    @property
    def setting(self) -> str:
        """The classifier's own parameter, in words."""
        if self.neighbours is None:
            return f"ridge {self.ridge:g}"
        return f"{self.neighbours:,} neighbour{'s' * (self.neighbours > 1)}"


@dataclass(frozen=True)
class HeldOutError:
    """An error on rows that had no part in the choice."""

    rows: int
    error: float
    se: float
    e_true: float | None = None


@dataclass(frozen=True)
class Choice:
    candidates: tuple[Candidate, ...]
    winner: Candidate | None  # None when no candidate could be validated
    model: Predictor | None  # the winner, refitted on all rows
    validation_rows: int
    baseline: float  # the error of ignoring the features
    warnings: tuple[Message, ...]
    test: HeldOutError | None = None
    nested: HeldOutError | None = None
    verified_rows: int | None = None  # the validation rows that have an answer

    @property
    def failure(self) -> SprError | None:
        """Why there is no winner, with its exit status."""
        if self.winner:
            return None
        loosest = max(self.candidates, key=lambda candidate: candidate.q or 0)
        if loosest.q is None:
            return InputError.of("no_candidate", "No candidate could be validated. {note}", note=loosest.note)
        text = "No candidate could be validated; {option.q:None} trains on all rows. {note}"
        return NothingSelected.of("no_candidate", text, note=loosest.note)

    def require_winner(self) -> tuple[Candidate, Predictor]:
        if self.winner is None or self.model is None:
            raise self.failure or SprError.of("no_model", "The winner has no model.")
        return self.winner, self.model
