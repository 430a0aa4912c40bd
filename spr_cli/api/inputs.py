"""Opening what a call names: the data set, and all that goes with its rows."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from spr_cli import data
from spr_cli.api import sources
from spr_cli.api.call import Call
from spr_cli.api.options import Data
from spr_cli.core.arrays import Ids, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.labels import UNLABELLED
from spr_cli.core.messages import Message
from spr_cli.core.rows import Rows
from spr_cli.data import Dataset, StoredLabels, from_files
from spr_cli.data.address import parse_address
from spr_cli.data.assemble import MOSTLY_SINGLE, unlabelled_warnings
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.checks.leaks import LEAK, table_columns
from spr_cli.data.columns import with_ids
from spr_cli.data.encoders.embedding import EMBEDDING
from spr_cli.data.formats.container import Cells
from spr_cli.data.frames import is_frame
from spr_cli.data.from_arrays import as_markers
from spr_cli.data.probabilities import Probabilities, probabilities_from_array, read_probabilities
from spr_cli.data.shards import Reading
from spr_cli.data.shown import check_shown
from spr_cli.data.votes.opening import open_votes, votes_from_arrays
from spr_cli.selection.reference import as_reference, with_classes_of
from spr_cli.selection.votes import SEED, ConsensusDataset, by_majority, with_consensus
from spr_cli.targets.target import CLASSES

MOST_SHOWN = 32  # columns


def markers(call: Call) -> list[str] | None:
    return as_markers(call.options.get("unlabelled"))


def in_arrays(call: Call, features: str = "features", labels: str = "labels") -> bool:
    """Whether the features and their labels are arrays, and nothing beside them needs a frame's own columns."""
    given, votes = call.all(features), call.all("votes") if features == "features" else []
    named = [each for name in ("ids", "show", "truth", "groups", "probs", "versus") for each in call.all(name)]
    if len(given) != 1 or not sources.is_array(given[0]) or any(map(sources.is_table, call.all(labels))):
        return False
    if not is_frame(given[0]):
        return not any(map(sources.is_path, votes))
    return bool(votes or call.all(labels)) and not any(map(sources.is_table, [*votes, *named]))


def reading(call: Call, like: Rows | None = None, against: Sequence[Cells] = ()) -> Reading:
    """A table's columns are no features if they hold identifiers, groups, probabilities or the truth."""
    named = (each for name in ("ids", "groups", "probs", "truth") for each in call.all(name) if sources.is_path(each))
    columns = (parse_address(os.fspath(source)).name or "" for source in named)
    return Reading(like, tuple(name for listed in columns if listed for name in (listed, *listed.split(","))), against)


def read_dataset(
    call: Call,
    features: str = "features",
    labels: str = "labels",
    *,
    is_batch: bool = False,
    like: Rows | None = None,
    against: Sequence[Cells] = (),
) -> Dataset:
    """Other rows than the main ones have no identifiers. A table is encoded as the rows `like` were."""
    ids, how = call.source("ids") if features == "features" else None, _how(call, is_batch)
    if not in_arrays(call, features, labels):
        named, shared = call.source(labels), call.options.get("labels")
        if named is None and isinstance(shared, str) and shared.startswith(":"):  # :species serves both inputs
            named = shared
        how["reading"] = reading(call, like, against)
        return data.open_dataset(call.sources(features), labels=named, ids=ids, **how)
    if labels not in call.options:
        raise InputError.of("no_labels", "No labels are given; pass one for each row as {option.labels}.")
    dataset = data.dataset_from_arrays(call.all(features)[0], call.options[labels], **how)
    return replace(dataset, given=with_ids(dataset.given, ids))


def _how(call: Call, is_batch: bool) -> dict[str, Any]:
    return {
        "unlabelled": markers(call),
        "skip_bad_rows": "skip_bad_rows" in call.options,
        "runner": call.runner,
        "is_batch": is_batch,
    }


def open_dataset(call: Call) -> Dataset:
    """With votes, the labels are their consensus."""
    return open_judged(call)[0]


def open_judged(call: Call) -> tuple[Dataset, Dataset | None]:
    """The rows to judge, and any earlier ones that judge them."""
    reference = _reference(call)
    if "votes" in call.options:
        return _open_voted(call, reference)
    dataset = call.watch(read_dataset(call, is_batch=bool(reference), like=reference.rows if reference else None))
    reference = _matched(call, reference, dataset)
    return with_classes_of(reference, dataset) if reference else dataset, reference


def _open_voted(call: Call, reference: Dataset | None) -> tuple[Dataset, Dataset | None]:
    ids, how = call.source("ids"), _how(call, "reference" in call.options)
    if in_arrays(call):
        voted = votes_from_arrays(call.all("features")[0], call.options["votes"], **how)
        voted = replace(voted, classes=with_ids(voted.classes, ids))
    else:
        how["reading"] = reading(call, reference.rows if reference else None)
        voted = open_votes(call.sources("features"), call.sources("votes")[0], ids=ids, **how)
    majority = by_majority(voted, rng := np.random.default_rng(SEED))
    columns, reference = column_names(call.all("features")[0], majority), _matched(call, reference, majority)
    named, probs = groups(call, majority), probabilities(call, majority)
    found = with_consensus(
        voted, majority, rng, call.runner, groups=named, probs=probs, reference=reference, columns=columns
    )
    return call.watch(found), reference


def _reference(call: Call) -> Dataset | None:
    if "reference" not in call.options:
        return None
    try:
        return read_dataset(call, "reference", "reference_labels")
    except InputError as error:
        template = error.message.template.replace("{option.labels", "{option.reference_labels")
        text = "In the reference, whose labels {option.reference_labels} can name: {reason}"
        raise InputError.of(error.kind, text, reason=Message(error.kind, template, **error.fields)) from error


