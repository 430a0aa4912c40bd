"""`spr export`: can I have the cleaned data set?"""

from pathlib import Path
from typing import Annotated

import typer

from spr_cli.cli import options
from spr_cli.cli.answering import SkipForVotes
from spr_cli.cli.options import file, source, value


def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="The data, as for spr select. It needs no features.")
    ],
    listed: Annotated[str, source("--list", "The rows to write, as indices or --ids, or - for standard input.")],
    out: Annotated[Path, file("--out", "Write here, as .parquet, .h5, .npz, .csv or .jsonl.")],
    trusted: Annotated[
        list[str] | None,
        value("--trusted", "SHEET", "Add the rows that these answers correct, with the new label. May be repeated."),
    ] = None,
    labels: options.Labels = None,
    votes: options.Votes = None,
    skip_bad_rows: SkipForVotes = False,
    unlabelled: options.Unlabelled = None,
    ids: options.Ids = None,
    quiet: options.Quiet = False,
) -> None:
    """Write the listed rows as a new data set, with every column, and with corrected labels.

    \b
      spr export tickets.parquet --list clean.txt --trusted fixes.csv --out clean.parquet
      spr select x.npy --labels y.csv | spr export x.npy --labels y.csv --list - --out clean.h5
    """
    from spr_cli.cli.audit_inputs import read_given
    from spr_cli.cli.session import Session
    from spr_cli.data.address import source_files
    from spr_cli.data.from_files import open_labels
    from spr_cli.reports.export import FORMATS, export_rows
    from spr_cli.runs.export import run_export

    with Session(options.Resources(quiet=quiet)) as session:
        output = session.output(out, formats=list(FORMATS), of_data=True)
        session.protect(*sources, labels, ids, listed, *trusted or ())
        if votes is None:
            given = session.watch(open_labels(sources, labels=labels, unlabelled=unlabelled, ids=ids))
        else:
            given = read_given(session, sources, labels, unlabelled, ids, votes, skip_bad_rows)
        apart = any(path.resolve() not in given.files for path in source_files(ids)) if ids else False
        run = run_export(given, listed, trusted or (), session)
        with output.binary() as stream:
            to = stream, output.suffix
            export_rows(given, run.rows, run.codes, out=to, add_ids=apart, warn=session.warn, progress=session.progress)
        session.publish()
        session.say(f"Wrote {len(run.rows):,} of {len(given.codes):,} rows to {out}.", bold=True)
        session.say(f"Labels from {given.taken}.")
        if trusted:
            session.say(f"{run.corrected:,} are corrected, and {run.of_no_class:,} of no class are left out.")
