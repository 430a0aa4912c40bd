"""`cv`: which features and settings should I use?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli import data
from spr_cli.api import inputs, sources
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import AMOUNT, FILE, SHARE, SOURCE, SWITCH, choice, grid, whole
from spr_cli.api.options import INPUT, METHOD, OUTPUT, Data, File, Files, Option, Working
from spr_cli.api.results import DataFrame, Result
from spr_cli.core.errors import InputError
from spr_cli.core.rows import ArrayRows, Rows, encoding_of
from spr_cli.core.runtime.passes import Runner
from spr_cli.data import Dataset, rows_from_array
from spr_cli.data.address import parse_address
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.checks.finite import FiniteRows
from spr_cli.data.encoders.embedding import EMBEDDING, Embedding, embedding
from spr_cli.data.frames import is_frame
from spr_cli.data.shards import Reading
from spr_cli.data.validation_inputs import in_classes_of, with_embeddings
from spr_cli.reports import cv as tables
from spr_cli.reports.model_file import write_model
from spr_cli.reports.plots.cv import plot_errors
from spr_cli.reports.summaries.cv import summarise
from spr_cli.tuning.cv.choice import HeldOut
from spr_cli.tuning.cv.loo import studentised_residuals
from spr_cli.tuning.cv.model import LinearModel, Predictor
from spr_cli.tuning.cv.plan import Classifier, Loss, Scheme, make_plan
from spr_cli.tuning.cv.result import Candidate
from spr_cli.tuning.cv.run import run_cv
from spr_cli.tuning.cv.warnings import best_by_answers

__all__ = ["Candidate", "Validation", "cv"]


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """Every candidate's errors, and the winner refitted on all rows."""

    candidates: tuple[Candidate, ...]
    chosen: Candidate
    e_nested: float | None  # with nested=True: a fair error for the choice
    se_nested: float | None
    e_test: float | None
    _model: Predictor
    _classes: NDArray[Any]
    _columns: Sequence[str]
    _embedding: Embedding | None  # if the winner is that of texts or images
    _like: Rows  # no rows, but the encoding of any table

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each candidate. What a candidate lacks is NaN."""
        columns = {column.name: [getattr(one, column.name) for one in self.candidates] for column in fields(Candidate)}
        filled = {name: [np.nan if value is None else value for value in values] for name, values in columns.items()}
        return self._frame(filled, None, "candidate")

    def _facts(self) -> list[str | None]:
        best, rival = self.chosen, best_by_answers(self.candidates)
        answers = f"against the answers {best.e_verified:.4f}" if rival else None
        if rival and rival.e_verified != best.e_verified:
            answers = f"{answers}, where candidate {self.candidates.index(rival)} has {rival.e_verified:.4f}"
        return [
            f"{len(self.candidates):,} candidate{'s' * (len(self.candidates) > 1)}",
            f"chose {best.features}, {best.dims:,} dimensions, {best.setting}, q = {best.q}",
            f"validation error {best.e_val:.4f} (s.e. {best.se:.4f})",
            answers,
        ]

    def predict(self, features: Data) -> NDArray[Any]:
        """A label for each row of the chosen embedding, in the given labels' own values."""
        # A wider frame still has its labels or identifiers.
        by_name = is_frame(features) and (encoding_of(self._like) or features.shape[1] > self._model.columns)
        if sources.is_array(features) and not by_name:
            rows, names = rows_from_array(features), inputs.column_names(features)
        else:
            with embedding(self._embedding):
                found = data.open_features(sources.source("features", features), reading=Reading(self._like))
            rows, names = found.whole, found.columns
        if rows.shape[1] != self._model.columns:
            raise InputError(
                f"features has {rows.shape[1]:,} columns, but the chosen embedding has {self._model.columns:,}."
            )
        check_column_order(self._columns, names, "features")
        finite = FiniteRows(rows, None, (("features", rows.shape[0]),), "mend them")
        width = 4 * rows.shape[1] + 2 * len(self._classes)
        return self._classes.take(Runner().gather("Predicting", finite, self._model.predict, width=width))


