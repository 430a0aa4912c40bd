"""Results as a line to read, and as a data frame."""

from typing import Any

from spr_cli.core.errors import import_extra

DataFrame = Any  # pandas is an extra


def as_frame(index: str, /, **columns: Any) -> DataFrame:
    """Without the columns that are None. The frame has its own copy of the values."""
    pandas = import_extra("pandas", "pandas", "to_frame()")
    present = {name: values for name, values in columns.items() if values is not None}
    return pandas.DataFrame(present, copy=True).rename_axis(index)


def one_line(result: Any, *facts: str | None) -> str:
    """The name of a result, the facts that it has, and how many warnings came with it."""
    count = len(result.warnings)
    facts += (f"{count:,} warning{'s' * (count > 1)}" if count else None,)
    return f"<{type(result).__name__}: {'; '.join(filter(None, facts))}>"


def percent(name: str, share: float | None) -> str | None:
    return None if share is None else f"{name} {share:.1%}"
