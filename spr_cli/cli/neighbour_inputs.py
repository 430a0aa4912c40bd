"""Opening the rows of `spr duplicates` and `spr outliers`, with labels if there are any."""

from dataclasses import replace

import numpy as np

from spr_cli.cli.options import Data
from spr_cli.cli.session import Session
from spr_cli.core.arrays import Ids
from spr_cli.core.errors import InputError
from spr_cli.data import Features, open_dataset, open_features, read_ids
from spr_cli.runs.neighbours import Searched

NO_CLASSES = ("no_labels", "no_matching_pair", "no_usable_rows", "one_class", "class_for_each_row")
ABOUT_LABELS = ("unlabelled_rows", "empty_classes", "label_leak")


def open_searched(data: Data, ids: str | None, session: Session) -> Searched:
    session.protect(*data.sources, data.labels, ids)
    try:
        # Labels that the user names are taken with any number of classes, as those of a batch are.
        dataset = open_dataset(**vars(data), ids=ids, runner=session.runner, is_batch=data.labels is not None)
    except InputError as error:
        if data.labels is not None or error.kind not in NO_CLASSES:
            raise
    else:
        warnings = tuple(warning for warning in dataset.warnings if warning.kind not in ABOUT_LABELS)
        return Searched.of_dataset(session.watch(replace(dataset, warnings=warnings)), session)
    return open_unlabelled(data.sources, data.skip_bad_rows, ids, session)


def open_unlabelled(sources: list[str], skip_bad_rows: bool, ids: str | None, session: Session) -> Searched:
    features = session.watch(open_features(sources))
    searched = Searched.of_features(features, skip_bad_rows, session)
    return searched if ids is None else replace(searched, ids=_ids(ids, features, session))


def _ids(source: str, features: Features, session: Session) -> Ids:
    if not source.startswith(":"):
        return read_ids(source, features.shape[0], session.warn)
    return np.concatenate([read_ids(file + source, rows, session.warn) for file, rows in features.shards])
