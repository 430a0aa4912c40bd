"""`fix`: every row corrected, with a proof."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli.answers.log import History, LogFile
from spr_cli.answers.proof import Guarantee
from spr_cli.answers.sheets.identifiers import unique_ids, with_own_ids
from spr_cli.answers.sheets.marking import check_belongs
from spr_cli.answers.sheets.read import Line, Sheet, read_sheet
from spr_cli.api import inputs, sources
from spr_cli.api.call import Call, Front
from spr_cli.api.command import Later, command
from spr_cli.api.export import DATA_OUT, write_rows
from spr_cli.api.kinds import SHEET, Kind, whole
from spr_cli.api.options import Data, File, Files, Judging, Option
from spr_cli.api.results import DataFrame, Listing, Rewritten
from spr_cli.api.select import PAGE_REPORT
from spr_cli.core.arrays import Floats, Mask
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels
from spr_cli.data.shown import check_shown, read_shown
from spr_cli.fixing.checker import Ask, Checker
from spr_cli.fixing.class_learner import ClassLearner
from spr_cli.fixing.open_learner import OpenLearner
from spr_cli.fixing.result import SOURCES, FixRun, conclude
from spr_cli.fixing.sitting import Sitting
from spr_cli.reports import hdf5
from spr_cli.reports.fix import LOG_HEADER, fix_report, fix_summary, log_columns, log_text
from spr_cli.selection.select import run_select
from spr_cli.selection.settings import select_settings
from spr_cli.targets.target import OpenTarget

UNATTENDED = Message(
    "unattended",
    "There is no terminal, so no questions are asked. Give {option.ask} for a program to answer, "
    "or {option.budget:0} to write from the answers at hand.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Fixed(Rewritten):
    """Every row with its best label. Each array has an item for every row of the input."""

    label_source: NDArray[Any]
    p_clean: Floats
    selected: Mask
    changed: Mask
    basis: str
    estimated_error_rate: float | None  # of all the labels
    error_upper_bound: float | None
    estimated_fsr: float | None  # of the selected ones
    upper_bound: float | None
    _log: Listing

    @property
    def answers(self) -> DataFrame:
        """The log, as a pandas data frame that a later call takes."""
        return self._log.to_frame()


class FixOptions(Judging, total=False):
    per_class: bool | None
    answers: Data
    show: Data
    report: Files | None


@command(
    "fix tickets.parquet --show :text --out fixed.parquet",
    "fix feats.h5 --budget 400 --ask ./checker --out fixed.h5",
    out=DATA_OUT,
    budget=Option(whole(0), "The most questions to ask in this sitting. With 0, it asks none. Default: 300."),
    ask=Option(
        Kind("COMMAND"),
        "A program that answers, in the place of a person. It reads a JSON object for each question, a line each, "
        "and prints an answer a line. In Python, a function from a list of questions to a list of answers.",
    ),
    answers=Option(
        SHEET,
        "The log, which is read and added to. Default: the output's name, ending in .answers.csv. "
        "The answers of other sheets are copied into it.",
        many=True,
    ),
    per_class="Hold q in each class of written labels. A third of the budget tops up the sample in the small ones.",
    report=PAGE_REPORT,
)
def fix(
    call: Call,
    features: Data = None,
    labels: Data = None,
    q: float = 0.1,
    *,
    out: File | None = None,
    budget: int = 300,
    ask: Ask | str | None = None,
    guarantee: Literal["confident", "expected"] = "confident",
    confidence: float = 0.95,
    min_confidence: float = 0.5,
    **options: Unpack[FixOptions],
) -> Later[Fixed]:
    """Correct every label from a few hundred answers, and prove how many are still wrong.

    It asks about the rows that teach most, and then about a random sample. Every row is written, with its best label
    and four more columns: given_label, label_source, p_clean and selected. Run it again to resume, or to go on.
    """
    dataset, reference = inputs.open_judged(call)
    check_shown(show := inputs.shown(call, dataset), dataset)
    given = with_own_ids(dataset.given)
    history, others, path = _open_log(call, given)
    ids, log = history.sheet.ids, LogFile(path, LOG_HEADER)
    if not log.size and history.sheet.lines:
        log.append(log_text(history.sheet.lines, ids))

    def write(lines: Sequence[Line]) -> None:
        log.append(log_text(lines, ids))

    sitting = Sitting(history, write, partial(read_shown, show, dataset, warn=call.warn))
    sitting.copy_in(others)
    more: dict[str, Any] = {"groups": inputs.groups(call, dataset), "probs": inputs.probabilities(call, dataset)}
    ranked = run_select(dataset, select_settings(call.options), call, reference=reference, listing=False, **more)
    if ranked.scores.p_clean is None:
        text = "The method could not rank the rows, so only the answers teach. {reason}"
        call.warn(Message("not_ranked", text, reason=ranked.cut.refusal))
    known = dataset, ranked.scores, call
    learner = OpenLearner(*known, ranked.hints) if ranked.hints else ClassLearner(*known)
    checker = ask if isinstance(ask, str | None) else "a function"
    promise = Guarantee(guarantee, q, confidence, min_confidence, "per_class" in options)
    with ExitStack() as stack:
        page, kept = None, bool(out) or any(map(sources.is_path, call.all("answers")))
        if budget and ask is not None:
            log.append(b"")  # so that no question is asked in vain
            sitting.run(
                learner, Checker(ask, sitting, str(path), call.front.progress), budget, call.seed, promise.per_class
            )
        elif budget and call.front.attended:
            from spr_cli.reports.html.live import LivePage  # loads Jinja

            log.append(b"")
            invite = partial(_invite, call.front, path, kept)
            page = stack.enter_context(LivePage(sitting, invite, call.front.progress, call.front.spell, bool(out)))
            sitting.run(learner, page, budget, call.seed, promise.per_class)
            page.confirm()
        elif budget:
            call.warn(UNATTENDED)
        run = conclude(learner, sitting.history, promise, ranked.cut)
        call.warn(*run.warnings)
        table = _write(call, run)
        written = [str(out)] if out else []
        if kept and path.exists():
            written.append(f"the answers are in {path}")
        call.summary = partial(fix_summary, run, checker, "; ".join(written))
        for report in call.outputs("report"):
            if report.suffix != ".json":
                from spr_cli.reports.html.fix_page import write_fix_page  # loads Jinja

                with report.binary() as file:
                    write_fix_page(file, run, call.summary(), given.ids, sitting.show, call.front.command, call)
        call.write_reports(partial(fix_report, run, checker, call.inputs(), call.seed))
        if page:
            call.publish()
            page.end(call.summary(), call.warnings)
    if not kept:
        path.unlink(missing_ok=True)
    return lambda: Fixed(
        np.arange(len(run.codes)),
        table,
        np.array(SOURCES)[run.sources],
        run.p_clean,
        run.selected,
        run.changed,
        run.basis,
        run.everything.estimate,
        run.everything.bound,
        run.listed.estimate,
        run.listed.bound,
        Listing(log_columns(sitting.history.sheet.lines, ids)),
    )


def _invite(front: Front, log: Path, kept: bool, link: str) -> None:
    resumes = "the same command resumes" if kept else f"{front.spell('answers', str(log))} resumes"
    front.tell(f"Answer the questions at {link}", f"Ctrl-C keeps the answers, in {log}, and {resumes}.")


def _open_log(call: Call, given: StoredLabels) -> tuple[History, list[Sheet], Path]:
    """The log, the other sheets, and the file to add to. A call that names no file gets one in case it fails."""
    out, sheets, path = call.options.get("out"), list[Sheet](), None
    log = Sheet("the log", [], is_log=True, ids=given.ids if unique_ids(given) else None)
    for place, source in enumerate([*call.sheets("answers"), *([_beside(out)] if out else [])]):
        named, is_file = place < len(call.all("answers")), type(source) is str and source != "-"
        if not named and path:
            break
        if is_file and (
            not os.path.exists(source) or Path(source).read_bytes()[:99].strip() in (b"", LOG_HEADER.strip())
        ):
            if path and named:
                raise InputError(f"{source} holds no answers, and {path} is the log; check its name.")
            path = Path(source)
            continue
        try:
            sheet = read_sheet(source, "answers", given)
            if is_the_log := sheet.is_log and path is None and not log.lines:
                check_belongs(sheet, given)
        except InputError as error:
            if named:
                raise
            text = "{why} This output's log is {log}. If that is for other data, name a new log with {option.answers}."
            raise InputError.of(error.kind, text, why=error.message, log=source, **error.fields) from error
        if is_the_log:
            log, path = sheet, Path(source) if is_file else None
        elif not named and not sheet.is_log:
            raise InputError.of(
                "bad_sheet", "{file} is no log of spr fix; name one with {option.answers}.", file=source
            )
        elif not named:
            raise InputError.of(
                "bad_sheet", "{file} is another log; give it as the first of {option.answers}.", file=source
            )
        else:
            sheets.append(sheet)
    path = path or Path(tempfile.gettempdir(), f"spr-{os.urandom(8).hex()}.answers.csv")
    call.protect(path)
    return History.of(replace(log, name=str(path)), replace(given, ids=log.ids)), sheets, path


def _beside(out: Path) -> str:
    return str(out.with_name(f"{out.stem}.answers.csv"))


def _write(call: Call, run: FixRun) -> Any:
    given = run.dataset.given
    values = (given.target.as_column if isinstance(given.target, OpenTarget) else given.as_stored)(given.codes)
    if values.dtype == object:
        values[given.codes == UNLABELLED] = None
    fixed_width = call.options.get("out", Path()).suffix.lower() in hdf5.SUFFIXES  # far quicker to write there
    added = {
        "given_label": values,
        "label_source": np.array(SOURCES, "S" if fixed_width else object)[run.sources],
        "p_clean": run.p_clean,
        "selected": run.selected,
    }
    return write_rows(call, given, np.arange(len(run.codes)), run.codes, **added)
