"""`review`, `draw` and `certify`: rows for a person to answer, and what a sample's answers prove."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from spr_cli.answers.certificate import certificate
from spr_cli.answers.draw import pool_rows, run_draw
from spr_cli.answers.sheets.drawn import whole_sample
from spr_cli.answers.sheets.read import read_sheet
from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import SHEET, SOURCE, SWITCH, whole
from spr_cli.api.options import OPTIONS, Data, File, Files, Judging, Option, Reading, Voting, Working
from spr_cli.api.results import DataFrame, Listing, Result
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels
from spr_cli.data.shown import check_shown, read_shown
from spr_cli.reports.json_report import outcome
from spr_cli.reports.sheet import queue_sheet, sample_sheet
from spr_cli.reports.summaries import Summary
from spr_cli.reports.tables import write_csv
from spr_cli.selection.review import run_review
from spr_cli.selection.settings import select_settings

PAGE_SUFFIXES = (".html", ".htm")
SHEET_OUT = "Write the sheet here. With .html, it is a page to answer in a browser."
SAVED_SAMPLE = "answers.csv"
NOTHING_SHOWN = Message(
    "nothing_shown", "The page shows no text or image to judge a row by; name them, as in {option.show::text}."
)
WANTED_ANSWER = {
    "classes": "true class",
    "tags": "true tags, joined by |, or (no class) for none,",
    "numbers": "true value",
}
NOT_FOR_SELECT = ("out", "show", "size", "seed", "list", "jobs", "memory", "scheduler")
UNSEEN_MARKS = {"\t": "tab", " ": "space"}  # which would not survive being shown and copied


class ReviewOptions(Judging, total=False):
    answers: Data
    verified: Data
    trusted: Data
    show: Data


@command(
    "review tickets.parquet --size 300 --show :text --out fix.html",
    "review tickets.parquet --show :text --answers fixes.csv > more.csv",
    size="The number of rows. Default: 200.",
    out=SHEET_OUT,
    answers="Learn from these answers, and skip their rows. Those of a random sample are only skipped.",
    trusted="Learn from these answers, and skip their rows.",
    verified="Skip the rows of this random sample. Its answers teach nothing.",
)
def review(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    size: int = 200,
    out: File | None = None,
    **options: Unpack[ReviewOptions],
) -> Later[Listing]:
    """List the likeliest errors, as a sheet to fill in or a page to answer.

    Their answers correct those rows and teach the ranking. They prove nothing about the others: that takes a sample.
    """
    dataset, reference = inputs.open_judged(call)
    check_shown(show := inputs.shown(call, dataset), dataset)
    verified, trusted = inputs.answers(call, dataset.given)
    queue = run_review(
        dataset,
        select_settings({name: value for name, value in call.options.items() if name != "verified"}),
        size,
        call,
        trusted=trusted,
        verified=verified,
        groups=inputs.groups(call, dataset),
        reference=reference,
        probs=inputs.probabilities(call, dataset),
    )
    shown, output = read_shown(show, dataset, queue.rows, call.warn), call.output()
    columns, is_page = queue_sheet(queue, shown), output and output.suffix in PAGE_SUFFIXES
    saved_as = (
        _unused_name([*call.all("answers"), *call.all("verified"), *call.all("trusted")])
        if is_page
        else _sheet_name(out)
    )
    then = _select_line(call, bool(verified), answers=[*call.all("answers"), saved_as])
    if output:
        with output.binary() as file:
            if is_page:
                from spr_cli.reports.html.answer_page import write_queue_page  # loads Jinja

                call.warn(None if show else NOTHING_SHOWN)
                write_queue_page(file, queue, shown, call, saved_as=saved_as, then=then)
            else:
                write_csv(file, columns)
    skipped = f", leaving out {queue.answered:,} that your sheets cover" * bool(queue.answered)
    call.summary = lambda: Summary(
        f"Listed the {len(queue.rows):,} most suspect of {len(dataset.index):,} rows{skipped}.",
        notes=[
            f"An estimated {queue.estimated_wrong:,.0f} of their labels are wrong.",
            _advice(call, dataset.target.kind, saved_as, then),
        ],
    )
    return lambda: Listing({**columns, "p_clean": queue.p_clean})


class DrawOptions(Working, Voting, total=False):
    per_class: bool | None
    list: Data
    answers: Data
    show: Data


@command(
    "audit draw feats.h5 --size 200 --show :text --out check.html",
    features="The data, as for select. Labels alone will do.",
    size="The number of rows. Default: 1,000.",
    out=SHEET_OUT,
    per_class=Option(SWITCH, "Share the rows evenly among the classes, to prove q in each."),
    list=Option(SOURCE, "Sample this list of rows, and not all that are labelled."),
    answers=Option(SHEET, "Go on from an earlier sheet, and copy in its answers.", many=True),
    seed=replace(OPTIONS["seed"], kind=whole(0, 2**64), help="The seed. Default: that of the earlier sheet, or 0."),
)
def draw(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    size: int = 1000,
    out: File | None = None,
    **options: Unpack[DrawOptions],
) -> Later[Listing]:
    """Draw a random sample of rows, as a sheet to fill in or a page to answer."""
    given, listed = inputs.open_labels(call), call.source("list")
    show = inputs.shown(call, given)
    earlier = [read_sheet(source, "answers", given) for source in call.sheets("answers")]
    run = run_draw(
        given, size, options.get("seed"), call, listed=listed, earlier=earlier, per_class="per_class" in options
    )
    shown, output = read_shown(show, given, run.rows, call.warn), call.output()
    columns, is_page = sample_sheet(run, shown), output and output.suffix in PAGE_SUFFIXES
    saved_as = SAVED_SAMPLE if is_page else _sheet_name(out)
    then = _select_line(call, True, answers=[saved_as], **_with_features(call, given))
    if listed:
        kinds: dict[str, dict[str, object]] = {
            "tags": {"target": "tags"},
            "numbers": {"tolerance": given.target.tolerance},
        }
        kind = kinds.get(given.target.kind, {})
        then = shlex.join(["spr", "audit", "certify", saved_as, *(f"--{name}={kind[name]}" for name in kind)])
    if output:
        with output.binary() as file:
            if is_page:
                from spr_cli.reports.html.answer_page import write_sample_page  # loads Jinja

                call.warn(None if show else NOTHING_SHOWN)
                write_sample_page(file, run, shown, call, saved_as=saved_as, then=then)
            else:
                write_csv(file, columns)
    drawn = "all" if len(run.rows) == run.pool.rows else f"{len(run.rows):,} of"
    copied = f"; {len(run.answers):,} are answered already" * bool(run.answers)
    how = ", class by class" * run.per_class
    headline = f"Drew {drawn} {run.pool.rows:,} {'rows of the list' if listed else 'labelled rows'}{how}{copied}."
    call.summary = lambda: Summary(
        headline, notes=[_advice(call, given.target.kind, saved_as, then, ", and delete no line")]
    )
    return lambda: Listing(columns)


def _sheet_name(out: File | None) -> str:
    return "SHEET" if out is None or str(out) == "-" else str(out)


def _unused_name(sheets: Sequence[object]) -> str:
    """So that the answers of a second round do not overwrite those of the first."""
    taken = {Path(sheet).name for sheet in sheets if isinstance(sheet, str | Path)}
    names = ("fixes.csv", *(f"fixes-{number}.csv" for number in range(2, len(sheets) + 2)))
    return next(name for name in names if name not in taken)


def _advice(call: Call, kind: str, saved_as: str, then: str, more: str = "") -> str:
    if (output := call.output()) and output.suffix in PAGE_SUFFIXES:
        return f"Open {call.options['out']} in a browser. It saves {saved_as}; then run {then}"
    return f"Write each row's {WANTED_ANSWER[kind]} under true_label{more}." + f" Then run {then}" * bool(output)


def _select_line(call: Call, proved: bool, **changed: list[Any]) -> str:
    """The command that reads the data as this call did. It asks for the guarantee that a few hundred answers give."""
    given = {name: call.all(name) for name in ("features", *call.options) if name not in NOT_FOR_SELECT} | changed
    given |= {"guarantee": ["expected"]} if proved else {}
    words = ["spr", "select"]
    for name, values in given.items():
        for value in values:
            word = str(value) if isinstance(value, str | Path | int | float) else name.upper()
            flag = [] if name == "features" else [f"--{name.replace('_', '-')}"]
            words += flag if value is True else [*flag, UNSEEN_MARKS.get(word, word)]
    return f"{shlex.join(words)} > clean.txt"


def _with_features(call: Call, given: StoredLabels) -> dict[str, list[Any]]:
    """What `select` needs in the place of a file that has only labels."""
    arrays = [(origin.file, origin.name) for origin in given.label_origins]
    if not arrays or [(origin.file, origin.name) for origin in given.origins] != arrays:
        return {}
    ids = call.source("ids")
    if len(arrays) > 1:
        return {"features": ["FEATURES"], "labels": ["LABELS"], "ids": ["IDS"] * bool(ids)}
    labels = "".join([*call.sources("features"), call.source("labels") or ""])
    ids = arrays[0][0].name + ids if ids and ids[0] == ":" else ids
    return {"features": ["FEATURES"], "labels": [labels], "ids": [ids] * bool(ids)}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Result):
    """An upper bound on the share of wrong labels among the rows that a sheet was drawn from."""

    bound: float
    confidence: float
    checked: int
    wrong: int
    unanswered: int  # these count as wrong too

    def to_frame(self) -> DataFrame:
        """A pandas data frame with one line."""
        names = ("bound", "confidence", "checked", "wrong", "unanswered")
        return self._frame({name: [getattr(self, name)] for name in names}, None, "sheet")


class CertifyOptions(Reading, total=False):
    list: Data
    ids: Data
    out: File | None
    report: Files | None


@command(
    "audit certify answers.csv --q 0.1",
    sheet=Option(SHEET, "A filled sheet, with row, label and true_label. Several are merged.", many=True),
    labels=Option(SOURCE, "Take the labels from the data, and not from the sheet.", many=True),
    q="Fail, with exit status 3, if the bound is over this.",
    list=Option(SOURCE, "Make sure that the sheet samples this list."),
)
def certify(
    call: Call,
    sheet: Data,
    labels: Data = None,
    q: float | None = None,
    *,
    confidence: float = 0.95,
    **options: Unpack[CertifyOptions],
) -> Later[Certificate]:
    """Bound the share of wrong labels among the rows that a filled sheet was drawn from."""
    given, listed = inputs.open_labels(call, "labels") if call.all("labels") else None, call.source("list")
    merged, warnings = whole_sample([read_sheet(source, "sheet", given) for source in call.sheets("sheet")])
    call.warn(*warnings)
    found = certificate(merged, given, pool_rows(given, listed, call) if given and listed else None, confidence)
    call.warn(*found.warnings)
    failure = None if q is None else found.failure(q)
    call.write_reports(lambda: found.figures() | {"q": q} | outcome(failure))
    call.stop_at(failure)
    if output := call.output():
        with output.text() as text:
            text.write(f"{found.bound:.6f}\n")
    call.summary = lambda: Summary(found.claim, notes=[found.evidence, found.assumption])
    return lambda: Certificate(found.bound, confidence, found.checked, found.wrong, found.unanswered)
