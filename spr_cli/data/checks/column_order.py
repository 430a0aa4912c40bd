"""Two tables whose features are compared by position must have their columns in one order."""

from collections.abc import Sequence

from spr_cli.core.errors import InputError
from spr_cli.core.messages import option


def check_column_order(ours: Sequence[str], theirs: Sequence[str], other: str) -> None:
    """`other` is the option that gave the second table. An array has no names, and passes."""
    if list(ours) != list(theirs) and sorted(ours) == sorted(theirs):
        own, their = next(pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
        text = (
            "{other} has the same columns in another order, with {their!r} in the place of {own!r}; "
            "save both in one order."
        )
        raise InputError.of("column_order_differs", text, other=option(other), own=own, their=their)
