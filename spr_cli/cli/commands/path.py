"""`spr path`: in what order do rows stop fitting?"""

from typing import Annotated

from spr_cli.cli import options, terminal
from spr_cli.core.errors import InputError


def command(
    *,
    data: options.Data,
    truth: options.Truth = None,
    spr: options.SprOptions,
    conditions: Annotated[
        bool,
        options.switch(
            "--conditions",
            "Check C1 to C3, under which the l1 path finds the wrong labels: for the truly wrong rows with --truth, "
            "and otherwise for those that SPR flags.",
        ),
    ] = False,
    ids: options.Ids = None,
    out: options.Out = None,
    reports: options.Reports = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    resources: options.Resources,
) -> None:
    """Rank the rows by when they stop fitting their labels.

    Follows the path of Scalable Penalized Regression, and prints row,label,entry_lambda,rank as CSV,
    most suspect first.

    \b
      spr path feats.h5 --plot path.png | head
      spr path feats.h5 --penalty l1 --pieces --out ranking.csv
      spr path feats.h5 --truth feats.h5:true_labels --conditions --report path.json > ranking.csv
    """
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.path import summarise
    from spr_cli.reports.path import describe_conditions, path_report, path_table
    from spr_cli.reports.plots.path import plot_path, rows_to_trace
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.methods import choose_method
    from spr_cli.runs.path import run_path

    if conditions and spr.pieces:
        raise InputError("--conditions describes one path of the whole input, so leave out either it or --pieces.")
    if scheduler is not None and not spr.pieces:
        raise InputError("A cluster follows the path only in pieces; add --pieces, or leave out --scheduler.")
    method = choose_method("spr", spr.given())
    with Session(resources, seed, scheduler) as session:
        table, report_files, picture = session.output(out), session.reports(reports), session.plot(plot)
        dataset = session.open(data, truth, ids=ids)
        true_labels, row_ids = session.truth(truth, dataset, data), session.ids(ids, dataset)
        traced = rows_to_trace(len(dataset.index)) if picture else None
        run = run_path(dataset, method, session, truth=true_labels, conditions=conditions, traced=traced)

        with table.binary() as file:
            write_csv(file, path_table(run, row_ids), progress=session.progress)
        inputs = vars(data) | {"truth": truth, "ids": ids, "taken": dataset.taken}
        session.write_reports(report_files, path_report(run) | {"seed": seed, "inputs": inputs})
        if picture:
            plot_path(picture, run)
        # The conditions were asked for, so neither `| head` nor --quiet may leave them nowhere.
        say = session.say if reports else terminal.say
        verdict = describe_conditions(run.conditions, truth is not None) if run.conditions else []
        try:
            session.publish()
        except BrokenPipeError:
            say(*verdict)
            raise
        summarise(run, session)
        say(*verdict)