class CvOptions(Working, total=False):
    groups: Data
    truth: Data
    verified: Data
    test_labels: Data
    out: File | None
    residuals: File | None
    plot: File | None
    report: Files | None
    scheduler: str | None


@command(
    "cv feats.h5 --dims 8,32,all --q none,0.1 --plot errors.png > candidates.csv",
    classifier=Option(
        choice("ridge", "logistic", "knn"),
        "The model to validate. The last two hold the training rows in memory, and by default try all dimensions "
        "with a q of none,0.05,0.1,0.2.",
    ),
    dims=Option(grid(whole(1), "all"), "The principal components to keep. Default: 2,4,8,...,all."),
    ridge=Option(grid(AMOUNT), "The ridges, in mean eigenvalues. Default: 0.001,0.1,1; for logistic 0.001,0.1."),
    neighbours=Option(grid(whole(1)), "How many vote, for knn. Default: 1,5,25."),
    q=Option(
        grid(SHARE, "none"),
        "The levels at which to select training rows; none trains on all. Default: none,0.1, or just none once the "
        "dimensions, the ridges or leave-one-out are chosen.",
    ),
    versus=Option(SOURCE, "Another embedding of the same rows.", many=True),
    scheme=Option(choice("holdout", "vfold", "loo"), "How to split the rows. Default: vfold.", METHOD),
    folds=Option(whole(2), "The number of folds. Default: 10.", METHOD),
    holdout=Option(AMOUNT, "The share or number of rows to hold out. Default: 0.2.", METHOD),
    loss=Option(choice("zero-one", "squared"), "The error to measure. Default: zero-one.", METHOD),
    delta=Option(SHARE, "The chance that a bound fails. Default: 0.05.", METHOD),
    nested=Option(SWITCH, "Repeat the choice inside outer folds, for a fair error.", METHOD),
    groups="A group for each row. No split divides a group.",
    verified="Also measure each candidate against the answers for a random sample.",
    test=Option(SOURCE, "Other rows, for a fair error: one for each embedding.", INPUT, many=True),
    test_labels=Option(SOURCE, "Their labels, if they are not found beside them.", INPUT),
    model=Option(
        FILE,
        "Store the winner as plain arrays: .npz or .h5. For texts or images, any other name is the model that embeds.",
        OUTPUT,
        many=True,
    ),
    residuals=Option(FILE, "Write the studentised leave-one-out residuals, as CSV.", OUTPUT),
)
def cv(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    classifier: Classifier = "ridge",
    dims: Iterable[int | None] | int | None = None,
    ridge: Iterable[float] | float | None = None,
    neighbours: Iterable[int] | int | None = None,
    q: Iterable[float | None] | float | None = None,
    versus: Data = (),
    scheme: Scheme | None = None,
    folds: int | None = None,
    holdout: float | None = None,
    loss: Loss = "zero-one",
    delta: float = 0.05,
    nested: bool = False,
    test: Data = (),
    **options: Unpack[CvOptions],
) -> Later[Validation]:
    """Choose an embedding, dimensions, a ridge and q by validation.

    The table has a line for each candidate: its training error, its validation error, a bound, and whether it won.
    """
    tried = call.options.get
    plan = make_plan(
        classifier=classifier,
        dims=tried("dims"),
        ridges=tried("ridge"),
        neighbours=tried("neighbours"),
        levels=tried("q"),
        scheme=scheme,
        folds=folds,
        holdout=holdout,
        loss=loss,
        delta=delta,
        nested=nested,
        seed=call.seed,
    )
    if test and len(test) != 1 + len(versus):
        text = "There are {count} embeddings; give one {option.test} for each embedding, in the same order."
        raise InputError.of("option_conflict", text, count=1 + len(versus))
    names = _names(call)
    dataset, embeddings, columns = _embeddings(call, "features", "labels", dict(zip(names[1:], versus, strict=True)))
    groups, truth, held_out = inputs.groups(call, dataset), inputs.true_codes(call, dataset), None
    if test:
        call.options["test"] = test[:1]
        others = {str(each) if sources.is_path(each) else f"test[{k}]": each for k, each in enumerate(test[1:], 1)}
        tested, rows, theirs = _embeddings(call, "test", "test_labels", others, embeddings)
        call.options["test"] = test
        for own, other in zip(columns, theirs, strict=True):
            check_column_order(own, other, "test")
        held_out = HeldOut(dict(zip(names, rows, strict=True)), in_classes_of(dataset, tested))
    named = dict(zip(names, embeddings, strict=True))
    run = run_cv(
        dataset, named, plan, call, groups=groups, truth=truth, test=held_out, verified=call.sheets("verified")
    )
    given = call.inputs()
    given |= {"features": given.pop("sources"), "versus": given["versus"] or [], "test": given["test"] or []}
    call.write_reports(lambda: tables.report(run) | {"inputs": given})
    call.stop_at(run.choice.failure)
    winner, fitted = run.choice.require_winner()
    if table := call.output():
        with table.binary() as file:
            tables.write_candidates(file, run.choice, plan, with_truth=truth is not None)
    for stored in call.outputs("model"):
        assert isinstance(fitted, LinearModel)
        write_model(stored, fitted, winner, dataset.labels.names, classifier, named[winner.features])
    if table := call.output("residuals"):
        found = studentised_residuals(
            named[winner.features], dataset.labels, winner.dims, winner.ridge or 0, call.runner
        )
        with table.binary() as file:
            tables.write_residuals(file, dataset, found)
    if picture := call.output("plot"):
        plot_errors(picture, run.choice, plan)
    call.summary, fair = partial(summarise, run), run.choice.nested
    asked = EMBEDDING.get() if winner.features == names[0] else None
    embedded = asked and replace(asked, skip_bad_rows=False, runner=Runner())
    return lambda: Validation(
        tuple(replace(one, note=str(one.note)) for one in run.choice.candidates),
        winner,
        fair.error if fair else None,
        fair.se if fair else None,
        run.choice.test.error if run.choice.test else None,
        fitted,
        dataset.given.as_stored(np.arange(dataset.labels.classes)),
        columns[names.index(winner.features)],
        embedded,
        ArrayRows(np.empty((0, 0)), encoding=encoding_of(named[winner.features])),
    )


