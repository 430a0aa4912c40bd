"""The report of `select` as one page that needs no script, no network and no other file."""

from collections.abc import Sequence
from typing import IO

from spr_cli.core.context import RunContext
from spr_cli.data.shown import read_shown
from spr_cli.reports.html import chart, matrix, scatter, tables
from spr_cli.reports.html.annotators import annotator_table
from spr_cli.reports.html.content import row_contents
from spr_cli.reports.html.files import file_table
from spr_cli.reports.html.templates import render
from spr_cli.reports.select import PER_CLASS, UNCHECKED, how_wrong, span
from spr_cli.selection.select import SelectionRun
from spr_cli.targets.target import CLASSES

IMAGE_SIDE = 224


def write_html(file: IO[bytes], run: SelectionRun, command: str, show: Sequence[str], context: RunContext) -> None:
    """`show` are the sources of the suspects' texts or images."""
    worst = tables.worst_rows(run)
    shown = read_shown(show, run.dataset, run.dataset.index[worst], context.warn)
    judged = run.scores.suspicion[~run.scores.undecided]
    render(
        file,
        "page.html",
        run=run,
        command=command,
        unchecked=UNCHECKED,
        per_class=PER_CLASS,
        how_wrong=how_wrong,
        noise_interval=span(run.noise_interval) if run.noise_interval else None,
        labelled=len(run.dataset.index),
        ranked=bool(judged.size and judged.min() < judged.max()),  # a method may give up before it ranks the rows
        proof=run.proof,
        chart=chart.fsr_chart(run),
        classes=tables.class_table(run),
        tags=tables.tag_table(run),
        scatter=scatter.given_against_expected(run),
        suspects=tables.suspect_table(run, worst),
        contents=row_contents(shown, len(worst), IMAGE_SIDE, context) if shown else None,
        confusions=tables.confusion_table(run),
        annotators=annotator_table(run),
        files=file_table(run),
        matrices=matrix.matrices(run) if run.dataset.target is CLASSES else [],
    )
