"""What a reader of the table should know before trusting it."""

import math
from collections.abc import Iterator, Sequence

from spr_cli.core.messages import Message
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.problem import Problem
from spr_cli.tuning.cv.result import Candidate

CHANCE_ERRORS = 3  # standard errors; more than 2, since the best of many is being judged
FEW_ROWS = 30
NOTABLE_COPIES = 0.005  # of the rows; in few columns, some distinct rows pass for copies


def validation_warnings(
    problem: Problem, plan: Plan, candidates: Sequence[Candidate], baseline: float, validation_rows: int
) -> Iterator[Message]:
    if validation_rows < FEW_ROWS:
        text = "With so few validation rows ({rows}), the errors and their standard errors say little."
        yield Message("few_validation_rows", text, rows=validation_rows)
    for name, rows in problem.embeddings.items():
        own, width = [candidate for candidate in candidates if candidate.features == name], rows.shape[1]
        if too_many := [dims for dims in plan.dims or () if dims and dims > width]:
            text = (
                "{option.dims:{dims}} is more than the {width:,} columns of {features}; all of them were used instead."
            )
            yield Message("too_many_dims", text, dims=too_many[0], width=width, features=name)
        worst_cases = [one.e_val + CHANCE_ERRORS * (one.se or 0) for one in own if one.e_val is not None]
        if worst_cases and min(worst_cases) >= baseline:
            text = (
                "No candidate on {features} is clearly better than ignoring the features, which has an error of "
                "{baseline:.3f}; check that its rows and the labels are in the same order, or try other features."
            )
            yield Message("weak_features", text, features=name, baseline=baseline)
    if plan.scheme == "loo":
        yield from _leaks(problem, candidates)
    if any(candidate.e_val is not None for candidate in candidates):  # otherwise the refusal says it
        yield from _unvalidated(candidates, several=len(problem.embeddings) > 1)


def best_by_answers(candidates: Sequence[Candidate]) -> Candidate | None:
    measured = (one for one in candidates if one.e_verified is not None)
    return min(measured, key=lambda one: (one.e_verified, one.e_val), default=None)


def answer_warnings(candidates: Sequence[Candidate], winner: Candidate, answered: int) -> Iterator[Message]:
    if answered < FEW_ROWS:
        text = "With so few answers among the validation rows ({rows}), the errors against them say little."
        yield Message("few_answers", text, rows=answered)
    elif best := best_by_answers(candidates):
        gap = (winner.e_verified or 0) - (best.e_verified or 0)
        # As if the two errors were independent. They share their rows, so this is cautious.
        if gap > 2 * math.hypot(winner.se_verified or 0, best.se_verified or 0):
            text = (
                "Against the answers the winner's error is {winner:.3f}, but only {best:.3f} for {dims:,} dimensions "
                "of {features}, {setting}, {rows}. The winner may be copying the wrong labels; choose by e_verified."
            )
            rows = "all rows" if best.q is None else f"q = {best.q:g}"
            rival = {"dims": best.dims, "features": best.features, "setting": best.setting, "rows": rows}
            yield Message("answers_disagree", text, winner=winner.e_verified, best=best.e_verified, **rival)


def _leaks(problem: Problem, candidates: Sequence[Candidate]) -> Iterator[Message]:
    """What the closed form of leave-one-out cannot leave out."""
    if any(one.ridge or one.dims < problem.embeddings[one.features].shape[1] for one in candidates):
        yield Message(
            "loo_shares_scaling",
            "Leave-one-out leaves out each label exactly, but the scaling and PCA saw every row's features; "
            "{option.scheme:vfold} keeps those apart too.",
        )
    if problem.copies > NOTABLE_COPIES * len(problem.units):
        yield Message(
            "loo_copies",
            "{copies:,} rows are copies of others, and a row that is left out is still predicted by its "
            "copy, so the errors may flatter; {option.scheme:vfold} keeps copies on one side.",
            copies=problem.copies,
        )


def _unvalidated(candidates: Sequence[Candidate], several: bool) -> Iterator[Message]:
    for name, note in dict.fromkeys((one.features, one.note) for one in candidates if one.note):
        failed = [one for one in candidates if (one.features, one.note) == (name, note)]
        levels = ", ".join(dict.fromkeys(f"{one.q:g}" for one in failed if one.q is not None))
        which = f" on {name}" * several + f" with q = {levels}" * bool(levels)
        text = "{count:,} of {total:,} candidates could not be validated{which}. {note}"
        yield Message("not_validated", text, count=len(failed), total=len(candidates), which=which, note=note)
