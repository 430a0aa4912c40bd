"""The report of `select` as one page that needs no script, no network and no other file."""

from typing import IO

import jinja2

from spr_cli import __version__
from spr_cli.checking.proof import percent, proof_of
from spr_cli.messages import with_flags
from spr_cli.reports.html import chart, matrix, tables
from spr_cli.reports.html.annotators import annotator_table
from spr_cli.reports.html.words import count, share
from spr_cli.runs.select import SelectionRun
from spr_cli.text import printable, shorten


def write_html(file: IO[bytes], run: SelectionRun, command: str) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    templates.filters.update(count=count, share=share, percent=percent, shorten=shorten)
    judged = run.decision.suspicion[~run.decision.undecided]
    page = templates.get_template("page.html").render(
        run=run,
        command=command,
        decision=run.decision,
        labelled=len(run.dataset.index),
        ranked=bool(judged.size and judged.min() < judged.max()),  # a method may give up before it ranks the rows
        proof=proof_of(run.decision),
        chart=chart.fsr_chart(run),
        classes=tables.class_table(run),
        suspects=tables.suspect_table(run),
        confusions=tables.confusion_table(run),
        annotators=annotator_table(run),
        matrices=matrix.matrices(run),
        version=__version__,
    )
    file.write(page.encode("utf-8", "backslashreplace"))


def _visible(value: object) -> object:
    """Escaping leaves control codes and marks that reverse text in place, so spell those out."""
    return printable(with_flags(value)) if isinstance(value, str) and not hasattr(value, "__html__") else value
