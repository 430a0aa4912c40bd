"""`inspect`, `duplicates` and `outliers`: a look at the rows, which needs no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

import numpy as np

from spr_cli.api import inputs
from spr_cli.api.call import Call
from spr_cli.api.command import Later, command
from spr_cli.api.kinds import SOURCE, SWITCH, number
from spr_cli.api.options import Data, Embedding, File, Option, Reading, Working
from spr_cli.api.results import DataFrame, Listing, Result
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows, subset
from spr_cli.data import Features, inspection, open_features, read_ids, rows_from_array
from spr_cli.data.formats.container import Cells
from spr_cli.data.frames import is_frame
from spr_cli.data.from_files import origins_of
from spr_cli.neighbours import search
from spr_cli.neighbours.duplicates import WITHIN, usual_within
from spr_cli.neighbours.search import Searched
from spr_cli.reports import neighbours as reports
from spr_cli.reports.summaries.inspect import describe
from spr_cli.reports.tables import Column, write_csv

NO_CLASSES = ("no_labels", "no_matching_pair", "no_usable_rows", "one_class", "class_for_each_row")
ABOUT_LABELS = ("unlabelled_rows", "empty_classes", "label_leak")


class SearchOptions(Working, total=False):
    out: File | None


@command(
    "duplicates feats.h5 > copies.csv",
    "duplicates test.npy --against train.npy",
    against=Option(SOURCE, "List the rows that have a copy in this other data set.", many=True),
    within=Option(
        number("X", "a distance from 0 to 1", lambda x: 0 <= x <= 1),
        f"How close copies are, as a share of the usual distance to a neighbour; 0 is exact. Default: {WITHIN}, or 0 "
        "in a table with categories, counts or gaps.",
    ),
)
def duplicates(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    against: Data = None,
    within: float | None = None,
    **options: Unpack[SearchOptions],
) -> Later[Listing]:
    """List the rows that are copies of each other, or nearly.

    The table has row, group, label, distance and labels_disagree. Against other data it has row, match and distance.
    """
    origins = origins_of(call.sources("against")) if against and not _is_array(call, "against") else []
    searched = _searched(call, [origin.cells for origin in origins if origin.cells])
    within = usual_within(searched.rows) if within is None else within
    if against:
        other = _unlabelled(call, "against", searched.rows)
        links = search.run_matches(searched, other, call, within)
        call.warn(search.doubt_about_copies(searched, links.length))
        call.summary = partial(reports.matches_summary, searched, other, links, within)
        return _listed(call, reports.matches_table(searched, links))
    run = search.run_duplicates(searched, call, within)
    call.warn(search.doubt_about_copies(searched, run.found.distance))
    call.summary = partial(reports.duplicates_summary, run, within)
    return _listed(call, reports.duplicates_table(run))


@command("outliers feats.h5 | head")
def outliers(
    call: Call, features: Data = None, labels: Data = None, **options: Unpack[SearchOptions]
) -> Later[Listing]:
    """List the rows that are unlike all the rest.

    The table has row, label and score, farthest first. At a score of 2, a row's neighbours are twice as far as usual.
    """
    searched = _searched(call)
    found = search.run_outliers(searched, call)
    call.warn(search.doubt_about_outliers(searched, found))
    call.summary = partial(reports.outliers_summary, searched, found)
    return _listed(call, reports.outliers_table(searched, found))


def _listed(call: Call, columns: dict[str, Column]) -> Later[Listing]:
    if output := call.output():
        with output.binary() as file:
            write_csv(file, columns)
    return partial(Listing, columns)


def _searched(call: Call, against: Sequence[Cells] = ()) -> Searched:
    """With labels, if there are any. Those that the user names may have any number of classes, as a batch's may."""
    try:
        dataset = inputs.read_dataset(call, is_batch="labels" in call.options, against=against)
    except InputError as error:
        if "labels" in call.options or error.kind not in NO_CLASSES:
            raise
        return _unlabelled(call, "features", against=against)
    warnings = tuple(warning for warning in dataset.warnings if warning.kind not in ABOUT_LABELS)
    return Searched.of_dataset(call.watch(replace(dataset, warnings=warnings)), call)


