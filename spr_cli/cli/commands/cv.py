"""`spr cv`: which features and settings should I use?"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from spr_cli.cli import options
from spr_cli.errors import InputError


def _file(flag: str, text: str) -> Any:
    return typer.Option(flag, parser=options.output_path, metavar="FILE", help=text)


def _list(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="LIST", help=text)


def _source(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="SOURCE", help=text)


def command(
    sources: options.Sources,
    dims: Annotated[
        list[str] | None, _list("--dims", "Principal components to keep, such as 2,8,all. Default: 2,4,8,...,all.")
    ] = None,
    ridge: Annotated[
        list[str] | None, _list("--ridge", "Ridges, in units of the mean eigenvalue. Default: 0.001,0.1,1.")
    ] = None,
    q: Annotated[
        list[str] | None,
        _list(
            "--q",
            "Levels at which to select training rows; none trains on all. "
            "Default: none,0.1, or just none with --dims, --ridge or --scheme loo.",
        ),
    ] = None,
    versus: Annotated[
        list[str] | None, _source("--versus", "Another embedding of the same rows. May be repeated.")
    ] = None,
    scheme: Annotated[
        Literal["holdout", "vfold", "loo"] | None, typer.Option("--scheme", help="How to validate. Default: vfold.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option("--folds", metavar="N", help="Folds of vfold and of --nested. Default: 10.")
    ] = None,
    holdout: Annotated[
        float | None, typer.Option("--holdout", metavar="SIZE", help="Share or number of rows held out. Default: 0.2.")
    ] = None,
    groups: Annotated[str | None, _source("--groups", "A group for each row; no split divides a group.")] = None,
    loss: Annotated[Literal["zero-one", "squared"], typer.Option("--loss", help="The error to measure.")] = "zero-one",
    delta: Annotated[
        float, typer.Option("--delta", parser=options.open_share, metavar="SHARE", help="Chance that a bound fails.")
    ] = 0.05,
    nested: Annotated[
        bool, typer.Option("--nested", help="Repeat the choice inside outer folds, for a fair error.")
    ] = False,
    test: Annotated[
        list[str] | None, _source("--test", "Other rows, for a fair error. With --versus, one for each embedding.")
    ] = None,
    test_labels: Annotated[str | None, _source("--test-labels", "The test labels, if not beside its features.")] = None,
    labels: options.LabelsSource = None,
    truth: options.Truth = None,
    unlabelled: options.Unlabelled = None,
    skip_bad_rows: options.SkipBadRows = False,
    out: options.Out = None,
    model: Annotated[Path | None, _file("--model", "Store the winner as plain arrays: .npz or .h5.")] = None,
    residuals: Annotated[
        Path | None, _file("--residuals", "Write each row's studentised leave-one-out residual, as CSV.")
    ] = None,
    plot: Annotated[Path | None, _file("--plot", "Draw the errors against the dimensions: .png, .svg or .pdf.")] = None,
    report: options.Reports = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Choose an embedding, dimensions, a ridge and q by validation.

    Prints CSV with a line for each candidate: its training error, its validation error, a bound, and whether it won.
    """
    from spr_cli.cli.cv_inputs import Sources
    from spr_cli.cli.cv_summary import summarise
    from spr_cli.cli.session import Session
    from spr_cli.reports import cv as tables
    from spr_cli.reports.json_report import write_json
    from spr_cli.reports.model_file import write_model
    from spr_cli.reports.plots.cv import plot_errors
    from spr_cli.reports.plots.figures import PLOT_FORMATS, require_plotting
    from spr_cli.validation.loo import studentised_residuals
    from spr_cli.validation.nested import validate
    from spr_cli.validation.plan import make_plan

    plan = make_plan(
        dims=_values("--dims", dims, int, "whole numbers", "all"),
        ridges=_values("--ridge", ridge, float, "numbers", None),
        levels=_values("--q", q, float, "shares", "none"),
        scheme=scheme,
        folds=folds,
        holdout=holdout,
        loss=loss,
        delta=delta,
        nested=nested,
        seed=seed,
    )
    inputs = Sources(sources, labels, versus or [], groups, truth, test or [], test_labels, unlabelled, skip_bad_rows)
    if plot:
        require_plotting()
    with Session(quiet=quiet, jobs=jobs, memory=memory, scheduler=scheduler) as session:
        table = session.output(out, "--out")
        model_file = session.optional_output(model, "--model")
        residual_file = session.optional_output(residuals, "--residuals")
        picture = session.optional_output(plot, "--plot", PLOT_FORMATS)
        reports = [session.output(path, "--report", (".json",)) for path in report or ()]
        dataset, problem, held_out = inputs.read(session)

        choice = validate(problem, plan, held_out, session.runner)
        session.warn(*choice.warnings)
        repeat = {"warnings": session.warnings, "command": session.command, "inputs": inputs}
        for output in reports:
            with output.binary() as file:
                write_json(file, tables.report(choice, plan, problem, dataset) | repeat)
        if choice.failure:
            session.publish()
        winner, fitted = choice.require_winner()

        with table.binary() as file:
            tables.write_candidates(file, choice, plan, with_truth=truth is not None)
        if model_file:
            write_model(model_file, fitted, winner, dataset.labels.names)
        if residual_file:
            rows = problem.embeddings[winner.features]
            found = studentised_residuals(rows, problem.labels, winner.dims, winner.ridge, session.runner)
            with residual_file.binary() as file:
                tables.write_residuals(file, dataset, found)
        if picture:
            plot_errors(picture, choice, plan)
        session.publish()
        summarise(choice, plan, problem, dataset.taken, session)


def _values(
    flag: str, lists: list[str] | None, parse: Callable[[str], float], kind: str, word: str | None
) -> tuple[Any, ...] | None:
    """Values between commas, where `word` stands for None."""
    if not lists:
        return None
    items = [item.strip().lower() for item in ",".join(lists).split(",")]
    try:
        return tuple(None if item == word else parse(item) for item in items)
    except ValueError:
        also = f", or {word}" if word else ""
        raise InputError(f"{flag} takes {kind}{also}, with commas between them; got {','.join(lists)!r}.") from None
