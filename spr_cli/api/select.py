"""`select`: which rows can I train on?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.conflicts import check_conflicts
from spr_cli.api.options import OPTIONS, OUTPUT, Data, File, Files, Filtering, Judging
from spr_cli.api.results import DataFrame, Result, for_all_rows, percent
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.data.shown import check_shown
from spr_cli.reports.index_lists import ListFormat
from spr_cli.reports.score_table import write_scores
from spr_cli.reports.select import select_report
from spr_cli.reports.summaries.select import summarise
from spr_cli.selection.select import SelectionRun, run_select
from spr_cli.selection.settings import select_settings
from spr_cli.selection.votes import ConsensusDataset

PAGE_REPORT = replace(OPTIONS["report"], help="Write a .json or .html report.", formats=(".json", ".html", ".htm"))


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The rows to train on. Indices and per-row arrays refer to the input as it was given."""

    indices: Ints  # ascending
    selected: Mask
    undecided: Mask  # labelled, but in a class too small to judge, or one that `reference` cannot speak for
    suspects: Ints  # the labelled rows that were not selected, most suspect first
    p_clean: Floats | None  # NaN for a row that was not judged
    suggested_label: NDArray[Any] | None  # in the labels' own values
    estimated_fsr: float | None
    estimated_noise_rate: float | None
    noise_interval: tuple[float, float] | None  # with a sample: around that rate, at `confidence`
    assumption: str
    basis: str  # "estimated", or the guarantee that a sample gives: "expected" or "confident"
    upper_bound: float | None  # with a sample: on the share of wrong labels in this list, at `confidence`
    consensus: NDArray[Any] | None  # with `votes`: the labels that were judged, in the votes' own values
    annotators: Sequence[Any]
    outliers: Mask | None  # with `drop_outliers`, the labelled rows that were left out
    notes: dict[str, NDArray[Any]]  # the further columns that the table of scores has for tags and numbers

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input, and the columns that the method gives."""
        names = ("selected", "undecided", "p_clean", "suggested_label", "consensus")
        return self._frame({name: getattr(self, name) for name in names} | self.notes | {"outlier": self.outliers})

    def _facts(self) -> list[str | None]:
        return [
            f"{len(self.indices):,} of {len(self.selected):,} rows selected",
            percent("estimated FSR", self.estimated_fsr),
            percent("upper bound", self.upper_bound),
            percent("estimated noise rate", self.estimated_noise_rate),
            None if self.basis == "estimated" else f"{self.basis} guarantee",
        ]


class SelectOptions(Judging, Filtering, total=False):
    answers: Data
    verified: Data
    trusted: Data
    guarantee: Literal["confident", "expected"] | None
    confidence: float | None
    truth: Data
    min_selected: float | None
    max_noise: float | None
    min_confidence: float | None
    method: Literal["weighted", "knockoffs", "spr"]
    out: File | None
    report: Files | None
    scores: File | None
    show: Data


@command(
    "select feats.h5 --q 0.1 > clean.txt",
    "select x.npy --labels y.csv --out clean.txt --report report.html",
    "select feats.h5 --answers answers.csv --guarantee expected > clean.txt",
    out="Write the list here: as text, or as .npy or .h5.",
    report=PAGE_REPORT,
    show=replace(OPTIONS["show"], help="Texts or images for the .html report. Default: those embedded.", group=OUTPUT),
)
def select(
    call: Call,
    features: Data = None,
    labels: Data = None,
    q: float | None = None,
    *,
    invert: bool = False,
    null: bool = False,
    **options: Unpack[SelectOptions],
) -> Later[Selection]:
    """List the rows whose labels you can train on.

    Rows count from 0. If no list holds q, there is none: exit status 3, or NothingSelected in Python.
    """
    listed, show = call.output(), call.sources("show")
    form = ListFormat(listed.suffix if listed else "", null)
    pages = [report for report in call.outputs("report") if report.suffix != ".json"]
    if show and not pages:
        text = "{option.show} is for the HTML report; add {option.report:FILE.html}, or leave it out."
        raise InputError.of("option_conflict", text)
    dataset, reference = inputs.open_judged(call)
    if listed and (ids := dataset.given.ids) is not None:
        call.warn(*form.check(ids, dataset.index))
    check_shown(show, dataset)
    verified, trusted = inputs.answers(call, dataset.given)
    if "answers" in call.options and not verified and call.options.keys() & {"guarantee", "confidence"}:
        text = "{option.answers} holds no random sample, so it proves nothing; draw one with spr audit draw."
        raise InputError.of("no_sample", text)
    known = {name: value for name, value in call.options.items() if name != "answers"} | (
        {"verified": verified} if verified else {}
    )
    check_conflicts("select", known)
    run = run_select(
        dataset,
        select_settings(known),
        call,
        verified=verified,
        trusted=trusted,
        truth=inputs.true_codes(call, dataset),
        groups=inputs.groups(call, dataset),
        reference=reference,
        probs=inputs.probabilities(call, dataset),
    )
    for page in pages:
        from spr_cli.reports.html import write_html  # loads Jinja

        with page.binary() as file:
            write_html(file, run, call.front.command, show, call)
    call.write_reports(partial(select_report, run, call.inputs()))
    call.stop_at(run.failure)
    if table := call.output("scores"):
        with table.binary() as file:
            write_scores(file, table.suffix, run, call.front.progress)
    if listed:
        with listed.binary() as file:
            if invert:
                form.write(file, dataset.index[run.rejected()], ids, dataset.stored_labels)
            else:
                form.write_where(file, dataset.index, run.cut.selected, ids, dataset.stored_labels, call.runner)
    call.summary = partial(summarise, run)
    return partial(_selection, run)


def _selection(run: SelectionRun) -> Selection:
    dataset, suggested = run.dataset, None
    if run.suggested is not None:
        suggested = dataset.given.as_stored(for_all_rows(dataset, run.suggested, UNLABELLED))
    voted = dataset if isinstance(dataset, ConsensusDataset) else None
    return Selection(
        indices=dataset.index[run.cut.selected].astype(np.int64),
        selected=for_all_rows(dataset, run.cut.selected, False),
        undecided=for_all_rows(dataset, run.scores.undecided_by_method, False),
        suspects=dataset.index[run.rejected()].astype(np.int64),
        p_clean=None if run.scores.p_clean is None else for_all_rows(dataset, run.scores.p_clean, np.nan),
        suggested_label=suggested,
        estimated_fsr=run.cut.estimated_fsr,
        estimated_noise_rate=run.scores.noise_rate,
        noise_interval=run.noise_interval,
        assumption=run.cut.assumption,
        basis=run.basis,
        upper_bound=run.proof.upper_bound if run.proof else None,
        consensus=dataset.given.as_stored(dataset.stored_labels) if voted else None,
        annotators=voted.annotators if voted else (),
        outliers=None if run.scores.outliers is None else for_all_rows(dataset, run.scores.outliers, False),
        notes=run.notes(np.arange(dataset.stored_rows)),
    )
