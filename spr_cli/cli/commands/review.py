"""`spr review`: which rows should a person look at first?"""

from pathlib import Path
from typing import Annotated

import typer

from spr_cli.cli import options
from spr_cli.cli.answering import PAGE_SUFFIXES, SheetOut, Show, nothing_shown, select_line
from spr_cli.cli.options import value


def command(
    *,
    data: options.Data,
    votes: options.Votes = None,
    size: Annotated[int, typer.Option("--size", "-n", min=1, metavar="N", help="Rows to list.")] = 200,
    show: Show = None,
    trusted: Annotated[
        list[str] | None,
        value("--trusted", "SHEET", "Learn from these answers, and skip their rows. May be repeated."),
    ] = None,
    verified: Annotated[
        list[str] | None,
        value("--verified", "SHEET", "Skip the rows of this random sample. Its answers teach nothing."),
    ] = None,
    ids: options.Ids = None,
    out: SheetOut = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    resources: options.Resources,
) -> None:
    """Write the likeliest errors as a sheet to fill in, or as a page to answer in a browser.

    Give the answers to spr select and spr export with --trusted. They prove nothing about the other rows; for that,
    see spr audit draw.

    \b
      spr review tickets.parquet --size 300 --show :text --out fix.html
      spr review tickets.parquet --show :text --trusted fixes.csv > more.csv
    """
    from spr_cli.cli.session import Session
    from spr_cli.data.shown import check_shown, read_shown
    from spr_cli.reports.sheet import queue_sheet
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.review import run_review

    with Session(resources, seed, scheduler) as session:
        output = session.output(out)
        session.protect(*verified or (), *trusted or (), *show or ())
        dataset = session.open(data, ids=ids, votes=votes)
        row_ids = session.ids(ids, dataset)
        check_shown(show or (), dataset)
        queue = run_review(dataset, size, session, trusted=trusted or (), verified=verified or ())
        shown = read_shown(show or (), dataset, queue.rows, session.warn)

        def then(sheet: str) -> str:
            words = [*data.sources, *["--skip-bad-rows"] * data.skip_bad_rows]
            reading = {"labels": data.labels, "votes": votes, "unlabelled": data.unlabelled, "ids": ids}
            return select_line(*words, **reading, trusted=[*(trusted or ()), sheet], verified=verified)

        with output.binary() as file:
            if output.suffix in PAGE_SUFFIXES:
                from spr_cli.reports.html.answer_page import write_queue_page

                session.warn(nothing_shown(show))
                saved_as = _unused_name([*(verified or ()), *(trusted or ())])
                write_queue_page(file, queue, row_ids, shown, session, saved_as=saved_as, then=then(saved_as))
                advice = f"Open {out} in a browser. It saves {saved_as}; then run {then(saved_as)}"
            else:
                write_csv(file, queue_sheet(queue, row_ids, shown))
                advice = f"Write each row's true class under true_label. Then run {then(str(out or 'SHEET'))}"
        session.publish()
        skipped = f", leaving out {queue.answered:,} that your sheets cover" * bool(queue.answered)
        session.say(f"Listed the {len(queue.rows):,} most suspect of {len(dataset.index):,} rows{skipped}.", bold=True)
        session.say(f"An estimated {queue.estimated_wrong:,.0f} of their labels are wrong.", advice)


def _unused_name(sheets: list[str]) -> str:
    """So that the answers of a second round do not overwrite those of the first."""
    taken = {Path(sheet).name for sheet in sheets}
    names = ("fixes.csv", *(f"fixes-{number}.csv" for number in range(2, len(sheets) + 2)))
    return next(name for name in names if name not in taken)
