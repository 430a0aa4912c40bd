"""`spr path`: in what order do rows stop fitting?"""

from typing import TYPE_CHECKING, Annotated

import typer

from spr_cli.cli import options, terminal
from spr_cli.cli import path_options as own
from spr_cli.errors import InputError

if TYPE_CHECKING:
    from spr_cli.cli.session import Session
    from spr_cli.runs.path import PathRun

Conditions = Annotated[
    bool,
    typer.Option(
        "--conditions",
        help="Check C1 to C3, under which the l1 path finds the wrong labels: for the truly wrong rows with --truth, "
        "and otherwise for those that SPR flags.",
    ),
]


def command(
    sources: options.Sources,
    labels: options.LabelsSource = None,
    truth: options.Truth = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    penalty: own.Penalty = "group",
    ridge: own.Ridge = None,
    dims: own.Dims = None,
    no_intercept: own.NoIntercept = False,
    pieces: own.Pieces = False,
    keep: own.Keep = 0.5,
    conditions: Conditions = False,
    ids: options.Ids = None,
    out: options.Out = None,
    reports: options.Reports = None,
    plot: own.Plot = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Rank the rows by when they stop fitting their labels.

    Follows the path of Scalable Penalized Regression, and prints row,label,entry_lambda,rank as CSV,
    most suspect first.

    \b
      spr path feats.h5 --plot path.png | head
      spr path feats.h5 --penalty l1 --pieces --out ranking.csv
      spr path feats.h5 --truth feats.h5:true_labels --conditions --report path.json > ranking.csv
    """
    import numpy as np

    from spr_cli.cli.path_files import Destinations, Inputs
    from spr_cli.cli.session import Session
    from spr_cli.methods.published.path.settings import PathSettings
    from spr_cli.methods.published.path.solve import gamma_path
    from spr_cli.reports.plots import path as path_plot
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.path import PathRun

    if conditions and pieces:
        raise InputError("--conditions describes one path of the whole input, so leave out either it or --pieces.")
    if scheduler is not None and not pieces:
        raise InputError("A cluster follows the path only in pieces; add --pieces, or leave out --scheduler.")
    settings = PathSettings(penalty, ridge, dims, not no_intercept, pieces)
    inputs = Inputs(sources, labels, truth, ids, unlabelled, skip_bad_rows)
    with Session(quiet=quiet, jobs=jobs, memory=memory, scheduler=scheduler) as session:
        files = Destinations(session, out, reports, plot)
        dataset, true_codes, row_ids = inputs.open(session, settings)
        traced = path_plot.rows_to_trace(len(dataset.index)) if files.plot else None
        rng = np.random.default_rng(seed)
        path = gamma_path(dataset.rows, dataset.labels, settings, rng, session.runner, traced=traced)
        run = PathRun(dataset, settings, keep, path, true_codes)
        session.warn(*run.warnings)
        if conditions:
            run = run.with_conditions(session.runner)

        with files.table.binary() as file:
            write_csv(file, run.table(row_ids), progress=session.progress)
        about = {"seed": seed, "warnings": session.warnings, "command": session.command}
        files.write_report({**run.report(), **about, "inputs": {**inputs.report(), "taken": dataset.taken}})
        if files.plot:
            path_plot.plot_path(files.plot, run)
        try:
            session.publish()
        except BrokenPipeError:
            _say_conditions(run, session, bool(reports))  # they were asked for, also in front of `head`
            raise
        _summarise(run, session)
        _say_conditions(run, session, bool(reports))


def _summarise(run: "PathRun", session: "Session") -> None:
    from spr_cli.cli.summary import describe_measured, percent

    entries, details = run.path.entry_lambda, run.path.details
    how = f"in pieces ({details['pieces']:,})" if run.settings.pieces else f"with ridge {details['ridge']:.3g}"
    session.say(f"Ranked {len(entries):,} labelled rows by the {run.settings.penalty} path, {how}.", bold=True)
    entered = entries[entries > 0]
    if len(entered):
        never = f"; {len(entries) - len(entered):,} never do" if len(entered) < len(entries) else ""
        session.say(
            f"  Entries  {len(entered):,} rows enter, from λ = {entered.max():.3g} to {entered.min():.3g}{never}"
        )
    if (ranking := run.ranking) and ranking.auc is not None:
        session.say(
            f"  Ranking  AUC {ranking.auc:.3f}; {percent(ranking.r_precision)} of the first {ranking.wrong_rows:,} "
            "rows are wrong (100% in a perfect ranking)"
        )
    if run.measured:
        session.say(f"  SPR      keeping {run.keep:.0%} of each class: {describe_measured(run.measured)}")
    session.say(f"  Read     {run.dataset.taken}")


def _say_conditions(run: "PathRun", session: "Session", reported: bool) -> None:
    from spr_cli.reports.conditions import describe_conditions

    if run.conditions:
        lines = describe_conditions(run.conditions, run.truth is not None)
        # With --quiet and no report, they would otherwise go nowhere.
        (session.say if reported else terminal.say)(*lines)
