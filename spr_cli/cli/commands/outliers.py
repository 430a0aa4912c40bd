"""`spr outliers`: which rows are unlike all the rest?"""

from spr_cli.cli import options


def command(
    *,
    data: options.Data,
    ids: options.Ids = None,
    out: options.Out = None,
    seed: options.Seed = 0,
    resources: options.Resources,
) -> None:
    """List the rows that are unlike all the rest.

    Prints row,label,score as CSV, farthest first. A score of 2 means that a row's neighbours are twice as far away
    as is usual. Labels are optional.

    \b
      spr outliers feats.h5 | head
      spr select feats.h5 --drop-outliers > clean.txt
    """
    from spr_cli.cli.neighbour_inputs import open_searched
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.neighbours import summarise_outliers
    from spr_cli.reports.neighbours import outliers_table
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.neighbours import doubt_about_outliers, run_outliers

    with Session(resources, seed) as session:
        table = session.output(out)
        searched = open_searched(data, ids, session)
        found = run_outliers(searched, session)
        session.warn(doubt_about_outliers(searched, found))
        with table.binary() as file:
            write_csv(file, outliers_table(searched, found))
        session.publish()
        summarise_outliers(searched, found, session)