def _matched(call: Call, reference: Dataset | None, batch: Dataset) -> Dataset | None:
    if not reference:
        return None
    ours, theirs = column_names(call.all("features")[0], batch), column_names(call.all("reference")[0], reference)
    check_column_order(ours, theirs, "reference")
    return call.watch(as_reference(reference))


def shown(call: Call, read: Dataset | StoredLabels) -> list[str]:
    """What a person judges a row by: unless it is named, the columns of an ordinary table."""
    given = read.given if isinstance(read, Dataset) else read
    if "show" in call.options or not given.origins or not (cells := given.origins[0].cells):
        return call.sources("show")
    hidden = {*dict(cells.left_out), *dict(cells.constants), *cells.serial, *reading(call).aside}
    hidden |= (
        {each.name for each in table_columns(read.rows) if each.kind == LEAK} if isinstance(read, Dataset) else set()
    )
    names, found = [name for name in cells.names if name not in hidden], []
    for name in names if len(names) <= MOST_SHOWN else ():
        with suppress(InputError):  # as where two columns have one name
            check_shown([f":{name}"], given)
            found.append(f":{name}")
    return found


def column_names(features: Data, dataset: Dataset | None = None) -> Sequence[str]:
    """Those of a table's features. An array has none."""
    if dataset and dataset.given.origins:
        return dataset.columns
    return [name for name in getattr(features, "columns", ()) if isinstance(name, str)]


def open_labels(call: Call, name: str = "features") -> StoredLabels:
    """The labels that `select` would take, or those of data that has no features."""
    if "votes" in call.options or (name == "features" and in_arrays(call) and "labels" in call.options):
        return open_dataset(call).given
    files, labels = call.sources(name), call.source("labels") if name == "features" else None
    if not files:
        if labels is None:
            raise InputError("No data is given; name the file with the labels, as in: spr audit draw feats.h5")
        return _labels_alone(call, [labels])
    try:
        how: dict[str, Any] = {"labels": labels, "unlabelled": markers(call), "ids": call.source("ids")}
        if EMBEDDING.get():  # nothing need be embedded for them
            return call.watch(from_files.open_labels(files, **how))
        dataset = data.open_dataset(files, runner=call.runner, **how)
    except InputError as error:
        if labels is None or labels.startswith(":"):
            with suppress(InputError):
                return _labels_alone(call, [file + (labels or "") for file in files])
        if len(files) == 1 and _is_index_list(files[0]):
            text = "{file} looks like an index list; give it as {option.list:{file}}."
            raise InputError.of("bad_input", text, file=files[0]) from error
        raise
    return call.watch(dataset).given


def _labels_alone(call: Call, files: Sequence[str]) -> StoredLabels:
    given = data.read_labels(files, unlabelled=markers(call), ids=call.source("ids"))
    if given.target is CLASSES and given.labels.classes > max(MOSTLY_SINGLE * len(given.codes), 2):
        raise InputError(f"{given.taken} has about a class for each row; name the column or data set with the labels.")
    call.watch(given)
    call.warn(*unlabelled_warnings(given))
    return given


def _is_index_list(source: str) -> bool:
    try:
        return len(data.read_index_list(source, 1 << 28)) > 2
    except InputError:
        return False


def true_codes(call: Call, dataset: Dataset) -> Ints | None:
    """The true labels of the usable rows, in the codes of the stored ones; UNLABELLED where they are not known."""
    if (given := call.options.get("truth")) is None:
        return None
    read = data.read_truth if sources.is_table(given) else data.truth_from_array
    truth = read(call.sources("truth")[0] if sources.is_table(given) else given, dataset, unlabelled=markers(call))
    codes = call.watch(truth).codes[dataset.index]
    if unknown := np.count_nonzero(codes == UNLABELLED):
        text = "{rows:,} of {total:,} labelled rows have no true label, and are not measured."
        call.warn(Message("truth_missing", text, rows=unknown, total=len(codes)))
    return codes


def groups(call: Call, dataset: Dataset) -> Ids | None:
    """A name for each stored row. A consensus has used them already, as it has the probabilities."""
    if (given := call.options.get("groups")) is None or isinstance(dataset, ConsensusDataset):
        return None
    if sources.is_table(given):
        return data.read_groups(call.sources("groups")[0], dataset, call.warn)
    return data.groups_from_array(given, dataset.stored_rows)


def probabilities(call: Call, dataset: Dataset) -> Probabilities | None:
    if (given := call.options.get("probs")) is None or isinstance(dataset, ConsensusDataset):
        return None
    if sources.is_table(given):
        return call.watch(read_probabilities(call.sources("probs")[0], dataset))
    return call.watch(probabilities_from_array(given, dataset))


def answers(call: Call, given: StoredLabels) -> tuple[list[Any], list[Any]]:
    """The sheets that prove and those that only teach. Those that spr wrote say which they are."""
    proving, teaching = call.sheets("verified"), call.sheets("trusted")
    if "answers" not in call.options:
        return proving, teaching
    from spr_cli.answers.log import History  # loads SciPy
    from spr_cli.answers.sheets.read import read_sheet

    for sheet in (read_sheet(source, "answers", given) for source in call.sheets("answers")):
        if sheet.is_log:
            sample, others = History.of(sheet, given).as_sheets()
            proving, teaching = proving + sample, teaching + others
        else:
            (proving if sheet.pool and sheet.pool.scope == "all" else teaching).append(sheet)
    return proving, teaching
