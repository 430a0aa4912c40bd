"""Opening a batch, and the earlier rows that judge it."""

from spr_cli.cli.options import Data
from spr_cli.cli.session import Session
from spr_cli.core.errors import InputError
from spr_cli.data import Dataset, open_dataset
from spr_cli.runs.reference import as_reference, with_classes_of


def open_batch(
    data: Data, sources: list[str], labels: str | None, ids: str | None, session: Session
) -> tuple[Dataset, Dataset]:
    """The batch and the reference. Without `labels` of its own, that has them under the name that the batch has."""
    session.protect(*data.sources, data.labels, ids, *sources, labels)
    batch = session.watch(open_dataset(**vars(data), ids=ids, runner=session.runner, is_batch=True))
    if labels is None and data.labels and data.labels.startswith(":"):
        labels = data.labels
    try:
        reference = open_dataset(
            sources, labels=labels, unlabelled=data.unlabelled, skip_bad_rows=data.skip_bad_rows, runner=session.runner
        )
    except InputError as error:
        text = "In the reference, whose labels {option.reference_labels} can name: {reason}"
        raise InputError.of(error.kind, text, reason=error.message) from error
    return with_classes_of(reference, batch), session.watch(as_reference(reference))