def _names(call: Call) -> list[str]:
    shards = call.all("features")
    first = (
        f"{shards[0]}{f' and {len(shards) - 1:,} more' * (len(shards) > 1)}"
        if sources.is_path(shards[0])
        else "features"
    )
    names = [
        first,
        *(str(each) if sources.is_path(each) else f"versus[{k}]" for k, each in enumerate(call.all("versus"))),
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice; give each embedding once.")
    return names


def _embeddings(
    call: Call, features: str, labels: str, others: dict[str, Data], like: Sequence[Rows] = ()
) -> tuple[Dataset, list[Rows], list[Sequence[str]]]:
    """The data set, the usable rows of each embedding, and the names of each one's columns."""
    alike, stored = iter(like), []
    dataset = call.watch(inputs.read_dataset(call, features, labels, like=next(alike, None)))
    columns = [inputs.column_names(call.all(features)[0], dataset)]
    for name, other in others.items():
        reading = inputs.reading(call, next(alike, None))
        if sources.is_array(other) and not sources.is_table(other):
            stored.append((name, rows_from_array(other)))
            columns.append(inputs.column_names(other))
            continue
        source = sources.source(name, other)
        parts = (
            [source]
            if parse_address(source).file
            else [parse_address(shard).file + source for shard in call.sources(features)]
        )
        with embedding(None):
            opened = call.watch(
                data.open_features(parts, rows=dataset.stored_rows, beside=dataset.given, reading=reading)
            )
        stored.append((name, opened.whole))
        columns.append(opened.columns)
    dataset, embeddings = with_embeddings(dataset, stored, "skip_bad_rows" in call.options, call.runner)
    call.warn(*dataset.warnings)
    return dataset, list(embeddings), columns
