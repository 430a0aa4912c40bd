"""`export`: can I have the cleaned data set?"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from spr_cli.answers.trusted import read_trusted
from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import SOURCE
from spr_cli.api.options import OPTIONS, Data, Embedding, File, Option, Reading, Voting
from spr_cli.api.results import Rewritten
from spr_cli.core.arrays import Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.data import StoredLabels, source_files
from spr_cli.data.dataset import Origin
from spr_cli.data.from_files import open_labels
from spr_cli.data.index_lists import read_list
from spr_cli.data.storage.files import open_file
from spr_cli.reports.export import FORMATS, export_rows
from spr_cli.reports.summaries import Summary

DATA_OUT = replace(OPTIONS["out"], help="Write here, as .parquet, .h5, .npz, .csv or .jsonl.", formats=tuple(FORMATS))


@dataclass(frozen=True, eq=False, repr=False)
class Export(Rewritten):
    """The rows that were written."""

    corrected: int  # rows with another label than they came with


class ExportOptions(Reading, Embedding, Voting, total=False):
    answers: Data
    trusted: Data
    ids: Data
    skip_bad_rows: bool


@command(
    "export tickets.parquet --list clean.txt --answers fixes.csv --out clean.parquet",
    "select x.npy --labels y.csv | spr export x.npy --labels y.csv --list - --out clean.h5",
    features="The data, as for select. It needs no features.",
    list=Option(SOURCE, "The rows to write, as indices or identifiers, or - for standard input."),
    out=DATA_OUT,
    answers="Add the rows that these answers correct, with their new labels.",
    trusted="The same.",
    skip_bad_rows="With votes, as for select: it changes the consensus.",
)
def export(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    list: Data,
    out: File | None = None,
    **options: Unpack[ExportOptions],
) -> Later[Export]:
    """Write the listed rows as a new data set, with every column, and with corrected labels."""
    if "votes" in options:
        given = inputs.open_dataset(call).given
    else:
        named = {"labels": call.source("labels"), "ids": call.source("ids")}
        given = call.watch(open_labels(call.sources("features"), unlabelled=inputs.markers(call), **named))
    answers, (listed,) = (
        read_trusted([*call.sheets("answers"), *call.sheets("trusted")], given, call.warn),
        call.sources("list"),
    )
    kept, codes = np.zeros(len(given.codes), bool), given.codes.copy()
    kept[read_list(listed, given, call.warn)] = True
    if not kept.any():
        raise InputError(f"The list in {listed} is empty; check the command that wrote it.")
    answers.check_aligned(given, kept)
    codes[answers.rows] = answers.codes
    if blank := np.count_nonzero(kept & (codes == UNLABELLED)):
        text = "{rows:,} of the listed rows have no label; check that the list was made from this data."
        call.warn(Message("listed_unlabelled", text, rows=blank))
    barred = codes == NO_CLASS
    changed = (codes != given.codes) & ~barred
    if not len(rows := np.flatnonzero((kept | changed) & ~barred)):
        raise InputError("Every listed row is answered as being of no class, so there is nothing to write.")
    table, notes = write_rows(call, given, rows, codes[rows]), [f"Labels from {given.taken}."]
    if len(answers.rows) or "trusted" in options:
        notes.append(f"{changed.sum():,} are corrected, and {barred.sum():,} of no class are left out.")
    done = (
        f"Wrote {len(rows):,} of {len(codes):,} rows to {out}."
        if out
        else f"Took {len(rows):,} of {len(codes):,} rows."
    )
    call.summary = partial(Summary, done, notes=notes)
    return partial(Export, rows, table, int(changed.sum()))


def write_rows(call: Call, given: StoredLabels, rows: Ints, codes: Ints, **added: Any) -> Any:
    """To the call's output, or without one as an Arrow table."""
    ids = call.source("ids")
    if not given.origins:  # arrays
        given = replace(
            given, origins=(Origin(open_file(call.sources("features")[0]), len(given.codes), name="features"),)
        )
    apart = bool(ids and any(path.resolve() not in given.files for path in source_files(ids)))
    write = partial(export_rows, given, rows, codes, added, add_ids=apart, warn=call.warn, progress=call.front.progress)
    if (output := call.output()) is None:
        return write()
    with output.binary() as stream:
        return write(out=(stream, output.suffix))
