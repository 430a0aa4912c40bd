"""`spr cv`: which features and settings should I use?"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from spr_cli.cli import options
from spr_cli.cli.options import file, share, source, switch, value
from spr_cli.core.errors import InputError

Listed = list[str] | None


def command(
    *,
    data: options.Data,
    classifier: Annotated[
        Literal["ridge", "logistic", "knn"],
        value(
            "--classifier",
            "NAME",
            "The model to validate: ridge, logistic or knn. The last two hold the training rows in memory, "
            "and by default try --dims all and --q none,0.05,0.1,0.2.",
        ),
    ] = "ridge",
    dims: Annotated[
        Listed, value("--dims", "LIST", "Principal components to keep, such as 2,8,all. Default: 2,4,8,...,all.")
    ] = None,
    ridge: Annotated[
        Listed, value("--ridge", "LIST", "Ridges, in mean eigenvalues. Default: 0.001,0.1,1; for logistic 0.001,0.1.")
    ] = None,
    neighbours: Annotated[Listed, value("--neighbours", "LIST", "How many vote, for knn. Default: 1,5,25.")] = None,
    q: Annotated[
        Listed,
        value(
            "--q",
            "LIST",
            "Levels at which to select training rows; none trains on all. "
            "Default: none,0.1, or just none with --dims, --ridge or --scheme loo.",
        ),
    ] = None,
    versus: Annotated[Listed, source("--versus", "Another embedding of the same rows. May be repeated.")] = None,
    scheme: Annotated[
        Literal["holdout", "vfold", "loo"] | None, value("--scheme", "NAME", "vfold (the default), holdout or loo.")
    ] = None,
    folds: Annotated[int | None, value("--folds", "N", "Folds of vfold and of --nested. Default: 10.")] = None,
    holdout: Annotated[float | None, value("--holdout", "SIZE", "Share or number held out. Default: 0.2.")] = None,
    groups: Annotated[str | None, source("--groups", "A group for each row; no split divides a group.")] = None,
    loss: Annotated[Literal["zero-one", "squared"], value("--loss", "NAME", "zero-one or squared.")] = "zero-one",
    delta: Annotated[float, share("--delta", "Chance that a bound fails.")] = 0.05,
    nested: Annotated[bool, switch("--nested", "Repeat the choice inside outer folds, for a fair error.")] = False,
    test: Annotated[Listed, source("--test", "Other rows, for a fair error. One for each embedding.")] = None,
    test_labels: Annotated[str | None, source("--test-labels", "The test labels, if not beside its features.")] = None,
    truth: options.Truth = None,
    verified: Annotated[
        Listed, value("--verified", "SHEET", "Also measure each candidate against the answers of spr audit draw.")
    ] = None,
    out: options.Out = None,
    model: Annotated[Path | None, file("--model", "Store the winner as plain arrays: .npz or .h5.")] = None,
    residuals: Annotated[Path | None, file("--residuals", "Write studentised leave-one-out residuals, as CSV.")] = None,
    plot: options.Plot = None,
    reports: options.Reports = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    resources: options.Resources,
) -> None:
    """Choose an embedding, dimensions, a ridge and q by validation.

    Prints CSV with a line for each candidate: its training error, its validation error, a bound, and whether it won.
    """
    from spr_cli.cli.cv_inputs import open_embeddings, open_test
    from spr_cli.cli.session import Session
    from spr_cli.cli.summaries.cv import summarise
    from spr_cli.data import read_groups
    from spr_cli.reports import cv as tables
    from spr_cli.reports.model_file import write_model
    from spr_cli.reports.plots.cv import plot_errors
    from spr_cli.runs.cv import run_cv
    from spr_cli.tuning.cv.loo import studentised_residuals
    from spr_cli.tuning.cv.model import LinearModel
    from spr_cli.tuning.cv.plan import make_plan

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
        classifier=classifier,
        neighbours=_values("--neighbours", neighbours, int, "whole numbers", None),
    )
    if model and classifier == "knn":
        raise InputError("--model stores a linear model, and --classifier knn is not one; leave --model out.")
    if residuals and classifier != "ridge":
        raise InputError("--residuals are those of a least-squares fit; leave it out, or use --classifier ridge.")
    versus, test = versus or [], test or []
    if test and len(test) != 1 + len(versus):
        raise InputError(
            f"There are {1 + len(versus)} embeddings and {len(test)} --test; "
            "give one --test for each embedding, in the same order, or use --nested."
        )
    if test_labels and not test:
        raise InputError("--test-labels needs --test, the features of the test rows.")
    with Session(resources, seed, scheduler) as session:
        table, report_files, picture = session.output(out), session.reports(reports), session.plot(plot)
        model_file = session.optional_output(model, "--model")
        residual_file = session.optional_output(residuals, "--residuals")
        session.protect(*test, groups, truth, test_labels, *verified or ())
        dataset, embeddings, columns = open_embeddings(data, versus, session)
        names = None if groups is None else read_groups(groups, dataset, session.warn)
        true_labels = session.truth(truth, dataset, data)
        held_out = open_test(test, test_labels, data, dataset, columns, session) if test else None
        run = run_cv(
            dataset, embeddings, plan, session, groups=names, truth=true_labels, test=held_out, verified=verified or ()
        )

        inputs = vars(data) | {"features": data.sources, "versus": versus, "groups": groups, "truth": truth}
        inputs |= {"test": test, "test_labels": test_labels, "verified": options.one_or_all(verified)}
        del inputs["sources"]  # here they are the `features`
        session.write_reports(report_files, tables.report(run) | {"inputs": inputs})
        session.stop_at(run.choice.failure)
        winner, fitted = run.choice.require_winner()
        with table.binary() as stream:
            tables.write_candidates(stream, run.choice, plan, with_truth=truth is not None)
        if model_file:
            assert isinstance(fitted, LinearModel)
            write_model(model_file, fitted, winner, dataset.labels.names, classifier)
        if residual_file:
            rows = embeddings[winner.features]
            found = studentised_residuals(rows, dataset.labels, winner.dims, winner.ridge or 0, session.runner)
            with residual_file.binary() as stream:
                tables.write_residuals(stream, dataset, found)
        if picture:
            plot_errors(picture, run.choice, plan)
        session.publish()
        summarise(run, session)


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
