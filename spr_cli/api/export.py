"""`export`: can I have the cleaned data set?"""

from dataclasses import dataclass, replace
from typing import Unpack

from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import SOURCE
from spr_cli.api.options import OPTIONS, Data, File, Option, Reading
from spr_cli.api.results import Result
from spr_cli.core.arrays import Ints
from spr_cli.data import source_files
from spr_cli.data.from_files import open_labels
from spr_cli.reports.export import FORMATS, format_of, write_export
from spr_cli.reports.summaries import Summary
from spr_cli.runs.export import run_export


@dataclass(frozen=True, eq=False, repr=False)
class Export(Result):
    rows: Ints


class ExportOptions(Reading, total=False):
    trusted: Data
    votes: Data
    ids: Data
    skip_bad_rows: bool


@command(
    "export tickets.parquet --list clean.txt --trusted fixes.csv --out clean.parquet",
    "select x.npy --labels y.csv | spr export x.npy --labels y.csv --list - --out clean.h5",
    features="The data, as for select. It needs no features.",
    list=Option(SOURCE, "The rows to write, as indices or identifiers, or - for standard input."),
    out=replace(OPTIONS["out"], help="Write here, as .parquet, .h5, .npz, .csv or .jsonl.", formats=tuple(FORMATS)),
    trusted="Add the rows that these answers correct, with their new labels.",
    skip_bad_rows="With votes, as for select: it changes the consensus.",
)
def export(
    call: Call,
    features: Data,
    labels: Data = None,
    *,
    list: Data,
    out: File | None = None,
    **options: Unpack[ExportOptions],
) -> Later[Export]:
    """Write the listed rows as a new data set, with every column, and with corrected labels."""
    ids, output = call.source("ids"), call.outputs("out")[0]
    if "votes" in options:
        given = inputs.open_dataset(call).given
    else:
        named = {"labels": call.source("labels"), "ids": ids}
        given = call.watch(open_labels(call.sources("features"), unlabelled=inputs.markers(call), **named))
    apart = any(path.resolve() not in given.files for path in source_files(ids)) if ids else False
    run = run_export(
        given, call.sources("list")[0], call.sheets("trusted"), format_of(output.suffix), call, add_ids=apart
    )
    with output.binary() as stream:
        call.warn(*write_export(stream, output.suffix, run.chosen, call.front.progress))
    notes = [f"Labels from {given.taken}."]
    notes += [f"{run.corrected:,} are corrected, and {run.of_no_class:,} of no class are left out."] * (
        "trusted" in options
    )
    call.summary = lambda: Summary(
        f"Wrote {len(run.chosen.rows):,} of {len(given.codes):,} rows to {out}.", notes=notes
    )
    return lambda: Export(run.chosen.rows)
