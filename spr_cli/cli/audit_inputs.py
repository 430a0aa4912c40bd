"""Opening the labels for `spr audit`, which needs no features."""

from collections.abc import Sequence
from contextlib import suppress

from spr_cli.cli.options import Data
from spr_cli.cli.session import Session
from spr_cli.core.errors import InputError
from spr_cli.data import StoredLabels, open_dataset, read_index_list, read_labels
from spr_cli.data.assemble import MOSTLY_SINGLE, unlabelled_warnings


def read_given(
    session: Session,
    sources: Sequence[str],
    labels: str | None,
    unlabelled: Sequence[str] | None,
    ids: str | None,
    votes: str | None = None,
    skip_bad_rows: bool = False,
) -> StoredLabels:
    """The labels that `select` would take from these sources, or those of a file that has no features."""
    if votes is not None:
        data = Data(
            list(sources), labels, None if unlabelled is None else list(unlabelled), skip_bad_rows=skip_bad_rows
        )
        return session.open(data, ids=ids, votes=votes).given
    session.protect(*sources, labels, ids)
    if not sources:
        if labels is None:
            raise InputError("No data is given; name the file with the labels, as in: spr audit draw feats.h5")
        return _labels_alone(session, [labels], unlabelled, ids)
    try:
        dataset = open_dataset(sources, labels=labels, unlabelled=unlabelled, ids=ids, runner=session.runner)
    except InputError as error:
        if labels is None or labels.startswith(":"):
            with suppress(InputError):
                return _labels_alone(session, [source + (labels or "") for source in sources], unlabelled, ids)
        if len(sources) == 1 and _is_index_list(sources[0]):
            raise InputError(f"{sources[0]} looks like an index list; give it as --list {sources[0]}.") from error
        raise
    return session.watch(dataset).given


def _labels_alone(
    session: Session, sources: Sequence[str], unlabelled: Sequence[str] | None, ids: str | None
) -> StoredLabels:
    given = read_labels(sources, unlabelled=unlabelled, ids=ids)
    if given.labels.classes > max(MOSTLY_SINGLE * len(given.codes), 2):
        raise InputError(f"{given.taken} has about a class for each row; name the column or data set with the labels.")
    session.watch(given)
    session.warn(*unlabelled_warnings(given))
    return given


def data_for_select(
    given: StoredLabels, sources: Sequence[str], labels: str | None, ids: str | None
) -> tuple[list[str], dict[str, str | None]]:
    """The sources, labels and ids by which `select` would be given this data. It needs features, if these have none."""
    if [(origin.file, origin.name) for origin in given.origins] != list(given.arrays):
        return list(sources), {"labels": labels, "ids": ids}
    if len(given.arrays) > 1:
        return ["FEATURES"], {"labels": "LABELS", "ids": ids and "IDS"}
    labels = "".join([*sources, labels or ""])
    return ["FEATURES"], {"labels": labels, "ids": given.arrays[0][0].name + ids if ids and ids[0] == ":" else ids}


def _is_index_list(source: str) -> bool:
    try:
        return len(read_index_list(source, 1 << 28)) > 2
    except InputError:
        return False
