"""`path` and `knockoffs`: the published methods, with every row's statistics."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import SWITCH
from spr_cli.api.options import Data, File, Files, Filtering, Option, Solving, Working
from spr_cli.api.results import DataFrame, Result, for_all_rows
from spr_cli.core.arrays import Floats, Ints, Mask
from spr_cli.core.labels import UNLABELLED
from spr_cli.reports.path import describe_conditions, path_report, path_summary, path_table
from spr_cli.reports.plots.knockoffs import plot_knockoffs
from spr_cli.reports.plots.path import plot_path, rows_to_trace
from spr_cli.reports.select import knockoffs_table, select_report
from spr_cli.reports.summaries.select import summarise
from spr_cli.reports.tables import write_csv
from spr_cli.selection.knockoffs import run_knockoffs
from spr_cli.selection.methods import choose_method
from spr_cli.selection.path import run_path


class Studying(Working, total=False):
    truth: Data
    out: File | None
    report: Files | None
    plot: File | None


class PathOptions(Studying, Solving, total=False):
    scheduler: str | None


class KnockoffOptions(Studying, Filtering, total=False):
    probs: Data


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """The order in which rows stop fitting. Indices and per-row arrays refer to the input as it was given."""

    order: Ints  # the labelled rows, most suspect first
    entry_lambda: Floats  # 0 for a row that never enters, NaN for one that was left out
    rank: Ints  # from 1; 0 for a row that was left out

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input."""
        return self._frame({"entry_lambda": self.entry_lambda, "rank": self.rank})

    def _facts(self) -> list[str | None]:
        first = ", ".join(map(str, self.order[:5].tolist()))
        return [f"{len(self.order):,} of {len(self.rank):,} rows ranked", f"most suspect: {first}"]


@command(
    "path feats.h5 --plot path.png | head",
    "path feats.h5 --penalty l1 --pieces --out ranking.csv",
    conditions=Option(
        SWITCH,
        "Check C1 to C3, under which the l1 path finds the wrong labels: for the truly wrong rows if they are known, "
        "and otherwise for those that SPR flags.",
    ),
)
def path(
    call: Call, features: Data = None, labels: Data = None, *, conditions: bool = False, **options: Unpack[PathOptions]
) -> Later[Ranking]:
    """Rank the rows by when they stop fitting their labels.

    This is the γ path of Scalable Penalized Regression (Wang et al. 2022). The table has row, label, entry_lambda and
    rank, most suspect first.
    """
    method, dataset, picture = choose_method("spr", call.options), inputs.open_dataset(call), call.output("plot")
    traced = rows_to_trace(len(dataset.index)) if picture else None
    run = run_path(dataset, method, call, truth=inputs.true_codes(call, dataset), conditions=conditions, traced=traced)
    if table := call.output():
        with table.binary() as file:
            write_csv(file, path_table(run), progress=call.front.progress)
    about = {"seed": call.seed, "inputs": call.inputs() | {"taken": dataset.taken}}
    call.write_reports(lambda: path_report(run) | about)
    if picture:
        plot_path(picture, run)
    verdict = describe_conditions(run.conditions, run.truth is not None) if run.conditions else []
    call.findings = () if call.outputs("report") else verdict
    call.summary = partial(path_summary, run, () if call.findings else verdict)
    return lambda: Ranking(
        order=dataset.index[run.path.order].astype(np.int64),
        entry_lambda=for_all_rows(dataset, run.path.entry_lambda, np.nan),
        rank=for_all_rows(dataset, run.path.rank, 0),
    )


@dataclass(frozen=True, eq=False, repr=False)
class Knockoffs(Result):
    """What the published filter saw and decided. A row that was left out has NaN, and -1 for its half."""

    indices: Ints
    selected: Mask
    knockoff_label: NDArray[Any]
    half: Ints
    z: Floats
    z_knockoff: Floats
    w: Floats
    level: float  # the one that q asks for
    level_used: float | None  # None where no level selected anything, and the likelier half was kept

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each row of the input."""
        names = ("knockoff_label", "half", "z", "z_knockoff", "w", "selected")
        return self._frame({name: getattr(self, name) for name in names})

    def _facts(self) -> list[str | None]:
        used = "and a threshold that no level holds" if self.level_used is None else f"raised to {self.level_used:g}"
        level = f"level {self.level:.3g}" + f", {used}" * (self.level_used != self.level)
        return [f"{len(self.indices):,} of {len(self.selected):,} rows selected", level]


@command(
    "knockoffs feats.h5 --q 0.1 --plot w.png > statistics.csv",
    "knockoffs feats.h5 --recipe authors --probs probs.npy --out statistics.csv",
    probs="Your own class probabilities, from which to take confident knockoffs.",
)
def knockoffs(
    call: Call, features: Data = None, labels: Data = None, q: float | None = None, **options: Unpack[KnockoffOptions]
) -> Later[Knockoffs]:
    """Run Knockoffs-SPR (Wang et al. 2023), and give each row's statistics.

    The table has row, label, knockoff_label, half, z, z_knockoff, w and selected. On frozen embeddings this filter
    does not always hold q, so use select for a list to train on.
    """
    method, dataset = choose_method("knockoffs", call.options), inputs.open_dataset(call)
    truth, probs = inputs.true_codes(call, dataset), inputs.probabilities(call, dataset)
    run = run_knockoffs(dataset, method, call, truth=truth, probs=probs)
    call.write_reports(lambda: {"level_used": run.level_used, **select_report(run, call.inputs())})
    if picture := call.output("plot"):
        plot_knockoffs(picture, run)
    call.stop_at(run.failure)
    if table := call.output():
        with table.binary() as file:
            write_csv(file, knockoffs_table(run), progress=call.front.progress)
    call.summary, statistics = partial(summarise, run), run.statistics
    return lambda: Knockoffs(
        indices=dataset.index[run.cut.selected].astype(np.int64),
        selected=for_all_rows(dataset, run.cut.selected, False),
        knockoff_label=dataset.given.as_stored(for_all_rows(dataset, statistics.knockoff_label, UNLABELLED)),
        half=for_all_rows(dataset, statistics.half, -1),
        z=for_all_rows(dataset, statistics.z, np.nan),
        z_knockoff=for_all_rows(dataset, statistics.z_knockoff, np.nan),
        w=for_all_rows(dataset, statistics.w, np.nan),
        level=run.level,
        level_used=run.level_used,
    )
