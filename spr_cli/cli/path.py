"""`spr path`: in what order do rows stop fitting?"""

from typing import TYPE_CHECKING, Annotated

import typer

from spr_cli.cli import options
from spr_cli.cli import path_options as own
from spr_cli.errors import InputError

if TYPE_CHECKING:
    from spr_cli.cli.session import Session
    from spr_cli.reports.path_run import PathRun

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

    from spr_cli.cli.session import Session
    from spr_cli.paths.settings import PathSettings
    from spr_cli.paths.solve import gamma_path, slow_warning
    from spr_cli.reports import figures, path_plot
    from spr_cli.reports.json_report import write_json
    from spr_cli.reports.path_run import PathRun
    from spr_cli.reports.tables import write_csv
    from spr_cli.sources import read_ids

    if conditions and pieces:
        raise InputError("--conditions describes one path of the whole input, so leave out either it or --pieces.")
    settings = PathSettings(penalty, ridge, dims, not no_intercept, pieces)
    with Session(quiet=quiet, jobs=jobs, memory=memory) as session:
        table = session.output(out, "--out")
        report_files = [session.output(name, "--report", (".json",)) for name in reports or ()]
        plot_file = session.optional_output(plot, "--plot", figures.PLOT_FORMATS)
        if plot_file:
            figures.require_plotting()
        session.protect(truth, ids)
        dataset = session.open(sources, labels, unlabelled, skip_bad_rows)
        true_codes = session.truth(truth, dataset, unlabelled)
        row_ids = None if ids is None else read_ids(ids, dataset)

        if slow := slow_warning(dataset.rows.shape, dataset.labels.classes, settings):
            session.warn(slow)
        traced = path_plot.rows_to_trace(len(dataset.index)) if plot_file else None
        rng = np.random.default_rng(seed)
        path = gamma_path(dataset.rows, dataset.labels, settings, rng, session.runner, traced=traced)
        run = PathRun(dataset, settings, keep, path, true_codes)
        session.warn(*run.warnings)
        if conditions:
            run = run.with_conditions(session.runner)

        with table.binary() as file:
            write_csv(file, run.table(row_ids), progress=session.progress)
        inputs = {"sources": sources, "labels": labels, "truth": truth, "ids": ids}
        inputs |= {"unlabelled": unlabelled, "taken": dataset.taken}
        about = {"seed": seed, "warnings": session.warnings, "command": session.command}
        for report_file in report_files:
            with report_file.binary() as file:
                write_json(file, {**run.report(), **about, "inputs": {**inputs, "skip_bad_rows": skip_bad_rows}})
        if plot_file:
            path_plot.plot_path(plot_file, run)
        try:
            session.publish()
        except BrokenPipeError:
            _say_conditions(run, session)  # they were asked for, also in front of `head`
            raise
        _summarise(run, session)
        _say_conditions(run, session)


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


def _say_conditions(run: "PathRun", session: "Session") -> None:
    from spr_cli.reports.conditions import describe_conditions

    if run.conditions:
        session.say(*describe_conditions(run.conditions, run.truth is not None))
