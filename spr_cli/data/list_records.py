"""What a list records of the data that it was made from, and whether the data is still that.

The record is each row's label. Unlike the features, the labels are also in the table that was embedded, and in any
file that a list is scored with. A list that records nothing has only its date.

So rows that are exchanged within one class, or a few that are replaced in place, are not seen without identifiers.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from spr_cli.core.arrays import Ids, Ints
from spr_cli.core.errors import InputError
from spr_cli.core.messages import Message
from spr_cli.core.text import unguard_cell
from spr_cli.data.dataset import StoredLabels
from spr_cli.data.formats.container import Container, Entry
from spr_cli.data.formats.detect import open_container, uncompressed
from spr_cli.data.id_index import STRINGS
from spr_cli.data.join import texts
from spr_cli.data.labels.values import encode
from spr_cli.data.storage.files import InputFile

SOURCE_LABELS = "source_labels"  # in a .h5 list: a code for each row of the data, listed or not
OUR_COLUMNS = {"selected", "p_clean", "stamp"}  # another tool's table may hold new labels under `label`
# A turn is a row whose label is not that of the row before. Rows that slide by one change a label at every turn.
TURNS_PER_CORRECTION = 10
CROWD, CROWD_TURNS = 8, 16  # so many changes within so few turns are a stretch of rows that has moved
FEWEST_TURNS = 20  # beyond the one for each class that sorted labels have


@dataclass(frozen=True)
class Record:
    column: str  # of the row indices
    rows: Ints  # those that the file speaks of, as they were numbered
    ids: Ids | None  # for each of those
    labelled: Ints  # the rows whose labels are known, ascending
    labels: Ints  # in a numbering of the file's own
    total: int | None  # the rows that the data had, if that is known


def read_record(file: InputFile) -> Record | None:
    """Of a .h5 list, a score table in any format, or some lines of one."""
    head = (file := uncompressed(file)).read(0, 4096)
    if head.startswith((b"\x89HDF", b"PAR1")) or b"label" in head.replace(b"\0", b""):
        with suppress(InputError, ValueError), open_container(file) as container:  # it is refused as a list later
            return _record(container)
    return None


def _record(container: Container) -> Record | None:
    found = {entry.name: entry for entry in container.entries if entry.length}
    if container.format == "HDF5" and "indices" in found:
        rows, ids = _numbers(found["indices"]), found.get("ids")
        labels = _numbers(found[SOURCE_LABELS]) if SOURCE_LABELS in found else rows[:0]
        ids = ids if ids and ids.length == len(rows) else None
        return Record("indices", rows, _ids(ids), np.arange(len(labels)), labels, len(labels) or None)
    if not ({"row", "label"} <= found.keys() and OUR_COLUMNS & found.keys()):
        return None
    rows = _numbers(found["row"])
    order = np.argsort(rows)
    whole = "status" in found and np.array_equal(rows[order], np.arange(len(rows)))
    labels = encode(found["label"].where, texts(found["label"]), free=True)[1][order]
    return Record("row", rows, _ids(found.get("id")), rows[order], labels, len(rows) if whole else None)


def _numbers(entry: Entry) -> Ints:
    values = np.concatenate(list(entry.values()))
    return values if values.dtype.kind in "iu" else values.astype(float).astype(np.int64)


def _ids(entry: Entry | None) -> Ids | None:
    if entry is None:
        return None
    ids = np.concatenate(list(texts(entry)))
    return np.strings.strip(np.array(list(map(unguard_cell, ids.tolist())), STRINGS) if entry.from_text else ids)


def check_rows(file: InputFile, record: Record, given: StoredLabels, warn: Callable[..., None]) -> None:
    """For a list that is read by its row indices."""
    if record.total not in (None, len(given.codes)):
        raise _stale(file, record, f"it was made from {record.total:,} rows, and the data has {len(given.codes):,}")
    inside = (record.labelled >= 0) & (record.labelled < len(given.codes))
    now = given.codes[record.labelled[inside]]
    check_labels(file, record, record.labels[inside], now, warn)
    if _turns(now).sum() < len(given.names) + FEWEST_TURNS:  # rows could move within their class unseen
        warn_if_older(file, given, warn)


def check_labels(
    file: InputFile, record: Record, then: Ints, now: Ints, warn: Callable[..., None], *, same_rows: bool = False
) -> None:
    """Refuse labels that differ as they would if rows had moved, and warn of those that were merely corrected."""
    if not len(now):
        return
    now = now + 1  # no label is a class too
    then = _respelt(then, now)
    if not len(changed := np.flatnonzero(then != now)):
        return
    places = _turns(now).cumsum()
    many = TURNS_PER_CORRECTION * len(changed) > places[-1]
    crowded = (places[changed[CROWD - 1 :]] - places[changed[: 1 - CROWD]] < CROWD_TURNS).any()
    exchanged = np.array_equal(np.sort(then[changed]), np.sort(now[changed]))
    if not same_rows and (many or crowded or exchanged):
        raise _stale(file, record, f"{len(changed):,} of {len(now):,} labels differ, as they would if rows had moved")
    text = "{rows:,} labels have changed since {list} was made. It judged the earlier ones, and is used as it is."
    warn(Message("labels_changed_since_list", text, rows=len(changed), list=file.name))


def _respelt(then: Ints, now: Ints) -> Ints:
    """Each earlier class as the one that most of its rows have now, so that no spelling or numbering matters."""
    then, width = then.astype(np.int64) - int(then.min()), int(now.max()) + 1
    pairs, counts = np.unique(then * width + now, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    classes, firsts = np.unique(pairs // width, return_index=True)
    respelt: Ints = (pairs[firsts] % width)[classes.searchsorted(then)]
    return respelt


def _turns(labels: Ints) -> Ints:
    return np.diff(labels, prepend=labels[:1]).astype(bool).astype(np.int32)


def _stale(file: InputFile, record: Record, sign: str) -> InputError:
    text = "{list} is not of this data as it is now: {sign}. Make the list again, or give the data and labels it is of."
    if record.ids is None:
        text += " A list made with {option.ids} outlasts sorting and new rows."
    else:
        text += " To go by its identifiers, name the data's with {option.ids}."
    return InputError.of("stale_list", text, list=file.name, sign=sign)


def warn_if_older(file: InputFile, given: StoredLabels, warn: Callable[..., None]) -> None:
    newest = max(given.inputs, key=lambda each: each.signature.modified, default=file)
    if 0 < file.signature.modified < newest.signature.modified:  # a pipe has no date
        text = (
            "{list} is older than {data}. If rows were added, removed or sorted since, it now names other rows; "
            "make it again. A list saved as .h5 is checked against the labels."
        )
        warn(Message("list_older_than_data", text, list=file.name, data=newest.name))
