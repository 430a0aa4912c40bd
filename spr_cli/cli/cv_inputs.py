"""Opening the embeddings and the test set of `spr cv`."""

from dataclasses import replace

from spr_cli.cli.options import Data
from spr_cli.cli.session import Session
from spr_cli.core.errors import InputError
from spr_cli.core.rows import Rows
from spr_cli.data import Dataset, open_features
from spr_cli.data.address import parse_address
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.data.validation_inputs import in_classes_of, with_embeddings
from spr_cli.tuning.cv.choice import HeldOut

Columns = list[tuple[str, ...]]  # for each embedding, their names if it is a table


def open_embeddings(data: Data, others: list[str], session: Session) -> tuple[Dataset, dict[str, Rows], Columns]:
    shards = data.sources
    names = [shards[0] + f" and {len(shards) - 1:,} more" * (len(shards) > 1), *others]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice; give each embedding once.")
    dataset, stored = session.open(data, *others), []
    columns = [dataset.columns]
    for source in others:
        in_each_shard = not parse_address(source).file
        parts = [parse_address(shard).file + source for shard in shards] if in_each_shard else [source]
        features = open_features(parts, rows=dataset.stored_rows, beside=dataset.given)
        stored.append((source, session.watch(features).whole))
        columns.append(features.columns)
    dataset, embeddings = with_embeddings(dataset, stored, data.skip_bad_rows, session.runner)
    session.warn(*dataset.warnings)
    return dataset, dict(zip(names, embeddings, strict=True)), columns


def open_test(
    sources: list[str], labels: str | None, data: Data, training: Dataset, columns: Columns, session: Session
) -> HeldOut:
    shared = data.labels if data.labels and not parse_address(data.labels).file else None  # :species serves both files
    test, embeddings, found = open_embeddings(
        replace(data, sources=sources[:1], labels=labels or shared), sources[1:], session
    )
    for ours, theirs in zip(columns, found, strict=True):
        check_column_order(ours, theirs, "test")
    return HeldOut(embeddings, in_classes_of(training, test))
