"""The summary and the JSON report of `spr fix`, and the lines of its log."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np

from spr_cli.answers.proof import percent
from spr_cli.answers.sheets.read import ANSWER, ID, LABEL, ROW, STAMP, Line
from spr_cli.answers.sheets.spelling import as_text
from spr_cli.core.arrays import Ids
from spr_cli.core.labels import NO_CLASS_ANSWER, UNLABELLED
from spr_cli.core.text import shorten, unguard_cell
from spr_cli.fixing.result import FixRun
from spr_cli.reports.json_report import outcome
from spr_cli.reports.summaries import Summary
from spr_cli.reports.summaries.columns import column_facts, columns_report
from spr_cli.reports.tables import Column, write_csv

LOG_HEADER = f"{ROW},{LABEL},{ID},{ANSWER},{STAMP}\n".encode()
NAMED_CHANGES = 3


def log_columns(lines: Sequence[Line], ids: Ids | None) -> dict[str, Column]:
    return {
        ROW: [line.row for line in lines],
        LABEL: [unguard_cell(line.label) for line in lines],
        ID: ["" if ids is None else as_text(str(ids[line.row])) for line in lines],
        ANSWER: [unguard_cell(line.answer) for line in lines],
        STAMP: [str(line.entry) for line in lines],
    }


def log_text(lines: Sequence[Line], ids: Ids | None) -> bytes:
    write_csv(file := io.BytesIO(), log_columns(lines, ids), header=False)
    return file.getvalue()


def assumption(run: FixRun, checker: str | None) -> str:
    if run.basis == "estimated":
        return "The selected rows are the answered ones, and those that select would keep unchecked."
    whose = f"the answers of {checker}" if checker else "the answers"
    return f"This is proved against {whose}, which are taken to be right. Nothing is assumed about the wrong labels."


def rounded_up(share: float) -> str:
    """So that it stays a bound."""
    return f"{math.ceil(1000 * share - 1e-6) / 10:g}%"


def fix_summary(run: FixRun, checker: str | None, written: str) -> Summary:
    """`written` says where the rows and the answers are."""
    labelled, changed = np.count_nonzero(run.dataset.stored_labels != UNLABELLED), int(run.changed.sum())
    by_answer, selected, promise = int((run.changed & run.answered).sum()), int(run.selected.sum()), run.guarantee
    sure, left, listed = f"with {percent(promise.confidence)} confidence", run.everything, run.listed
    headline = f"Changed {changed:,} of {labelled:,} labels ({changed / labelled:.1%}). "
    if left.estimate is None or left.bound is None:
        headline += "How many are still wrong is not checked."
        holds = "not checked" if listed.estimate is None else f"an estimated {listed.estimate:.1%} wrong, not checked"
    else:
        headline += f"About {left.estimate:.1%} are still wrong: at most {rounded_up(left.bound)}, {sure}."
        holds = f"at most {rounded_up(listed.bound or 0)} wrong, {sure}"
        how = " in each class" * promise.per_class + " on average" * (run.basis == "expected")
        promised = f"at most {percent(promise.q)} wrong{how}"
        # The smaller of two bounds is no bound, so one that the headline outdoes is left out and not lowered.
        if (listed.bound or 0) * selected > left.bound * np.count_nonzero(run.codes != UNLABELLED) + 0.5:
            holds = promised if run.basis == "expected" else f"{promised}, {sure}"
        elif how:
            holds = f"{promised}; these are {holds}"
    changes = (
        f"{shorten(each.label)} -> {shorten(each.new_label or NO_CLASS_ANSWER)} ({len(each.rows):,})"
        for each in run.changes[:NAMED_CHANGES]
    )
    sample = (
        f"; {run.proof.checked:,} were drawn at random, and the model had {run.proof.wrong:,} of those wrong"
        if run.proof
        else ""
    )
    return Summary(
        headline,
        [
            ("Before", None if run.given_error_rate is None else f"about {run.given_error_rate:.1%} were wrong"),
            ("Changed", f"{by_answer:,} by an answer, and {changed - by_answer:,} by the model" if changed else None),
            ("Commonest", ", ".join(changes)),
            ("Selected", f"{selected:,} rows ({selected / labelled:.1%}) at q = {promise.q:g}: {holds}"),
            ("Answers", f"{run.answered.sum():,} rows{sample}"),
            ("Assumption", assumption(run, checker)),
            ("Read", run.dataset.taken),
            *column_facts(run.dataset.rows),
            ("Wrote", written),
        ],
    )


def fix_report(run: FixRun, checker: str | None, inputs: Mapping[str, object], seed: int) -> dict[str, object]:
    proof, given = run.proof, run.dataset.stored_labels
    return {
        **outcome(None),
        "basis": run.basis,
        "q": run.guarantee.q,
        "confidence": run.guarantee.confidence,
        "in_each_class": run.guarantee.per_class,
        "seed": seed,
        "rows": len(given),
        "labelled_rows": np.count_nonzero(given != UNLABELLED),
        "answered": run.answered.sum(),
        "changed": run.changed.sum(),
        "changed_by_model": (run.changed & ~run.answered).sum(),
        "estimated_noise_rate": run.given_error_rate,
        "estimated_error_rate": run.everything.estimate,
        "error_upper_bound": run.everything.bound,
        "selected": run.selected.sum(),
        "estimated_fsr": run.listed.estimate,
        "upper_bound": run.listed.bound,
        "sample": proof
        and {"checked": proof.checked, "wrong": proof.wrong, "unanswered": proof.unanswered, "look": run.look},
        "changes": [{"label": each.label, "new_label": each.new_label, "rows": len(each.rows)} for each in run.changes],
        "checker": checker,
        "assumption": assumption(run, checker),
        "inputs": {**inputs, "taken": run.dataset.taken, "columns": columns_report(run.dataset.rows)},
    }
