"""What a reader of the table should know before trusting it."""

from collections.abc import Iterator, Sequence

from spr_cli.validation.plan import Plan
from spr_cli.validation.problem import Problem
from spr_cli.validation.result import Candidate

CHANCE_ERRORS = 3  # standard errors; more than 2, since the best of many is being judged
FEW_ROWS = 30
NOTABLE_COPIES = 0.005  # of the rows; in few columns, some distinct rows pass for copies


def cautions(
    problem: Problem, plan: Plan, candidates: Sequence[Candidate], baseline: float, validation_rows: int
) -> Iterator[str]:
    if validation_rows < FEW_ROWS:
        yield f"With so few validation rows ({validation_rows}), the errors and their standard errors say little."
    for name, rows in problem.embeddings.items():
        own, width = [candidate for candidate in candidates if candidate.features == name], rows.shape[1]
        if too_many := [dims for dims in plan.dims or () if dims and dims > width]:
            yield f"--dims {too_many[0]} is more than the {width:,} columns of {name}; all of them were used instead."
        worst_cases = [one.e_val + CHANCE_ERRORS * (one.se or 0) for one in own if one.e_val is not None]
        if worst_cases and min(worst_cases) >= baseline:
            yield (
                f"No candidate on {name} is clearly better than ignoring the features, which has an error of "
                f"{baseline:.3f}; check that its rows and the labels are in the same order, or try other features."
            )
    if plan.scheme == "loo":
        yield from _leaks(problem, candidates)
    if any(candidate.e_val is not None for candidate in candidates):  # otherwise the refusal says it
        yield from _unvalidated(candidates, several=len(problem.embeddings) > 1)


def _leaks(problem: Problem, candidates: Sequence[Candidate]) -> Iterator[str]:
    """What the closed form of leave-one-out cannot leave out."""
    if any(one.ridge or one.dims < problem.embeddings[one.features].shape[1] for one in candidates):
        yield (
            "Leave-one-out leaves out each label exactly, but the scaling and PCA saw every row's features; "
            "--scheme vfold keeps those apart too."
        )
    if problem.copies > NOTABLE_COPIES * len(problem.units):
        yield (
            f"{problem.copies:,} rows are copies of others, and a row that is left out is still predicted by its "
            "copy, so the errors may flatter; --scheme vfold keeps copies on one side."
        )


def _unvalidated(candidates: Sequence[Candidate], several: bool) -> Iterator[str]:
    for name, note in dict.fromkeys((one.features, one.note) for one in candidates if one.note):
        failed = [one for one in candidates if (one.features, one.note) == (name, note)]
        levels = ", ".join(dict.fromkeys(f"{one.q:g}" for one in failed if one.q is not None))
        which = f" on {name}" * several + f" with q = {levels}" * bool(levels)
        yield f"{len(failed):,} of {len(candidates):,} candidates could not be validated{which}. {note}"
