"""The table and the JSON report of `spr path`, and the recovery conditions C1 to C3 in words."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from spr_cli.published.path.conditions import SMALLEST_GAMMA, Conditions
from spr_cli.reports.summaries import describe_measured
from spr_cli.reports.summaries.columns import column_facts
from spr_cli.reports.summaries.layout import Summary, percent
from spr_cli.reports.tables import Column, Named
from spr_cli.selection.path import PathRun


def path_table(run: PathRun) -> dict[str, Column]:
    order, given, ids = run.path.order, run.dataset.given, run.dataset.given.ids
    columns: dict[str, Column] = {
        "row": run.dataset.index[order],
        "label": Named.of_few(given.codes[run.dataset.index[order]], given.names),
        "entry_lambda": run.path.entry_lambda[order],
        "rank": np.arange(1, len(order) + 1),
    }
    return columns if ids is None else columns | {"id": ids[run.dataset.index[order]]}


def path_summary(run: PathRun, notes: Sequence[str]) -> Summary:
    entries, details, facts = run.path.entry_lambda, run.path.details, []
    if len(entered := entries[entries > 0]):
        never = f"; {len(entries) - len(entered):,} never do" if len(entered) < len(entries) else ""
        facts.append(
            ("Entries", f"{len(entered):,} rows enter, from λ = {entered.max():.3g} to {entered.min():.3g}{never}")
        )
    if (ranking := run.ranking) and ranking.auc is not None:
        first = f"{percent(ranking.r_precision)} of the first {ranking.wrong_rows:,} rows are wrong"
        facts.append(("Ranking", f"AUC {ranking.auc:.3f}; {first} (100% in a perfect ranking)"))
    if run.measured:
        facts.append(("SPR", f"keeping {run.keep:.0%} of each class: {describe_measured(run.measured)}"))
    how = f"in pieces ({details['pieces']:,})" if run.settings.pieces else f"with ridge {details['ridge']:.3g}"
    headline = f"Ranked {len(entries):,} labelled rows by the {run.settings.penalty} path, {how}."
    return Summary(headline, [*facts, ("Read", run.dataset.taken), *column_facts(run.dataset.rows)], notes)


def path_report(run: PathRun) -> dict[str, object]:
    return {
        "rows": run.dataset.stored_rows,
        "labelled_rows": len(run.dataset.index),
        "classes": run.dataset.labels.classes,
        "entered": np.count_nonzero(run.path.entry_lambda),
        "lambda_max": run.path.entry_lambda.max(),
        "flagged": np.count_nonzero(run.flagged),
        **(run.measured.figures() if run.measured else {}),
        **(asdict(run.ranking) if run.ranking else {}),
        "conditions": run.conditions and _conditions_report(run.conditions, run.truth is not None),
        "settings": {**asdict(run.settings), "keep": run.keep},
        "details": run.path.details,
    }


def _conditions_report(found: Conditions, from_truth: bool) -> dict[str, object]:
    return {
        "support": "truth" if from_truth else "flagged",
        **asdict(found),
        "smallest_gamma": SMALLEST_GAMMA,
        "c1": found.c1,
        "c2": found.c2,
        "c3": found.c3,
        "verdict": _verdict(found, from_truth),
    }


def describe_conditions(found: Conditions, from_truth: bool) -> list[str]:
    rows = f"{found.support_rows:,}"
    support = f"the {rows} truly wrong rows" if from_truth else f"the {rows} flagged rows, a guess at the wrong ones"
    lines = [f"Recovery conditions of the l1 path, with S = {support}:", f"  {_c1(found)}"]
    if found.eta is not None:
        why = "no clean row can pass for a mix of wrong ones" if found.c2 else "a clean row can pass for a wrong one"
        lines.append(f"  C2 {_word(found.c2)}: η = {found.eta:.3g}, and must be above 0; {why}.")
    if found.c3_bound is not None:
        lines += [
            f"  C3 {_word(found.c3)}: an error must exceed {found.c3_bound:.3g}, and that of a wrong label is 1.",
            f"  The theorem asks for λ ≥ {found.theorem_lambda:.3g}, with μ = {found.mu:.3g} "
            f"and σ estimated at {found.sigma:.3g}.",
        ]
    else:
        lines.append(f"  {'C3 and its λ need C2' if found.c1 else 'C2 and C3 need C1'}, and are undefined.")
    return [*lines, f"  {_verdict(found, from_truth)}"]


def _word(holds: bool | None) -> str:
    return "holds" if holds else "fails"


def _c1(found: Conditions) -> str:
    why = "the other rows pin down the fit" if found.c1 else "the fit can absorb some of the errors whole"
    return f"C1 {_word(found.c1)}: C_min = {found.c_min:.3g}, and must be above 0; {why}."


def _verdict(found: Conditions, from_truth: bool) -> str:
    if not found.c2:
        return "The theorem promises nothing here. Its conditions are only sufficient: the ranking may still be good."
    start = "At that λ" if from_truth else "If S is right, then at that λ"
    if found.c3:
        return f"{start} the l1 path flags exactly the wrong rows, with high probability."
    return f"{start} the l1 path flags only wrong rows, with high probability, but may miss some or all of them."
