"""The few lines that `cv` leaves on the terminal."""

from collections.abc import Iterator

from spr_cli.reports.cv import bound_kind
from spr_cli.reports.summaries import Summary
from spr_cli.reports.summaries.columns import column_facts
from spr_cli.tuning.cv.plan import Plan
from spr_cli.tuning.cv.result import Candidate, Choice, HeldOutError
from spr_cli.tuning.cv.run import CvRun
from spr_cli.tuning.cv.warnings import best_by_answers


def summarise(run: CvRun) -> Summary:
    choice, plan, problem = run.choice, run.plan, run.problem
    winner, _ = choice.require_winner()
    several, count = len(problem.embeddings) > 1, len(choice.candidates)
    facts: list[tuple[str, str | None]] = [
        *_errors(choice, winner, plan),
        *_rivals(choice, winner, several),
        *_answers(choice, winner, several),
    ]
    scheme = f"{plan.title} of {count:,} candidate{'s' * (count > 1)} on {choice.validation_rows:,} rows"
    together = f"; {problem.copies:,} copies kept with their originals" * bool(problem.copies and plan.scheme != "loo")
    facts += [
        ("Method", f"{plan.classifier_name}; " * (plan.classifier != "ridge") + scheme + together),
        ("Read", run.dataset.taken),
        *column_facts(run.dataset.rows),
    ]
    notes = ["Errors are against the given labels, so they include the label noise."]
    if choice.verified_rows:
        notes.append("Those against the answers do not, and had no part in the choice.")
    if count > 1 and not (choice.test or choice.nested):
        notes.append("The lowest of many errors flatters; --nested or --test gives a fair one.")
    return Summary(f"Chose {_describe(winner, several)}.", facts, notes)


def _describe(candidate: Candidate, several: bool) -> str:
    rows = "all rows" if candidate.q is None else f"the {candidate.trained_on:,} rows kept at q = {candidate.q:g}"
    where = f" of {candidate.features}" * several
    return f"{candidate.dims:,} dimension{'s' * (candidate.dims > 1)}{where}, {candidate.setting}, {rows}"


def _errors(choice: Choice, winner: Candidate, plan: Plan) -> Iterator[tuple[str, str]]:
    yield "Validation error", f"{winner.e_val:.4f} (s.e. {winner.se:.4f}); {choice.baseline:.4f} without the features"
    yield "Training error", f"{winner.e_in:.4f}"
    if winner.bound is not None:
        proved = f"with probability {1 - plan.delta:g}, for the fit on the training part"
        yield "Bound", f"{winner.bound:.4f}, {proved if bound_kind(plan) == 'proved' else 'as a guide'}"
    if winner.e_true is not None:
        yield "Against the truth", f"{winner.e_true:.4f}"
    if choice.test:
        yield "Test error", _fair(choice.test)
    if choice.nested:
        yield "Nested error", _fair(choice.nested)


def _answers(choice: Choice, winner: Candidate, several: bool) -> Iterator[tuple[str, str]]:
    if best := best_by_answers(choice.candidates):
        rows = f"{choice.verified_rows:,} checked rows"
        yield "Against answers", f"{winner.e_verified:.4f} (s.e. {winner.se_verified:.4f}) on {rows}"
        if best.e_verified != winner.e_verified:
            yield "Best by answers", f"{best.e_verified:.4f} for {_describe(best, several)}"


def _fair(figure: HeldOutError) -> str:
    true = "" if figure.e_true is None else f"; {figure.e_true:.4f} against the truth"
    return f"{figure.error:.4f} (s.e. {figure.se:.4f}) on {figure.rows:,} rows{true}"


def _rivals(choice: Choice, winner: Candidate, several: bool) -> Iterator[tuple[str, str]]:
    """What the choice was worth: a smaller fit that is as good, and the best on the other side of selection."""
    errors = {one: one.e_val for one in choice.candidates if one.e_val is not None}
    close = [one for one, error in errors.items() if error <= errors[winner] + (winner.se or 0)]
    smallest = min(close, key=lambda one: (one.dims, errors[one]))
    if smallest.dims < winner.dims:
        yield "Within one s.e.", f"{errors[smallest]:.4f} for {_describe(smallest, several)}"
    if others := [one for one in errors if (one.q is None) != (winner.q is None)]:
        best = min(others, key=errors.__getitem__)
        name = "Without selection" if best.q is None else "With selection"
        yield name, f"{errors[best]:.4f} for {_describe(best, several)}"
