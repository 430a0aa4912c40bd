"""Opening a batch of arrays, and the earlier ones that judge it."""

from collections.abc import Sequence

from spr_cli.api.calls import Array, Call, column_names
from spr_cli.core.errors import InputError
from spr_cli.data import Dataset, dataset_from_arrays
from spr_cli.data.checks.column_order import check_column_order
from spr_cli.runs.reference import as_reference, with_classes_of

Pair = tuple[Array, Array]  # features and labels


def open_batch(
    batch: Pair, reference: Pair, unlabelled: Sequence[object] | None, skip: bool, call: Call
) -> tuple[Dataset, Dataset]:
    if not isinstance(reference, tuple | list) or len(reference) != 2 or reference[1] is None:
        raise InputError("reference must be a pair: the earlier rows' features, and their labels.")
    if batch[1] is None:
        raise InputError("No labels are given; pass one for each row of the features.")
    new = dataset_from_arrays(*batch, unlabelled=unlabelled, skip_bad_rows=skip, runner=call.runner, is_batch=True)
    try:
        earlier = dataset_from_arrays(*reference, unlabelled=unlabelled, skip_bad_rows=skip, runner=call.runner)
    except InputError as error:
        raise InputError.of(error.kind, "In the reference: {reason}", reason=error.message) from error
    check_column_order(column_names(batch[0]), column_names(reference[0]), "reference")
    call.warn(*new.warnings, *as_reference(earlier).warnings)
    return with_classes_of(earlier, new), earlier
