"""`spr audit`: what does a sample that I checked prove about this list?"""

from typing import Annotated

import typer

from spr_cli.cli import options

command = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Draw rows to check by hand, and bound the share of wrong labels from your answers.",
)

CONFIDENCE = 0.95
confidence_level = options.number(lambda value: 0.5 <= value <= 0.999999, "from 0.5 to 0.999999; for 95%, write 0.95")

Verified = Annotated[  # None
    str | None,
    typer.Option(
        "--verified",
        metavar="SHEET",
        help="Select the widest list that checked rows prove. A CSV with row and true_label, whose rows must be a "
        "uniform random sample of all labelled rows, as spr audit draw writes.",
    ),
]
Confidence = Annotated[  # None
    float | None,
    typer.Option(
        "--confidence",
        parser=confidence_level,
        metavar="SHARE",
        help=f"Confidence of the guarantee from --verified.  [default: {CONFIDENCE}]",
    ),
]


@command.command()
def draw(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="The data, as for spr select. Labels alone will do."),
    ] = None,
    listed: Annotated[
        str | None,
        typer.Option("--list", metavar="SOURCE", help="Sample this index list, not all labelled rows."),
    ] = None,
    size: Annotated[int, typer.Option("--size", "-n", min=1, metavar="N", help="Rows to draw.")] = 1000,
    labels: options.LabelsSource = None,
    unlabelled: options.Unlabelled = None,
    ids: options.Ids = None,
    answers: Annotated[
        str | None,
        typer.Option(
            "--answers", metavar="SHEET", help="Copy in the answers of an earlier sheet, to extend or mend it."
        ),
    ] = None,
    out: options.Out = None,
    seed: Annotated[
        int | None,
        typer.Option("--seed", min=0, max=2**64, metavar="N", help="Seed of the sample: 0, or that of --answers."),
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a random sample of rows as a CSV sheet, with an empty true_label column to fill in."""
    from spr_cli.cli import auditing
    from spr_cli.cli.session import Session
    from spr_cli.reports.sheet import draw_rows, write_sheet
    from spr_cli.sources import read_ids

    with Session(quiet=quiet) as session:
        output = session.output(out, "--out")
        session.protect(listed, ids, answers)
        auditing.spare_answers(out)
        given = auditing.read_given(session, sources or [], labels, unlabelled)
        index, pool = auditing.read_pool(session, given, listed)
        known, earlier_seed = auditing.earlier_answers(answers, given)
        seed = earlier_seed if seed is None else seed
        rows = draw_rows(index, given, size, seed)
        with output.binary() as file:
            row_ids = None if ids is None else read_ids(ids, given, session.warn)
            write_sheet(file, rows, given, pool, seed, row_ids, known)
        session.publish()
        auditing.summarise_draw(session, rows, pool, known)


@command.command()
def certify(
    sheet: Annotated[str, typer.Argument(metavar="SHEET", help="A CSV with row, label and true_label, or -.")],
    confidence: Annotated[
        float, typer.Option("--confidence", parser=confidence_level, metavar="SHARE", help="Confidence of the bound.")
    ] = CONFIDENCE,
    q: Annotated[
        float | None,
        typer.Option("--q", parser=options.open_share, metavar="SHARE", help="Exit with 3 if the bound is over this."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            "--labels", metavar="SOURCE", help="Take the labels from the data, not the sheet. Repeat it for shards."
        ),
    ] = None,
    listed: Annotated[
        str | None,
        typer.Option("--list", metavar="SOURCE", help="Make sure that the sheet samples this list. Needs --labels."),
    ] = None,
    unlabelled: options.Unlabelled = None,
    out: options.Out = None,
    reports: options.Reports = None,
    quiet: options.Quiet = False,
) -> None:
    """Print an upper bound on the share of wrong labels among the rows that a filled sheet was drawn from."""
    from spr_cli.checking.certificate import certificate
    from spr_cli.cli import auditing
    from spr_cli.cli.session import Session
    from spr_cli.errors import InputError, NothingSelected
    from spr_cli.reports.json_report import write_json

    if not labels and (listed or unlabelled):
        raise InputError(f"{'--list' if listed else '--unlabelled'} needs the data too; name it with --labels.")
    with Session(quiet=quiet) as session:
        output = session.output(out, "--out")
        report_files = [session.output(path, "--report", (".json",)) for path in reports or ()]
        session.protect(listed)
        filled = auditing.open_sheet(session, sheet)
        given = auditing.read_given(session, labels, None, unlabelled) if labels else None
        index = auditing.read_pool(session, given, listed)[0] if given and listed else None
        result = certificate(filled, given, index, confidence)
        session.warn(*result.warnings)
        refusal = None if q is None else result.refusal(q)
        for report in report_files:
            with report.binary() as file:
                run = {"q": q, "refusal": refusal, "warnings": session.warnings, "command": session.command}
                write_json(file, result.figures() | run)
        if refusal is None:
            with output.text() as text:
                text.write(f"{result.bound:.6f}\n")
        session.publish()
        if refusal:
            raise NothingSelected(refusal)
        session.say(result.claim, bold=True)
        session.say(result.evidence, result.assumption)
