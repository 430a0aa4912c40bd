"""What validation returns."""

from dataclasses import dataclass

from spr_cli.errors import InputError, NothingSelected, SprError
from spr_cli.messages import Message
from spr_cli.validation.model import LinearModel


@dataclass(frozen=True)
class Candidate:
    """One point of the grid. If it could not be validated, `note` says why and its errors are None."""

    features: str  # the embedding's name
    dims: int
    ridge: float
    q: float | None  # None trains on all rows
    e_in: float | None = None  # of the fit on all rows, against every given label
    e_val: float | None = None
    se: float | None = None  # of e_val
    bound: float | None = None  # Hoeffding's, for the 0/1 loss
    e_true: float | None = None  # e_val against the true labels
    trained_on: int | None = None  # rows in the fit on all rows, after selection
    chosen: bool = False
    note: str = ""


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
    model: LinearModel | None  # the winner, refitted on all rows
    validation_rows: int
    baseline: float  # the error of ignoring the features
    warnings: tuple[Message, ...]
    test: HeldOutError | None = None
    nested: HeldOutError | None = None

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

    def require_winner(self) -> tuple[Candidate, LinearModel]:
        if self.winner is None or self.model is None:
            raise self.failure or SprError.of("no_model", "The winner has no model.")
        return self.winner, self.model
