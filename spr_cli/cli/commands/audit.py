"""`spr audit`: what does a sample that I checked prove about this list?"""

from typing import Annotated

import typer

from spr_cli.cli import options
from spr_cli.cli.answering import PAGE_SUFFIXES, SheetOut, Show, SkipForVotes, command_line, nothing_shown, select_line
from spr_cli.cli.options import source, value
from spr_cli.core.errors import InputError

SAVED_AS = "answers.csv"  # by the page

command = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Draw rows to check by hand, and bound the share of wrong labels from your answers.",
)


@command.command()
def draw(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="The data, as for spr select. Labels alone will do."),
    ] = None,
    listed: Annotated[
        str | None, source("--list", "Sample this list of indices or --ids, not all labelled rows.")
    ] = None,
    size: Annotated[int, typer.Option("--size", "-n", min=1, metavar="N", help="Rows to draw.")] = 1000,
    labels: options.Labels = None,
    votes: options.Votes = None,
    skip_bad_rows: SkipForVotes = False,
    unlabelled: options.Unlabelled = None,
    ids: options.Ids = None,
    answers: Annotated[
        list[str] | None, value("--answers", "SHEET", "Copy in the answers of an earlier sheet. May be repeated.")
    ] = None,
    show: Show = None,
    out: SheetOut = None,
    seed: Annotated[int | None, value("--seed", "N", "Seed: 0, or that of --answers.", min=0, max=2**64)] = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a random sample of rows as a sheet to fill in, or as a page to answer in a browser."""
    from spr_cli.cli.audit_inputs import data_for_select, read_given
    from spr_cli.cli.session import Session
    from spr_cli.data.shown import read_shown
    from spr_cli.reports.sheet import sample_sheet
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.audit import run_draw

    with Session(options.Resources(quiet=quiet)) as session:
        output = session.output(out)
        session.protect(listed, ids, *answers or (), *show or ())
        given = read_given(session, sources or [], labels, unlabelled, ids, votes, skip_bad_rows)
        run = run_draw(given, size, seed, session, listed=listed, answers=answers or ())
        row_ids, shown = session.ids(ids, given), read_shown(show or (), given, run.rows, session.warn)
        with output.binary() as file:
            if output.suffix in PAGE_SUFFIXES:
                from spr_cli.reports.html.answer_page import write_sample_page

                session.warn(nothing_shown(show))
                words, named = data_for_select(given, sources or [], labels, ids)
                words += ["--skip-bad-rows"] * skip_bad_rows
                then = select_line(*words, **named, votes=votes, unlabelled=unlabelled, verified=SAVED_AS)
                then = command_line("audit", "certify", SAVED_AS) if listed else then
                write_sample_page(file, run, row_ids, shown, session, saved_as=SAVED_AS, then=then)
                advice = f"Open {out} in a browser. It saves {SAVED_AS}; then run {then}"
            else:
                write_csv(file, sample_sheet(run, row_ids, shown))
                then = "spr audit certify SHEET" if listed else "spr select with --verified SHEET --guarantee expected"
                advice = f"Write each row's true class under true_label, and delete no line. Then run {then}."
        session.publish()
        drawn = "all" if len(run.rows) == run.pool.rows else f"{len(run.rows):,} of"
        origin = "rows of the list" if listed else "labelled rows"
        copied = f"; {len(run.answers):,} are answered already" * bool(run.answers)
        session.say(f"Drew {drawn} {run.pool.rows:,} {origin}{copied}.", bold=True)
        session.say(advice)


@command.command()
def certify(
    sheets: Annotated[
        list[str],
        typer.Argument(metavar="SHEET...", help="A CSV with row, label and true_label, or -. Several are merged."),
    ],
    confidence: options.Confidence = None,
    q: Annotated[float | None, options.share("--q", "Exit with 3 if the bound is over this.")] = None,
    labels: Annotated[
        list[str] | None, source("--labels", "Take the labels from the data, not the sheet. Repeat it for shards.")
    ] = None,
    listed: Annotated[
        str | None, source("--list", "Make sure that the sheet samples this list. Needs --labels.")
    ] = None,
    unlabelled: options.Unlabelled = None,
    ids: options.Ids = None,
    out: options.Out = None,
    reports: options.Reports = None,
    quiet: options.Quiet = False,
) -> None:
    """Print an upper bound on the share of wrong labels among the rows that a filled sheet was drawn from."""
    from spr_cli.cli.audit_inputs import read_given
    from spr_cli.cli.session import Session
    from spr_cli.reports.json_report import outcome
    from spr_cli.runs.audit import run_certify

    if not labels and (listed or unlabelled or ids):
        raise InputError(
            f"{'--list' if listed else '--ids' if ids else '--unlabelled'} needs the data too; name it with --labels."
        )
    with Session(options.Resources(quiet=quiet)) as session:
        output, report_files = session.output(out), session.reports(reports)
        session.protect(listed, *sheets)
        given = read_given(session, labels, None, unlabelled, ids) if labels else None
        result = run_certify(sheets, confidence, session, given=given, listed=listed)
        failure = None if q is None else result.failure(q)
        session.write_reports(report_files, result.figures() | {"q": q} | outcome(failure))
        session.stop_at(failure)
        with output.text() as text:
            text.write(f"{result.bound:.6f}\n")
        session.publish()
        session.say(result.claim, bold=True)
        session.say(result.evidence, result.assumption)