def _is_array(call: Call, name: str) -> bool:
    return inputs.in_arrays(call, name, "") and not is_frame(call.all(name)[0])


def _unlabelled(call: Call, name: str, like: Rows | None = None, against: Sequence[Cells] = ()) -> Searched:
    if _is_array(call, name):
        rows = rows_from_array(call.all(name)[0], name)
        features = Features(rows, None, ((name, rows.shape[0]),), taken="an array")
    else:
        features = call.watch(open_features(call.sources(name), reading=inputs.reading(call, like, against)))
    searched = Searched.of_features(features, "skip_bad_rows" in call.options, call)
    if name != "features" or (ids := call.source("ids")) is None:
        return searched
    parts = [(file + ids, rows) for file, rows in features.shards] if ids[0] == ":" else [(ids, features.shape[0])]
    return replace(searched, ids=np.concatenate([read_ids(source, rows, call.warn) for source, rows in parts]))


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """What the data holds. The summary is the whole listing."""

    refusals: tuple[str, ...]  # why a selection would stop
    suspect: tuple[str, ...]
    _columns: dict[str, list[object]]

    def to_frame(self) -> DataFrame:
        """A pandas data frame with a line for each column or array."""
        return self._frame(self._columns, None, "column")


class InspectOptions(Reading, Embedding, total=False):
    out: File | None
    jobs: int | None
    memory: int | str | None


@command(
    "inspect x.npy --labels y.csv",
    all=Option(SWITCH, "List every array and class, however many."),
    quick=Option(SWITCH, "Skip the passes that check the features' values."),
)
def inspect(
    call: Call,
    features: Data = None,
    labels: Data = None,
    *,
    all: bool = False,
    quick: bool = False,
    **options: Unpack[InspectOptions],
) -> Later[Inspection]:
    """Show what the data holds, what would be read, and anything suspect.

    It succeeds whenever the data can be listed, even if a selection from it would be refused.
    """
    files, labels = call.sources("features"), call.source("labels")
    found = inspection.inspect_sources(files, labels, inputs.markers(call), call.runner, quick=quick)
    found.suspect += _strays(found, call)
    text = describe(found, all, quick)
    if output := call.output():
        with output.binary() as file:
            file.write(text.encode())
    else:
        call.findings = text.splitlines()
    entries = [entry for listed in found.listed for entry in listed.entries]
    names = {"name": "name", "shape": "shape", "type": "type_name"}
    columns = {title: [getattr(entry, name) for entry in entries] for title, name in names.items()}
    return lambda: Inspection(tuple(map(str, found.refusals)), tuple(map(str, found.suspect)), columns)


def _strays(found: inspection.Inspection, call: Call) -> Iterator[Message]:
    """The counts of copies and outliers."""
    if not (found.features and found.values) or len(found.values.bad) + 1 >= (total := found.features.shape[0]):
        return
    usable, labels, zero = np.ones(total, bool), search.no_labels(total), found.values.zero
    if found.labels and len(found.labels.codes) == total:
        labels = found.labels.labels
        usable[zero[labels.codes[zero] == UNLABELLED]] = False
    usable[found.values.bad] = False
    index = np.flatnonzero(usable)
    searched = Searched(subset(found.features, index), index, labels, found.taken)
    run = search.run_duplicates(searched, call, within := usual_within(searched.rows))
    if copies := len(run.found.rows):
        text = "{count:,} of {total:,} rows have a copy" + " or a near copy" * bool(within) + ", in {groups:,} group(s)"
        text += "; labels disagree in {mixed:,}" if (mixed := int(run.disagrees.sum())) else ""
        text += ". spr duplicates lists them."
        yield Message("near_copies", text, count=copies, total=total, groups=run.found.groups, mixed=mixed)
    if count := len(search.run_outliers(searched, call).rows):
        text = "{count:,} of {total:,} rows are unlike the rest. spr outliers lists them."
        yield Message("outliers", text, count=count, total=total)
