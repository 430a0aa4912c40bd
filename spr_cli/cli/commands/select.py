"""`spr select`: which rows can I train on?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from spr_cli.cli import options
from spr_cli.cli.options import closed_share, file, number, share, source, switch, value
from spr_cli.core.errors import InputError

_chance = number(lambda chance: 0 <= chance < 1, "a chance of at least 0 and below 1")
_rows = number(lambda n: n >= 0 and (n < 1 or n.is_integer()), "a whole number of rows, or a share below 1")


@dataclass(frozen=True)
class SelectOptions(options.Group):
    q: options.Q = None
    guarantee: Annotated[
        Literal["confident", "expected"] | None,
        value(
            "--guarantee",
            "KIND",
            "What --verified proves. confident: this list holds q, at --confidence. expected: q holds on average, "
            "from far fewer answers.  [default: confident]",
        ),
    ] = None
    confidence: options.Confidence = None
    min_selected: Annotated[
        float | None,
        value("--min-selected", "N", "Exit with 4 if fewer rows are selected. Below 1, a share.", parser=_rows),
    ] = None
    max_noise: Annotated[
        float | None, share("--max-noise", "Exit with 4 if more of all labels are estimated wrong.", closed_share)
    ] = None
    drop_outliers: Annotated[bool, switch("--drop-outliers", "Never select a row that spr outliers flags.")] = False
    method: Annotated[
        Literal["weighted", "knockoffs", "spr"],
        value("--method", "NAME", "weighted (the weighted knockoff filter), or the published knockoffs or spr."),
    ] = "weighted"
    min_confidence: Annotated[
        float | None,
        share("--min-confidence", "Leave out the rows whose label is less likely than this.  [default: 0.5]", _chance),
    ] = None
    assume: Annotated[
        Literal["hard-rows", "class-noise"] | None,
        value(
            "--assume",
            "NOISE",
            "Weighted: hard-rows allows for more errors on hard rows; class-noise takes errors to depend on the "
            "true class alone, and keeps more.  [default: hard-rows]",
        ),
    ] = None


def command(
    *,
    data: options.Data,
    votes: options.Votes = None,
    truth: options.Truth = None,
    verified: Annotated[
        list[str] | None,
        value(
            "--verified",
            "SHEET",
            "Select the widest list that checked rows prove. A CSV with row and true_label, whose rows must be a "
            "uniform random sample of all labelled rows, as spr audit draw writes. Several are merged.",
        ),
    ] = None,
    trusted: Annotated[
        list[str] | None,
        value(
            "--trusted",
            "SHEET",
            "Answers for any rows, however chosen. They teach the ranking and are final, but prove nothing. "
            "May be repeated.",
        ),
    ] = None,
    probs: Annotated[
        str | None, source("--probs", "Your own out-of-sample class probabilities, as a second opinion.")
    ] = None,
    groups: Annotated[
        str | None, source("--groups", "A group for each row. The rows of a group do not vouch for each other.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        source("--reference", "Earlier rows to learn from. Only the main input is judged. May be repeated."),
    ] = None,
    reference_labels: Annotated[
        str | None, source("--reference-labels", "The labels of --reference, if they are not found beside its rows.")
    ] = None,
    choice: SelectOptions,
    knockoffs: options.KnockoffOptions,
    spr: options.SprOptions,
    invert: Annotated[bool, switch("--invert", "List the labelled rows not selected, most suspect first.")] = False,
    ids: options.Ids = None,
    null: Annotated[bool, typer.Option("-0", "--null", help="End each item with a NUL, for xargs -0.")] = False,
    out: Annotated[Path | None, file("--out", "Write the list here: as text, or as .npy or .h5.")] = None,
    scores: Annotated[
        Path | None, file("--scores", "Write p_clean and suggested labels, as .csv, .parquet or .h5.")
    ] = None,
    reports: Annotated[list[Path] | None, file("--report", "Write a .json or .html report. May be repeated.")] = None,
    show: Annotated[
        list[str] | None, source("--show", "Texts, or paths of images, for the .html report. May be repeated.")
    ] = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    resources: options.Resources,
) -> None:
    """Print the rows whose labels you can train on.

    The list has one index a line, counted from 0. Exit status 3 means that nothing can be selected at this q.
    The options of SPR apply to --method spr and --method knockoffs.

    \b
      spr select feats.h5 --q 0.1 > clean.txt
      spr select feats.h5 --verified answers.csv --guarantee expected > clean.txt
      spr select x.npy --labels y.csv --out clean.txt --report report.html
      spr select tonight.h5 --reference earlier.h5 --min-selected 0.6 --out tonight.txt
      spr select dump/part-*.h5 --invert | head
    """
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.select import summarise
    from spr_cli.data import read_groups
    from spr_cli.data.probabilities import read_probabilities
    from spr_cli.data.shown import check_shown
    from spr_cli.reports import score_table
    from spr_cli.reports.index_lists import ListFormat
    from spr_cli.reports.select import select_report
    from spr_cli.runs.select import run_select
    from spr_cli.runs.select_settings import select_settings

    settings = select_settings(verified=verified is not None, **choice.given(), **knockoffs.given(), **spr.given())
    if reference:
        from spr_cli.cli.reference_inputs import open_batch
        from spr_cli.runs.reference import check_options

        check_options(settings.method, votes=votes, groups=groups, probs=probs)
    elif reference_labels is not None:
        raise InputError("--reference-labels applies only with --reference; add that, or leave it out.")
    if scheduler is not None and choice.method != "weighted" and not spr.pieces:
        raise InputError(
            f"A cluster runs the {choice.method} method only in pieces; add --pieces, or leave out --scheduler."
        )
    with Session(resources, seed, scheduler) as session:
        listed = session.output(out)
        list_format = ListFormat(listed.suffix, null)
        table = session.optional_output(scores, "--scores", score_table.FORMATS)
        report_files = session.reports(reports, (".json", ".html", ".htm"))
        if show and all(report.suffix == ".json" for report in report_files):
            raise InputError("--show is for the HTML report; add --report FILE.html, or leave it out.")
        session.protect(*show or ())

        if reference:
            session.protect(truth, *verified or (), *trusted or ())
            dataset, earlier = open_batch(data, reference, reference_labels, ids, session)
        else:
            dataset = session.open(data, truth, probs, groups, *verified or (), *trusted or (), ids=ids, votes=votes)
        true_labels, row_ids = session.truth(truth, dataset, data), session.ids(ids, dataset)
        if row_ids is not None:
            session.warn(*list_format.check(row_ids, dataset.index))
        check_shown(show or (), dataset)
        names = None if groups is None else read_groups(groups, dataset, session.warn)
        run = run_select(
            dataset,
            settings,
            session,
            verified=verified or (),
            trusted=trusted or (),
            truth=true_labels,
            ids=row_ids,
            groups=names,
            reference=earlier if reference else None,
            probs=None if probs is None else session.watch(read_probabilities(probs, dataset)),
        )

        for report in report_files:
            if report.suffix == ".json":
                inputs = vars(data) | {
                    "votes": votes,
                    "truth": truth,
                    "ids": ids,
                    "verified": options.one_or_all(verified),
                    "trusted": trusted,
                    "groups": groups,
                    "reference": reference,
                    "reference_labels": reference_labels,
                    "probs": probs,
                }
                session.write_reports([report], select_report(run, inputs))
            else:
                from spr_cli.reports.html import write_html

                with report.binary() as page:
                    write_html(page, run, session.command, show or (), session)
        session.stop_at(run.failure)
        if table:
            with table.binary() as stream:
                score_table.write_scores(stream, table.suffix, run, session.progress)
        with listed.binary() as stream:
            if invert:
                list_format.write(stream, dataset.index[run.rejected()], row_ids, dataset.stored_labels)
            else:
                list_format.write_where(
                    stream, dataset.index, run.decision.selected, row_ids, dataset.stored_labels, session.runner
                )
        session.publish()
        if not session.quiet:
            summarise(run, session)
