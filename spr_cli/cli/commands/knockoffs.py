"""`spr knockoffs`: what did the published filter see and decide?"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spr_cli.cli import options
from spr_cli.cli import path_options as own

if TYPE_CHECKING:
    from spr_cli.methods.published.knockoffs import KnockoffRun
    from spr_cli.reports.index_lists import Ids
    from spr_cli.reports.tables import Column
    from spr_cli.sources import Dataset

Knockoff = Annotated[
    Literal["random", "confident"],
    typer.Option(
        metavar="KIND", help="The knockoff label: a random other class, or the confident, highest-scoring one."
    ),
]
Level = Annotated[
    Literal["theorem", "plain"],
    typer.Option(metavar="RULE", help="The threshold's level: theorem is q(c - 2)/(2c) for c classes, and plain is q."),
]
PerClass = Annotated[bool, typer.Option("--per-class", help="Set a threshold for each class.")]
NoRelax = Annotated[
    bool, typer.Option("--no-relax", help="Exit with 3 when a threshold does not exist, rather than raise the level.")
]


def command(
    sources: options.Sources,
    q: options.Q = 0.1,
    labels: options.LabelsSource = None,
    truth: options.Truth = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    knockoff: Knockoff = "random",
    level: Level = "theorem",
    per_class: PerClass = False,
    no_relax: NoRelax = False,
    keep: own.Keep = 0.5,
    penalty: own.Penalty = "group",
    ridge: own.Ridge = None,
    dims: own.Dims = None,
    no_intercept: own.NoIntercept = False,
    pieces: own.Pieces = False,
    ids: options.Ids = None,
    out: options.Out = None,
    reports: options.Reports = None,
    plot: own.Plot = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    quiet: options.Quiet = False,
) -> None:
    """Run Knockoffs-SPR as published, and print each row's statistics.

    The CSV has row,label,knockoff_label,half,z,z_knockoff,w,selected, in row order. On frozen embeddings this
    filter does not always hold q; for a list to train on, use spr select.

    \b
      spr knockoffs feats.h5 --q 0.1 --plot w.png > statistics.csv
      spr knockoffs feats.h5 --knockoff confident --level plain --per-class --out statistics.csv
    """
    import numpy as np

    from spr_cli.cli.path_files import Destinations, Inputs
    from spr_cli.cli.session import Session
    from spr_cli.cli.summary import summarise
    from spr_cli.methods.published.knockoffs import KnockoffSettings, knockoff_filter, run_knockoffs
    from spr_cli.methods.published.path.settings import PathSettings
    from spr_cli.methods.registry import Method, lost_classes
    from spr_cli.reports.plots.knockoffs import plot_knockoffs
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.select import SelectionRun

    path = PathSettings(penalty, ridge, dims, not no_intercept, pieces)
    settings = KnockoffSettings(q, knockoff, level, per_class, not no_relax, keep, path)
    inputs = Inputs(sources, labels, truth, ids, unlabelled, skip_bad_rows)
    with Session(quiet=quiet, jobs=jobs, memory=memory) as session:
        files = Destinations(session, out, reports, plot)
        dataset, true_codes, row_ids = inputs.open(session, path)
        found = run_knockoffs(dataset.rows, dataset.labels, settings, np.random.default_rng(seed), session.runner)
        session.warn(*found.decision.warnings, *lost_classes(found.decision, dataset.labels))
        run = SelectionRun(
            dataset=dataset,
            method=Method("knockoffs", settings, knockoff_filter),
            decision=found.decision,
            seed=seed,
            truth=true_codes,
            ids=row_ids,
            inputs=inputs.report(),
            command=session.command,
            warnings=tuple(session.warnings),
        )

        files.write_report({"level_used": found.decision.details["level_used"], **run.report()})
        if files.plot:
            wrong = None if true_codes is None else (true_codes >= 0) & (true_codes != dataset.labels.codes)
            plot_knockoffs(files.plot, found, wrong, q * settings.level_factor(dataset.labels.classes))
        if run.failure:
            session.publish()
            raise run.failure
        with files.table.binary() as file:
            write_csv(file, _columns(dataset, found, row_ids), progress=session.progress)
        session.publish()
        if not quiet:
            summarise(run, session)


def _columns(dataset: "Dataset", found: "KnockoffRun", ids: "Ids | None") -> "dict[str, Column]":
    from spr_cli.reports.tables import Named

    statistics, names = found.statistics, dataset.labels.names
    columns: dict[str, Column] = {
        "row": dataset.index,
        "label": Named(dataset.labels.codes, names),
        "knockoff_label": Named(statistics.knockoff_label, names),
        "half": statistics.half,
        "z": statistics.z,
        "z_knockoff": statistics.z_knockoff,
        "w": statistics.w,
        "selected": found.decision.selected,
    }
    return columns if ids is None else columns | {"id": ids[dataset.index]}
