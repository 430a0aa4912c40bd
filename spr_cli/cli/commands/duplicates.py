"""`spr duplicates`: which rows are copies, or nearly?"""

from typing import Annotated

from spr_cli.cli import options

_distance = options.number(lambda value: 0 <= value <= 1, "a distance from 0 to 1")


def command(
    *,
    data: options.Data,
    against: Annotated[
        list[str] | None,
        options.source("--against", "List the rows that have a copy in this other data set. May be repeated."),
    ] = None,
    within: Annotated[
        float | None,
        options.value(
            "--within",
            "X",
            "How close copies are, as a share of the usual distance from a row to its nearest neighbour. "
            "0 lists exact copies only.  [default: 0.33]",
            parser=_distance,
        ),
    ] = None,
    ids: options.Ids = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    resources: options.Resources,
) -> None:
    """List the rows that are copies of each other, or nearly.

    Prints row,group,label,distance,labels_disagree as CSV, for each row that has a copy. With --against, prints
    row,match,distance, where match is a row of the other data set. Labels are optional.

    \b
      spr duplicates feats.h5 > copies.csv
      spr duplicates test.npy --against train.npy
    """
    from spr_cli.cli.neighbour_inputs import open_searched, open_unlabelled
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.neighbours import summarise_duplicates, summarise_matches
    from spr_cli.neighbours.duplicates import WITHIN
    from spr_cli.reports.neighbours import duplicates_table, matches_table
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.neighbours import doubt_about_copies, run_duplicates, run_matches

    within = WITHIN if within is None else within
    with Session(resources, seed) as session:
        table = session.output(out)
        session.protect(*against or ())
        searched = open_searched(data, ids, session)
        if against:
            other = open_unlabelled(against, data.skip_bad_rows, None, session)
            links = run_matches(searched, other, session, within)
        else:
            run = run_duplicates(searched, session, within)
        session.warn(doubt_about_copies(searched, links.length if against else run.found.distance))
        with table.binary() as file:
            write_csv(file, matches_table(searched, links) if against else duplicates_table(run))
        session.publish()
        if against:
            summarise_matches(searched, other, links, within, session)
        else:
            summarise_duplicates(run, within, session)
