"""`spr knockoffs`: what did the published filter see and decide?"""

from typing import Annotated

from spr_cli.cli import options


def command(
    *,
    data: options.Data,
    q: options.Q = None,
    truth: options.Truth = None,
    probs: Annotated[
        str | None, options.source("--probs", "Your own class probabilities, from which to take confident knockoffs.")
    ] = None,
    knockoffs: options.KnockoffOptions,
    spr: options.SprOptions,
    ids: options.Ids = None,
    out: options.Out = None,
    reports: options.Reports = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
    resources: options.Resources,
) -> None:
    """Run Knockoffs-SPR, as in the paper or in its authors' code, and print each row's statistics.

    The CSV has row,label,knockoff_label,half,z,z_knockoff,w,selected, in row order. On frozen embeddings this
    filter does not always hold q; for a list to train on, use spr select.

    \b
      spr knockoffs feats.h5 --q 0.1 --plot w.png > statistics.csv
      spr knockoffs feats.h5 --knockoff confident --level plain --per-class --out statistics.csv
      spr knockoffs feats.h5 --recipe authors --probs probs.npy --out statistics.csv
    """
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.select import summarise
    from spr_cli.data.probabilities import read_probabilities
    from spr_cli.reports.plots.knockoffs import plot_knockoffs
    from spr_cli.reports.select import knockoffs_table, select_report
    from spr_cli.reports.tables import write_csv
    from spr_cli.runs.knockoffs import run_knockoffs
    from spr_cli.runs.methods import choose_method

    method = choose_method("knockoffs", {**({"q": q} if q else {}), **knockoffs.given(), **spr.given()})
    with Session(resources, seed) as session:
        table, report_files, picture = session.output(out), session.reports(reports), session.plot(plot)
        dataset = session.open(data, truth, probs, ids=ids)
        true_labels, row_ids = session.truth(truth, dataset, data), session.ids(ids, dataset)
        chances = None if probs is None else session.watch(read_probabilities(probs, dataset))
        run = run_knockoffs(dataset, method, session, truth=true_labels, ids=row_ids, probs=chances)

        report = select_report(run, vars(data) | {"truth": truth, "ids": ids, "probs": probs})
        session.write_reports(report_files, {"level_used": run.level_used, **report})
        if picture:
            plot_knockoffs(picture, run)
        session.stop_at(run.failure)
        with table.binary() as file:
            write_csv(file, knockoffs_table(run), progress=session.progress)
        session.publish()
        if not session.quiet:
            summarise(run, session)
